# Symptom: the engine dies with "pixel_values contains inconsistent shapes" under concurrent image requests.
# Cause: requests with different max_soft_tokens are padded to different patch counts, and vLLM batches such
#   tensors as a list. The schema demands one patch count, and the encoder loop reads .shape from the list.
#   Different resolutions alone do not trigger it.
# Reported in: vllm/vllm-openai:gemma4-cu130, with vLLM 0.19.1.dev6+g6d4a8e6d2.
# Needs: transformers 5.5 or later, as Gemma 4 does. The official v0.19.0 image has transformers 4, so there the
#   probe fails and says so, before any server starts.
format: 1
name: vllm-gemma4-mixed-shapes
summary: Let Gemma 4 encode images with different patch counts in one batch.
links:
  - https://github.com/vllm-project/vllm/issues/39681
  - https://github.com/vllm-project/vllm/pull/42217
requires: {vllm: ">=0.19.0.dev0"}
must_run: true

# Upstream's fix is in 0.22.0. It is recognised by its code, as nightly images have it under older numbers.
fixed_when:
  - file: &model vllm/model_executor/models/gemma4_mm.py
    in: Gemma4ImagePixelInputs
    has: TensorShape($$$_, dynamic_dims={"np"})
    count: 2
  - file: *model
    in: Gemma4ForConditionalGeneration._process_image_input
    lacks: range(pixel_values.shape[0])

edits:
  - file: *model
    in: Gemma4ImagePixelInputs
    replace: TensorShape("bn", "np", $LAST)
    with: TensorShape("bn", "np", $LAST, dynamic_dims={"np"})
    count: 2
  - file: *model
    in: Gemma4ForConditionalGeneration._process_image_input
    replace: pixel_values.shape[0]
    with: len(pixel_values)

asserts:
  - file: *model
    in: Gemma4ImagePixelInputs
    has: TensorShape($$$_, dynamic_dims={"np"})
    count: 2
  - file: *model
    in: Gemma4ForConditionalGeneration._process_image_input
    lacks: pixel_values.shape

examples:
  - before: |
      class Gemma4ImagePixelInputs:
          pixels: TensorShape("bn", "np", "pp")
          positions: TensorShape("bn", "np", 2)

      class Gemma4VideoInputs:
          pixels: TensorShape("bn", "np", "pp")

      class Gemma4ForConditionalGeneration:
          def _process_image_input(self, pixel_values):
              return [self.encode(pixel_values[i]) for i in range(pixel_values.shape[0])]
    after: |
      class Gemma4ImagePixelInputs:
          pixels: TensorShape("bn", "np", "pp", dynamic_dims={"np"})
          positions: TensorShape("bn", "np", 2, dynamic_dims={"np"})

      class Gemma4VideoInputs:
          pixels: TensorShape("bn", "np", "pp")

      class Gemma4ForConditionalGeneration:
          def _process_image_input(self, pixel_values):
              return [self.encode(pixel_values[i]) for i in range(len(pixel_values))]

probes:
  - name: images with 280 and 1120 soft tokens share a batch
    script: probes/gemma4_mixed_shapes.py
    base_fails: pixel_values contains inconsistent shapes

smoke:
  entrypoint: [vllm, serve]
  # With either cache on, a repeated image never reaches the encoder again. On a GPU under 70 GB the default
  # batch is smaller than one of Gemma 4's videos, and the server refuses to start.
  command: [&name "${MODEL:-google/gemma-4-31B-it}", --tensor-parallel-size, "${GPUS:-2}", --port, "8000",
            --max-model-len, "8192", --max-num-batched-tokens, "8192",
            --no-enable-prefix-caching, --mm-processor-cache-gb, "0"]
  port: 8000
  gpus: "${GPUS:-2}"
  ipc: host
  env: {HF_TOKEN: "${HF_TOKEN:-}"}
  volumes: ["${HF_CACHE:-huggingface}:/root/.cache/huggingface"]
  ready: {path: /health, timeout: 30m}
  requests:
    # Two sizes must land in one engine step, which depends on timing: hence six at once, twenty times.
    - name: concurrent requests with different max_soft_tokens are answered
      repeat: 20
      base_fails: pixel_values contains inconsistent shapes
      together:
        - &small
          path: /v1/chat/completions
          json:
            model: *name
            max_tokens: 8
            mm_processor_kwargs: {max_soft_tokens: 280}
            messages: &messages
              - role: user
                content:
                  - {type: image_url, image_url: {url: {$image: {width: 640, height: 480, format: jpeg}}}}
                  - {type: text, text: Describe the image.}
          expect: &answered {status: 200, json: {choices.0.message.role: assistant}}
        - &large
          path: /v1/chat/completions
          json:
            model: *name
            max_tokens: 8
            mm_processor_kwargs: {max_soft_tokens: 1120}
            messages: *messages
          expect: *answered
        - *small
        - *large
        - *small
        - *large
