"""The caller's recipes on any image. The record counts only where the files cannot tell."""

import posixpath
import threading
from collections.abc import Collection, Sequence

from imagepatch.audit.served_files import ServedFiles
from imagepatch.errors import UsageError
from imagepatch.formats import Check, Outcome, RecipeReport, Record, not_run, static_check
from imagepatch.plan import (
    intact_entry,
    is_unclear,
    recipe_report,
    try_steps,
    why_not,
    why_retired,
    why_undone,
)
from imagepatch.python_env import Environment, Found, Missing, find_named, is_folder, other_copies
from imagepatch.recipe import Recipe, Write
from imagepatch.rewrite import Codemod
from imagepatch.support import parents

# Matching changes the recursion limit and the warning filters, which all threads share.
_MATCHING = threading.Lock()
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
            with _MATCHING:
                report.outcome, report.detail = self._verdict()
            if not report.outcome.fails_audit and report.outcome is not Outcome.INAPPLICABLE:
                for bypass in self._served.bypasses(recipe.edited_files, recipe.python):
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
        undone = next(filter(None, (why_undone(record, entry, f, files, recipe) for f in entry.files)), None)
        self._report.diff = "" if undone else entry.diff
        outcome, detail = self._by_files()
        if outcome is Outcome.PRESENT:
            return outcome, detail
        if retired:
            return retired
        if any(edit.outcome is Outcome.MISSING for edit in self._report.edits):
            return Outcome.MISSING, f"{detail}, whatever the record says"
        if failure := undone or self._failed_assertion():
            return Outcome.MISSING, failure
        for edit in self._report.edits:
            if not edit.outcome.ok:
                edit.outcome, edit.message, edit.hint, edit.excerpts = Outcome.CLAIMED, "", "", []
        return (
            Outcome.CLAIMED,
            "the files are as the record gives them, but cannot show this edit by themselves",
        )

    def _outside_requires(self) -> Verdict | None:
        environment = self._environment
        for wanted in self._recipe.requires:
            finding = why_not(wanted, environment)
            if finding and is_unclear(wanted, environment):
                return Outcome.AMBIGUOUS, finding.message
            # A checkout has no metadata. Its version is unknown, which excuses nothing.
            is_known = environment.distributions(wanted.package)
            if finding and (is_known or not _has_package(environment, wanted.package.replace("-", "_"))):
                return Outcome.INAPPLICABLE, finding.message
        return None

    def _absent(self) -> Verdict | None:
        """New files say nothing of whether the recipe applies, unless there is nowhere to put them."""
        recipe, environment = self._recipe, self._environment
        existing = [
            file
            for step in recipe.edits
            for file in step.files
            if not isinstance(step.edit, Write) or step.edit.overwrites
        ]
        if existing:
            is_absent = not any(_has_owner(environment, file) for file in existing)
        else:
            places = {file: environment.locate(file) for file in recipe.edited_files}
            is_absent = bool(places) and all(
                isinstance(place, Missing) and not (place.new_path or _has_owner(environment, file))
                for file, place in places.items()
            )
        names = ", ".join((existing or recipe.edited_files)[:3])
        return (Outcome.INAPPLICABLE, f"nothing here provides {names}") if is_absent else None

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
            return failed.outcome, failed.message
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


def _has_owner(environment: Environment, file: str) -> bool:
    """Whether the package or program that a file belongs to is in the tree, even with the file gone."""
    if not isinstance(environment.locate(file), Missing):
        return True
    _, in_site, relative = file.rpartition("-packages/")
    if in_site or not file.startswith("/"):
        return _has_package(environment, relative.partition("/")[0].removesuffix(".py"))
    folder, name = posixpath.split(file)
    ending = f"/{posixpath.basename(folder)}/{name}"
    # /opt or /usr/local alone belongs to nobody, but /app and /opt/app do.
    homes = [each for each in parents(file) if each.count("/") > 1 or each == folder]
    return any(is_folder(environment.files, home) for home in homes) or any(
        path.endswith(ending) for path in find_named(environment.files, name)
    )


def _has_package(environment: Environment, name: str) -> bool:
    """On the import path or off it: a copy that seems not to serve may be run by another Python."""
    answers = [importer.find_file(f"{name}/__init__.py") for importer in environment.importers]
    return bool(
        any(answer.package or answer.instead for answer in answers)
        or environment.distributions(name)
        or other_copies(environment.files, f"{name}/__init__.py")
        or other_copies(environment.files, f"{name}.py")
    )
