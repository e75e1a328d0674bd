"""From a plan to its proofs in containers."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from msgspec import structs

from imagepatch.errors import CheckError
from imagepatch.files import sha256
from imagepatch.image.stores import Stores
from imagepatch.plan.result import Plan, PlannedRecipe
from imagepatch.progress import Progress
from imagepatch.proof.run import Level, PatchedFile, Subject, preflight, prove
from imagepatch.recipe.load import Recipe
from imagepatch.report import Check, Result
from imagepatch.rewrite.results import Outcome

InEngine = Callable[[], AbstractContextManager[str]]


def check_proofs_can_run(stores: Stores, recipes: Sequence[Recipe], level: Level) -> None:
    preflight(stores, [(recipe.probes, recipe.smoke) for recipe in recipes], level)


def prove_plan(
    stores: Stores,
    plan: Plan,
    image: InEngine,
    base: InEngine | None,
    *,
    level: Level,
    platform: str,
    progress: Progress,
    checks: list[Check],
) -> None:
    subjects = []
    for planned in plan.recipes:
        if planned.report.outcome is Outcome.SKIPPED:
            checks += _left_out(planned.recipe)
        else:
            subjects.append(_subject(plan, planned))
    prove(stores, image, base, subjects, level=level, platform=platform, progress=progress, checks=checks)


def _subject(plan: Plan, planned: PlannedRecipe) -> Subject:
    recipe, finished = planned.recipe, plan.workspace.files
    return Subject(
        name=recipe.name,
        probes=recipe.probes,
        smoke=recipe.smoke,
        smoke_replaced_by=recipe.smoke_replaced_by,
        applied=planned.report.outcome is Outcome.APPLIED,
        # A later recipe may have changed the same file again.
        files=[
            PatchedFile(
                file.path, file.module, sha256(finished.read(file.path)) if finished.stat(file.path) else None
            )
            for file in planned.files
        ],
        interpreter=plan.workspace.environment(recipe.python).interpreter,
        launch=plan.workspace.launch,
    )


def _left_out(recipe: Recipe) -> list[Check]:
    smoke = Check("smoke", recipe.name, "smoke", Result.NOT_RUN, "the recipe was skipped")
    return [*(structs.replace(smoke, kind="probe", name=probe.name) for probe in recipe.probes), smoke]


def demand_no_failure(checks: Sequence[Check], consequence: str) -> None:
    failed = [check for check in checks if check.result is Result.FAILED]
    if failed:
        lines = (f"{check.recipe}: the {check.kind} check failed: {check.name}" for check in failed)
        raise CheckError("\n".join(lines), f"The check's detail gives the cause. {consequence}")
