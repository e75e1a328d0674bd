"""A file tree with the changes planned so far, seen as one interpreter sees it."""

import re
from dataclasses import dataclass, field
from functools import cache, partial

from imagepatch.errors import CheckError
from imagepatch.python_env import Ambiguous, Environment, Found, Launch, Missing
from imagepatch.recipe import PYTHON_SUFFIXES
from imagepatch.support import Change, Files, Overlay, content_at

_PYTHON_SHEBANG = re.compile(rb"#![^\n]*python")


def is_python(path: str, content: bytes) -> bool:
    return path.endswith(PYTHON_SUFFIXES) or _PYTHON_SHEBANG.match(content) is not None


@dataclass
class PlannedFile:
    """A file that one recipe edits. Its content is None where it does not exist."""

    file: str
    path: str
    before: bytes | None
    after: bytes | None
    module: str | None = None
    package: str | None = None
    version: str | None = None
    moved_from: bytes | None = None
    """For a file that a diff renames or copies, the content that it came from."""
    is_parsed: bool = False
    """An edit has read it as Python, whatever its name."""
    history: list[tuple[bytes | None, bytes | None]] = field(default_factory=list)
    """Its content before and after each edit that changed it."""

    def __post_init__(self) -> None:
        if not self.path.isprintable():
            raise CheckError(
                f"{self.file} leads to {self.path!a}, which is not printable UTF-8, so no record can name it",
                "Rename it in the base, or put a regular file in place of the link.",
            )


class Workspace:
    def __init__(self, files: Files, launch: Launch) -> None:
        self.files = Overlay(files)
        self.launch = launch
        self.environment = cache(partial(Environment, self.files, launch))

    def change(self, path: str, change: Change) -> None:
        # A new or deleted file, or an edited .pth, can alter what an import finds.
        if change.content is None or self.files.stat(path) is None or not path.endswith(PYTHON_SUFFIXES):
            self.environment.cache_clear()
        earlier = self.files.changes.get(path)
        self.files.changes[path] = Change(change.content, change.mode or (earlier.mode if earlier else None))

    def restore(self, changes: dict[str, Change]) -> None:
        self.files.changes = changes
        self.environment.cache_clear()

    def net_changes(self) -> dict[str, Change]:
        """The changes without those that cancel out."""
        base = self.files.base
        net = {}
        for path, change in self.files.changes.items():
            entry = base.stat(path)
            if change.content != content_at(base, path) or (entry and change.mode not in (None, entry.mode)):
                net[path] = change
        return net


class RecipeFiles:
    """One recipe's hold on the workspace: it remembers each file as the recipe found and left it."""

    def __init__(self, workspace: Workspace, python: str | None) -> None:
        self._workspace = workspace
        self._python = python
        self.by_path: dict[str, PlannedFile] = {}

    @property
    def environment(self) -> Environment:
        return self._workspace.environment(self._python)

    def open(self, file: str) -> PlannedFile | Missing | Ambiguous:
        place = self.environment.locate(file)
        if not isinstance(place, Found):
            return place
        if place.path not in self.by_path:
            content = self._workspace.files.read(place.path)
            self.by_path[place.path] = PlannedFile(file, place.path, content, content)
        planned = self.by_path[place.path]
        planned.module = place.module
        if place.distribution:
            planned.package, planned.version = place.distribution.name, place.distribution.version
        return planned

    def absent(self, file: str, path: str) -> PlannedFile:
        return self.by_path.setdefault(path, PlannedFile(file, path, None, None))

    def mode_of(self, planned: PlannedFile) -> int | None:
        entry = self._workspace.files.stat(planned.path)
        return entry.mode if entry else None

    def write(self, planned: PlannedFile, content: bytes | None, mode: int | None = None) -> None:
        is_new = planned.after is None
        planned.history.append((planned.after, content))
        planned.after = content
        self._workspace.change(planned.path, Change(content, mode))
        if is_new:
            self.open(planned.file)
