"""A Python file, parsed once however many edits and checks look at it."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache

from imagepatch.rewrite.convert import Converter
from imagepatch.rewrite.nodes import Node, clauses
from imagepatch.rewrite.parsing import Parsed
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.source import Source, decode

HOST = f"Python {sys.version_info.major}.{sys.version_info.minor}"
_MOST_FRAMES = 12_000


class Document:
    """Raises SyntaxError for what is not Python, and RefusalError for what is too deep to parse."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        text, self.encoding = decode(content)
        self.parsed = Parsed(text)
        self._text = text

    @cached_property
    def source(self) -> Source:
        return Source(self._text)

    @cached_property
    def tree(self) -> Node:
        return Converter(self.source, self._text, self.parsed).module()

    @cached_property
    def indent_unit(self) -> str:
        for statement in self.tree.slots["body"]:
            for clause in clauses(statement):
                if indent := self.source.indent_at(clause.slots["body"][0].start):
                    return indent
        return "    "

    def encode(self, text: str) -> bytes:
        if self._text.encode(self.encoding) != self.content:
            raise RefusalError(
                f"the file's encoding, {self.encoding}, would change bytes outside the edit",
                "Change this file with a `patch` edit.",
            )
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            raise RefusalError(
                f"the file's encoding, {self.encoding}, has no {error.object[error.start]!r}",
                "Write that character as an escape.",
            ) from error


@lru_cache(maxsize=4)
def read(content: bytes) -> Document:
    return Document(content)


def describe(error: SyntaxError) -> str:
    return f"{error.msg} (line {error.lineno})" if error.lineno else str(error.msg)


def read_or_refuse(content: bytes, path: str) -> Document:
    try:
        return read(content)
    except SyntaxError as error:
        raise RefusalError(
            f"{path.rpartition('/')[2]} is not valid Python: {describe(error)}",
            f"Use `text` for a file that is not Python. For very new syntax, run on a later one than {HOST}.",
        ) from error


@contextmanager
def collector_paused() -> Iterator[None]:
    """Trees are many small objects that all stay alive. Scanning them as they are made doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def deep_code() -> Iterator[None]:
    """Room to recurse, in Python only, as deep as the compiler goes. Parse files outside of it."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _MOST_FRAMES))
    try:
        yield
    except RecursionError as error:
        raise RefusalError(
            "the code is nested too deeply to be worked on", "Change this file with a `patch` edit."
        ) from error
    finally:
        sys.setrecursionlimit(limit)
