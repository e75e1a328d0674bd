"""The lines on which a node stands."""

import ast
import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from imagepatch.formats import Excerpt
from imagepatch.rewrite.syntax.source import Source
from imagepatch.rewrite.syntax.view import Node, Nodes, Part, header, kind, label, parent, slots

Lines = tuple[int, int]
"""The first and the last, counted from 1."""
_STATEMENT_END = re.compile(r"[ \t\f]*(#[^\r\n]*)?[\r\n]*")
_hidden_word = lru_cache(maxsize=128)(
    re.compile(r"""\\[xuUN0-7\r\n]|['"](?<=\w.)(?:\s|#[^\r\n]*+)*+\w{0,2}['"]""").search
)
"""An escape or two adjacent strings, which can spell a word that the text does not show."""


def source_of(node: Node) -> Source:
    top = node
    while not (source := getattr(top, "source", None)):
        top = parent(top)
    vars(node)["source"] = source
    return source  # type: ignore[no-any-return]


def first_part(node: Node) -> Node:
    """The decorator or header with which a statement or clause begins, or else the node."""
    node = slots(node)["parts"][0] if kind(node) == "Compound" else node
    return header(node) if kind(node) == "Clause" else node


def opening_token(node: Node) -> str | None:
    """The token with which a node begins, where that may stand before the position that `ast` gives."""
    name, mark = kind(node), label(node)
    if name == "Header" or (mark and name in ("Parameter", "Marker")):
        return str(mark).split()[0].replace("except*", "except")
    return {"Decorator": "@", "Unpack": "**"}.get(name)


def lines_of(nodes: Nodes) -> Lines:
    start: Any = nodes[0]
    if own := vars(start).get("own_lines"):
        return own[0], vars(nodes[-1])["end_lineno"]
    if isinstance(start, ast.stmt):
        first = start.lineno
        for decorator in getattr(start, "decorator_list", ())[:1]:
            lines, first = source_of(start).lines, decorator.lineno
            while first > 1 and not lines[first - 1].lstrip().startswith("@"):
                first -= 1
        return first, vars(nodes[-1])["end_lineno"]
    start = first_part(start)
    if kind(start) == "Module":
        return 1, max(len(source_of(start).lines), 1)
    first, last = start.lineno, vars(nodes[-1])["end_lineno"]
    if kind(start) == "Decorator" or (
        kind(start) == "Header" and label(start) in ("else", "finally", "case")
    ):
        lines = source_of(start).lines
        while first > 1 and not lines[first - 1].lstrip().startswith(opening_token(start) or ""):
            first -= 1
    return first, last


def own_lines(node: Any) -> Lines | None:
    """Those of a statement that shares none with other code."""
    if "own_lines" not in vars(node) and isinstance(node, ast.stmt):
        source, (first, last) = source_of(node), lines_of((node,))
        start, end = (
            source.offset(node.lineno, node.col_offset),
            source.offset(last, node.end_col_offset or 0),
        )
        is_joined = first > 1 and source.lines[first - 2].rstrip("\r\n").endswith("\\")
        is_first = not (is_joined or source.text[source.starts[node.lineno - 1] : start].strip())
        is_last = _STATEMENT_END.fullmatch(source.text, end, source.starts[last])
        vars(node)["own_lines"] = (first, last) if is_first and is_last else None
    return getattr(node, "own_lines", None)


def text_of(node: Any) -> str:
    """The whole lines that a node stands on. Kept for a statement, and shared by the versions of a file."""
    if text := getattr(node, "text", ""):
        return text
    source, (first, last) = source_of(node), lines_of((node,))
    text = source.text[source.starts[first - 1] : source.starts[min(last, len(source.lines))]]
    if isinstance(node, ast.stmt) and own_lines(node):
        vars(node)["text"] = text
    return text


def may_hold(node: Any, words: Collection[str], quoted: Collection[str] = ()) -> bool:
    """Told by the text of a statement or header, as a look into a statement may have to parse it.

    `words` are identifiers, and `quoted` are the ASCII words within strings.
    """
    if type(node) is Part:  # a header, whose position takes in its block
        last = slots(parent(node))["body"][0].lineno  # type: ignore[attr-defined]
        text = "".join(source_of(node).lines[lines_of((node,))[0] - 1 : last])
    else:
        text = text_of(node)
    if not all(map(text.__contains__, words)) and (
        text.isascii() or not all(map(_as_python_reads(text).__contains__, words))
    ):
        return False
    return all(map(text.__contains__, quoted)) or bool(_hidden_word(text))


@lru_cache(maxsize=64)
def _as_python_reads(text: str) -> str:
    """Identifiers count in this normal form. Most lines of a long class need no look."""
    lines = text.splitlines(keepends=True)
    return "".join(line if line.isascii() else unicodedata.normalize("NFKC", line) for line in lines)


def excerpt(source: Source, title: str, lines: Lines, most_lines: int = 3) -> Excerpt:
    first, last = lines
    shown = [line.rstrip("\r\n") for line in source.lines[first - 1 : min(last, first + most_lines - 1)]]
    return Excerpt(title, first, "\n".join(x if len(x) <= 200 else x[:197] + "..." for x in shown))


def excerpts(title: str, found: list[Nodes], most: int = 20) -> tuple[Excerpt, ...]:
    return tuple(excerpt(source_of(nodes[0]), title, lines_of(nodes)) for nodes in found[:most])
