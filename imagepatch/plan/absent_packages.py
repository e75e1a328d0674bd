"""Whether a tree has nothing at all that a recipe is about."""

import posixpath

from imagepatch.plan.diff_paths import better_strip
from imagepatch.python_env import Environment, Missing, find_named, is_folder, other_copies
from imagepatch.recipe import Patch, Recipe, Write
from imagepatch.support import parents


def why_absent(recipe: Recipe, environment: Environment) -> str | None:
    """New files say nothing of whether the recipe applies, unless there is nowhere to put them."""
    if recipe.requires and all(environment.distributions(each.package) for each in recipe.requires):
        return None  # The recipe is for this image, so its paths are wrong.
    diffs = (diff for step in recipe.edits if isinstance(step.edit, Patch) for diff in step.edit.diffs)
    if any(better_strip(diff, environment) is not None for diff in diffs):
        return None
    existing = [
        file
        for step in recipe.edits
        for file in step.files
        if not isinstance(step.edit, Write) or step.edit.overwrites
    ]
    if existing:
        is_absent = not any(_has_owner(environment, file) for file in existing)
    else:
        places = {file: environment.locate(file) for file in recipe.edited_files}
        is_absent = bool(places) and all(
            isinstance(place, Missing) and not (place.new_path or _has_owner(environment, file))
            for file, place in places.items()
        )
    names = ", ".join((existing or recipe.edited_files)[:3])
    return f"nothing here provides {names}" if is_absent else None


def lacks_metadata(environment: Environment, package: str) -> bool:
    """As a checkout does. Its version is unknown, which excuses nothing."""
    return not environment.distributions(package) and _has_package(environment, package.replace("-", "_"))


def _has_owner(environment: Environment, file: str) -> bool:
    """Whether the package or program that a file belongs to is in the tree, even with the file gone."""
    if not isinstance(environment.locate(file), Missing):
        return True
    _, in_site, relative = file.rpartition("-packages/")
    if in_site or not file.startswith("/"):
        return _has_package(environment, relative.partition("/")[0].removesuffix(".py"))
    folder, name = posixpath.split(file)
    ending = f"/{posixpath.basename(folder)}/{name}"
    # /opt or /usr/local alone belongs to nobody, but /app and /opt/app do.
    homes = [each for each in parents(file) if each.count("/") > 1 or each == folder]
    return any(is_folder(environment.files, home) for home in homes) or any(
        path.endswith(ending) for path in find_named(environment.files, name)
    )


def _has_package(environment: Environment, name: str) -> bool:
    """On the import path or off it: a copy that seems not to serve may be run by another Python."""
    answers = [importer.find_file(f"{name}/__init__.py") for importer in environment.importers]
    return bool(
        any(answer.package or answer.instead for answer in answers)
        or environment.distributions(name)
        or other_copies(environment.files, f"{name}/__init__.py")
        or other_copies(environment.files, f"{name}.py")
    )
