"""From what a user typed to recipe files: a file, a folder, or the name of a bundled recipe."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path

from imagepatch.errors import UsageError, did_you_mean
from imagepatch.support import bundled

SUFFIXES = (".yaml", ".yml")
MAX_FOLDERS_SEARCHED = 1000
_RECIPE_KEY = re.compile(rb"""(?m)(^|[{,]\s*)["']?(edits|include)["']?\s*:""")


def bundled_recipes() -> dict[str, Path]:
    return {path.stem: path for path in _recipes_in(bundled("recipes"))}


def _recipes_in(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.suffix.lower() in SUFFIXES and not path.is_dir())


def passed_over(folder: Path, loaded: Collection[Path]) -> list[Path]:
    """What looks like a recipe but is not read: it is in a subfolder, is hidden, or has another ending."""
    found = []
    for parent, folders, names in islice(os.walk(folder, followlinks=True), MAX_FOLDERS_SEARCHED):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names)):
            is_likely = not path.suffix or re.search(r"(?i)\.(ya?m|json)", path.name)
            with suppress(OSError):
                if is_likely and path.is_file() and path.resolve() not in loaded:
                    with path.open("rb") as file:
                        found += [path] if _RECIPE_KEY.search(file.read(1 << 20).replace(b"\0", b"")) else []
    return found


def find_recipes(name: str, relative_to: Path = Path()) -> list[Path]:
    path = relative_to / name
    # os.path says False where pathlib raises, as for a name that is too long.
    if name and os.path.isdir(path):  # noqa: PTH112
        try:
            found = _recipes_in(path)
        except OSError as error:
            raise UsageError(f"cannot list {path}: {error.strerror}", "Check its permissions.") from None
        if not found:
            others = "".join(f" Not read: {other}." for other in passed_over(path, ())[:5])
            hint = f"Recipes end in .yaml or .yml, and each subfolder must be named by itself.{others}"
            raise UsageError(f"the folder {path} holds no recipe", hint)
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
