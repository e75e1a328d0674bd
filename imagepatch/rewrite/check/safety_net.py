"""The safety net on a whole file, after a recipe's last edit to it."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from imagepatch.formats import Excerpt
from imagepatch.rewrite.check.faults import Fault, Names, definitions_in, repeats, rewritten, unbound_names
from imagepatch.rewrite.check.idle import why_idle
from imagepatch.rewrite.check.meaning import changed_meanings
from imagepatch.rewrite.edits import AddImport
from imagepatch.rewrite.match.pattern import QUOTING
from imagepatch.rewrite.match.work import find_work
from imagepatch.rewrite.results import Finding, RefusalError, Review
from imagepatch.rewrite.syntax.depth import compiling, deep_code
from imagepatch.rewrite.syntax.document import HOST, Document, describe, read
from imagepatch.rewrite.syntax.equality import same
from imagepatch.rewrite.syntax.names import Function
from imagepatch.rewrite.syntax.reuse import shared_ends
from imagepatch.rewrite.syntax.source import LINE_BREAK

_GLOBAL = re.compile(r"(^|[:;])\s*global[\s\\]")
_NONE = ast.Constant(None, lineno=1, col_offset=0)


def same_tree(a: bytes, b: bytes) -> bool:
    """Whether two files are the same Python, whatever their layout and comments."""
    try:
        return a == b or same([read(a).tree], [read(b).tree])
    except (SyntaxError, RefusalError):
        return False


def review(before: bytes | None, after: bytes, path: str, edits: Sequence[object] = ()) -> Review:
    """The file must compile, have no fault that it did not have before, and keep what `edits` import."""
    try:
        old = read(before or b"")
    except (SyntaxError, RefusalError):
        old = read(b"")
    try:
        new = read(after)
        with compiling():
            try:
                tree = _what_matters(old, new)[1] if old.is_known_to_compile else new.tree
                compile(tree, path, "exec", dont_inherit=True)
            except RecursionError:  # the compiler takes deeper code as text than as a tree
                compile(new.source.readable, path, "exec", dont_inherit=True)
    except SyntaxError as error:
        return Review((_does_not_compile(error, after),))
    except RefusalError as refusal:
        return Review(not_run=(f"compiling, undefined names and duplicates: {refusal.finding.message}",))
    new.is_known_to_compile = True
    not_run = []
    for line in new.source.newer_lines[:1]:
        not_run.append(
            f"compiling and undefined names, for syntax newer than {HOST} (first on line {line}):"
            " libcst parsed it, and the rest of the file was checked"
        )
    try:
        with deep_code():
            findings = (*_findings(old, new, path, not_run), *_idle_imports(edits, new))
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


def _findings(old: Document, new: Document, path: str, not_run: list[str]) -> Iterator[Finding]:
    old_tree, new_tree = _what_matters(old, new)
    faults = list(_new_faults(old, new, old_tree, new_tree, path, not_run))
    faults += changed_meanings(old, new, old_tree, new_tree) if old.content else ()
    for fault in {fault.key: fault for fault in faults}.values():
        yield Finding(fault.message, fault.hint, _excerpts(new.source.text, fault.lines), fault.key)


def _idle_imports(edits: Sequence[object], new: Document) -> Iterator[Finding]:
    """Judged last, because a later edit may remove what stands in an import's way."""
    for edit in edits:
        if isinstance(edit, AddImport) and (finding := why_idle(edit, find_work(edit, new.tree).done)):
            yield finding


def _new_faults(
    old: Document, new: Document, old_tree: ast.Module, new_tree: ast.Module, path: str, not_run: list[str]
) -> Iterator[Fault]:
    def names_of(document: Document, tree: ast.Module) -> Names:
        return unbound_names(tree, path, document.source.type_names)

    def in_each_scope(kind: str, name: str, message: str, hint: str, lines: list[int]) -> Iterator[Fault]:
        for scope, numbers in groupby(sorted(lines), lambda line: _scope_at(new_tree, line)):
            yield Fault(kind, name, message, hint, list(numbers), scope)

    now = names_of(new, new_tree)
    if now != Names():
        was = names_of(old, old_tree)
        known = was.undefined.keys() | was.typing_only.keys()
        for name, lines in now.undefined.items():
            if name not in known:
                hint = f"Add an `import` edit, or change its uses too. If it is meant as text: {QUOTING}"
                yield from in_each_scope("undefined", name, f"`{name}` would be undefined", hint, lines)
        for name, lines in now.typing_only.items():
            if len(lines) > len(was.typing_only.get(name, ())) and name not in was.undefined:
                message = (
                    f"`{name}` would be undefined at run time: it is bound only under `if TYPE_CHECKING`"
                )
                yield from in_each_scope("undefined", name, message, "Add an `import` edit.", lines)
        if unsure := sorted(now.starred.keys() - was.starred.keys()):
            not_run.append(f"undefined names: only an `import *` could provide {', '.join(unsure[:10])}")
    if repeated := list(repeats(new_tree)):
        added = Counter(each.words for each in repeated) - Counter(each.words for each in repeats(old_tree))
        for each in (each for each in repeated if each.words in added):
            hint = "Replace the one that is there, or add `fixed_when` if upstream has added it."
            lines = [each.earlier.lineno, each.later.lineno]
            scope = _scope_at(new_tree, each.later.lineno, each.later)
            yield Fault("repeated", each.name, f"the result has {each.words} twice", hint, lines, scope)


def _scope_at(tree: ast.Module, line: int, itself: ast.AST | None = None) -> str:
    around = [
        name
        for name, node in definitions_in(tree)
        if node.lineno <= line <= (node.end_lineno or 0) and (node.lineno, type(node)) != (line, type(itself))
    ]
    return around[-1] if around else ""


@lru_cache(maxsize=1)
def _what_matters(old: Document, new: Document) -> tuple[ast.Module, ast.Module]:
    """Both trees, with mere names for the definitions that the change cannot bear on.

    If every changed line lies within one function, then only `global` lets it reach another.
    """
    old_lines, new_lines = LINE_BREAK.split(old.source.readable), LINE_BREAK.split(new.source.readable)
    head, tail = shared_ends(old_lines, new_lines)
    pruned = [
        _pruned(old.tree, old_lines, head, tail),
        _pruned(new.tree, new_lines, head, tail),
    ]
    return (pruned[0], pruned[1]) if pruned[0] and pruned[1] else (old.tree, new.tree)


def _pruned(tree: ast.Module, lines: list[str], head: int, tail: int) -> ast.Module | None:
    """None unless the lines between the first `head` and the last `tail` lie within one function."""
    globals_at = [
        number for number, line in enumerate(lines, start=1) if "global" in line and _GLOBAL.search(line)
    ]
    holders: list[Function] = []
    blocks: list[Any] = [tree, *(node for node in tree.body if isinstance(node, ast.ClassDef))]
    names = [[node for node in block.body if isinstance(node, Function)] for block in blocks]
    counts = [Counter(node.name for node in each) for each in names]
    twins = {
        node.lineno
        for each, count in zip(names, counts, strict=True)
        for node in each
        if count[node.name] > 1
    }

    def emptied(node: Any) -> Any:
        if not isinstance(node, Function | ast.ClassDef):
            return node
        first, last = node.lineno, node.end_lineno or 0
        within_holder = holders and holders[0].lineno < first <= (holders[0].end_lineno or 0)
        if within_holder or any(first <= number <= last for number in globals_at):
            return node
        if not first <= head <= len(lines) - tail <= last:
            if first in twins:  # one of them replaces the other
                return node
            return ast.copy_location(
                ast.Assign([ast.copy_location(ast.Name(node.name, ast.Store()), node)], _NONE), node
            )
        if isinstance(node, Function):
            holders.append(node)
        return node

    result: ast.Module = rewritten(tree, emptied)
    return result if holders else None
