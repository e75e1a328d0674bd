"""`imagepatch audit`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer

from imagepatch.cli import options
from imagepatch.cli.render.terminal import Line
from imagepatch.errors import UsageError

Format = Literal["table", "json", "markdown", "cyclonedx"]


def command(
    images: Annotated[
        list[str] | None, typer.Argument(metavar="[IMAGE]...", help="Images to audit.", show_default=False)
    ] = None,
    require: Annotated[
        list[str] | None,
        typer.Option("--require", metavar="RECIPE", help="A fix that every image must have. Repeats."),
    ] = None,
    fleet_files: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", metavar="FILE", help="Take the images of a Compose or Kubernetes file. Repeats."
        ),
    ] = None,
    running: Annotated[
        bool, typer.Option("--running", help="Audit the engine's running containers, with their mounts.")
    ] = False,
    skip: Annotated[
        list[str] | None,
        typer.Option("--skip", metavar="SERVICE", help="Leave out services or containers, by glob. Repeats."),
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Show each recorded diff.")] = False,
    output_format: Annotated[
        Format | None, typer.Option("--format", help="What to print on stdout. The default is a table.")
    ] = None,
    platform: options.Platform = options.DEFAULT_PLATFORM,
    insecure_registry: options.InsecureRegistries = None,
    as_json: options.Json = False,
) -> None:
    """Show what was patched, why, whether it still holds, and whether it was tested.

    Nothing from an image is run.

    \b
    Examples:
      imagepatch audit registry.example/sglang:prod --diff
      imagepatch audit --from compose.yaml --require gemma4 --format markdown
      imagepatch audit --running --require fixes/
    """
    from imagepatch.cli.render.audit_markdown import markdown
    from imagepatch.cli.render.audit_summary import audit_summary
    from imagepatch.cli.reporting import print_json, reporting
    from imagepatch.formats import AuditReport, as_cyclonedx

    report = AuditReport()
    chosen = "json" if as_json else output_format or "table"

    def render(report: AuditReport) -> Iterator[Line]:
        if chosen == "cyclonedx":
            print_json(as_cyclonedx(report))
        elif chosen == "markdown":
            yield from ([line] for line in markdown(report, diff))
        else:
            yield from audit_summary(report, diff)

    with reporting(report, chosen == "json", render) as progress:
        if output_format not in (None, chosen):
            raise UsageError(f"--json does not go with --format {output_format}", "Give one of them.")
        if not (images or fleet_files or running):
            raise UsageError("there is nothing to audit", "Give IMAGE, --from FILE or --running.")
        for word in images or ():
            if word.endswith((".yaml", ".yml")) and Path(word).is_file():
                hint = f"Write --from {word} for a deployment file, or --require {word} for a recipe."
                raise UsageError(f"{word} is a file, not an image", hint)

        from imagepatch.audit import choose_scope
        from imagepatch.image import Stores
        from imagepatch.recipe import load_recipes
        from imagepatch.workflows import audit_images

        recipes = load_recipes(require or ())
        with Stores(progress, insecure_registry or ()) as stores:
            scope = choose_scope(stores, images or (), fleet_files or (), running, skip or ())
            audit_images(stores, scope, recipes, platform, report)
