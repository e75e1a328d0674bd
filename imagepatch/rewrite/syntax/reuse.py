"""Parsing a changed file without the statements that an earlier version shows to be valid.

Each of those is parsed when something first looks into it, which for most is never.
"""

import ast
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import groupby
from typing import Any

from imagepatch.rewrite.syntax.fragments import parse_on_host
from imagepatch.rewrite.syntax.positions import lines_of, own_lines, source_of, text_of
from imagepatch.rewrite.syntax.source import Source, indent_of, shared_lines
from imagepatch.rewrite.syntax.view import defines, view

_STAND_IN = "if 0: 0\n"
"""Like the statements that it stands for, it must start a line. No decorator can take it for its own."""
_LONG_CLASS_LINES = 400


def _parsed(stub: Any) -> Any:
    opening = "if 1:\n" if indent_of(stub.text) else ""
    node: Any = parse_on_host(
        "\n" * (stub.own_lines[0] - 1 - bool(opening)) + f"{opening}{stub.text}\n"
    ).body[0]
    return node.body[0] if opening else node


@cache
def _put_off(name: str) -> Any:
    """The class keeps its name, by which the view and pyflakes know it."""
    base = getattr(ast, name)
    fields = {x: cached_property(lambda stub, x=x: getattr(stub.parsed, x)) for x in base._fields}  # type: ignore[misc]
    return type(name, (base,), {**fields, "parsed": cached_property(_parsed)})


def _stub(node: Any, shift: int, source: Source) -> Any:
    stub = ast.AST.__new__(_put_off(type(node).__name__))
    stub.source, stub.text = source, text_of(node)
    stub.own_lines = (node.own_lines[0] + shift, node.end_lineno + shift)
    stub.lineno, stub.col_offset = node.lineno + shift, node.col_offset
    stub.end_lineno, stub.end_col_offset = node.end_lineno + shift, node.end_col_offset
    if name := defines(node):
        stub.name = name
    return stub


def _kept_runs(holder: Any, head: int, end: int) -> Iterator[list[Any]]:
    """The neighbours that lie within the first `head` lines, or else below line `end`."""
    view(holder)  # which tells each statement its parent
    block = holder.body
    # The change may carry on the last statement that starts above it.
    above = max(bisect_right(block, head, key=lambda node: node.lineno) - 1, 0)
    below = bisect_right(block, end, key=lambda node: lines_of((node,))[0])
    for side in (block[:above], block[below:]):
        runs = groupby(side, lambda node: bool(own_lines(node)) and not _is_long_class(node))
        yield from (list(run) for can_go, run in runs if can_go)
    for node in {*block[above:below], *filter(_is_long_class, block)}:
        if isinstance(node, ast.ClassDef) and (node.lineno <= head or (node.end_lineno or 0) > end):
            yield from _kept_runs(node, head, end)


def _is_long_class(node: Any) -> bool:
    """Its methods are put off one by one, so that a look into one does not parse them all."""
    return type(node) is ast.ClassDef and (node.end_lineno or 0) - node.lineno > _LONG_CLASS_LINES


def reparsed(source: Source, earlier: ast.Module) -> ast.Module | None:
    """The tree that a whole parse gives. None where only a whole parse can tell."""
    olds, lines = source_of(earlier).lines, list(source.lines)
    head, tail = shared_lines(source_of(earlier), source)
    runs = {}
    for run in _kept_runs(earlier, head, len(olds) - tail):
        stubs = [_stub(node, 0 if node.lineno <= head else len(lines) - len(olds), source) for node in run]
        first, last = lines_of((stubs[0], stubs[-1]))
        lines[first - 1 : last] = [indent_of(lines[first - 1]) + _STAND_IN, *"\n" * (last - first)]
        runs[first] = stubs
    if not runs:
        return None
    try:
        tree = parse_on_host("".join(lines))
    except SyntaxError:
        return None
    _restore(tree, runs)
    # One that is left over has come to stand elsewhere, such as in a string.
    return None if runs else tree


def _restore(holder: Any, runs: dict[int, list[Any]]) -> None:
    """Puts each run in the place of its stand-in, and takes it out of `runs`."""
    for node in holder.body:
        if isinstance(node, ast.ClassDef):
            _restore(node, runs)
    last = holder.body[-1]
    holder.body = [
        each
        for node in holder.body
        for each in (runs.pop(node.lineno, [node]) if _may_stand_in(node) else [node])
    ]
    if isinstance(holder, ast.ClassDef) and isinstance(last, ast.If | ast.ClassDef):
        holder.end_lineno, holder.end_col_offset = holder.body[-1].end_lineno, holder.body[-1].end_col_offset


def _may_stand_in(node: Any) -> bool:
    return isinstance(node, ast.If) and node.lineno == node.end_lineno
