"""Take requests through SGLang's own scheduler and Qwen2-VL's forward pass, at the reported sizes.

Only the layers that hold weights are replaced. Text embeds as 0 and an image as 1, to show where rows land.
"""

from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import torch
from sglang.srt.managers.io_struct import TokenizedGenerateReqInput
from sglang.srt.managers.schedule_batch import FINISH_ABORT
from sglang.srt.managers.scheduler import Scheduler
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.models import qwen2_vl
from sglang.srt.sampling.sampling_params import SamplingParams

CONTEXT_LENGTH = 8192
TEXT_TOKEN, IMAGE_TOKEN = 7, 151655
GRID, IMAGE_ROWS = (1, 52, 74), 962


class OnTheHost(torch.overrides.TorchFunctionMode):
    """The forward pass asks for "cuda" by name."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        return function(*args, **{key: value for key, value in (kwargs or {}).items() if key != "device"})


class VisionTower:
    dtype = torch.float32

    def __call__(self, pixel_values, grid_thw):
        return torch.ones(IMAGE_ROWS, 2)


class LanguageModel:
    def embed_tokens(self, input_ids):
        return torch.zeros(len(input_ids), 2)

    def __call__(self, input_embeds, **_):
        return input_embeds


qwen2_vl.cached_get_processor = lambda _: SimpleNamespace(image_processor=SimpleNamespace(merge_size=2))
model = qwen2_vl.Qwen2VLForConditionalGeneration.__new__(qwen2_vl.Qwen2VLForConditionalGeneration)
torch.nn.Module.__init__(model)
model.config = SimpleNamespace(_name_or_path="", image_token_id=IMAGE_TOKEN, rope_scaling={})
model.visual = VisionTower()
model.model = LanguageModel()
model.lm_head = SimpleNamespace(weight=None)
model.logits_processor = lambda input_ids, hidden_states, *_: hidden_states


def scheduled(text_tokens, with_image):
    scheduler = Scheduler.__new__(Scheduler)
    scheduler.tokenizer = None
    scheduler.model_config = SimpleNamespace(vocab_size=152064)
    scheduler.pad_input_ids_func = model.pad_input_ids
    scheduler.max_req_len = CONTEXT_LENGTH - 1
    scheduler.max_req_input_len = scheduler.max_req_len - 5
    scheduler.waiting_queue = []
    image = {"pixel_values": np.zeros((1, 1)), "image_hashes": [1], "image_grid_thws": [GRID]}
    scheduler.handle_generate_request(
        TokenizedGenerateReqInput(
            rid="probe",
            input_text="",
            input_ids=[TEXT_TOKEN] * text_tokens + [IMAGE_TOKEN] * with_image,
            image_inputs=image if with_image else None,
            sampling_params=SamplingParams(max_new_tokens=16),
            return_logprob=False,
            logprob_start_len=-1,
            top_logprobs_num=0,
            stream=False,
        )
    )
    (request,) = scheduler.waiting_queue
    return request


def image_rows_after_prefill(*requests):
    lengths = [len(request.origin_input_ids) for request in requests]
    for length in lengths:
        # A request's row in the token table. From 0.3.6 a GPU kernel fills it, with no bounds check.
        torch.zeros(CONTEXT_LENGTH + 4)[:length] = torch.arange(length)
    batch = SimpleNamespace(
        forward_mode=ForwardMode.EXTEND,
        image_inputs=[request.image_inputs for request in requests],
        extend_start_loc=torch.tensor([0, *accumulate(lengths[:-1])]),
        extend_prefix_lens=torch.zeros(len(requests), dtype=torch.long),
        extend_prefix_lens_cpu=[0] * len(requests),
        mrope_positions=None,
    )
    input_ids = torch.tensor([token for request in requests for token in request.origin_input_ids])
    with OnTheHost():
        embeddings = model.forward(input_ids, None, batch)
    return [int(rows[:, 0].sum()) for rows in embeddings.split(lengths)]


too_long = scheduled(7370, with_image=True)
fits = scheduled(7000, with_image=True)
text_only = scheduled(500, with_image=False)

assert image_rows_after_prefill(fits, text_only) == [IMAGE_ROWS, 0], "a prompt that fits lost its image"
assert not fits.finished(), "a prompt that fits was aborted"

image_rows_after_prefill(too_long)
_, leaked = image_rows_after_prefill(too_long, text_only)
assert not leaked, f"{leaked} image rows were written into the next request"
assert isinstance(too_long.finished_reason, FINISH_ABORT), "the prompt was cut inside its image, not aborted"
assert len(too_long.origin_input_ids) == 1, "the aborted request keeps its prompt"
assert too_long.sampling_params.max_new_tokens == 0, "the aborted request still asks for tokens"
