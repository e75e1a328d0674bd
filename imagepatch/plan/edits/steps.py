"""One edit of a recipe, carried out on the workspace."""

from collections.abc import Iterable, Sequence
from itertools import filterfalse

from msgspec import structs

from imagepatch.formats import EditReport, Outcome, Record
from imagepatch.plan.edit_reports import edit_report, not_found
from imagepatch.plan.edits.many_files import Selection, follows_others
from imagepatch.plan.edits.patches import FileEditor
from imagepatch.plan.workspace import PlannedFile, RecipeFiles, Workspace, is_python
from imagepatch.python_env import Launch
from imagepatch.recipe import Folder, PackageEdit, Patch, Remove, SetMode, Step, Write
from imagepatch.rewrite import Codemod, EditResult, ReplaceText, apply_edit, excerpt_of, split_lines
from imagepatch.support import Changes, Files, is_glob

MAX_PLACES_SHOWN = 20
UNVOUCHED = "taken for the fix, though no record vouches for it"


def try_steps(
    steps: Iterable[Step], files: Files, launch: Launch, python: str | None, records: Iterable[Record] = ()
) -> list[EditReport]:
    """What the edits would come to, by the files alone. `records` speak only of installed packages."""
    workspace = Workspace(files, launch)
    workspace.is_trial, workspace.records = True, list(records)
    return StepRunner(RecipeFiles(workspace, python)).run_all(list(steps))


def run_steps(
    steps: Sequence[Step], files: Files, launch: Launch, python: str | None
) -> tuple[list[EditReport], list[PlannedFile], Changes]:
    """The same, with the files as the edits that succeed leave them."""
    workspace = Workspace(files, launch)
    held = RecipeFiles(workspace, python)
    return StepRunner(held).run_all(steps), list(held.by_path.values()), workspace.files.changes


def _is_code(file: PlannedFile) -> bool:
    return file.after is not None and is_python(file.path, file.after)


class StepRunner:
    def __init__(self, files: RecipeFiles) -> None:
        self._files = files
        self._steps: Sequence[Step] = ()
        self.not_run: list[str] = []

    def run_all(self, steps: Sequence[Step]) -> list[EditReport]:
        self._steps = steps
        followers = [step for step in steps if follows_others(step, steps, self._files.environment)]
        reports = [edit for step in steps if step not in followers for edit in self.run(step)]
        for step in followers:
            changed = (file.file for file in self._files.by_path.values() if _is_code(file))
            names = [*filter(step.covers, changed), *filterfalse(is_glob, step.files)]
            reports += [edit for name in dict.fromkeys(names) for edit in self.run(step.on(name))]
        return reports

    def run(self, step: Step) -> list[EditReport]:
        """A report for each file, or for the package."""
        if isinstance(step.edit, PackageEdit):
            from imagepatch.plan.packages.step import PackageEditor

            report = PackageEditor(self._files, step.edit, self._replay).run()
            report.source = step.source
            return [report]
        if step.spread:
            return self._run_spread(step, Selection(step.spread, self._files.environment))
        editor, is_removal = FileEditor(self._files), isinstance(step.edit, Remove)
        if isinstance(step.edit, Patch):
            reports = editor.patch(step)
        elif isinstance(step.edit, Folder):
            reports = editor.overlay(step.edit)
        elif isinstance(step.edit, Write):
            reports = [editor.put(step.files[0], step.edit)]
        elif not isinstance(file := self._files.open(step.files[0], to_remove=is_removal), PlannedFile):
            reports = [not_found(step.files[0], file)]
        elif isinstance(step.edit, Remove):
            reports = [editor.remove(step.files[0], file)]
        elif isinstance(step.edit, SetMode):
            reports = [editor.set_mode(file, step.edit.mode)]
        else:
            file.is_parsed |= not isinstance(step.edit, ReplaceText)
            reports = [self._take(file, apply_edit(step.edit, file.after or b"", file.path))]
        for report in reports:
            report.source = step.source
            if report.outcome is Outcome.PRESENT and not isinstance(step.edit, Folder | SetMode):
                report.message = UNVOUCHED
                lines = split_lines(self._files.by_path[report.file].after or b"")
                taken = (report.lines or [1])[:MAX_PLACES_SHOWN] if lines else []
                report.excerpts = report.excerpts or [excerpt_of("taken", lines, at - 1) for at in taken]
        return reports

    def _run_spread(self, step: Step, selection: Selection) -> list[EditReport]:
        """Only files with a place are opened, so only those are recorded."""
        if not selection.failures and len(step.files) == len(selection.listed) == 1:
            return self.run(step.on(step.files[0]))
        edit, count = step.edit, getattr(step.edit, "count", None)
        todo = {} if selection.failures else selection.places(edit)
        done = {} if todo or selection.failures else selection.places(edit, done=True)
        if failures := selection.failures or selection.miscount(count, todo, done):
            return [structs.replace(failure, source=step.source) for failure in failures]
        parts = [step.on(name) for name in todo] or [step.on(name, len(at)) for name, at in done.items()]
        reports = [report for part in parts for report in self.run(part)]
        if isinstance(edit, Codemod):  # It must change one file, not each.
            return [each for each in reports if each.outcome is not Outcome.DRIFTED] or reports[:1]
        return reports

    def _replay(self, workspace: Workspace) -> None:
        steps = [step for step in self._steps if not isinstance(step.edit, PackageEdit | Codemod)]
        StepRunner(RecipeFiles(workspace, self._files.python)).run_all(steps)

    def _take(self, file: PlannedFile, result: EditResult) -> EditReport:
        if result.outcome is Outcome.APPLIED:
            self._files.write(file, result.source)
        self.not_run += result.not_run
        return edit_report(file, result.outcome, result.finding, list(result.lines))
