"""A tokenizer with one token for each byte, so that no model needs a download."""

from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast


def chat_template(image):
    """One line for each message, with the text `image` in place of each picture."""
    return (
        "{% for message in messages %}{{ message.role }}: "
        "{% if message.content is string %}{{ message.content }}{% else %}"
        "{% for part in message.content %}"
        "{% if part.type == 'text' %}{{ part.text }}{% else %}" + image + "{% endif %}"
        "{% endfor %}{% endif %}\n{% endfor %}assistant:"
    )


def byte_tokenizer(special=(), kind=PreTrainedTokenizerFast, **options):
    """Padding, the end and the beginning are tokens 0, 1 and 2."""
    reserved = {"pad_token": "<pad>", "eos_token": "<eos>", "bos_token": "<bos>"}
    vocabulary = [*reserved.values(), *special, *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE(dict(zip(vocabulary, range(len(vocabulary)), strict=True)), merges=[]))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(list(special))
    return kind(tokenizer_object=backend, **reserved, **options)
