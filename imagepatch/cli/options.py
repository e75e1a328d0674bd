"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

DEFAULT_PLATFORM = "linux/amd64"


def option(flag: str, metavar: str, text: str, **settings: Any) -> Any:
    """A flag that takes a value."""
    return typer.Option(flag, metavar=metavar, help=text, **settings)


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
OptionalRecipes = Annotated[list[str] | None, _RECIPE]
ImageOverride = Annotated[
    str | None,
    option(
        "--image",
        "LOCATION",
        "The base, instead of the recipes' own: REPO@sha256:..., docker://..., oci:DIR[:TAG], "
        "docker-archive:FILE or docker-daemon:NAME.",
    ),
]
Platform = Annotated[str, option("--platform", "OS/ARCH", "The platform to take from an index, or `all`.")]
InsecureRegistries = Annotated[
    list[str] | None,
    option("--insecure-registry", "HOST[:PORT]", "Allow plain HTTP to this registry. Repeats."),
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
Junit = Annotated[Path | None, option("--junit", "FILE", "Also write the checks as JUnit XML.")]
FleetPaths = Annotated[
    list[Path] | None,
    option("--from", "PATH", "A Compose or Kubernetes file, a folder of them, or - for stdin. Repeats."),
]
EnvFiles = Annotated[
    list[Path] | None, option("--env-file", "FILE", "Compose's variables, instead of .env. Repeats.")
]
Merge = Annotated[
    bool,
    typer.Option("--merge", help="Merge the Compose files in order, as `docker compose -f A -f B` does."),
]
SkippedServices = Annotated[
    list[str] | None, option("--skip", "SERVICE", "Leave out services, by glob. Repeats.")
]
Moves = Annotated[
    list[str] | None,
    option(
        "--move",
        "[OLD=]NEW",
        "Replace the base OLD by NEW. Without OLD, every base from NEW's repository. Repeats.",
    ),
]
FleetPlatform = Annotated[
    str | None,
    option(
        "--platform",
        "OS/ARCH",
        "The platform to take from an index, or `all`. The default is `all` for the images of --from, "
        f"and {DEFAULT_PLATFORM} for others.",
    ),
]
