"""Finds the places in a file that are to do, and those that are done."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from imagepatch.rewrite.match.matcher import Match, Matcher, is_instance
from imagepatch.rewrite.match.pattern import Pattern, Readings, words_in
from imagepatch.rewrite.syntax.equality import are_unlike
from imagepatch.rewrite.syntax.names import Function
from imagepatch.rewrite.syntax.positions import lines_of, may_hold, own_lines, text_of
from imagepatch.rewrite.syntax.view import (
    LINE_SLOTS,
    LIST_SLOTS,
    Node,
    Nodes,
    children,
    flat_operands,
    kind,
    label,
    lineage,
    parent,
    slots,
    view,
)

# Slots that hold no expression, though they hold names.
_NO_EXPRESSIONS = LINE_SLOTS | {"name", "rename", "names", "parameters", "entries", "head"}


@dataclass(frozen=True)
class Place:
    parent: Node
    slot: str
    reading: str
    match: Match


@dataclass
class Places:
    todo: list[Place] = field(default_factory=list)
    done: list[Place] = field(default_factory=list)


def in_slot(nodes: Nodes, holder: Node, slot: str) -> Nodes:
    """An expression that is a chain stands for its operands in a chain of its own kind."""
    return flat_operands(label(holder), nodes) if slot == "operands" else nodes


class _Scopes:
    """The runs of nodes that a search keeps to."""

    def __init__(self, runs: list[Nodes]) -> None:
        self._runs: dict[Node, set[int]] = {}
        for number, run in enumerate(runs):
            while kind(run[0]) != "Module" and _is_all_of(parent(run[0]), run):
                run = (parent(run[0]),)
            for node in run:
                self._runs.setdefault(node, set()).add(number)
        self.around = {outer for node in self._runs for outer in lineage(node)}

    def __contains__(self, node: Node) -> bool:
        return node in self._runs

    def hold(self, nodes: Nodes) -> bool:
        if any(outer in self._runs for outer in lineage(nodes[0]) if outer is not nodes[0]):
            return True
        return bool(self._runs.get(nodes[0], set()) & self._runs.get(nodes[-1], set()))

    def reach(self, match: Match) -> bool:
        """New code may enclose the scope that it was written for, or run on after it."""
        return self.hold(match.nodes) or any(self.hold((node,)) for node in match.literals)


def _is_all_of(holder: Node, run: Nodes) -> bool:
    return kind(holder) in ("Expr", "Compound", "BoolOp") and len(children(holder)) == len(run)


class Search:
    """Goes from the outside in. What one place spells out is no part of another: only its holes are."""

    def __init__(self, pattern: Pattern, readings: Readings, finished: Pattern | None = None) -> None:
        self._readings = readings
        self._finished = finished.readings if finished else {}
        self._wordings = [(pattern.words, pattern.quoted)]
        if finished and not (pattern.words <= finished.words and pattern.quoted <= finished.quoted):
            self._wordings.append((finished.words, finished.quoted))
        # A chain is looked for among operands, where it may be a part of a longer one.
        self._by_operands = "expression" in readings
        self._matcher = Matcher()
        self._taken: set[Node] = set()
        self._places = Places()
        self._barren = _barren_functions(*(tuple(each.items()) for each in (readings, self._finished)))

    def run(self, tree: Node, runs: list[Nodes]) -> Places:
        scopes = _Scopes(runs)
        stack, functions = [(tree, tree in scopes)], []
        while stack:
            node, within = stack.pop()
            if within and isinstance(node, Function) and own_lines(node):
                functions.append(node)
            for slot, items in reversed(slots(node).items()):
                near = items if within else [item for item in items if item in scopes.around]
                if not near or slot in ("name", "rename"):
                    continue
                self._search_slot(node, slot, scopes, within)
                if slot != "names":
                    if within and slot in ("body", "head"):
                        near = list(filter(self._may_hold_a_place, near))
                    stack += [(item, within or item in scopes) for item in near]
        for places in (self._places.todo, self._places.done):
            places.sort(
                key=lambda place: (lines_of(place.match.nodes)[0], vars(place.match.nodes[0])["col_offset"])
            )
        self._note_barren(functions)
        return self._places

    def _may_hold_a_place(self, node: Node) -> bool:
        text = text_of(node) if isinstance(node, Function) and own_lines(node) else ""
        if text in self._barren:
            return False
        if any(may_hold(node, *each) for each in self._wordings):
            return True
        self._barren.update([text] if text else ())
        return False

    def _note_barren(self, functions: Sequence[Node]) -> None:
        places = [lines_of(place.match.nodes) for place in self._places.todo + self._places.done]
        taken = {line for first, last in places for line in range(first, last + 1)}
        for function in functions:
            first, last = lines_of((function,))
            if taken.isdisjoint(range(first, last + 1)):
                self._barren.add(text_of(function))

    def _search_slot(self, holder: Node, slot: str, scopes: _Scopes, within: bool) -> None:
        readings = [slot] if slot in LIST_SLOTS else []
        if slot not in _NO_EXPRESSIONS:
            readings.append("expression")
        claimed: set[Node] = set()
        for reading in (each for each in readings if each in self._readings):
            wanted = in_slot(self._readings[reading], holder, slot)
            finished = in_slot(self._finished.get(reading, ()), holder, slot)
            todo = [each for each in self._matches(wanted, holder, slot) if within or scopes.hold(each.nodes)]
            done = [each for each in self._matches(finished, holder, slot) if within or scopes.reach(each)]
            if todo and done:
                closer = is_instance(finished, wanted, holder, slot)
                todo = _unshadowed(todo, done, closer and not is_instance(wanted, finished, holder, slot))
            for matches, places, seen in (
                (todo, self._places.todo, claimed),
                (done, self._places.done, set()),
            ):
                for match in matches:
                    if self._taken.isdisjoint(match.literals) and seen.isdisjoint(match.nodes):
                        seen.update(match.nodes)
                        self._taken.update(match.literals)
                        places.append(Place(holder, slot, reading, match))

    def _matches(self, patterns: Nodes, holder: Node, slot: str) -> Iterator[Match]:
        if not patterns or (self._by_operands and _is_chain(patterns)):
            return
        nodes, first = slots(holder)[slot], view(patterns[0])
        any_kind = first.kind in ("Hole", "Run", "Braces") or (slot == "arguments" and len(patterns) > 1)
        for start, node in enumerate(nodes[:1] if first.kind == "Run" else nodes):
            if (
                slot == "body"
                and not any_kind
                and (are_unlike(patterns[0], node) or not may_hold(node, words_in(patterns[0])))
            ):
                continue
            if any_kind or view(node)[:2] == first[:2]:
                match = self._matcher.match(patterns, nodes, start, holder, slot)
                is_free = match and self._taken.isdisjoint(match.literals)
                if match and is_free and (match.literals or holder not in self._taken):
                    yield match


@lru_cache(maxsize=256)
def _barren_functions(*_patterns: object) -> set[str]:
    """The texts of functions that hold no place. Checking an edit searches mostly the same ones again."""
    return set()


def _is_chain(patterns: Nodes) -> bool:
    (first, *others) = patterns
    return not others and kind(slots(first)["value"][0] if kind(first) == "Expr" else first) == "BoolOp"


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


def find(pattern: Pattern, tree: Node, scopes: list[Nodes]) -> list[Place]:
    """Every place where a pattern occurs, under any reading."""
    return Search(pattern, pattern.readings).run(tree, scopes).todo
