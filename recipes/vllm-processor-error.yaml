# Symptom: an image that the model's processor refuses gives an empty 500, and nothing is logged.
# Cause: vLLM rewraps the processor's error as RuntimeError, and only a ValueError becomes a 400. The new
#   text includes the cause, which does not otherwise survive the trip from the engine's process.
# Reported in: vLLM 0.7.3, whose image is vllm/vllm-openai:v0.7.3.
format: 1
name: vllm-processor-error
summary: Answer input that the Hugging Face processor refuses with a 400 that says why.
links: [https://github.com/vllm-project/vllm/issues/15080]
requires: {vllm: ">=0.6.6.dev0"}
fixed_when: {package: vllm, version: ">=0.9.0"}
must_run: true

edits:
  - file: &registry vllm/inputs/registry.py
    in: InputProcessingContext.call_hf_processor
    replace: raise RuntimeError(msg) from exc
    with: |
      raise ValueError(f"{msg}: {exc}") from exc

asserts:
  - file: *registry
    in: InputProcessingContext.call_hf_processor
    lacks: RuntimeError($$$_)

examples:
  - before: |
      class InputProcessingContext:
          def check(self):
              raise RuntimeError("unrelated")

          def call_hf_processor(self, processor, msg):
              try:
                  return processor()
              except Exception as exc:
                  raise RuntimeError(msg) from exc
    after: |
      class InputProcessingContext:
          def check(self):
              raise RuntimeError("unrelated")

          def call_hf_processor(self, processor, msg):
              try:
                  return processor()
              except Exception as exc:
                  raise ValueError(f"{msg}: {exc}") from exc

probes:
  - name: a refused image raises ValueError with the reason
    script: probes/vllm_processor_error.py
    base_fails: "RuntimeError: Failed to apply"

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
    - name: an aspect ratio over 200 gets a 400 that says why
      path: /v1/chat/completions
      json:
        model: *name
        max_tokens: 8
        messages:
          - role: user
            content: [{type: image_url, image_url: {url: {$image: {width: 6000, height: 28, format: png}}}}]
      expect: {status: 400, contains: aspect ratio}
      base_fails: 500 Internal Server Error  # the access log's line: the response is empty
