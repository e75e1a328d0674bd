"""Batch two images as vLLM does, and run Gemma 4's own validation and encoder loop on them.

Only the layers that hold weights are replaced.
"""

import sys
from importlib.metadata import version
from importlib.util import find_spec
from types import SimpleNamespace

if not find_spec("transformers.models.gemma4"):
    sys.exit(
        f"This image cannot serve Gemma 4: it has transformers {version('transformers')}, "
        "and needs 5.5 or later. Patch an image that has it, such as vllm/vllm-openai:gemma4-cu130."
    )

import torch
from vllm.model_executor.models.gemma4_mm import Gemma4ForConditionalGeneration
from vllm.multimodal.inputs import MultiModalBatchedField

POOLING = 3
PATCH_PIXELS = 768


def vision_tower(pixels, positions, output_length):
    assert pixels.shape[:2] == positions.shape[:2], "an image was paired with another's positions"
    return SimpleNamespace(last_hidden_state=pixels.reshape(output_length, -1).mean(1, keepdim=True))


class Projection(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding_projection = torch.nn.Linear(1, 1)

    def forward(self, inputs_embeds):
        return inputs_embeds


def batched(tensors):
    field = MultiModalBatchedField()
    return field.reduce_data(field.build_elems("image", "pixel_values", tensors))


model = Gemma4ForConditionalGeneration.__new__(Gemma4ForConditionalGeneration)
torch.nn.Module.__init__(model)
model.config = SimpleNamespace(vision_config=SimpleNamespace(pooling_kernel_size=POOLING))
model.vision_tower = vision_tower
model.embed_vision = Projection()

for soft_tokens in ((280, 280), (280, 1120)):
    pixels = [torch.full((count * POOLING**2, PATCH_PIXELS), float(n)) for n, count in enumerate(soft_tokens)]
    positions = [torch.zeros(len(image), 2, dtype=torch.long) for image in pixels]

    embeddings = model.embed_multimodal(pixel_values=batched(pixels), pixel_position_ids=batched(positions))

    found = [(len(rows), rows.unique().tolist()) for rows in embeddings]
    assert found == [(count, [n]) for n, count in enumerate(soft_tokens)], f"{soft_tokens} gave {found}"
