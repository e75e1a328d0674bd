"""`imagepatch verify`."""

from typing import Annotated

import typer

from imagepatch.cli import options
from imagepatch.errors import UsageError


def command(
    recipe: options.Recipes,
    image: Annotated[
        str | None, typer.Argument(metavar="[IMAGE]", help="The patched image.", show_default=False)
    ] = None,
    endpoint: Annotated[
        str | None,
        typer.Option("--endpoint", metavar="URL", help="Send the smoke requests to this running server."),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(
            "--base", metavar="LOCATION", help="The base for baselines, instead of the recorded one."
        ),
    ] = None,
    tag: options.Tags = None,
    push: Annotated[bool, typer.Option("--push", help="After a pass, give this digest each --tag.")] = False,
    attest: Annotated[
        bool, typer.Option("--attest", help="After a pass, attach the report as an in-toto statement.")
    ] = False,
    platform: options.Platform = options.DEFAULT_PLATFORM,
    verify: options.Verify = "all",
    no_baseline: options.NoBaseline = False,
    must_run: options.MustRun = False,
    no_recorder: options.NoRecorder = False,
    insecure_registry: options.InsecureRegistries = None,
    junit: options.Junit = None,
    as_json: options.Json = False,
) -> None:
    """Run the proofs on an existing image, and promote it when they pass.

    The proofs run on the engine that DOCKER_HOST or the Docker context names, which may be a GPU host.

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
        if endpoint is not None and (tag or push or attest or base or verify != "all"):
            hint = (
                "It only sends requests, and cannot tell which image answers them. Verify the image itself."
            )
            raise UsageError("--endpoint does not go with --tag, --push, --attest, --base or --verify", hint)
        if endpoint is not None and must_run:
            raise UsageError(
                "--must-run cannot see into the server at --endpoint", "Verify the image itself."
            )
        if bool(tag) != push:
            raise UsageError("promotion needs both --tag and --push", "Give both, or neither.")
        if base and no_baseline:
            raise UsageError("--base is for the runs that --no-baseline leaves out", "Give one of them.")

        from imagepatch.image import Stores
        from imagepatch.recipe import load_recipes
        from imagepatch.workflows import VerifyOptions, verify_endpoint, verify_image

        recipes = load_recipes(recipe)
        with Stores(progress, insecure_registry or ()) as stores:
            if image is None:
                verify_endpoint(stores, recipes, endpoint or "", report)
            else:
                chosen = VerifyOptions(
                    image,
                    tag or (),
                    platform,
                    verify,
                    not no_baseline,
                    base,
                    attest,
                    options.watch(must_run, no_recorder),
                )
                verify_image(stores, recipes, chosen, report)
