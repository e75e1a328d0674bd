"""Whether two pieces of code are the same, whatever their layout."""

import ast
from collections.abc import Sequence

from imagepatch.rewrite.syntax.positions import text_of
from imagepatch.rewrite.syntax.view import Node, Nodes, defines, flat_operands, kind, label, slots, view


def same(these: Sequence[Node], those: Sequence[Node], any_keyword_order: bool = False) -> bool:
    stack = [(these, those)]
    while stack:
        these, those = stack.pop()
        if len(these) != len(those):
            return False
        for one, other in zip(these, those, strict=True):
            if one is other:
                continue
            if isinstance(one, ast.stmt) and isinstance(other, ast.stmt):
                if type(one).__name__ != type(other).__name__:
                    return False
                # The parser gives equal trees for equal statements, so these need not be looked into.
                is_aligned = one.col_offset == other.col_offset and one.end_col_offset == other.end_col_offset
                if is_aligned and text_of(one) == text_of(other):
                    continue
                if defines(one) != defines(other):
                    return False
            this, that = view(one), view(other)
            if this[:2] != that[:2] or this.slots.keys() != that.slots.keys():
                return False
            for slot, left in this.slots.items():
                right = that.slots[slot]
                if slot == "operands":
                    left, right = flat_operands(label(one), left), flat_operands(label(one), right)
                elif slot == "arguments" and any_keyword_order:
                    left, right = _by_keyword(left), _by_keyword(right)
                stack.append((left, right))
    return True


def are_unlike(one: Node, other: Node) -> bool:
    """Whether they are statements of two kinds. That takes no view, for which one may have to be parsed."""
    return (
        type(one).__name__ != type(other).__name__
        and isinstance(one, ast.stmt)
        and isinstance(other, ast.stmt)
    )


def _by_keyword(arguments: Nodes) -> Nodes:
    def key(node: Node) -> str:
        return (
            str(label(slots(node)["name"][0])) if kind(node) == "Keyword" else "~" * (kind(node) == "Unpack")
        )

    return tuple(sorted(arguments, key=key))
