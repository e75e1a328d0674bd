"""`imagepatch plan`."""

from typing import Annotated

from imagepatch.cli import options
from imagepatch.cli.options import option
from imagepatch.errors import UsageError


def command(
    recipe: options.Recipes,
    image: Annotated[
        list[str] | None,
        option(
            "--image",
            "LOCATION",
            "An image or pypi:NAME==VERSION, instead of the recipes' own. Repeat it for a table.",
        ),
    ] = None,
    fleet_files: options.FleetPaths = None,
    move: options.Moves = None,
    env_files: options.EnvFiles = None,
    merge: options.Merge = False,
    skip: options.SkippedServices = None,
    platform: options.FleetPlatform = None,
    insecure_registry: options.InsecureRegistries = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
) -> None:
    """Show each recipe's outcome and diff. Nothing is written.

    With --from it shows what `rollout` would do, and the recipes that no service needs.

    \b
    Examples:
      imagepatch plan -r gemma4.yaml
      imagepatch plan -r fixes/ --image pypi:transformers==5.5.0 --image pypi:transformers==5.6.0
      imagepatch plan -r fixes/ --from deploy/ --move team/server:v2
    """
    from imagepatch.cli.render.rollout_summary import fleet_plan_summary
    from imagepatch.cli.render.summary import plan_summary
    from imagepatch.cli.reporting import reporting
    from imagepatch.formats import ImagesReport, RolloutReport

    if fleet_files:
        fleet_report = RolloutReport()
        with reporting(fleet_report, as_json, fleet_plan_summary, junit) as progress:
            if image:
                raise UsageError("--image does not go with --from", "To try another base, give --move.")

            from imagepatch.fleet import read_fleet
            from imagepatch.image import Stores
            from imagepatch.workflows.rollout import FleetChoice, load_fleet_recipes, preview

            recipes = load_fleet_recipes(recipe)
            fleet = read_fleet(fleet_files, env_files or (), merge)
            with Stores(progress, insecure_registry or ()) as stores:
                preview(stores, recipes, FleetChoice(fleet, skip or (), move or (), platform), fleet_report)
        return

    report = ImagesReport()
    with reporting(report, as_json, plan_summary, junit) as progress:
        if move or env_files or merge or skip:
            raise UsageError(
                "--move, --env-file, --merge and --skip need --from", "Name the deployment files."
            )

        from imagepatch.image import Stores
        from imagepatch.recipe import load_recipes, pinned_image
        from imagepatch.workflows.plan import plan_images

        recipes = load_recipes(recipe)
        locations = image or [pinned_image(recipes)]
        with Stores(progress, insecure_registry or ()) as stores:
            plan_images(stores, recipes, locations, platform or options.DEFAULT_PLATFORM, report)
