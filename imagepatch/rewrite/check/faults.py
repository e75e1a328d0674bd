"""The undefined names and the duplicates of a Python file."""

import ast
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

Function = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
# Decorators under which one name is defined several times on purpose.
_REDEFINING = {"overload", "setter", "getter", "deleter", "register", "dispatch"}


@dataclass
class Names:
    """Each name with the lines that use it."""

    undefined: dict[str, list[int]] = field(default_factory=dict)
    typing_only: dict[str, list[int]] = field(default_factory=dict)
    """Used at run time, but bound only under `if TYPE_CHECKING`."""
    starred: dict[str, list[int]] = field(default_factory=dict)
    """Undefined unless an `import *` provides them."""


def rewritten(tree: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of a tree's statements with `change` applied from the outside in. Expressions are shared."""
    tree = change(copy.copy(tree))
    for name in _BLOCKS:
        if isinstance(block := getattr(tree, name, None), list):
            setattr(tree, name, [rewritten(statement, change) for statement in block])
    return tree


def unbound_names(tree: ast.Module, path: str, builtins: set[str]) -> Names:
    from pyflakes import checker, messages  # 30 ms, which a run that edits nothing is spared

    hidden: set[str] = set()

    def without_typing_blocks(node: Any) -> Any:
        if isinstance(node, ast.If) and _last_name(node.test) == "TYPE_CHECKING":
            for each in (inner for statement in node.body for inner in ast.walk(statement)):
                hidden.update(_bound_by(each))
            node.body = []
        return node

    names = Names()
    runtime: set[tuple[int, int]] | None = None
    found: Any = checker.Checker(rewritten(tree, without_typing_blocks), path, builtins=builtins).messages
    for message in found:
        if isinstance(message, messages.ImportStarUsage):
            kind = names.starred
        elif isinstance(message, messages.UndefinedName | messages.UndefinedLocal | messages.UndefinedExport):
            kind = names.undefined
        else:
            continue
        name = str(message.message_args[0])
        if name in hidden:
            runtime = set(_evaluated(tree)) if runtime is None else runtime
            if (message.lineno, message.col) not in runtime:
                continue
            kind = names.typing_only if kind is names.undefined else kind
        kind.setdefault(name, []).append(message.lineno)
    return names


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return [node.id]
    return [node.name] if isinstance(node, Function | ast.ClassDef) else []


def _evaluated(tree: ast.Module) -> Iterator[tuple[int, int]]:
    """The position of each name that Python looks up when it runs the code."""
    futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    postponed = any(alias.name == "annotations" for node in futures for alias in node.names)
    stack: list[tuple[Any, bool]] = [(tree, False)]
    while stack:
        node, is_local = stack.pop()
        if isinstance(node, ast.Name):
            yield node.lineno, node.col_offset
        is_local = isinstance(node, Function) or (is_local and not isinstance(node, ast.ClassDef))
        lazy = postponed or (is_local and isinstance(node, ast.AnnAssign))
        skipped = (getattr(node, "annotation", None), getattr(node, "returns", None)) if lazy else ()
        stack += [(child, is_local) for child in ast.iter_child_nodes(node) if child not in skipped]


def _last_name(node: ast.expr) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def duplicates(tree: ast.Module) -> dict[str, list[int]]:
    """Each repeated dict key and definition, in words, with the lines of the repeats."""
    found: dict[str, list[int]] = {}
    for node in ast.walk(tree):
        groups = [_keys(node)] if isinstance(node, ast.Dict) else []
        if not isinstance(node, ast.expr):
            groups += [_definitions(getattr(node, name)) for name in _BLOCKS if hasattr(node, name)]
        for group in groups:
            seen = set()
            for identity, words, line in group:
                if identity in seen:
                    found.setdefault(words(), []).append(line)
                seen.add(identity)
    return found


_Items = Iterator[tuple[object, Callable[[], str], int]]


def _keys(node: ast.Dict) -> _Items:
    for key in node.keys:
        if isinstance(key, ast.Constant):
            identity: object = (key.value,)
        elif key and not any(isinstance(each, ast.Call | ast.Await) for each in ast.walk(key)):
            identity = ast.dump(key)
        else:
            continue
        yield identity, partial(_key_in_words, key), key.lineno


def _definitions(block: list[ast.stmt]) -> _Items:
    imported = set()
    for node in block:
        for name, target in _imports(node):
            if (name, target) not in imported:  # the same import twice changes nothing
                yield name, partial("the definition of `{}`".format, name), node.lineno
            imported.add((name, target))
        if not isinstance(node, Function | ast.ClassDef) or node.name == "_":
            continue
        if _REDEFINING.isdisjoint(map(_last_name, node.decorator_list)):
            yield node.name, partial("the definition of `{}`".format, node.name), node.lineno


def _imports(node: ast.stmt) -> Iterator[tuple[str, object]]:
    """Each name that a statement imports, with what it stands for."""
    for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
        (name,) = _bound_by(alias)
        if isinstance(node, ast.Import):
            yield name, alias.name if alias.asname else name
        elif isinstance(node, ast.ImportFrom) and name != "*":
            yield name, "." * node.level + f"{node.module or ''}.{alias.name}"


def _key_in_words(key: ast.expr) -> str:
    return f"the key {ast.unparse(key)}"
