"""From what a user typed to recipe files: a file, a folder, or the name of a bundled recipe."""

import os
from pathlib import Path

from imagepatch.errors import UsageError, did_you_mean
from imagepatch.support import bundled

SUFFIXES = (".yaml", ".yml")


def bundled_recipes() -> dict[str, Path]:
    return {path.stem: path for path in _recipes_in(bundled("recipes"))}


def _recipes_in(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix.lower() in SUFFIXES and not path.is_dir())


def find_recipes(name: str, relative_to: Path = Path()) -> list[Path]:
    path = relative_to / name
    # os.path says False where pathlib raises, as for a name that is too long.
    if name and os.path.isdir(path):  # noqa: PTH112
        try:
            found = _recipes_in(path)
        except OSError as error:
            raise UsageError(f"cannot list {path}: {error.strerror}", "Check its permissions.") from None
        if not found:
            raise UsageError(f"the folder {path} holds no recipe", "Recipes end in .yaml or .yml.")
        return found
    if name and os.path.lexists(path):
        return [path]
    catalogue = bundled_recipes()
    stem = name.removesuffix(".yaml").removesuffix(".yml")
    if stem in catalogue:
        return [catalogue[stem]]
    try:
        neighbours = [os.path.relpath(other, relative_to) for other in _recipes_in(path.parent)]
    except (OSError, ValueError):
        neighbours = []
    raise UsageError(
        f"no recipe file, folder or bundled recipe is named `{name}`",
        f"{did_you_mean(name, [*neighbours, *catalogue])}`imagepatch recipes` lists the bundled ones.",
    )
