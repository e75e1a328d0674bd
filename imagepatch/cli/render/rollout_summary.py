"""A fleet's plan or rollout as a person reads it: the evidence, then a table, then what changes."""

import sys
from collections.abc import Iterator

from imagepatch.cli.render.caveats import taken_lines, warning_lines
from imagepatch.cli.render.summary import (
    check_lines,
    diff_lines,
    error_lines,
    ran_lines,
    recipe_lines,
    recipe_outcome,
    shortened,
)
from imagepatch.cli.render.terminal import Line, Span, inert, table, write
from imagepatch.formats import Outcome, RecipeReport, Result, RolloutReport, RolloutRow

_ACTIONS = {
    "update": Span("update", "bold"),
    "keep": Span("up to date", "green"),
    "leave": Span("left alone", "dim"),
    None: Span("not planned", "yellow"),
}


def fleet_plan_summary(report: RolloutReport) -> Iterator[Line]:
    for row in report.images:
        shown = [each for each in row.recipes if each.outcome is Outcome.APPLIED and row.action != "keep"]
        rest = (each for each in row.recipes if each not in shown and not _is_left_out(each))
        taken = (line for each in rest for line in taken_lines(each))
        yield from _section(row, [*(line for each in shown for line in recipe_lines(each)), *taken])
    yield from _overview(report)
    yield from _left_to_user(report)


def rollout_summary(report: RolloutReport, as_json: bool) -> Iterator[Line]:
    lines = [line for row in report.images for line in _section(row, list(_proofs(row)))]
    lines += _overview(report)
    lines += table([[Span("deploy", "bold"), _title(r), r.deploy] for r in report.images if r.deploy])
    if as_json or sys.stdout.isatty():
        yield from (*lines, *diff_lines(report.diff))
    else:
        # For `git apply`, which needs the line ends and trailing blanks that `write` takes off.
        write(lines, sys.stdout)
        exact = (
            "\r".join(map(inert, line.rsplit("\r", line.endswith("\r")))) for line in report.diff.split("\n")
        )
        sys.stdout.buffer.write("\n".join(exact).encode())
    if report.files and report.ok:
        state = "written" if report.written else "not written without --write"
        yield [Span(f"{state}: ", "bold"), ", ".join(report.files)]
    yield from _left_to_user(report)
    if report.ok and not (report.files or report.instructions):
        yield ["There is nothing to change."]


def _left_to_user(report: RolloutReport) -> Iterator[Line]:
    for service, instruction in report.instructions.items():
        yield [Span(f"not changed: {service}: ", "bold yellow"), instruction]
    if not report.complete:
        yield [Span("INCOMPLETE: ", "bold red"), f"{', '.join(report.instructions)} must be changed by hand."]


def _title(row: RolloutRow) -> str:
    return ", ".join(row.services)


def _is_left_out(recipe: RecipeReport) -> bool:
    return recipe.outcome is Outcome.SKIPPED and not recipe.detail.startswith(Outcome.DRIFTED)


def _proofs(row: RolloutRow) -> Iterator[Line]:
    left_out = {(each.name, each.platform) for each in row.recipes if _is_left_out(each)}
    checks = [check for check in row.checks if (check.recipe, check.platform) not in left_out]
    yield from (line for each in row.recipes if not _is_left_out(each) for line in taken_lines(each))
    if checks and (row.action != "leave" or any(check.result is Result.FAILED for check in checks)):
        yield from check_lines(checks)
        yield from ran_lines(row.recipes, checks)


def _section(row: RolloutRow, lines: list[Line]) -> Iterator[Line]:
    if lines or row.error:
        yield [Span(_title(row), "bold"), "  ", ", ".join(row.current)]
        yield from lines
        if row.error:
            yield from error_lines(row.error)
        yield []


def _overview(report: RolloutReport) -> Iterator[Line]:
    names = dict.fromkeys(each.name for row in report.images for each in row.recipes)
    names |= dict.fromkeys(name for row in report.images for name in row.withdrawn)
    rows: list[Line] = [[Span(title, "bold") for title in ("services", "base", *names, "image")]]
    for row in report.images:
        base = shortened(row.base.reference if row.base else ", ".join(row.current)) or "-"
        action = Span("failed", "bold red") if row.error else _ACTIONS[row.action]
        if by_hand := [name for name in row.services if name in report.instructions]:
            action = Span(f"{action.text}; by hand: {', '.join(by_hand)}", "bold yellow")
        rows.append([_title(row), base, *(_cell(row, name) for name in names), action])
    if report.images:
        yield from table(rows)
    yield from warning_lines(recipe for row in report.images for recipe in row.recipes)
    for row in report.images:
        for warning in row.warnings:
            yield [Span("warning: ", "bold yellow"), f"{_title(row)}: {warning}"]
        if row.withdrawn:
            yield [Span("withdrawn: ", "bold yellow"), f"{', '.join(row.withdrawn)}, from {_title(row)}"]
    if report.skipped:
        yield [Span("skipped: ", "yellow"), ", ".join(report.skipped)]
    if report.unneeded:
        who = "no service but a skipped one" if report.skipped else "no service"
        who += " that was read" * any(row.base is None for row in report.images)
        when = " after the move" if report.moves else ""
        yield [Span(f"needed by {who}{when}: ", "bold"), ", ".join(report.unneeded)]


def _cell(row: RolloutRow, name: str) -> Span:
    """Platforms may differ."""
    if not (row.action or row.recipes):
        return Span("?")
    recipes = (each for each in row.recipes if each.name == name and not _is_left_out(each))
    spans = list(dict.fromkeys(map(recipe_outcome, recipes)))
    if not spans:
        return Span("withdrawn", "bold yellow") if name in row.withdrawn else Span("-")
    return Span(", ".join(span.text for span in spans), spans[-1].style)
