"""The names that some code reads and binds, by Python's rules of scope."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from imagepatch.rewrite.syntax.view import Node, Part, children

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Mention(NamedTuple):
    name: str
    binds: bool
    node: Any
    inner: frozenset[str]
    """What the comprehensions and functions around it bind, within the code that was asked about."""


def nodes_in(roots: Sequence[Node], deep: bool = False) -> Iterator[tuple[Any, frozenset[str]]]:
    """Each node with its `inner` names. The bodies of functions and classes only if `deep`."""
    stack = [(root, frozenset[str]()) for root in reversed(roots)]
    while stack:
        yield stack[-1]
        node, inner = stack.pop()
        parts = children(node) if isinstance(node, Part) else list(ast.iter_child_nodes(node))
        if isinstance(node, _COMPREHENSIONS):
            first = node.generators[0]
            rest = [first.target, *first.ifs, *(part for part in parts if part is not first)]
            own = inner | bound_in([each.target for each in node.generators])
            stack += [(part, own) for part in reversed(rest)]
            parts = [first.iter]
        elif isinstance(node, Definition | ast.Lambda):
            body = _body(node)
            own = inner | locals_of(node) if deep else inner
            stack += [(part, own) for part in reversed(body) if deep]
            parts = [part for part in parts if not isinstance(part, ast.stmt) and part is not node.body]
        stack += [(part, inner) for part in reversed(parts)]


def mentions(roots: Sequence[Node], deep: bool = False) -> Iterator[Mention]:
    """Without the names that are an inner scope's own."""
    for node, inner in nodes_in(roots, deep):
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            name, binds = node.target.id, False
        elif isinstance(node, ast.Name):
            name, binds = node.id, not isinstance(node.ctx, ast.Load)
        else:
            name, binds = name_bound_by(node), True
        if name and name not in inner:
            yield Mention(name, binds, node, inner)


def name_bound_by(node: Node) -> str:
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
        return node.name or ""
    return (node.rest or "") if isinstance(node, ast.MatchMapping) else ""


def imported_by(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, str]]:
    """Each name that it binds, with what that stands for."""
    for alias in node.names:
        name = name_bound_by(alias)
        if isinstance(node, ast.Import):
            yield name, alias.name if alias.asname else name
        else:
            yield name, ".".join(["." * node.level + (node.module or ""), alias.name])


def bound_in(roots: Sequence[Node], deep: bool = False) -> set[str]:
    return {each.name for each in mentions(roots, deep) if each.binds}


def read_in(roots: Sequence[Node], deep: bool = False) -> set[str]:
    return {each.name for each in mentions(roots, deep) if not each.binds}


def parameters_of(scope: Node) -> set[str]:
    listed = ast.iter_child_nodes(scope.args) if isinstance(scope, Function | ast.Lambda) else ()
    return {each.arg for each in listed if isinstance(each, ast.arg)}


def locals_of(scope: Node) -> set[str]:
    body = _body(scope)
    declared = (node.names for node, _ in nodes_in(body) if isinstance(node, ast.Global | ast.Nonlocal))
    return (parameters_of(scope) | bound_in(body)).difference(*declared)


def last_name(node: Node) -> str:
    """Of a name or an attribute, called or not."""
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _body(scope: Any) -> list[Node]:
    return scope.body if isinstance(scope.body, list) else [scope.body]
