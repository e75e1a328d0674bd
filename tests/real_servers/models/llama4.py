"""`python llama4.py FOLDER` writes a one-layer Llama 4 with random weights. Its processor is the real one."""

import sys

import torch
import transformers
from byte_tokenizer import byte_tokenizer, chat_template

MARKS = {"boi": "<|image_start|>", "image": "<|patch|>", "eoi": "<|image_end|>"}
template = chat_template("<|image|>")
tokenizer = byte_tokenizer([*MARKS.values(), "<|image|>"], chat_template=template)
processor = transformers.Llama4Processor(
    transformers.Llama4ImageProcessorFast(), tokenizer, chat_template=template
)
config = transformers.Llama4Config(
    text_config={
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 32,
        "intermediate_size_mlp": 32,
        "head_dim": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        # Every second layer has experts, whose kernels need a GPU. So the only layer has none.
        "interleave_moe_layer_step": 2,
        "max_position_embeddings": 1024,
        "eos_token_id": tokenizer.eos_token_id,
        "bos_token_id": tokenizer.bos_token_id,
    },
    vision_config={
        "hidden_size": 16,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "projector_input_dim": 16,
        "projector_output_dim": 16,
        "vision_output_dim": 16,
    },
    **{f"{name}_token_index": tokenizer.convert_tokens_to_ids(mark) for name, mark in MARKS.items()},
)
torch.manual_seed(0)
# SGLang finds the vision weights through the index, which only a model in several files has.
transformers.Llama4ForConditionalGeneration(config).save_pretrained(sys.argv[1], max_shard_size="100KB")
processor.save_pretrained(sys.argv[1])
