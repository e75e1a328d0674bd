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
    from imagepatch.cli.render.summary import plan_summary
    from imagepatch.cli.reporting import reporting
    from imagepatch.formats import ImagesReport

    report = ImagesReport()
    with reporting(report, as_json, plan_summary) as progress:
        from imagepatch.image import Stores
        from imagepatch.recipe import load_recipes, pinned_image
        from imagepatch.workflows import plan_images

        recipes = load_recipes(recipe)
        with Stores(progress, insecure_registry or ()) as stores:
            plan_images(stores, recipes, image or [pinned_image(recipes)], platform, report)
