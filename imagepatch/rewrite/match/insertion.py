"""Where `insert` puts its code, and whether it is there already."""

import ast
from collections.abc import Set
from dataclasses import replace
from itertools import takewhile

from imagepatch.rewrite.edits import Insert
from imagepatch.rewrite.match.change import Change, Work
from imagepatch.rewrite.match.matcher import Match, is_trailing
from imagepatch.rewrite.match.pattern import Pattern
from imagepatch.rewrite.match.search import Place
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.syntax.equality import same
from imagepatch.rewrite.syntax.positions import excerpts
from imagepatch.rewrite.syntax.view import (
    COMMA_SLOTS,
    Node,
    Nodes,
    changed,
    clauses,
    defines,
    header,
    kind,
    label,
    lineage,
    parent,
    slots,
    walk,
)

_JUMPS = ("Return", "Raise", "Continue", "Break")
_ACTIONS = {"Call", "Await", "Yield", "YieldFrom"}


def _standing(change: Change, position: str, passed: Set[Node]) -> Nodes:
    """The code, if it is at its place. Only what is in `passed` may stand between the two."""
    assert change.index is not None
    code, items = _filled(change.code, change.match), slots(change.parent)[change.slot]
    before, after = items[: change.index], items[change.index :]
    loose = tuple(node for node in code if _has_no_order(node, change))
    found = [next((item for item in items if _same((item,), (node,))), None) for node in loose]
    code = tuple(node for node in code if node not in loose)
    sides = [(after, 1)] if position in ("after", "start") else [(before, -1)]
    if change.slot in ("arguments", "parameters"):
        if any(map(is_trailing, before)):  # Python wants the code before these
            sides = [(after, 1), (before, -1)]
        passed = {*passed, *filter(is_trailing, items)}
    runs = (_leading(side[::step], code[::step], passed)[::step] for side, step in sides)
    run = next(filter(None, runs), ())
    if (
        not run
        and all(defines(node) or kind(node) == "Entry" for node in change.code)
        and position != "start"
    ):
        # These are looked up by name, so they need only come in time, with no `**` in between.
        earlier = list(takewhile(_is_no_unpack, before[::-1]))
        later = takewhile(_is_no_unpack, after if position != "before" else ())
        near = [*earlier, *later]
        found += [next((item for item in near if _same((item,), (node,))), None) for node in code]
    elif code and not run:
        return ()
    return (*run, *filter(None, found)) if all(found) else ()


def _is_no_unpack(item: Node) -> bool:
    return isinstance(item, ast.stmt) or kind(item) != "Unpack"


def _has_no_order(node: Node, change: Change) -> bool:
    if kind(node) == "Decorator":
        return kind(change.match.nodes[0]) == "Clause"
    return (
        change.slot == "names"
        or kind(change.parent) == "Set"
        or (change.slot != "entries" and is_trailing(node))
    )


def _leading(items: Nodes, code: Nodes, passed: Set[Node]) -> Nodes:
    """Other edits may also have put their code within this."""
    found: list[Node] = []
    for item in items:
        if len(found) < len(code) and _same((item,), (code[len(found)],)):
            found.append(item)
        elif item not in passed:
            break
    return tuple(found) if len(found) == len(code) else ()


def _same(these: Nodes, those: Nodes) -> bool:
    return same(these, those, any_keyword_order=True)


def _filled(code: Nodes, match: Match) -> Nodes:
    nodes: list[Node] = []
    for node in code:
        if kind(node) in ("Hole", "Run"):
            nodes += match.holes[str(label(node))]
        else:
            held = {slot: _filled(each, match) for slot, each in slots(node).items()}
            nodes.append(node if held == slots(node) else changed(node, **held))
    return tuple(nodes)


def _sorted_out(found: list[tuple[Change, Nodes]]) -> Work:
    return Work([change for change, nodes in found if not nodes], [nodes for _, nodes in found if nodes])


def insert_beside(edit: Insert, code: Pattern, anchors: list[Place], added: Set[Node]) -> Work:
    before = edit.position == "before"
    found = []
    inserted: set[Node] = set()
    for place in anchors[::-1] if before else anchors:
        # The inserted code may itself fit the anchor, and is none then.
        if not inserted.isdisjoint(lineage(place.match.nodes[0])):
            continue
        holder, slot, nodes = place.parent, place.slot, place.match.nodes
        if slot == "parts" and "parts" not in code.readings:
            if _is_case(holder) and not _is_case(code.readings["body"][0]):
                holder = parent(parent(holder))
            holder, slot, nodes = parent(holder), "body", (holder,)
        elif slot == "parts" and kind(nodes[0]) == "Clause" and kind(code.readings[slot][0]) == "Decorator":
            nodes = slots(holder)[slot]
        index = slots(holder)[slot].index(nodes[0] if before else nodes[-1]) + (not before)
        change = Change(holder, slot, code.readings[slot], place.match, index, before)
        found.append((change, _standing(change, edit.position, added)))
        inserted.update(found[-1][1])
    return _sorted_out(found[::-1] if before else found)


def _is_case(statement: Node) -> bool:
    return any(label(header(clause)) == "case" for clause in clauses(statement))


def insertion(holder: Node, slot: str, code: Nodes, index: int) -> Change:
    """With no anchor, the place to report is the item that the code will follow."""
    items = slots(holder)[slot]
    return Change(holder, slot, code, Match((items[max(index - 1, 0)] if items else holder,), (), {}), index)


def insert_at(edit: Insert, code: Pattern, scopes: list[Nodes], added: Set[Node]) -> Work:
    found = []
    for nodes in scopes:
        holder, slot = _container(nodes[0], code, look_within=edit.where.inside is None)
        items, new, position = slots(holder)[slot], code.readings[slot], edit.position
        if slot == "parts" and kind(new[0]) == "Clause":
            index, position = len(items), "end"
        elif position == "start":
            index = preamble(holder) if slot == "body" else 0
        elif slot == "parts":
            index = len(items) - len(clauses(holder))
        else:
            exits = (at for at, item in enumerate(items) if _only_leaves(item))
            index = len(items) if kind(new[-1]) in _JUMPS else next(exits, len(items))
        change = insertion(holder, slot, new, index)
        # The code may itself be a docstring, or a part of the preamble.
        sought = replace(change, index=0) if position == "start" else change
        passed = {*added, *items[:index]} if position == "start" else added
        found.append((change, _standing(sought, position, passed)))
    return _sorted_out(found)


def _only_leaves(statement: Node) -> bool:
    """New code can go before `return x`. Before `return f()` it would not be the last thing done."""
    return type(statement).__name__ in _JUMPS and _ACTIONS.isdisjoint(map(kind, walk([statement])))


def _container(node: Node, code: Pattern, look_within: bool) -> tuple[Node, str]:
    """The block or collection that `at` means."""
    selection = node
    if kind(node) == "Compound" and "parts" in code.readings:
        return node, "parts"
    if kind(node) == "Compound":
        node = clauses(node)[0]
    if "body" in slots(node) and "body" in code.readings:
        return node, "body"
    if kind(node) in ("Assign", "AnnAssign", "AugAssign", "Expr", "Return", "Keyword", "Entry", "Decorator"):
        node = next(iter(slots(node)["value"]), node)
    if look_within and kind(node) == "Call" and len(slots(node)["arguments"]) == 1:
        (only,) = slots(node)["arguments"]  # as in `frozenset({...})`
        if kind(only) != "Call" and COMMA_SLOTS & slots(only).keys() & code.readings.keys():
            node = only
    for slot in sorted(COMMA_SLOTS & slots(node).keys() & code.readings.keys()):
        return node, slot
    raise RefusalError(
        f"there is no block or collection here that takes {code.kind}",
        "Select one with `in` or `inside`, or name a neighbour with `before` or `after`.",
        excerpts("selected", [(selection,)]),
    )


def is_future(node: Node) -> bool:
    return kind(node) == "ImportFrom" and list(map(label, slots(node)["name"])) == ["__future__"]


def preamble(block: Node) -> int:
    """How many statements must stay first: a docstring and `__future__` imports."""
    body, index = slots(block)["body"], 0
    if body and kind(body[0]) == "Expr":
        mark = label(slots(body[0])["value"][0])
        index = int(isinstance(mark, tuple) and mark[:1] == ("str",))
    while index < len(body) and is_future(body[index]):
        index += 1
    return index
