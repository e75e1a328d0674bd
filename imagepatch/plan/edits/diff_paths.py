"""Which files of a diff concern an image, and where a new file has to go for Python to find it."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace

from imagepatch.python_env import SITE_FOLDER_NAMES, Ambiguous, Environment, Found, Missing, is_folder
from imagepatch.recipe import Patch, Recipe
from imagepatch.rewrite import FileDiff, Finding
from imagepatch.support import parents


def chosen_diffs(patch: Patch, environment: Environment) -> tuple[list[FileDiff], list[str]]:
    """The diffs to apply, and the paths left out. A server may well run an example or script that it has."""
    used = [
        diff
        for diff in patch.asides
        if not (
            diff.refusal or diff.path.startswith(("test", "doc", ".")) or diff.path.endswith((".md", ".rst"))
        )
        and not isinstance(environment.locate(diff.old_path or diff.path), Missing)
    ]
    left_out = ["/".join([*diff.stripped[1:], diff.path]) for diff in patch.asides if diff not in used]
    return [*patch.diffs, *used], left_out


def left_out_notes(recipe: Recipe, environment: Environment) -> Iterator[str]:
    for step in recipe.edits:
        if isinstance(step.edit, Patch) and (left_out := chosen_diffs(step.edit, environment)[1]):
            yield f"{step.source}: left out, as no part of a package: {', '.join(left_out)}"


def why_compiled(diff: FileDiff, environment: Environment) -> str | None:
    """A package ships source to compile it at run time. Any other was compiled when the image was made."""
    if not diff.is_compiled or better_strip(diff, environment) is not None:
        return None
    place = environment.locate(diff.old_path or diff.path)
    if isinstance(place, Found):
        folder, name = posixpath.split(posixpath.splitext(place.path)[0])
        siblings = environment.files.list(folder)
        if built := next((x for x in siblings if x.startswith(f"{name}.") and x.endswith(".so")), None):
            return f"{diff.path} is compiled source, and the image runs {built}, which was built from it"
    is_shipped = _package_above(diff.path, environment) or _is_installed(diff.path, environment)
    if is_shipped and not (isinstance(place, Missing) and diff.old_path == diff.new_path):
        return None
    return f"{diff.path} is compiled source that no installed package ships, so patching it changes nothing"


def why_misplaced(diff: FileDiff, diffs: Sequence[FileDiff], environment: Environment) -> Finding | None:
    """A file to add or delete would hold anywhere, so its path must show that it is in the right place."""
    names = [name for name in (diff.old_path, diff.new_path) if name]
    missing = [name for name in names if isinstance(environment.locate(name), Missing)]
    if not missing or all(_is_in_reach(name, environment) for name in missing):
        return None
    name, top = missing[-1], missing[-1].partition("/")[0]
    strip = better_strip(diff, environment)
    is_new_package = any(f"{top}/__init__.py" in (each.old_path, each.new_path) for each in diffs)
    if strip is not None and not (is_new_package and strip > len(diff.stripped)):
        return Finding(
            f"{name} is in no installed package", f"Its path fits the image with `strip: {strip}`."
        )
    is_module = name == top and name.endswith((".py", ".pth"))
    if diff.old_path == diff.new_path or is_new_package or is_module or runs_beside(diffs, environment):
        return None
    hint = "Check `strip`: each path must be as `import` sees it. To leave a file out, use `only`."
    return Finding(f"{name} is in no installed package", hint)


def runs_beside(diffs: Sequence[FileDiff], environment: Environment) -> str | None:
    """The working directory, if the diff changes a file that lies there in no package."""
    for name in (diff.path for diff in diffs if diff.old_path == diff.new_path):
        place, head = environment.locate(name), environment.importers[0].path.head
        is_there = head and isinstance(place, Found) and place.path == posixpath.join(head, name)
        if is_there and not _package_above(name, environment):
            return head
    return None


def new_home(name: str, place: Missing, environment: Environment, beside: str | None) -> Missing | Ambiguous:
    """Outside an installed package, a new path would otherwise begin a new folder in site-packages."""
    if name.startswith("/") or not place.new_path or _is_installed(name, environment):
        return place
    if above := _package_above(name, environment):
        folder, package = above
        if isinstance(package, Ambiguous):
            return package
        return replace(place, new_path=posixpath.dirname(package.path) + name.removeprefix(folder))
    if home := _in_working_directory(name, environment) or (beside and posixpath.join(beside, name)):
        return replace(place, new_path=home)
    parts = name.split("/")
    for rest in ("/".join(parts[depth:]) for depth in range(1, len(parts))):
        if _is_installed(rest, environment):
            return Missing(f"nothing would import it there. As `import` sees it, the path is {rest}")
    return place


def _is_in_reach(name: str, environment: Environment) -> bool:
    if name.startswith("/"):
        return True
    homes = _is_installed, _package_above, _in_working_directory
    return any(has_home(name, environment) for has_home in homes)


def _is_installed(name: str, environment: Environment) -> bool:
    top, _, rest = name.partition("/")
    return bool(top and rest) and environment.has_package(top) and not environment.is_loose(name)


def _package_above(name: str, environment: Environment) -> tuple[str, Found | Ambiguous] | None:
    """The nearest folder of the path that is a package, such as `python/pkg` in a checkout."""
    for folder in parents(name):
        if not isinstance(place := environment.locate(f"{folder}/__init__.py"), Missing):
            return folder, place
    return None


def _in_working_directory(name: str, environment: Environment) -> str | None:
    """Only in a folder that is there, as for a diff that was made for `patch -d /`."""
    head = environment.importers[0].path.head
    path = posixpath.join(head or "", name)
    is_there = head and "/" in name and environment.is_loose(name)
    return path if is_there and is_folder(environment.files, posixpath.dirname(path)) else None


def better_strip(diff: FileDiff, environment: Environment) -> int | None:
    """Another `strip`, where this one leads to no installed package and that one does."""
    name = diff.old_path or diff.path
    if not isinstance(environment.locate(name), Missing) or _is_in_reach(name, environment):
        return None
    parts = [*diff.stripped, *name.split("/")]
    for strip in range(len(parts)):
        rest = "/".join(parts[strip:])
        # The first folder is git's `a/` or `b/`, and a site folder lies in the standard library's.
        place = (
            environment.locate(rest)
            if (strip or not diff.stripped) and parts[strip] not in SITE_FOLDER_NAMES
            else None
        )
        if isinstance(place, Found | Ambiguous) or (place and _is_installed(rest, environment)):
            return strip
    return None
