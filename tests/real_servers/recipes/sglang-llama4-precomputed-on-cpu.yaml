# The bundled recipe, with its own probe on the CPU, and one that starts the whole engine.
# Run it with `--verify cpu`.
format: 1
name: sglang-llama4-precomputed-on-cpu
include: [sglang-llama4-precomputed]
probes:
  - name: the engine's answer follows the precomputed features
    script: llama4_engine.py
    shm_size: 1g
    network: none
    base_fails: Could not make a flat list of images
  - name: the bundled probe, without a GPU
    code: |
      import runpy, torch
      torch._C._cpu._is_amx_tile_supported = lambda: False
      runpy.run_path("/probes/llama4_precomputed.py", run_name="__main__")
    volumes: [../../../recipes/probes:/probes:ro]
    network: none
    base_fails: Could not make a flat list of images
