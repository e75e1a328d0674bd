"""Exactly where a node's text lies. `ast` has no position for a header, an entry or parentheses."""

import tokenize
from bisect import bisect_left
from functools import lru_cache
from typing import Any

from imagepatch.rewrite import (
    Node,
    Source,
    Token,
    first_part,
    kind,
    label,
    opening_token,
    parent,
    slots,
    source_of,
)

Span = tuple[int, int]


@lru_cache(maxsize=4)
def _code(source: Source) -> tuple[list[Token], list[int]]:
    found = [token for token in source.tokens if token.type != tokenize.COMMENT]
    return found, [token.start for token in found]


def _bounds(node: Any) -> tuple[list[Token], int, int]:
    """The file's tokens, and the indexes of a node's first and last."""
    source, start = source_of(node), first_part(node)
    found, starts = _code(source)
    first = bisect_left(starts, source.offset(vars(start)["lineno"], vars(start)["col_offset"]))
    last = bisect_left(starts, source.offset(node.end_lineno, node.end_col_offset)) - 1
    opener, step = opening_token(start), 1 if label(start) == "/" else -1
    first = last if step == 1 else first
    while opener and found[first].text != opener:
        first += step
    if kind(node) == "Marker":
        return found, first, first
    if kind(node) == "Header":
        return found, first, _bounds(slots(parent(node))["body"][0])[1] - 1
    depth = found[first].depth
    if kind(node) == "Entry":
        depth = min(token.depth for token in found[first : last + 1])
    while found[first].depth > depth:
        first -= 1
    while found[last].depth > depth:
        last += 1
    return found, first, last


def span(node: Node) -> Span:
    found, first, last = _bounds(node)
    return found[first].start, found[last].end


def text(node: Node) -> str:
    """A name may have no position of its own."""
    return str(label(node)) if kind(node) == "Name" else source_of(node).text[slice(*span(node))]


def with_parentheses(node: Node) -> Span:
    found, first, last = _bounds(node)
    while first and found[first - 1].text == "(" and found[last + 1].text == ")":
        first, last = first - 1, last + 1
    return found[first].start, found[last].end


def within_brackets(node: Node) -> Span | None:
    """Where the list of a call, a collection or a definition lies. None for a list without brackets."""
    found, first, last = _bounds(node)
    outer = [token for token in found[first : last + 1] if token.depth == found[first].depth]
    if kind(node) == "Header":
        pairs = [outer[at : at + 2] for at, token in enumerate(outer) if token.text == "("]
        return (pairs[0][0].end, pairs[0][1].start) if pairs else None
    return (outer[-2].end, outer[-1].start) if kind(node) == "Call" or len(outer) == 2 else None


def spills(node: Node) -> bool:
    """Whether a node has a line break outside its brackets."""
    found, first, last = _bounds(node)
    source, depth = source_of(node), found[first].depth
    gaps = zip(found[first:last], found[first + 1 : last + 1], strict=True)
    return any(a.depth == b.depth == depth and "\n" in source.text[a.end : b.start] for a, b in gaps)
