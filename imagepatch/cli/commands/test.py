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
    from imagepatch.cli.reporting import summarised

    with summarised(as_json, junit) as (report, _):
        from imagepatch.plan import check_recipes

        check_recipes(paths, report.checks)
