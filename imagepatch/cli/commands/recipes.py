"""`imagepatch recipes`."""

import sys

from imagepatch.cli import options


def command(as_json: options.Json = False) -> None:
    """List the bundled recipes. Pass a name to --recipe."""
    from imagepatch.cli.render.terminal import Span, table, write
    from imagepatch.cli.reporting import print_json, running
    from imagepatch.formats import REPORT_FORMAT
    from imagepatch.recipe import bundled_recipes, load_recipes

    with running(as_json):
        documents = [load_recipes([str(path)])[-1].document for path in bundled_recipes().values()]
        if not as_json:
            write(
                table([[Span(each.name, "bold"), " ".join(each.summary.split())] for each in documents]),
                sys.stdout,
            )
            return
        keys = ("name", "summary", "links", "image", "requires")
        recipes = [
            {key: getattr(each, key) for key in keys} | {"path": each.origin.path} for each in documents
        ]
        print_json({"format": REPORT_FORMAT, "ok": True, "recipes": recipes})
