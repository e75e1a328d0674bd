"""`imagepatch build`."""

from os.path import realpath
from pathlib import Path
from typing import Annotated

import typer

from imagepatch.cli import options
from imagepatch.cli.flag_groups import ClusterProofFlags, ProofFlags, with_flag_groups
from imagepatch.errors import UsageError


def _is_part_of(file: Path, output: str) -> bool:
    place = realpath(output.partition(":")[2].partition(":")[0])
    return realpath(file) in (place, f"{place}/index.json", f"{place}/oci-layout")


@with_flag_groups
def command(
    recipe: options.Recipes,
    image: options.ImageOverride = None,
    tag: options.Tags = None,
    push: Annotated[bool, typer.Option("--push", help="Send it to the registry. Needs --tag.")] = False,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="PLACE", help="Write oci:DIR[:TAG] or docker-archive:FILE."),
    ] = None,
    load: Annotated[
        bool, typer.Option("--load", help="With --push or --output, also load the engine.")
    ] = False,
    attest: Annotated[
        bool, typer.Option("--attest", help="With --push, attach the report as an in-toto statement.")
    ] = False,
    platform: options.Platform = options.DEFAULT_PLATFORM,
    *,
    proof_flags: ProofFlags,
    allow_unpinned: options.AllowUnpinned = False,
    insecure_registry: options.InsecureRegistries = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
    cluster_flags: ClusterProofFlags,
) -> None:
    """Patch an image, prove the fix, then publish it.

    The image goes to the Docker engine unless --push or --output is given. No tag moves until every check
    has passed.

    \b
    Examples:
      imagepatch build -r gemma4.yaml
      imagepatch build -r fixes/ -t registry.example/sglang:fixed --push --verify cpu
      imagepatch build -r fix.yaml --image oci:base --output oci:patched --verify static
    """
    from imagepatch.cli.reporting import summarised

    overwrites = junit and output and _is_part_of(junit, output)
    with summarised(as_json, None if overwrites else junit, publishes=True) as (report, progress):
        if overwrites:
            raise UsageError(f"--junit {junit} would overwrite --output {output}", "Name another file.")
        if attest and not push:
            raise UsageError(
                "--attest needs --push", "An attestation is kept in a registry. Add --tag and --push."
            )

        from imagepatch.image import Destinations, Stores
        from imagepatch.recipe import load_recipes, pinned_image
        from imagepatch.workflows.build import build_image

        recipes = load_recipes(recipe)
        first_name = next(each.name for each in recipes if not each.included)
        location = pinned_image(recipes) if image is None else image
        destinations = Destinations(tag or (), push, load, output, first_name)
        with Stores(progress, insecure_registry or ()) as stores, cluster_flags.opened(progress) as cluster:
            chosen = proof_flags.chosen(destinations, attest, cluster)
            build_image(stores, recipes, location, platform, allow_unpinned, chosen, report)
