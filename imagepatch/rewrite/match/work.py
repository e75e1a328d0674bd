"""What `replace`, `delete`, `insert` and `import` each ask of a tree."""

from imagepatch.rewrite.edits import AddImport, Delete, Insert, StructuralEdit
from imagepatch.rewrite.match.change import Change, Work
from imagepatch.rewrite.match.insertion import add_import, insert_at, insert_beside
from imagepatch.rewrite.match.pattern import read_pattern
from imagepatch.rewrite.match.scopes import selected
from imagepatch.rewrite.match.search import Search, in_slot
from imagepatch.rewrite.match.validation import anchor_readings, has_as, shared_readings, sought
from imagepatch.rewrite.syntax.view import Node


def find_work(edit: StructuralEdit, tree: Node) -> Work:
    """Every command decides by this what is to do and what is done."""
    if isinstance(edit, AddImport):
        return add_import(tree, read_pattern("import", edit.statement).readings["body"])
    pattern, scopes = sought(edit), selected(tree, edit.where)
    if isinstance(edit, Insert):
        code = read_pattern("insert", edit.code)
        if pattern is None:
            return insert_at(edit, code, scopes)
        return insert_beside(
            edit, code, Search(pattern, anchor_readings(pattern, code)).run(tree, scopes).todo
        )
    assert pattern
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
