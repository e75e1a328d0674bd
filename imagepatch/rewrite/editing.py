"""Applies one edit to one file: `ast` finds the places, libcst rewrites them, and `ast` confirms that."""

import posixpath
from importlib import import_module

from imagepatch.formats import Outcome
from imagepatch.rewrite.check.assertions import validate_assertion
from imagepatch.rewrite.check.confirm import confirm
from imagepatch.rewrite.check.drift import why_drifted, why_mismatched
from imagepatch.rewrite.check.hygiene import check_hygiene
from imagepatch.rewrite.check.idle import why_idle, why_lines_idle
from imagepatch.rewrite.check.intended import intended_tree
from imagepatch.rewrite.codemods.user import check_codemod, run_codemod
from imagepatch.rewrite.diff.hunks import apply_hunks
from imagepatch.rewrite.diff.model import FileDiff
from imagepatch.rewrite.edits import (
    AddImport,
    Assertion,
    Codemod,
    Insert,
    ReplaceText,
    SourceEdit,
    StructuralEdit,
    among,
)
from imagepatch.rewrite.match.validation import check_edit
from imagepatch.rewrite.match.work import find_work
from imagepatch.rewrite.memory import MATCHING, remembered
from imagepatch.rewrite.results import EditResult, Finding, RefusalError
from imagepatch.rewrite.syntax.depth import deep_code
from imagepatch.rewrite.syntax.document import Document, read_or_refuse
from imagepatch.rewrite.syntax.positions import lines_of
from imagepatch.rewrite.syntax.view import Nodes
from imagepatch.rewrite.text import check_text, replace_text


def validate(edit: SourceEdit | Assertion) -> None:
    """Raise EditError for an edit that could not work on any file. Never runs a codemod."""
    if isinstance(edit, Assertion):
        validate_assertion(edit)
    elif isinstance(edit, Codemod):
        check_codemod(edit)
    elif isinstance(edit, ReplaceText):
        check_text(edit)
    else:
        check_edit(edit)


def load_codemods() -> None:
    """Import libcst ahead of need. Safe on another thread, as an edit waits for it."""
    with MATCHING:
        import_module("imagepatch.rewrite.codemods.builtin")


def apply_edit(edit: SourceEdit, source: bytes, path: str) -> EditResult:
    if isinstance(edit, Codemod):
        return run_codemod(edit, source, path)
    if isinstance(edit, ReplaceText):
        return _unless_idle(replace_text(edit, source, path), path)
    return _applied(edit, source, posixpath.basename(path))


def apply_diff(diff: FileDiff, source: bytes, path: str) -> EditResult:
    return _unless_idle(apply_hunks(diff, source, path), path)


def _unless_idle(result: EditResult, path: str) -> EditResult:
    if (
        result.done_lines
        and path.endswith(".py")
        and (finding := why_lines_idle(result.source, result.done_lines))
    ):
        return EditResult(Outcome.REJECTED, result.source, finding=finding)
    return result


@remembered
def _applied(edit: StructuralEdit, source: bytes, path: str) -> EditResult:
    check_edit(edit)
    try:
        return _apply(edit, read_or_refuse(source, path), path)
    except RefusalError as refusal:
        return EditResult(Outcome.REJECTED, source, finding=refusal.finding)


def _apply(edit: StructuralEdit, document: Document, path: str) -> EditResult:
    def unchanged(outcome: Outcome, places: list[Nodes], finding: Finding | None = None) -> EditResult:
        return EditResult(outcome, document.content, _lines(places), finding)

    with deep_code():
        work = find_work(edit, document.tree)
        if not work.todo and len(work.done) == (1 if isinstance(edit, AddImport) else edit.count):
            if finding := why_idle(edit, work.done):
                outcome = Outcome.DRIFTED if isinstance(edit, AddImport) else Outcome.REJECTED
                return unchanged(outcome, [], finding)
            return unchanged(Outcome.PRESENT, work.done)
        if not isinstance(edit, AddImport):
            if not work.todo:
                return unchanged(Outcome.DRIFTED, [], why_drifted(edit, document.tree, path, work))
            if edit.count not in ("all", len(work.todo)):
                return unchanged(Outcome.MISMATCH, work.places, why_mismatched(edit, path, work))
        if isinstance(edit, Insert) and edit.neighbours and not work.done:
            # They made no difference, so the result may be known from an attempt without them.
            alone = apply_edit(among(edit, ()), document.content, path)
            if alone.outcome is Outcome.APPLIED:
                return alone
        for change in work.todo:
            check_hygiene(change)
        intended = intended_tree(document.tree, work.todo)

    from imagepatch.rewrite.codemods.builtin import rewritten  # imports libcst, which takes 0.3 s

    content = document.encode(rewritten(edit, document, work))
    confirm(edit, work, intended, document, content)
    if content == document.content:
        return unchanged(Outcome.PRESENT, work.places)
    return EditResult(Outcome.APPLIED, content, _lines(work.places))


def _lines(places: list[Nodes]) -> tuple[int, ...]:
    return tuple(sorted(lines_of(nodes)[0] for nodes in places))
