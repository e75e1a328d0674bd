"""What statements name and do, as far as it decides whether their order can matter."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from imagepatch.rewrite.merge.statements import Statement
from imagepatch.rewrite.syntax.names import imported_by

_LEAVING = (ast.Return, ast.Raise, ast.Continue, ast.Break, ast.Assert, ast.Yield, ast.YieldFrom)


def declared(statement: Statement) -> frozenset[str]:
    """What it defines, imports or assigns, or the command-line option that it adds."""
    if statement.name:
        return frozenset([statement.name])
    match statement.tree.body if statement.tree and not statement.children else None:
        case [ast.Import() | ast.ImportFrom() as node]:
            return frozenset(name for name, _ in imported_by(node))
        case [ast.Assign(targets=targets)]:
            return frozenset(ast.unparse(x) for each in targets for x in getattr(each, "elts", [each]))
        case [ast.AnnAssign(target=target)]:
            return frozenset([ast.unparse(target)])
        case [ast.Expr(ast.Call(ast.Attribute(attr="add_argument"), [ast.Constant(str(option)), *_]))]:
            return frozenset([option])
    return frozenset()


def declared_by(statements: Iterable[Statement]) -> set[str]:
    return {name for each in statements for name in declared(each)}


def is_declaration(statement: Statement) -> bool:
    """Its place in the block means little: it binds a name, and does nothing else that shows."""
    names = declared(statement)
    if statement.name or statement.keyword == "import" or any(name.startswith("-") for name in names):
        return True
    is_local = statement.scope.keyword == "def"
    return bool(names) and not (is_local and any(isinstance(x, ast.Call) for x in _nodes([statement])))


def are_independent(these: Sequence[Statement], those: Sequence[Statement]) -> bool:
    """Whether either order comes to the same: one side only binds names, which the other does not use."""
    if not any(all(map(is_declaration, side)) for side in (these, those)):
        return False
    if any(side[0].continues for side in (these, those) if side):
        return False
    for writers, others in ((these, those), (those, these)):
        if (others and may_leave(writers)) or uses(others, written(writers)):
            return False
    return True


def may_leave(statements: Sequence[Statement], ways: tuple[type, ...] = _LEAVING) -> bool:
    return any(isinstance(node, ways) for node in _nodes(statements))


def written(statements: Sequence[Statement]) -> set[str]:
    stored = (x for x in _nodes(statements) if isinstance(getattr(x, "ctx", None), ast.Store | ast.Del))
    targets = (x.value if isinstance(x, ast.Subscript) else x for x in stored)
    return {*map(ast.unparse, targets), *declared_by(statements)}


def uses(statements: Sequence[Statement], names: set[str]) -> bool:
    """Whether they use or bind any of these names as they run. A function's body runs later."""
    code = "\n".join(
        each.key if each.keyword == "def" else each.whole_text if each.name else each.whole_key
        for each in statements
    )
    return any(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", code) for name in names)


def _nodes(statements: Sequence[Statement]) -> Iterator[ast.AST]:
    for statement in statements:
        if not statement.name:
            yield from ast.walk(statement.tree) if statement.tree else [ast.Raise()]
            yield from _nodes(statement.children)
