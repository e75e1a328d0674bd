"""The lines on which a node stands."""

import ast
from typing import Any

from imagepatch.formats import Excerpt
from imagepatch.rewrite.syntax.source import Source
from imagepatch.rewrite.syntax.view import Node, Nodes, header, kind, label, lineage, slots

Lines = tuple[int, int]
"""The first and the last, counted from 1."""


def source_of(node: Node) -> Source:
    source: Source = vars([*lineage(node)][-1])["source"]
    return source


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
    if isinstance(start, ast.stmt):  # without a view, which would parse a function that was put off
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


def text_of(node: Node) -> str:
    """The whole lines that a node stands on."""
    first, last = lines_of((node,))
    return "".join(source_of(node).lines[first - 1 : last])


def excerpt(source: Source, title: str, lines: Lines, most_lines: int = 3) -> Excerpt:
    first, last = lines
    shown = [line.rstrip("\r\n") for line in source.lines[first - 1 : min(last, first + most_lines - 1)]]
    return Excerpt(title, first, "\n".join(x if len(x) <= 200 else x[:197] + "..." for x in shown))


def excerpts(title: str, found: list[Nodes], most: int = 20) -> tuple[Excerpt, ...]:
    return tuple(excerpt(source_of(nodes[0]), title, lines_of(nodes)) for nodes in found[:most])
