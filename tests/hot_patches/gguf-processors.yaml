name: gguf-processors
summary: Load two more architectures from GGUF.
edits:
  - file: transformers/modeling_gguf_pytorch_utils.py
    in: TENSOR_PROCESSORS
    insert: |
      "qwen35moe": Qwen2MoeTensorProcessor,
      "mistral": LlamaTensorProcessor,
    at: end
