# The bundled recipe with its own command and requests, less the GPUs and the model cache.
# Run it with MODEL=/models/gemma4 GPUS=1.
format: 1
name: vllm-gemma4-mixed-shapes-on-cpu
include: [vllm-gemma4-mixed-shapes]
smoke: {extends: vllm-gemma4-mixed-shapes, gpus: null, volumes: null, network: none}
