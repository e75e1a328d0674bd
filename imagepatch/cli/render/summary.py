"""A report as a person reads it: outcomes, the diff, each check, and the reference to deploy."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from imagepatch.cli.render.caveats import taken_lines, variable_lines, warning_lines
from imagepatch.cli.render.terminal import Line, Span, block, split_lines, table
from imagepatch.formats import (
    Check,
    ErrorReport,
    ImageReport,
    ImagesReport,
    Outcome,
    RecipeReport,
    Report,
    Result,
)

_RESULT_STYLES = {Result.PASSED: "green", Result.FAILED: "bold red", Result.NOT_RUN: "yellow"}
_DIFF_STYLES = (("+++", "bold"), ("---", "bold"), ("@@", "cyan"), ("+", "green"), ("-", "red"))


def outcome_span(outcome: Outcome) -> Span:
    if outcome in (Outcome.SKIPPED, Outcome.CLAIMED):
        return Span(outcome, "yellow")
    return Span(outcome, "green" if outcome.ok else "bold red")


def recipe_outcome(recipe: RecipeReport) -> Span:
    is_drift = recipe.outcome is Outcome.SKIPPED and recipe.detail.startswith(Outcome.DRIFTED)
    return Span("drifted (skipped)", "bold yellow") if is_drift else outcome_span(recipe.outcome)


def summary(report: Report) -> Iterator[Line]:
    if report.base and report.recipes:
        yield [Span("base  ", "bold"), report.base.reference]
    for recipe in report.recipes:
        yield []
        yield from recipe_lines(recipe)
    if report.checks:
        yield []
        yield from check_lines(report.checks)
        yield from ran_lines(report.recipes, report.checks)
    yield from warning_lines(report.recipes)
    if report.image:
        yield []
        yield from _image_lines(report.image)


def plan_summary(report: ImagesReport) -> Iterator[Line]:
    """One image in full; several as their failures and then a table."""
    if len(report.images) == 1:
        yield from summary(report.images[0])
        return
    references = [image.base.reference if image.base else "" for image in report.images]
    for reference, image in zip(references, report.images, strict=True):
        if image.error:
            yield [Span(reference, "bold")]
            yield from error_lines(image.error)
            yield []
        if taken := [line for recipe in image.recipes for line in taken_lines(recipe)]:
            yield from ([Span(reference, "bold")], *taken, [])
    keys = dict.fromkeys((each.name, each.platform) for image in report.images for each in image.recipes)
    columns = [
        {(each.name, each.platform): recipe_outcome(each) for each in image.recipes}
        for image in report.images
    ]
    rows: list[Line] = [[Span(title, "bold") for title in ("recipe", *map(shortened, references))]]
    for key in keys:
        cells = (column.get(key, "-" if column else Span("unreadable", "bold red")) for column in columns)
        rows.append([" ".join(filter(None, key)), *cells])
    if keys:
        yield from table(rows)
    yield from warning_lines(recipe for image in report.images for recipe in image.recipes)


def shortened(reference: str) -> str:
    return re.sub(r"(@sha256:[0-9a-f]{12})[0-9a-f]{52}$", r"\1", reference)


def recipe_lines(recipe: RecipeReport) -> Iterator[Line]:
    packages = ", ".join(f"{name} {version}" for name, version in recipe.packages.items())
    facts = "  ".join(filter(None, (recipe.platform, packages, recipe.form and f"form for {recipe.form}")))
    yield [Span(recipe.name, "bold"), "  ", recipe_outcome(recipe), "  ", Span(facts, "dim")]
    if recipe.outcome.ok:
        yield from block(recipe.detail, "  ")
    if recipe.outcome is not Outcome.APPLIED or len(recipe.edits) > 1 or not recipe.diff:
        places: list[Line] = [
            [
                outcome_span(edit.outcome),
                edit.subject + (":" + ",".join(map(str, edit.lines)) if edit.lines else ""),
            ]
            for edit in recipe.edits
        ]
        yield from table(places, "  ")
    yield from variable_lines(recipe)
    yield from taken_lines(recipe)
    yield from diff_lines(recipe.diff)


def diff_lines(diff: str) -> Iterator[Line]:
    for line in split_lines(diff) if diff else ():
        if not line.startswith("diff --git "):
            yield [
                "  ",
                Span(line, next((style for start, style in _DIFF_STYLES if line.startswith(start)), "")),
            ]


def check_lines(checks: Sequence[Check]) -> Iterator[Line]:
    rows: list[Line] = [
        [
            Span(check.result, _RESULT_STYLES[check.result]),
            check.kind,
            f"{check.recipe} {check.platform or ''}".strip(),
        ]
        for check in checks
    ]
    shown = set()
    for check, row in zip(checks, table(rows), strict=True):
        beside = check.result is Result.NOT_RUN and check.detail and "\n" not in check.detail
        yield [*row, check.name, Span(f" ({check.detail})" if beside else "", "dim")]
        if check.result is not Result.PASSED and not beside:
            yield from block(check.detail, "    ")
        elif check.result is Result.PASSED:
            for line in check.detail.splitlines():
                if line.startswith("warning: "):
                    yield ["    ", Span(line, "yellow")]
        if check.log and (check.result is Result.FAILED or check.log not in shown):
            shown.add(check.log)
            yield [f"    full log: {check.log}"]
    counts = Counter(check.result for check in checks)
    yield ["checks: " + ", ".join(f"{counts[result]} {result.replace('-', ' ')}" for result in Result)]


def ran_lines(recipes: Sequence[RecipeReport], checks: Sequence[Check]) -> Iterator[Line]:
    if not any(check.kind in ("probe", "smoke") and check.result is not Result.NOT_RUN for check in checks):
        return
    edits = [
        (recipe, edit) for recipe in recipes if recipe.outcome is not Outcome.SKIPPED for edit in recipe.edits
    ]
    counts = Counter(edit.ran for _, edit in edits)
    if edits:
        yield [f"edits: {counts[True]} ran, {counts[False]} did not, {counts[None]} not seen"]
    for recipe, edit in edits:
        if not edit.ran:
            label = Span("not seen: ", "dim") if edit.ran is None else Span("warning: ", "bold yellow")
            yield [
                label,
                " ".join(filter(None, (recipe.name, recipe.platform, edit.subject))),
                f": {edit.ran_detail}",
            ]


def _image_lines(image: ImageReport) -> Iterator[Line]:
    pinned = {name.partition("@")[0]: name for name in image.pinned}
    rows: list[Line] = [
        [Span("deploy", "bold"), Span(pinned.get(reference, reference), "bold green")]
        for reference in image.references
    ]
    rows += [
        [Span(label, "bold"), value] for label, value in (("digest", image.digest), ("id", image.id)) if value
    ]
    return table(rows)


def error_lines(error: ErrorReport, label: str = "error") -> Iterator[Line]:
    first, *rest = split_lines(error.message)
    yield [Span(f"{label}: ", "bold red"), first]
    yield from ([line] for line in rest)
    yield from block(error.hint, "  ", "bold")
