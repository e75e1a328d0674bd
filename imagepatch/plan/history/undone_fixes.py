"""Whether a fix outlasts what came after it, judged on the finished file. Every command asks here.

A fix is undone when the file shows the old code: at a place that the fix changed, or to one of its edits.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from imagepatch.formats import Outcome, Record, RecordedFile, RecordedRecipe, diff_of
from imagepatch.plan.history.changed_places import Fate, code_lines, fate_of_places, loses_names
from imagepatch.plan.history.recorded_fixes import content_before
from imagepatch.plan.workspace import PlannedFile
from imagepatch.recipe import Folder, PackageEdit, Patch, Remove, SetMode, Step, Write
from imagepatch.rewrite import (
    AddImport,
    Codemod,
    Delete,
    EditError,
    EditResult,
    Insert,
    Replace,
    ReplaceText,
    SourceEdit,
    apply_diff,
    apply_edit,
    apply_hunks,
)
from imagepatch.support import Files, content_at, sha256_or_none

OUTLASTS = "the fix outlasts the later recipes"


def describe_fate(fate: Fate, path: str, later: Sequence[str]) -> str:
    names = " or ".join(dict.fromkeys(later))
    if fate is Fate.REWRITTEN:
        return f"the later recipe {names} rewrote its lines in {path}; only a probe can show that it works"
    if names:
        return f"the later recipe {names} put the old code back in {path}"
    return f"{path} has the old code, whatever the record says"


def fate_of(
    steps: Sequence[Step], file: PlannedFile, now: bytes | None, *, is_asked_for: bool = True
) -> Fate:
    """`file` is as the recipe found and left it."""
    if now == file.after:
        return Fate.KEPT
    if now == file.before:
        return Fate.UNDONE
    if now is None:
        return Fate.REWRITTEN
    after, steps = file.after or b"", _on(file.file, steps)
    # An edit that a later one of its own recipe builds on finds work even in the fixed file.
    needed = (step for step in steps if _has_work(step, file, now) and not _has_work(step, file, file.after))
    fates = [Fate.REWRITTEN if _is_refined(step, file.path, after, now) else Fate.UNDONE for step in needed]
    before = file.before or b""
    for step in reversed(steps) if before else ():
        # An edit that was present changed no place, so its places are those that undoing it would change.
        if file.file in step.files and not isinstance(step.edit, Write) and not _has_work(step, file, before):
            before = next((old for old, _ in without_edit(step, replace(file, after=before))), before)
    return max([fate_of_places(file.path, before, after, now, is_asked_for=is_asked_for), *fates])


def recorded_fate(
    record: Record,
    entry: RecordedRecipe,
    file: RecordedFile,
    files: Files,
    steps: Sequence[Step],
    *,
    is_asked_for: bool = True,
) -> tuple[Fate, str]:
    """With the reason. The file must be intact, so that undoing the recorded diffs leads back to the fix."""
    steps = _on(file.file, steps)
    later = [each for each in record.versions(entry, file)[1:] if each.before != each.after]
    owners = {id(one): each for each in record.recipes() for one in each.files}
    content = now = content_at(files, file.path)
    planned = PlannedFile(file.file, file.path, None, now)
    findings = (result.finding for step in steps for result in _results(step, planned, now))
    if not (later or entry.allow) and any(each and each.key == "unreachable" for each in findings):
        return Fate.UNDONE, f"the fix is in {file.path}, but can never run"
    fate = Fate.UNDONE if any(_has_work(step, planned, now) for step in steps) else Fate.KEPT
    if later or fate is Fate.UNDONE:
        fate = Fate.UNDONE if sha256_or_none(now) == file.before else max(fate, Fate.REWRITTEN)
        # The diff of a file that is not UTF-8 text cannot be undone.
        with suppress(ValueError):
            for each in (*reversed(later), file):
                planned.after = content
                content = content_before(each, diff_of(owners[id(each)].diff, [each.path]), content, files)
            planned.before = content
            is_true = _is_made_by(steps, planned)
            fate = fate_of(steps, planned, now, is_asked_for=is_asked_for) if is_true else Fate.UNDONE
    return fate, describe_fate(fate, file.path, [owners[id(each)].name for each in later]) if fate else ""


def without_edit(step: Step, file: PlannedFile) -> list[tuple[bytes, bytes]]:
    """The file as it would be before this edit, and as it is. Empty where the edit has no opposite."""
    edit, content = step.on(file.file).edit, file.after or b""
    results = []
    if isinstance(edit, Folder | Remove | SetMode):
        return [(content, content)]
    if isinstance(edit, Write):
        return [(b"", edit.content)]
    if isinstance(edit, Patch):
        diffs = [diff for diff in edit.diffs if diff.new_path == file.file]
        if any(diff.old_path is None for diff in diffs):
            return [(b"", content)]
        results = [apply_hunks(diff.reversed(), content, file.path) for diff in diffs]
    elif not isinstance(edit, PackageEdit) and (opposite := _opposite(edit)):
        with suppress(EditError):
            results = [apply_edit(opposite, content, file.path)]
    is_undone = all(result.outcome is Outcome.APPLIED for result in results)
    return [(result.source, content) for result in results if is_undone]


def _on(name: str, steps: Sequence[Step]) -> list[Step]:
    """As they concern one file. A removal does not, where the recipe writes the file anew."""
    steps = [step.on(name) for step in steps]
    written = [at for at, step in enumerate(steps) if isinstance(step.edit, Write) and step.covers(name)]
    last = max(written, default=0)
    return [step for at, step in enumerate(steps) if at >= last or not isinstance(step.edit, Remove)]


def _opposite(edit: SourceEdit) -> SourceEdit | None:
    match edit:
        case Replace():
            return Replace(edit.replacement, edit.pattern, edit.where, edit.count)
        case ReplaceText():
            return ReplaceText(edit.new, edit.old, edit.count)
        case Insert():
            return Delete(edit.code, edit.where, edit.count)
        case AddImport():
            return Delete(edit.statement)
    return None


def _results(step: Step, file: PlannedFile, content: bytes | None) -> Iterator[EditResult]:
    edit = step.edit
    if isinstance(edit, Patch):
        diffs = (diff for diff in edit.diffs if diff.hunks and diff.path == file.file)
        yield from (apply_diff(diff, content or b"", file.path) for diff in diffs)
    elif file.file not in step.files or isinstance(edit, Codemod | Folder | SetMode | PackageEdit):
        return
    elif isinstance(edit, Remove):
        yield from [EditResult(Outcome.APPLIED, b"")] * (content is not None)
    elif not isinstance(edit, Write):
        yield apply_edit(edit, content or b"", file.path)
    elif sha256_or_none(content) in (None, edit.overwrites) and content != edit.content:
        yield EditResult(Outcome.APPLIED, edit.content)


def _has_work(step: Step, file: PlannedFile, content: bytes | None) -> bool:
    return any(
        result.outcome is Outcome.APPLIED or (result.outcome is Outcome.MISMATCH and result.lines)
        for result in _results(step, file, content)
    )


def _is_made_by(steps: Sequence[Step], file: PlannedFile) -> bool:
    """A record may call a file fixed that still needs an edit only if these edits do lead to that file."""
    if not any(_has_work(step, file, file.after) for step in steps):
        return True
    content = file.before
    for step in steps:
        for result in _results(step, file, content):
            content = result.source
    return code_lines(file.path, content or b"") == code_lines(file.path, file.after or b"") and (
        file.before != file.after
    )


def _is_refined(step: Step, path: str, after: bytes, now: bytes) -> bool:
    """A pattern may fit its own fix once that is refined, as `$X.numpy()` fits `x.cpu().float().numpy()`."""
    match step.edit:
        case Replace(old, new) | ReplaceText(old, new):
            sought, taken, brought = _names(old), _names(old), _names(new)
        case Delete(old):
            sought, taken, brought = _names(old), _names(old), []
        case Insert(code, _, anchor):
            sought, taken, brought = _names(anchor or ""), [], _names(code)
        case AddImport(code):
            sought, taken, brought = [], [], _names(code)
        case _:
            return False
    fixed, latest = (Counter(chain(*code_lines(path, each))) for each in (after, now))
    is_at_new_place = bool(sought) and all(latest[name] > fixed[name] for name in sought)
    return not is_at_new_place and not loses_names(taken, brought, fixed, latest)


def _names(pattern: str) -> list[str]:
    """Outside its holes, strings and comments."""
    return re.findall(r"\b[^\W\d]\w*", re.sub(r"""\$\w+|#.*|\w*("|').*?\1""", "", pattern))
