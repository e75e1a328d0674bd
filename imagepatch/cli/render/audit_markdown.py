"""An audit as GitHub's Markdown, for a job summary or a ticket. Whatever text it holds stays text."""

import html
import re
from collections.abc import Iterable, Iterator

from imagepatch.cli.render.audit_summary import facts, grid, notes, packages, title
from imagepatch.cli.render.terminal import split_lines
from imagepatch.errors import escaped
from imagepatch.formats import AuditReport, AuditRow, Outcome, Result

# An underscore inside a word is no markup. `:`, `.` and `@` are where they would start a link or a mention.
_MARKUP = re.compile(r"[\\`*\[\]|~#$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|(?<!\w)@")


def markdown(report: AuditReport, with_diff: bool) -> Iterator[str]:
    yield f"## imagepatch audit: {'ok' if report.ok else 'failed'}"
    if report.images:
        yield from _table([span.text for span in line] for line in grid(report))
    for note in (*notes(report), *([f"Error: {report.error.message}"] if report.error else ())):
        yield from ("", _text(note))
    for row in report.images:
        yield from _row(row, with_diff)


def _text(text: str) -> str:
    """On one line, so that it cannot start a block."""
    line = html.escape(escaped(" ".join(text.split())), quote=False)
    return _MARKUP.sub(lambda match: "\\" + match[0], line)


def _table(rows: Iterable[Iterable[str]]) -> Iterator[str]:
    heading, *body = ([_text(cell) for cell in row] for row in rows)
    yield ""
    for cells in (heading, ["---"] * len(heading), *body):
        yield f"| {' | '.join(cells)} |"


def _row(row: AuditRow, with_diff: bool) -> Iterator[str]:
    yield from ("", f"### {_text(title(row))}", "")
    yield from (f"- {name}: {_text(value)}" for name, value in facts(row) if row.was_read)
    if row.error:
        yield f"- **{Result.NOT_RUN if row.not_run else 'failed'}**: {_text(row.error.message)}"
    for recipe in row.recipes:
        for name, value in recipe.env.items() if recipe.outcome.has_fix else ():
            yield f"- env: {_text(f'{recipe.name}: {name}={value}')}"
        for edit in (edit for edit in recipe.edits if edit.outcome is Outcome.PRESENT and edit.message):
            taken = "".join(f"; line {excerpt.line}: {excerpt.text}" for excerpt in edit.excerpts)
            yield f"- present: {_text(f'{recipe.name}: {edit.file}: {edit.message}{taken}')}"
    if row.recipes:
        lines = (
            [each.name, each.outcome, packages(each), each.summary, " ".join(each.links)]
            for each in row.recipes
        )
        yield from _table([["recipe", "outcome", "packages", "why", "links"], *lines])
    if shown := [
        check for check in row.checks if check.kind != "static" or check.result is not Result.PASSED
    ]:
        checks = ([each.result, each.kind, each.recipe, each.name, each.detail] for each in shown)
        yield from _table([["result", "kind", "recipe", "check", "detail"], *checks])
    for recipe in row.recipes:
        if with_diff and recipe.diff:
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", recipe.diff))])
            yield from ("", f"{fence}diff", *split_lines(recipe.diff), fence)
