"""Give Gemma 4's PIL image processor what SGLang's JPEG decoder returns: a tensor on the GPU."""

import torch
from transformers.models.gemma4.image_processing_pil_gemma4 import Gemma4ImageProcessorPil

image = torch.randint(0, 256, (3, 48, 64), dtype=torch.uint8)
processor = Gemma4ImageProcessorPil()

pixels = processor(images=[image.cuda()], return_tensors="pt")["pixel_values"]

assert pixels.shape == (1, 2520, 768), f"pixel values of shape {tuple(pixels.shape)}"
expected = processor(images=[image], return_tensors="pt")["pixel_values"]
assert torch.equal(pixels, expected), "the same image gives other pixels from the GPU than from the host"
