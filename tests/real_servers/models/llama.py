"""`python llama.py FOLDER` writes a one-layer Llama with random weights."""

import sys

import torch
import transformers
from byte_tokenizer import byte_tokenizer, chat_template

tokenizer = byte_tokenizer(chat_template=chat_template(""))
config = transformers.LlamaConfig(
    vocab_size=len(tokenizer),
    hidden_size=32,
    intermediate_size=32,
    num_hidden_layers=1,
    num_attention_heads=1,
    max_position_embeddings=1024,
    eos_token_id=tokenizer.eos_token_id,
    bos_token_id=tokenizer.bos_token_id,
)
torch.manual_seed(0)
transformers.LlamaForCausalLM(config).save_pretrained(sys.argv[1])
tokenizer.save_pretrained(sys.argv[1])
