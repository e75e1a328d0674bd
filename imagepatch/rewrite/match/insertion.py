"""Where `insert` and `import` put their code, and whether it is there already."""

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
    header,
    kind,
    label,
    parent,
    slots,
    view,
    walk,
)


class _Occurrences:
    """The rule for `present`: the code stands in the list that it is meant for.

    A list is indexed once, however many anchors it has.
    """

    def __init__(self) -> None:
        self._indexes: dict[tuple[Node, str, str], dict[frozenset[object], list[int]]] = {}

    def of(self, change: Change) -> Nodes:
        code = _filled(change.code, change.match)
        if change.slot in ("entries", "names") or (
            change.slot == "arguments" and all(map(is_trailing, code))
        ):
            found = [self._run(change, (node,)) for node in code]
            return sum(found, ()) if all(found) else ()
        return self._run(change, code) if code else ()

    def _run(self, change: Change, code: Nodes) -> Nodes:
        present, key = slots(change.parent)[change.slot], (change.parent, change.slot, kind(code[0]))
        if key not in self._indexes:
            self._indexes[key] = {}
            for start, node in enumerate(present):
                if kind(node) == kind(code[0]):
                    self._indexes[key].setdefault(_labels(node), []).append(start)
        runs = (present[start : start + len(code)] for start in self._indexes[key].get(_labels(code[0]), ()))
        return next((run for run in runs if same(run, code, any_keyword_order=True)), ())


def _filled(code: Nodes, match: Match) -> Nodes:
    nodes: list[Node] = []
    for node in code:
        if kind(node) in ("Hole", "Run"):
            nodes += match.holes[str(label(node))]
        else:
            nodes.append(changed(node, **{slot: _filled(each, match) for slot, each in slots(node).items()}))
    return tuple(nodes)


def _labels(node: Node) -> frozenset[object]:
    """Equal for equal nodes, and cheap: blocks are left out."""
    return frozenset(() if kind(node) in ("Compound", "Clause") else map(label, walk([node])))


def _sorted_out(found: list[tuple[Change, Nodes]]) -> Work:
    return Work([change for change, nodes in found if not nodes], [nodes for _, nodes in found if nodes])


def insert_beside(edit: Insert, code: Pattern, anchors: list[Place]) -> Work:
    before, occurrences = edit.position == "before", _Occurrences()
    found = []
    for place in anchors:
        holder, slot, nodes = place.parent, place.slot, place.match.nodes
        if slot == "parts" and "parts" not in code.readings:
            if _is_case(holder) and not _is_case(code.readings["body"][0]):
                holder = parent(parent(holder))
            holder, slot, nodes = parent(holder), "body", (holder,)
        elif slot == "parts" and kind(nodes[0]) == "Clause" and kind(code.readings[slot][0]) == "Decorator":
            nodes = slots(holder)[slot]
        index = slots(holder)[slot].index(nodes[0] if before else nodes[-1]) + (not before)
        change = Change(holder, slot, code.readings[slot], place.match, index, before)
        found.append((change, occurrences.of(change)))
    # The inserted code may itself fit the anchor. It is no anchor then, unless it is the only one.
    anchored = {change.parent for change, nodes in found if change.match.nodes[0] not in nodes}
    return _sorted_out(
        [
            (each, nodes)
            for each, nodes in found
            if each.match.nodes[0] not in nodes or each.parent not in anchored
        ]
    )


def _is_case(statement: Node) -> bool:
    return any(label(header(clause)) == "case" for clause in clauses(statement))


def _insertion(holder: Node, slot: str, code: Nodes, index: int) -> Change:
    """With no anchor, the place to report is the item that the code will follow."""
    items = slots(holder)[slot]
    return Change(holder, slot, code, Match((items[max(index - 1, 0)] if items else holder,), (), {}), index)


def insert_at(edit: Insert, code: Pattern, scopes: list[Nodes]) -> Work:
    changes = []
    for nodes in scopes:
        holder, slot = _container(nodes[0], code, look_within=edit.where.inside is None)
        size = len(slots(holder)[slot])
        if slot == "parts":
            adds_clause = kind(code.readings[slot][0]) == "Clause"
            index = size if adds_clause else 0 if edit.position == "start" else size - len(clauses(holder))
        else:
            index = size if edit.position == "end" else _preamble(holder) if slot == "body" else 0
        changes.append(_insertion(holder, slot, code.readings[slot], index))
    return _sorted_out([(change, _Occurrences().of(change)) for change in changes])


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


def _is_future(node: Node) -> bool:
    return kind(node) == "ImportFrom" and list(map(label, slots(node)["name"])) == ["__future__"]


def _preamble(block: Node) -> int:
    """How many statements must stay first: a docstring and `__future__` imports."""
    body, index = slots(block)["body"], 0
    if body and kind(body[0]) == "Expr":
        mark = label(slots(body[0])["value"][0])
        index = int(isinstance(mark, tuple) and mark[:1] == ("str",))
    while index < len(body) and _is_future(body[index]):
        index += 1
    return index


def add_import(tree: Node, statements: Nodes) -> Work:
    body = slots(tree)["body"]

    def provider(statement: Node) -> Node | None:
        """The import that already binds the last of these names, if all are bound alike."""
        kin = [old for old in body if view(old)[:2] == view(statement)[:2]]
        kin = [old for old in kin if same(slots(old)["name"], slots(statement)["name"])]
        found = [
            next((old for old in kin if any(same([name], [each]) for each in slots(old)["names"])), None)
            for name in slots(statement)["names"]
        ]
        return found[-1] if all(found) else None

    missing = tuple(statement for statement in statements if not provider(statement))
    if not missing:
        return Work(done=[(found,) for found in map(provider, statements[:1]) if found])
    index = _preamble(tree)
    while not _is_future(missing[0]) and index < len(body) and kind(body[index]) in ("Import", "ImportFrom"):
        index += 1
    return Work([_insertion(tree, "body", missing, index)])
