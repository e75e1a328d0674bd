"""Where two syntax trees first differ."""

import ast
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, lru_cache

from imagepatch.author.infer.spans import text
from imagepatch.rewrite import (
    COMMA_SLOTS,
    LINE_SLOTS,
    Node,
    Nodes,
    changed,
    defines,
    differences,
    kind,
    label,
    same,
    slots,
    text_of,
)

SHORT_CODE = 100
"""Code of up to this many characters reads better as one edit than as several."""
_MOST_PAIRS_TRIED = 2500
_WORDS = re.compile(r"\w+")


@dataclass(frozen=True)
class Gap:
    """In one slot of two nodes that correspond, the items from `start` to each side's end differ."""

    old_parent: Node
    new_parent: Node
    slot: str
    start: int
    old_end: int
    new_end: int

    @property
    def old(self) -> Nodes:
        return slots(self.old_parent)[self.slot][self.start : self.old_end]

    @property
    def new(self) -> Nodes:
        return slots(self.new_parent)[self.slot][self.start : self.new_end]


def closed(path: list[Gap]) -> Node:
    """The old tree as it is once the last gap of a path has its new items."""
    nodes = path[-1].new
    for gap in reversed(path):
        items = slots(gap.old_parent)[gap.slot]
        nodes = (changed(gap.old_parent, **{gap.slot: items[: gap.start] + nodes + items[gap.old_end :]}),)
    return nodes[0]


class Aligner:
    """Keep one for all versions of a file: it remembers the statements that it has seen."""

    def __init__(self) -> None:
        self._shapes: dict[object, int] = {}
        self._definitions: dict[str, list[Node]] = {}

    def shapes(self, nodes: Nodes) -> tuple[int, ...]:
        """Numbers that are equal for equal trees."""
        return tuple(map(self._shape, nodes))

    def _shape(self, node: Node) -> int:
        key = (text_of(node), node.col_offset, node.end_col_offset) if isinstance(node, ast.stmt) else node
        if (shape := self._shapes.get(key)) is None:
            shape = self._shapes[key] = self._shapes.setdefault(self._structure(node), len(self._shapes))
        return shape

    def _structure(self, node: Node) -> object:
        """A definition is held against its namesakes alone, so that an unchanged one is never looked into."""
        if name := defines(node):
            namesakes = self._definitions.setdefault(name, [])
            index = next((at for at, each in enumerate(namesakes) if same([each], [node])), len(namesakes))
            namesakes[index : index + 1] = [node]
            return name, index, "definition"
        return kind(node), label(node), tuple((slot, self.shapes(each)) for slot, each in slots(node).items())

    def first_difference(self, old: Node, new: Node) -> list[Gap]:
        """Ever narrower gaps, each within the one item of the gap before. Empty for equal trees."""
        path: list[Gap] = []
        while (kind(old), label(old)) == (kind(new), label(new)) and kind(old) != "JoinedStr":
            unlike = [
                slot for slot in slots(old) if self.shapes(slots(old)[slot]) != self.shapes(slots(new)[slot])
            ]
            found = self._first_gap(old, new, unlike[0]) if unlike else None
            if found is None:
                break
            gap, is_pair = found
            rest = slots(old)[gap.slot][gap.old_end :], slots(new)[gap.slot][gap.new_end :]
            differs_again = len(unlike) > 1 or self.shapes(rest[0]) != self.shapes(rest[1])
            if (
                differs_again
                and gap.slot not in LINE_SLOTS
                and kind(old) != "Clause"
                and size([old]) <= SHORT_CODE
            ):
                break
            path.append(gap)
            if not is_pair:
                break
            old, new = gap.old[0], gap.new[0]
        return path

    def _first_gap(self, old: Node, new: Node, slot: str) -> tuple[Gap, bool] | None:
        """The gap, and whether it holds one item on each side that became the other."""
        these, those = slots(old)[slot], slots(new)[slot]
        if slot not in LINE_SLOTS | COMMA_SLOTS:
            if len(these) != len(those):
                return None
            pairs = zip(self.shapes(these), self.shapes(those), strict=True)
            index = next(index for index, (one, other) in enumerate(pairs) if one != other)
            return Gap(old, new, slot, index, index + 1, index + 1), True
        start, old_end, _, new_end = differences(self.shapes(these), self.shapes(those))[0]
        pair = _first_pair(these[start:old_end], those[start:new_end], self)
        if pair == (0, 0):
            return Gap(old, new, slot, start, start + 1, start + 1), True
        if pair:
            old_end, new_end = start + pair[0], start + pair[1]
        return Gap(old, new, slot, start, old_end, new_end), False


def size(nodes: Nodes | list[Node]) -> int:
    """The characters of some code, without its indentation."""
    return sum(len(" ".join(text(node).split())) for node in nodes)


def _first_pair(these: Nodes, those: Nodes, aligner: Aligner) -> tuple[int, int] | None:
    """The first old and new item of which each is the other's best likeness."""
    if not these or not those:
        return None
    if len(these) == len(those) == 1 and kind(these[0]) != "Compound":
        return 0, 0
    if len(these) * len(those) > _MOST_PAIRS_TRIED:
        these, those = these[:50], those[:50]
    looks = {node: _looks(node, aligner) for node in these + those}
    first = looks[these[0]]
    if first[1] and [node for node in looks if looks[node] == first] == [these[0], those[0]]:
        return 0, 0

    @cache
    def likeness(one: Node, other: Node) -> float:
        (sort, name), (other_sort, other_name) = looks[one], looks[other]
        if sort != other_sort:
            return 0
        words, other_words = _words(text(one)), _words(text(other))
        count = len(words & other_words)
        shared = count / max(len(words) + len(other_words) - count, 1)
        if name and name == other_name:
            return 1 + shared
        # Definitions of different names are one only where little but the name has changed.
        return shared if shared > (0.8 if defines(one) else 0.5) else 0

    for i, one in enumerate(these):
        row = [likeness(one, other) for other in those]
        j = row.index(max(row))
        if row[j] and row[j] == max(likeness(other, those[j]) for other in these):
            return i, j
    return None


def _looks(node: Node, aligner: Aligner) -> tuple[str, object]:
    """A definition gets no view, for which it might have to be parsed."""
    if name := defines(node):
        return "Compound", name
    return kind(node), aligner.shapes(_name(node))


@lru_cache(maxsize=128)
def _words(code: str) -> frozenset[tuple[str, int]]:
    """Each word as often as it occurs."""
    return frozenset(
        (word, at) for word, count in Counter(_WORDS.findall(code)).items() for at in range(count)
    )


def _name(node: Node) -> Nodes:
    """What makes an item the same one, whatever else about it changes."""
    if kind(node) == "Compound":
        return _name(slots(node)["parts"][0])
    for slot in ("head", "targets", "target", "key", "name", "func"):
        if parts := slots(node).get(slot):
            return parts[:1]
    return _name(slots(node)["value"][0]) if kind(node) == "Expr" else ()
