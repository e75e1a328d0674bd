# The bundled recipe with its own command and requests, less the GPUs and the model cache.
# Run it with MODEL=/models/qwen2_vl GPUS=1.
format: 1
name: qwen2-vl-small-image-on-cpu
include: [qwen2-vl-small-image]
smoke: {extends: qwen2-vl-small-image, gpus: null, volumes: null, network: none}
