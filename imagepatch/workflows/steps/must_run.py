"""The edits to watch during the proofs, and the check that those which must run did."""

from collections.abc import Iterator
from typing import Literal

from imagepatch.formats import Check, EditReport, Result
from imagepatch.plan import Plan, PlannedFile, is_python
from imagepatch.proof import WatchedEdit
from imagepatch.support import read_if_file
from imagepatch.workflows.steps.edit_origins import Versions, origins

MUST_RUN = "each edit ran"
_HINT = "Add a probe or a smoke request that reaches the changed code."
Watch = Literal["off", "on", "must-run"]
Watched = dict[str, list[WatchedEdit]]
"""The edits to Python code, by recipe."""


def edits_to_watch(plan: Plan, is_recording: bool) -> Watched:
    watched: Watched = {}
    for planned in (planned for planned in plan.recipes if planned.in_force):
        files = {file.path: file for file in planned.files}
        unknown: Iterator[tuple[EditReport, PlannedFile, Versions]] = (
            (edit, files[edit.file], []) for edit in planned.report.edits if not edit.change
        )
        for package in planned.packages:
            package.report.ran_detail = "a whole package is not watched"
        for edit, file, versions in origins(plan, planned) if is_recording else unknown:
            if file.after is None:
                edit.ran_detail = "the file is deleted"
            elif file.path.endswith(".pyi") or not (file.is_parsed or is_python(file.path, file.after)):
                edit.ran_detail = "the file is not Python code"
            else:
                if is_recording and not versions:
                    edit.ran_detail = "the edit was there already, and what it changed is not known"
                finished = read_if_file(plan.workspace.files, file.path) or b""
                watched.setdefault(planned.recipe.name, []).append(WatchedEdit(edit, finished, versions))
    return watched


def must_run_checks(
    plan: Plan, watched: Watched, watch: Watch, left_out: dict[str, str], has_failure: bool
) -> Iterator[Check]:
    """A recipe's own demand yields to a caller who leaves its proofs out. The caller's demand does not."""
    recipes = [planned.recipe for planned in plan.recipes]
    for name in (each.recipe.name for each in plan.recipes if each.in_force and each.recipe.edits):
        covering = [recipe for recipe in recipes if any(each.name == name for each in recipe.with_includes())]
        if watch != "must-run" and not any(recipe.document.must_run for recipe in covering):
            continue
        excuse = next((left_out[recipe.name] for recipe in covering if recipe.name in left_out), "")
        excuse = "--no-recorder leaves it out" if watch == "off" else excuse
        code = [edit.report for edit in watched.get(name, ()) if edit.changes_code]
        missed = [f"{edit.source} {edit.file}: {edit.ran_detail}" for edit in code if not edit.ran]
        if not code:
            result, detail = Result.NOT_RUN, "it changes no Python code"
        elif not missed:
            result, detail = Result.PASSED, f"{len(code)} edit{'s' * (len(code) > 1)}"
        elif has_failure or (excuse and watch != "must-run"):
            result, detail = Result.NOT_RUN, excuse or "an earlier proof failed"
        else:
            hint = f"--must-run needs a proof, and {excuse}." if excuse else _HINT
            result, detail = Result.FAILED, "\n".join([*missed, hint])
        yield Check("ran", name, MUST_RUN, result, detail)
