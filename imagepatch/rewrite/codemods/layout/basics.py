"""What every part of the layout needs: items of a list, comments, and a walk that leaves layout alone."""

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import pairwise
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


@cache
def _is_layout(sort: type) -> bool:
    """`isinstance` is slow on libcst's abstract classes."""
    return issubclass(sort, LAYOUT)


class CodeTransformer(cst.CSTTransformer):
    """Leaves layout nodes as they are. That is faster, and the subclasses that mark some of them survive."""

    def on_visit(self, node: cst.CSTNode) -> bool:
        return not _is_layout(type(node)) and super().on_visit(node)

    def on_visit_attribute(self, node: cst.CSTNode, attribute: str) -> None:
        pass

    def on_leave_attribute(self, original_node: cst.CSTNode, attribute: str) -> None:
        pass


def field_names(node: Cst) -> list[str]:
    return list(node.__dataclass_fields__)


def held(node: Cst, names: Sequence[str]) -> list[Cst]:
    """The nodes in some fields of a node."""
    values = (getattr(node, name) for name in names)
    flat = (each for value in values for each in (value if isinstance(value, list | tuple) else [value]))
    return [each for each in flat if isinstance(each, cst.CSTNode)]


def comments(node: Cst, skip: Collection[str] = ()) -> list[cst.Comment]:
    """Those within a node, but for some of its own fields."""
    found, stack = [], held(node, [name for name in field_names(node) if name not in skip])[::-1]
    while stack:
        node = stack.pop()
        if isinstance(node, cst.Comment):
            found.append(node)
        elif not isinstance(node, cst.SimpleWhitespace):
            names = field_names(node)
            stack += held(node, sorted(names, key=lambda name: name not in ("leading_lines", "header")))[::-1]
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
