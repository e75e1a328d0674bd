name: llama-logits-upcast
summary: Keep the logits in the model's dtype.
edits:
  - file: transformers/models/llama/modeling_llama.py
    delete: logits = logits.float()
