# The bundled recipe with its own flags and request. The entrypoint adds what SGLang needs on a CPU.
# Run it with MODEL=/models/gemma4 GPUS=1 and `--verify cpu`, as the bundled probe needs a GPU.
format: 1
name: gemma4-on-cpu
include: [gemma4]
smoke:
  extends: gemma4
  entrypoint:
    - sh
    - -c
    - >-
      exec python /stand-ins/jpeg_on_gpu.py "$@" --device cpu --dtype float32 --attention-backend torch_native
      --grammar-backend none --disable-overlap-schedule --max-total-tokens 4096
    - sh
  gpus: null
  volumes:
    - ../stand_ins/jpeg_on_gpu.py:/stand-ins/jpeg_on_gpu.py:ro
    - ../../catalogue/without_gpu.py:/stand-ins/without_gpu.py:ro
  network: none
