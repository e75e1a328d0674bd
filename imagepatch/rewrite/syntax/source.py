"""A text by its lines and tokens."""

import io
import re
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import NamedTuple

from imagepatch.rewrite.diff.lines import shared_ends

LINE_BREAK = re.compile(r"\r\n?|\n")
OPENING, CLOSING = ("(", "[", "{"), (")", "]", "}")


def lines_in(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, this breaks only where Python does."""
    lines = text.splitlines(keepends=True)
    is_plain = text.endswith("\n") and len(lines) == text.count("\n")
    return lines if is_plain else io.StringIO(text, newline="").readlines()


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t\f"))].rpartition("\f")[2]


class Token(NamedTuple):
    """`depth` counts the brackets around it."""

    text: str
    start: int
    end: int
    depth: int
    type: int


def tokens(text: str) -> Iterator[Token]:
    """As many as can be read. They are read within brackets, so that no indentation is wrong."""
    lines = ["(\n", *(line.rstrip("\r\n") + "\n" for line in lines_in(text))]
    starts = [0, *accumulate(map(len, lines_in(text)))]
    depth = 0
    with suppress(tokenize.TokenError, SyntaxError):
        for kind, string, (row, column), (end_row, end), _ in tokenize.generate_tokens(iter(lines).__next__):
            if 1 < row <= end_row <= len(lines) and (string.strip() or kind == tokenize.NL):
                depth -= kind == tokenize.OP and string in CLOSING
                yield Token(string, starts[row - 2] + column, starts[end_row - 2] + end, depth, kind)
                depth += kind == tokenize.OP and string in OPENING


@dataclass(eq=False)
class Source:
    """`readable` is what this Python's parser was given: `text`, with newer syntax blanked out."""

    text: str
    readable: str
    newer_lines: list[int] = field(default_factory=list)
    """The first line of each statement that only libcst could read."""
    type_names: set[str] = field(default_factory=set)
    """Names that the syntax which was blanked out may bind."""

    @cached_property
    def lines(self) -> list[str]:
        return lines_in(self.text)

    @cached_property
    def starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.lines))]

    @cached_property
    def tokens(self) -> list[Token]:
        """Without the line breaks."""
        return [token for token in tokens(self.readable) if token.type != tokenize.NL]

    @cached_property
    def comments(self) -> list[Token]:
        return [token for token in self.tokens if token.type == tokenize.COMMENT]

    def offset(self, line: int, column: int) -> int:
        start = self.starts[min(line - 1, len(self.lines))]
        if self.readable.isascii():
            return start + column
        # `ast` counts columns in UTF-8 bytes.
        return start + len(self.readable[start : start + column].encode()[:column].decode(errors="ignore"))


@lru_cache(maxsize=1)
def shared_lines(old: Source, new: Source) -> tuple[int, int]:
    return shared_ends(old.lines, new.lines)
