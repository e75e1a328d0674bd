"""`imagepatch verify`."""

from typing import Annotated

import typer

from imagepatch.cli import options
from imagepatch.cli.flag_groups import ClusterProofFlags, ProofFlags, with_flag_groups
from imagepatch.cli.options import option
from imagepatch.errors import UsageError


@with_flag_groups
def command(
    recipe: options.Recipes,
    image: Annotated[
        str | None, typer.Argument(metavar="[IMAGE]", help="The patched image.", show_default=False)
    ] = None,
    endpoint: Annotated[
        str | None, option("--endpoint", "URL", "Send the smoke requests to this running server.")
    ] = None,
    base: Annotated[
        str | None, option("--base", "LOCATION", "The base for baselines, instead of the recorded one.")
    ] = None,
    tag: options.Tags = None,
    push: Annotated[bool, typer.Option("--push", help="After a pass, give this digest each --tag.")] = False,
    attest: Annotated[
        bool, typer.Option("--attest", help="After a pass, attach the report as an in-toto statement.")
    ] = False,
    platform: options.Platform = options.DEFAULT_PLATFORM,
    *,
    proof_flags: ProofFlags,
    insecure_registry: options.InsecureRegistries = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
    cluster_flags: ClusterProofFlags,
) -> None:
    """Run the proofs on an existing image, and promote it when they pass.

    The proofs run on the engine that DOCKER_HOST or the Docker context names, which may be a GPU host,
    or with --on kubernetes as Jobs.

    \b
    Examples:
      imagepatch verify registry.example/sglang:candidate -r gemma4 -t registry.example/sglang:prod --push
      imagepatch verify oci:patched -r fix.yaml --base oci:base
      imagepatch verify --endpoint http://localhost:8000 -r gemma4
    """
    from imagepatch.cli.reporting import summarised

    with summarised(as_json, junit, publishes=push) as (report, progress):
        if (image is None) == (endpoint is None):
            raise UsageError("verify takes either IMAGE or --endpoint", "Give exactly one.")
        if endpoint is not None and (tag or push or attest or base or proof_flags.verify != "all"):
            hint = (
                "It only sends requests, and cannot tell which image answers them. Verify the image itself."
            )
            raise UsageError("--endpoint does not go with --tag, --push, --attest, --base or --verify", hint)
        if endpoint is not None and proof_flags.must_run:
            raise UsageError(
                "--must-run cannot see into the server at --endpoint", "Verify the image itself."
            )
        if endpoint is not None and cluster_flags.kubectl():
            raise UsageError("--endpoint starts nothing, so it does not go with --on kubernetes", "Give one.")
        if bool(tag) != push:
            raise UsageError("promotion needs both --tag and --push", "Give both, or neither.")
        if base and proof_flags.no_baseline:
            raise UsageError("--base is for the runs that --no-baseline leaves out", "Give one of them.")

        from imagepatch.image import Destinations, Stores
        from imagepatch.recipe import load_recipes
        from imagepatch.workflows.verify import verify_endpoint, verify_image

        recipes = load_recipes(recipe)
        with Stores(progress, insecure_registry or ()) as stores, cluster_flags.opened(progress) as cluster:
            if image is None:
                verify_endpoint(stores, recipes, endpoint or "", report)
            else:
                chosen = proof_flags.chosen(Destinations(tag or (), push), attest, cluster)
                verify_image(stores, recipes, image, platform, base, chosen, report)
