"""The recipes that a record claims, each checked again against the files that serve."""

from collections.abc import Iterator
from itertools import pairwise, takewhile

from imagepatch.audit.record.installs import package_edits
from imagepatch.audit.served_files import ServedFiles
from imagepatch.errors import UsageError, escaped
from imagepatch.formats import (
    Check,
    EditReport,
    Outcome,
    RecipeReport,
    Record,
    RecordedFile,
    RecordedRecipe,
    not_run,
    static_check,
)
from imagepatch.plan import (
    MATCHING,
    OUTLASTS,
    UNVOUCHED,
    VARIABLES_HOLD,
    Fate,
    doubts_about,
    recorded_fate,
    recorded_spreads,
    recorded_steps,
    try_steps,
    why_not_intact,
    why_not_set,
    work_elsewhere,
)


def check_claims(record: Record, path: str, served: ServedFiles) -> tuple[list[RecipeReport], list[Check]]:
    """A recipe keeps its recorded outcome while it is intact, and is `missing` once it is not."""
    reports, checks = [], []
    entries = _standing(record)
    for entry in entries:
        report = RecipeReport(
            name=entry.name,
            outcome=entry.outcome,
            diff=entry.diff,
            summary=entry.summary,
            links=entry.links,
            hash=entry.hash,
            packages=entry.packages,
            env=entry.env or {},
        )
        reports.append(report)
        checks += [each.as_check(entry.name) for each in entry.allow or ()]
        if entry.env:
            checks += _variable_checks(entry, report, served)
        packages = list(package_edits(record, entry, served, report))
        if packages:
            checks += _package_checks(entry, report, packages)
        if (report.outcome is Outcome.RETIRED and packages) or ((entry.env or packages) and not entry.files):
            continue
        if not entry.files:
            report.detail = "as recorded; it has no files of its own to check"
            if doubt := next(_doubts_without_files(record, path, entry, served), None):
                report.outcome, report.detail = Outcome.CLAIMED, f"recorded as {entry.outcome}, but {doubt}"
                checks.append(not_run("the recorded outcome still holds", report.detail, entry.name))
            continue
        if restored := _restored_after(record, entry, served):
            report.outcome, report.diff = Outcome.RETIRED, ""
            report.detail = f"it took out {restored}, and a later build took it out by applying that again"
            report.warnings.append(f"{entry.name} is no longer in the image: {report.detail}")
            continue
        edits = [_checked(record, entry, file, served, checks) for file in entry.files]
        problems = [edit.message for edit in edits if edit.message]
        problems = problems or list(_work_elsewhere(entry, served))
        is_vouched = problems or entry.outcome is Outcome.APPLIED
        report.edits = packages + (edits if is_vouched else _taken(entry, edits, served))
        checks.append(static_check("the recorded files serve, unchanged", problems, entry.name))
        if problems:
            report.outcome, report.detail = Outcome.MISSING, problems[0]
        else:
            checks += served.doubts(entry.name, [file.file for file in entry.files], entry.python)
    if any(report.outcome is Outcome.MISSING for report in reports):
        # The record does not say what a recipe without edits includes, so it may be the missing one.
        for entry, report in zip(entries, reports, strict=True):
            if not (entry.files or entry.env or entry.installs) and entry.outcome in (
                Outcome.APPLIED,
                Outcome.PRESENT,
            ):
                report.outcome = Outcome.CLAIMED
    return reports, checks


def _variable_checks(entry: RecordedRecipe, report: RecipeReport, served: ServedFiles) -> list[Check]:
    environment = served.environment(None)
    if problem := why_not_set(report.env, environment):
        report.outcome, report.detail = Outcome.MISSING, problem
        return [static_check(VARIABLES_HOLD, [problem], entry.name)]
    return [static_check(VARIABLES_HOLD, [], entry.name), *doubts_about(entry.name, report.env, environment)]


def _package_checks(entry: RecordedRecipe, report: RecipeReport, edits: list[EditReport]) -> list[Check]:
    report.edits, problems = edits, [edit.message for edit in edits if edit.message]
    if problems:
        report.outcome, report.detail = Outcome.MISSING, problems[0]
    elif all(edit.outcome is Outcome.RETIRED for edit in edits):
        if not entry.env and all(
            any(f.package == each.name for each in entry.installs or ()) for f in entry.files
        ):
            report.outcome, report.detail, report.diff = (
                Outcome.RETIRED,
                "a later build replaced its packages",
                "",
            )
        return []
    return [static_check("the packages are as recorded", problems, entry.name)]


def _work_elsewhere(entry: RecordedRecipe, served: ServedFiles) -> Iterator[str]:
    """A glob also speaks for the files that it did not change, and for those that came later."""
    with MATCHING:
        edited = {file.path for file in entry.files}
        if problem := work_elsewhere(recorded_spreads(entry), edited, served.environment(entry.python)):
            yield problem


def _doubts_without_files(
    record: Record, path: str, entry: RecordedRecipe, served: ServedFiles
) -> Iterator[str]:
    """No hashes stand behind a retired recipe, or one that only asserts or includes."""
    if entry.outcome is Outcome.SKIPPED:
        return
    if not (
        entry.outcome is Outcome.RETIRED
        or entry.asserts
        or any(e.files or e.env or e.installs for e in record.recipes())
    ):
        yield "the record names no file for it"
    if entry.outcome is Outcome.RETIRED:
        later = takewhile(lambda build: all(each is not entry for each in build.recipes), record.builds[::-1])
        for package in (x for build in later for each in build.recipes for x in each.installs or ()):
            if package.outcome is Outcome.APPLIED:
                yield escaped(f"a later build changed the package {package.name}")
    try:
        environment = served.environment(entry.python)
        for name, version in entry.packages.items():
            if {each.version for each in environment.distributions(name)} != {version}:
                yield f"{name} is no longer {version}"
        named = (each.get("file") for each in (*entry.edits, *entry.asserts))
        for file in served.newer_than(path, {name for name in named if isinstance(name, str)}, entry.python):
            yield f"{file} was written afterwards"
    except UsageError as error:
        yield error.message


def _standing(record: Record) -> list[RecordedRecipe]:
    """One entry for each name: a later version replaces an earlier one, but being skipped undoes no claim."""
    latest: dict[str, RecordedRecipe] = {}
    for entry in record.recipes():
        if entry.outcome is not Outcome.SKIPPED or entry.name not in latest:
            latest[entry.name] = entry
    return [_with_its_diff(record, entry) for entry in latest.values()]


def _with_its_diff(record: Record, entry: RecordedRecipe) -> RecordedRecipe:
    """A rebuild records an earlier fix as `present`. The entry that applied it says more."""
    applied = record.last_applied(entry.hash)
    if entry.outcome is not Outcome.PRESENT or applied is None or applied.name != entry.name:
        return entry
    same_files = {file.path for file in applied.files} == {file.path for file in entry.files}
    is_kept = all(
        later.before == earlier.after and later.after != file.before
        for file in applied.files
        for earlier, later in pairwise(record.versions(applied, file))
    )
    return applied if same_files and is_kept else entry


def _restored_after(record: Record, entry: RecordedRecipe, served: ServedFiles) -> str | None:
    """Two recipes that undo each other cannot both hold. To apply the first again is to choose it."""
    applied = [each for each in record.recipes() if each.outcome is Outcome.APPLIED]
    earlier = list(takewhile(lambda each: each is not entry, applied))
    for again in applied[len(earlier) + 1 :]:
        if again.hash in {each.hash for each in earlier} and all(
            any(one.path == file.path and one.before == file.after for one in again.files)
            and not why_not_intact(record, entry, file, served.environment(None))
            and recorded_fate(record, entry, file, served.files, (), is_asked_for=False)[0] is Fate.UNDONE
            for file in entry.files
        ):
            return again.name
    return None


def _checked(
    record: Record, entry: RecordedRecipe, file: RecordedFile, served: ServedFiles, checks: list[Check]
) -> EditReport:
    try:
        problem = why_not_intact(record, entry, file, served.environment(entry.python))
        if not problem and len(record.versions(entry, file)) > 1:
            fate, reason = recorded_fate(record, entry, file, served.files, (), is_asked_for=False)
            if fate is Fate.REWRITTEN or file.before == file.after:
                # Only here are the recorded edits tried: nobody has asked for this fix in other places.
                with MATCHING:
                    steps = recorded_steps(entry)
                if file.before != file.after:
                    steps = [step for step in steps if not step.canonical.keys() & {"insert", "import"}]
                fate, reason = recorded_fate(record, entry, file, served.files, steps, is_asked_for=False)
            problem = reason if fate is Fate.UNDONE else None
            checks += [not_run(OUTLASTS, reason, entry.name)] if fate is Fate.REWRITTEN else []
        edited = [each.file for each in entry.files]
        problem = problem or next(served.bypasses([file.file], entry.python, edited), None)
    except UsageError as error:
        problem = error.message
    version = entry.packages.get(file.package or "", "")
    return EditReport(
        file=file.path,
        outcome=Outcome.MISSING if problem else entry.outcome,
        package=f"{file.package} {version}" if file.package else "",
        message=problem or "",
    )


def _taken(entry: RecordedRecipe, edits: list[EditReport], served: ServedFiles) -> list[EditReport]:
    """A build that only found the fix there vouches for nothing, so show the lines that it went by."""
    with MATCHING:
        tried = try_steps(recorded_steps(entry), served.files, served.launch, entry.python)
    for edit in edits:
        found = [each for each in tried if (each.file, each.outcome) == (edit.file, Outcome.PRESENT)]
        edit.message, edit.excerpts = UNVOUCHED, [excerpt for each in found for excerpt in each.excerpts]
    return edits
