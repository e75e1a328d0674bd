"""The undefined names and the duplicates of a Python file."""

import ast
from collections import Counter
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from imagepatch.rewrite.syntax.names import (
    Definition,
    Function,
    bound_in,
    imported_by,
    last_name,
    parts_of,
    read_in,
)

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
# Decorators under which one name is defined several times on purpose.
_REDEFINING = {"overload", "setter", "getter", "deleter", "register", "dispatch"}
# The image's Python may be newer than the one that runs this.
_NEWER_BUILTINS = {"PythonFinalizationError", "ImportCycleError"}


class Fault(NamedTuple):
    kind: str
    name: str
    message: str
    hint: str
    lines: list[int]
    scope: str = ""

    @property
    def key(self) -> str:
        """Recipes hold this in `allow`, so it must stay the same for a given fault."""
        return " ".join(filter(None, (self.kind, self.name, self.scope and f"in {self.scope}")))


def blocks_of(node: Any) -> list[Any]:
    """The statements, handlers and cases right within it."""
    return [each for name in _BLOCKS for each in getattr(node, name, ())]


def definitions_in(owner: Any, prefix: str = "") -> Iterator[tuple[str, Definition]]:
    """The functions and classes at any depth, by dotted name, from the outside in."""
    stack = [owner]
    while stack:
        node = stack.pop()
        if isinstance(node, Definition) and node is not owner:
            yield prefix + node.name, node
            yield from definitions_in(node, f"{prefix}{node.name}.")
        else:
            stack += reversed(blocks_of(node))


@dataclass
class Names:
    """Each name with the lines that use it."""

    undefined: dict[str, list[int]] = field(default_factory=dict)
    typing_only: dict[str, list[int]] = field(default_factory=dict)
    """Used at run time, but bound only under `if TYPE_CHECKING`."""
    starred: dict[str, list[int]] = field(default_factory=dict)
    """Undefined unless an `import *` provides them."""


def with_fields(node: Any, **fields: Any) -> Any:
    """A shallow copy. `copy.copy` cannot make one of a statement whose parsing is put off."""
    twin = ast.AST.__new__(type(node))
    vars(twin).update(vars(node), **fields)
    return twin


def unbound_names(tree: ast.Module, path: str, builtins: Set[str]) -> Names:
    from pyflakes import checker, messages  # 30 ms, which a run that edits nothing is spared

    class Checker(checker.Checker):
        def addBinding(self, node: Any, value: Any) -> None:
            if value.name == "__all__":  # at `+=`, pyflakes expects `names` however it was bound
                vars(value).setdefault("names", [])
            super().addBinding(node, value)

    hidden: set[str] = set()

    def without_typing_blocks(node: Any) -> Any:
        blocks = {name: block for name in _BLOCKS if (block := getattr(node, name, None))}
        if isinstance(node, ast.If) and last_name(node.test) == "TYPE_CHECKING":
            hidden.update(bound_in(node.body))
            blocks["body"] = []
        inner = {name: list(map(without_typing_blocks, block)) for name, block in blocks.items()}
        return with_fields(node, **inner) if inner else node

    names = Names()
    known = builtins | _NEWER_BUILTINS
    found: Any = Checker(without_typing_blocks(tree), path, builtins=known).messages
    looked_up: dict[tuple[int, int], bool] | None = None
    for message in found:
        if isinstance(message, messages.ImportStarUsage):
            kind = names.starred
        elif isinstance(message, messages.UndefinedName | messages.UndefinedExport):
            kind = names.undefined
        else:
            continue
        name = str(message.message_args[0])
        if looked_up is None:
            looked_up = dict(_evaluated(tree))
            functions = (node for _, node in definitions_in(tree) if isinstance(node, Function))
            loops = [x for node in functions for x in ast.walk(node) if isinstance(x, ast.For | ast.While)]
        is_evaluated = looked_up.get((message.lineno, message.col))
        # pyflakes also reads the strings in annotations, which Python never does.
        is_quoted = is_evaluated is None and not isinstance(message, messages.UndefinedExport)
        # It also takes a name for undefined that an earlier round of a loop has bound.
        around = (node for node in loops if node.lineno <= message.lineno <= (node.end_lineno or 0))
        if (
            is_quoted
            or name in bound_in([each for loop in around for each in loop.body])
            or (name in hidden and not is_evaluated)
        ):
            continue
        kind = names.typing_only if name in hidden and kind is names.undefined else kind
        kind.setdefault(name, []).append(message.lineno)
    return names


def _evaluated(tree: ast.Module) -> Iterator[tuple[tuple[int, int], bool]]:
    """The position of each name, and whether Python looks it up when it runs the code."""
    futures = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
    postponed = any(alias.name == "annotations" for node in futures for alias in node.names)
    stack: list[tuple[Any, bool, bool]] = [(tree, False, True)]
    while stack:
        node, is_local, runs = stack.pop()
        if isinstance(node, ast.Name):
            yield (node.lineno, node.col_offset), runs
        is_local = isinstance(node, Function) or (is_local and not isinstance(node, ast.ClassDef))
        lazy = postponed or (is_local and isinstance(node, ast.AnnAssign))
        skipped = (getattr(node, "annotation", None), getattr(node, "returns", None)) if lazy else ()
        stack += [(child, is_local, runs and child not in skipped) for child in ast.iter_child_nodes(node)]


class Repeat(NamedTuple):
    """A dict key or a definition that is of no effect, because a later one replaces it."""

    name: str
    earlier: Any
    later: Any

    @property
    def words(self) -> str:
        return (
            f"the key {self.name}" if isinstance(self.later, ast.expr) else f"the definition of `{self.name}`"
        )


def repeats(tree: ast.AST) -> Iterator[Repeat]:
    nodes = [tree]
    for node in nodes:
        nodes += parts_of(node)
        if isinstance(node, ast.Dict) or hasattr(node, "body"):
            yield from repeats_among(node)


def repeats_among(holder: Any) -> Iterator[Repeat]:
    if isinstance(holder, ast.Dict):
        yield from _keys(holder)
    elif not isinstance(holder, ast.expr):
        for name in _BLOCKS:
            yield from _definitions(getattr(holder, name, []))


def _keys(node: ast.Dict) -> Iterator[Repeat]:
    seen: dict[object, ast.expr] = {}
    for key in node.keys:
        if key and not any(isinstance(each, ast.Call | ast.Await) for each in ast.walk(key)):
            identity = (key.value,) if isinstance(key, ast.Constant) else ast.dump(key)
            if identity in seen:
                yield Repeat(ast.unparse(key), seen[identity], key)
            seen[identity] = key


def _definitions(block: list[ast.stmt]) -> Iterator[Repeat]:
    """One that is used before the next, as in `_old = f`, has had its effect."""
    seen: dict[str, tuple[int, object]] = {}
    defined = [(index, node, *each) for index, node in enumerate(block) for each in _defined(node)]
    counts = Counter(name for _, _, name, _ in defined)
    for index, node, name, target in defined:
        # To see its decorators, a definition may have to be parsed.
        if counts[name] > 1 and _REDEFINING.isdisjoint(map(last_name, getattr(node, "decorator_list", ()))):
            if name in seen and seen[name][1] != target:  # the same import twice changes nothing
                earlier = seen[name][0]
                if name not in ("*", "_") and name not in read_in(block[earlier + 1 : index + 1]):
                    yield Repeat(name, block[earlier], node)
            seen[name] = index, target


def _defined(node: ast.stmt) -> Iterator[tuple[str, object]]:
    """Each name that a statement imports or defines, with what it stands for."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield from imported_by(node)
    elif isinstance(node, Definition):
        yield node.name, node
