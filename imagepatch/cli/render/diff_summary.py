"""An image's changed files as a person reads them, and then what could not be checked."""

from collections.abc import Iterator

from imagepatch.cli.render.summary import check_lines, diff_lines
from imagepatch.cli.render.terminal import Line, Span, table
from imagepatch.formats import DiffReport, Result

MOST_PATHS = 20


def diff_summary(report: DiffReport) -> Iterator[Line]:
    rows: list[Line] = [
        [
            Span(file.change, "bold red"),
            file.path,
            Span(": ".join(filter(None, (file.package, file.detail))), "dim"),
        ]
        for file in report.files
    ]
    for file, row in zip(report.files, table(rows), strict=True):
        yield row
        yield from diff_lines(file.diff)
    yield from table(
        [[Span("patched", "green"), each.path, ", ".join(each.recipes)] for each in report.explained]
    )
    if report.uncovered:
        yield [Span("Not covered:", "bold yellow")]
    for each in report.uncovered:
        yield ["  ", Span(each.kind, "yellow"), "  ", ": ".join(filter(None, (each.package, each.detail)))]
        # A .pth file or a start-up hook runs in every process, so these come first.
        paths = sorted(each.paths, key=lambda path: not path.endswith((".pth", "customize.py")))
        yield from ([f"    {path}"] for path in paths[:MOST_PATHS])
        if len(paths) > MOST_PATHS:
            yield [f"    and {len(paths) - MOST_PATHS} more, which --json lists"]
    if doubts := [check for check in report.checks if check.result is not Result.PASSED]:
        yield from list(check_lines(doubts))[:-1]
    if report.hashed:
        yield [
            f"{report.hashed:,} files of {report.packages:,} packages checked: {len(report.files):,} differ"
        ]
    if report.recipe:
        yield [f"Wrote {report.recipe}, and confirmed it on the clean files."]
        for note in report.notes:
            yield [Span("warning: ", "bold yellow"), note]
