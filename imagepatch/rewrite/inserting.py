"""Where `insert` and `import` put their code, and whether it is there already."""

from imagepatch.rewrite.edits import Insert
from imagepatch.rewrite.lexer import Span
from imagepatch.rewrite.matching import Match, is_trailing
from imagepatch.rewrite.nodes import COMMA_SLOTS, Node, Nodes, clauses, header, same
from imagepatch.rewrite.patterns import Pattern
from imagepatch.rewrite.rebuild import Rebuilder, Splice, Work
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.search import Place

_NO_MATCH = Match((), (), {})


class _Occurrences:
    """Finds code in the list that it is meant for. A list is indexed once, however many anchors it has."""

    def __init__(self) -> None:
        self._indexes: dict[tuple[Node, str, str], dict[frozenset[object], list[int]]] = {}

    def of(self, splice: Splice) -> Nodes:
        code = Rebuilder([]).filled(splice.code, splice.match)
        if splice.slot in ("entries", "names") or (
            splice.slot == "arguments" and all(map(is_trailing, code))
        ):
            found = [self._run(splice, (node,)) for node in code]
            return sum(found, ()) if all(found) else ()
        return self._run(splice, code) if code else ()

    def _run(self, splice: Splice, code: Nodes) -> Nodes:
        present, key = splice.parent.slots[splice.slot], (splice.parent, splice.slot, code[0].kind)
        if key not in self._indexes:
            self._indexes[key] = {}
            for start, node in enumerate(present):
                if node.kind == code[0].kind:
                    self._indexes[key].setdefault(_labels(node), []).append(start)
        runs = (present[start : start + len(code)] for start in self._indexes[key].get(_labels(code[0]), ()))
        return next((run for run in runs if same(run, code, any_keyword_order=True)), ())


def _labels(node: Node) -> frozenset[object]:
    """Equal for equal nodes, and cheap: blocks are left out."""
    return frozenset(() if node.kind in ("Compound", "Clause") else (each.label for each in node.walk()))


def _add(work: Work, span: Span, splice: Splice, found: Nodes) -> None:
    if found:
        work.done.append((found[0].start, found[-1].end))
    else:
        work.todo.append((span, splice))


def insert_beside(edit: Insert, code: Pattern, anchors: list[Place], tree: Node) -> Work:
    before = edit.position == "before"
    splices = []
    for place in anchors:
        parent, slot, nodes = place.parent, place.slot, place.match.nodes
        if slot == "parts" and "parts" not in code.readings:
            if _is_case(parent) and not _is_case(code.readings["body"][0]):
                parent = _holder(tree, _holder(tree, parent))
            parent, slot, nodes = _holder(tree, parent), "body", (parent,)
        elif slot == "parts" and nodes[0].kind == "Clause" and code.readings[slot][0].kind == "Decorator":
            nodes = parent.slots[slot]
        index = parent.slots[slot].index(nodes[0] if before else nodes[-1]) + (not before)
        splices.append((place, Splice(parent, slot, code.readings[slot], place.match, index, before)))
    occurrences, work = _Occurrences(), Work()
    found = [(place, splice, occurrences.of(splice)) for place, splice in splices]
    # The inserted code may itself fit the anchor. It is no anchor then, unless it is the only one.
    anchored = {splice.parent for place, splice, nodes in found if place.match.nodes[0] not in nodes}
    for place, splice, nodes in found:
        if place.match.nodes[0] not in nodes or splice.parent not in anchored:
            _add(work, place.span, splice, nodes)
    return work


def _is_case(statement: Node) -> bool:
    return any(header(clause).label == "case" for clause in clauses(statement))


def _holder(tree: Node, node: Node) -> Node:
    while node not in tree.children():
        tree = next(child for child in tree.children() if child.start <= node.start < child.end)
    return tree


def insert_at(edit: Insert, code: Pattern, scopes: list[Nodes]) -> Work:
    work = Work()
    for nodes in scopes:
        parent, slot = _container(nodes[0], code, look_within=edit.where.inside is None)
        items = parent.slots[slot]
        if slot == "parts":
            decorators = len(items) - len(clauses(parent))
            adds_clause = code.readings[slot][0].kind == "Clause"
            index = len(items) if adds_clause else 0 if edit.position == "start" else decorators
        else:
            index = len(items) if edit.position == "end" else _preamble(parent) if slot == "body" else 0
        beside = items[max(index - 1, 0)] if items else parent
        splice = Splice(parent, slot, code.readings[slot], _NO_MATCH, index)
        _add(work, (beside.start, beside.end), splice, _Occurrences().of(splice))
    return work


def _container(node: Node, code: Pattern, look_within: bool) -> tuple[Node, str]:
    """The block or collection that `at` means."""
    selection = node
    if node.kind == "Compound" and "parts" in code.readings:
        return node, "parts"
    if node.kind == "Compound":
        node = clauses(node)[0]
    if "body" in node.slots and "body" in code.readings:
        return node, "body"
    if node.kind in ("Assign", "AnnAssign", "AugAssign", "Expr", "Return", "Keyword", "Entry", "Decorator"):
        node = next(iter(node.slots["value"]), node)
    if look_within and node.kind == "Call" and len(node.slots["arguments"]) == 1:
        (only,) = node.slots["arguments"]  # as in `frozenset({...})`
        if only.kind != "Call" and COMMA_SLOTS & only.slots.keys() & code.readings.keys():
            node = only
    for slot in sorted(COMMA_SLOTS & node.slots.keys() & code.readings.keys()):
        return node, slot
    raise RefusalError(
        f"there is no block or collection here that takes {code.kind}",
        "Select one with `in` or `inside`, or name a neighbour with `before` or `after`.",
        (selection.source.excerpt("selected", selection.start, selection.end, 1),),
    )


def _is_future(node: Node) -> bool:
    return node.kind == "ImportFrom" and [name.label for name in node.slots["name"]] == ["__future__"]


def _preamble(block: Node) -> int:
    """How many statements must stay first: a docstring and `__future__` imports."""
    body, index = block.slots["body"], 0
    if body and body[0].kind == "Expr":
        label = body[0].slots["value"][0].label
        index = int(isinstance(label, tuple) and label[:1] == ("str",))
    while index < len(body) and _is_future(body[index]):
        index += 1
    return index


def add_import(tree: Node, statements: Nodes) -> Work:
    body = tree.slots["body"]

    def provider(statement: Node) -> Node | None:
        """The import that already binds the last of these names, if all are bound alike."""
        kin = [old for old in body if (old.kind, old.label) == (statement.kind, statement.label)]
        kin = [old for old in kin if same(old.slots.get("name", ()), statement.slots.get("name", ()))]
        found = [
            next((old for old in kin if any(same([name], [each]) for each in old.slots["names"])), None)
            for name in statement.slots["names"]
        ]
        return found[-1] if all(found) else None

    missing = tuple(statement for statement in statements if not provider(statement))
    if not missing:
        return Work(done=[(found.start, found.end) for found in map(provider, statements[:1]) if found])
    index = _preamble(tree)
    while not _is_future(missing[0]) and index < len(body) and body[index].kind in ("Import", "ImportFrom"):
        index += 1
    position = body[max(index - 1, 0)].start if body else 0
    return Work([((position, position), Splice(tree, "body", missing, _NO_MATCH, index))])
