"""Parsing a header, a decorator or a clause, which is no whole statement."""

import ast
import re
from collections.abc import Iterator

from imagepatch.rewrite.syntax.depth import compiling
from imagepatch.rewrite.syntax.source import LINE_BREAK

_OPENED_BY = {"elif": "if _", "else": "if _", "except": "try", "finally": "try"}


def parse_on_host(text: str) -> ast.Module:
    with compiling():
        return ast.parse(LINE_BREAK.sub("\n", text) if "\r" in text else text)


def first_word(code: str) -> str:
    found = re.search(r"(?m)^[ \t]*(@|\w+|[^#\s])", code)
    return found[1] if found else ""


def completions(code: str, body: str = "pass", indent: str = "") -> Iterator[tuple[str, str]]:
    """What may have to stand before and after some code. `indent` is that of its last line."""
    word = first_word(code)
    before = f"{_OPENED_BY[word]}: pass\n" if word in _OPENED_BY else ""
    endings = ["\n", f"\n{indent}  {body}\n"]
    endings += {"@": ["\ndef _(): pass\n"], "match": [f"\n{indent}  case _: {body}\n"]}.get(word, [])
    for ending in endings:
        yield before, ending
        if word == "try":
            yield before, f"{ending}finally: pass\n"
        if word == "case":
            yield "match _:\n ", ending
