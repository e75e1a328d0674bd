"""A branch of the fix that upstream's tests above it may leave with nothing to do."""

import ast
from collections.abc import Iterable, Iterator
from itertools import product, takewhile
from typing import NamedTuple

from imagepatch.rewrite.merge.effects import may_leave
from imagepatch.rewrite.merge.statements import Statement
from imagepatch.rewrite.syntax.names import last_name, parts_of

Case = dict[str, ast.expr]
"""Conditions that must all hold, by their text."""


def takers(own: Statement, merged: Statement, replaced: Iterable[Statement]) -> Iterator[str]:
    """The tests that only the merged file has before this clause, and that may hold where the fix's does."""
    released = [case.keys() for each in replaced for case in _cases(each)]
    if not (wanted := [case for case in _cases(own) if case.keys() not in released]):
        return
    known = [case.keys() for each in _tried_before(own) for case in _cases(each)]
    now = [(each, case) for each in _tried_before(merged) for case in _cases(each)]
    is_reworded = any(each not in [case.keys() for _, case in now] for each in known)
    for clause, case in now:
        if not any(each <= case.keys() for each in known):
            refuses = may_leave(clause.children[-1:], (ast.Raise,))
            if any(_may_meet(case, each, is_reworded, refuses) for each in wanted):
                yield " and ".join(case)


def _tried_before(inner: Statement) -> Iterator[Statement]:
    """In its block and those around it: the earlier clauses of the same `if`, and those that leave."""
    for clause in takewhile(lambda each: not each.name, inner.ancestors()):
        is_own = clause.continues
        for each in reversed(clause.siblings[: clause.index]):
            if is_own or may_leave(each.children[-1:], (ast.Return, ast.Continue, ast.Break, ast.Raise)):
                yield each
            is_own &= each.continues


def _cases(clause: Statement) -> list[Case]:
    if clause.keyword not in ("if", "elif") or not clause.tree:
        return []
    test = [x for x in clause.nodes() if isinstance(x, ast.If)][-1].test
    return [{ast.unparse(x): x for x in _operands(each, ast.And)} for each in _operands(test, ast.Or)]


def _operands(test: ast.expr, operator: type[ast.boolop]) -> list[ast.expr]:
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, operator) else [test]


def _may_meet(upstream: Case, fix: Case, is_reworded: bool, refuses: bool) -> bool:
    """Both ask about one value, and not for different choices of it."""
    pairs = list(product(upstream.values(), fix.values()))
    choices = ((_choices(a), _choices(b)) for a, b in pairs)
    shared = {a.subject: a.options & b.options for a, b in choices if a and b and a.subject == b.subject}
    # A class that has taken another's place is likely a base class.
    if any(not options and not (is_reworded and kind == "type") for (kind, _), options in shared.items()):
        return False
    if shared or upstream.keys() & fix.keys():
        return True
    # A check for bad or missing values is about other cases, unless it names the fix's.
    pairs = [(a, b) for a, b in pairs if not (refuses or _is_lack(a))]
    return any({*_subjects(a)} & {*_subjects(b)} - {"self", "cls"} for a, b in pairs)


def _is_lack(test: ast.expr) -> bool:
    match test:
        case ast.UnaryOp(ast.Not(), ast.Name() | ast.Attribute()) | ast.Compare(_, [ast.Is()]):
            return True
    return False


class _Choices(NamedTuple):
    subject: tuple[str, str]
    """How the options are spelled, as only those of one spelling can be compared; and what is asked about."""
    options: set[str]


def _choices(test: ast.expr) -> _Choices | None:
    match test:
        case ast.Compare(subject, [ast.Eq() | ast.Is()], options):
            pass
        case ast.Compare(subject, [ast.In()], [ast.Tuple(options) | ast.List(options) | ast.Set(options)]):
            pass
        case ast.Call(ast.Name("isinstance"), [subject, classes]):
            return _Choices(("type", ast.unparse(subject)), set(_subjects(classes)))
        case _:
            return None
    for kind in (ast.Constant, ast.Attribute):
        if all(isinstance(each, kind) for each in options):
            return _Choices((kind.__name__, ast.unparse(subject)), set(map(ast.unparse, options)))
    return None


def _subjects(node: ast.AST) -> Iterator[str]:
    """The variables, attributes and entries whose values it reads."""
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) or last_name(node) == "get":
        yield ast.unparse(node)
    else:
        callee = getattr(node, "func", None)
        for part in parts_of(node):
            for each in parts_of(part) if callee and part is callee else [part]:
                yield from _subjects(each)
