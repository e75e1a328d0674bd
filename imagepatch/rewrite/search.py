"""Finds the places in a file that are to do, and those that are done."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from imagepatch.rewrite.lexer import Span
from imagepatch.rewrite.matching import Match, Matcher, is_instance
from imagepatch.rewrite.nodes import COMMA_SLOTS, LINE_SLOTS, Node, Nodes, flat_operands
from imagepatch.rewrite.patterns import Pattern

Readings = dict[str, Nodes]

# Slots that hold no expression, though they hold names.
_NO_EXPRESSIONS = LINE_SLOTS | {"name", "rename", "names", "parameters", "entries", "head"}


@dataclass(frozen=True)
class Place:
    parent: Node
    slot: str
    reading: str
    match: Match

    @property
    def span(self) -> Span:
        return self.match.nodes[0].start, self.match.nodes[-1].end


@dataclass
class Places:
    todo: list[Place] = field(default_factory=list)
    done: list[Place] = field(default_factory=list)


def in_slot(nodes: Nodes, reading: str, parent: Node, slot: str) -> Nodes:
    """An expression that is a chain stands for its operands in a chain of its own kind."""
    return flat_operands(parent.label, nodes) if slot == "operands" and reading == "expression" else nodes


class Search:
    """Goes from the outside in. What one place spells out is no part of another: only its holes are."""

    def __init__(self, pattern: Pattern, readings: Readings, finished: Pattern | None = None) -> None:
        self._readings = readings
        self._finished = finished.readings if finished else {}
        self._words = [pattern.words, *([finished.words] if finished else [])]
        # A chain is looked for among operands, where it may be a part of a longer one.
        self._by_operands = "expression" in readings
        self._matcher = Matcher()
        self._taken: set[Node] = set()
        self._places = Places()

    def run(self, tree: Node, regions: Sequence[Span]) -> Places:
        text = tree.source.text
        # Python reads identifiers in this normal form, so in other text they cannot be looked for.
        words = self._words if text.isascii() or unicodedata.is_normalized("NFKC", text) else [set()]

        def may_hold(node: Node) -> bool:
            return any(all(text.find(word, node.start, node.end) >= 0 for word in each) for each in words)

        stack = [(tree, regions)]
        while stack:
            node, around = stack.pop()
            around = _overlapping(around, node)
            if not around or not may_hold(node):
                continue
            for slot, children in node.slots.items():
                if slot not in ("name", "rename") and children:
                    self._search_slot(node, slot, around)
                if slot not in ("name", "rename", "names"):
                    stack += [(child, around) for child in children]
        for places in (self._places.todo, self._places.done):
            places.sort(key=lambda place: (place.span[0], -place.span[1]))
        return self._places

    def _search_slot(self, parent: Node, slot: str, regions: Sequence[Span]) -> None:
        readings = [slot] if slot in COMMA_SLOTS | LINE_SLOTS | {"operands"} else []
        if slot not in _NO_EXPRESSIONS:
            readings.append("expression")
        claimed: set[Node] = set()
        for reading in readings:
            if reading not in self._readings:
                continue
            wanted = in_slot(self._readings[reading], "expression", parent, slot)
            finished = in_slot(self._finished.get(reading, ()), "expression", parent, slot)
            todo = [
                each for each in self._matches(wanted, parent, slot, regions) if _lies_in(regions, each.nodes)
            ]
            done = [
                each
                for each in self._matches(finished, parent, slot, regions)
                if _reaches_into(regions, each)
            ]
            if todo and done:
                closer = is_instance(finished, wanted, parent, slot)
                todo = _unshadowed(todo, done, closer and not is_instance(wanted, finished, parent, slot))
            for match in todo:
                if self._is_free(match) and claimed.isdisjoint(match.nodes):
                    claimed.update(match.nodes)
                    self._take(self._places.todo, Place(parent, slot, reading, match))
            seen: set[Node] = set()
            for match in done:
                if self._is_free(match) and seen.isdisjoint(match.nodes):
                    seen.update(match.nodes)
                    self._take(self._places.done, Place(parent, slot, reading, match))

    def _is_free(self, match: Match) -> bool:
        return self._taken.isdisjoint(match.literals)

    def _take(self, places: list[Place], place: Place) -> None:
        self._taken.update(place.match.literals)
        places.append(place)

    def _matches(self, patterns: Nodes, parent: Node, slot: str, regions: Sequence[Span]) -> Iterator[Match]:
        if not patterns or (self._by_operands and _is_chain(patterns)):
            return
        nodes, first = parent.slots[slot], patterns[0]
        any_kind = first.kind in ("Hole", "Run", "Braces") or (slot == "arguments" and len(patterns) > 1)
        for start, node in enumerate(nodes[:1] if first.kind == "Run" else nodes):
            if not any_kind and (node.kind != first.kind or node.label != first.label):
                continue
            if len(patterns) == 1 and first.kind != "Run" and not _overlapping(regions, node):
                continue
            match = self._matcher.match(patterns, nodes, start, parent, slot)
            if match and self._is_free(match) and (match.literals or parent not in self._taken):
                yield match


def _overlapping(regions: Sequence[Span], node: Node) -> list[Span]:
    return [(start, end) for start, end in regions if start < node.end and node.start < end]


def _lies_in(regions: Sequence[Span], nodes: Nodes) -> bool:
    return any(start <= nodes[0].start and nodes[-1].end <= end for start, end in regions)


def _reaches_into(regions: Sequence[Span], match: Match) -> bool:
    """New code may enclose the scope that it was written for, or run on after it."""
    return _lies_in(regions, match.nodes) or any(_lies_in(regions, (node,)) for node in match.literals)


def _is_chain(patterns: Nodes) -> bool:
    (first, *others) = patterns
    return not others and (first.slots["value"][0] if first.kind == "Expr" else first).kind == "BoolOp"


def _unshadowed(todo: list[Match], done: list[Match], done_is_closer: bool) -> list[Match]:
    """Where both forms fit, the one that covers more decides, and then the one that says more."""
    covering: dict[Node, list[Match]] = {}
    for match in done:
        for node in match.nodes:
            covering.setdefault(node, []).append(match)

    def is_done(match: Match) -> bool:
        own = set(match.nodes)
        return any(
            done_is_closer
            if own == set(other.nodes)
            else own < set(other.nodes) and not set(match.literals).isdisjoint(other.literals)
            for other in covering.get(match.nodes[0], ())
        )

    return [match for match in todo if not is_done(match)]


def find(pattern: Pattern, tree: Node, regions: Sequence[Span]) -> list[Place]:
    """Every place where a pattern occurs, under any reading."""
    return Search(pattern, pattern.readings).run(tree, regions).todo
