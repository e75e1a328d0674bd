"""Copying recipes into one folder, with every file that they name, so that the folder stands by itself."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from imagepatch.author.rebase.recipe_text import RecipeText
from imagepatch.recipe import MAX_RECIPE_BYTES, SUFFIXES, Recipe, find_recipes, read_text
from imagepatch.support import sha256

CONFLICTS = "conflicts"
MAX_VOLUME_BYTES = 16 << 20
_INCLUDED = "included"


def read_recipe(path: Path) -> RecipeText:
    return RecipeText(read_text(path, MAX_RECIPE_BYTES, "Move long content into a file."), str(path))


def gather(recipes: Sequence[Recipe], folder: Path) -> list[str]:
    """The folder's recipes then load in the same order. Returns what a person should know."""
    gatherer = _Gatherer(recipes, folder)
    for recipe in recipes:
        gatherer.add_recipe(Path(recipe.document.origin.path))
    return gatherer.notes


def _file_names(recipes: Sequence[Recipe]) -> list[str]:
    """Their own, if those are read in this order."""
    names = [Path(each.document.origin.path).name for each in recipes]
    is_read = all(name.lower().endswith(SUFFIXES) and not name.startswith(".") for name in names)
    if is_read and names == sorted(set(names)):
        return names
    return [f"{at:0{len(str(len(names)))}}-{each.name}.yaml" for at, each in enumerate(recipes, 1)]


class _Gatherer:
    def __init__(self, recipes: Sequence[Recipe], folder: Path) -> None:
        self._folder = folder
        self.notes: list[str] = []
        named, included = ([each for each in recipes if each.included is side] for side in (False, True))
        names = [*_file_names(named), *(f"{_INCLUDED}/{each.name}.yaml" for each in included)]
        sources = (Path(each.document.origin.path).resolve() for each in (*named, *included))
        self._homes = {source: folder / name for source, name in zip(sources, names, strict=True)}
        self._copied: dict[Path, Path] = {}

    def add_recipe(self, path: Path, only_smoke: bool = False) -> Path:
        # With another ending, nothing takes it for a recipe of the folder.
        extended = self._folder / "extended" / f"{path.stem}-{_tag(path)}.smoke"
        home = extended if only_smoke else self._homes[path.resolve()]
        text = read_recipe(path)
        replacements: dict[yaml.Node, str] = {}
        for keys, node, parent in _scalars(text.root):
            names = self._new_names(keys, node.value, path.parent, home.parent, only_smoke)
            if names not in (None, [node.value]):
                replacements[node] = _written(names or [], parent)
        text.replace_all(replacements)
        home.parent.mkdir(parents=True, exist_ok=True)
        home.write_bytes(text.text.encode())
        return home

    def _new_names(
        self, keys: tuple[str, ...], value: str, source: Path, home: Path, only_smoke: bool
    ) -> list[str] | None:
        match tuple(key for key in keys if key not in ("forms", "<<")):
            case ("smoke", "extends"):
                path = find_recipes(value, source)[0]
                return [os.path.relpath(self._homes.get(path.resolve()) or self.add_recipe(path, True), home)]
            case _ if only_smoke and keys[0] != "smoke":
                return None
            case ("include",):
                return [os.path.relpath(self._homes[x.resolve()], home) for x in find_recipes(value, source)]
            case ("edits", "patch" | "copy") | ("probes", "script") | ("smoke", *_, "$file"):
                return [self._copy(value, source, home)]
            case ("edits", "install") if value.endswith(".whl"):
                return [self._copy(value, source, home)]
            case ("edits", "codemod"):
                file, _, name = value.rpartition(":")
                return [f"{self._copy(file, source, home)}:{name}"]
            case ("probes" | "smoke", "volumes") if value.startswith("."):
                name, colon, rest = value.partition(":")
                return [self._volume(name, source, home) + colon + rest]
        return None

    def _volume(self, name: str, source: Path, home: Path) -> str:
        path, size = (source / name).resolve(), 0
        for each in path.rglob("*") if path.is_dir() else [path]:
            size += each.stat().st_size if each.is_file() else 0
            if size > MAX_VOLUME_BYTES or self._folder.resolve().is_relative_to(path):
                self.notes.append(f"The volume {name} is not copied, and the recipe now names it as {path}.")
                return str(path)
        copied = self._copy(name, source, home)
        return copied if copied.startswith(".") else f"./{copied}"

    def _copy(self, name: str, source: Path, home: Path) -> str:
        """Under the same name, unless that leads out of the folder or is taken."""
        path = (source / name).resolve()
        if not path.exists():
            self.notes.append(f"{name} is not copied, as there is no such file beside its recipe.")
            return name
        target = Path(os.path.normpath(home / name))
        others = {
            **{copy: Path() for copy in self._homes.values()},
            self._folder / CONFLICTS: Path(),
            **self._copied,
        }
        is_taken = any(
            (target.is_relative_to(copy) or copy.is_relative_to(target)) and (copy, origin) != (target, path)
            for copy, origin in others.items()
        )
        looks_like_recipe = target.parent == self._folder and target.suffix.lower() in SUFFIXES
        if is_taken or looks_like_recipe or home not in target.parents:
            target = home / "files" / _tag(path) / path.name
            name = os.path.relpath(target, home)
        if self._copied.setdefault(target, path) is path:
            target.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, target, symlinks=True, ignore=self._not_copied)
            else:
                shutil.copy(path, target)
        return name

    def _not_copied(self, parent: str, names: list[str]) -> list[str]:
        """A copied folder may hold the one that is being written."""
        return [x for x in names if x == ".git" or self._folder.resolve().is_relative_to(Path(parent, x))]


def _tag(path: Path) -> str:
    return sha256(os.fsencode(path.resolve()))[-8:]


def _scalars(
    node: yaml.Node, keys: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], yaml.ScalarNode, yaml.Node]]:
    """Each with the keys that lead to it, and what holds it."""
    is_mapping = isinstance(node, yaml.MappingNode)
    for path, child in (
        [((*keys, k.value), v) for k, v in node.value] if is_mapping else [(keys, x) for x in node.value]
    ):
        if not isinstance(child, yaml.ScalarNode):
            yield from _scalars(child, path)
        elif child.value not in ("", "null", "~"):
            yield path, child, node


def _written(names: list[str], parent: yaml.Node) -> str:
    """In place of one name. There are several where it named a folder of recipes."""
    quoted = [json.dumps(name, ensure_ascii=False) for name in names]
    if not isinstance(parent, yaml.SequenceNode):
        return quoted[0] if len(quoted) == 1 else f"[{', '.join(quoted)}]"
    return (", " if parent.flow_style else f"\n{' ' * parent.start_mark.column}- ").join(quoted)
