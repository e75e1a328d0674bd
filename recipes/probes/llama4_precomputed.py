"""Give SGLang's Llama 4 processor precomputed features, as Engine.generate does.

The Hugging Face processor is the real one, around a tokenizer of a few words.
"""

import asyncio

import torch
from sglang.srt.managers.mm_utils import MultiModalityDataPaddingPatternMultimodalTokens
from sglang.srt.managers.schedule_batch import MultimodalInputs
from sglang.srt.multimodal.processors.mllama4 import Mllama4ImageProcessor
from tokenizers import Tokenizer, models, processors
from transformers import Llama4Config, Llama4ImageProcessorFast, Llama4Processor, PreTrainedTokenizerFast

WORDS = ["<|pad|>", "<|begin_of_text|>", "<|image_start|>", "<|image|>", "<|patch|>", "<|image_end|>", "word"]
_, BOS, START, IMAGE, PATCH, END, WORD = range(len(WORDS))
IDS = [BOS, START, IMAGE, PATCH, PATCH, PATCH, END, WORD, START, IMAGE, PATCH, PATCH, END, WORD]

words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, unk_token="word"))
words.add_tokens(WORDS)
words.post_processor = processors.TemplateProcessing(f"{WORDS[BOS]} $A", special_tokens=[(WORDS[BOS], BOS)])
tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token=WORDS[0], bos_token=WORDS[BOS])
config = Llama4Config(
    architectures=["Llama4ForConditionalGeneration"],
    boi_token_index=START,
    eoi_token_index=END,
    image_token_index=PATCH,
)
processor = Mllama4ImageProcessor(config, None, Llama4Processor(Llama4ImageProcessorFast(), tokenizer))


def process(*images, prompt=IDS):
    return asyncio.run(processor.process_mm_data_async(image_data=list(images), input_text=prompt[:]))


def precomputed(features):
    return {"modality": "IMAGE", "precomputed_features": features}


rows = torch.rand(5, config.text_config.hidden_size)
output = process(precomputed(rows[:3]), precomputed(rows[None, 3:]))

assert output["input_ids"] == IDS, f"the caller's ids became {output['input_ids']}"
inputs = MultimodalInputs.from_dict(output)
(item,) = inputs.mm_items
assert torch.equal(item.precomputed_features, rows), "the features were changed or reordered"
assert item.offsets == [(3, 5), (10, 11)], f"offsets {item.offsets}"
padded = MultiModalityDataPaddingPatternMultimodalTokens().pad_input_tokens(IDS, inputs)
assert padded == [item.pad_value if token == PATCH else token for token in IDS], f"padded to {padded}"

for fault, images, prompt in (
    ("features mixed with an image", [precomputed(rows), "photo.png"], IDS),
    ("a wrong row count", [precomputed(rows[:4])], IDS),
    ("a model output object", [precomputed({"last_hidden_state": rows})], IDS),
    ("a text prompt", [precomputed(rows)], WORDS[IMAGE]),
):
    try:
        process(*images, prompt=prompt)
    except ValueError:
        continue
    raise AssertionError(f"accepted {fault}")
