"""A branch of the fix that upstream's tests above it may leave with nothing to do."""

import ast
from collections.abc import Iterable, Iterator
from itertools import product

from imagepatch.rewrite.merge.effects import may_leave
from imagepatch.rewrite.merge.statements import Statement
from imagepatch.rewrite.syntax.names import parts_of

Case = dict[str, ast.expr]
"""Conditions that must all hold, by their text."""


def takers(own: Statement, merged: Statement, replaced: Iterable[Statement]) -> Iterator[str]:
    """The tests that only the merged file has before this clause, and that may hold where the fix's does."""
    released = [case.keys() for each in replaced for case in _cases(each)]
    if not (wanted := [case for case in _cases(own) if case.keys() not in released]):
        return
    known = [case.keys() for each in _tried_before(own) for case in _cases(each)]
    for case in (case for each in _tried_before(merged) for case in _cases(each)):
        if not any(each <= case.keys() for each in known) and any(_may_meet(case, x) for x in wanted):
            yield " and ".join(case)


def _tried_before(clause: Statement) -> Iterator[Statement]:
    """The earlier clauses of its own `if`, and those of its block that end by leaving it."""
    is_own = clause.continues
    for each in reversed(clause.siblings[: clause.index]):
        if is_own or may_leave(each.children[-1:], (ast.Return, ast.Continue, ast.Break, ast.Raise)):
            yield each
        is_own &= each.continues


def _cases(clause: Statement) -> list[Case]:
    if clause.keyword not in ("if", "elif") or not clause.tree:
        return []
    test = [x for x in ast.walk(clause.tree) if isinstance(x, ast.If)][-1].test
    return [{ast.unparse(x): x for x in _operands(each, ast.And)} for each in _operands(test, ast.Or)]


def _operands(test: ast.expr, operator: type[ast.boolop]) -> list[ast.expr]:
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, operator) else [test]


def _may_meet(one: Case, other: Case) -> bool:
    """Both ask about one value, and not for different choices of it."""
    pairs = list(product(one.values(), other.values()))
    choices = ((_choices(a), _choices(b)) for a, b in pairs)
    if any(a and b and a[0] == b[0] and a[1].isdisjoint(b[1]) for a, b in choices):
        return False
    return any({*_subjects(a)} & {*_subjects(b)} - {"self", "cls"} for a, b in pairs)


def _choices(test: ast.expr) -> tuple[str, set[str]] | None:
    """What it asks about, and the values or classes that it spells out."""
    match test:
        case ast.Compare(subject, [ast.Eq() | ast.Is()], [ast.Constant() | ast.Attribute() as option]):
            return ast.unparse(subject), {ast.unparse(option)}
        case ast.Compare(subject, [ast.In()], [ast.Tuple(options) | ast.List(options) | ast.Set(options)]):
            return ast.unparse(subject), set(map(ast.unparse, options))
        case ast.Call(ast.Name("isinstance"), [subject, classes]):
            names = {x for each in getattr(classes, "elts", [classes]) for x in _subjects(each)}
            return f"type({ast.unparse(subject)})", names
    return None


def _subjects(node: ast.AST) -> Iterator[str]:
    """The dotted names whose values it reads."""
    if isinstance(node, ast.Name | ast.Attribute):
        yield ast.unparse(node)
    else:
        callee = getattr(node, "func", None)
        for part in parts_of(node):
            for each in parts_of(part) if callee and part is callee else [part]:
                yield from _subjects(each)
