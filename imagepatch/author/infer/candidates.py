"""The edits that might close a gap between two trees, from the one that reads best."""

import re
from collections.abc import Generator, Iterator
from dataclasses import replace
from heapq import heappop, heappush
from itertools import count
from typing import Literal, NamedTuple

from imagepatch.author.infer import snippets, spans
from imagepatch.author.infer.alignment import Aligner, Gap, size
from imagepatch.rewrite import (
    COMMA_SLOTS,
    LINE_SLOTS,
    AddImport,
    Delete,
    Insert,
    Node,
    Nodes,
    Replace,
    StructuralEdit,
    Where,
    clauses,
    defines,
    differences,
    header,
    kind,
    label,
    slots,
)

# An edit costs its characters, plus these for what makes it less clear or less sure to stay right.
BARE_WORD_COST = 90
HOLE_COST = 40
NEIGHBOUR_COST = 70
INSIDE_COST = 25
EDGE_COSTS: dict[Literal["start", "end"], int] = {"start": 10, "end": 70}
BEFORE_COST = 20
MOST_CONTEXT = 4000
"""Characters of unchanged code, past which a diff is easier to read."""

_LEAST_CONTEXT = 150
"""What a pattern and its new code are taken to spell out of long unchanged code, whatever their holes."""
_MOST_LEVELS = 8
_NEIGHBOURS = [(0, 0), (1, 0), (0, 1), (1, 1), (2, 0), (0, 2), (2, 2), (4, 4), (8, 8)]
_NOT_CODE = re.compile(r"#.*|\s+")
_BARE_KINDS = ("Attribute", "Constant", "UnaryOp", "Tuple", "List", "Dict", "Marker", "Pass")


class Candidate(NamedTuple):
    cost: int
    edit: StructuralEdit
    path: list[Gap]
    """It is meant to close the last of these."""


_Step = tuple[int, "Candidate | _Work"]
_Work = Iterator[_Step]
"""Candidates with their costs, and further work with the least that its candidates should cost."""


def candidates(path: list[Gap], aligner: Aligner) -> Iterator[Candidate]:
    """The cheapest first. Most are never written, as one of the first few will do."""
    order = count()
    pending: list[tuple[int, int, Candidate | _Work]] = [
        (0, next(order), _levels(path, len(path), 0, aligner))
    ]
    while pending:
        item = heappop(pending)[2]
        if isinstance(item, Candidate):
            yield item
        else:
            for cost, each in item:
                heappush(pending, (cost, next(order), each))


def _levels(path: list[Gap], depth: int, floor: int, aligner: Aligner) -> _Work:
    """The gap at this depth, which leads on to those around it. `floor` is what the one within it costs."""
    while 0 < depth < len(path) - _MOST_LEVELS and path[depth - 1].slot not in (*LINE_SLOTS, "head"):
        depth -= 1
    if not depth:
        return
    gap, is_wider = path[depth - 1], depth < len(path)
    old_size = size(gap.old)
    if is_wider and _is_class(gap.old[0]) and old_size > MOST_CONTEXT:
        return
    changed = _changed_characters(gap)
    most = 3 * max(changed, size(path[-1].old + path[-1].new)) + MOST_CONTEXT
    if old_size > 5 * most:
        return

    def level() -> _Work:
        cost = yield from _level(path[:depth], changed, most, aligner)
        yield cost, _levels(path, depth - 1, cost, aligner)

    is_long = is_wider and gap.slot in LINE_SLOTS
    least = max(changed + _LEAST_CONTEXT, floor + HOLE_COST)
    least = min(least, old_size + size(gap.new)) if is_long else 0
    yield least, level()


def _level(path: list[Gap], changed: int, most: int, aligner: Aligner) -> Generator[_Step, None, int]:
    """Returns the cost of spelling out the gap, which an edit that takes in more code cannot be below."""
    gap, ancestors = path[-1], [each.old_parent for each in path]
    # A definition that is renamed cannot be its own scope.
    if gap.slot == "head" and defines(ancestors[-2]) != defines(path[-2].new_parent):
        ancestors = ancestors[:-2]
    scope, enclosing = _surroundings(ancestors)

    def narrowed(cost: int, edit: Replace | Delete | Insert) -> _Work:
        for inside in _insides(enclosing):
            total = cost + INSIDE_COST + len(inside)
            yield total, Candidate(total, replace(edit, where=Where(scope, inside)), path)

    def placed(edits: Iterator[tuple[int, StructuralEdit]], more: int = 0) -> _Work:
        for own, edit in edits:
            cost = own + more
            if isinstance(edit, AddImport):
                yield cost, Candidate(cost, edit, path)
            elif cost <= most:
                yield cost, Candidate(cost, replace(edit, where=Where(scope)), path)
                yield cost + INSIDE_COST, narrowed(cost, edit)

    if gap.slot in ("name", "rename"):
        return 0
    if gap.old and gap.new:
        own = list(_replacements(gap.old, gap.new, gap.slot, aligner))
        floor = min([size(gap.old + gap.new), *(len(x.pattern + x.replacement) for _, x in own)])
    elif gap.old:
        floor = size(gap.old)
        yield from placed(_deletions(gap))
    else:
        code = snippets.new_code(gap.new, gap.slot, ())
        floor = len(code)
        yield from placed(_insertions(gap, code))
    for neighbours, old, new in _with_neighbours(gap, aligner):
        more = NEIGHBOUR_COST * neighbours
        least = more and more + max(floor, min(changed, size(gap.old + gap.new)))
        if (spelled_out := more + _spelled_out(old + new)) <= most:
            yield max(least, spelled_out), placed(_replacements(old, new, gap.slot, None), more)
        yield least, placed(_replacements(old, new, gap.slot, aligner) if more else iter(own), more)
    return floor


def _spelled_out(nodes: Nodes) -> int:
    return sum(len(_NOT_CODE.sub("", spans.text(node))) for node in nodes)


def _changed_characters(gap: Gap) -> int:
    old, new = (
        [line.strip() for node in side for line in spans.text(node).splitlines()]
        for side in (gap.old, gap.new)
    )
    return sum(sum(map(len, old[a:b] + new[c:d])) for a, b, c, d in differences(old, new))


def _is_class(node: Node) -> bool:
    return any(label(header(clause)) == "class" for clause in clauses(node))


def places_to_look(ancestors: list[Node]) -> Iterator[tuple[int, Where]]:
    """Each `in` and `inside` that holds the last of these nodes, with its cost."""
    scope, enclosing = _surroundings(ancestors)
    yield 0, Where(scope)
    for inside in _insides(enclosing):
        yield INSIDE_COST + len(inside), Where(scope, inside)


def _insides(enclosing: list[Node]) -> list[str]:
    return [inside for node in reversed(enclosing[-4:]) for inside in _enclosing_patterns(node)]


def _surroundings(ancestors: list[Node]) -> tuple[str | None, list[Node]]:
    """The scope's name, and the nodes within it that an `inside` could name."""
    names: list[str] = []
    enclosing: list[Node] = []
    in_function = False
    for node in ancestors:
        if name := defines(node) or (None if in_function else _assigned_name(node)):
            names.append(name)
            enclosing = []
        if kind(node) == "Clause":
            in_function |= label(slots(node)["head"][0]) in ("def", "async def")
        if kind(node) in (
            "Clause",
            "Call",
            "Assign",
            "AnnAssign",
            "Keyword",
            "Entry",
            "ImportFrom",
            "Decorator",
        ):
            enclosing.append(node)
    return ".".join(names) or None, enclosing


def _assigned_name(node: Node) -> str | None:
    targets = slots(node).get("targets") or slots(node).get("target", ())
    is_plain = kind(node) in ("Assign", "AnnAssign") and kind(targets[0]) == "Name"
    return str(label(targets[0])) if is_plain else None


def _enclosing_patterns(node: Node) -> list[str]:
    """Patterns that fit the node both before and after a change within it."""
    if kind(node) == "Clause":
        return snippets.outlines(node, "parts")
    if kind(node) == "Call" and (inner := spans.within_brackets(node)):
        return [snippets.pattern((node,), "value", {inner: "$$$_"})]
    if kind(node) in ("ImportFrom", "Decorator"):
        return [snippets.pattern((node,), "body", snippets.anonymous_holes((node,), longer_than=0))]
    holes = [spans.with_parentheses(value) for value in slots(node)["value"]]
    return [snippets.pattern((node,), "value", {hole: "$_"}) for hole in holes]


def _with_neighbours(gap: Gap, aligner: Aligner) -> Iterator[tuple[int, Nodes, Nodes]]:
    these, those = slots(gap.old_parent)[gap.slot], slots(gap.new_parent)[gap.slot]
    same_after = 0
    for one, other in zip(these[gap.old_end :][:8], those[gap.new_end :], strict=False):
        if aligner.shapes((one,)) != aligner.shapes((other,)):
            break
        same_after += 1
    options = _NEIGHBOURS if gap.slot in LINE_SLOTS | COMMA_SLOTS else [(0, 0)]
    for above, below in dict.fromkeys((min(a, gap.start), min(b, same_after)) for a, b in options):
        old = these[gap.start - above : gap.old_end + below]
        new = those[gap.start - above : gap.new_end + below]
        if old and new and size(old) - size(gap.old) < 5 * MOST_CONTEXT:
            yield above + below, old, new


def _cost(pattern: str, nodes: Nodes) -> int:
    """A lone name or number says too little about which place is meant."""
    name = kind(nodes[0]) if len(nodes) == 1 else None
    return len(pattern) + BARE_WORD_COST * (name == "Name" or (name in _BARE_KINDS and len(pattern) < 16))


def _replacements(
    old: Nodes, new: Nodes, slot: str, aligner: Aligner | None
) -> Iterator[tuple[int, Replace]]:
    """With an aligner, the one with holes, if there is any. Without, the one that is spelled out."""
    old_holes, new_holes = snippets.shared_holes(old, new, aligner) if aligner else ({}, {})
    if old_holes or not aligner:
        pattern, code = snippets.pattern(old, slot, old_holes), snippets.new_code(new, slot, old, new_holes)
        cost = _cost(pattern, old) + len(code) + HOLE_COST * len(old_holes)
        yield cost + BARE_WORD_COST * (slot == "func"), Replace(pattern, code)


def _deletions(gap: Gap) -> Iterator[tuple[int, Delete]]:
    """Only a definition or a clause goes by its header. Other code is spelled out, so that a change shows."""
    first = gap.old[0]
    patterns = [snippets.pattern(gap.old, gap.slot)]
    if len(gap.old) == 1 and (defines(first) or kind(first) == "Clause"):
        patterns += snippets.outlines(first, gap.slot)
    for pattern in patterns:
        yield _cost(pattern, gap.old), Delete(pattern)


def _insertions(gap: Gap, code: str) -> Iterator[tuple[int, Insert | AddImport]]:
    items = slots(gap.old_parent)[gap.slot]
    if kind(gap.old_parent) == "Module" and all(kind(node) in ("Import", "ImportFrom") for node in gap.new):
        yield 0, AddImport(code)
    if gap.start:
        neighbour = items[gap.start - 1]
        for anchor in snippets.outlines(neighbour, gap.slot):
            yield len(code) + _cost(anchor, (neighbour,)), Insert(code, "after", anchor)
    for neighbour in items[gap.start : gap.start + 1]:
        for anchor in snippets.outlines(neighbour, gap.slot):
            yield len(code) + _cost(anchor, (neighbour,)) + BEFORE_COST, Insert(code, "before", anchor)
    for edge, cost in EDGE_COSTS.items():
        if gap.start == len(items) if edge == "end" else gap.start <= 1:
            yield len(code) + cost, Insert(code, edge)
