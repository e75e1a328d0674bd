# Symptom: Engine.generate with precomputed_features fails with "Could not make a flat list of images".
# Cause: Llama 4's processor decodes the ids and hands the features to transformers as if they were images.
#   Delegating to the base class would tokenise the prompt again and can double BOS, so the fix keeps the
#   caller's ids. Features must be the projector's output tensor, not the vision model's output object.
# Reported in: SGLang 0.4.9.post2, installed from source. Its image is lmsysorg/sglang:v0.4.9.post2-cu126.
format: 1
name: sglang-llama4-precomputed
summary: Pass precomputed Llama 4 image features through to the model, with the caller's token ids.
links:
  - https://github.com/sgl-project/sglang/issues/8065
  - https://github.com/sgl-project/sglang/pull/8156
# The item's fields have other names before post2, and again from post3.
requires: {sglang: ">=0.4.9.post2.dev0,<0.4.9.post3.dev0"}
fixed_when: {package: sglang, version: ">=0.4.9.post5"}
must_run: true

edits:
  - file: sglang/srt/multimodal/processors/mllama4.py
    in: Mllama4ImageProcessor.process_mm_data_async
    before: "if isinstance(input_text, list):"
    insert: |
      features = [item.get("precomputed_features") for item in image_data or () if isinstance(item, dict)]
      if any(feature is not None for feature in features):
          if len(features) != len(image_data) or not all(map(torch.is_tensor, features)):
              raise ValueError("Give every image as a projected tensor in precomputed_features, or none.")
          if not isinstance(input_text, list):
              raise ValueError("precomputed_features need input_ids from the processor, not a text prompt.")
          rows = torch.cat([feature.detach().cpu().reshape(-1, feature.shape[-1]) for feature in features])
          slots = input_text.count(self.image_token_index)
          if len(rows) != slots:
              raise ValueError(f"precomputed_features have {len(rows)} rows for {slots} image tokens.")
          offsets = self.get_mm_items_offset(torch.tensor(input_text), self.image_token_index)
          item = MultimodalDataItem(modality=Modality.IMAGE, precomputed_features=rows, offsets=offsets)
          return {
              "input_ids": input_text,
              "mm_items": [item],
              "im_start_id": self.boi_token_index,
              "im_end_id": self.eoi_token_index,
              "im_token_id": self.image_token_index,
          }

asserts:
  - file: sglang/srt/multimodal/processors/mllama4.py
    in: Mllama4ImageProcessor.process_mm_data_async
    has: MultimodalDataItem($$$_, precomputed_features=$_)
    count: 1

examples:
  - before: |
      import torch
      from sglang.srt.managers.schedule_batch import Modality, MultimodalDataItem

      class Mllama4ImageProcessor:
          async def process_mm_data_async(self, image_data, input_text):
              if isinstance(input_text, list):
                  input_text = self.decode(input_text)
    after: |
      import torch
      from sglang.srt.managers.schedule_batch import Modality, MultimodalDataItem

      class Mllama4ImageProcessor:
          async def process_mm_data_async(self, image_data, input_text):
              features = [item.get("precomputed_features") for item in image_data or () if isinstance(item, dict)]
              if any(feature is not None for feature in features):
                  if len(features) != len(image_data) or not all(map(torch.is_tensor, features)):
                      raise ValueError("Give every image as a projected tensor in precomputed_features, or none.")
                  if not isinstance(input_text, list):
                      raise ValueError("precomputed_features need input_ids from the processor, not a text prompt.")
                  rows = torch.cat([feature.detach().cpu().reshape(-1, feature.shape[-1]) for feature in features])
                  slots = input_text.count(self.image_token_index)
                  if len(rows) != slots:
                      raise ValueError(f"precomputed_features have {len(rows)} rows for {slots} image tokens.")
                  offsets = self.get_mm_items_offset(torch.tensor(input_text), self.image_token_index)
                  item = MultimodalDataItem(modality=Modality.IMAGE, precomputed_features=rows, offsets=offsets)
                  return {
                      "input_ids": input_text,
                      "mm_items": [item],
                      "im_start_id": self.boi_token_index,
                      "im_end_id": self.eoi_token_index,
                      "im_token_id": self.image_token_index,
                  }
              if isinstance(input_text, list):
                  input_text = self.decode(input_text)

# Tensors arrive through the Engine API and not over HTTP, so there is no smoke section.
probes:
  - name: precomputed features keep their ids and reach the model's input
    script: probes/llama4_precomputed.py
    gpu: true  # it computes nothing there, but without one this release needs vLLM to import
    base_fails: Could not make a flat list of images
