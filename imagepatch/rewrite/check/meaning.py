"""What a change does, unasked, to the functions and classes that it touches: before against after."""

import ast
import builtins
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from imagepatch.rewrite.check.faults import Fault, definitions_in, repeats
from imagepatch.rewrite.check.flow import Flow
from imagepatch.rewrite.syntax.document import Document
from imagepatch.rewrite.syntax.names import (
    Definition,
    Function,
    locals_of,
    mentions,
    name_bound_by,
    nodes_in,
    parameters_of,
)
from imagepatch.rewrite.syntax.source import lines_in

_OTHER_NAME = "Use another name, or declare it `global`."


class _Scope:
    """All the definitions of one dotted name, or the module."""

    def __init__(self, document: Document, outer: "_Scope | None") -> None:
        self.nodes: list[Any] = []
        self._source, self._outer = document.source, outer

    @cached_property
    def texts(self) -> list[str]:
        return [getattr(node, "text", "") or self._text_of(node) for node in self.nodes]

    @cached_property
    def lines(self) -> list[str]:
        return [line for node in self.nodes for line in self.lines_of(node).values()]

    def _text_of(self, node: Any) -> str:
        starts = self._source.starts
        return self._source.text[
            starts[getattr(node, "lineno", 1) - 1] : starts[getattr(node, "end_lineno", -1)]
        ]

    def lines_of(self, node: Any) -> dict[int, str]:
        lines = enumerate(lines_in(self._text_of(node)), getattr(node, "lineno", 1))
        return {number: text for number, line in lines if (text := line.strip()) and text[0] != "#"}

    @cached_property
    def code(self) -> list[Any]:
        return [each for node in self.nodes for each, _ in nodes_in(node.body)]

    @cached_property
    def own(self) -> set[str]:
        return set().union(*map(locals_of, self.nodes))

    @cached_property
    def around(self) -> set[str]:
        """What a name means here unless this scope binds it."""
        if not self._outer:
            return set(vars(builtins))
        return self._outer.around | (set() if self._outer.is_a(ast.ClassDef) else self._outer.own)

    def is_a(self, kind: Any) -> bool:
        return bool(self.nodes) and all(isinstance(node, kind) for node in self.nodes)

    @cached_property
    def flows(self) -> list[Flow]:
        return [Flow(node, follows_names=isinstance(node, Function)) for node in self.nodes]

    @cached_property
    def unreachable(self) -> dict[int, str]:
        dead = (node for flow in self.flows for node in flow.unreachable)
        return {number: text for node in dead for number, text in self.lines_of(node).items()}

    @cached_property
    def unbound(self) -> dict[str, list[int]]:
        """A path that has not bound a name may never be taken. It is a fault for a global or an import."""
        found: dict[str, list[int]] = {}
        for node, flow in zip(self.nodes, self.flows, strict=True):
            within = ast.walk(node) if "nonlocal" in self._text_of(node) else ()
            own = locals_of(node).difference(
                *(each.names for each in within if isinstance(each, ast.Nonlocal))
            )
            for read, may_be_bound in (each for each in flow.early_reads if each[0].name in own):
                imports = [each for each in self.having(ast.alias) if name_bound_by(each) == read.name]
                earlier = (each for each in imports if each.lineno <= read.node.lineno)
                lacks_import = imports and all(self._tests(each) - self._tests(read.node) for each in earlier)
                if not may_be_bound or read.name in self.around or lacks_import:
                    found.setdefault(read.name, []).append(read.node.lineno)
        return found

    def _tests(self, node: Any) -> set[str]:
        """The conditions under which it runs, as far as they are spelled out."""
        blocks = self.having(ast.If | ast.For | ast.While)
        around = (each for each in blocks if each.lineno <= node.lineno <= each.body[-1].end_lineno)
        tests = (getattr(each, "test", None) or each.iter for each in around)
        ands = (each.values if isinstance(getattr(each, "op", None), ast.And) else [each] for each in tests)
        return {ast.dump(each) for parts in ands for each in parts}

    def having(self, kind: Any, keyword: str = "") -> list[Any]:
        """Code that lacks the `keyword` is spared the walk."""
        own = (each for node in self.nodes for each in node.body if not isinstance(each, Definition))
        may_have = any(
            keyword in text for text in (self.texts if self.is_a(Function) else map(self._text_of, own))
        )
        return [node for node in self.code if isinstance(node, kind)] if may_have else []


def _scopes(document: Document, tree: ast.Module) -> dict[str, _Scope]:
    scopes = {"": _Scope(document, None)}
    scopes[""].nodes.append(tree)
    for name, node in definitions_in(tree):
        scopes.setdefault(name, _Scope(document, scopes[name.rpartition(".")[0]])).nodes.append(node)
    return scopes


def changed_meanings(
    before: Document, after: Document, old_tree: ast.Module, new_tree: ast.Module
) -> Iterator[Fault]:
    """The trees may lack the definitions that have not changed."""
    olds = _scopes(before, old_tree)
    for name, new in _scopes(after, new_tree).items():
        old = olds.get(name) or _Scope(before, None)
        if name and (old.texts == new.texts or (new.is_a(Function) and old.lines == new.lines)):
            continue
        faults = [*_unreachable(old, new), *_captures(old, new), *_docstring(old, new)]
        if new.is_a(Function):
            faults += [*_locals(old, new), *_generator(old, new), *_overridden(old, new, new_tree)]
        yield from (fault._replace(scope=name) for fault in faults)


def _unreachable(old: _Scope, new: _Scope) -> Iterator[Fault]:
    """An early `return` may cut old code off on purpose. New code is there to run."""
    if not new.unreachable:
        return
    dead_before, dead = Counter(old.unreachable.values()), Counter(new.unreachable.values())
    cuts_off = Counter(old.lines) - dead_before - (Counter(new.lines) - dead)
    added = dead - (Counter(old.lines) if cuts_off else dead_before)
    if lines := [number for number, text in new.unreachable.items() if text in added]:
        hint = "Put it `before` the `return`, `raise` or clause that takes every path away from it."
        yield Fault("unreachable", "", "the new code could never run", hint, lines)


def _overridden(old: _Scope, new: _Scope, tree: ast.Module) -> Iterator[Fault]:
    if len(old.nodes) == len(new.nodes) > 1:
        first, last = new.nodes[-2:]
        is_replaced = any(each.earlier is first for each in repeats(tree))
        if is_replaced and [*old.lines_of(old.nodes[-1]).values()] == [*new.lines_of(last).values()]:
            message = f"the changed `{first.name}` could never run, because a later definition replaces it"
            yield Fault("unreachable", "", message, "Edit the later one.", [first.lineno, last.lineno])


def _locals(old: _Scope, new: _Scope) -> Iterator[Fault]:
    early = {name for name, lines in new.unbound.items() if len(lines) > len(old.unbound.get(name, ()))}
    for name in sorted(early):
        message = f"`{name}` would be undefined where it is read before the function binds it"
        hint = f"Bind it earlier. A name that a function binds anywhere is local to all of it. {_OTHER_NAME}"
        yield Fault("undefined", name, message, hint, new.unbound[name])
    taken = new.own - old.own - early - set().union(*map(parameters_of, new.nodes))
    taken = taken and taken & new.around
    used = {each.name for node in old.nodes for each in mentions(node.body, deep=True)} if taken else set()
    for name in sorted(taken & used & old.around):
        found = [each for node in new.nodes for each in mentions(node.body) if each.name == name]
        # A function's own import of a name means what the module's does.
        if lines := [each.node.lineno for each in found if each.binds and type(each.node) is not ast.alias]:
            message = f"`{name}` would become local, and hide the one that the function uses now"
            yield Fault("local", name, message, _OTHER_NAME, lines)


def _captures(old: _Scope, new: _Scope) -> Iterator[Fault]:
    def captures(scope: _Scope) -> list[Any]:
        return [node for node in scope.having(ast.MatchAs, "case") if node.name and not node.pattern]

    values = ast.MatchValue | ast.MatchSingleton
    names = Counter(each.name for each in captures(new))
    for name in names and names - Counter(each.name for each in captures(old)):
        if len(new.having(values)) < len(old.having(values)) or name in new.around or name.isupper():
            message = f"`{name}` in a `case` would match every value and assign it, and compare nothing"
            hint = f"Use a dotted name, or a guard: `case value if value == {name}:`."
            yield Fault("capture", name, message, hint, [n.lineno for n in captures(new) if n.name == name])


def _generator(old: _Scope, new: _Scope) -> Iterator[Fault]:
    def declared(scope: _Scope) -> list[str]:
        return [ast.dump(x) for node in scope.nodes for x in (*node.decorator_list, node.returns) if x]

    was, now = (scope.having(ast.Yield | ast.YieldFrom, "yield") for scope in (old, new))
    if old.is_a(Function) and bool(was) != bool(now) and declared(old) == declared(new):
        message = (
            "the function would become a generator, so a call would no longer run its code"
            if now
            else "the function would lose its last `yield`, and no longer be a generator"
        )
        hint = "Check what its callers expect."
        yield Fault("generator", "", message, hint, [(now or new.nodes)[0].lineno])


def _docstring(old: _Scope, new: _Scope) -> Iterator[Fault]:
    for was, now in zip(old.nodes, new.nodes, strict=False):
        if ast.get_docstring(was) is not None and ast.get_docstring(now) is None:
            for node in now.body:
                if isinstance(node, ast.Expr) and ast.dump(node) == ast.dump(was.body[0]):
                    message = "the docstring would no longer come first, and so be none"
                    yield Fault("docstring", "", message, "Use `at: start`.", [node.lineno])
