"""Recipes ready to plan: read, checked, hashed, and with their includes put before them."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from msgspec import structs

from imagepatch.errors import UsageError, did_you_mean, escaped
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
from imagepatch.recipe.model import ConditionSection, Example, Form, RecipeDocument
from imagepatch.recipe.packages import PackageEdit
from imagepatch.recipe.proof_settings.containers import read_probe, read_server
from imagepatch.recipe.proof_settings.extends import extend
from imagepatch.recipe.proof_settings.requests import read_exchanges
from imagepatch.recipe.proof_settings.sections import Probe, Smoke
from imagepatch.recipe.proof_settings.values import SettingReader
from imagepatch.recipe.section import Origin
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
    fixes: tuple[str, ...] = ()
    """Its own `fixes` and those of the recipes that include it, which are fixed only if this one holds."""
    forms: tuple["Recipe", ...] = field(default=(), repr=False)
    """The same fix for other bases, as written. `all_forms` gives them ready to plan."""
    when: tuple[Condition, ...] = ()
    """Of a form: the bases that it is for."""

    @property
    def all_forms(self) -> list["Recipe"]:
        """Itself, then each form with what this run decided of the recipe as a whole."""
        return [
            self,
            *(
                replace(
                    form,
                    python=self.python,
                    smoke_replaced_by=self.smoke_replaced_by,
                    included=self.included,
                    warnings=self.warnings,
                    fixes=self.fixes,
                )
                for form in self.forms
            ),
        ]

    @property
    def name(self) -> str:
        return self.document.name

    @property
    def env(self) -> dict[str, str]:
        return dict(sorted(self.document.env.items()))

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
    def packages(self) -> list[PackageEdit]:
        return [step.edit for step in self.edits if isinstance(step.edit, PackageEdit)]

    @property
    def named_files(self) -> set[str]:
        """Every file that planning this recipe may read."""
        conditions = (*self.asserts, *self.fixed_when, *self.when)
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
            **({"env": self.env} if self.env else {}),
        }
        return sha256(json.dumps(parts, sort_keys=True, separators=(",", ":")).encode())

    def file_of(self, example: Example) -> str:
        files = list(dict.fromkeys(file for recipe in self.with_includes() for file in recipe.edited_files))
        if example.file is None and len(files) != 1:
            hint = f"Name one of {', '.join(files)}." if files else "The recipe edits none, so remove it."
            raise example.origin.error(None, "this example lacks `file`", hint)
        steps = (step for recipe in self.with_includes() for step in recipe.edits)
        if example.file is not None and not any(step.covers(example.file) for step in steps):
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
                fixes=tuple(dict.fromkeys((*recipes[name].fixes, *includer.fixes))),
                smoke_replaced_by=includer.name
                if includer.document.smoke
                else recipes[name].smoke_replaced_by,
            )
    for name, warnings in loader.left_out().items():
        recipes[name] = replace(recipes[name], warnings=warnings)
    return side_by_side(list(recipes.values()))


def side_by_side(recipes: Sequence[Recipe]) -> list[Recipe]:
    """The recipes of one run. Each `insert` must know what the others may put beside its code."""
    steps = [step for recipe in recipes for form in (recipe, *recipe.forms) for step in form.edits]

    def informed(step: Step) -> Step:
        others = (each.edit for each in steps if each.files == step.files or each.spread or step.spread)
        return replace(step, edit=among(step.edit, others))

    def whole(recipe: Recipe) -> Recipe:
        return replace(
            recipe, edits=tuple(map(informed, recipe.edits)), forms=tuple(map(whole, recipe.forms))
        )

    return list(map(whole, recipes))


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


def _conditions(
    sections: ConditionSection | list[ConditionSection], files: Sequence[str]
) -> tuple[Condition, ...]:
    return tuple(
        make_condition(each, files) for each in (sections if isinstance(sections, list) else [sections])
    )


def _checked(document: RecipeDocument, includes: tuple[Recipe, ...]) -> Recipe:
    origin = document.origin
    if not (document.edits or document.env or includes):
        raise origin.error(
            "edits", "the recipe has no `edits`", "Add an edit or `env`, or `include` another recipe."
        )
    edits = tuple(map(make_step, document.edits))
    files = list(dict.fromkeys(file for step in edits for file in step.files))
    recipe = Recipe(
        document,
        edits,
        asserts=tuple(make_assertion(section, files) for section in document.asserts),
        requires=tuple(make_range(origin, "requires", *pair) for pair in document.requires.items()),
        fixed_when=_conditions(document.fixed_when, files),
        includes=includes,
        python=document.python,
        fixes=tuple(dict.fromkeys(document.fixes)),
    )
    for name, value in document.env.items():
        _check_variable(origin, name, value)
    names = [package.name for package in recipe.packages]
    if twice := next((name for name in names if names.count(name) > 1), None):
        hint = "Keep one: `install` replaces the installed version by itself."
        raise origin.error("edits", f"the edits install or uninstall {twice} twice", hint)
    for entry in document.allow:
        if entry.file is None:
            if not names:
                hint = "Only a finding of `install` or `uninstall` has none."
                raise entry.origin.error(None, "this entry of `allow` lacks `file`", hint)
        elif not any(step.covers(entry.file) for step in edits):
            hint = f"{did_you_mean(entry.file, files)}Name a file as the edits do, or remove the entry."
            raise entry.origin.error("file", f"no edit of this recipe changes {entry.file}", hint)
    for example in document.examples:
        recipe.file_of(example)
        if example.after is None and example.outcome is None:
            raise example.origin.error(None, "this example expects nothing", "Give it `after` or `outcome`.")
    return recipe


def _check_variable(origin: Origin, name: str, value: str) -> None:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise origin.error("env", f"`{escaped(name)}` is no variable's name", "Use letters, digits and `_`.")
    if re.search("[\0\ud800-\udfff]", value):
        raise origin.error("env", f"{name} has a character that no variable can hold", "Remove it.")
    if re.search(rf"\$\{{?{name}\b", value):
        hint = "Write the whole value. `docker image inspect` or `skopeo inspect` shows the base's."
        raise origin.error("env", f"{name} refers to its old value, and `env` expands nothing", hint)


def _form_of(recipe: Recipe, form: Form) -> Recipe:
    """The recipe as if it had been written with the form's keys."""
    if not form.when:
        raise form.origin.error("when", "`when` is empty", "Say which bases the form is for.")
    own = {key: value for key, value in structs.asdict(form).items() if value is not None and key != "when"}
    lines = recipe.document.origin.key_lines | form.origin.key_lines
    own["origin"] = structs.replace(form.origin, key_lines=lines)
    checked = _checked(structs.replace(recipe.document, forms=[], **own), recipe.includes)
    return replace(checked, when=_conditions(form.when, checked.edited_files))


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
        if document.unresolved is not None:
            hint = "Resolve the files in its folder `conflicts`, and run `imagepatch rebase --continue DIR`."
            raise origin.error("unresolved", f"the rebase of {document.name} has unresolved conflicts", hint)
        document.smoke = document.smoke and _whole_smoke(document.smoke)
        for probe in document.probes:
            read_probe(probe, SettingReader())
        if document.smoke:
            read_server(document.smoke, SettingReader())
            read_exchanges(document.smoke, SettingReader())
        recipe = _checked(document, tuple(self._includes(document)))
        recipe = replace(recipe, forms=tuple(_form_of(recipe, form) for form in document.forms))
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
