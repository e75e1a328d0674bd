"""The paths through one function, class or module: what none reaches, and what they may not have bound."""

import ast
import builtins
from collections.abc import Sequence
from typing import Any, NamedTuple

from imagepatch.rewrite.syntax.names import (
    Mention,
    bound_in,
    last_name,
    mentions_among,
    name_bound_by,
    nodes_in,
    parameters_of,
)

_JUMPS = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_EXITS = ("sys.exit", "os._exit", "os.abort")
_SWALLOWING = ("suppress", "raises", "assertRaises")


class _Bound(NamedTuple):
    surely: frozenset[str]
    maybe: frozenset[str]

    def having(self, names: set[str]) -> "_Bound":
        return _Bound(self.surely | names, self.maybe | names)

    def perhaps(self, code: Sequence[ast.AST]) -> "_Bound":
        return _Bound(self.surely, self.maybe | bound_in(code))


class Flow:
    """Following names is most of the work, and only `early_reads` needs it."""

    def __init__(self, scope: Any, follows_names: bool = False) -> None:
        self._follows_names = follows_names
        self.unreachable: list[Any] = []
        """Statements, handlers and the bodies of cases."""
        self.early_reads: list[tuple[Mention, bool]] = []
        """Each read of a name that not every path has bound, and whether some path has."""
        given = frozenset(parameters_of(scope))
        self._block(scope.body, _Bound(given, given))

    def _block(self, block: Sequence[ast.stmt], bound: _Bound | None) -> _Bound | None:
        """What is bound after it, or None if it never ends."""
        for node in block:
            if bound:
                bound = self._statement(node, bound)
            elif not isinstance(getattr(node, "value", None), ast.Yield):  # `return; yield` is an idiom
                self.unreachable.append(node)
        return bound

    def _evaluate(self, bound: _Bound, *code: Any) -> _Bound:
        if not self._follows_names:
            return bound
        nodes = list(nodes_in(list(filter(None, code))))
        bound = bound.having({n.target.id for n, _ in nodes if isinstance(n, ast.NamedExpr)})
        found = list(mentions_among(nodes))
        early = (each for each in found if not each.binds and each.name not in bound.surely)
        self.early_reads += [(each, each.name in bound.maybe) for each in early]
        return bound.having({each.name for each in found if each.binds})

    def _statement(self, node: ast.stmt, bound: _Bound) -> _Bound | None:
        match node:
            case ast.If():
                bound = self._evaluate(bound, node.test)
                return _joined(self._block(node.body, bound), self._block(node.orelse, bound))
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(node, bound)
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    bound = self._evaluate(bound, item)
                swallows = any(last_name(item.context_expr) in _SWALLOWING for item in node.items)
                return _joined(self._block(node.body, bound), bound.perhaps(node.body) if swallows else None)
            case ast.Try() | ast.TryStar():
                return self._try(node, bound)
            case ast.Match():
                return self._match(node, self._evaluate(bound, node.subject))
        bound = self._evaluate(bound, node)
        call = node.value if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) else None
        return None if isinstance(node, _JUMPS) or (call and ast.unparse(call.func) in _EXITS) else bound

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While, bound: _Bound) -> _Bound | None:
        is_while = isinstance(node, ast.While)
        head = node.test if isinstance(node, ast.While) else node.iter
        bound = self._evaluate(bound.perhaps([node] if is_while else []), head).perhaps([node])
        self._block(node.body, self._evaluate(bound, getattr(node, "target", None)))
        is_endless = is_while and isinstance(head, ast.Constant) and head.value
        breaks = any(isinstance(each, ast.Break) for each, _ in nodes_in(node.body))
        return _joined(self._block(node.orelse, None if is_endless else bound), bound if breaks else None)

    def _try(self, node: ast.Try | ast.TryStar, bound: _Bound) -> _Bound | None:
        ends = [self._block(node.orelse, self._block(node.body, bound))]
        caught: list[ast.expr] = []
        for handler in node.handlers:
            types = getattr(handler.type, "elts", [handler.type or ast.Name("BaseException")])
            if types and all(any(_catches(earlier, each) for earlier in caught) for each in types):
                self.unreachable.append(handler)
            else:
                entry = self._evaluate(bound.perhaps(node.body), handler.type)
                ends.append(self._block(handler.body, entry.having({name_bound_by(handler)})))
            caught += types
        end = _joined(*ends)
        last = self._block(node.finalbody, bound.perhaps([node]))
        return end and last and last.having(set(end.surely))

    def _match(self, node: ast.Match, bound: _Bound) -> _Bound | None:
        ends: list[_Bound | None] = []
        taken: set[str] = set()
        for case in node.cases:
            options = {ast.dump(each) for each in _alternatives(case.pattern)}
            entry = self._evaluate(self._evaluate(bound, case.pattern), case.guard)
            ends.append(self._block(case.body, None if options <= taken else entry))
            if not case.guard:
                taken |= options
                if isinstance(case.pattern, ast.MatchAs) and not case.pattern.pattern:
                    return _joined(*ends)
        return _joined(*ends, bound)


def _alternatives(pattern: ast.pattern) -> list[ast.pattern]:
    return pattern.patterns if isinstance(pattern, ast.MatchOr) else [pattern]


def _joined(*paths: _Bound | None) -> _Bound | None:
    if not (ends := [path for path in paths if path]):
        return None
    surely, maybe = zip(*ends, strict=True)
    return _Bound(frozenset.intersection(*surely), frozenset.union(*maybe))


def _catches(earlier: ast.expr, later: ast.expr) -> bool:
    """A class that is not built in is taken to derive from `Exception`."""
    wide, narrow = (getattr(builtins, ast.unparse(each), None) for each in (earlier, later))
    if not isinstance(narrow, type):
        narrow = BaseException if "Cancelled" in last_name(later) else Exception
    return ast.unparse(earlier) == ast.unparse(later) or (isinstance(wide, type) and issubclass(narrow, wide))
