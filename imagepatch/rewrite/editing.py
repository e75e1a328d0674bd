"""Applies one edit to one file, and trusts the result only after checking it."""

from collections import Counter
from collections.abc import Sequence

from imagepatch.formats import Outcome
from imagepatch.rewrite.check.assertions import validate_assertion
from imagepatch.rewrite.check.drift import UPDATE, excerpts, located, missing_scope, not_found, places
from imagepatch.rewrite.document import Document, collector_paused, deep_code, describe, read, read_or_refuse
from imagepatch.rewrite.edits import (
    AddImport,
    Assertion,
    Codemod,
    Delete,
    Insert,
    Replace,
    ReplaceText,
    SourceEdit,
    StructuralEdit,
)
from imagepatch.rewrite.lexer import Span
from imagepatch.rewrite.nodes import Node, same
from imagepatch.rewrite.printer import Printer
from imagepatch.rewrite.rebuild import Rebuilder, Work
from imagepatch.rewrite.results import EditResult, Finding, RefusalError
from imagepatch.rewrite.source import Source
from imagepatch.rewrite.structural import check_edit, find_work, sought

_CHECK_THE_CODE = "Check that the new code can stand in that place, or take in more of the code around it."


def validate(edit: SourceEdit | Assertion) -> None:
    """Raise EditError for an edit that could not work on any file. Never runs a codemod."""
    if isinstance(edit, Assertion):
        validate_assertion(edit)
    elif isinstance(edit, Codemod):
        from imagepatch.rewrite.codemods.user import check_codemod

        check_codemod(edit)
    elif isinstance(edit, ReplaceText):
        from imagepatch.rewrite.text import check_text

        check_text(edit)
    else:
        check_edit(edit)


def apply_edit(edit: SourceEdit, source: bytes, path: str) -> EditResult:
    if isinstance(edit, Codemod):
        from imagepatch.rewrite.codemods.user import run_codemod

        return run_codemod(edit, source, path)
    if isinstance(edit, ReplaceText):
        from imagepatch.rewrite.text import replace_text

        return replace_text(edit, source, path)
    check_edit(edit)
    try:
        with collector_paused():
            return _apply(edit, read_or_refuse(source, path), path)
    except RefusalError as refusal:
        return EditResult(Outcome.REJECTED, source, finding=refusal.finding)


def _apply(edit: StructuralEdit, document: Document, path: str) -> EditResult:
    def result(outcome: Outcome, found: Sequence[Span], finding: Finding | None = None) -> EditResult:
        return EditResult(outcome, document.content, _lines(document, found), finding)

    with deep_code():
        work = find_work(edit, document)
        todo = [span for span, _ in work.todo]
        if not todo and len(work.done) == (1 if isinstance(edit, AddImport) else edit.count):
            return result(Outcome.PRESENT, work.done)
        if not isinstance(edit, AddImport):
            if not todo:
                return result(Outcome.DRIFTED, (), _drift(edit, document, path, work.done))
            if edit.count not in ("all", len(todo)):
                return result(Outcome.MISMATCH, todo, _mismatch(edit, document, path, work))
        intended = _intended(document, work)
        deleted = [node for _, splice in work.todo for node in splice.match.nodes if isinstance(edit, Delete)]
        text = Printer(intended, document.indent_unit, tuple(deleted)).print()
    output = _confirmed(document.encode(text), intended, document, todo)
    if not deleted:
        _check_comments(document.source, output.source)
    _check_second_pass(edit, output)
    if output.content == document.content:
        return result(Outcome.PRESENT, todo)
    return EditResult(Outcome.APPLIED, output.content, _lines(document, todo))


def _lines(document: Document, found: Sequence[Span]) -> tuple[int, ...]:
    return tuple(sorted(document.source.line_number(start) for start, _ in found))


def _intended(document: Document, work: Work) -> Node:
    return Rebuilder([splice for _, splice in work.todo]).rebuild(document.tree)


def _confirmed(content: bytes, intended: Node, document: Document, todo: Sequence[Span]) -> Document:
    """The tree was built from nodes and the text from bytes. The parser must find that they agree."""
    shown = excerpts(document.source, "at", todo[:3])
    try:
        output = read(content)
    except SyntaxError as error:
        wrote = (error.text or "").strip()[:200]
        message = f"the result is not valid Python: {describe(error)}" + (f": `{wrote}`" if wrote else "")
        raise RefusalError(message, _CHECK_THE_CODE, shown) from error
    with deep_code():
        if not same([output.tree], [intended]):
            raise RefusalError(
                "Python would read the result as other code than was asked for", _CHECK_THE_CODE, shown
            )
    return output


def _check_comments(before: Source, after: Source) -> None:
    """The tree has no comments, so it cannot vouch for them. Two may come to share a line."""
    written = Counter(after.text[start:end].rstrip() for start, end in after.lexed.comments)
    for start, end in before.lexed.comments:
        comment = before.text[start:end].rstrip()
        if written[comment]:
            written[comment] -= 1
        elif not any(comment in other and comment != other for other in written):
            raise RefusalError(
                "the edit would lose a comment",
                "Take in less of the code around the change, or use a `patch` edit.",
                excerpts(before, "at", [(start, end)]),
            )


def _check_second_pass(edit: StructuralEdit, output: Document) -> None:
    with deep_code():
        again = find_work(edit, output)
        if again.todo and not same([_intended(output, again)], [output.tree]):
            raise RefusalError(
                "the edit, run on its own output, would change it again",
                "Make the pattern tell old code from new: spell out a hole, or add the code around it.",
                excerpts(output.source, "again", [span for span, _ in again.todo]),
            )


def _drift(edit: Replace | Delete | Insert, document: Document, path: str, done: list[Span]) -> Finding:
    pattern = sought(edit)
    if finding := missing_scope(document.tree, edit.where, path, pattern):
        return finding
    if pattern is None or (done and isinstance(edit, Insert)):
        message = f"the code to insert already stands in {places(len(done))} {located(edit.where, path)}"
        return Finding(
            f"{message}, and `count` is {edit.count}", UPDATE, excerpts(document.source, "done", done)
        )
    finding = not_found(document.tree, edit.where, path, pattern)
    if not done:
        return finding
    hint = f"The new form is in {places(len(done))}, but `count` is {edit.count}, so that proves no fix. "
    near = finding.excerpts if "It occurs, but" not in finding.hint else ()
    shown = excerpts(document.source, "done", done[:5])
    near = tuple(each for each in near if each.line not in {other.line for other in shown})
    return Finding(finding.message, hint + UPDATE, near + shown)


def _mismatch(edit: Replace | Delete | Insert, document: Document, path: str, work: Work) -> Finding:
    todo, pattern = [span for span, _ in work.todo], sought(edit)
    subject = f"{pattern} is in" if pattern else "the code would go in"
    message = f"{subject} {places(len(todo))} {located(edit.where, path)}, but `count` is {edit.count}"
    hint = f"Set `count: {len(todo)}` if that is right"
    hint += (
        ", or narrow the edit with `in` or `inside`."
        if len(todo) > int(edit.count)
        else ", or update the pattern."
    )
    shown = tuple(document.source.excerpt("found", *span, most_lines=3) for span in todo[:100])
    return Finding(message, hint, shown + excerpts(document.source, "done", work.done[:5]))
