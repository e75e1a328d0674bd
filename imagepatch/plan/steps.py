"""One edit of a recipe, carried out on the workspace."""

from collections.abc import Iterable

from imagepatch.formats import EditReport, Outcome
from imagepatch.plan.edit_reports import edit_report, not_found
from imagepatch.plan.patches import FileEditor
from imagepatch.plan.workspace import PlannedFile, RecipeFiles, Workspace
from imagepatch.python_env import Launch
from imagepatch.recipe import Patch, Step, Write
from imagepatch.rewrite import EditResult, ReplaceText, apply_edit, excerpt_of, split_lines
from imagepatch.support import Files

MAX_PLACES_SHOWN = 20
UNVOUCHED = "taken for the fix, though no record vouches for it"


def try_steps(steps: Iterable[Step], files: Files, launch: Launch, python: str | None) -> list[EditReport]:
    """What the edits would come to, by the files alone."""
    runner = StepRunner(RecipeFiles(Workspace(files, launch), python))
    return [edit for step in steps for edit in runner.run(step)]


class StepRunner:
    def __init__(self, files: RecipeFiles) -> None:
        self._files = files
        self.not_run: list[str] = []

    def run(self, step: Step) -> list[EditReport]:
        """One report, or for a patch one for each file."""
        if isinstance(step.edit, Patch):
            reports = FileEditor(self._files).patch(step)
        elif isinstance(step.edit, Write):
            reports = [FileEditor(self._files).write(step.files[0], step.edit.content, step.edit.overwrites)]
        elif isinstance(file := self._files.open(step.files[0]), PlannedFile):
            file.is_parsed |= not isinstance(step.edit, ReplaceText)
            reports = [self._take(file, apply_edit(step.edit, file.after or b"", file.path))]
        else:
            reports = [not_found(step.files[0], file)]
        for report in reports:
            report.source = step.source
            if report.outcome is Outcome.PRESENT:
                report.message = UNVOUCHED
                lines = split_lines(self._files.by_path[report.file].after or b"")
                taken = (report.lines or [1])[:MAX_PLACES_SHOWN] if lines else []
                report.excerpts = report.excerpts or [excerpt_of("taken", lines, at - 1) for at in taken]
        return reports

    def _take(self, file: PlannedFile, result: EditResult) -> EditReport:
        if result.outcome is Outcome.APPLIED:
            self._files.write(file, result.source)
        self.not_run += result.not_run
        return edit_report(file, result.outcome, result.finding, list(result.lines))
