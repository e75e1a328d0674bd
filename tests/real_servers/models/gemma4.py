"""`python gemma4.py FOLDER` writes a Gemma 4 with random weights. Its processor is the real one."""

import sys

import torch
import transformers
from byte_tokenizer import byte_tokenizer, chat_template

MARKS = {
    "image": "<|image|>",
    "boi": "<|image>",
    "eoi": "<image|>",
    "audio": "<|audio|>",
    "boa": "<|audio>",
    "eoa": "<audio|>",
    "video": "<|video|>",
}
template = chat_template(MARKS["image"])
tokenizer = byte_tokenizer(
    MARKS.values(),
    extra_special_tokens={f"{name}_token": mark for name, mark in MARKS.items()},
    chat_template=template,
)
processor = transformers.Gemma4Processor(
    feature_extractor=transformers.Gemma4AudioFeatureExtractor(),
    image_processor=transformers.Gemma4ImageProcessor(),
    video_processor=transformers.Gemma4VideoProcessor(),
    tokenizer=tokenizer,
    chat_template=template,
)
one_head = {"num_attention_heads": 1, "num_key_value_heads": 1}
config = transformers.Gemma4Config(
    text_config={
        **one_head,
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 32,
        "moe_intermediate_size": 32,  # Unused, but on a CPU SGLang needs a number.
        # For a multiple of 32, vLLM would choose its AMX kernel where the CPU has AMX, and that is not built.
        "head_dim": 80,
        "global_head_dim": 80,
        "num_hidden_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"],
        "hidden_size_per_layer_input": 0,
        "max_position_embeddings": 8192,
    },
    vision_config={
        **one_head,
        "hidden_size": 16,
        "intermediate_size": 16,
        "head_dim": 16,
        "default_output_length": 280,
        # An image has up to 10,080 patches. Attention over them, or the usual 10,240 one-hot positions for
        # each, takes seconds on a CPU.
        "num_hidden_layers": 0,
        "position_embedding_size": 192,
    },
    eoa_token_index=tokenizer.convert_tokens_to_ids(MARKS["eoa"]),
    **{f"{name}_token_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in MARKS.items()},
)
torch.manual_seed(0)
transformers.Gemma4ForConditionalGeneration(config).save_pretrained(sys.argv[1])
processor.save_pretrained(sys.argv[1])
