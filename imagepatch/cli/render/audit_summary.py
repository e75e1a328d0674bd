"""An audit as a person reads it: each image in full, or the failures and a service-by-recipe table."""

from collections import Counter
from collections.abc import Iterator

from imagepatch.cli.render.caveats import taken_lines, variable_lines
from imagepatch.cli.render.summary import check_lines, diff_lines, error_lines, outcome_span
from imagepatch.cli.render.terminal import Line, Span, block, table
from imagepatch.formats import START_LEAVES_FILES, AuditReport, AuditRow, Outcome, RecipeReport, Result

UNSIGNED = "Test results come from attestations. They are unsigned claims: no signature was checked."


def audit_summary(report: AuditReport, with_diff: bool) -> Iterator[Line]:
    for row in report.images:
        if row.was_read and (with_diff or not row.services):
            yield from _row_lines(row, with_diff)
            yield []
        elif row.error:
            yield [Span(title(row), "bold")]
            yield from (
                block(f"{row.error.message}\n  {row.error.hint}") if row.not_run else error_lines(row.error)
            )
            yield []
        elif taken := [line for recipe in row.recipes for line in taken_lines(recipe)]:
            yield from ([Span(title(row), "bold")], *taken, [])
    if len(report.images) > 1 or any(row.services for row in report.images):
        yield from table(grid(report))
    yield from ([note] for note in notes(report))


def title(row: AuditRow) -> str:
    services = f"({', '.join(row.services)})" if row.services else ""
    return " ".join(filter(None, (row.reference, row.platform, services)))


def facts(row: AuditRow) -> Iterator[tuple[str, str]]:
    if row.image and row.image.digest and row.image.digest not in row.reference:
        yield "digest", row.image.digest
    for base in row.bases:
        yield "base", base.reference
    for each in row.attestations:
        outcome = "passed" if each.ok else "failed"
        yield "attested", f"{each.command} {outcome} at {each.created}, unsigned, {each.digest}"
    for stated in row.vulnerabilities:
        yield stated.id, ": ".join(filter(None, (stated.status.replace("_", " "), stated.detail)))
    if not row.recipes and row.record is None:
        yield "record", "none: imagepatch did not patch this image"


def packages(recipe: RecipeReport) -> str:
    return ", ".join(f"{name} {version}" for name, version in recipe.packages.items())


def notes(report: AuditReport) -> Iterator[str]:
    if any(row.attestations for row in report.images):
        yield UNSIGNED
    for row in (row for row in report.images if row.services and row.was_read):
        for check in (
            x for x in row.checks if (x.kind, x.recipe, x.result) == ("static", "", Result.NOT_RUN)
        ):
            is_start = check.name == START_LEAVES_FILES
            doubt = " may change files as it starts" if is_start else f": not checked: {check.name}"
            yield f"warning: {', '.join(row.services)}{doubt}: {' '.join(check.detail.split())}"
    if unaudited := [name for row in report.images if row.not_run for name in row.services]:
        yield "Not audited, for lack of an image: " + ", ".join(unaudited)
    for name in report.required:
        outcomes = {each.outcome for row in report.images for each in row.recipes if each.name == name}
        if outcomes == {Outcome.INAPPLICABLE}:
            yield f"warning: {name} applies to no image here. If it should, check `file` and `requires`."
    warnings = (warning for row in report.images for recipe in row.recipes for warning in recipe.warnings)
    yield from (f"warning: {warning}" for warning in dict.fromkeys(warnings))
    if report.skipped:
        yield "Skipped: " + ", ".join(report.skipped)


def _row_lines(row: AuditRow, with_diff: bool) -> Iterator[Line]:
    yield [Span(title(row), "bold")]
    yield from table([[Span(name, "bold"), value] for name, value in facts(row)], "  ")
    for recipe in row.recipes:
        yield []
        yield [Span(recipe.name, "bold"), "  ", _outcome(recipe), "  ", Span(packages(recipe), "dim")]
        yield from block(recipe.summary, "  ")
        yield from ([Span(f"  {link}", "dim")] for link in recipe.links)
        yield from block("" if recipe.outcome.fails_audit else recipe.detail, "  ")
        files = dict.fromkeys((edit.outcome, edit.subject) for edit in recipe.edits)
        yield from table([[outcome_span(outcome), file] for outcome, file in files], "  ")
        yield from variable_lines(recipe)
        yield from taken_lines(recipe)
        yield from diff_lines(recipe.diff if with_diff else "")
    if row.checks:
        yield []
        yield from check_lines(row.checks)
    elif row.error:
        yield from error_lines(row.error)


def grid(report: AuditReport) -> list[list[Span]]:
    """A heading, then one line for each service."""
    names = dict.fromkeys(
        [*report.required, *(recipe.name for row in report.images for recipe in row.recipes)]
    )
    lines = [[Span(text, "bold") for text in ("service", "image", *names, "record", "tests", "audit")]]
    for row in report.images:
        outcomes = {recipe.name: _outcome(recipe) for recipe in row.recipes}
        unknown = Span(Result.NOT_RUN, "yellow") if row.not_run else Span("?" if row.unreadable else "-")
        name, at, digest = row.reference.partition("@sha256:")
        cells = [
            Span(" ".join(filter(None, (name + at + digest[:12], row.platform))) or "-"),
            *(outcomes.get(name, unknown) for name in names),
            {Result.PASSED: Span("intact", "green"), Result.FAILED: Span("broken", "bold red")}.get(
                row.record or Result.NOT_RUN, unknown
            ),
            _tests(row) or unknown,
            unknown if row.not_run else _verdict(row),
        ]
        services = row.services[:1] if row.container else row.services
        lines += [[Span(service), *cells] for service in services or ["-"]]
    return lines


def _verdict(row: AuditRow) -> Span:
    return Span("ok", "green") if row.ok else Span("unreadable" if row.unreadable else "failed", "bold red")


def _outcome(recipe: RecipeReport) -> Span:
    is_inapplicable = recipe.outcome is Outcome.INAPPLICABLE
    return Span(recipe.outcome, "dim") if is_inapplicable else outcome_span(recipe.outcome)


def _tests(row: AuditRow) -> Span | None:
    counts = Counter(check.result for check in row.checks if check.kind != "static")
    if any(not attestation.ok for attestation in row.attestations):
        return Span("failed", "bold red")
    if not counts[Result.PASSED]:
        return Span(Result.NOT_RUN, "yellow") if counts else None
    if counts[Result.NOT_RUN]:
        return Span(f"{counts[Result.PASSED]} passed, {counts[Result.NOT_RUN]} not-run (unsigned)", "yellow")
    return Span(f"{counts[Result.PASSED]} passed (unsigned)", "green")
