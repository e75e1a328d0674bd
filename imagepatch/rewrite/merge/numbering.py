"""Numbers that both sides may give out: a parameter's or a field's position, and an enum member's value."""

import ast
import re
from collections.abc import Iterable, Iterator
from itertools import combinations

from imagepatch.rewrite.merge.moves import Version
from imagepatch.rewrite.merge.statements import Statement
from imagepatch.rewrite.syntax.names import last_name, positional_parameters


def displaced(side: Statement, merged: Statement) -> tuple[int, str] | None:
    """The first parameter or field to which the merge gives another position, with the one that it had."""
    now = _positional(merged)
    return next(((at, x) for at, x in enumerate(_positional(side)) if x in now and now.index(x) != at), None)


def callee_name(definition: Statement) -> str:
    return (definition.parent or definition).scope.name if definition.name == "__init__" else definition.name


def calls_reaching(position: int, name: str, files: Iterable[Version]) -> set[tuple[str, ...]]:
    """The positional arguments of each call that may have one at this position."""
    found = set()
    for each in (x for file in files if name in file.text for x in file.root.walk() if "(" in x.text):
        is_within = any(x.keyword == "class" and name in x.text for x in each.ancestors())
        names = {name, "cls", "__init__"} if is_within else {name}
        for node in each.nodes() if any(x in each.text for x in names) else ():
            args = node.args if isinstance(node, ast.Call) and last_name(node) in names else []
            if len(args) > position or any(isinstance(x, ast.Starred) for x in args):
                found.add(tuple(map(ast.unparse, args)))
    return found


def aliases(enum: Statement) -> set[tuple[str, str]]:
    """The pairs of its members that have one value."""
    values: dict[str, str] = {}
    last = 0
    for node in _heads(enum.children) if re.search(r"(Enum|Flag)\b", enum.key) else ():
        if isinstance(node, ast.Assign):
            value = ast.unparse(node.value)
            if isinstance(node.value, ast.Call) and last_name(node.value) == "auto":
                value = str(1 << last.bit_length() if "Flag" in enum.key else last + 1)
            last = max(last, int(value)) if value.isdecimal() else last
            values[ast.unparse(node.targets[0])] = value
    return {(a, b) for a, b in combinations(sorted(values), 2) if values[a] == values[b]}


def _positional(definition: Statement) -> list[str]:
    if definition.function:
        return positional_parameters(definition.function)
    if any(each.name == "__init__" for each in definition.children):
        return []
    fields = (x for x in _heads(definition.children) if isinstance(x, ast.AnnAssign))
    return [ast.unparse(x.target) for x in fields if "ClassVar" not in ast.unparse(x.annotation)]


def _heads(statements: Iterable[Statement]) -> Iterator[ast.stmt]:
    return (each.tree.body[0] for each in statements if each.tree)
