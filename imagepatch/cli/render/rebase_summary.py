"""What became of each change, as a person reads it."""

from collections import Counter
from collections.abc import Iterator

from imagepatch.cli.render.caveats import warning_lines
from imagepatch.cli.render.summary import diff_lines
from imagepatch.cli.render.terminal import Line, Span, block
from imagepatch.formats import Carried, RebaseReport

_WORDS = {
    Carried.UNCHANGED: Span("carried unchanged", "green"),
    Carried.MERGED: Span("carried, to review", "yellow"),
    Carried.UPSTREAM: Span("upstream has it", "green"),
    Carried.CONFLICT: Span("conflict", "bold red"),
    Carried.RESOLVED: Span("resolved", "green"),
}


def rebase_summary(report: RebaseReport) -> Iterator[Line]:
    if not (report.base and report.output):
        return
    yield [Span("from  ", "bold"), report.base.reference]
    yield [Span("onto  ", "bold"), report.onto or ""]
    for recipe in report.rebased:
        yield []
        form = recipe.form and f"new form for {recipe.form}"
        yield [Span(recipe.name, "bold"), "  ", _WORDS[recipe.verdict], "  ", Span(form, "dim")]
        yield from block(recipe.detail, "  ")
        shown = set()
        for change in recipe.changes:
            words, style = _WORDS[change.verdict]
            place = f"{change.file}:{change.line}" if change.line else change.file
            facts = (
                "  ".join(filter(None, (place, change.scope, change.detail))) or change.conflict_file or ""
            )
            yield ["  ", Span(words.ljust(20), style), facts]
            if change.verdict is not Carried.UNCHANGED and change.diff not in shown:
                shown.add(change.diff)
                yield from (["  ", *line] for line in diff_lines(change.diff))
    yield from warning_lines(report.recipes)
    counts = Counter(change.verdict for recipe in report.rebased for change in recipe.changes)
    yield []
    yield ["changes: " + "; ".join(f"{counts[each]} {_WORDS[each].text}" for each in Carried if counts[each])]
    if report.ok:
        yield [f"Wrote {report.output}. It plans on the new base, and does on the old one what it did."]
