"""Whether two pieces of code are the same, whatever their layout."""

import ast
from collections.abc import Sequence

from imagepatch.rewrite.syntax.positions import text_of
from imagepatch.rewrite.syntax.view import Node, Nodes, flat_operands, kind, label, slots, view


def same(these: Sequence[Node], those: Sequence[Node], any_keyword_order: bool = False) -> bool:
    stack = [(these, those)]
    while stack:
        these, those = stack.pop()
        if len(these) != len(those):
            return False
        for one, other in zip(these, those, strict=True):
            if one is other or _same_statement_text(one, other):
                continue
            if view(one)[:2] != view(other)[:2] or slots(one).keys() != slots(other).keys():
                return False
            for slot, left in slots(one).items():
                right = slots(other)[slot]
                if slot == "operands":
                    left, right = flat_operands(label(one), left), flat_operands(label(one), right)
                elif slot == "arguments" and any_keyword_order:
                    left, right = _by_keyword(left), _by_keyword(right)
                stack.append((left, right))
    return True


def _same_statement_text(one: Node, other: Node) -> bool:
    """The parser gives equal trees for equal statements, so these need not be looked into."""
    if not (isinstance(one, ast.stmt) and isinstance(other, ast.stmt)):
        return False
    is_aligned = (one.col_offset, one.end_col_offset) == (other.col_offset, other.end_col_offset)
    return is_aligned and type(one).__name__ == type(other).__name__ and text_of(one) == text_of(other)


def _by_keyword(arguments: Nodes) -> Nodes:
    def key(node: Node) -> str:
        return (
            str(label(slots(node)["name"][0])) if kind(node) == "Keyword" else "~" * (kind(node) == "Unpack")
        )

    return tuple(sorted(arguments, key=key))
