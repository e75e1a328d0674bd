"""The static proof: what can be shown of a plan from the files alone."""

from collections.abc import Iterator

from imagepatch.errors import escaped
from imagepatch.formats import Check, Outcome, Result
from imagepatch.plan.absent_packages import lacks_for_recipe
from imagepatch.plan.conditions import unmet_requirements, why_not
from imagepatch.plan.edit_reports import edit_report, why_not_found
from imagepatch.plan.edits.many_files import work_elsewhere
from imagepatch.plan.edits.steps import try_steps
from imagepatch.plan.forms import form_for, is_satisfied
from imagepatch.plan.history.changed_places import Fate
from imagepatch.plan.history.recorded_fixes import intact_entry
from imagepatch.plan.history.undone_fixes import OUTLASTS, describe_fate, fate_of, recorded_fate
from imagepatch.plan.packages.recorded import why_left, why_not_as_recorded
from imagepatch.plan.result import Plan, PlannedRecipe
from imagepatch.plan.variables import VARIABLES_HOLD, doubts_about, why_not_set
from imagepatch.plan.workspace import PlannedFile, Workspace
from imagepatch.python_env import Environment, Found, Missing
from imagepatch.recipe import Condition, PackageRange, Recipe
from imagepatch.rewrite import Finding
from imagepatch.support import Change, Changes, Files, Kind, content_at, digest_at


def static_checks(plan: Plan, finished: Files) -> list[Check]:
    """Check every recipe on the tree as all of them leave it. One that does not hold there is `rejected`."""
    workspace = Workspace(finished, plan.workspace.launch)
    checks: list[Check] = []
    for planned in plan.recipes:
        environment = workspace.environment(planned.recipe.python)
        checks += _edit_checks(planned)
        if planned.report.outcome.ok:
            checks += _confirm_form(planned, plan, environment)
        if planned.in_force:
            checks += _confirm_serving(planned, plan, environment)
            checks += _confirm_packages(planned, plan, environment)
            checks += _assertion_checks(planned, environment)
            checks += _confirm_kept(planned, plan, environment)
            checks += _confirm_variables(planned, plan, environment)
        else:
            checks += _confirm_retired(planned, environment)
            _confirm_skipped(planned, plan, environment)
            reason = f"the recipe is {planned.report.outcome}"
            checks += [_check(planned, str(each), Result.NOT_RUN, reason) for each in planned.recipe.asserts]
    return checks


def check_written(plan: Plan, finished: Files, written: Changes) -> list[Check]:
    """That a finished tree holds everything that was written, and that the static proof holds on it too."""
    wrong = [path for path, change in written.items() if not _holds(finished, path, change)]
    result = Result.FAILED if wrong else Result.PASSED
    detail = f"other bytes at {', '.join(wrong)}" if wrong else f"{len(written)} paths read back"
    name = "the image holds the planned bytes"
    read_back = [
        _check(planned, name, result, detail) for planned in plan.recipes if planned.files or planned.packages
    ]
    return read_back + static_checks(plan, finished)


def _holds(files: Files, path: str, change: Change) -> bool:
    entry = files.stat(path)
    if change.content is None:
        return entry is None or (entry.kind is Kind.FOLDER and bool(files.list(path)))
    return digest_at(files, path) == change.digest


def _check(planned: PlannedRecipe, name: str, result: Result, detail: str = "") -> Check:
    return Check("static", planned.recipe.name, name, result, detail)


def _edit_checks(planned: PlannedRecipe) -> Iterator[Check]:
    report = planned.report
    if not planned.recipe.edits:
        return
    if planned.is_by_record:
        yield _check(planned, "the files are as the record gives them", Result.PASSED)
    elif report.outcome is Outcome.INAPPLICABLE:
        yield _check(planned, "`requires` is met", Result.FAILED, report.detail)
    elif report.outcome is not Outcome.RETIRED:
        result = Result.PASSED if planned.in_force else Result.NOT_RUN if report.outcome.ok else Result.FAILED
        yield _check(planned, "each edit is confirmed", result, report.detail)
    for reason in dict.fromkeys(planned.not_run):
        yield _check(planned, "a check of the edited code", Result.NOT_RUN, reason)
    yield from (each.as_check(report.name) for each in planned.allowed)


def _confirm_form(planned: PlannedRecipe, plan: Plan, environment: Environment) -> Iterator[Check]:
    """An audit chooses the form by the finished files. It must come to the same, or one that passes."""
    chosen = form_for(planned.as_loaded, environment, [plan.new_record(None)] if planned.packages else [])
    if chosen.hash != planned.recipe.hash and not is_satisfied(chosen, environment):
        when = planned.recipe.when if chosen is planned.as_loaded else chosen.when
        message = "once all recipes are applied, the image calls for another form of this one"
        hint = (
            "Give `when` conditions that the edits do not change. Put a recipe that changes a version first."
        )
        _reject(planned, "", Finding(message, hint), when[0].source)
        yield _check(planned, "the finished image gets the same form", Result.FAILED, message)


def _confirm_serving(planned: PlannedRecipe, plan: Plan, environment: Environment) -> Iterator[Check]:
    """A later edit may have added a file that an import finds first."""
    for file in planned.files:
        place = environment.locate(file.file)
        if isinstance(place, Found):
            rivals = " or ".join(environment.rivals(file.file))
            if rivals or place.shadowed_by:
                other = (
                    f"{rivals} may serve instead"
                    if rivals
                    else f"the default Python imports {place.shadowed_by}"
                )
                detail = f"the recipe gives this path, but {other}"
                yield _check(planned, f"{file.path} is the copy that serves", Result.NOT_RUN, detail)
            # A module may have become a package of that name, or the other way round.
            if place.path != file.path and not any(place.path == each.path for each in planned.files):
                hint = "Edit the copy that serves, or remove it."
                _reject(
                    planned,
                    file,
                    Finding(f"once all recipes are applied, {escaped(place.path)} shadows it", hint),
                )
        elif not isinstance(place, Missing) or environment.files.stat(file.path):
            _reject(planned, file, why_not_found(file.file, place))
        elif place.instead and not any(place.instead == x.path for one in plan.recipes for x in one.files):
            finding = Finding(f"once all recipes are applied, {escaped(place.reason)}", "Remove that too.")
            _reject(planned, file, finding)


def _confirm_packages(planned: PlannedRecipe, plan: Plan, environment: Environment) -> Iterator[Check]:
    record = plan.new_record(None) if planned.packages else plan.earlier
    for package in planned.packages:
        entry = package.entry
        problem = why_not_as_recorded(record, entry, environment)
        problem = problem or (None if entry.after else why_left(environment, package.modules))
        name = f"{entry.name} {entry.after} serves, as installed" if entry.after else f"{entry.name} is gone"
        yield _check(planned, name, Result.FAILED if problem else Result.PASSED, problem or "")
        for reason in dict.fromkeys(package.not_run):
            yield _check(planned, f"a check of {entry.name}", Result.NOT_RUN, reason)
        if problem:
            hint = (
                "Remove that copy or take it off the import path. If a later edit brings it, leave one out."
            )
            finding = Finding(f"once all recipes are applied, {problem}", hint)
            _reject(planned, package.report.file, finding)


def _confirm_skipped(planned: PlannedRecipe, plan: Plan, environment: Environment) -> None:
    """A later recipe may have brought the package, or the version, that it is for."""
    recipe, report = planned.recipe, planned.report
    if not (report.outcome is Outcome.SKIPPED and report.detail.startswith(Outcome.INAPPLICABLE)):
        return
    later = plan.recipes[plan.recipes.index(planned) + 1 :]
    if any(each.report.outcome is Outcome.APPLIED for each in later) and not any(
        excuse(recipe, environment) for excuse in (unmet_requirements, lacks_for_recipe)
    ):
        finding = Finding(
            "it was skipped, and applies once the later recipes have brought their packages",
            "Put this recipe after the one that installs them.",
        )
        planned.failures.clear()
        _reject(planned, "", finding, recipe.document.origin.at("name"))


def _confirm_kept(planned: PlannedRecipe, plan: Plan, environment: Environment) -> Iterator[Check]:
    later, steps = plan.recipes[plan.recipes.index(planned) + 1 :], planned.recipe.edits
    finished, is_earlier = environment.files, planned.report.outcome is Outcome.PRESENT
    record = plan.new_record(None) if is_earlier else plan.earlier
    entry = intact_entry(record, planned.recipe, environment) if is_earlier else None
    for file in planned.files if planned.in_force else ():
        if entry and (recorded := next((one for one in entry.files if one.path == file.path), None)):
            fate, reason = recorded_fate(record, entry, recorded, finished, steps)
        else:
            fate = fate_of(steps, file, content_at(finished, file.path))
            names = [each.recipe.name for each in later if any(one.path == file.path for one in each.files)]
            reason = describe_fate(fate, file.path, names)
        if fate is not Fate.KEPT:
            yield _check(planned, OUTLASTS, Result.FAILED if fate is Fate.UNDONE else Result.NOT_RUN, reason)
        if fate is Fate.UNDONE:
            hint = "Leave one of them out. If that code is meant to stay, narrow this edit with `in`."
            _reject(planned, file, Finding(reason, hint))
        elif file.mode and (now := finished.stat(file.path)) and now.mode != file.mode:
            finding = Finding(f"a later edit gives it the mode {now.mode:04o}", "Leave one of them out.")
            _reject(planned, file, finding)
    if reason := work_elsewhere(steps, {file.path for file in planned.files}, environment) or "":
        yield _check(planned, OUTLASTS, Result.FAILED, reason)
        hint = "Put the edit after the one that brings this code, or leave the file out with `exclude`."
        _reject(planned, "", Finding(f"once all recipes are applied, {reason}", hint))


def _confirm_variables(planned: PlannedRecipe, plan: Plan, environment: Environment) -> Iterator[Check]:
    recipe = planned.recipe
    if not recipe.env:
        return
    problem, hint = why_not_set(recipe.env, environment), "Edit the script that changes it, too."
    for other in (each.recipe for each in plan.recipes if each.report.outcome.has_fix):
        for name in (name for name, value in other.env.items() if recipe.env.get(name, value) != value):
            problem, hint = f"{other.name} gives {name} another value", "Leave one of them out."
    yield _check(planned, VARIABLES_HOLD, Result.FAILED if problem else Result.PASSED, problem or "")
    if problem:
        _reject(planned, "", Finding(problem, hint), recipe.document.origin.at("env"))
    else:
        yield from doubts_about(recipe.name, recipe.env, environment)


def _confirm_retired(planned: PlannedRecipe, environment: Environment) -> Iterator[Check]:
    """A later recipe may have removed the upstream fix."""
    if not planned.retired:
        return
    recipe = planned.recipe
    for condition in recipe.fixed_when:
        if (broken := why_not(condition, environment)) and _is_needed_again(recipe, condition, environment):
            message = f"once all recipes are applied, it no longer holds that {condition}"
            hint = "A later recipe removes the upstream fix. Leave one of them out."
            _reject(planned, "", Finding(message, hint, broken.excerpts), condition.source)
    result = Result.FAILED if planned.failures else Result.PASSED
    yield _check(planned, "`fixed_when` holds", result, planned.report.detail)


def _is_needed_again(recipe: Recipe, broken: Condition, environment: Environment) -> bool:
    """A later edit may only have reworded upstream's fix. Another version must show that it has the fix."""
    if isinstance(broken, PackageRange):
        return not is_satisfied(recipe, environment)
    edits = try_steps(recipe.edits, environment.files, environment.launch, recipe.python)
    return any(edit.outcome is Outcome.APPLIED for edit in edits) or bool(
        why_not_set(recipe.env, environment)
    )


def _assertion_checks(planned: PlannedRecipe, environment: Environment) -> Iterator[Check]:
    for assertion in planned.recipe.asserts:
        finding = why_not(assertion, environment)
        if finding is None:
            yield _check(planned, str(assertion), Result.PASSED)
            continue
        yield _check(planned, str(assertion), Result.FAILED, finding.message)
        file = next((file for file in planned.files if file.file == assertion.file), assertion.file)
        hint = finding.hint or "Mend the edits or the assertion."
        failed = Finding(f"the assertion fails: {finding.message}", hint, finding.excerpts)
        _reject(planned, file, failed, assertion.source)


def _reject(planned: PlannedRecipe, file: PlannedFile | str, finding: Finding, source: str = "") -> None:
    """Lay the failure on the file's last edit, or else on the recipe's."""
    report = planned.report
    failure = edit_report(file, Outcome.REJECTED, finding)
    edits = [edit for edit in report.edits if edit.file == failure.file] or report.edits
    failure.source = source or edits[-1].source
    planned.failures.append(failure)
    if edits and edits[-1].outcome.ok:
        edits[-1].outcome, edits[-1].message, edits[-1].hint = Outcome.REJECTED, finding.message, finding.hint
    if report.outcome.ok:
        report.outcome, report.detail = Outcome.REJECTED, finding.message
