"""What a name refers to: the bindings that reach a statement, and the members that it overrides."""

import ast
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator

from imagepatch.rewrite.merge.moves import Version
from imagepatch.rewrite.merge.statements import Statement
from imagepatch.rewrite.syntax.names import bound_in, imported_by, parameters_of, read_in

Reader = Callable[[str], Version]


def meaning(name: str, at: Statement, file: str, read: Reader) -> Counter[str]:
    """Its bindings, counted by kind, so that one that was only reworded or moved stays the same."""
    found: dict[object, str] = {}
    package = file.partition("/")[0]
    own, *outer = (x for x in at.ancestors() if x is not at and x is x.scope)
    for scope in (own, *(x for x in outer if x.keyword != "class")):
        kind = "local " * sum(x.keyword == "def" for x in scope.ancestors())
        binders = [x for x in scope.walk() if name in x.text and name in bound(x) and _owns(scope, x, name)]
        sources = {x: path for x in binders if (path := dict(_imports(x, file)).get(name))}
        # Within its own package, what is imported may just have moved.
        found |= {
            x: "" if x.startswith(f"{package}/") and x.endswith(f"/{name}") else x for x in sources.values()
        }
        binders = [x for x in binders if x not in sources] + [scope] * (name in parameters(scope))
        for each, how in _reaching(binders, at, name) if scope is own else ((x, "") for x in binders):
            found[each] = kind + how
        if binders:
            found |= {"scope": f"{kind}scope"} if kind else {}
            break
    is_member = own.keyword == "class" and name in bound(at)
    for owner in (own, *_bases(own, file, read, set())) if is_member else ():
        hides = owner is not own and any(name in x.text and name in bound(x) for x in owner.walk(False))
        if hides or re.search(rf"self\.{name}\s*(:[^=\n]+)?=(?!=)", owner.whole_text):
            found[owner] = "attribute" if owner is own else "inherited"
    return Counter(found.values())


def named(statement: Statement) -> set[str]:
    return bound(statement) | read_in([statement.tree], deep=True) if statement.tree else {*statement.words}


def bound(statement: Statement) -> set[str]:
    return bound_in([statement.tree]) if statement.tree else {statement.name}


def parameters(statement: Statement) -> set[str]:
    return parameters_of(statement.function) if statement.function else set()


def _imports(statement: Statement, file: str) -> Iterator[tuple[str, str]]:
    """Each name, with the path of what it stands for."""
    if statement.tree and isinstance(node := statement.tree.body[0], ast.Import | ast.ImportFrom):
        up = [file, *[".."] * node.level] if isinstance(node, ast.ImportFrom) and node.level else []
        yield from ((x, posixpath.normpath(posixpath.join(*up, *y.split(".")))) for x, y in imported_by(node))


def _owns(scope: Statement, binder: Statement, name: str) -> bool:
    home = (binder.parent or binder).scope
    shared = home.parent and re.search(rf"(?m)^\s*(global|nonlocal) [\w, ]*\b{name}\b", home.whole_text)
    if shared and any(x.text.lstrip().startswith(shared[0].lstrip()) for x in home.walk(False)):
        return scope is not home and (shared[1] == "global") == (scope.parent is None)
    return scope is home


def _reaching(binders: list[Statement], at: Statement, name: str) -> Iterator[tuple[Statement, str]]:
    """Those that always run before it, and those that may have run since the last fresh value."""
    around = [*at.ancestors()]
    blocks = {
        x: {y for y in x.ancestors() if y.keyword not in ("", "with", "try") and not y.name} for x in binders
    }
    sure = [x for x in binders if x.start <= at.start and blocks[x] <= {*around}]
    fresh = (x.start for x in sure if x is not at and x.tree and name not in read_in([x.tree]))
    since = max(fresh, default=-1)
    loops = {x for x in around if x.keyword in ("for", "while") and x.start > since}
    for each in binders:
        is_aside = any(_are_branches(x, y) for x in blocks[each] for y in around)
        if each in sure or (since < each.start < at.start and not is_aside) or loops & blocks[each]:
            yield each, "" if each in sure else "perhaps"


def _are_branches(first: Statement, later: Statement) -> bool:
    clauses = first.siblings[first.index + 1 : later.index + 1]
    return first.keyword in ("if", "elif") and later in clauses and all(x.continues for x in clauses)


def _bases(child: Statement, file: str, read: Reader, seen: set[object]) -> Iterator[Statement]:
    for base in getattr(child.tree.body[0], "bases", ()) if child.tree else ():
        yield from _classes(ast.unparse(base).partition("[")[0].replace(".", "/"), file, read, seen)


def _classes(path: str, file: str, read: Reader, seen: set[object]) -> Iterator[Statement]:
    """The classes that a dotted name may stand for in a file, and their bases."""
    head, is_new = path.partition("/")[0], (path, file) not in seen
    seen.add((path, file))
    for each in (x for x in read(file).root.walk() if is_new and (head in x.text or "import *" in x.text)):
        if each.keyword == "class" and f".{each.path}".replace(".", "/").endswith(f"/{path}"):
            yield from (each, *_bases(each, file, read, seen))
        for name, source in _imports(each, file):
            module, _, last = (source.replace("*", head) + path.removeprefix(head)).rpartition("/")
            for ending in (".py", "/__init__.py") if module and name in (head, "*") else ():
                yield from _classes(last, module + ending, read, seen)
