"""The folder in which a person resolves conflicts, and what `--continue` must know."""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec
import yaml

from imagepatch.author.draft import Keys
from imagepatch.author.rebase.gathering import CONFLICTS, read_recipe
from imagepatch.author.rebase.trees import Tree
from imagepatch.author.wanted_files import as_the_image_saves_it
from imagepatch.errors import CheckError, UsageError
from imagepatch.recipe import decoded, read_bytes
from imagepatch.rewrite.merge import MARKER
from imagepatch.support import MAX_FILE_BYTES, sha256_or_none

FORM = "FORM.yaml"
FORM_KEYS = ("when", "requires", "fixed_when", "env", "asserts", "allow")
_STATE = f"{CONFLICTS}/.rebase.json"


class Conflict(msgspec.Struct):
    basis: str | None
    """The hash of the new base's file that it was made from."""
    markers: dict[str, int] = {}
    """Lines of the code itself that look like markers."""


class State(msgspec.Struct):
    old: str
    new: str
    platform: str
    recipes: list[str] = []
    """The files that have `unresolved`."""
    conflicts: dict[str, dict[str, Conflict]] = {}
    """By recipe and file."""

    @staticmethod
    def read(folder: Path) -> "State":
        try:
            return msgspec.json.decode((folder / _STATE).read_bytes(), type=State)
        except (FileNotFoundError, NotADirectoryError):
            hint = "Name the --output of a rebase that ended in conflicts."
            raise UsageError(f"{folder} has no rebase to continue", hint) from None
        except msgspec.DecodeError as error:
            raise UsageError(
                f"{folder / _STATE} is damaged: {error}", "Rebase again, into a new folder."
            ) from None


def marker_lines(*contents: bytes | None) -> dict[str, int]:
    found = (match[0] for each in contents for match in MARKER.finditer(each or b""))
    return Counter(line.decode(errors="replace").rstrip() for line in found)


class ConflictFolder:
    def __init__(self, folder: Path, state: State) -> None:
        self._folder, self.state = folder, state
        self._taken: dict[str, list[Path]] = {}

    @staticmethod
    def name_of(recipe: str, file: str) -> str:
        return f"{CONFLICTS}/{recipe}/{file.lstrip('/')}"

    def path_of(self, recipe: str, file: str) -> Path:
        return self._folder / self.name_of(recipe, file)

    def _read(self, recipe: str, file: str) -> bytes:
        hint = "Put it back. A conflict is resolved by editing its file."
        return read_bytes(self.path_of(recipe, file), MAX_FILE_BYTES, "Make it smaller.", hint)

    def reopen(self) -> None:
        """Refuses leftover markers, and takes `unresolved` out of the recipes."""
        left = []
        for recipe, conflicts in self.state.conflicts.items():
            for file, conflict in conflicts.items():
                content = self._read(recipe, file).removeprefix(b"\xef\xbb\xbf")
                if extra := Counter(marker_lines(content)) - Counter(conflict.markers):
                    lines = content.decode(errors="replace").split("\n")
                    number = next(at for at, line in enumerate(lines, 1) if line.rstrip() in extra)
                    left.append(f"\n  {self.path_of(recipe, file)}:{number}")
        if left:
            raise CheckError(
                f"conflict markers are left in{''.join(left)}", "Resolve them. Nothing was changed."
            )
        for name in self.state.recipes:
            text = read_recipe(self._folder / name)
            text.remove("unresolved")
            (self._folder / name).write_bytes(text.text.encode())
        self.state.recipes = []

    def resolutions(self, recipe: str, tree: Tree) -> dict[str, bytes]:
        """The conflicts' files, and any other file of the new base that a person has put beside them."""
        conflicts, top = self.state.conflicts.get(recipe, {}), self.path_of(recipe, "")
        known = {self.path_of(recipe, file): file for file in conflicts if file != FORM}
        # A file that has no place in the new base may be given another one.
        homeless = {path.name: file for path, file in known.items() if conflicts[file].basis is None}
        endings, found = {".py", *(path.suffix for path in known)}, {}
        for path in sorted({*known, *(each for each in top.rglob("*") if each.is_file())}):
            name = path.relative_to(top).as_posix()
            file = known.get(path) or next(
                (x for x in (name, f"/{name}") if tree.release.read(x) is not None), None
            )
            if not file and path.name in homeless:
                file = "/" * homeless[path.name].startswith("/") + name
            if not file and path.suffix in endings and path.name != FORM and not path.name.startswith("."):
                hint = "Put it under its path as `import` sees it, or take it away. Nothing was changed."
                raise CheckError(f"{path} would be ignored, as the new base has no {name}", hint)
            if file:
                before = tree.release.read(file)
                if file in conflicts and conflicts[file].basis != sha256_or_none(before):
                    hint = "The new base or an earlier recipe has changed. Rebase again, into a new folder."
                    raise CheckError(f"{path} was made from another {file} than the new base has now", hint)
                found[file] = as_the_image_saves_it(before or b"\n", self._read(recipe, file))
                if b"\0" in found[file] and before and b"\0" not in before:
                    raise CheckError(f"{path} has null bytes, as UTF-16 does", "Save it as UTF-8.")
                self._taken.setdefault(recipe, []).append(path)
        return found

    def form_keys(self, recipe: str) -> Keys | None:
        """What a person has decided about the new form."""
        if not (path := self.path_of(recipe, FORM)).exists():
            return None
        try:
            keys = yaml.load(decoded(self._read(recipe, FORM), path), yaml.BaseLoader) or {}
        except yaml.YAMLError as error:
            raise UsageError(f"{path} is not valid YAML: {error}", "Mend it.") from None
        if not isinstance(keys, dict) or not keys.keys() <= set(FORM_KEYS):
            hint = "To change a file, put it in that folder under its path."
            raise UsageError(f"{path} may only have the keys {', '.join(FORM_KEYS)}", hint)
        env = keys.get("env") or {}
        if not isinstance(env, dict) or not all(isinstance(each, str) for each in env.values()):
            raise UsageError(f"{path}: `env` must give each name a text", "Mend it.")
        self._taken.setdefault(recipe, []).append(path)
        keys = {key: value or [] for key, value in keys.items() if value or key not in ("when", "requires")}
        return keys | ({"env": env} if "env" in keys else {})

    def add(self, recipe: str, file: str, content: bytes, conflict: Conflict) -> None:
        """A file that is there already is a person's work, and stays."""
        self.state.conflicts.setdefault(recipe, {})[file] = conflict
        if not (path := self.path_of(recipe, file)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def finish(self, recipe: str) -> None:
        """Its resolutions are in its new form now."""
        self.state.conflicts.pop(recipe, None)
        for path in self._taken.get(recipe, ()):
            path.unlink()

    def save(self) -> None:
        path = self._folder / _STATE
        path.unlink(missing_ok=True)
        if self.state.recipes:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(msgspec.json.format(msgspec.json.encode(self.state)))
        for parent, _, _ in os.walk(path.parent, topdown=False):
            with suppress(OSError):
                Path(parent).rmdir()
