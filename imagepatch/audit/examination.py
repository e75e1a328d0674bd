"""One image, or the containers of one image, held against its records and the required recipes."""

from collections.abc import Callable, Sequence

from imagepatch.audit.attestations import Evidence, attested_checks
from imagepatch.audit.record.claims import check_claims
from imagepatch.audit.record.labels import label_checks
from imagepatch.audit.record.loading import load_records, record_paths
from imagepatch.audit.record.patch_layers import layer_checks
from imagepatch.audit.required import check_required
from imagepatch.audit.served_files import ServedFiles
from imagepatch.audit.vulnerabilities import vulnerabilities_of
from imagepatch.formats import (
    RECORD_PATH,
    AuditRow,
    BaseReport,
    Check,
    ErrorReport,
    Outcome,
    RecipeReport,
    Record,
    RecordedRecipe,
    Result,
    already_differed,
)
from imagepatch.image import ImageFiles
from imagepatch.recipe import Recipe
from imagepatch.support import parents, real_path


class Examination:
    """What holds for the image whatever runs from it is worked out once."""

    def __init__(self, files: ImageFiles, required: Sequence[Recipe]) -> None:
        self._required = required
        self._paths = record_paths(files)
        self.records, self.record_checks = load_records(files, self._paths)
        record = self.records.get(RECORD_PATH)
        if record or not files.stat(real_path(files, RECORD_PATH)):
            self.record_checks += label_checks(files, record)
        if record:
            self.record_checks += layer_checks(files, record)

    def judge(self, row: AuditRow, served: ServedFiles, evidence: Callable[[], Evidence]) -> None:
        recorded = self._fill(row, served)
        if row.recipes:
            add_test_results(row, evidence(), served)
        failed = [check for check in row.checks if check.result is Result.FAILED]
        row.ok = not failed and not any(each.outcome.fails_audit for each in row.recipes)
        if not row.ok:
            reasons = (": ".join(filter(None, (each.recipe, each.detail or each.name))) for each in failed)
            hint = "Build the image again with its recipes, and deploy the digest that the build prints."
            row.error = ErrorReport("\n".join(reasons), hint)
        served.add_unseen(row)
        row.vulnerabilities = vulnerabilities_of(row, served, self._required, recorded)

    def _fill(self, row: AuditRow, served: ServedFiles) -> list[tuple[RecipeReport, RecordedRecipe]]:
        """Returns each recorded recipe as it was judged, with its latest entry."""
        records, checks = self._records_of(served)
        recorded: list[RecipeReport] = []
        entries: list[RecordedRecipe] = []
        for path, record in records.items():
            reports, found = check_claims(record, path, served)
            recorded += reports
            checks += found
            skipped_first = sorted(record.recipes(), key=lambda entry: entry.outcome is not Outcome.SKIPPED)
            latest = {entry.name: entry for entry in skipped_first}
            entries += (latest[report.name] for report in reports)
            row.bases += [build.base for build in record.builds if build.base]
        if row.bases:
            row.base = BaseReport(row.bases[-1].reference, row.bases[-1].digest)
        if records or checks:
            row.record = Result.FAILED if any(c.result is Result.FAILED for c in checks) else Result.PASSED
        required, found = check_required(self._required, served, records.values())
        # Of several with one name, the row shows the caller's, or else one that fails.
        by_name = {report.name: report for report in required}
        for report in sorted(recorded, key=lambda report: not report.outcome.fails_audit):
            by_name.setdefault(report.name, report)
        names = dict.fromkeys(report.name for report in (*required, *recorded))
        row.recipes = [by_name[name] for name in names]
        for entry in (entry for record in records.values() for entry in record.recipes()):
            warnings = (already_differed(file.path) for file in entry.files if file.differed_from)
            by_name[entry.name].warnings += warnings
        row.checks = list(dict.fromkeys([*checks, *found]))
        return list(zip(recorded, entries, strict=True))

    def _records_of(self, served: ServedFiles) -> tuple[dict[str, Record], list[Check]]:
        """A start-up command may add to a record, or write one. It cannot take back what the image claims."""
        records, checks = dict(self.records), list(self.record_checks)
        if served.files is not served.image_files:
            prefixes = parents(served.environment(None).interpreter or "")
            paths = dict.fromkeys([*self._paths, *(prefix + RECORD_PATH for prefix in prefixes)])
            own, flawed = load_records(served.files, paths)
            checks += flawed
            for path, record in own.items():
                earlier = records[path].builds if path in records else []
                if record.builds[: len(earlier)] == earlier:
                    records[path] = record
        return records, checks


def add_test_results(row: AuditRow, evidence: Evidence, served: ServedFiles) -> None:
    """What was tested is the image, so a container that has other bytes for a fix has no pass for any."""
    row.attestations = evidence.attestations
    paths = (edit.file for recipe in row.recipes if recipe.outcome.has_fix for edit in recipe.edits)
    replaced = next(filter(served.is_replaced, paths), None) if evidence.found else None
    if replaced:
        evidence = evidence.without_passes(f"the image was tested, and the container has another {replaced}")
    row.checks += attested_checks(evidence, row.recipes)
