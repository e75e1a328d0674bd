"""Edits that may add, move or delete whole files: `patch`, `write`, `copy`, `remove` and `mode`."""

import json
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace

from imagepatch.errors import UsageError
from imagepatch.formats import EditReport, Outcome
from imagepatch.plan.edit_reports import edit_report, not_found
from imagepatch.plan.edits.diff_paths import chosen_diffs, new_home, runs_beside, why_compiled, why_misplaced
from imagepatch.plan.workspace import PlannedFile, RecipeFiles
from imagepatch.python_env import Ambiguous, Found, Missing
from imagepatch.recipe import Folder, Patch, Recipe, Step, Write
from imagepatch.rewrite import EditResult, FileDiff, Finding, apply_diff, apply_hunks
from imagepatch.support import Kind, real_path, sha256


class FileEditor:
    def __init__(self, files: RecipeFiles) -> None:
        self._files = files
        self._beside: str | None = None
        self._added: list[str] = []

    def patch(self, step: Step) -> list[EditReport]:
        assert isinstance(step.edit, Patch)
        environment = self._files.environment
        diffs, left_out = chosen_diffs(step.edit, environment)
        if not diffs:
            hint = "If the server does use one of these files, name it with `only`."
            finding = Finding(f"nothing is left of the diff without {', '.join(left_out)}", hint)
            return [edit_report(left_out[0], Outcome.REJECTED, finding)]
        for diff in diffs:
            if reason := why_compiled(diff, environment):
                hint = "If the fix works without it, leave it out with `only` or `exclude`."
                raise UsageError(f"{step.source}: {reason}", hint)
        # Judged before any change: a folder that the diff itself makes is no sign of the right place.
        wrong = {id(diff): why_misplaced(diff, diffs, environment) for diff in diffs}
        self._added = [diff.path for diff in diffs if diff.old_path is None]
        self._beside = runs_beside(diffs, environment)
        return [
            edit_report(diff.path, Outcome.DRIFTED, wrong[id(diff)]) if wrong[id(diff)] else self._diff(diff)
            for diff in _sources_first(diffs)
        ]

    def _open(self, name: str) -> PlannedFile | Missing | Ambiguous:
        """For a file that may be new."""
        file = self._files.open(name)
        return (
            new_home(name, file, self._files.environment, self._beside) if isinstance(file, Missing) else file
        )

    def _take(self, file: PlannedFile, result: EditResult, mode: int | None = None) -> EditReport:
        if result.outcome is Outcome.APPLIED:
            self._files.write(file, result.source, mode)
        return edit_report(file, result.outcome, result.finding, list(result.lines))

    def write(self, name: str, content: bytes, overwrites: str | None, mode: int | None = None) -> EditReport:
        file = self._open(name)
        if isinstance(file, Missing) and file.new_path and overwrites is None:
            file = self._files.absent(name, file.new_path)
        if not isinstance(file, PlannedFile):
            return not_found(name, file)
        if file.after == content:
            return self._with_mode(file, EditResult(Outcome.PRESENT, content), mode)
        if file.after is not None and sha256(file.after) != overwrites:
            message = "the file is not the one that `overwrites` names" if overwrites else "the file exists"
            hint = f"Read it with `imagepatch cat`. To replace it, set `overwrites: {sha256(file.after)}`."
            return edit_report(file, Outcome.DRIFTED, Finding(f"{message}, with other content", hint))
        return self._take(file, EditResult(Outcome.APPLIED, content, (1,)), mode)

    def put(self, name: str, edit: Write) -> EditReport:
        overwrites = edit.overwrites
        if edit.replaces_any and isinstance(old := self._files.open(name), PlannedFile):
            overwrites = sha256(old.after or b"")
        report = self.write(name, edit.content, overwrites, 0o755 if edit.is_executable else None)
        if report.outcome.ok and (edit.mode or edit.is_executable):
            file = self._files.by_path[report.file]
            if self._set_mode(file, edit.mode or self._files.mode_of(file)) is Outcome.APPLIED:
                report.outcome = Outcome.APPLIED
        return report

    def overlay(self, folder: Folder) -> list[EditReport]:
        environment = self._files.environment
        doubled = f"{folder.target}/{posixpath.basename(folder.target)}/__init__.py"
        if doubled in folder.writes and isinstance(environment.locate(doubled), Missing):
            hint = "`file` is where the folder's content goes. Name the inner folder in `copy`."
            finding = Finding(f"this would add {doubled}, a package within its namesake", hint)
            return [edit_report(folder.target, Outcome.DRIFTED, finding)]
        top = folder.target.partition("/")[0]
        is_known = top in ("", ".") or f"{top}/__init__.py" in folder.writes or environment.is_loose(top)
        if not (is_known or environment.has_package(top)):
            hint = "Check `file`. A new package needs its __init__.py, or else `file: .`."
            finding = Finding(f"{folder.target} is in no installed package", hint)
            return [edit_report(folder.target, Outcome.DRIFTED, finding)]
        # A package comes before its files, which would otherwise be placed as if it were not there.
        names = sorted(folder.writes, key=lambda name: (name.count("/"), not name.endswith("/__init__.py")))
        return [self.put(name, folder.writes[name]) for name in names]

    def set_mode(self, file: PlannedFile, mode: int) -> EditReport:
        return edit_report(file, self._set_mode(file, mode))

    def _set_mode(self, file: PlannedFile, mode: int | None) -> Outcome:
        file.mode = mode
        if self._files.mode_of(file) == mode:
            return Outcome.PRESENT
        self._files.write(file, file.after, mode)
        return Outcome.APPLIED

    def remove(self, name: str, file: PlannedFile) -> EditReport:
        environment = self._files.environment
        place = environment.locate(name)
        folder, last = posixpath.split((isinstance(place, Found) and place.imported_as) or file.path)
        entry = environment.files.stat(posixpath.join(real_path(environment.files, folder), last))
        if entry and entry.kind is Kind.SYMLINK:
            finding = Finding(f"{name} is a link", f"To remove the file that it leads to, name {file.path}.")
            return edit_report(file, Outcome.REJECTED, finding)
        self._files.write(file, None)
        return edit_report(file, Outcome.APPLIED)

    def _diff(self, diff: FileDiff) -> EditReport:
        if diff.old_path is None:
            mode = (
                diff.new_mode if diff.new_mode != 0o644 else None
            )  # an installer may have made it executable
            return self.write(diff.path, apply_hunks(diff, b"", diff.path).source, None, mode)
        old = self._open(diff.old_path)
        if diff.new_path is None:
            return self._deletion(diff, diff.old_path, old)
        if diff.new_path != diff.old_path:
            return self._move(diff, diff.old_path, diff.new_path, old)
        if not isinstance(old, PlannedFile):
            return not_found(diff.old_path, old)
        return self._with_mode(old, _hunks(diff, old, Outcome.PRESENT), diff.new_mode)

    def _with_mode(self, file: PlannedFile, result: EditResult, wanted: int | None) -> EditReport:
        mode = self._files.mode_of(file) or 0o644
        # Git tracks only whether a file is executable.
        if wanted is None or wanted & 0o100 == mode & 0o100 or not result.outcome.ok:
            return self._take(file, result)
        mode = mode | (mode & 0o444) >> 2 if wanted & 0o100 else mode & ~0o111
        return self._take(file, replace(result, outcome=Outcome.APPLIED), mode)

    def _deletion(self, diff: FileDiff, name: str, file: PlannedFile | Missing | Ambiguous) -> EditReport:
        if isinstance(file, Missing) and len(file.candidates) == 1:
            (found,) = file.candidates
            is_module = not found.endswith("/__init__.py")
            twin = (
                found.removesuffix(".py") + "/__init__.py"
                if is_module
                else found.removesuffix("/__init__.py") + ".py"
            )
            # The same diff has turned the module into a package, or back.
            if twin.endswith(f"/{name}") and any(found.endswith(f"/{each}") for each in self._added):
                return edit_report(self._files.absent(name, twin), Outcome.PRESENT)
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
            return self._with_mode(new, result, diff.new_mode)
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
        content, mode = old.after, diff.new_mode or self._files.mode_of(old)
        if not diff.is_copy:  # first, because a module hides a package of its name, and the other way round
            self._files.write(old, None)
        report = self.write(new_name, result.source, None, mode)
        if report.outcome.ok:
            self._files.by_path[report.file].moved_from = content
            if not diff.is_copy:
                report.outcome = Outcome.APPLIED
        return report


def unpinned_notes(recipe: Recipe, files: Sequence[PlannedFile]) -> Iterator[str]:
    """A whole file from an older release would silently take back what upstream has changed since."""
    for step in recipe.edits:
        writes = step.edit.writes if isinstance(step.edit, Folder) else {}
        pins = {
            posixpath.relpath(file.file, step.canonical["file"]): sha256(file.before or b"")
            for file in files
            if file.file in writes
            and writes[file.file].replaces_any
            and file.before not in (None, file.after)
        }
        if pins:
            yield (
                f"{step.source}: the folder replaces {len(pins)} file(s), whatever they hold. "
                f"To stop at a base where they differ, add `overwrites: {json.dumps(pins)}`"
            )


def _sources_first(diffs: Sequence[FileDiff]) -> list[FileDiff]:
    """A diff's old paths all mean the tree before it, so a file is copied or moved before it is changed."""
    taken = {diff.old_path for diff in diffs}

    def rank(diff: FileDiff) -> int:
        if diff.is_copy:
            return 0
        if diff.old_path not in (None, diff.new_path):
            return 2 if diff.new_path and diff.new_path in taken else 1
        return 4 if diff.new_path else 3

    return sorted(diffs, key=rank)


def _hunks(diff: FileDiff, file: PlannedFile, without_hunks: Outcome) -> EditResult:
    content = file.after or b""
    return apply_diff(diff, content, file.path) if diff.hunks else EditResult(without_hunks, content)
