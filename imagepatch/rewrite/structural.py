"""What `replace`, `delete`, `insert` and `import` each ask of a tree."""

from dataclasses import dataclass, field

from imagepatch.rewrite.document import Document
from imagepatch.rewrite.edits import AddImport, Delete, EditError, Insert, Replace, StructuralEdit
from imagepatch.rewrite.lexer import Span
from imagepatch.rewrite.matching import Match
from imagepatch.rewrite.nodes import COMMA_SLOTS, Node, Nodes, clauses, same
from imagepatch.rewrite.patterns import QUOTING, Pattern, read_pattern
from imagepatch.rewrite.rebuild import Rebuilder, Splice
from imagepatch.rewrite.scopes import check_where, selected, spans
from imagepatch.rewrite.search import Place, Readings, Search, in_slot
from imagepatch.rewrite.source import RefusalError

_NO_MATCH = Match((), (), {})
_KINDS = {
    "body": "statements",
    "expression": "an expression",
    "arguments": "an argument",
    "entries": "a dict entry",
    "parameters": "a parameter",
    "names": "an imported name",
    "parts": "a decorator or clause header",
}


@dataclass
class Work:
    """The places of one edit in one file."""

    todo: list[tuple[Span, Splice]] = field(default_factory=list)
    done: list[Span] = field(default_factory=list)


def sought(edit: Replace | Delete | Insert) -> Pattern | None:
    if isinstance(edit, Insert):
        return None if edit.anchor is None else read_pattern(edit.position, edit.anchor)
    return read_pattern("replace" if isinstance(edit, Replace) else "delete", edit.pattern)


def check_edit(edit: StructuralEdit) -> None:
    if isinstance(edit, AddImport):
        code = read_pattern("import", edit.statement)
        kinds = {node.kind for node in code.readings.get("body", ())}
        if not kinds or not kinds <= {"Import", "ImportFrom"} or code.holes:
            raise EditError(
                "import", "`import` is not an import statement", "Write `import a` or `from a import b`."
            )
        return
    check_where(edit.where)
    if edit.count != "all" and edit.count < 1:
        raise EditError("count", "`count` must be 1 or more, or `all`")
    pattern = sought(edit)
    if isinstance(edit, Insert):
        _check_insert(edit, pattern)
        return
    assert pattern
    if pattern.is_holes_alone:
        key = "replace" if isinstance(edit, Replace) else "delete"
        raise EditError(key, f"`{key}` is only a hole, which fits everything", "Add the code around it.")
    if isinstance(edit, Replace):
        _check_replace(pattern, edit.replacement)


def _check_replace(pattern: Pattern, replacement: str) -> None:
    if not replacement.strip():
        raise EditError("with", "`with` is empty", "To remove code, use `delete`. " + QUOTING)
    code = read_pattern("with", replacement)
    shared = _shared(pattern, code)
    if not shared or pattern.is_header != code.is_header:
        hint = "Replacing a header keeps its body, so both must be headers. " * (
            pattern.is_header or code.is_header
        )
        raise EditError("with", f"`replace` is {_kind(pattern)}, but `with` is {_kind(code)}", hint + QUOTING)
    _check_bound("with", code, pattern)
    if all(same(nodes, code.readings[reading], any_keyword_order=True) for reading, nodes in shared.items()):
        raise EditError(
            "with",
            "`with` is the same code as `replace`",
            "Layout, comments, quote style and the order of keywords make no difference. " + QUOTING,
        )


def _check_insert(edit: Insert, anchor: Pattern | None) -> None:
    code = read_pattern("insert", edit.code)
    if code.is_header:
        raise EditError("insert", "`insert` is a header with no body", "Add the statements under it.")
    if (anchor is None) != (edit.position in ("start", "end")):
        raise EditError("insert", "`insert` needs one of `before`, `after` and `at`")
    _check_bound("insert", code, anchor)
    if anchor and not _anchor_readings(anchor, code):
        raise EditError(
            "insert",
            f"`insert` is {_kind(code)}, which cannot stand beside {_kind(anchor)}",
            "Name a neighbour of the same kind. " + QUOTING,
        )


def _check_bound(key: str, code: Pattern, pattern: Pattern | None) -> None:
    for kind, name in sorted(code.holes):
        if name == "_" or not pattern or (kind, name) not in pattern.holes:
            hole = ("$" if kind == "Hole" else "$$$") + name
            raise EditError(
                key, f"`{key}` uses `{hole}`, which nothing binds", "Give that name to a hole in the pattern."
            )


def _kind(pattern: Pattern) -> str:
    readings = ["expression", *pattern.readings]
    return next(
        (_KINDS[each] for each in readings if each in pattern.readings and each in _KINDS), "a fragment"
    )


def _shared(pattern: Pattern, code: Pattern) -> Readings:
    return {reading: nodes for reading, nodes in pattern.readings.items() if reading in code.readings}


def _anchor_readings(anchor: Pattern, code: Pattern) -> Readings:
    readings = _shared(anchor, code)
    readings.pop("expression", None)
    if anchor.is_header and "body" in code.readings:
        readings["parts"] = anchor.readings["parts"]
    return readings


def find_work(edit: StructuralEdit, document: Document) -> Work:
    def laid_out(key: str, text: str) -> Pattern:
        return read_pattern(key, text, document.indent_unit, document.source.newline)

    tree = document.tree
    if isinstance(edit, AddImport):
        return _add_import(tree, laid_out("import", edit.statement).readings["body"])
    pattern, scopes = sought(edit), selected(tree, edit.where)
    if isinstance(edit, Insert):
        code = laid_out("insert", edit.code)
        if pattern is None:
            return _insert_at(edit, code, scopes)
        anchors = Search(pattern, _anchor_readings(pattern, code)).run(tree, spans(scopes)).todo
        return _insert_beside(edit, code, anchors, tree)
    assert pattern
    if isinstance(edit, Delete):
        readings = {
            "operands" if name == "expression" else name: each for name, each in pattern.readings.items()
        }
        places = Search(pattern, readings).run(tree, spans(scopes)).todo
        return Work([(place.span, Splice(place.parent, place.slot, (), place.match)) for place in places])
    code = laid_out("with", edit.replacement)
    found = Search(pattern, _shared(pattern, code), None if code.is_holes_alone else code).run(
        tree, spans(scopes)
    )
    work = Work(done=[place.span for place in found.done])
    for place in found.todo:
        nodes = in_slot(code.readings[place.reading], place.reading, place.parent, place.slot)
        work.todo.append((place.span, Splice(place.parent, place.slot, nodes, place.match)))
    return work


def _occurrence(splice: Splice) -> Nodes:
    """Where the code to insert already stands in its list."""
    present = splice.parent.slots[splice.slot]
    code = Rebuilder([]).filled(splice.code, splice.match)
    if splice.slot in ("arguments", "entries", "names") and all(
        splice.slot != "arguments" or node.kind == "Keyword" for node in code
    ):
        found = [next((old for old in present if same([old], [node], True)), None) for node in code]
        return tuple(filter(None, found)) if all(found) else ()
    runs = (present[start : start + len(code)] for start in range(len(present)))
    return next((run for run in runs if same(run, code, any_keyword_order=True)), ())


def _add(work: Work, span: Span, splice: Splice) -> None:
    if found := _occurrence(splice):
        work.done.append((found[0].start, found[-1].end))
    else:
        work.todo.append((span, splice))


def _insert_beside(edit: Insert, code: Pattern, anchors: list[Place], tree: Node) -> Work:
    before = edit.position == "before"
    splices = []
    for place in anchors:
        parent, slot, nodes = place.parent, place.slot, place.match.nodes
        if slot == "parts" and "parts" not in code.readings:
            parent, slot, nodes = _owner(tree, parent), "body", (parent,)
        elif slot == "parts" and nodes[0].kind == "Clause" and code.readings[slot][0].kind == "Decorator":
            nodes = parent.slots[slot]
        index = parent.slots[slot].index(nodes[0] if before else nodes[-1]) + (not before)
        splices.append((place, Splice(parent, slot, code.readings[slot], place.match, index, before)))
    # The inserted code may itself fit the anchor. It is no anchor then, unless it is the only one.
    real = [(place, splice) for place, splice in splices if place.match.nodes[0] not in _occurrence(splice)]
    lists = {splice.parent for _, splice in real}
    work = Work()
    for place, splice in real + [each for each in splices if each[1].parent not in lists]:
        _add(work, place.span, splice)
    return work


def _owner(tree: Node, statement: Node) -> Node:
    while statement not in tree.slots.get("body", ()):
        tree = next(child for child in tree.children() if child.start <= statement.start < child.end)
    return tree


def _insert_at(edit: Insert, code: Pattern, scopes: list[Nodes]) -> Work:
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
        _add(work, (beside.start, beside.end), Splice(parent, slot, code.readings[slot], _NO_MATCH, index))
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
        f"there is no block or collection here that takes {_kind(code)}",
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


def _add_import(tree: Node, statements: Nodes) -> Work:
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
