"""Sizes as people write them."""

import re


def byte_count(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmgt])i?)?b?", text.lower())
    if not match:
        raise ValueError("a size such as 512m or 16g")
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " "))
