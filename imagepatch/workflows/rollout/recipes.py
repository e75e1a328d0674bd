"""Which of a fleet's recipes an image takes, and which no image takes."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from imagepatch.errors import UsageError
from imagepatch.formats import EditReport, Outcome
from imagepatch.plan import (
    Plan,
    PlannedRecipe,
    lacks_for_addition,
    plan_recipes,
    recipe_report,
    where_still_broken,
    why_retired,
)
from imagepatch.python_env import Environment, Launch
from imagepatch.recipe import SUFFIXES, Recipe, load_recipes, passed_over
from imagepatch.support import Files
from imagepatch.workflows.rollout.bases import applied_in


def load_fleet_recipes(names: Sequence[str]) -> list[Recipe]:
    """A folder may be empty, since that is how the last recipe is withdrawn."""

    def is_empty(name: str) -> bool:
        if not (name and os.path.isdir(name)):  # noqa: PTH112
            return False
        has_yaml = any(path.suffix.lower() in SUFFIXES for path in Path(name).iterdir())
        return not (has_yaml or passed_over(Path(name), ()))

    return load_recipes([name for name in names if not is_empty(name)])


def plan_what_applies(recipes: Sequence[Recipe], files: Files, launch: Launch, had: Collection[str]) -> Plan:
    """A recipe for other images is skipped. `had` names the fixes that the deployed image has."""
    no_python = {each.name: _why_no_python(each, files, launch) for each in recipes}
    plan = _plan_what_is_meant([_skippable(x, not no_python[x.name]) for x in recipes], files, launch, had)
    for recipe, planned in zip(recipes, plan.recipes, strict=True):
        report = planned.report
        if report.outcome is not Outcome.SKIPPED:
            if error := no_python[recipe.name]:
                _fail(planned, error.message, error.hint)
        elif recipe.document.optional:
            continue
        elif place := where_still_broken(planned.recipe, plan.workspace.environment(planned.recipe.python)):
            hint = "Correct `requires`, or say with `fixed_when` that this version is fine."
            _fail(planned, f"{place} needs the edit, but the recipe is {report.detail}", hint)
        elif recipe.name in had:
            hint = (
                "Carry it over with `imagepatch rebase`, say with `fixed_when` that this base is fine, "
                "or let it go with `optional: inapplicable`."
            )
            _fail(planned, f"the deployed image would lose this fix, which is now {report.detail}", hint)
    return plan


def _plan_what_is_meant(recipes: list[Recipe], files: Files, launch: Launch, had: Collection[str]) -> Plan:
    """An addition stays off an image that it has nothing to do with. Recipes that include stay whole."""
    kept = {*had, *(x.name for each in recipes for x in each.with_includes() if x is not each)}
    free = ((x, Environment(files, launch, x.python)) for x in recipes if not (x.name in kept or x.forms))
    lacks = ((x, at, lacks_for_addition(x, at)) for x, at in free)
    lacking = {each.name: lack for each, at, lack in lacks if lack and not why_retired(each, at)}
    plan = plan_recipes([each for each in recipes if each.name not in lacking], files, launch)
    for at, recipe in ((at, each) for at, each in enumerate(recipes) if each.name in lacking):
        if not lacks_for_addition(recipe, plan.workspace.environment(recipe.python)):
            # Another recipe has installed the package.
            return _plan_what_is_meant(recipes, files, launch, [*had, recipe.name])
        outcome, reason = lacking[recipe.name]
        planned = PlannedRecipe(recipe, recipe_report(recipe, Outcome.SKIPPED), as_loaded=recipe)
        planned.report.detail = f"{outcome}: {reason}"
        if outcome is Outcome.MISSING:
            hint = "Name a package that its images have, as in `requires: {NAME: '>=0'}`."
            _fail(planned, reason, hint, Outcome.AMBIGUOUS)
        plan.recipes.insert(at, planned)
    return plan


def _why_no_python(recipe: Recipe, files: Files, launch: Launch) -> UsageError | None:
    try:
        _ = recipe.python and Environment(files, launch, recipe.python).starts
    except UsageError as error:
        return error
    return None


def _skippable(recipe: Recipe, has_python: bool) -> Recipe:
    return replace(
        recipe,
        document=structs.replace(recipe.document, optional=recipe.document.optional or "inapplicable"),
        forms=tuple(_skippable(form, has_python) for form in recipe.forms),
        python=recipe.python if has_python else None,
    )


def _fail(planned: PlannedRecipe, message: str, hint: str, outcome: Outcome = Outcome.INAPPLICABLE) -> None:
    report = planned.report
    report.outcome, report.detail, report.diff, report.warnings = outcome, message, "", []
    source = planned.recipe.document.origin.at()
    planned.failures = [EditReport(file="", outcome=outcome, source=source, message=message, hint=hint)]


def to_record(plan: Plan) -> Plan:
    """Only the recipes that shape the image, so that adding or deleting another redeploys nothing."""
    kept = [each for each in plan.recipes if each.in_force or (each.retired and plan.stale_bytecode)]
    return replace(plan, recipes=kept)


def unneeded(recipes: Sequence[Recipe], plans: Sequence[Plan]) -> list[str]:
    """Those that could be deleted with no image the worse for it."""
    needed = {each.recipe.name for plan in plans for each in plan.recipes if _is_needed(each, plan)}
    for recipe in recipes:
        if needed & (family := {each.name for each in recipe.with_includes()}):
            needed |= family
    return [recipe.name for recipe in recipes if recipe.name not in needed]


def _is_needed(planned: PlannedRecipe, plan: Plan) -> bool:
    report = planned.report
    if report.outcome is Outcome.SKIPPED:
        return report.detail.startswith(Outcome.DRIFTED)
    if report.outcome in (Outcome.PRESENT, Outcome.RETIRED):
        return bool(plan.stale_bytecode) or report.name in applied_in(plan.earlier)
    return True
