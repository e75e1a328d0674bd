"""`python qwen2_vl.py FOLDER` writes a Qwen2-VL with random weights. Its processor is the real one."""

import sys

import torch
import transformers
from byte_tokenizer import byte_tokenizer, chat_template

MARKS = {
    "vision_start": "<|vision_start|>",
    "image": "<|image_pad|>",
    "vision_end": "<|vision_end|>",
    "video": "<|video_pad|>",
}
template = chat_template(MARKS["vision_start"] + MARKS["image"] + MARKS["vision_end"])
tokenizer = byte_tokenizer(
    MARKS.values(), transformers.Qwen2TokenizerFast, unk_token=None, chat_template=template
)
images = transformers.Qwen2VLImageProcessor(max_pixels=16384 * 28 * 28)  # as in the published models
processor = transformers.Qwen2VLProcessor(images, tokenizer, template)
config = transformers.Qwen2VLConfig(
    vocab_size=len(tokenizer),
    hidden_size=32,
    intermediate_size=32,
    num_hidden_layers=1,
    num_attention_heads=1,
    num_key_value_heads=1,
    max_position_embeddings=8192,
    rope_scaling={"type": "mrope", "mrope_section": [4, 6, 6]},
    vision_config={"depth": 1, "embed_dim": 16, "hidden_size": 32, "num_heads": 1},
    eos_token_id=tokenizer.eos_token_id,
    bos_token_id=tokenizer.bos_token_id,
    **{f"{name}_token_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in MARKS.items()},
)
torch.manual_seed(0)
model = transformers.Qwen2VLForConditionalGeneration(config).to(torch.bfloat16)
# SGLang reads the spellings of the published models, which transformers replaces as it loads them.
model.config.vision_config.in_chans = 3
model.config.rope_scaling = {"type": "mrope", "mrope_section": config.rope_scaling["mrope_section"]}
model.save_pretrained(sys.argv[1])
processor.save_pretrained(sys.argv[1])
