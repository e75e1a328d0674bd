"""Functions that the fix calls, and that upstream has given other parameters or another result."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress

from imagepatch.rewrite.merge.effects import declared_by
from imagepatch.rewrite.merge.moves import Follower
from imagepatch.rewrite.merge.statements import Statement, keys
from imagepatch.rewrite.syntax.names import Function, last_name, parameters_of, positional_parameters


def broken_calls(
    own: Statement, merged: Statement, replaced: Sequence[Statement], file: str, follower: Follower
) -> Iterator[str]:
    """Why one statement of the fix no longer fits them."""

    def versions(call: ast.Call) -> Iterator[tuple[Statement, Statement]]:
        old = None if _is_foreign(call, own.root) else follower.only_function(file, last_name(call))
        if old and (new := follower.partner(old)) and new.whole_text != old.whole_text:
            yield old, new

    released = {ast.unparse(x) for each in replaced for x in _taken_apart(each)}
    values = (x for x in _taken_apart(own) if ast.unparse(x) not in released)
    for call in filter(None, (_call_for(value, own) for value in values)):
        for old, new in versions(call):
            before, after = _shapes(old, new), _shapes(new, old)
            is_reshaped = before and after and not any(_may_be_one(a, b) for a in before for b in after)
            if is_reshaped and keys(old.children) != keys(new.children):
                yield f"it takes apart the result of `{old.name}`, to which upstream has given another type"
    # Where the merge has changed a call, upstream has mended it.
    kept = set(map(ast.dump, _calls(merged)))
    for call in (each for each in _calls(own) if ast.dump(each) in kept):
        for old, new in versions(call):
            if _is_unfit_now(call, old.function, new.function):
                yield f"it calls `{last_name(call)}`, to which upstream has given another signature"


def _is_foreign(call: ast.Call, file: Statement) -> bool:
    """Such as `json.load()` or `options.get()`, whatever has that name in the package."""
    owner = ast.unparse(call.func).rpartition(".")[0]
    modules = (each for each in file.children if each.text.startswith("import "))
    is_built_in = any(hasattr(kind, last_name(call)) for kind in (dict, list, set, str))
    return owner not in ("", "self", "cls") and (
        is_built_in or owner.partition(".")[0] in declared_by(modules)
    )


def _calls(statement: Statement) -> Iterator[ast.Call]:
    return (x for x in statement.nodes() if isinstance(x, ast.Call) and last_name(x))


def _is_unfit_now(call: ast.Call, old: Function | None, new: Function | None) -> bool:
    """A call that did not fit before is one of a namesake, or of a function that the fix changes too."""
    if not (old and new and _fits(call, old)):
        return False
    before, after = map(positional_parameters, (old, new))
    given = zip(before[: len(call.args)], after, strict=False)
    is_shifted = any(was != now and was in parameters_of(new) for was, now in given)
    return is_shifted or type(old) is not type(new) or not _fits(call, new)


def _fits(call: ast.Call, function: Function) -> bool:
    has, by_position, given = function.args, positional_parameters(function), {x.arg for x in call.keywords}
    required = by_position[: len(by_position) - len(has.defaults)][len(call.args) :]
    required += [x.arg for x, default in zip(has.kwonlyargs, has.kw_defaults, strict=True) if not default]
    is_open = None in given or any(isinstance(x, ast.Starred) for x in call.args)
    known = {None, *by_position[len(call.args) :], *(x.arg for x in has.kwonlyargs)}
    takes_all = (has.kwarg or given <= known) and (has.vararg or len(call.args) <= len(by_position))
    return bool(takes_all) and (is_open or given >= set(required))


def _may_be_one(first: str, second: str) -> bool:
    """A tuple whose length is not stated may have any."""
    return first == second or first.startswith(f"{second} ") or second.startswith(f"{first} ")


def _taken_apart(statement: Statement) -> Iterator[ast.expr]:
    """The values that it indexes, unpacks or asks for an attribute."""
    for node in statement.nodes():
        match node:
            case ast.Subscript(value) | ast.Attribute(value) | ast.Starred(value):
                yield value
            case ast.Assign([ast.Tuple() | ast.List()], value):
                yield value


def _call_for(value: ast.expr, at: Statement) -> ast.Call | None:
    """The call that gave it, here or where its function last assigned it."""
    if isinstance(value, ast.Name) and at.scope.keyword == "def":
        above = (x for x in at.scope.walk(into_definitions=False) if x.start < at.start)
        assigned = [
            node.value
            for each in above
            if value.id in each.text
            for node in each.nodes()
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == value.id
        ]
        value = assigned[-1] if assigned else value
    value = value.value if isinstance(value, ast.Await) else value
    return value if isinstance(value, ast.Call) and last_name(value) else None


def _shapes(version: Statement, other: Statement) -> set[str]:
    """By its annotation if both versions have one, and else by the values that it spells out."""
    own, others = (head and head.returns for head in (version.function, other.function))
    if own and others:
        return set(_annotated(own)) - {"", "any"}
    nodes = (x for each in version.walk(into_definitions=False) for x in each.nodes())
    values = [x.value for x in nodes if isinstance(x, ast.Return)]
    shapes = {f"tuple of {len(x.elts)}" for x in values if isinstance(x, ast.Tuple)}
    shapes |= {"dict" for x in values if isinstance(x, ast.Dict)}
    return shapes | {last_name(x) for x in values if isinstance(x, ast.Call) and last_name(x)[:1].isupper()}


def _annotated(node: ast.expr) -> Iterator[str]:
    """The outermost type of each alternative. `Tuple` and `tuple` are one."""
    match node:
        case ast.Constant(str(text)):
            with suppress(SyntaxError, ValueError):
                yield from _annotated(ast.parse(text, mode="eval").body)
        case ast.BinOp(left, _, right):
            yield from (*_annotated(left), *_annotated(right))
        case ast.Subscript(outer, inner):
            name, parts = last_name(outer).lower(), getattr(inner, "elts", [inner])
            if name in ("optional", "union"):
                yield from (x for each in parts for x in _annotated(each))
            else:
                is_counted = name == "tuple" and "..." not in map(ast.unparse, parts)
                yield f"tuple of {len(parts)}" if is_counted else name
        case _:
            yield last_name(node).lower()
