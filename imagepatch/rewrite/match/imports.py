"""Where `import` puts its statements, and whether the module has those names already."""

import ast
from collections.abc import Iterable, Iterator

from imagepatch.rewrite.edits import AddImport
from imagepatch.rewrite.match.change import Work
from imagepatch.rewrite.match.insertion import insertion, is_future, preamble
from imagepatch.rewrite.match.pattern import read_pattern, words_in
from imagepatch.rewrite.syntax.equality import same
from imagepatch.rewrite.syntax.names import (
    Definition,
    imported_by,
    mentions,
    name_bound_by,
    nodes_in,
    read_in,
)
from imagepatch.rewrite.syntax.positions import may_hold
from imagepatch.rewrite.syntax.view import Node, Nodes, parent, slots, view

_IMPORTS = (ast.Import, ast.ImportFrom)


def add_import(edit: AddImport, tree: Node) -> Work:
    body = slots(tree)["body"]
    providers = {each: [_provider(each, name, body) for name in slots(each)["names"]] for each in _code(edit)}
    missing = tuple(statement for statement, found in providers.items() if not all(found))
    if not missing:
        return Work(done=[tuple(dict.fromkeys(old for found in providers.values() for old in found if old))])
    index = preamble(tree)
    while not is_future(missing[0]) and index < len(body) and isinstance(body[index], _IMPORTS):
        index += 1
    return Work([insertion(tree, "body", missing, index)])


def _code(edit: AddImport) -> Nodes:
    return read_pattern("import", edit.statement).readings["body"]


def _provider(statement: Node, name: Node, body: Nodes) -> Node | None:
    """The first top-level import of the name, unless the module needs it before that."""
    alias = vars(statement)["names"][slots(statement)["names"].index(name)]
    for index, old in enumerate(body):
        if not (isinstance(old, _IMPORTS) and may_hold(old, words_in(name))):
            continue
        is_kin = view(old)[:2] == view(statement)[:2] and same(slots(old)["name"], slots(statement)["name"])
        if is_kin and any(same([name], [each]) for each in slots(old)["names"]):
            return None if name_bound_by(alias) in _needed_by(body[:index]) else old
    return None


def _needed_by(code: Nodes) -> set[str]:
    """What some top-level code reads as it runs, also through the functions and classes that it has."""
    definitions = [node for node, _ in nodes_in(code) if isinstance(node, Definition)]
    classes = [each for node in definitions if isinstance(node, ast.ClassDef) for each in node.body]
    needed = read_in([*code, *classes])
    while used := [node for node in definitions if node.name in needed]:
        definitions = [node for node in definitions if node not in used]
        needed |= read_in(used, deep=True)
    return needed


def rebinding(edit: AddImport, done: list[Nodes]) -> Iterator[tuple[str, Node]]:
    """Each imported name that the module goes on to give another meaning, and where. A wrapper is none."""
    wanted = {pair for each in _code(edit) if isinstance(each, _IMPORTS) for pair in imported_by(each)}
    for name, target in sorted(wanted) if done else ():
        body = slots(parent(done[0][0]))["body"]
        # In `try: import a`, the `except ImportError: a = None` is not reached once `a` is imported.
        tried = (each.body if isinstance(each, ast.Try) else [each] for each in body)
        imports = [at for at, code in enumerate(tried) if (name, target) in _imports(code)]
        rest = body[imports[-1] + 1 :]
        for index, statement in enumerate(rest):
            users = rest[0 if isinstance(statement, Definition) else index : index + 1]
            if _binds_otherwise(statement, name, target) and name not in read_in(users):
                yield name, statement


def _imports(code: Iterable[Node]) -> set[tuple[str, str]]:
    return {pair for node in code if isinstance(node, _IMPORTS) for pair in imported_by(node)}


def _binds_otherwise(statement: Node, name: str, target: str) -> bool:
    nodes = list(ast.walk(statement)) if name != "*" and may_hold(statement, [name]) else []
    is_global = any(isinstance(node, ast.Global) and name in node.names for node in nodes)
    found = [
        each.node
        for each in mentions([statement] if nodes else [], is_global)
        if each.binds and each.name == name
    ]
    is_alike = {each for bound, each in _imports(nodes) if bound == name} == {target}
    return any(not (is_alike and isinstance(node, ast.alias)) for node in found)
