# Symptom: a 26x28 image sent to Qwen2-VL on vLLM gives an empty 500, and nothing is logged.
# Cause: two faults, each with a recipe that retires by itself. transformers refuses a side under 28 pixels,
#   and vLLM turns any such refusal into a 500.
# Reported in: vLLM 0.7.3 with transformers 4.49.0. That release's image is vllm/vllm-openai:v0.7.3.
format: 1
name: qwen2-vl-small-image
summary: Serve Qwen2-VL images with a side under 28 pixels, and explain the images that stay refused.
links: [https://github.com/vllm-project/vllm/issues/15080]
include: [transformers-qwen2-vl-small-image.yaml, vllm-processor-error.yaml]
must_run: true

examples:
  - file: vllm/inputs/registry.py
    before: |
      class InputProcessingContext:
          def call_hf_processor(self, msg, exc):
              raise RuntimeError(msg) from exc
    after: |
      class InputProcessingContext:
          def call_hf_processor(self, msg, exc):
              raise ValueError(f"{msg}: {exc}") from exc

# The baselines expect both faults. Once one half has retired, build with the other half alone.
smoke:
  entrypoint: [vllm, serve]
  command: [&name "${MODEL:-Qwen/Qwen2-VL-7B-Instruct}", --tensor-parallel-size, "${GPUS:-1}", --port, "8000",
            --max-model-len, "8192"]
  port: 8000
  gpus: "${GPUS:-1}"
  ipc: host
  env: {HF_TOKEN: "${HF_TOKEN:-}"}
  volumes: ["${HF_CACHE:-huggingface}:/root/.cache/huggingface"]
  ready: {path: /health, timeout: 30m}
  requests:
    - name: a 26x28 image is answered
      path: /v1/chat/completions
      json:
        model: *name
        max_tokens: 8
        messages:
          - role: user
            content: [{type: image_url, image_url: {url: {$image: {width: 26, height: 28, format: png}}}}]
      expect: {status: 200, json: {choices.0.message.role: assistant}}
      base_fails: 500 Internal Server Error  # the access log's line: the response is empty
    - name: an aspect ratio over 200 gets a 400 that says why
      path: /v1/chat/completions
      json:
        model: *name
        max_tokens: 8
        messages:
          - role: user
            content: [{type: image_url, image_url: {url: {$image: {width: 6000, height: 28, format: png}}}}]
      expect: {status: 400, contains: aspect ratio}
      base_fails: 500 Internal Server Error
