"""`imagepatch plan`."""

from typing import Annotated

import typer

from imagepatch.cli import options


def command(
    recipe: options.Recipes,
    image: Annotated[
        list[str] | None,
        typer.Option(
            "--image",
            metavar="LOCATION",
            help="An image or pypi:NAME==VERSION, instead of the recipes' own. Repeat it for a table.",
        ),
    ] = None,
    platform: options.Platform = options.DEFAULT_PLATFORM,
    insecure_registry: options.InsecureRegistries = None,
    as_json: options.Json = False,
) -> None:
    """Show each recipe's outcome and diff. Nothing is written.

    \b
    Examples:
      imagepatch plan -r gemma4.yaml
      imagepatch plan -r fixes/ --image pypi:transformers==5.5.0 --image pypi:transformers==5.6.0
    """
    from imagepatch.cli.running import reporting
    from imagepatch.cli.summary import plan_summary
    from imagepatch.report import ImagesReport

    report = ImagesReport()
    with reporting(report, as_json, plan_summary) as progress:
        from imagepatch.image.stores import Stores
        from imagepatch.preview import preview
        from imagepatch.recipe.load import load_recipes, pinned_image

        recipes = load_recipes(recipe)
        with Stores(progress, insecure_registry or ()) as stores:
            preview(stores, recipes, image or [pinned_image(recipes)], platform, progress, report)
