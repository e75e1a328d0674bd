"""What every part of the layout needs: items of a list, comments, and a walk that leaves layout alone."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import fields
from functools import cache
from itertools import pairwise
from operator import is_
from typing import Any, NamedTuple

import libcst as cst

from imagepatch.rewrite.syntax.view import Node, Nodes

Cst = Any
"""A libcst node. The layout treats nodes alike that share fields but no base class."""

SPACE, NO_SPACE = cst.SimpleWhitespace(" "), cst.SimpleWhitespace("")
LAYOUT = (
    *(cst.BaseParenthesizableWhitespace, cst.TrailingWhitespace, cst.EmptyLine, cst.Asynchronous),
    *(cst.Comma, cst.Colon, cst.Semicolon, cst.Dot, cst.AssignEqual, cst.LeftParen, cst.RightParen),
    *(cst.LeftSquareBracket, cst.RightSquareBracket, cst.LeftCurlyBrace, cst.RightCurlyBrace),
    *(cst.BaseBinaryOp, cst.BaseBooleanOp, cst.BaseCompOp, cst.BaseUnaryOp, cst.BaseAugOp),
)
code_of = cst.Module([]).code_for_node


class Item(NamedTuple):
    """One entry of a changed list: a statement, an argument, an operand, or a line of comment."""

    tree: Node
    """What it is in `ast`: a node of the file, or of the recipe."""
    node: Cst
    origin: Node | None = None
    """The file's node that it is or continues."""
    leads: bool = False
    notes: Sequence[cst.Comment] = ()
    """The recipe's comments on it."""


# `isinstance` is slow on libcst's abstract classes.
is_subclass: Callable[[type, Any], bool] = cache(issubclass)
is_node: Callable[[type], bool] = cache(lambda sort: issubclass(sort, cst.CSTNode))
_is_code: Callable[[type], bool] = cache(lambda sort: is_node(sort) and not issubclass(sort, LAYOUT))


class CodeTransformer(cst.CSTTransformer):
    """libcst's `visit` makes every node anew, which takes ten times as long as `run`."""

    takes = staticmethod(_is_code)
    """Layout nodes are left as they are, so that the subclasses that mark some of them survive."""
    path: list[tuple[Cst, str]]
    """The nodes around the one that is being left, each with the field that leads to it."""

    def on_visit(self, node: cst.CSTNode) -> bool:
        return True

    def run(self, node: Cst) -> Cst:
        self.path = []
        return self._visited(node)

    def _visited(self, node: Cst) -> Cst:
        changes = {}
        for name in field_names(type(node)) if self.on_visit(node) else ():
            old = getattr(node, name)
            is_list = type(old) in (list, tuple)
            if old and self.takes(type(old[0] if is_list else old)):
                self.path.append((node, name))
                new = self._row(old) if is_list else self._visited(old)
                self.path.pop()
                if new is not old:
                    changes[name] = new
        return self.on_leave(node, node.with_changes(**changes) if changes else node)

    def _row(self, olds: Sequence[Cst]) -> Sequence[Cst]:
        news: list[Cst] = []
        for old in olds:
            new = self._visited(old)
            news += new.nodes if type(new) is cst.FlattenSentinel else [new]
        return olds if all(map(is_, olds, news)) else news


def _field_names(sort: Any) -> list[str]:
    """First those that hold the lines above a node."""
    names = [each.name for each in fields(sort)]
    return sorted(names, key=lambda name: name not in ("leading_lines", "header"))


field_names: Callable[[type], list[str]] = cache(_field_names)


def held(node: Cst, names: Iterable[str]) -> list[Cst]:
    """The nodes in some fields of a node."""
    found: list[Cst] = []
    for name in names:
        value = getattr(node, name)
        found += value if type(value) in (list, tuple) else [value] * is_node(type(value))
    return found


def comments(node: Cst, skip: Collection[str] = ()) -> list[cst.Comment]:
    """Those within a node, but for some of its own fields."""
    found, stack = [], held(node, [name for name in field_names(type(node)) if name not in skip])[::-1]
    while stack:
        sort = type(node := stack.pop())
        if sort is cst.Comment:
            found.append(node)
        elif sort is not cst.SimpleWhitespace:
            stack += reversed(held(node, field_names(sort)))
    return found


def trailing(comment: cst.Comment | None) -> cst.TrailingWhitespace:
    return cst.TrailingWhitespace(cst.SimpleWhitespace("  " if comment else ""), comment)


def own_lines(found: Sequence[cst.Comment]) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(comment=comment) for comment in found]


def split_above(lines: Sequence[cst.EmptyLine]) -> tuple[list[cst.EmptyLine], list[cst.EmptyLine]]:
    """The lines above some code: those that stand apart, and the comments right above it."""
    cut = len(lines)
    while cut and lines[cut - 1].comment and lines[cut - 1].indent:
        cut -= 1
    return list(lines[:cut]), list(lines[cut:])


def aligned(olds: Nodes, items: Sequence[Item]) -> Iterator[tuple[Node | None, Item | None]]:
    """Each old item with the new one in its position. One without the other is removed or added."""
    index = {old: i for i, old in enumerate(olds)}
    sources = (item.tree if item.tree in index else item.origin for item in items)
    anchors = [(index[source], j) for j, source in enumerate(sources) if source in index]
    if any(first[0] >= second[0] for first, second in pairwise(anchors)):
        anchors = [(i, j) for i, j in anchors if i == j]
    i = j = 0
    for next_i, next_j in [*anchors, (len(olds), len(items))]:
        while i < next_i or j < next_j:
            yield olds[i] if i < next_i else None, items[j] if j < next_j else None
            i, j = min(i + 1, next_i), min(j + 1, next_j)
        if next_i < len(olds):
            yield olds[i], items[j]
        i, j = i + 1, j + 1
