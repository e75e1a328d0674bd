"""Exactly where a node's text lies. `ast` has no position for a header, an entry or parentheses."""

import ast
import tokenize
from bisect import bisect_left
from functools import lru_cache
from typing import Any

from imagepatch.rewrite import (
    Node,
    Source,
    Token,
    defines,
    first_part,
    kind,
    label,
    lines_of,
    opening_token,
    parent,
    slots,
    source_of,
    tokens,
)

Span = tuple[int, int]


def blanked(source: Source, start: int, end: int, holes: tuple[Span, ...]) -> str:
    code = source.readable[start:end]
    for first, last in holes:
        code = code[: first - start] + " " * (last - first) + code[last - start :]
    return code


@lru_cache(maxsize=32)
def tokens_in(source: Source, start: int, end: int, holes: tuple[Span, ...] = ()) -> list[Token]:
    """Of a span that cuts no token at its start. A whole file's would take longer than finding an edit."""
    found = (token for token in tokens(blanked(source, start, end, holes)) if token.type != tokenize.NL)
    return [Token(x.text, x.start + start, x.end + start, x.depth, x.type) for x in found]


@lru_cache(maxsize=16)
def _code(statement: Any) -> tuple[list[Token], list[int]]:
    """A statement's tokens, and where they start. Of a definition, only those above its body count."""
    start, end = span(statement)
    end = span(statement.body[0])[0] if defines(statement) else end
    found = [x for x in tokens_in(source_of(statement), start, end) if x.type != tokenize.COMMENT]
    return found, [token.start for token in found]


def _bounds(node: Any) -> tuple[list[Token], int, int]:
    """The tokens around a node, and the indexes of its first and last."""
    source, start, statement = source_of(node), first_part(node), node
    while not isinstance(statement, ast.stmt):
        statement = parent(statement)
    found, starts = _code(statement)
    first = bisect_left(starts, source.offset(vars(start)["lineno"], vars(start)["col_offset"]))
    last = bisect_left(starts, source.offset(node.end_lineno, node.end_col_offset)) - 1
    opener, step = opening_token(start), 1 if label(start) == "/" else -1
    first = last if step == 1 else first
    while opener and found[first].text != opener:
        first += step
    if kind(node) == "Marker":
        return found, first, first
    if kind(node) == "Header":
        return found, first, bisect_left(starts, span(slots(parent(node))["body"][0])[0]) - 1
    depth = found[first].depth
    if kind(node) == "Entry":
        depth = min(token.depth for token in found[first : last + 1])
    while found[first].depth > depth:
        first -= 1
    while found[last].depth > depth:
        last += 1
    return found, first, last


def span(node: Any) -> Span:
    source = source_of(node)
    if defines(node) and (top := lines_of((node,))[0]) < node.lineno:
        start = source.readable.index("@", source.starts[top - 1])
    elif isinstance(node, ast.stmt | ast.expr | ast.keyword):
        start = source.offset(node.lineno, node.col_offset)
    else:
        found, first, last = _bounds(node)
        start = found[first].start
        if kind(node) not in ("Clause", "Compound"):
            return start, found[last].end
    return start, source.offset(node.end_lineno, node.end_col_offset)


def text(node: Node) -> str:
    """A name may have no position of its own."""
    return node.id if isinstance(node, ast.Name) else source_of(node).text[slice(*span(node))]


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
