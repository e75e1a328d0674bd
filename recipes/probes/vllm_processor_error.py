"""Have vLLM call Qwen2-VL's image processor on an image that every release of it refuses."""

import inspect
from types import SimpleNamespace

from PIL import Image
from transformers.models.qwen2_vl.image_processing_qwen2_vl import Qwen2VLImageProcessor
from vllm.inputs.registry import InputProcessingContext


def processor(images, return_tensors, text=None):
    return Qwen2VLImageProcessor()(images=images, return_tensors=return_tensors)


multimodal_config = SimpleNamespace(mm_processor_kwargs=None)
model_config = SimpleNamespace(mm_processor_kwargs=None, get_multimodal_config=lambda: multimodal_config)
call = InputProcessingContext(model_config, tokenizer=None).call_hf_processor
# vLLM 0.6.6 takes the prompt apart from the other data.
prompt = [""] if "prompt" in inspect.signature(call).parameters else []

try:
    call(processor, *prompt, {"images": [Image.new("RGB", (6000, 28))]}, {})
except ValueError as error:
    message = str(error)
else:
    raise AssertionError("an aspect ratio over 200 was accepted")

assert "aspect ratio" in message, f"the client is not told why: {message}"
