"""Edits that may add, move or delete whole files: `patch`, `write` and `copy`."""

from collections.abc import Sequence
from dataclasses import replace

from imagepatch.formats import EditReport, Outcome
from imagepatch.plan.edit_reports import edit_report, not_found
from imagepatch.plan.workspace import PlannedFile, RecipeFiles
from imagepatch.python_env import Ambiguous, Missing
from imagepatch.recipe import Patch, Step
from imagepatch.rewrite import EditResult, FileDiff, Finding, apply_hunks
from imagepatch.support import sha256


class FileEditor:
    def __init__(self, files: RecipeFiles) -> None:
        self._files = files

    def patch(self, step: Step) -> list[EditReport]:
        assert isinstance(step.edit, Patch)
        return self._misplaced(step) or [self._diff(diff) for diff in _sources_first(step.edit.diffs)]

    def _take(self, file: PlannedFile, result: EditResult, mode: int | None = None) -> EditReport:
        if result.outcome is Outcome.APPLIED:
            self._files.write(file, result.source, mode)
        return edit_report(file, result.outcome, result.finding, list(result.lines))

    def _misplaced(self, step: Step) -> list[EditReport]:
        """A diff that only adds or deletes files would hold anywhere: with a wrong `strip`, too."""
        assert isinstance(step.edit, Patch)
        diffs, environment = step.edit.diffs, self._files.environment
        if any(diff.old_path and diff.new_path for diff in diffs):
            return []
        added = {diff.new_path for diff in diffs}
        for name in step.files:
            top, _, rest = name.partition("/")
            if not top or not rest or f"{top}/__init__.py" in added or environment.has_package(top):
                return []
        hint = "Check `strip`: what remains of each path must be as `import` sees it."
        finding = Finding(f"no file of the diff is in an installed package: {step.files[0]}", hint)
        return [edit_report(step.files[0], Outcome.DRIFTED, finding)]

    def write(self, name: str, content: bytes, overwrites: str | None, mode: int | None = None) -> EditReport:
        file = self._files.open(name)
        if isinstance(file, Missing) and file.new_path and overwrites is None:
            file = self._files.absent(name, file.new_path)
        if not isinstance(file, PlannedFile):
            return not_found(name, file)
        if file.after == content:
            return edit_report(file, Outcome.PRESENT)
        if file.after is not None and sha256(file.after) != overwrites:
            message = "the file is not the one that `overwrites` names" if overwrites else "the file exists"
            hint = f"Read it with `imagepatch cat`. To replace it, set `overwrites: {sha256(file.after)}`."
            return edit_report(file, Outcome.DRIFTED, Finding(f"{message}, with other content", hint))
        return self._take(file, EditResult(Outcome.APPLIED, content, (1,)), mode)

    def _diff(self, diff: FileDiff) -> EditReport:
        if diff.old_path is None:
            assert diff.new_path
            return self.write(
                diff.new_path, apply_hunks(diff, b"", diff.new_path).source, None, diff.new_mode
            )
        old = self._files.open(diff.old_path)
        if diff.new_path is None:
            return self._deletion(diff, diff.old_path, old)
        if diff.new_path != diff.old_path:
            return self._move(diff, diff.old_path, diff.new_path, old)
        if not isinstance(old, PlannedFile):
            return not_found(diff.old_path, old)
        result = _hunks(diff, old, Outcome.PRESENT)
        mode = self._files.mode_of(old) or 0o644
        # Git tracks only whether a file is executable.
        if diff.new_mode is None or diff.new_mode & 0o100 == mode & 0o100 or not result.outcome.ok:
            return self._take(old, result)
        mode = mode | (mode & 0o444) >> 2 if diff.new_mode & 0o100 else mode & ~0o111
        return self._take(old, replace(result, outcome=Outcome.APPLIED), mode)

    def _deletion(self, diff: FileDiff, name: str, file: PlannedFile | Missing | Ambiguous) -> EditReport:
        if isinstance(file, Missing) and file.new_path and not file.candidates:
            return edit_report(self._files.absent(name, file.new_path), Outcome.PRESENT)
        if not isinstance(file, PlannedFile):
            return not_found(name, file)
        result = _hunks(diff, file, Outcome.APPLIED)
        if result.outcome is not Outcome.APPLIED or result.source:
            finding = Finding(
                "the file to delete is not as the diff has it", "Make the diff from this release."
            )
            return edit_report(file, Outcome.DRIFTED, result.finding or finding)
        self._files.write(file, None)
        return edit_report(file, Outcome.APPLIED)

    def _move(
        self, diff: FileDiff, name: str, new_name: str, old: PlannedFile | Missing | Ambiguous
    ) -> EditReport:
        new = self._files.open(new_name)
        if isinstance(new, PlannedFile) and isinstance(old, Missing):
            result = _hunks(diff, new, Outcome.PRESENT)
            if result.outcome is not Outcome.APPLIED and old.new_path:
                self._files.absent(name, old.new_path)
            return self._take(new, result)
        if not isinstance(old, PlannedFile):
            return not_found(name, old)
        # The same diff may have changed a copy's source as well, so judge the copy by itself.
        if (
            diff.is_copy
            and isinstance(new, PlannedFile)
            and _hunks(diff, new, Outcome.APPLIED).outcome is Outcome.PRESENT
        ):
            return edit_report(new, Outcome.PRESENT)
        result = _hunks(diff, old, Outcome.APPLIED)
        if not result.outcome.ok:
            return self._take(old, result)
        report = self.write(new_name, result.source, None, diff.new_mode or self._files.mode_of(old))
        if report.outcome.ok:
            self._files.by_path[report.file].moved_from = old.after
            if not diff.is_copy:
                self._files.write(old, None)
                report.outcome = Outcome.APPLIED
        return report


def _sources_first(diffs: Sequence[FileDiff]) -> list[FileDiff]:
    """A diff's old paths all mean the tree before it, so a file is copied or moved before it is changed."""
    taken = {diff.old_path for diff in diffs}

    def rank(diff: FileDiff) -> int:
        if diff.is_copy:
            return 0
        if diff.old_path not in (None, diff.new_path):
            return 2 if diff.new_path and diff.new_path in taken else 1
        return 3

    return sorted(diffs, key=rank)


def _hunks(diff: FileDiff, file: PlannedFile, without_hunks: Outcome) -> EditResult:
    content = file.after or b""
    return apply_hunks(diff, content, file.path) if diff.hunks else EditResult(without_hunks, content)
