"""Chains of `and` or `or`. Patterns see them flat, and libcst as nested pairs."""

from collections.abc import Iterator, Sequence

import libcst as cst

from imagepatch.rewrite.codemods.layout.basics import Cst, Item, comments
from imagepatch.rewrite.codemods.layout.parentheses import grouping, regrouped

_Link = tuple[Cst, Cst]
"""An operand, with the operator before it."""


def _is_chain(node: Cst, operator: Cst) -> bool:
    return isinstance(node, cst.BooleanOperation) and type(node.operator) is type(operator)


def _links(chain: cst.BooleanOperation) -> list[_Link]:
    """A part of the chain that stands in parentheses is one link."""
    links, node = [(chain.operator, chain.right)], chain.left
    while isinstance(node, cst.BooleanOperation) and _is_chain(node, chain.operator) and not node.lpar:
        links.append((node.operator, node.right))
        node = node.left
    return [(None, node), *reversed(links)]


def operands(chain: cst.BooleanOperation) -> Iterator[Cst]:
    for _, node in _links(chain):
        yield from operands(node) if _is_chain(node, chain.operator) else [node]


def with_operands(chain: cst.BooleanOperation, steps: Sequence[tuple[bool, Item | None]]) -> Cst:
    """A chain, or the one operand that is left of it, or None."""
    becomes: list[list[Cst]] = [[]]
    for is_old, item in steps:
        becomes += [[]] * is_old
        becomes[-1] = becomes[-1] + [item.node] if item else becomes[-1]
    # A new operand gets a line of its own where the last one has that.
    separator = chain.operator
    if comments(separator) or not any(isinstance(x, cst.ParenthesizedWhitespace) for x in separator.children):
        separator = type(separator)()
    return _rebuilt(chain, iter([becomes[0] + becomes[1], *becomes[2:]]), separator)


def _rebuilt(chain: cst.BooleanOperation, becomes: Iterator[list[Cst]], separator: Cst) -> Cst:
    result = pending = None
    is_joined = False
    for operator, old in _links(chain):
        nodes = [_rebuilt(old, becomes, separator)] if _is_chain(old, separator) else next(becomes)
        # An operator with a comment outlives the operand after it.
        pending = pending if pending and comments(pending) else operator
        for node in filter(None, nodes):
            is_joined = result is not None
            result = cst.BooleanOperation(result, pending or separator, node) if result else node
            pending = None
    if result is None:
        return None
    keeps_own = not is_joined and not grouping(chain) and not _is_chain(result, separator)
    return regrouped(result, grouping(result if keeps_own else chain))
