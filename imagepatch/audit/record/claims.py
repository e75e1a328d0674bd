"""The recipes that a record claims, each checked again against the files that serve."""

from collections.abc import Iterator
from itertools import pairwise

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
from imagepatch.plan import why_not_intact, why_undone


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
        )
        reports.append(report)
        if not entry.files:
            report.detail = "as recorded; it has no files of its own to check"
            if doubt := next(_doubts_without_files(record, path, entry, served), None):
                report.outcome, report.detail = Outcome.CLAIMED, f"recorded as {entry.outcome}, but {doubt}"
                checks.append(not_run("the recorded outcome still holds", report.detail, entry.name))
            continue
        report.edits = list(_edits(record, entry, served))
        problems = [edit.message for edit in report.edits if edit.message]
        checks.append(static_check("the recorded files serve, unchanged", problems, entry.name))
        if problems:
            report.outcome, report.detail = Outcome.MISSING, problems[0]
        else:
            checks += served.doubts(entry.name, [file.file for file in entry.files], entry.python)
    if any(report.outcome is Outcome.MISSING for report in reports):
        # The record does not say what a recipe without edits includes, so it may be the missing one.
        for entry, report in zip(entries, reports, strict=True):
            if not entry.files and entry.outcome in (Outcome.APPLIED, Outcome.PRESENT):
                report.outcome = Outcome.CLAIMED
    return reports, checks


def _doubts_without_files(
    record: Record, path: str, entry: RecordedRecipe, served: ServedFiles
) -> Iterator[str]:
    """No hashes stand behind a retired recipe, or one that only asserts or includes."""
    if entry.outcome is Outcome.SKIPPED:
        return
    if not (entry.outcome is Outcome.RETIRED or entry.asserts or any(e.files for e in record.recipes())):
        yield "the record names no file for it"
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


def _edits(record: Record, entry: RecordedRecipe, served: ServedFiles) -> Iterator[EditReport]:
    for file in entry.files:
        try:
            problem = (
                why_not_intact(record, entry, file, served.environment(entry.python))
                or why_undone(record, entry, file, served.files)
                or next(served.bypasses([file.file], entry.python), None)
            )
        except UsageError as error:
            problem = error.message
        version = entry.packages.get(file.package or "", "")
        yield EditReport(
            file=file.path,
            outcome=Outcome.MISSING if problem else entry.outcome,
            package=f"{file.package} {version}" if file.package else "",
            message=problem or "",
        )
