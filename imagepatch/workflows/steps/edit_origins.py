"""What each edit made of its file: as planned, as the record has it, or as undoing the edit shows."""

from collections.abc import Iterator
from dataclasses import replace

from imagepatch.formats import EditReport, Outcome, Record, diff_of
from imagepatch.plan import Plan, PlannedFile, PlannedRecipe, content_before, plan_recipes, without_edit
from imagepatch.recipe import PackageEdit
from imagepatch.support import Change, Overlay, read_if_file

Versions = list[tuple[bytes, bytes]]
"""A file before and after each change of one edit. Empty where that is not known."""


def origins(plan: Plan, planned: PlannedRecipe) -> Iterator[tuple[EditReport, PlannedFile, Versions]]:
    edits = [edit for edit in planned.report.edits if not edit.change]
    files = {file.path: file for file in planned.files}
    replayed = _replayed(plan, planned) if edits else []
    for edit in edits:
        file = files[edit.file]
        if edit.outcome is Outcome.APPLIED:
            peers = [each for each in edits if (each.file, each.outcome) == (edit.file, edit.outcome)]
            found = [[(old or file.moved_from or b"", new)] for old, new in file.history if new is not None]
        else:
            peers = [each for each in edits if (each.file, each.source) == (edit.file, edit.source)]
            steps = (step for step in planned.recipe.edits if step.source == edit.source)
            found = [
                versions
                for each, _, versions in replayed
                if (each.file, each.source) == (edit.file, edit.source)
            ] or [
                # The record names a glob's files, and the replay shows which of them this edit left alone.
                [(b"", b"")] if replayed and step.spread else without_edit(step, file)
                for step in steps
                if step.covers(file.file)
            ]
        if len(found) == len(peers):
            yield edit, file, next(found[index] for index, each in enumerate(peers) if each is edit)
        else:
            yield edit, file, [pair for versions in found for pair in versions] if all(found) else []


def _replayed(plan: Plan, planned: PlannedRecipe) -> list[tuple[EditReport, PlannedFile, Versions]]:
    """The record has one diff for a recipe. Undo the diffs back to it, and make its edits one by one."""
    if not plan.earlier.builds or planned.report.outcome is Outcome.APPLIED:
        return []
    files, paths = Overlay(plan.workspace.files), {file.path for file in planned.files}
    entries = [entry for entry in plan.new_record(None).recipes() if entry.outcome is Outcome.APPLIED]
    for entry in reversed(entries):
        for file in (file for file in entry.files if file.path in paths and file.before != file.after):
            diff, after = diff_of(entry.diff, [file.path]), read_if_file(files, file.path)
            try:
                files.changes[file.path] = Change(content_before(file, diff, after, files))
            except ValueError:
                return []
        for file in (file for file in entry.files if file.mode and file.before == file.after):
            # Any other mode gives the edit that set this one its work back.
            files.changes[file.path] = Change(read_if_file(files, file.path), int(file.mode or "", 8) ^ 1)
        if entry.edits == [step.canonical for step in planned.recipe.edits]:
            steps = tuple(step for step in planned.recipe.edits if not isinstance(step.edit, PackageEdit))
            bare = replace(planned.recipe, edits=steps, requires=(), fixed_when=(), forms=())
            again = plan_recipes([bare], files, plan.workspace.launch, record=Record(builds=[]))
            return list(origins(again, again.recipes[0])) if again.recipes[0].in_force else []
    return []
