"""Finds the places in a file that are to do, and those that are done."""

import ast
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from imagepatch.rewrite.match.matcher import Match, Matcher, is_instance
from imagepatch.rewrite.match.pattern import Pattern, Readings
from imagepatch.rewrite.syntax.positions import lines_of, source_of
from imagepatch.rewrite.syntax.view import (
    DOLLAR,
    LINE_SLOTS,
    LIST_SLOTS,
    Node,
    Nodes,
    children,
    defines,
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
        self._words = [pattern.words, *([finished.words] if finished else [])]
        # A chain is looked for among operands, where it may be a part of a longer one.
        self._by_operands = "expression" in readings
        self._matcher = Matcher()
        self._taken: set[Node] = set()
        self._places = Places()

    def run(self, tree: Node, runs: list[Nodes]) -> Places:
        source, scopes = source_of(tree), _Scopes(runs)

        def may_hold(statement: Node) -> bool:
            first, last = lines_of((statement,))
            span = source.starts[first - 1], source.starts[last]
            # Python reads identifiers in this normal form.
            code = unicodedata.normalize("NFKC", source.text[slice(*span)])
            return any(all(word in code for word in each) for each in self._words)

        stack = [(tree, tree in scopes)]
        while stack:
            node, within = stack.pop()
            for slot, items in reversed(slots(node).items()):
                near = [item for item in items if within or item in scopes.around]
                if slot not in ("name", "rename") and near:
                    self._search_slot(node, slot, scopes, within)
                if slot not in ("name", "rename", "names"):
                    near = list(filter(may_hold, near)) if slot == "body" else near
                    stack += [(item, within or item in scopes) for item in near]
        for places in (self._places.todo, self._places.done):
            places.sort(
                key=lambda place: (lines_of(place.match.nodes)[0], vars(place.match.nodes[0])["col_offset"])
            )
        return self._places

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
            if any_kind or (not _is_other_statement(patterns[0], node) and view(node)[:2] == first[:2]):
                match = self._matcher.match(patterns, nodes, start, holder, slot)
                is_free = match and self._taken.isdisjoint(match.literals)
                if match and is_free and (match.literals or holder not in self._taken):
                    yield match


def _is_other_statement(pattern: Node, node: Node) -> bool:
    """Told without a view, which is dear for a file's many definitions and imports."""
    if defines(node):
        return (name := defines(pattern) or "") != defines(node) and DOLLAR not in name
    return isinstance(node, ast.Import | ast.ImportFrom) and type(node).__name__ != kind(pattern)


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
