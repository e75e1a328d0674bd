"""Which of a recipe's forms a file tree gets."""

from collections.abc import Iterable

from imagepatch.formats import EditReport, Outcome, Record
from imagepatch.plan.conditions import is_unclear, why_not, why_retired
from imagepatch.plan.edit_reports import edit_report
from imagepatch.plan.edits.steps import try_steps
from imagepatch.plan.packages.recorded import why_not_as_recorded
from imagepatch.plan.variables import why_not_set
from imagepatch.python_env import Environment
from imagepatch.recipe import Condition, Recipe
from imagepatch.rewrite import Codemod, Finding


def form_for(recipe: Recipe, environment: Environment, records: Iterable[Record] = ()) -> Recipe:
    """The last form whose `when` holds, or may hold.

    No other is tried if its edits fail: edits made for another base may well match here, and be wrong.
    """
    # A form that installs a package has changed the very base that it was chosen by.
    for record in records if recipe.forms else ():
        for form in (form for form in recipe.all_forms if form.packages):
            if (entry := record.last_applied(form.hash)) and not any(
                why_not_as_recorded(record, package, environment) for package in entry.installs or ()
            ):
                return form
    return next(
        form
        for form in reversed(recipe.all_forms)
        if all(is_unclear(each, environment) or not why_not(each, environment) for each in form.when)
    )


def is_satisfied(form: Recipe, environment: Environment) -> bool:
    """Whether the files alone show that it has nothing left to do, as an audit would find."""
    if why_retired(form, environment):
        return True
    if any(isinstance(step.edit, Codemod) for step in form.edits) or why_not_set(form.env, environment):
        return False
    edits = try_steps(form.edits, environment.files, environment.launch, form.python)
    is_present = all(each.outcome is Outcome.PRESENT for each in edits)
    conditions: list[Condition] = [*form.requires, *form.asserts]
    return is_present and not any(why_not(each, environment) for each in conditions)


def form_in_doubt(form: Recipe, environment: Environment) -> EditReport | None:
    """The failure, where the form was chosen by a version that may not be the one that serves."""
    for condition in form.when:
        if is_unclear(condition, environment):
            finding = Finding(
                f"this form is for {condition}, and it is unclear which version serves",
                "Name the interpreter that serves with `python:`, or remove the stale copy.",
            )
            failure = edit_report("", Outcome.AMBIGUOUS, finding)
            failure.source = condition.source
            return failure
    return None
