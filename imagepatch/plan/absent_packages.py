"""Whether a tree has nothing at all that a recipe is about."""

import posixpath

from packaging.utils import canonicalize_name

from imagepatch.formats import Outcome
from imagepatch.plan.edits.diff_paths import better_strip
from imagepatch.plan.edits.many_files import Selection
from imagepatch.python_env import Environment, Missing, find_named, is_folder, other_copies, site_folders
from imagepatch.recipe import Patch, Recipe, Write
from imagepatch.support import parents


def why_absent(recipe: Recipe, environment: Environment) -> str | None:
    """New files say nothing of whether the recipe applies, unless there is nowhere to put them."""
    if recipe.requires and all(environment.distributions(each.package) for each in recipe.requires):
        return None  # The recipe is for this image, so its paths are wrong.
    if any(package.version for package in recipe.packages):
        has_python = any(importer.path.install_folder for importer in environment.importers)
        return None if has_python else "nothing here is a Python to install packages for"
    if any(environment.distributions(package.name) for package in recipe.packages):
        return None
    diffs = (diff for step in recipe.edits if isinstance(step.edit, Patch) for diff in step.edit.diffs)
    if any(better_strip(diff, environment) is not None for diff in diffs):
        return None
    existing = [
        file
        for step in recipe.edits
        for file in step.files
        if not isinstance(edit := step.on(file).edit, Write) or edit.overwrites
    ]
    if any(Selection(step.spread, environment).copies for step in recipe.edits if step.spread):
        return None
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


def lacks_for_addition(recipe: Recipe, environment: Environment) -> tuple[Outcome, str] | None:
    """What only adds would fit anywhere. Without `requires`, the packages that it adds to say where.

    It is `missing` where they cannot say: a package to install may be an upgrade, or a new dependency.
    """
    edits = {file: step.on(file).edit for step in recipe.edits for file in step.files}
    new = [file for file, edit in edits.items() if isinstance(edit, Write) and not edit.overwrites]
    installs = any(package.version for package in recipe.packages)
    only_adds = installs or (len(new) == len(edits) and not recipe.packages)
    if recipe.requires or recipe.includes or not only_adds or any(step.spread for step in recipe.edits):
        return None
    owned = [file for file in edits if file not in new or _is_for_a_package(file, new)]
    names = [package.name for package in recipe.packages]
    if any(map(environment.distributions, names)) or any(_has_owner(environment, file) for file in owned):
        return None
    tops = [file.partition("/")[0] or file for file in owned]
    lack = " or ".join(dict.fromkeys([*names, *tops]))
    is_open = {*map(canonicalize_name, tops)} <= {*map(canonicalize_name, names)}
    if not (environment.interpreter or site_folders(environment.files)):
        lack, is_open = "Python", any(_has_owner(environment, file) for file in new)
    if lack and is_open:
        return Outcome.MISSING, f"the image has no {lack}, and no `requires` says if the recipe is for it"
    return (Outcome.INAPPLICABLE, f"the image has no {lack}") if lack else None


def lacks_for_recipe(recipe: Recipe, environment: Environment) -> tuple[Outcome, str] | None:
    """The code that it changes, or else what it adds to."""
    reason = why_absent(recipe, environment)
    return (Outcome.INAPPLICABLE, reason) if reason else lacks_for_addition(recipe, environment)


def why_not_meant(recipe: Recipe, environment: Environment) -> str | None:
    """Whether it changes code or adds some, the tree has nothing that the recipe is for."""
    lack = lacks_for_recipe(recipe, environment)
    return lack[1] if lack and lack[0] is Outcome.INAPPLICABLE else None


def _is_for_a_package(file: str, new: list[str]) -> bool:
    top, slash, _ = file.partition("/")
    return bool(top and slash) and f"{top}/__init__.py" not in new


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
