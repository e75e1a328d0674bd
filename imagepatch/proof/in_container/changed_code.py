"""Which code must run for an edit to have run. The image's Python decides, as it knows the image's syntax."""

from __future__ import annotations

import ast
import os
import re
import site
import sys
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

OPERATORS = (ast.expr_context, ast.operator, ast.boolop, ast.cmpop, ast.unaryop)
# The compiler takes these apart or keeps them as text, so no call can be put inside.
OPAQUE_FIELDS = ("annotation", "returns", "pattern", "type_params")
OPAQUE_NODES = ("JoinedStr", "TemplateStr", "TypeAlias")
CLAUSES = ("FunctionDef", "AsyncFunctionDef", "ExceptHandler", "match_case")
NEAR = 30
"""How far to look for a changed node's counterpart. One that is not found counts as wholly new."""
COMPILERS = re.compile(
    r"(?<![a-z])(n?jit|compile|script|kernel|(gu)?vectorize|prim_func|cfunc|stencil)(?![a-z])"
)


class Node:
    """Syntax without layout or docstrings. Each block gains an End, for a deletion of its last statement."""

    def __init__(self, tree: Any, parent: Node | None, is_opaque: bool, shapes: dict[Any, int]) -> None:
        self.tree, self.parent, self.kind = tree, parent, type(tree).__name__
        self.is_statement = isinstance(tree, ast.stmt)
        self.takes_mark = self.is_statement or (
            isinstance(tree, ast.expr)
            and not (is_opaque or self.kind in ("Starred", "Slice"))
            and isinstance(getattr(tree, "ctx", ast.Load()), ast.Load)
        )
        self.label: list[Any] = [self.kind]
        self.fields: dict[str, list[Node]] = {}
        for name, value in ast.iter_fields(tree):
            items = value if isinstance(value, list) else [value]
            inner = is_opaque or name in OPAQUE_FIELDS or self.kind in OPAQUE_NODES
            children = self.fields[name] = []
            for index, item in enumerate(items):
                if isinstance(item, OPERATORS):
                    self.label.append(type(item))
                elif item is None and items is value:  # a `**` in a dict, or a parameter with no default
                    self.label.append((name, index))
                elif not isinstance(item, ast.AST):
                    self.label += [(name, repr(item))] * (item is not None and name != "kind")
                elif not (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant)):
                    children.append(Node(item, self, inner, shapes))
            if items and isinstance(items[-1], ast.stmt):
                children.append(Node(End(items[-1]), self, False, shapes))
        self.children = [child for children in self.fields.values() for child in children]
        shape = (*self.label, *(tuple(child.shape for child in each) for each in self.fields.values()))
        self.shape: int = shapes.setdefault(shape, len(shapes))

    def walk(self) -> list[Node]:
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes

    def upward(self) -> list[Node]:
        return [self, *(self.parent.upward() if self.parent else ())]

    def entry(self) -> list[Node]:
        """The first code of a body that does not run where it is written."""
        if self.kind in (*CLAUSES, "Lambda"):
            return [node for node in self.fields["body"][:1] if node.kind != "End"]
        found = self.fields.get("elt") or self.fields.get("key") or []
        return [node for node in found if node.takes_mark]


class End(ast.stmt):
    def __init__(self, last: ast.stmt) -> None:
        self.last = last


class Comparison:
    """`changed` is the new tree's own code, and `heirs` gives what stands for each node of the old."""

    def __init__(self, old: Node, new: Node) -> None:
        self.changed: list[Node] = []
        self.heirs: dict[Node, list[Node]] = {}
        self._pair(old, new)

    def _pair(self, old: Node, new: Node) -> None:
        self.heirs[old] = [new]
        self.changed += [new] * (old.label != new.label)
        for name, news in new.fields.items():
            olds = old.fields[name]
            matcher = SequenceMatcher(None, [n.shape for n in olds], [n.shape for n in news], autojunk=False)
            for tag, start, end, first, last in matcher.get_opcodes():
                if tag == "equal":
                    for index in range(end - start):
                        self._keep(olds[start + index], news[first + index])
                else:
                    following = [node for node in news[last : last + 1] if node.is_statement]
                    self._replace(olds[start:end], news[first:last], following or [new])

    def _keep(self, old: Node, new: Node) -> None:
        self.heirs.update((before, [after]) for before, after in zip(old.walk(), new.walk()))

    def _replace(self, olds: list[Node], news: list[Node], instead: list[Node]) -> None:
        parts = {node: {each.shape for each in node.walk()} for node in olds[:NEAR] + news[:NEAR]}
        pairs = [
            (old.label == new.label, len(parts[old] & parts[new]), -left, -right)
            for left, old in enumerate(olds[:NEAR])
            for right, new in enumerate(news[:NEAR])
            if old.kind == new.kind
        ]
        if pairs:
            left, right = (-index for index in max(pairs)[2:])
            self._replace(olds[:left], news[:right], [news[right]] if news[right].is_statement else instead)
            self._pair(olds[left], news[right])
            self._replace(olds[left + 1 :], news[right + 1 :], instead)
            return
        known = len(self.changed)
        added = [new for new in news if new.kind != "End"]
        for new in added:
            self._add(new, {old.shape: old for old in olds}, True)
        self.changed += instead if olds and not added else []
        heirs = self.changed[known:]
        for node in (each for old in olds for each in old.walk()):
            self.heirs.setdefault(node, heirs)

    def _add(self, new: Node, replaced: dict[int, Node], counts: bool) -> None:
        """New code counts wherever it can be passed by. Old code that it merely wraps does not."""
        self.changed += [new] * (counts or bool(new.entry()))
        wraps = any(child.shape in replaced for child in new.children)
        for child in new.children:
            if child.shape in replaced and "FunctionDef" not in new.kind:
                self._keep(replaced[child.shape], child)
            elif child.kind != "End" and not _is_for_type_checkers(child):
                is_arm = new.kind in ("IfExp", "BoolOp") and (wraps or child.tree.lineno != new.tree.lineno)
                self._add(child, replaced, child.is_statement or is_arm)


def _name(tree: Any) -> str:
    return _name(tree.func) if isinstance(tree, ast.Call) else getattr(tree, "attr", getattr(tree, "id", ""))


def _is_for_type_checkers(node: Node) -> bool:
    outer = node.parent
    is_guarded = outer and outer.kind == "If" and _name(outer.tree.test) == "TYPE_CHECKING"
    return bool(outer and is_guarded and node in outer.fields["body"])


def _marked(changed: Node) -> list[Node]:
    """The nearest code that can take a mark; for a signature or a clause's header, the body's start too."""
    chain = changed.upward()
    nearest = next((node for node in chain if node.takes_mark or node.kind in CLAUSES), None)
    owner = next((node for node in chain if node.is_statement or node.kind in CLAUSES), None)
    if not (nearest and owner):
        return []
    return [nearest] * nearest.takes_mark + nearest.entry() + owner.entry()


def _compiled_functions(module: Node) -> set[Node]:
    """Those that a decorator or a call hands to a compiler, going by its name."""
    trees = [node.tree for node in module.walk()]
    aliases = {tree.asname: tree.name for tree in trees if isinstance(tree, ast.alias)}

    def compiles(tree: Any) -> bool:
        return bool(COMPILERS.search(aliases.get(_name(tree), _name(tree))))

    calls = [tree for tree in trees if isinstance(tree, ast.Call) and compiles(tree)]
    handed = {argument.id for call in calls for argument in call.args[:1] if isinstance(argument, ast.Name)}
    return {
        node
        for node in module.walk()
        if "decorator_list" in node.fields
        and (node.tree.name in handed or any(map(compiles, node.tree.decorator_list)))
    }


def _can_be_passed(block: list[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _can_be_passed(last.body) or _can_be_passed(last.orelse)
    if isinstance(last, ast.Try):
        return any(map(_can_be_passed, [last.orelse or last.body, *(each.body for each in last.handlers)]))
    if isinstance(last, (ast.With, ast.AsyncWith)):
        return _can_be_passed(last.body)
    return not isinstance(last, (ast.Return, ast.Raise, ast.Break, ast.Continue))


def _describe(node: Node, compiled: set[Node]) -> dict[str, Any]:
    tree = node.tree.last if node.kind == "End" else node.tree
    is_passed = node.kind == "End" and _can_be_passed([tree])
    place = f"{type(tree).__name__} {tree.lineno}:{tree.col_offset} {tree.end_lineno}:{tree.end_col_offset}"
    is_compiled = not compiled.isdisjoint(node.upward()[1:])
    return {"place": place + " after" * is_passed, "line": tree.lineno, "is_compiled": is_compiled}


def marks_of(path: str, versions: list[list[str]]) -> list[dict[str, Any]] | str:
    """The marks in the file for one edit's sources before and after; or why they cannot be found."""
    shapes: dict[Any, int] = {}

    def read(source: bytes) -> Node:
        return Node(ast.parse(source), None, False, shapes)

    try:
        finished, nodes = read(Path(path).read_bytes()), []
        for before, after in versions:
            edited = read(after.encode("latin-1"))
            try:
                changed = Comparison(read(before.encode("latin-1")), edited).changed
            except SyntaxError:
                changed = Comparison(read(b""), edited).changed
            heirs = Comparison(edited, finished).heirs
            nodes += [mark for node in changed for heir in heirs[node] for mark in _marked(heir)]
        # Such code never runs. It is excused only where the edit has other code to be judged by.
        nodes = [node for node in nodes if not any(map(_is_for_type_checkers, node.upward()))] or nodes
        compiled = _compiled_functions(finished)
        return [_describe(node, compiled) for node in dict.fromkeys(nodes)]
    except Exception as error:
        return f"the image's Python cannot find the changed code: {error!r}"


def survey(edits: list[list[Any]], mounts: list[str]) -> dict[str, Any]:
    """Each edit's marks, and the site folders of every Python in sight that no mount will cover."""
    sys.setrecursionlimit(5000)
    prefixes = {Path(folder).parent for folder in [str(Path(sys.executable).parent), *os.get_exec_path()]}
    folders = [
        *map(Path, site.getsitepackages()),
        *(folder for prefix in prefixes for folder in prefix.glob("lib*/python3*/*-packages")),
        *(folder for path, _ in edits for folder in Path(path).parents if folder.name.endswith("-packages")),
    ]
    covered = {Path(mount).resolve() for mount in mounts}
    sites = {folder.resolve() for folder in folders if os.access(folder, os.X_OK)}
    return {
        "marks": [marks_of(path, versions) for path, versions in edits],
        "sites": sorted(str(folder) for folder in sites if covered.isdisjoint([folder, *folder.parents])),
    }
