"""`imagepatch rollout`."""

from functools import partial
from typing import Annotated

import typer

from imagepatch.cli import options
from imagepatch.cli.flag_groups import ClusterProofFlags, ProofFlags, with_flag_groups
from imagepatch.cli.options import option


@with_flag_groups
def command(
    fleet_files: options.FleetPaths,
    recipe: options.Recipes,
    to: Annotated[str, option("--to", "REGISTRY/PREFIX", "Where the patched images are pushed.")],
    write: Annotated[bool, typer.Option("--write", help="Make the change to the files.")] = False,
    move: options.Moves = None,
    env_files: options.EnvFiles = None,
    merge: options.Merge = False,
    skip: options.SkippedServices = None,
    platform: options.FleetPlatform = None,
    attest: Annotated[
        bool, typer.Option("--attest", help="Attach each report as an in-toto statement.")
    ] = False,
    *,
    proof_flags: ProofFlags,
    insecure_registry: options.InsecureRegistries = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
    cluster_flags: ClusterProofFlags,
) -> None:
    """Patch, prove and push a deployment's images, and pin them in its files.

    Give every recipe that the fleet needs: one that is left out is withdrawn. No tag is pushed and no file is
    changed until every image has passed.

    \b
    Examples:
      imagepatch rollout --from deploy/ -r fixes/ --to registry.example/patched --write
      imagepatch rollout --from deploy/ -r fixes/ --to registry.example/patched --move team/server:v2
    """
    from imagepatch.cli.render.rollout_summary import rollout_summary
    from imagepatch.cli.reporting import reporting
    from imagepatch.formats import RolloutReport

    report = RolloutReport()
    with reporting(report, as_json, partial(rollout_summary, as_json=as_json), junit) as progress:
        from imagepatch.fleet import read_fleet
        from imagepatch.image import Destinations, Stores
        from imagepatch.workflows.rollout import FleetChoice, RolloutOptions, load_fleet_recipes, roll_out

        recipes = load_fleet_recipes(recipe)
        fleet = read_fleet(fleet_files or (), env_files or (), merge)
        choice = FleetChoice(fleet, skip or (), move or (), platform)
        with Stores(progress, insecure_registry or ()) as stores, cluster_flags.opened(progress) as cluster:
            build = proof_flags.chosen(Destinations((), push=True), attest, cluster)
            roll_out(stores, recipes, RolloutOptions(choice, to, write, build), report)
