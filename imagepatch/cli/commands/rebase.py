"""`imagepatch rebase`."""

from pathlib import Path
from typing import Annotated

from imagepatch.cli import options
from imagepatch.cli.options import option


def command(
    recipe: options.OptionalRecipes = None,
    image: Annotated[
        str | None, option("--image", "OLD", "The base that the recipes fit, instead of their own.")
    ] = None,
    onto: Annotated[
        str | None, option("--onto", "NEW", "The new base: an image or pypi:NAME==VERSION.")
    ] = None,
    output: Annotated[
        Path | None, option("--output", "DIR", "A new or empty folder for the recipes.")
    ] = None,
    unfinished: Annotated[
        Path | None, option("--continue", "DIR", "Finish this folder, once its conflicts are resolved.")
    ] = None,
    platform: options.Platform = options.DEFAULT_PLATFORM,
    insecure_registry: options.InsecureRegistries = None,
    as_json: options.Json = False,
) -> None:
    """Carry recipes to another base, by a three-way merge.

    The recipes in DIR build on both bases. A conflict exits 1, and leaves a file with markers to resolve.

    \b
    Examples:
      imagepatch rebase -r fixes/ --onto IMAGE --output next/
      imagepatch rebase -r fix.yaml --image pypi:vllm==0.7.3 --onto pypi:vllm==0.8.5 --output next/
      imagepatch rebase --continue next/
    """
    from imagepatch.cli.render.rebase_summary import rebase_summary
    from imagepatch.cli.reporting import reporting
    from imagepatch.errors import UsageError
    from imagepatch.formats import RebaseReport

    report = RebaseReport()
    with reporting(report, as_json, rebase_summary) as progress:
        from imagepatch.image import Stores
        from imagepatch.recipe import load_recipes, pinned_image
        from imagepatch.workflows.rebase import continue_rebase, rebase_recipes

        with Stores(progress, insecure_registry or ()) as stores:
            if unfinished and not (recipe or output):
                continue_rebase(stores, unfinished, image, onto, report)
            elif recipe and onto and output and not unfinished:
                recipes = load_recipes(recipe)
                rebase_recipes(
                    stores, recipes, image or pinned_image(recipes), onto, platform, output, report
                )
            else:
                hint = "See `imagepatch rebase --help`."
                raise UsageError(
                    "give --recipe, --onto and --output together, or else only --continue DIR", hint
                )
