"""Recipes ready to plan: read, checked, hashed, and with their includes put before them."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from imagepatch.errors import UsageError, did_you_mean
from imagepatch.recipe.catalogue import find_recipes, passed_over
from imagepatch.recipe.conditions import (
    Condition,
    FileAssertion,
    PackageRange,
    make_assertion,
    make_condition,
    make_range,
)
from imagepatch.recipe.document import parse_document
from imagepatch.recipe.local_files import read_text
from imagepatch.recipe.model import Example, RecipeDocument
from imagepatch.recipe.proof_settings.containers import read_probe, read_server
from imagepatch.recipe.proof_settings.extends import extend
from imagepatch.recipe.proof_settings.requests import read_exchanges
from imagepatch.recipe.proof_settings.sections import Probe, Smoke
from imagepatch.recipe.proof_settings.values import SettingReader
from imagepatch.recipe.steps import Step, blamed_on, make_step
from imagepatch.rewrite import among
from imagepatch.support import sha256

MAX_RECIPE_BYTES = 1 << 20
MAX_INCLUDE_DEPTH = 32


@dataclass(frozen=True, eq=False)
class Recipe:
    document: RecipeDocument
    edits: tuple[Step, ...]
    asserts: tuple[FileAssertion, ...]
    requires: tuple[PackageRange, ...]
    fixed_when: tuple[Condition, ...]
    includes: tuple["Recipe", ...] = field(default=(), repr=False)
    python: str | None = None
    """Its own `python`, or else that of a recipe that includes it."""
    smoke_replaced_by: str | None = None
    """The name of an including recipe whose `smoke` runs instead of this one's."""
    included: bool = False
    """Reached only through `include`."""
    is_for_example: bool = False
    """An example need not have the findings that `allow` names."""
    warnings: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.document.name

    @property
    def probes(self) -> list[Probe]:
        return self.document.probes

    @property
    def smoke(self) -> Smoke | None:
        return None if self.smoke_replaced_by else self.document.smoke

    @property
    def edited_files(self) -> list[str]:
        return list(dict.fromkeys(file for step in self.edits for file in step.files))

    @property
    def named_files(self) -> set[str]:
        """Every file that planning this recipe may read."""
        conditions = (*self.asserts, *self.fixed_when)
        return {*self.edited_files, *(each.file for each in conditions if isinstance(each, FileAssertion))}

    @cached_property
    def hash(self) -> str:
        """Records in images hold this, so what goes into it must never change for a given recipe."""
        parts = {
            "edits": [step.canonical for step in self.edits],
            "asserts": [assertion.canonical for assertion in self.asserts],
            "requires": {each.package: each.specifier for each in self.requires},
            "fixed_when": [condition.canonical for condition in self.fixed_when],
            "include": [recipe.hash for recipe in self.includes],
        }
        return sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode())

    def file_of(self, example: Example) -> str:
        files = list(dict.fromkeys(file for recipe in self.with_includes() for file in recipe.edited_files))
        if example.file is None and len(files) > 1:
            raise example.origin.error(None, "this example lacks `file`", f"Name one of {', '.join(files)}.")
        if example.file is not None and example.file not in files:
            hint = f"{did_you_mean(example.file, files)}Name a file as the edits do."
            raise example.origin.error("file", f"no edit changes {example.file}", hint)
        return example.file or files[0]

    def with_includes(self, seen: set[str] | None = None) -> Iterator["Recipe"]:
        """What it includes, at any depth and each once, then itself."""
        seen = set() if seen is None else seen
        if self.name not in seen:
            seen.add(self.name)
            for recipe in self.includes:
                yield from recipe.with_includes(seen)
            yield self


def load_recipes(names: Sequence[str]) -> list[Recipe]:
    """Every recipe to apply, in order and each once."""
    loader = _Loader()
    named = [loader.load(path) for name in names for path in loader.find(name, Path())]
    seen: set[str] = set()
    names_given = {recipe.name for recipe in named}
    recipes = {
        recipe.name: replace(recipe, included=recipe.name not in names_given)
        for top in named
        for recipe in top.with_includes(seen)
    }
    for includer in list(recipes.values()):
        for name in [recipe.name for recipe in includer.with_includes()][:-1]:
            recipes[name] = replace(
                recipes[name],
                python=recipes[name].python or includer.python,
                smoke_replaced_by=includer.name
                if includer.document.smoke
                else recipes[name].smoke_replaced_by,
            )
    for name, warnings in loader.left_out().items():
        recipes[name] = replace(recipes[name], warnings=warnings)
    return side_by_side(list(recipes.values()))


def side_by_side(recipes: Sequence[Recipe]) -> list[Recipe]:
    """The recipes of one run. Each `insert` must know what the others may put beside its code."""
    steps = [step for recipe in recipes for step in recipe.edits]

    def informed(step: Step) -> Step:
        return replace(step, edit=among(step.edit, (each.edit for each in steps if each.files == step.files)))

    return [replace(recipe, edits=tuple(map(informed, recipe.edits))) for recipe in recipes]


def parse_recipe(text: str, path: str | Path) -> Recipe:
    """One recipe from its text. `path` names it in errors, and the files that it names lie beside it."""
    return side_by_side([_Loader().parse(text, str(path))])[0]


def pinned_image(recipes: Sequence[Recipe]) -> str:
    """The one image that the recipes name."""
    pins = {recipe.document.image: recipe.name for recipe in recipes if recipe.document.image}
    if not pins:
        raise UsageError("no recipe names an image", "Pass --image, or add `image:` to the recipe.")
    if len(pins) > 1:
        listing = "; ".join(f"{name} pins {image}" for image, name in pins.items())
        raise UsageError(f"the recipes pin different images: {listing}", "Choose one with --image.")
    return next(iter(pins))


def _read(path: Path) -> str:
    return read_text(
        path, MAX_RECIPE_BYTES, "Move long content into a file, and name it with `copy` or `patch`."
    )


def _whole_smoke(smoke: Smoke, chain: tuple[Path, ...] = ()) -> Smoke:
    """With what it extends. Of that recipe only the section counts, so its name and edits cannot clash."""
    if smoke.extends is None:
        return smoke
    origin = smoke.origin
    chain += (Path(origin.path).resolve(),)
    with blamed_on(origin, "extends"):
        path, *others = find_recipes(smoke.extends, origin.beside("."))
    if others:
        raise origin.error("extends", f"`{smoke.extends}` holds several recipes", "Name one of them.")
    if path.resolve() in chain:
        hint = "Name another recipe. A bundled one is named without `.yaml`."
        raise origin.error("extends", f"extending {path} makes a cycle", hint)
    if len(chain) > MAX_INCLUDE_DEPTH:
        raise origin.error("extends", f"`extends` nests more than {MAX_INCLUDE_DEPTH} deep", "Skip some.")
    base = parse_document(_read(path), str(path)).smoke
    if base is None:
        raise origin.error("extends", f"{path} has no `smoke`", "Name the recipe that holds the section.")
    return extend(_whole_smoke(base, chain), smoke)


class _Loader:
    def __init__(self) -> None:
        self._by_path: dict[Path, Recipe] = {}
        self._by_name: dict[str, Recipe] = {}
        self._open: list[Path] = []
        self._folders: dict[Path, Path] = {}

    def find(self, name: str, relative_to: Path) -> list[Path]:
        paths = find_recipes(name, relative_to)
        if os.path.isdir(relative_to / name):  # noqa: PTH112
            self._folders[relative_to / name] = paths[0].resolve()
        return paths

    def left_out(self) -> dict[str, tuple[str, ...]]:
        """A warning for each recipe that a folder holds and nothing loaded, under the folder's first."""
        hint = "of a folder, only the .yaml and .yml files at its top are read. Name it, or its folder, too."
        return {
            self._by_path[first].name: tuple(
                f"{path} is left out: {hint}" for path in passed_over(folder, self._by_path)
            )
            for folder, first in self._folders.items()
        }

    def load(self, path: Path) -> Recipe:
        text = _read(path)
        identity = path.resolve()
        if identity not in self._by_path:
            self._open.append(identity)
            self._by_path[identity] = self.parse(text, str(path))
            self._open.pop()
        return self._by_path[identity]

    def parse(self, text: str, path: str) -> Recipe:
        document = parse_document(text, path)
        origin = document.origin
        if not document.edits and not document.include:
            raise origin.error(
                "edits", "the recipe has no `edits`", "Add an edit, or `include` another recipe."
            )
        document.smoke = document.smoke and _whole_smoke(document.smoke)
        for probe in document.probes:
            read_probe(probe, SettingReader())
        if document.smoke:
            read_server(document.smoke, SettingReader())
            read_exchanges(document.smoke, SettingReader())
        edits = tuple(map(make_step, document.edits))
        files = list(dict.fromkeys(file for step in edits for file in step.files))
        conditions = document.fixed_when if isinstance(document.fixed_when, list) else [document.fixed_when]
        recipe = Recipe(
            document,
            edits,
            asserts=tuple(make_assertion(section, files) for section in document.asserts),
            requires=tuple(make_range(origin, "requires", *pair) for pair in document.requires.items()),
            fixed_when=tuple(make_condition(section, files) for section in conditions),
            includes=tuple(self._includes(document)),
            python=document.python,
        )
        for entry in document.allow:
            if entry.file not in files:
                hint = f"{did_you_mean(entry.file, files)}Name a file as the edits do, or remove the entry."
                raise entry.origin.error("file", f"no edit of this recipe changes {entry.file}", hint)
        for example in document.examples:
            recipe.file_of(example)
            if example.after is None and example.outcome is None:
                raise example.origin.error(
                    None, "this example expects nothing", "Give it `after` or `outcome`."
                )
        other = self._by_name.setdefault(recipe.name, recipe)
        if other is not recipe:
            raise origin.error(
                "name",
                f"{other.document.origin.path} is also named `{recipe.name}`",
                "Reports tell recipes apart by name, so rename one.",
            )
        return recipe

    def _includes(self, document: RecipeDocument) -> Iterator[Recipe]:
        origin = document.origin
        for name in [document.include] if isinstance(document.include, str) else document.include:
            with blamed_on(origin, "include"):
                paths = self.find(name, origin.beside("."))
            for path in paths:
                if path.resolve() in self._open:
                    raise origin.error("include", f"including {path} makes a cycle", "Remove one `include`.")
                if len(self._open) > MAX_INCLUDE_DEPTH:
                    raise origin.error(
                        "include",
                        f"includes nest more than {MAX_INCLUDE_DEPTH} deep",
                        "List them in one recipe.",
                    )
                yield self.load(path)
