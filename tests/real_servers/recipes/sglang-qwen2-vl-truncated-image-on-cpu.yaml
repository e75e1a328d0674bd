# The bundled recipe with its own flags and requests. The entrypoint gives this release a CPU mode.
# Run it with MODEL=/models/qwen2_vl GPUS=1.
format: 1
name: sglang-qwen2-vl-truncated-image-on-cpu
include: [sglang-qwen2-vl-truncated-image]
smoke:
  extends: sglang-qwen2-vl-truncated-image
  entrypoint: [python3, /stand-ins/sglang_0_3_on_cpu.py, --dtype, float32, --max-total-tokens, "4096"]
  gpus: null
  volumes:
    - ../stand_ins/sglang_0_3_on_cpu.py:/stand-ins/sglang_0_3_on_cpu.py:ro
  network: none
