"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from imagepatch.errors import UsageError

DEFAULT_PLATFORM = "linux/amd64"


def _complete_recipe(incomplete: str) -> list[str]:
    from imagepatch.recipe import SUFFIXES, bundled_recipes

    folder = incomplete[: incomplete.rfind("/") + 1]
    paths = (path for path in Path(folder).glob("*") if path.is_dir() or path.suffix in SUFFIXES)
    names = [*bundled_recipes(), *sorted(folder + path.name + "/" * path.is_dir() for path in paths)]
    return [name for name in names if name.startswith(incomplete)]


_RECIPE = typer.Option(
    "--recipe",
    "-r",
    metavar="RECIPE",
    autocompletion=_complete_recipe,
    help="A recipe file, a folder of recipes, or a bundled recipe's name. Repeats.",
)
Recipes = Annotated[list[str], _RECIPE]
ImageOverride = Annotated[
    str | None,
    typer.Option(
        "--image",
        metavar="LOCATION",
        help="The base, instead of the recipes' own: REPO@sha256:..., docker://..., oci:DIR[:TAG], "
        "docker-archive:FILE or docker-daemon:NAME.",
    ),
]
Platform = Annotated[
    str, typer.Option("--platform", metavar="OS/ARCH", help="The platform to take from an index, or `all`.")
]
InsecureRegistries = Annotated[
    list[str] | None,
    typer.Option(
        "--insecure-registry", metavar="HOST[:PORT]", help="Allow plain HTTP to this registry. Repeats."
    ),
]
AllowUnpinned = Annotated[
    bool, typer.Option("--allow-unpinned", help="Accept a tag with no digest, and record the digest found.")
]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON report on stdout, and nothing else there.")
]
Tags = Annotated[
    list[str] | None, typer.Option("--tag", "-t", metavar="NAME", help="A name for the image. Repeats.")
]
Verify = Annotated[
    Literal["all", "cpu", "static"],
    typer.Option("--verify", help="Every proof, those that need no GPU, or those that need no container."),
]
NoBaseline = Annotated[bool, typer.Option("--no-baseline", help="Leave out the runs on the base.")]
MustRun = Annotated[
    bool, typer.Option("--must-run", help="Fail unless every edit to Python code is seen to run in a proof.")
]
NoRecorder = Annotated[bool, typer.Option("--no-recorder", help="Do not record which changed lines run.")]
Junit = Annotated[
    Path | None, typer.Option("--junit", metavar="FILE", help="Also write the checks as JUnit XML.")
]


def watch(must_run: bool, no_recorder: bool) -> Literal["off", "on", "must-run"]:
    if must_run and no_recorder:
        raise UsageError("--must-run needs what --no-recorder leaves out", "Give one of them.")
    return "must-run" if must_run else "off" if no_recorder else "on"
