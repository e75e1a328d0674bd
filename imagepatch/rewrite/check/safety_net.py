"""The safety net on a whole file, after a recipe's last edit to it."""

import ast
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby

from imagepatch.formats import Excerpt
from imagepatch.rewrite.check.faults import Fault, Names, definitions_in, repeats, unbound_names
from imagepatch.rewrite.check.idle import why_idle
from imagepatch.rewrite.check.meaning import changed_meanings
from imagepatch.rewrite.check.related import Trees, code_to_clear, code_to_judge
from imagepatch.rewrite.edits import AddImport
from imagepatch.rewrite.match.pattern import QUOTING
from imagepatch.rewrite.match.work import find_work
from imagepatch.rewrite.memory import remembered
from imagepatch.rewrite.results import Finding, RefusalError, Review
from imagepatch.rewrite.syntax.depth import compiling, deep_code
from imagepatch.rewrite.syntax.document import HOST, Document, describe, read
from imagepatch.rewrite.syntax.equality import same
from imagepatch.rewrite.syntax.source import LINE_BREAK


@remembered
def same_tree(a: bytes, b: bytes) -> bool:
    """Whether two files are the same Python, whatever their layout and comments."""
    try:
        return a == b or same([read(a).tree], [read(b).tree])
    except (SyntaxError, RefusalError):
        return False


def review(before: bytes | None, after: bytes, path: str, edits: Sequence[object] = ()) -> Review:
    """The file must compile, have no fault that it did not have before, and keep what `edits` import."""
    imports = tuple(edit for edit in edits if isinstance(edit, AddImport))
    return _reviewed(before, after, posixpath.basename(path), imports)


@remembered
def _reviewed(before: bytes | None, after: bytes, path: str, imports: tuple[AddImport, ...]) -> Review:
    try:
        old = read(before or b"")
    except (SyntaxError, RefusalError):
        old = read(b"")
    try:
        new = read(after)
        _compile(old, new, path)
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
            findings = (*_findings(old, new, path, not_run), *_idle_imports(imports, new))
    except RefusalError as refusal:
        return Review(not_run=(*not_run, f"undefined names and duplicates: {refusal.finding.message}"))
    return Review(findings, tuple(not_run))


def _compile(old: Document, new: Document, path: str) -> None:
    """A whole file is compiled as text, which is quicker than as a tree and may be deeper."""
    with compiling():
        with suppress(SyntaxError, ValueError, RecursionError):
            if old.is_known_to_compile and (part := code_to_clear(old, new).new) is not new.tree:
                compile(part, path, "exec", dont_inherit=True)
                return
        compile(new.source.readable, path, "exec", dont_inherit=True)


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
    trees = code_to_clear(old, new)
    if trees.new is not new.tree:
        is_bound = unbound_names(trees.new, path, trees.unrelated) == Names()
        if is_bound and not any(chain(repeats(trees.new), changed_meanings(old, new, trees.old, trees.new))):
            return
        trees = code_to_judge(old, new)
    faults = list(_new_faults(old, new, trees, path, not_run))
    faults += changed_meanings(old, new, trees.old, trees.new) if old.content else ()
    for fault in {fault.key: fault for fault in faults}.values():
        yield Finding(fault.message, fault.hint, _excerpts(new.source.text, fault.lines), fault.key)


def _idle_imports(edits: Sequence[AddImport], new: Document) -> Iterator[Finding]:
    """Judged last, because a later edit may remove what stands in an import's way."""
    for edit in edits:
        if finding := why_idle(edit, find_work(edit, new.tree).done):
            yield finding


def _new_faults(old: Document, new: Document, trees: Trees, path: str, not_run: list[str]) -> Iterator[Fault]:
    old_tree, new_tree, unrelated = trees

    def names_of(document: Document, tree: ast.Module) -> Names:
        return unbound_names(tree, path, document.source.type_names | unrelated)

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
