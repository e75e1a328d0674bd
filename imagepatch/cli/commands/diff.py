"""`imagepatch diff`."""

from pathlib import Path
from typing import Annotated

import typer

from imagepatch.cli import options
from imagepatch.cli.options import option
from imagepatch.errors import UsageError


def command(
    image: Annotated[str, typer.Argument(metavar="IMAGE", help="The image to check.", show_default=False)],
    against: Annotated[
        str | None, option("--against", "LOCATION", "A clean image, or pypi:NAME==VERSION. Shows diffs.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="With --against, write the changes as a recipe."),
    ] = None,
    platform: options.Platform = options.DEFAULT_PLATFORM,
    insecure_registry: options.InsecureRegistries = None,
    as_json: options.Json = False,
) -> None:
    """List the installed files that anyone changed, removed or added.

    What the image's own record explains is left out. The exit code is 1 if any file is left.

    \b
    Examples:
      imagepatch diff registry.example/vllm:hotfix
      imagepatch diff registry.example/vllm:hotfix --against pypi:vllm==0.7.3 --output hotfix.yaml
    """
    from imagepatch.cli.render.diff_summary import diff_summary
    from imagepatch.cli.reporting import reporting
    from imagepatch.formats import DiffReport
    from imagepatch.support import check_file_writable

    report = DiffReport()
    with reporting(report, as_json, diff_summary) as progress:
        if output and not against:
            raise UsageError(
                "--output needs --against", "A recipe starts from clean files: say where they are."
            )
        if output:
            check_file_writable(output)

        from imagepatch.image import Stores
        from imagepatch.workflows.diff import diff_image

        with Stores(progress, insecure_registry or ()) as stores:
            diff_image(stores, image, against, output, platform, report)
