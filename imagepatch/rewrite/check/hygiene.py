"""Whether the code in a hole still means the same names in the place that the new code gives it."""

import ast
from collections.abc import Iterator

from imagepatch.rewrite.match.change import Change
from imagepatch.rewrite.match.pattern import BODY
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.syntax.names import (
    Function,
    bound_in,
    locals_of,
    mentions,
    nodes_in,
    parameters_of,
    read_in,
)
from imagepatch.rewrite.syntax.positions import excerpts, lines_of
from imagepatch.rewrite.syntax.view import DOLLAR, HOLE, Nodes, kind, label, lineage, walk


def check_hygiene(change: Change) -> None:
    for name in _captured(change):
        raise RefusalError(
            f"`{name}` would be captured: the new code and the old mean different things by it",
            f"Use another name in the new code. If they are one, spell `{name}` out in the pattern.",
            excerpts("at", [change.match.nodes]),
        )


def _captured(change: Change) -> Iterator[str]:
    match = change.match
    spelled = {label(node) for node in match.literals if kind(node) == "Name"}
    was = dict(nodes_in(match.nodes, deep=True)) if match.holes else {}
    walrus = [node for node, _ in nodes_in(change.code) if isinstance(node, ast.NamedExpr)]
    for name in {node.target.id for node in walrus if node.target.id not in read_in([node.value])} - spelled:
        scopes = (node for node in lineage(change.parent) if isinstance(node, Function | ast.Module))
        if name in locals_of(next(scopes)):
            yield name
    yield from _overwritten(change)
    for each in mentions(change.code, deep=True):
        hole = HOLE.fullmatch(each.name)
        if not hole or hole[2] == BODY:
            continue
        inner = {name for bound in each.inner for name in _names_for(bound, change)}
        # Statements in a `$$$` hole are often meant to use what is assigned above them.
        fresh = set(_assigned_before(each.node, change.code)) - spelled if hole[1] == DOLLAR else set()
        for used in mentions(match.holes[hole[2]], deep=True):
            if (used.name in inner) != (used.name in was.get(used.node, ())) or used.name in fresh:
                yield used.name


def _overwritten(change: Change) -> Iterator[str]:
    """A new `for x` or `except E as x` takes over a variable that was set above it and is read below."""
    names = _passing_names(change.code) - bound_in(change.match.nodes) - read_in(change.removed)
    if not names or not change.match.nodes:
        return
    scope = next(node for node in lineage(change.parent) if isinstance(node, Function | ast.Module))
    first, last = lines_of(change.match.nodes)
    found = [each for each in mentions(scope.body) if each.name in names]
    above = {each.name for each in found if each.binds and each.node.lineno < first}
    for name in sorted(names & (above | parameters_of(scope))):
        below = next((each for each in found if each.name == name and each.node.lineno > last), None)
        if below and not below.binds:
            yield name


def _passing_names(code: Nodes) -> set[str]:
    nodes = [node for node, _ in nodes_in(code)]
    loops = bound_in([node.target for node in nodes if isinstance(node, ast.For | ast.AsyncFor)])
    return loops | {node.name for node in nodes if isinstance(node, ast.ExceptHandler) and node.name}


def _assigned_before(use: ast.Name, code: Nodes) -> Iterator[str]:
    """`x = 0` brings a name of its own, while `x = f(x)` is meant to change the one that is there."""
    for node, _ in nodes_in(code):
        if node is use:
            return
        match node:
            case (
                ast.Assign([target, *_], value)
                | ast.NamedExpr(target, value)
                | ast.For(target, value)
                | ast.withitem(value, ast.expr() as target)
            ) if use not in ast.walk(value):
                yield from bound_in([target]) - read_in([value], deep=True)


def _names_for(bound: str, change: Change) -> list[str]:
    """A binding may itself be a hole, as in `lambda $P: $B`."""
    hole = HOLE.fullmatch(bound)
    nodes = walk(change.match.holes[hole[2]]) if hole else ()
    return [bound, *(str(label(node)) for node in nodes if kind(node) == "Name")]
