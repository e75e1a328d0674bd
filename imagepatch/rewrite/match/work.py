"""What `replace`, `delete`, `insert` and `import` each ask of a tree."""

from collections.abc import Set
from contextlib import suppress

from imagepatch.rewrite.edits import AddImport, Delete, Insert, Replace, StructuralEdit
from imagepatch.rewrite.match.change import Change, Work
from imagepatch.rewrite.match.imports import add_import
from imagepatch.rewrite.match.insertion import insert_at, insert_beside
from imagepatch.rewrite.match.pattern import read_pattern
from imagepatch.rewrite.match.scopes import selected
from imagepatch.rewrite.match.search import Search, in_slot
from imagepatch.rewrite.match.validation import anchor_readings, has_as, shared_readings, sought
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.syntax.view import Node, children


def find_work(edit: StructuralEdit, tree: Node) -> Work:
    """Every command decides by this what is to do and what is done."""
    added: set[Node] = set()
    work = _find_work(edit, tree, added)
    if isinstance(edit, Insert) and edit.neighbours and work.todo:
        everything = {item for change in work.todo for item in children(change.parent)}
        may_be_done = _find_work(edit, tree, everything).done
        while may_be_done and work.todo and (more := _added_by(edit.neighbours, tree, added) - added):
            added |= more
            work = _find_work(edit, tree, added)
    return work


def _added_by(edits: tuple[StructuralEdit, ...], tree: Node, added: Set[Node]) -> set[Node]:
    """The code that these edits have at their own places. It may part an insertion from its anchor."""
    found: set[Node] = set()
    for edit in edits:
        with suppress(RefusalError):
            done = _find_work(edit, tree, added).done
            found.update(*(nodes for nodes in done if not isinstance(edit, Replace) or len(nodes) > 1))
    return found


def _find_work(edit: StructuralEdit, tree: Node, added: Set[Node]) -> Work:
    if isinstance(edit, AddImport):
        return add_import(edit, tree)
    pattern = sought(edit)
    if isinstance(edit, Insert):
        code = read_pattern("insert", edit.code)
        if pattern is None:
            return insert_at(edit, code, selected(tree, edit.where), added)
        # The anchors do not depend on what was added, and a tree is asked for them several times.
        known, key = vars(tree).setdefault("anchors", {}), (tree, pattern, code, edit.where)
        if key not in known:
            known[key] = Search(pattern, anchor_readings(pattern, code)).run(tree, selected(tree, edit.where))
        return insert_beside(edit, code, known[key].todo, added)
    assert pattern
    scopes = selected(tree, edit.where)
    if isinstance(edit, Delete):
        readings = {"operands" if name == "expression" else name: x for name, x in pattern.readings.items()}
        if not has_as(pattern):
            readings.pop("contexts", None)
        places = Search(pattern, readings).run(tree, scopes).todo
        return Work([Change(place.parent, place.slot, (), place.match) for place in places])
    code = read_pattern("with", edit.replacement)
    found = Search(pattern, shared_readings(pattern, code), None if code.is_holes_alone else code).run(
        tree, scopes
    )
    changes = [
        Change(
            each.parent, each.slot, in_slot(code.readings[each.reading], each.parent, each.slot), each.match
        )
        for each in found.todo
    ]
    return Work(changes, [place.match.nodes for place in found.done])
