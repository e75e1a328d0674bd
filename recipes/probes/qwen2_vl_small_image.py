"""Run Qwen2-VL's image processor on images with a side under 28 pixels."""

from PIL import Image
from transformers.models.qwen2_vl.image_processing_qwen2_vl import Qwen2VLImageProcessor, smart_resize

output = Qwen2VLImageProcessor()(images=[Image.new("RGB", (28, 26))], return_tensors="np")
size = tuple(int(patches) * 14 for patches in output["image_grid_thw"][0][1:])
assert size == (56, 84), f"26x28 was resized to {size}"

for height, width in ((20, 3900), (3900, 20)):
    size = smart_resize(height, width, max_pixels=50176)
    assert min(size) == 28, f"{height}x{width} was resized to {size}"

try:
    size = smart_resize(28, 6000)
except ValueError:
    pass
else:
    raise AssertionError(f"an aspect ratio over 200 was accepted, and resized to {size}")
