"""Refuses a structural edit that could not work on any file."""

from imagepatch.rewrite.edits import AddImport, Delete, EditError, Insert, Replace, StructuralEdit
from imagepatch.rewrite.match.pattern import QUOTING, Pattern, Readings, read_pattern
from imagepatch.rewrite.match.scopes import check_where
from imagepatch.rewrite.syntax.equality import same
from imagepatch.rewrite.syntax.view import kind


def sought(edit: Replace | Delete | Insert) -> Pattern | None:
    if isinstance(edit, Insert):
        return None if edit.anchor is None else read_pattern(edit.position, edit.anchor)
    return read_pattern("replace" if isinstance(edit, Replace) else "delete", edit.pattern)


def check_edit(edit: StructuralEdit) -> None:
    if isinstance(edit, AddImport):
        code = read_pattern("import", edit.statement)
        kinds = {kind(node) for node in code.readings.get("body", ())}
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
    shared = shared_readings(pattern, code)
    if not shared or pattern.is_header != code.is_header:
        hint = "Replacing a header keeps its body, so both must be headers. " * (
            pattern.is_header or code.is_header
        )
        raise EditError("with", f"`replace` is {pattern.kind}, but `with` is {code.kind}", hint + QUOTING)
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
    if anchor and not anchor_readings(anchor, code):
        raise EditError(
            "insert",
            f"`insert` is {code.kind}, which cannot stand beside {anchor.kind}",
            "Name a neighbour of the same kind. " + QUOTING,
        )


def _check_bound(key: str, code: Pattern, pattern: Pattern | None) -> None:
    for sort, name in sorted(code.holes):
        if name == "_" or not pattern or (sort, name) not in pattern.holes:
            hole = ("$" if sort == "Hole" else "$$$") + name
            raise EditError(
                key, f"`{key}` uses `{hole}`, which nothing binds", "Give that name to a hole in the pattern."
            )


def shared_readings(pattern: Pattern, code: Pattern) -> Readings:
    return {reading: nodes for reading, nodes in pattern.readings.items() if reading in code.readings}


def has_as(pattern: Pattern) -> bool:
    """Without `as`, nobody means a call or a name as an item of a `with` header."""
    return any(kind(node) == "As" for node in pattern.readings.get("contexts", ()))


def anchor_readings(anchor: Pattern, code: Pattern) -> Readings:
    readings = shared_readings(anchor, code)
    readings.pop("expression", None)
    if not has_as(anchor) and not has_as(code):
        readings.pop("contexts", None)
    if anchor.is_header and "body" in code.readings:
        readings["parts"] = anchor.readings["parts"]
    return readings
