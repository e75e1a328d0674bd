# transformers 5.5.0 decides that a module needs torchvision by searching its source for the word
# "TorchvisionBackend". Three docstrings of the PIL image processor contain it.
name: smolvlm
summary: Let SmolVLM's PIL image processor load without torchvision.
requires: {transformers: "==5.5.0"}

edits:
  - file: transformers/models/idefics3/image_processing_pil_idefics3.py
    in: Idefics3ImageProcessorPil.split_images
    replace: '"""Split an image into patches (mirrors TorchvisionBackend.split_images). Images are always CHW."""'
    with: '"""Cut a CHW image into patches."""'
  - file: transformers/models/idefics3/image_processing_pil_idefics3.py
    in: Idefics3ImageProcessorPil.pad
    replace: '"""Pad image to padded_size. Mirrors TorchvisionBackend.pad. Images are always CHW."""'
    with: '"""Pad a CHW image to padded_size."""'
  - file: transformers/models/idefics3/image_processing_pil_idefics3.py
    in: Idefics3ImageProcessorPil._preprocess
    replace: '"""Process a batch of images. Mirrors TorchvisionBackend._preprocess with per-image loops instead of batching."""'
    with: '"""Process a batch, one image at a time."""'

smoke:
  command: [transformers, serve, --device, cpu, --dtype, float32, --port, "8000"]
  port: 8000
  volumes: ["${MODEL_DIR:-./model}:/model:ro"]
  network: none
  ready: {path: /health, timeout: 5m}
  requests:
    - name: an image is described
      path: /v1/chat/completions
      json:
        model: /model
        max_tokens: 12
        messages:
          - role: user
            content:
              - {type: image_url, image_url: {url: {$image: {width: 64, height: 48, format: jpeg, color: red}}}}
              - {type: text, text: "What color is this image? Answer in one word."}
      expect:
        json: {choices.0.message.role: assistant}
        contains: Red
      base_fails: Unrecognized image processor
