# Symptom: Qwen2-VL's image processor refuses a side under 28 pixels: "must be larger than factor:28".
# Cause: smart_resize rejects such an image although it could scale it up. Removing the guard is not enough:
#   a thin image that must also shrink, such as 20x3900 at max_pixels=50176, would get a side of 0.
# Reported in: vLLM 0.7.3 with transformers 4.49.0. That release's image is vllm/vllm-openai:v0.7.3.
format: 1
name: transformers-qwen2-vl-small-image
summary: Scale up Qwen2-VL images that have a side under 28 pixels, instead of refusing them.
links: [https://github.com/vllm-project/vllm/issues/15080]
requires: {transformers: ">=4.45.0.dev0"}
must_run: true

# Upstream's fix is in 4.53.0. It is recognised by its code, as builds from git are numbered 4.53.0.dev0
# both before and after it.
fixed_when: &fixed
  - file: &processor transformers/models/qwen2_vl/image_processing_qwen2_vl.py
    in: smart_resize
    lacks: height < factor or width < factor
  - file: *processor
    in: smart_resize
    has: max(factor, math.floor($_) * factor)
    count: 2

edits:
  - file: *processor
    in: smart_resize
    delete: "if height < factor or width < factor:"
  - file: *processor
    in: smart_resize
    replace: math.floor($SIDE) * factor
    with: max(factor, math.floor($SIDE) * factor)
    count: 2

asserts: *fixed

examples:
  - before: |
      import math

      def smart_resize(height, width, factor, beta):
          if height < factor or width < factor:
              raise ValueError("too small")
          elif height > 200 * width:
              raise ValueError("too thin")
          rows = math.floor(height / beta / factor) * factor
          columns = math.floor(width / beta / factor) * factor
          return rows, columns
    after: |
      import math

      def smart_resize(height, width, factor, beta):
          if height > 200 * width:
              raise ValueError("too thin")
          rows = max(factor, math.floor(height / beta / factor) * factor)
          columns = max(factor, math.floor(width / beta / factor) * factor)
          return rows, columns

probes:
  - name: small and thin images are resized
    script: probes/qwen2_vl_small_image.py
    base_fails: must be larger than factor
