"""`imagepatch cache`."""

import sys
from typing import Annotated

import typer

from imagepatch.cli import options
from imagepatch.cli.options import option
from imagepatch.errors import SurroundingsError, UsageError


def command(
    action: Annotated[
        str, typer.Argument(metavar="[show|prune]", help="Default: show.", show_default=False)
    ] = "show",
    prune: Annotated[bool, typer.Option("--prune", help="The same as `prune`.")] = False,
    keep: Annotated[
        str | None,
        option("--keep", "SIZE", "When pruning, keep this much of what was used last, as in 200M."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show the cache, or prune it.

    Pruning empties it unless --keep is given. The folder is $IMAGEPATCH_CACHE, else your user cache folder.
    Runs keep it under $IMAGEPATCH_CACHE_LIMIT by themselves.
    """
    from imagepatch.cli.render.terminal import Line, Span, table, write
    from imagepatch.cli.reporting import print_json, running
    from imagepatch.formats import REPORT_FORMAT
    from imagepatch.image import SECTIONS, Cache, parse_size

    with running(as_json):
        is_pruning = prune or action == "prune"
        if action not in ("show", "prune") or (keep and not is_pruning):
            raise UsageError(
                "`cache` takes `show`, `prune` or `prune --keep SIZE`", "See `imagepatch cache --help`."
            )
        cache = Cache()
        removed = cache.prune(parse_size(keep or "0", "--keep")) if is_pruning else []
        if cache.write_error:
            raise SurroundingsError(
                f"cannot prune {cache.root}: {cache.write_error.strerror}", "Check the folder's permissions."
            )
        entries = cache.entries()
        sizes = {
            section: [entry.size for entry in entries if entry.section == section] for section in SECTIONS
        }
        total, freed = sum(entry.size for entry in entries), sum(entry.size for entry in removed)
        if as_json:
            sections = {name: {"entries": len(each), "bytes": sum(each)} for name, each in sizes.items()}
            fields = {"path": str(cache.root), "bytes": total, "limit": cache.limit, "freed": freed}
            print_json({"format": REPORT_FORMAT, "ok": True, **fields, "sections": sections})
            return
        rows = [
            [name, f"{len(each):>7,}", f"{_shown(sum(each)):>10}", SECTIONS[name]]
            for name, each in sizes.items()
        ]
        heading: Line = [Span(str(cache.root), "bold"), f"  {_shown(total)} of at most {_shown(cache.limit)}"]
        pruned = [[f"Pruned {len(removed):,} entries, {_shown(freed)}."]] if is_pruning else []
        write([heading, *table(rows, "  "), *pruned], sys.stdout)


def _shown(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 3)
    return f"{size / 1024**power:.1f} {' KMG'[power]}iB" if power else f"{size} B"
