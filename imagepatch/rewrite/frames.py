"""One node's old text, and the changes to make to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

from imagepatch.rewrite.lexer import Span
from imagepatch.rewrite.nodes import Node, Nodes
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.source import LINE_BREAK


class Frame:
    """Writes `node` from its origin's text, on a line with the given indentation."""

    def __init__(self, node: Node, indent: str, in_call: bool = False) -> None:
        self.node = node
        self.old = node.origin
        self.source = self.old.source
        self.in_call = in_call
        self._indent = indent
        self._was = self.source.indent_at(self.old.start) if node.kind != "Module" else ""
        self._patches: list[tuple[int, int, str]] = []

    def put(self, start: int, end: int, text: str) -> None:
        if start == end and not self.source.is_recipe and LINE_BREAK.search(text):
            text = self._with_line_ends_at(start, text)
        self._patches.append((start, end, text))

    def _with_line_ends_at(self, position: int, text: str) -> str:
        """In a file of mixed line ends, added lines take their neighbour's, and leave it its own."""
        usual, local = self.source.newline, self.source.newline_at(position)
        return text if usual == local else LINE_BREAK.sub(local, text)

    def indent_at(self, position: int) -> str:
        """What the indentation of a line of the old text becomes."""
        indent = self.source.indent_at(position)
        return self._indent + indent[len(self._was) :] if indent.startswith(self._was) else indent

    def copy(self, start: int, end: int) -> str:
        text, pieces = self.source.text, []
        for line in self.source.line_starts_within(start, end) if self._indent != self._was else ():
            first, last = self.source.indentation(line)
            if last <= end and text[last : last + 1] not in ("\r", "\n"):
                pieces += [text[start:first], self.indent_at(line)]
                start = last
        return "".join(pieces) + text[start:end]

    def written(self) -> str:
        pieces, done = [], self.old.start
        for start, end, text in sorted(self._patches, key=lambda patch: patch[:2]):
            if start < done:
                raise RefusalError("two of the changes overlap", "Make them in separate edits.")
            pieces += [self.copy(done, start), text]
            done = end
        pieces = [piece for piece in (*pieces, self.copy(done, self.old.end)) if piece]
        # `not(a)` and `if"a"in b` need a space once the bracket or quote is gone.
        spaces = [" " * _would_fuse(left[-1], right[0]) for left, right in pairwise(pieces)]
        return "".join(piece + space for piece, space in zip(pieces, [*spaces, ""], strict=False))


def _would_fuse(left: str, right: str) -> bool:
    return (left.isalnum() or left == "_") and (right.isalnum() or right == "_")


class Writer(Protocol):
    """What the writers of lists need from the printer."""

    newline: str
    indent_unit: str
    strays: list[str]
    """Comments that lost their place. The enclosing statement takes them, on lines above it."""

    def text(self, node: Node, indent: str) -> str: ...

    def placed(self, frame: Frame, slot: str, node: Node, indent: str) -> str: ...

    def swap(self, frame: Frame, slot: str, old: Node, new: Node) -> None: ...

    def lost_comments(self, frame: Frame, span: Span, removed: Nodes) -> list[str]: ...


@dataclass(frozen=True)
class Gap:
    """What changes between two old nodes that stay. `left` and `right` are None at the list's ends."""

    left: Node | None
    removed: Nodes
    added: Nodes
    right: Node | None


def aligned(olds: Nodes, news: Nodes, swap: bool) -> Iterator[tuple[Node, Node] | Gap]:
    """Old nodes with what they become, and the gaps between. With `swap`, a gap only adds or removes."""
    index = {old: i for i, old in enumerate(olds)}
    anchors = [(index[new.origin], j) for j, new in enumerate(news) if new.origin in index]
    if any(first[0] >= second[0] for first, second in pairwise(anchors)):
        anchors = [(i, j) for i, j in anchors if i == j]
    i = j = 0
    for next_i, next_j in [*anchors, (len(olds), len(news))]:
        while swap and i < next_i and j < next_j:
            yield olds[i], news[j]
            i, j = i + 1, j + 1
        right = olds[next_i] if next_i < len(olds) else None
        if i < next_i or j < next_j:
            yield Gap(olds[i - 1] if i else None, olds[i:next_i], news[j:next_j], right)
        if right:
            yield right, news[next_j]
        i, j = next_i + 1, next_j + 1
