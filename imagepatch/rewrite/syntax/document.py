"""A Python file, parsed once however many edits and checks look at it."""

import ast
import re
import sys
import tokenize
from collections import deque
from functools import cached_property, lru_cache
from itertools import islice
from weakref import WeakValueDictionary

from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.syntax.depth import USE_A_PATCH
from imagepatch.rewrite.syntax.fragments import parse_on_host
from imagepatch.rewrite.syntax.positions import source_of, text_of
from imagepatch.rewrite.syntax.prose import PYTHON_STRING
from imagepatch.rewrite.syntax.reuse import reparsed
from imagepatch.rewrite.syntax.source import Source, indent_of, shared_lines
from imagepatch.rewrite.syntax.view import clauses, slots

HOST = f"Python {sys.version_info.major}.{sys.version_info.minor}"
MAX_TOKENS = 500_000
"""A tree takes up to a kilobyte for each, and an edit holds several trees."""
_TOKEN = re.compile(PYTHON_STRING + rb"|#[^\n]*|[\w\x80-\xff]+|\S|\n", re.DOTALL)
_recent: deque[ast.Module] = deque(maxlen=4)
_in_memory: "WeakValueDictionary[bytes, Document]" = WeakValueDictionary()


def parse(text: str, try_newer: bool = True) -> ast.Module:
    """Raises SyntaxError for what is not Python, and RefusalError for what is too deep to parse."""
    try:
        tree = parse_on_host(text)
    except SyntaxError:
        if not try_newer or "\0" in text:
            raise
        from imagepatch.rewrite.syntax.newer import parse_newer  # imports libcst

        return parse_newer(text)
    vars(tree)["source"] = Source(text, text)
    return tree


def _parse_file(text: str) -> ast.Module:
    """A file is mostly the result of an edit to one that was just read."""
    source = Source(text, text)
    alike = (x for x in _recent if sum(shared_lines(source_of(x), source)) > len(source.lines) / 3)
    nearest = next(alike, None)
    if tree := nearest and reparsed(source, nearest):
        vars(tree)["source"] = source
    tree = tree or parse(text)
    if source_of(tree).readable is text:
        _recent.appendleft(tree)
    return tree


class Document:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.is_known_to_compile = False
        if len(content) > MAX_TOKENS and any(islice(_TOKEN.finditer(content), MAX_TOKENS, None)):
            raise RefusalError(f"the file is over the limit of {MAX_TOKENS:,} tokens of Python", USE_A_PATCH)
        # The coding line may itself hold bytes that are not UTF-8.
        head = (line.decode(errors="replace").encode() for line in content[:4096].splitlines(keepends=True))
        try:
            self.encoding, _ = tokenize.detect_encoding(head.__next__)
            self.tree = _parse_file(content.decode(self.encoding))
        except (UnicodeError, LookupError) as error:
            raise SyntaxError(str(error)) from error
        self.source = source_of(self.tree)

    @cached_property
    def indent_unit(self) -> str:
        compound = (each for each in slots(self.tree)["body"] if {"body", "cases"} & {*each._fields})
        blocks = (slots(clause)["body"] for each in compound for clause in clauses(each))
        return next(filter(None, (indent_of(text_of(block[0])) for block in blocks)), "    ")

    def encode(self, text: str) -> bytes:
        if self.encoding != "utf-8" and self.source.text.encode(self.encoding) != self.content:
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
    """A tree stays in memory until cycles are next collected, and until then it is found again."""
    if not (document := _in_memory.get(content)):
        _in_memory[content] = document = Document(content)
        vars(document.tree)["document"] = document
    return document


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
