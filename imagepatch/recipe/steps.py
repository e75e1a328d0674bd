"""A recipe's edits, checked and with the files that they name read in."""

import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from imagepatch.errors import UsageError
from imagepatch.recipe.document import keys_of
from imagepatch.recipe.folders import read_folder
from imagepatch.recipe.local_files import read_bytes
from imagepatch.recipe.model import EditSection
from imagepatch.recipe.packages import PackageEdit, make_package
from imagepatch.recipe.section import Origin
from imagepatch.rewrite import (
    AddImport,
    Codemod,
    Count,
    Delete,
    EditError,
    FileDiff,
    Insert,
    Replace,
    ReplaceText,
    SourceEdit,
    Where,
    parse_diff,
    validate,
)
from imagepatch.support import MAX_FILE_BYTES, Glob, is_excluded, is_glob, sha256

_NARROWING = ("in", "inside", "count", "exclude")
_KEYS_BY_KIND = {
    "replace": ("file", "with", *_NARROWING),
    "delete": ("file", *_NARROWING),
    "insert": ("file", "before", "after", "at", *_NARROWING),
    "import": ("file", "exclude"),
    "codemod": ("file", "exclude"),
    "text": ("file", "with", "count", "exclude"),
    "write": ("file", "overwrites", "mode"),
    "copy": ("file", "overwrites", "mode", "exclude"),
    "patch": ("strip", "directory", "only", "exclude", "reverse"),
    "remove": ("file", "exclude"),
    "mode": ("file", "exclude"),
    "install": ("sha256",),
    "uninstall": (),
}
_ASIDE = re.compile(
    r"(tests?|docs?|examples?|benchmarks?|scripts|\.github|\.buildkite)/.*|[^/]*\.(md|rst)", re.DOTALL
)
_DEFAULTS = {"count": 1, "strip": 1, "reverse": False}


@dataclass(frozen=True)
class Write:
    content: bytes
    overwrites: str | None
    mode: int | None = None
    is_executable: bool = False
    replaces_any: bool = False
    """Of a folder without `overwrites`."""


@dataclass(frozen=True)
class Folder:
    target: str
    writes: dict[str, Write]


@dataclass(frozen=True)
class Remove:
    pass


@dataclass(frozen=True)
class SetMode:
    mode: int


@dataclass(frozen=True)
class Spread:
    """A `file` that is a glob or a list. Where a file has a glob's very name, it alone is meant."""

    names: tuple[str, ...]
    exclude: tuple[str, ...] = ()

    @cached_property
    def _globs(self) -> list[Glob]:
        return [Glob(name) for name in self.names if is_glob(name)]

    def covers(self, name: str) -> bool:
        return name in self.names or (self.keeps(name) and any(glob.matches(name) for glob in self._globs))

    def keeps(self, name: str) -> bool:
        return not is_excluded(name, self.exclude)


@dataclass(frozen=True)
class Patch:
    diffs: tuple[FileDiff, ...]
    asides: tuple[FileDiff, ...] = ()
    """What a pull request has beside the fix: its tests, docs and examples."""


@dataclass(frozen=True)
class Step:
    edit: SourceEdit | Write | Patch | Folder | Remove | SetMode | PackageEdit
    files: tuple[str, ...]
    """As the recipe names them, so with `spread` they may be globs."""
    source: str
    """Its place in the recipe, as FILE:LINE."""
    canonical: dict[str, Any]
    """Its keys without layout or defaults, and named files by their hash: what is hashed and recorded."""
    spread: Spread | None = None

    def covers(self, name: str) -> bool:
        return self.spread.covers(name) if self.spread else name in self.files

    def on(self, name: str, count: Count = "all") -> "Step":
        """What a glob, a list or a folder asks of one of its files. Any other step stays as it is."""
        edit = self.edit
        if not (self.spread or isinstance(edit, Folder)) or not self.covers(name):
            return self
        if isinstance(edit, Folder):
            edit = edit.writes[name]
        elif isinstance(edit, Replace | Delete | Insert | ReplaceText) and self.files != (name,):
            edit = replace(edit, count=count)
        return replace(self, edit=edit, files=(name,), spread=None)


@contextmanager
def blamed_on(origin: Origin, key: str | None = None) -> Iterator[None]:
    """Give a complaint the recipe's file and line: that of `key`, or of the key that an edit names."""
    try:
        yield
    except UsageError as error:
        raise origin.error(key or getattr(error, "key", None), error.message, error.hint) from None


def checked_file(origin: Origin, file: str, key: str = "file") -> str:
    if "\\" in file:
        raise origin.error(key, f"`{file}` has a backslash", "Paths in an image use `/`.")
    parts = file.split("/")
    if ".." in parts or parts[-1] in ("", ".") or not file.isprintable():
        raise origin.error(
            key,
            f"`{file}` is no path to a file",
            "Give it as `import` sees it, like vllm/inputs/registry.py, or as an absolute path without `..`.",
        )
    file = posixpath.normpath(file).replace("//", "/")
    if f"{file}/".startswith("/.imagepatch/") or any(part.startswith(".wh.") for part in parts):
        raise origin.error(
            key, f"`{file}` is a reserved name", "/.imagepatch holds the record, and `.wh.` marks a deletion."
        )
    return file


def make_step(section: EditSection) -> Step:
    origin = section.origin
    given = {key: getattr(section, info.name) for key, info in keys_of(EditSection).items()}
    given = {key: value for key, value in given.items() if value is not None}
    kind = _kind(origin, given)
    if kind in ("install", "uninstall"):
        package = make_package(section)
        return Step(package, (), origin.at(kind), package.canonical)
    canonical = {key: value for key, value in given.items() if _DEFAULTS.get(key) != value}
    if exclude := _as_tuple(section.exclude):
        canonical["exclude"] = sorted(exclude)
    mode = int(section.mode, 8) if section.mode else None
    if mode:
        canonical["mode"] = f"{mode:04o}"
    edit: SourceEdit | Write | Patch | Remove | SetMode
    if kind == "patch":
        content = _named_file(origin, kind, given[kind])
        edit = _patch(section, content)
        paths = (name for diff in edit.diffs for name in (diff.old_path, diff.new_path) if name)
        files = tuple(dict.fromkeys(checked_file(origin, name, kind) for name in paths))
        return Step(edit, files, origin.at(kind), canonical | {kind: sha256(content)})
    names, is_written = _as_tuple(section.file), kind in ("write", "copy")
    if not names or (is_written and len(names) > 1):
        hint = "Give one path. To add several files, `copy` a folder." if names else "Name a file."
        raise origin.error("file", f"`file` names {len(names)} files for `{kind}`", hint)
    if kind == "copy" and os.path.isdir(origin.beside(given[kind])):  # noqa: PTH112
        return _folder_step(section, names[0], mode, canonical)
    files = tuple(dict.fromkeys(checked_file(origin, name) for name in names))
    canonical["file"] = files[0] if len(files) == 1 else list(files)
    has_glob = not is_written and any(map(is_glob, files))
    content = _named_file(origin, kind, given[kind]) if kind == "copy" else (section.write or "").encode()
    if section.exclude is not None and not has_glob:
        raise origin.error(
            "exclude", "`exclude` has nothing to choose from", "It goes with a glob or a folder."
        )
    if is_written:
        if isinstance(section.overwrites, dict):
            raise origin.error("overwrites", "`overwrites` of one file is one hash", "Write `sha256:…`.")
        edit = Write(content, section.overwrites, mode)
        canonical[kind] = sha256(content)
    elif kind == "remove":
        edit = Remove()
    elif mode:
        edit = SetMode(mode)
    else:
        edit = _source_edit(kind, section, given)
        with blamed_on(origin):
            validate(edit)
        if isinstance(edit, Codemod):
            canonical[kind] = f"{sha256(edit.code)}:{edit.name}"
        elif not isinstance(edit, ReplaceText):
            canonical = without_layout(canonical)
    spread = Spread(files, exclude) if has_glob or len(files) > 1 else None
    return Step(edit, files, origin.at(kind), canonical, spread)


def _as_tuple(value: str | list[str] | None) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value or ())


def _folder_step(section: EditSection, file: str, mode: int | None, canonical: dict[str, Any]) -> Step:
    origin, pins = section.origin, section.overwrites
    with blamed_on(origin, "copy"):
        found = read_folder(origin.beside(section.copy or ""), _as_tuple(section.exclude))
    if isinstance(pins, str):
        hint = "Write PATH: sha256:… for each file that it replaces."
        raise origin.error("overwrites", "`overwrites` of a folder is a mapping", hint)
    for path in sorted((pins or {}).keys() - found.keys()):
        raise origin.error("overwrites", f"{section.copy} has no {path}", "Give paths within that folder.")
    writes = {
        checked_file(origin, posixpath.join(file, path)): Write(
            content, (pins or {}).get(path), mode, is_executable and not mode, replaces_any=pins is None
        )
        for path, (content, is_executable) in found.items()
    }
    target = posixpath.normpath(file)
    canonical |= {"file": target, "copy": {path: sha256(content) for path, (content, _) in found.items()}}
    if executable := [name for name, write in writes.items() if write.is_executable]:
        canonical["executable"] = executable
    return Step(Folder(target, writes), tuple(writes), origin.at("copy"), canonical)


def without_layout(keys: dict[str, Any]) -> dict[str, Any]:
    """A `|` block ends with a line break and a one-line value does not; the code is the same."""
    return {key: value.strip() if isinstance(value, str) else value for key, value in keys.items()}


def _kind(origin: Origin, given: dict[str, Any]) -> str:
    if given.get("delete") in ("true", "yes", "false"):
        hint = "Write the code itself, as in `delete: x = 1`, with no `replace`. `remove` is for a file."
        raise origin.error("delete", "`delete` takes the code to remove, and is no switch", hint)
    if given.get("remove") is False:
        raise origin.error(
            "remove", "`remove: false` does nothing", "Write `remove: true`, or drop the edit."
        )
    kinds = [key for key in origin.key_lines or given if key in _KEYS_BY_KIND]
    if "mode" in kinds and {"write", "copy"}.intersection(kinds):
        kinds.remove("mode")
    if not kinds:
        raise origin.error(None, "this edit does nothing", f"Give it one of {', '.join(_KEYS_BY_KIND)}.")
    kind = kinds[0]
    if len(kinds) > 1:
        raise origin.error(
            kinds[1], f"one edit has both `{kind}` and `{kinds[1]}`", "Start a second edit with `- file:`."
        )
    allowed = _KEYS_BY_KIND[kind]
    for key in given:
        if key != kind and key not in allowed:
            raise origin.error(
                key, f"`{key}` does not go with `{kind}`", f"It takes {', '.join(allowed) or 'no other key'}."
            )
    for key in ("file", "with"):
        if key in allowed and key not in given:
            raise origin.error(kind, f"`{kind}` needs `{key}`", f"Add `{key}:` to this edit.")
    return kind


def _source_edit(kind: str, section: EditSection, given: dict[str, Any]) -> SourceEdit:
    if kind == "replace" and given[kind] == given["with"]:
        hint = "Write the fixed code in `with`. A skeleton from `imagepatch new` leaves that to you."
        raise section.origin.error("with", "`with` is still the same code as `replace`", hint)
    where, count = Where(section.scope, section.inside), section.count or 1
    match kind:
        case "replace":
            return Replace(given[kind], given["with"], where, count)
        case "delete":
            return Delete(given[kind], where, count)
        case "import":
            return AddImport(given[kind])
        case "text":
            return ReplaceText(given[kind], given["with"], count)
        case "codemod":
            filename, _, name = given[kind].rpartition(":")
            if not filename or not name.isidentifier():
                raise section.origin.error(kind, "`codemod` names no class", "Write it as FILE.py:Class.")
            return Codemod(filename, name, _named_file(section.origin, kind, filename))
    if sum(key in given for key in ("before", "after", "at")) != 1:
        raise section.origin.error(
            kind, "`insert` needs one place", "Give one of `before`, `after` and `at`."
        )
    side: Literal["before", "after"] = "before" if "before" in given else "after"
    return Insert(given[kind], section.at or side, given.get(side), where, count)


def _named_file(origin: Origin, key: str, name: str) -> bytes:
    hints = "Add it with a Dockerfile step.", "Paths are relative to the recipe."
    with blamed_on(origin, key):
        return read_bytes(origin.beside(name), MAX_FILE_BYTES, *hints)


def _patch(section: EditSection, content: bytes) -> Patch:
    origin = section.origin
    try:
        diffs = parse_diff(content, 1 if section.strip is None else section.strip)
    except EditError as error:
        raise origin.error("patch", f"{section.patch}: {error.message}", error.hint) from None
    diffs = [diff.within(section.directory) for diff in diffs] if section.directory else diffs
    globs = [section.only] if isinstance(section.only, str) else section.only
    if globs is not None:
        unused = [glob for glob in globs if not any(diff.is_selected_by(glob) for diff in diffs)]
        if unused or not globs:
            names = ", ".join(diff.path for diff in diffs[:5])
            raise origin.error(
                "only",
                f"`{', '.join(unused)}` selects no file of {section.patch}",
                f"Globs see paths after `strip`, such as {names}.",
            )
        diffs = [diff for diff in diffs if any(diff.is_selected_by(glob) for glob in globs)]
    if exclude := _as_tuple(section.exclude):
        diffs = [
            diff
            for diff in diffs
            if not any(is_excluded(path, exclude) for path in (diff.old_path, diff.new_path) if path)
        ]
        if not diffs:
            raise origin.error("exclude", f"`exclude` leaves nothing of {section.patch}", "Narrow it.")
    if section.reverse:
        diffs = [diff.reversed() for diff in diffs]
    named = {glob.partition("/")[0] for glob in globs or ()}
    asides = [diff for diff in diffs if _is_aside(diff) and diff.path.partition("/")[0] not in named]
    diffs = [diff for diff in diffs if diff not in asides]
    for diff in diffs:
        if diff.refusal:
            raise origin.error(
                "patch",
                f"{section.patch}: {diff.refusal}",
                "If the fix works without it, leave it out with `only` or `exclude`.",
            )
    return Patch(tuple(diffs), tuple(asides))


def _is_aside(diff: FileDiff) -> bool:
    """By its path in the repository, which is what follows git's `a/`."""
    return _ASIDE.fullmatch("/".join([*diff.stripped[1:], diff.path])) is not None
