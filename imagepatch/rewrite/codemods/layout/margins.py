"""Code that moves to a line with other indentation takes its further lines along."""

from collections.abc import Sequence
from typing import Any

import libcst as cst

from imagepatch.rewrite.codemods.layout.basics import CodeTransformer, Cst, is_node
from imagepatch.rewrite.codemods.layout.parentheses import Unwritten
from imagepatch.rewrite.match.change import Change
from imagepatch.rewrite.syntax.positions import lines_of
from imagepatch.rewrite.syntax.view import slots


def realigned(old: Cst, new: Cst, changes: Sequence[Change]) -> Cst:
    """Each line within brackets stays as far in as it was from the line that opens them."""
    if not any(map(_moves_lines, changes)):
        return new
    old.visit(before := _Margins({}))
    new.visit(after := _Margins(before.openers))
    return _Shift(after.shifted).run(new)


def _moves_lines(change: Change) -> bool:
    kept = [*change.continued.values(), *(node for nodes in change.match.holes.values() for node in nodes)]
    # A part of a chain has no position but its operands'.
    spans = (lines_of(slots(node).get("operands") or (node,)) for node in kept)
    starts = {first for first, last in spans if first < last}
    if not (starts and change.code):
        return False
    return starts != {lines_of(change.match.nodes)[0]} or len(set(lines_of(change.code))) > 1


class _Margins(cst.CSTVisitor):
    """A margin is a line's indentation beyond its statement's. An edit keeps the nodes that hold them."""

    def __init__(self, earlier: dict[Cst, str]) -> None:
        self.openers: dict[Cst, str] = {}
        """For each margin, that of the line which opens the brackets around it."""
        self.shifted: dict[Cst, str] = {}
        self._earlier, self._current, self._open = earlier, "", [""]

    def on_visit(self, node: Any) -> bool:
        if isinstance(node, cst.BaseStatement | cst.TrailingWhitespace) and len(self._open) == 1:
            self._current = ""
        elif isinstance(node, cst.LeftParen | cst.LeftSquareBracket | cst.LeftCurlyBrace):
            self._open.append(self._open[-1] if isinstance(node, Unwritten) else self._current)
        elif isinstance(node, cst.ParenthesizedWhitespace):
            for margin in (*(line.whitespace for line in node.empty_lines if line.comment), node.last_line):
                self._current, self.openers[margin] = margin.value, self._open[-1]
                if node.indent and margin in self._earlier and margin.value.startswith(self._earlier[margin]):
                    self._current = self._open[-1] + margin.value.removeprefix(self._earlier[margin])
                    self.shifted[margin] = self._current
            return False
        return True

    def on_leave(self, original_node: cst.CSTNode) -> None:
        if isinstance(original_node, cst.RightParen | cst.RightSquareBracket | cst.RightCurlyBrace):
            self._open.pop()

    def visit_Call_whitespace_before_args(self, node: cst.Call) -> None:
        self._open.append(self._current)

    def leave_Call_args(self, node: cst.Call) -> None:
        self._open.pop()


class _Shift(CodeTransformer):
    takes = staticmethod(is_node)

    def __init__(self, shifted: dict[Cst, str]) -> None:
        self._shifted = shifted

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        value = self._shifted.get(original_node)
        return updated_node if value is None else cst.SimpleWhitespace(value)
