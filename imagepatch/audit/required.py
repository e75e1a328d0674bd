"""The caller's recipes on any image. The record counts only where the files cannot tell."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from imagepatch.audit.served_files import ServedFiles
from imagepatch.errors import UsageError
from imagepatch.formats import (
    Check,
    EditReport,
    Outcome,
    RecipeReport,
    Record,
    RecordedRecipe,
    not_run,
    static_check,
)
from imagepatch.plan import (
    MATCHING,
    Fate,
    doubts_about,
    earlier_version_hint,
    form_for,
    form_in_doubt,
    intact_entry,
    is_unclear,
    lacks_for_recipe,
    lacks_metadata,
    recipe_report,
    recorded_fate,
    try_steps,
    unmet_requirements,
    where_still_broken,
    why_not,
    why_not_set,
    why_retired,
    work_elsewhere,
)
from imagepatch.python_env import Found
from imagepatch.recipe import PackageEdit, Patch, Recipe, Remove, Step
from imagepatch.rewrite import Codemod
from imagepatch.support import MAX_FILE_BYTES

_STRONGEST_FIRST = (Outcome.CLAIMED, Outcome.PRESENT, Outcome.RETIRED, Outcome.INAPPLICABLE)

Verdict = tuple[Outcome, str]


def check_required(
    recipes: Sequence[Recipe], served: ServedFiles, records: Collection[Record]
) -> tuple[list[RecipeReport], list[Check]]:
    """Each recipe sees the files as they are, never as another recipe would leave them."""
    reports: dict[str, RecipeReport] = {}
    checks: list[Check] = []
    for loaded in recipes:
        recipe = loaded
        # An image that lacks the recipe's `python` is judged below.
        with suppress(UsageError):
            recipe = form_for(loaded, served.environment(loaded.python), records)
        report = reports[recipe.name] = _Evaluation(recipe, served, records).report()
        _count_includes(recipe, report, [reports[each.name] for each in recipe.includes])
        name = "the required fix is there"
        if report.outcome in (Outcome.CLAIMED, Outcome.INAPPLICABLE):
            checks.append(not_run(name, f"{report.outcome}: {report.detail}", recipe.name))
        else:
            problems = [f"{report.outcome}: {report.detail}"] if report.outcome.fails_audit else []
            checks.append(static_check(name, problems, recipe.name))
        if report.outcome.has_fix:
            unfetched = (edit for edit in report.edits if edit.change and edit.hint)
            checks += (not_run(f"a check of {edit.package}", edit.hint, recipe.name) for edit in unfetched)
            checks += served.doubts(recipe.name, _fixed_files(recipe, report), recipe.python)
            checks += doubts_about(recipe.name, recipe.env, served.environment(recipe.python))
    return list(reports.values()), checks


def _fixed_files(recipe: Recipe, report: RecipeReport) -> list[str]:
    spreads = {step.source for step in recipe.edits if step.spread}
    return [*recipe.edited_files, *(edit.file for edit in report.edits if edit.source in spreads)]


def _count_includes(recipe: Recipe, report: RecipeReport, included: list[RecipeReport]) -> None:
    if not included or not report.outcome.has_fix:
        return
    if failed := next((each for each in included if each.outcome.fails_audit), None):
        report.outcome, report.detail = failed.outcome, f"it includes {failed.name}"
    elif not (recipe.edits or recipe.env):
        report.outcome = min((each.outcome for each in included), key=_STRONGEST_FIRST.index)
        report.detail = "through " + ", ".join(each.name for each in included)


def _as_recorded(step: Step, entry: RecordedRecipe | None) -> list[Step]:
    if entry and isinstance(step.edit, Remove):
        return []
    if entry and step.spread and getattr(step.edit, "count", "all") == "all":
        return [step.on(file.file) for file in entry.files if step.covers(file.file)]
    return [step]


def _removals(steps: Sequence[Step], entry: RecordedRecipe) -> list[EditReport]:
    return [
        EditReport(
            file=file.path,
            outcome=Outcome.PRESENT,
            source=step.source,
            package=f"{file.package} {entry.packages.get(file.package, '')}" if file.package else "",
        )
        for step in steps
        for file in entry.files
        if isinstance(step.edit, Remove) and step.covers(file.file)
    ]


class _Evaluation:
    def __init__(self, recipe: Recipe, served: ServedFiles, records: Collection[Record]) -> None:
        self._recipe = recipe
        self._served = served
        self._records = records
        self._environment = served.environment(recipe.python)
        self._report = recipe_report(recipe, Outcome.MISSING)

    def report(self) -> RecipeReport:
        report, recipe = self._report, self._recipe
        try:
            self._read_ahead()
            with MATCHING:
                report.outcome, report.detail = self._verdict()
            if not report.outcome.fails_audit and report.outcome is not Outcome.INAPPLICABLE:
                names = _fixed_files(recipe, report)
                packages = [each.name for each in recipe.packages]
                mounts = self._served.mounted_over(sorted(recipe.named_files), packages, recipe.python)
                for bypass in (*self._served.bypasses(names, recipe.python, names), *mounts):
                    report.outcome, report.detail = Outcome.MISSING, bypass
            if report.outcome.has_fix and (unset := why_not_set(recipe.env, self._environment)):
                report.outcome, report.detail = Outcome.MISSING, unset
        except UsageError as error:
            # The image lacks the recipe's `python`.
            self._environment = self._served.environment(None)
            report.outcome, report.detail = self._absent() or (Outcome.AMBIGUOUS, error.message)
        return report

    def _read_ahead(self) -> None:
        """Fetch the files while other threads may do the same, and note their packages."""
        places = [self._environment.locate(name) for name in sorted(self._recipe.named_files)]
        owners = [
            each for one in self._recipe.requires for each in self._environment.distributions(one.package)
        ]
        owners += (
            each for one in self._recipe.packages for each in self._environment.distributions(one.name)
        )
        for place in places:
            if isinstance(place, Found):
                if (entry := self._served.files.stat(place.path)) and entry.size <= MAX_FILE_BYTES:
                    self._served.files.read(place.path)
                owners += [place.distribution] if place.distribution else []
        self._report.packages = dict(sorted({each.name: each.version for each in owners}.items()))

    def _verdict(self) -> Verdict:
        recipe, files = self._recipe, self._served.files
        if doubt := form_in_doubt(recipe, self._environment):
            return doubt.outcome, doubt.message
        reason = why_retired(recipe, self._environment)
        retired = (Outcome.RETIRED, reason) if reason else None
        entries = ((record, intact_entry(record, recipe, self._environment)) for record in self._records)
        record, entry = next(((record, entry) for record, entry in entries if entry), (None, None))
        if not record or not entry:
            return retired or self._outside_requires() or self._absent() or self._by_files()
        fates = (recorded_fate(record, entry, file, files, recipe.edits) for file in entry.files)
        fate, reason = max(fates, default=(Fate.KEPT, ""))
        undone = reason if fate is Fate.UNDONE else None
        undone = undone or work_elsewhere(recipe.edits, {x.path for x in entry.files}, self._environment)
        self._report.diff = "" if undone else entry.diff
        outcome, detail = self._by_files(entry)
        for edit in self._report.edits:
            if edit.outcome is Outcome.PRESENT and not undone:
                edit.message, edit.excerpts = "", []
        if outcome is Outcome.PRESENT and not undone:
            return outcome, detail
        if retired:
            return retired
        # A diff also sets modes, of which the record says nothing.
        diffs = [step for step in recipe.edits if isinstance(step.edit, Patch | PackageEdit)]
        tried = try_steps(diffs, files, self._served.launch, recipe.python, self._records)
        if any(edit.outcome is Outcome.APPLIED for edit in tried):
            return Outcome.MISSING, f"{detail}, whatever the record says"
        if failure := undone or self._failed_assertion():
            return Outcome.MISSING, failure
        for edit in self._report.edits:
            if not edit.outcome.ok:
                edit.outcome, edit.message, edit.hint, edit.excerpts = Outcome.CLAIMED, "", "", []
        return (
            Outcome.CLAIMED,
            reason or "the files are as the record gives them, but cannot show this edit by themselves",
        )

    def _outside_requires(self) -> Verdict | None:
        environment = self._environment
        for wanted, finding in unmet_requirements(self._recipe, environment):
            if is_unclear(wanted, environment):
                return Outcome.AMBIGUOUS, finding.message
            if not lacks_metadata(environment, wanted.package):
                if place := where_still_broken(self._recipe, environment):
                    self._by_files()
                    return Outcome.MISSING, (
                        f"{place} still needs the edit, although {finding.message}. "
                        "Correct `requires`, or say with `fixed_when` that this version is fine"
                    )
                return Outcome.INAPPLICABLE, finding.message
        return None

    def _absent(self) -> Verdict | None:
        return lacks_for_recipe(self._recipe, self._environment)

    def _by_files(self, entry: RecordedRecipe | None = None) -> Verdict:
        """An intact `entry` names the files that were removed, and those that an uncounted glob changed."""
        recipe, report = self._recipe, self._report
        steps = [step for step in recipe.edits if not isinstance(step.edit, Codemod)]
        tried = [part for step in steps for part in _as_recorded(step, entry)]
        report.edits = try_steps(tried, self._served.files, self._served.launch, recipe.python, self._records)
        report.edits += _removals(steps, entry) if entry else ()
        needed = [edit for edit in report.edits if edit.outcome is Outcome.APPLIED]
        for edit in needed:
            edit.outcome = Outcome.MISSING
        if needed and needed[0].change:
            return Outcome.MISSING, ": ".join(
                filter(None, (f"it still needs to {needed[0].change}", needed[0].message))
            )
        if needed:
            lines = f":{needed[0].lines[0]}" if needed[0].lines else ""
            return Outcome.MISSING, f"{needed[0].file}{lines} still needs the edit"
        if failed := next((edit for edit in report.edits if not edit.outcome.ok), None):
            hints = (earlier_version_hint(record, recipe) for record in self._records)
            return failed.outcome, ". ".join(filter(None, (failed.message, *hints)))
        if len(steps) < len(recipe.edits):
            detail = "an audit runs no codemod, and neither a record nor `fixed_when` shows this one"
            return Outcome.MISSING, detail
        failure = self._failed_assertion()
        return (Outcome.MISSING, failure) if failure else (Outcome.PRESENT, "")

    def _failed_assertion(self) -> str | None:
        for assertion in self._recipe.asserts:
            if finding := why_not(assertion, self._environment):
                return f"the assertion that {assertion} fails: {finding.message}"
        return None
