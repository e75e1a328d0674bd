"""The names that some code reads and binds, by Python's rules of scope."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

from imagepatch.rewrite.syntax.view import Node, Part, children

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = Definition | ast.Lambda
_NAMED = Definition | ast.ExceptHandler | ast.MatchAs | ast.MatchStar


class Mention(NamedTuple):
    name: str
    binds: bool
    node: Any
    inner: frozenset[str]
    """What the comprehensions and functions around it bind, within the code that was asked about."""


def parts_of(node: Node) -> list[Any]:
    """Without contexts and operators. Much quicker than `ast.iter_child_nodes`."""
    found: list[Any] = []
    for name in node._fields:
        value = getattr(node, name, None)
        if type(value) is list:
            found += [each for each in value if hasattr(each, "_fields")] if name != "ops" else ()
        elif name not in ("ctx", "op") and hasattr(value, "_fields"):
            found.append(value)
    return found


def nodes_in(roots: Sequence[Node], deep: bool = False) -> Iterator[tuple[Any, frozenset[str]]]:
    """Each node with its `inner` names. The bodies of functions and classes only if `deep`."""
    stack = [(root, frozenset[str]()) for root in reversed(roots)]
    while stack:
        yield stack[-1]
        node, inner = stack.pop()
        if type(node) in (ast.Name, ast.Constant):
            continue
        parts = children(node) if type(node) is Part else parts_of(node)
        if isinstance(node, _COMPREHENSIONS):
            first = node.generators[0]
            rest = [first.target, *first.ifs, *(part for part in parts if part is not first)]
            own = inner | bound_in([each.target for each in node.generators])
            stack += [(part, own) for part in reversed(rest)]
            parts = [first.iter]
        elif isinstance(node, _SCOPES):
            body = _body(node)
            own = inner | locals_of(node) if deep else inner
            stack += [(part, own) for part in reversed(body) if deep]
            parts = [part for part in parts if not isinstance(part, ast.stmt) and part is not node.body]
        stack += zip(reversed(parts), repeat(inner))


def mentions(roots: Sequence[Node], deep: bool = False) -> Iterator[Mention]:
    """Without the names that are an inner scope's own."""
    return mentions_among(nodes_in(roots, deep))


def mentions_among(nodes: Iterable[tuple[Any, frozenset[str]]]) -> Iterator[Mention]:
    for node, inner in nodes:
        if type(node) is ast.Name:
            name, binds = node.id, not isinstance(node.ctx, ast.Load)
        elif isinstance(node, ast.expr):
            continue
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            name, binds = node.target.id, False
        else:
            name, binds = name_bound_by(node), True
        if name and name not in inner:
            yield Mention(name, binds, node, inner)


def name_bound_by(node: Node) -> str:
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, _NAMED):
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


def positional_parameters(function: Function) -> list[str]:
    """Those that a caller fills, in their order."""
    return [x.arg for x in (*function.args.posonlyargs, *function.args.args) if x.arg not in ("self", "cls")]


def parameters_of(scope: Node) -> set[str]:
    listed = ast.iter_child_nodes(scope.args) if isinstance(scope, Function | ast.Lambda) else ()
    return {each.arg for each in listed if isinstance(each, ast.arg)}


@lru_cache(maxsize=4)
def locals_of(scope: Node) -> set[str]:
    nodes = list(nodes_in(_body(scope)))
    declared = (node.names for node, _ in nodes if isinstance(node, (ast.Global, ast.Nonlocal)))
    bound = {each.name for each in mentions_among(nodes) if each.binds}
    return (parameters_of(scope) | bound).difference(*declared)


def last_name(node: Node) -> str:
    """Of a name or an attribute, called or not."""
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _body(scope: Any) -> list[Node]:
    return scope.body if isinstance(scope.body, list) else [scope.body]
