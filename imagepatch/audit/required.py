"""The caller's recipes on any image. The record counts only where the files cannot tell."""

from collections.abc import Collection, Sequence

from imagepatch.audit.served_files import ServedFiles
from imagepatch.errors import UsageError
from imagepatch.formats import Check, Outcome, RecipeReport, Record, not_run, static_check
from imagepatch.plan import (
    MATCHING,
    Fate,
    earlier_version_hint,
    intact_entry,
    is_unclear,
    lacks_metadata,
    recipe_report,
    recorded_fate,
    try_steps,
    unmet_requirements,
    where_still_broken,
    why_absent,
    why_not,
    why_retired,
)
from imagepatch.python_env import Found
from imagepatch.recipe import Patch, Recipe
from imagepatch.rewrite import Codemod

_STRONGEST_FIRST = (Outcome.CLAIMED, Outcome.PRESENT, Outcome.RETIRED, Outcome.INAPPLICABLE)

Verdict = tuple[Outcome, str]


def check_required(
    recipes: Sequence[Recipe], served: ServedFiles, records: Collection[Record]
) -> tuple[list[RecipeReport], list[Check]]:
    """Each recipe sees the files as they are, never as another recipe would leave them."""
    reports: dict[str, RecipeReport] = {}
    checks: list[Check] = []
    for recipe in recipes:
        report = reports[recipe.name] = _Evaluation(recipe, served, records).report()
        _count_includes(recipe, report, [reports[each.name] for each in recipe.includes])
        name = "the required fix is there"
        if report.outcome in (Outcome.CLAIMED, Outcome.INAPPLICABLE):
            checks.append(not_run(name, f"{report.outcome}: {report.detail}", recipe.name))
        else:
            problems = [f"{report.outcome}: {report.detail}"] if report.outcome.fails_audit else []
            checks.append(static_check(name, problems, recipe.name))
        if report.outcome.has_fix:
            checks += served.doubts(recipe.name, recipe.edited_files, recipe.python)
    return list(reports.values()), checks


def _count_includes(recipe: Recipe, report: RecipeReport, included: list[RecipeReport]) -> None:
    if not included or not report.outcome.has_fix:
        return
    if failed := next((each for each in included if each.outcome.fails_audit), None):
        report.outcome, report.detail = failed.outcome, f"it includes {failed.name}"
    elif not recipe.edits:
        report.outcome = min((each.outcome for each in included), key=_STRONGEST_FIRST.index)
        report.detail = "through " + ", ".join(each.name for each in included)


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
                for bypass in self._served.bypasses(recipe.edited_files, recipe.python, recipe.edited_files):
                    report.outcome, report.detail = Outcome.MISSING, bypass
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
        for place in places:
            if isinstance(place, Found):
                self._served.files.read(place.path)
                owners += [place.distribution] if place.distribution else []
        self._report.packages = dict(sorted({each.name: each.version for each in owners}.items()))

    def _verdict(self) -> Verdict:
        recipe, files = self._recipe, self._served.files
        reason = why_retired(recipe, self._environment)
        retired = (Outcome.RETIRED, reason) if reason else None
        entries = ((record, intact_entry(record, recipe, self._environment)) for record in self._records)
        record, entry = next(((record, entry) for record, entry in entries if entry), (None, None))
        if not record or not entry:
            return retired or self._outside_requires() or self._absent() or self._by_files()
        fates = (recorded_fate(record, entry, file, files, recipe.edits) for file in entry.files)
        fate, reason = max(fates, default=(Fate.KEPT, ""))
        undone = reason if fate is Fate.UNDONE else None
        self._report.diff = "" if undone else entry.diff
        outcome, detail = self._by_files()
        for edit in self._report.edits:
            if edit.outcome is Outcome.PRESENT and not undone:
                edit.message, edit.excerpts = "", []
        if outcome is Outcome.PRESENT and not undone:
            return outcome, detail
        if retired:
            return retired
        # A diff also sets modes, of which the record says nothing.
        diffs = {step.source for step in recipe.edits if isinstance(step.edit, Patch)}
        if any(edit.outcome is Outcome.MISSING and edit.source in diffs for edit in self._report.edits):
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
        reason = why_absent(self._recipe, self._environment)
        return (Outcome.INAPPLICABLE, reason) if reason else None

    def _by_files(self) -> Verdict:
        recipe, report = self._recipe, self._report
        steps = [step for step in recipe.edits if not isinstance(step.edit, Codemod)]
        report.edits = try_steps(steps, self._served.files, self._served.launch, recipe.python)
        needed = [edit for edit in report.edits if edit.outcome is Outcome.APPLIED]
        for edit in needed:
            edit.outcome = Outcome.MISSING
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
