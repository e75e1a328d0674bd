"""The safety net on a whole file, after a recipe's last edit to it."""

import ast
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from imagepatch.formats import Excerpt
from imagepatch.rewrite.check.faults import Function, Names, duplicates, rewritten, unbound_names
from imagepatch.rewrite.match.pattern import QUOTING
from imagepatch.rewrite.results import Finding, RefusalError, Review
from imagepatch.rewrite.syntax.depth import compiling, deep_code
from imagepatch.rewrite.syntax.document import HOST, Document, describe, read
from imagepatch.rewrite.syntax.equality import same
from imagepatch.rewrite.syntax.source import LINE_BREAK

_GLOBAL = re.compile(r"(^|[:;])\s*global[\s\\]")
_NONE = ast.Constant(None)


def same_tree(a: bytes, b: bytes) -> bool:
    """Whether two files are the same Python, whatever their layout and comments."""
    try:
        return a == b or same([read(a).tree], [read(b).tree])
    except (SyntaxError, RefusalError):
        return False


def review(before: bytes | None, after: bytes, path: str) -> Review:
    """The file must compile, and have no undefined name or duplicate that it did not have before."""
    try:
        new = read(after)
        with compiling():
            try:
                compile(new.tree, path, "exec", dont_inherit=True)
            except RecursionError:  # the compiler takes deeper code as text than as a tree
                compile(new.source.readable, path, "exec", dont_inherit=True)
    except SyntaxError as error:
        return Review((_does_not_compile(error, after),))
    except RefusalError as refusal:
        return Review(not_run=(f"compiling, undefined names and duplicates: {refusal.finding.message}",))
    not_run = []
    for line in new.source.newer_lines[:1]:
        not_run.append(
            f"compiling and undefined names, for syntax newer than {HOST} (first on line {line}):"
            " libcst parsed it, and the rest of the file was checked"
        )
    try:
        old = read(before or b"")
    except (SyntaxError, RefusalError):
        old = read(b"")
    try:
        with deep_code():
            findings = tuple(_new_faults(old, new, path, not_run))
    except RefusalError as refusal:
        return Review(not_run=(*not_run, f"undefined names and duplicates: {refusal.finding.message}"))
    return Review(findings, tuple(not_run))


def _does_not_compile(error: SyntaxError, content: bytes) -> Finding:
    hint = "Change the edits so that the result is valid Python."
    if "keyword argument repeated" in str(error.msg):
        hint = "The call has that keyword already: replace its value, or narrow the edit to the other calls."
    shown = _excerpts(content.decode(errors="replace"), [error.lineno] if error.lineno else [])
    return Finding(f"the result does not compile: {describe(error)}", hint, shown)


def _excerpts(text: str, numbers: list[int]) -> tuple[Excerpt, ...]:
    lines = LINE_BREAK.split(text)
    return tuple(
        Excerpt("result", n, lines[n - 1][:200]) for n in sorted(set(numbers))[:5] if n <= len(lines)
    )


def _new_faults(old: Document, new: Document, path: str, not_run: list[str]) -> Iterator[Finding]:
    def names_of(document: Document, tree: ast.Module) -> Names:
        return unbound_names(tree, path, document.source.type_names)

    old_tree, new_tree = _what_matters(old, new)
    text = new.source.text
    now = names_of(new, new_tree)
    if now != Names():
        was = names_of(old, old_tree)
        known = was.undefined.keys() | was.typing_only.keys()
        for name, lines in now.undefined.items():
            if name not in known:
                hint = f"Add an `import` edit, or change its uses too. If it is meant as text: {QUOTING}"
                yield Finding(f"`{name}` would be undefined", hint, _excerpts(text, lines))
        for name, lines in now.typing_only.items():
            if len(lines) > len(was.typing_only.get(name, ())) and name not in was.undefined:
                message = (
                    f"`{name}` would be undefined at run time: it is bound only under `if TYPE_CHECKING`"
                )
                yield Finding(message, "Add an `import` edit.", _excerpts(text, lines))
        if unsure := sorted(now.starred.keys() - was.starred.keys()):
            not_run.append(f"undefined names: only an `import *` could provide {', '.join(unsure[:10])}")
    if repeated := duplicates(new_tree):
        earlier = duplicates(old_tree)
        for words, lines in repeated.items():
            if len(lines) > len(earlier.get(words, ())):
                hint = "Replace the one that is there, or add `fixed_when` if upstream has added it."
                yield Finding(f"the result has {words} twice", hint, _excerpts(text, lines))


def _what_matters(old: Document, new: Document) -> tuple[ast.Module, ast.Module]:
    """Both trees, with mere names for the definitions that the change cannot bear on.

    If every changed line lies within one function, then only `global` lets it reach another.
    """
    old_lines, new_lines = LINE_BREAK.split(old.source.readable), LINE_BREAK.split(new.source.readable)
    head = _shared_start(old_lines, new_lines)
    tail = _shared_start(old_lines[head:][::-1], new_lines[head:][::-1])
    pruned = [
        _pruned(old.tree, old_lines, head, tail),
        _pruned(new.tree, new_lines, head, tail),
    ]
    return (pruned[0], pruned[1]) if pruned[0] and pruned[1] else (old.tree, new.tree)


def _shared_start(these: list[str], those: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, these, those)))


def _pruned(tree: ast.Module, lines: list[str], head: int, tail: int) -> ast.Module | None:
    """None unless the lines between the first `head` and the last `tail` lie within one function."""
    globals_at = [
        number for number, line in enumerate(lines, start=1) if "global" in line and _GLOBAL.search(line)
    ]
    holders: list[Function] = []

    def emptied(node: Any) -> Any:
        if not isinstance(node, Function | ast.ClassDef):
            return node
        first, last = node.lineno, node.end_lineno or 0
        within_holder = holders and holders[0].lineno < first <= (holders[0].end_lineno or 0)
        if within_holder or any(first <= number <= last for number in globals_at):
            return node
        if not first <= head <= len(lines) - tail <= last:
            return ast.copy_location(
                ast.Assign([ast.copy_location(ast.Name(node.name, ast.Store()), node)], _NONE), node
            )
        if isinstance(node, Function):
            holders.append(node)
        return node

    result: ast.Module = rewritten(tree, emptied)
    return result if holders else None
