"""`imagepatch audit`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer

from imagepatch.cli import options
from imagepatch.cli.flag_groups import ClusterFlags, with_flag_groups
from imagepatch.cli.options import option
from imagepatch.cli.render.terminal import Line
from imagepatch.errors import UsageError

Format = Literal["table", "json", "markdown", "cyclonedx", "openvex"]


@with_flag_groups
def command(
    images: Annotated[
        list[str] | None, typer.Argument(metavar="[IMAGE]...", help="Images to audit.", show_default=False)
    ] = None,
    require: Annotated[
        list[str] | None, option("--require", "RECIPE", "A fix that every image must have. Repeats.")
    ] = None,
    fleet_files: options.FleetPaths = None,
    env_files: options.EnvFiles = None,
    merge: options.Merge = False,
    running: Annotated[
        bool, typer.Option("--running", help="Audit the running containers, with their mounts.")
    ] = False,
    skip: Annotated[
        list[str] | None, option("--skip", "SERVICE", "Leave out services or containers, by glob. Repeats.")
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Show each recorded diff.")] = False,
    output_format: Annotated[
        Format | None, typer.Option("--format", help="What to print on stdout. The default is a table.")
    ] = None,
    platform: Annotated[
        str | None,
        option(
            "--platform",
            "OS/ARCH",
            f"The platform to take from an index, or `all`. The default is {options.DEFAULT_PLATFORM}, "
            "and `all` for a cluster's pods.",
        ),
    ] = None,
    insecure_registry: options.InsecureRegistries = None,
    as_json: options.Json = False,
    *,
    cluster_flags: ClusterFlags,
) -> None:
    """Show what was patched, why, whether it still holds, and whether it was tested.

    Nothing from an image is run.

    \b
    Examples:
      imagepatch audit registry.example/sglang:prod --diff
      imagepatch audit --from compose.yaml --require gemma4 --format markdown
      helm template chart | imagepatch audit --from - --require fixes/
      imagepatch audit --running --require fixes/
      imagepatch audit --running --on kubernetes --namespace serving --require fixes/
    """
    from imagepatch.cli.render.audit_markdown import markdown
    from imagepatch.cli.render.audit_summary import audit_summary
    from imagepatch.cli.reporting import print_json, reporting
    from imagepatch.formats import AuditReport, as_cyclonedx, as_openvex

    report = AuditReport()
    chosen = "json" if as_json else output_format or "table"

    def states_something(report: AuditReport) -> bool:
        return any(row.identity and row.vulnerabilities for row in report.images)

    def render(report: AuditReport) -> Iterator[Line]:
        if chosen == "cyclonedx":
            print_json(as_cyclonedx(report))
        elif chosen == "openvex":
            if states_something(report):
                print_json(as_openvex(report))
        elif chosen == "markdown":
            yield from ([line] for line in markdown(report, diff))
        else:
            yield from audit_summary(report, diff)

    with reporting(report, chosen == "json", render) as progress:
        if output_format not in (None, chosen):
            raise UsageError(f"--json does not go with --format {output_format}", "Give one of them.")
        if not (images or fleet_files or running):
            raise UsageError("there is nothing to audit", "Give IMAGE, --from PATH or --running.")
        if (kubectl := cluster_flags.kubectl()) and not running:
            raise UsageError("--on kubernetes says where --running looks", "Add --running.")
        for word in images or ():
            if word.endswith((".yaml", ".yml")) and Path(word).is_file():
                hint = f"Write --from {word} for a deployment file, or --require {word} for a recipe."
                raise UsageError(f"{word} is a file, not an image", hint)

        from imagepatch.audit import choose_scope
        from imagepatch.fleet import read_fleet, running_services
        from imagepatch.image import Stores
        from imagepatch.recipe import load_recipes
        from imagepatch.workflows.audit import audit_images

        recipes = load_recipes(require or ())
        services = read_fleet(fleet_files or (), env_files or (), merge).services
        with Stores(progress, insecure_registry or ()) as stores:
            services += running_services(kubectl, stores, platform) if kubectl else ()
            scope = choose_scope(stores, images or (), services, running and not kubectl, skip or ())
            audit_images(stores, scope, recipes, platform or options.DEFAULT_PLATFORM, report)
        if chosen == "openvex" and not states_something(report):
            raise UsageError(
                "an OpenVEX document needs a statement, and no recipe that applies here has `fixes`",
                "Name the vulnerabilities in a recipe's `fixes`, and pass it with --require.",
            )
