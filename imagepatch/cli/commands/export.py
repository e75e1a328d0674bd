"""`imagepatch export`."""

from pathlib import Path
from typing import Annotated

import typer

from imagepatch.cli import options


def command(
    recipe: options.Recipes,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    image: options.ImageOverride = None,
    platform: options.Platform = options.DEFAULT_PLATFORM,
    allow_unpinned: options.AllowUnpinned = False,
    insecure_registry: options.InsecureRegistries = None,
    as_json: options.Json = False,
) -> None:
    """Write a build context with a Dockerfile.

    `docker build` of it gives the same files as `imagepatch build`, but no container proofs and no digest
    promise.

    \b
    Example:
      imagepatch export -r gemma4.yaml --output context && docker build context
    """
    from imagepatch.cli.reporting import summarised

    with summarised(as_json) as (report, progress):
        from imagepatch.image import Stores
        from imagepatch.recipe import load_recipes, pinned_image
        from imagepatch.workflows.export import check_output, export_context

        recipes = load_recipes(recipe)
        check_output(output, platform)
        with Stores(progress, insecure_registry or ()) as stores:
            location = pinned_image(recipes) if image is None else image
            source = stores.open(location, platform, require_pin=not allow_unpinned)
            export_context(stores, source, recipes, output, report)
        progress.note(f"Wrote {output}. Run `docker build` on it.")
