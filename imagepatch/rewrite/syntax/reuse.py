"""Parsing a changed file without the functions that an earlier version shows to be valid.

Each of those is parsed when something first looks into it, which for most is never.
"""

import ast
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import Any

from imagepatch.rewrite.syntax.fragments import parse_on_host
from imagepatch.rewrite.syntax.source import Source

_FIELDS = set(ast.FunctionDef._fields) - {"name", "decorator_list"}


def _parsed(stub: Any) -> Any:
    opening = "\n" * (stub.lineno - 2) + "if 1:\n" if stub.col_offset else "\n" * (stub.lineno - 1)
    node: Any = parse_on_host(f"{opening}{''.join(stub.lines[stub.lineno - 1 : stub.end_lineno])}\n").body[0]
    return node.body[0] if stub.col_offset else node


def _copy(stub: Any) -> Any:
    twin = stub.__new__(stub.__class__)
    vars(twin).update(vars(stub))
    return twin


def _put_off(base: type) -> type:
    """The class keeps its name, by which the view and pyflakes know it."""
    fields = {name: cached_property(lambda stub, name=name: getattr(stub.parsed, name)) for name in _FIELDS}  # type: ignore[misc]
    return type(base.__name__, (base,), {**fields, "parsed": cached_property(_parsed), "__copy__": _copy})


_PUT_OFF = {base: _put_off(base) for base in (ast.FunctionDef, ast.AsyncFunctionDef)}


def _functions(block: list[ast.stmt]) -> Iterator[Any]:
    for node in block:
        if isinstance(node, ast.ClassDef):
            yield from _functions(node.body)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield node


def shared_ends(these: list[str], those: list[str]) -> tuple[int, int]:
    """How many lines two files have in common at their start, and then at their end."""
    head = sum(takewhile(bool, map(str.__eq__, these, those)))
    return head, sum(takewhile(bool, map(str.__eq__, these[head:][::-1], those[head:][::-1])))


def reparsed(source: Source, earlier: ast.Module) -> ast.Module | None:
    """The tree that a whole parse gives. None where only a whole parse can tell."""
    olds, lines = vars(earlier)["source"].lines, list(source.lines)
    head, tail = shared_ends(olds, lines)
    functions = list(_functions(earlier.body))
    # The change may carry on the last function that starts above it.
    kept = [(node, 0) for node in functions if node.lineno <= head][:-1]
    kept += [(node, len(lines) - len(olds)) for node in functions if node.lineno > len(olds) - tail]
    stubs = {}
    for node, shift in kept:
        first, last = node.lineno + shift, node.end_lineno + shift
        indent = lines[first - 1][: node.col_offset]
        if not indent.strip(" \t"):
            keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
            lines[first - 1 : last] = [f"{indent}{keyword} {node.name}(): 0\n", *"\n" * (last - first)]
            stubs[first] = last, node.end_col_offset
    if not stubs:
        return None
    try:
        tree = parse_on_host("".join(lines))
    except SyntaxError:
        return None
    _restore(tree.body, stubs, source.lines)
    # One that is left over has come to stand elsewhere, such as in a string.
    return None if stubs else tree


def _restore(block: list[Any], ends: dict[int, tuple[int, int]], lines: list[str]) -> None:
    """Makes each stub the function that it stands for, and takes it out of `ends`."""
    for node in block:
        if isinstance(node, ast.ClassDef):
            _restore(node.body, ends, lines)
            if isinstance(last := node.body[-1], (ast.ClassDef, *_PUT_OFF)):
                node.end_lineno, node.end_col_offset = last.end_lineno, last.end_col_offset
        elif type(node) in _PUT_OFF and node.lineno in ends:
            node.end_lineno, node.end_col_offset = ends.pop(node.lineno)
            node.__class__, node.lines = _PUT_OFF[type(node)], lines
            for name in _FIELDS:
                del vars(node)[name]
