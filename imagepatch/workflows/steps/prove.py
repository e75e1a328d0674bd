"""From a plan to its proofs in containers."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from msgspec import structs

from imagepatch.errors import CheckError, escaped
from imagepatch.formats import Check, Outcome, Report, Result
from imagepatch.plan import Plan, PlannedFile, PlannedRecipe
from imagepatch.proof import ImageLoader, PatchedFile, PatchedRecipe, Prover
from imagepatch.python_env import Ambiguous, Found, module_name
from imagepatch.recipe import Recipe
from imagepatch.support import content_at, digest_at, real_path, sha256_or_none
from imagepatch.workflows.steps.must_run import Watch, edits_to_watch, must_run_checks


def prove_plan(
    prover: Prover,
    plan: Plan,
    image: ImageLoader,
    base: ImageLoader | None,
    to_prove: Sequence[PatchedRecipe],
    watch: Watch,
    platform: str,
    checks: list[Check],
) -> None:
    is_recording = (
        watch != "off" and prover.level != "static" and any(each.probes or each.smoke for each in to_prove)
    )
    watched = edits_to_watch(plan, is_recording)
    placed = [edit for edits in watched.values() for edit in edits if edit.versions]
    left_out = prover.prove(image, base, to_prove, platform, checks, placed)
    checks += must_run_checks(
        plan, watched, watch, left_out, any(check.result is Result.FAILED for check in checks)
    )


def recipes_to_prove(plan: Plan, checks: list[Check]) -> list[PatchedRecipe]:
    """What there is to prove. The proofs of skipped recipes go into `checks` as not run."""
    to_prove = []
    for planned in plan.recipes:
        if planned.report.outcome is Outcome.SKIPPED:
            checks += _left_out(planned.recipe)
        else:
            to_prove.append(_as_patched(plan, planned))
    return to_prove


def patched_files(plan: Plan, planned: PlannedRecipe) -> list[PatchedFile]:
    """A recipe's files as the whole plan leaves them: a later recipe may have changed one again."""
    return [
        PatchedFile(
            file.path,
            file.module or _hidden_module(plan, planned, file),
            sha256_or_none(content_at(plan.workspace.files, file.path)),
        )
        for file in planned.files
    ] + list(_package_files(plan, planned))


def _package_files(plan: Plan, planned: PlannedRecipe) -> Iterator[PatchedFile]:
    """Of thousands, its metadata and the sources that importing it starts with."""
    files, environment = plan.workspace.files, plan.workspace.environment(planned.recipe.python)
    for package in planned.packages:
        entry = package.entry
        for home in [entry.path] if entry.after else entry.removed:
            for name in (*package.modules, f"{posixpath.basename(home)}/METADATA"):
                path = real_path(files, f"{posixpath.dirname(home)}/{name}")
                # Otherwise a compiled module stands in for it, or another package has the name.
                is_imported = isinstance(environment.locate(name), Found)
                if is_imported if entry.after else (path in package.changes and not is_imported):
                    yield PatchedFile(path, module_name(name), digest_at(files, path))


def _hidden_module(plan: Plan, planned: PlannedRecipe, file: PlannedFile) -> str | None:
    """An absolute path must not escape the interpreter proof while an unpatched copy is sure to serve."""
    environment = plan.workspace.environment(planned.recipe.python)
    place = environment.locate(file.file)
    if not (isinstance(place, Found) and place.shadowed_by and place.import_name):
        return None
    serving = real_path(plan.workspace.files, place.shadowed_by)
    if any(each.path == serving for recipe in plan.recipes for each in recipe.files):
        return None
    is_unclear = isinstance(environment.locate(place.import_name), Ambiguous)
    return None if is_unclear else module_name(place.import_name)


def _as_patched(plan: Plan, planned: PlannedRecipe) -> PatchedRecipe:
    recipe = planned.recipe
    environment = plan.workspace.environment(recipe.python)
    covered = {each.name for each in recipe.with_includes()}
    # A skipped recipe starts no server, so the smoke run that it would have replaced is due after all.
    if any(
        each.name == recipe.smoke_replaced_by and each.outcome is Outcome.SKIPPED for each in plan.reports
    ):
        recipe = replace(recipe, smoke_replaced_by=None)
    return PatchedRecipe(
        name=recipe.name,
        probes=recipe.probes,
        smoke=recipe.smoke,
        smoke_replaced_by=recipe.smoke_replaced_by,
        applied=any(each.name in covered and each.outcome is Outcome.APPLIED for each in plan.reports),
        files=patched_files(plan, planned),
        interpreter=environment.interpreter,
        launch=environment.serving_launch,
        variables=frozenset(name for each in plan.reports if each.outcome.has_fix for name in each.env),
    )


def _left_out(recipe: Recipe) -> list[Check]:
    smoke = Check("smoke", recipe.name, "smoke", Result.NOT_RUN, "the recipe was skipped")
    return [*(structs.replace(smoke, kind="probe", name=probe.name) for probe in recipe.probes), smoke]


@contextmanager
def checks_that_must_pass(report: Report, platform: str | None, consequence: str) -> Iterator[list[Check]]:
    """A list to fill. It reaches the report even when the proofs break off."""
    checks: list[Check] = []
    try:
        yield checks
    finally:
        report.add((), checks, platform)
    demand_no_failure(checks, consequence)


def demand_no_failure(checks: Sequence[Check], consequence: str) -> None:
    failed = [check for check in checks if check.result is Result.FAILED]
    if failed:
        lines = (f"{check.recipe}: the {check.kind} check failed: {escaped(check.name)}" for check in failed)
        raise CheckError("\n".join(lines), f"The check's detail gives the cause. {consequence}")
