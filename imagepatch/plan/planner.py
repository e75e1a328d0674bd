"""Recipes and a file tree in, a plan out. `build`, `plan`, `apply`, `verify` and `audit` all use it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from imagepatch.formats import RECORD_PATH, Allowed, Outcome, Record, read_record
from imagepatch.plan.absent_packages import lacks_metadata, why_not_meant
from imagepatch.plan.allowances import not_allowed, stale
from imagepatch.plan.conditions import is_unclear, unmet_requirements, where_still_broken, why_retired
from imagepatch.plan.edit_reports import edit_report
from imagepatch.plan.edits.diff_paths import left_out_notes
from imagepatch.plan.edits.many_files import idle_exclusions, work_elsewhere
from imagepatch.plan.edits.patches import unpinned_notes
from imagepatch.plan.edits.steps import StepRunner, try_steps
from imagepatch.plan.forms import form_for, form_in_doubt
from imagepatch.plan.history.changed_places import Fate
from imagepatch.plan.history.earlier_changes import note_earlier_changes
from imagepatch.plan.history.lost_fixes import warn_of_lost_fixes
from imagepatch.plan.history.recorded_fixes import earlier_version_hint, intact_entry
from imagepatch.plan.history.undone_fixes import recorded_fate
from imagepatch.plan.result import Plan, PlannedRecipe, recipe_report
from imagepatch.plan.static_proof import static_checks
from imagepatch.plan.workspace import PlannedFile, RecipeFiles, Workspace, is_python
from imagepatch.python_env import Environment, Found, Launch, stale_bytecode
from imagepatch.recipe import PackageEdit, Recipe
from imagepatch.rewrite import review, unified_diff
from imagepatch.support import SILENT, Change, Files, Overlay, Progress


def plan_recipes(
    recipes: Sequence[Recipe],
    files: Files,
    launch: Launch,
    *,
    record_path: str = RECORD_PATH,
    record: Record | None = None,
    progress: Progress = SILENT,
) -> Plan:
    """`record` stands in for the one at `record_path`; with an empty one, only the files count."""
    plan = Plan(Workspace(files, launch), record or read_record(files, record_path), record_path)
    plan.workspace.progress = progress
    # These variables will be set whatever the image has, so they decide which copy serves for every recipe.
    for recipe in recipes:
        if not (recipe.forms or recipe.fixed_when or recipe.document.optional):
            plan.workspace.set_variables(recipe.env)
    for recipe in recipes:
        plan.recipes.append(_RecipeRun(plan, recipe).run())
    if any(planned.packages for planned in plan.recipes):
        from imagepatch.plan.packages.review import review_packages

        review_packages(plan)
    plan.checks = static_checks(plan, plan.workspace.files)
    if plan.ok:
        warn_of_lost_fixes(plan)
        plan.changes = plan.workspace.net_changes()
        note_earlier_changes(plan)
        plan.stale_bytecode = list(dict.fromkeys(_stale_bytecode(plan)))
        plan.changes |= dict.fromkeys(plan.stale_bytecode, Change(None))
    return plan


def _stale_bytecode(plan: Plan) -> Iterator[str]:
    """A fix made by other means may have left bytecode that Python runs without a look at the source."""
    for planned in plan.recipes:
        environment = plan.workspace.environment(planned.recipe.python)
        names = {*planned.recipe.named_files, *(file.file for file in planned.files)}
        for name in sorted(names) if planned.in_force or planned.retired else ():
            place = environment.locate(name)
            if isinstance(place, Found) and place.path not in plan.changes:
                yield from stale_bytecode(environment, place.path, [name])


def _mode(files: Files, file: PlannedFile) -> int:
    entry = files.stat(file.path)
    return entry.mode if entry else 0o644


class _RecipeRun:
    def __init__(self, plan: Plan, recipe: Recipe) -> None:
        self._plan = plan
        self._files = RecipeFiles(plan.workspace, recipe.python)
        self._recipe = form_for(recipe, self._files.environment, [plan.earlier])
        self._report = recipe_report(self._recipe, Outcome.PRESENT)
        self._planned = PlannedRecipe(self._recipe, self._report, as_loaded=recipe)

    def run(self) -> PlannedRecipe:
        report, planned, workspace = self._report, self._planned, self._plan.workspace
        found = Overlay(workspace.files.base)
        found.changes = before = dict(workspace.files.changes)
        launch = workspace.launch
        workspace.records = [self._plan.new_record(None)] if self._recipe.packages else []
        if doubt := form_in_doubt(self._recipe, self._files.environment):
            planned.failures.append(doubt)
        elif self._is_in_record():
            self._set_variables()
        elif not (self._retired() or self._inapplicable()):
            self._set_variables()
            self._edit()
        if planned.failures:
            workspace.restore(before, launch)
            report.outcome, report.detail = planned.failures[0].outcome, planned.failures[0].message
            self._skip_or_advise()
        elif planned.in_force:
            if report.outcome is Outcome.APPLIED and (hint := self._earlier_version()):
                report.warnings.append(hint)
            planned.files, planned.packages = list(self._files.by_path.values()), self._files.packages
            report.diff = "".join(
                unified_diff(
                    file.before, file.after, file.path, (_mode(found, file), _mode(workspace.files, file))
                )
                for file in planned.files
            )
            report.warnings += left_out_notes(self._recipe, self._files.environment)
            report.warnings += idle_exclusions(self._recipe.edits, self._files.environment)
            report.warnings += unpinned_notes(self._recipe, planned.files)
        report.packages = self._packages()
        return planned

    def _skip_or_advise(self) -> None:
        recipe, report, environment = self._recipe, self._report, self._files.environment
        failures, outcome = self._planned.failures, report.outcome
        absent = outcome is Outcome.DRIFTED and why_not_meant(recipe, environment)
        drifted = outcome is Outcome.DRIFTED and not absent
        if hint := not absent and self._earlier_version():
            for failure in failures:
                failure.hint = failure.hint if failure.outcome is Outcome.INAPPLICABLE else hint
        if drifted and recipe.document.optional is True:
            report.warnings.append(
                f"{recipe.name} has drifted, and `optional` lets the image pass without this fix. "
                "Update the recipe; `optional: inapplicable` skips only what does not apply."
            )
        elif not (absent or outcome is Outcome.INAPPLICABLE):
            return
        elif recipe.document.optional is not True and any(
            lacks_metadata(environment, each.file) for each in failures if not absent
        ):
            failures[
                -1
            ].hint = "Its code is here without its metadata. Install it, or leave it out of `requires`."
            return
        elif not recipe.document.optional:
            failures[-1].hint += " If the recipe is for other images, give it `optional: inapplicable`."
            return
        elif absent:
            outcome, report.detail = Outcome.INAPPLICABLE, absent
        elif place := where_still_broken(recipe, environment):
            report.warnings.append(
                f"{recipe.name} is skipped for its `requires`, yet {place} needs the edit."
            )
        report.outcome, report.detail = Outcome.SKIPPED, f"{outcome}: {report.detail}"
        for edit in report.edits:
            edit.outcome = Outcome.SKIPPED if edit.outcome is Outcome.APPLIED else edit.outcome

    def _earlier_version(self) -> str:
        return earlier_version_hint(self._plan.earlier, self._recipe)

    def _is_in_record(self) -> bool:
        this_run = (each.recipe.hash for each in self._plan.recipes)
        if not (self._plan.earlier.builds or self._recipe.hash in this_run):
            return False  # spares hashing every file once for each recipe
        record, environment = self._plan.new_record(None), self._files.environment
        launch = replace(environment.launch, env={**environment.launch.env, **self._recipe.env})
        if launch != environment.launch:  # The recipe's variables may choose other copies.
            environment = Environment(environment.files, launch, self._recipe.python)
        entry = intact_entry(record, self._recipe, environment)
        if not entry or any(
            recorded_fate(record, entry, file, environment.files, self._recipe.edits)[0] is Fate.UNDONE
            for file in entry.files
        ):
            return False
        recorded_paths = {file.file: file.path for file in entry.files}
        if work_elsewhere(self._recipe.edits, set(recorded_paths.values()), environment):
            return False
        packages = [step for step in self._recipe.edits if isinstance(step.edit, PackageEdit)]
        tried = try_steps(packages, environment.files, launch, self._recipe.python, [record])
        if any(edit.outcome is not Outcome.PRESENT for edit in tried):
            return False
        self._plan.workspace.set_variables(self._recipe.env)
        self._report.edits = StepRunner(self._files).run_all(packages)
        modes = {file.path: int(file.mode, 8) for file in entry.files if file.mode}
        for step in self._recipe.edits:
            for name in filter(step.covers, recorded_paths) if step.spread else step.files:
                file = self._files.open(name)
                if not isinstance(file, PlannedFile):
                    file = self._files.absent(name, recorded_paths[name])
                file.mode = modes.get(file.path)
                self._report.edits.append(edit_report(file, Outcome.PRESENT))
                self._report.edits[-1].source = step.source
        self._planned.is_by_record, self._planned.allowed = True, entry.allow or []
        self._report.detail = "the record vouches for it"
        return True

    def _retired(self) -> bool:
        if reason := why_retired(self._recipe, self._files.environment):
            self._report.outcome, self._report.detail, self._planned.retired = Outcome.RETIRED, reason, True
        return bool(reason)

    def _inapplicable(self) -> bool:
        environment = self._files.environment
        for wanted, finding in unmet_requirements(self._recipe, environment):
            outcome = Outcome.AMBIGUOUS if is_unclear(wanted, environment) else Outcome.INAPPLICABLE
            self._planned.failures.append(edit_report(wanted.package, outcome, finding))
            self._planned.failures[-1].source = wanted.source
        return bool(self._planned.failures)

    def _set_variables(self) -> None:
        workspace, env = self._plan.workspace, self._recipe.env
        earlier = {**workspace.base_launch.env, **self._plan.env} if env else {}
        workspace.set_variables(env)
        if changed := [name for name in env if env[name] != earlier.get(name)]:
            self._report.outcome, self._report.detail = Outcome.APPLIED, f"it sets {', '.join(changed)}"

    def _edit(self) -> None:
        report = self._report
        if not self._recipe.edits:
            if self._recipe.includes and report.outcome is not Outcome.APPLIED:
                self._stand_for_includes()
            return
        runner = StepRunner(self._files)
        report.edits = runner.run_all(self._recipe.edits)
        self._planned.not_run = runner.not_run
        # What is rejected stops the build, and a plain `optional` recipe that has drifted must not.
        if self._recipe.document.optional is not True or all(edit.outcome.ok for edit in report.edits):
            self._review()
        self._planned.failures = [edit for edit in report.edits if not edit.outcome.ok]
        if any(edit.outcome is Outcome.APPLIED for edit in report.edits):
            report.outcome = Outcome.APPLIED

    def _review(self) -> None:
        """A file with a failed edit is only half made, so what it lacks says nothing."""
        edits = [edit for edit in self._report.edits if not edit.change]
        failed = {edit.file for edit in edits if not edit.outcome.ok}
        last_edits = {e.file: e for e in edits if e.outcome is Outcome.APPLIED and e.file not in failed}
        for path, edit in last_edits.items():
            file = self._files.by_path[path]
            if file.after is None or not (file.is_parsed or is_python(path, file.after)):
                continue
            own = [step.on(file.file).edit for step in self._recipe.edits if step.covers(file.file)]
            verdict = review(file.moved_from if file.before is None else file.before, file.after, path, own)
            self._planned.not_run += verdict.not_run
            entries = [entry for entry in self._recipe.document.allow if entry.file == file.file]
            used = [entry for entry in entries if any(entry.finding == each.key for each in verdict.findings)]
            self._planned.allowed += [Allowed(each.finding, each.reason.strip(), file.file) for each in used]
            finding = not_allowed(verdict.findings, entries, file.file)
            # An edit that was there already may be the one that had the finding.
            is_whole = all(each.outcome is Outcome.APPLIED for each in edits if each.file == path)
            if not finding and is_whole and not self._recipe.is_for_example:
                finding = stale(verdict.findings, entries)
            if finding:
                edit.outcome, edit.excerpts = Outcome.REJECTED, list(finding.excerpts)
                edit.message, edit.hint = finding.message, finding.hint

    def _stand_for_includes(self) -> None:
        """A recipe with no edits of its own has the outcome of those that it includes."""
        names = {recipe.name for recipe in self._recipe.includes}
        included = [each.report for each in self._plan.recipes if each.recipe.name in names]
        outcomes = [each.outcome for each in included]
        outcomes += [Outcome.PRESENT] * bool(self._recipe.env)
        ranked = (Outcome.APPLIED, Outcome.PRESENT, Outcome.SKIPPED, Outcome.RETIRED)
        self._report.outcome = min(outcomes, key=lambda each: ranked.index(each) if each.ok else -1)
        self._report.detail = "through " + ", ".join(f"{each.name} ({each.outcome})" for each in included)

    def _packages(self) -> dict[str, str]:
        packages = {file.package: file.version or "" for file in self._files.by_path.values() if file.package}
        for name in (
            *(each.package for each in self._recipe.requires),
            *(x.name for x in self._recipe.packages),
        ):
            for distribution in self._files.environment.distributions(name):
                packages.setdefault(distribution.name, distribution.version)
        return dict(sorted(packages.items()))
