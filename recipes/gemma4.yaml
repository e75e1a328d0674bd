# Symptom: a JPEG fails with "can't convert cuda:0 device type tensor to numpy". PNGs and text do not.
# Cause: SGLang decodes JPEGs on the GPU. With --disable-fast-image-processor the tensor goes to
#   transformers' PIL backend, which calls .numpy() on it.
format: 1
name: gemma4
summary: Move CUDA tensors to the host before the PIL backend converts them.
links: [https://github.com/nearai/cvm-compose-files/pull/52]
image: lmsysorg/sglang:gemma4@sha256:87cecd3c9f4d17632c44b2d7cd1a20c50377c42b461d9ca39b153b4bb2b6e6ae
requires: {transformers: ">=5.4.0.dev0"}
must_run: true

edits:
  - file: transformers/image_processing_backends.py
    in: PilBackend.process_image
    replace: image.numpy()
    with: image.cpu().numpy()

asserts:
  - file: transformers/image_processing_backends.py
    in: PilBackend.process_image
    has: image.cpu().numpy()

examples:
  - before: |
      class PilBackend:
          def process_image(self, image):
              return image.numpy()
    after: |
      class PilBackend:
          def process_image(self, image):
              return image.cpu().numpy()

probes:
  - name: a CUDA tensor is accepted
    script: probes/cuda_numpy.py
    gpu: true
    base_fails: can't convert cuda

smoke:
  # SGLang 1.0 refuses the default here. For it, set PIL_FLAG=--image-processor-backend=pil.
  command: [sglang, serve, --model-path, "${MODEL:-google/gemma-4-31B-it}", --tp, "${GPUS:-2}",
            "${PIL_FLAG:---disable-fast-image-processor}", --port, "8000"]
  port: 8000
  gpus: "${GPUS:-2}"
  ipc: host
  env: {HF_TOKEN: "${HF_TOKEN:-}"}
  volumes: ["${HF_CACHE:-huggingface}:/root/.cache/huggingface"]
  ready: {path: /health_generate, timeout: 30m}
  requests:
    - name: a JPEG is answered
      path: /v1/chat/completions
      json:
        model: "${MODEL:-google/gemma-4-31B-it}"
        max_tokens: 8
        messages:
          - role: user
            content:
              - {type: image_url, image_url: {url: {$image: {width: 64, height: 48, format: jpeg}}}}
              - {type: text, text: Describe the image.}
      expect: {status: 200, json: {choices.0.message.role: assistant}}
      base_fails: can't convert cuda
