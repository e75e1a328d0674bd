# The bundled recipe with its own command and requests, less the GPUs and the model cache.
# Run it with MODEL=/models/qwen2_vl GPUS=1.
format: 1
name: vllm-processor-error-on-cpu
include: [vllm-processor-error]
smoke: {extends: vllm-processor-error, gpus: null, volumes: null, network: none}
