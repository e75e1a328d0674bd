"""`imagepatch test`."""

from typing import Annotated

import typer

from imagepatch.cli import options


def command(
    paths: Annotated[
        list[str], typer.Argument(metavar="PATH...", help="Recipe files, folders or bundled names.")
    ],
    junit: options.Junit = None,
    as_json: options.Json = False,
) -> None:
    """Check recipes and run their examples. Needs no image.

    \b
    Example:
      imagepatch test fixes/
    """
    from imagepatch.cli.running import reporting
    from imagepatch.cli.summary import summary
    from imagepatch.report import Report

    report = Report()
    with reporting(report, as_json, summary, junit):
        from imagepatch.plan.examples import check_recipes

        check_recipes(paths, report.checks)
