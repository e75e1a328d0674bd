"""A file tree with the changes planned so far, seen as one interpreter sees it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from imagepatch.errors import CheckError
from imagepatch.formats import EditReport, Record, RecordedPackage
from imagepatch.python_env import Ambiguous, Environment, Found, Launch, Missing
from imagepatch.recipe import PYTHON_SUFFIXES
from imagepatch.rewrite import Finding
from imagepatch.support import MAX_FILE_BYTES, SILENT, Change, Files, Kind, Overlay, digest_at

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
    mode: int | None = None
    """Where the recipe asks for one."""
    unread_digest: str | None = None
    """Of a file to remove that is too large to read. `before` then only stands for some binary content."""
    history: list[tuple[bytes | None, bytes | None]] = field(default_factory=list)
    """Its content before and after each edit that changed it."""

    def __post_init__(self) -> None:
        if not self.path.isprintable():
            raise CheckError(
                f"{self.file} leads to {self.path!a}, which is not printable UTF-8, so no record can name it",
                "Rename it in the base, or put a regular file in place of the link.",
            )


@dataclass(eq=False)
class PlannedPackage:
    """A package that one recipe installs or removes."""

    entry: RecordedPackage
    report: EditReport
    changes: dict[str, Change] = field(default_factory=dict)
    modules: list[str] = field(default_factory=list)
    """The files that importing it starts with, as `import` sees them."""
    findings: list[Finding] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)


class Workspace:
    def __init__(self, files: Files, launch: Launch) -> None:
        self.files = Overlay(files)
        self.launch = self.base_launch = launch
        self.progress = SILENT
        self.records: list[Record] = []
        """They can vouch for a package that edits have changed since its install."""
        self.is_trial = False
        """Only the outcomes are wanted, so no wheel is fetched to be installed."""
        self.environment = cache(lambda python: Environment(self.files, self.launch, python))

    def set_variables(self, env: Mapping[str, str]) -> None:
        if not env.items() <= self.launch.env.items():
            self.launch = replace(self.launch, env={**self.launch.env, **env})
            self.environment.cache_clear()

    def change(self, path: str, change: Change) -> None:
        # A new or deleted file, or an edited .pth, can alter what an import finds.
        if change.content is None or self.files.stat(path) is None or not path.endswith(PYTHON_SUFFIXES):
            self.environment.cache_clear()
        earlier = self.files.changes.get(path)
        self.files.changes[path] = Change(change.content, change.mode or (earlier.mode if earlier else None))

    def restore(self, changes: dict[str, Change], launch: Launch) -> None:
        self.files.changes, self.launch = changes, launch
        self.environment.cache_clear()

    def net_changes(self) -> dict[str, Change]:
        """The changes without those that cancel out."""
        base = self.files.base
        net = {}
        for path, change in self.files.changes.items():
            entry = base.stat(path)
            if change.content is None:
                is_net = bool(entry and not (entry.kind is Kind.FOLDER and self.files.stat(path)))
            elif entry and entry.size == change.size and not change.packed:
                is_net = change.digest != digest_at(base, path) or change.mode not in (None, entry.mode)
            else:
                is_net = True
            if is_net:
                net[path] = change
        return net


class RecipeFiles:
    """One recipe's hold on the workspace: it remembers each file as the recipe found and left it."""

    def __init__(self, workspace: Workspace, python: str | None) -> None:
        self.workspace = workspace
        self.python = python
        self.by_path: dict[str, PlannedFile] = {}
        self.packages: list[PlannedPackage] = []

    @property
    def environment(self) -> Environment:
        return self.workspace.environment(self.python)

    def open(self, file: str, *, to_remove: bool = False) -> PlannedFile | Missing | Ambiguous:
        place = self.environment.locate(file)
        if not isinstance(place, Found):
            return place
        if place.path not in self.by_path:
            files = self.workspace.files
            is_unread = to_remove and (entry := files.stat(place.path)) and entry.size > MAX_FILE_BYTES
            digest = digest_at(files, place.path) if is_unread else None
            content = b"\0" if is_unread else files.read(place.path)
            self.by_path[place.path] = PlannedFile(file, place.path, content, content, unread_digest=digest)
        planned = self.by_path[place.path]
        planned.module = place.module
        if place.distribution:
            planned.package, planned.version = place.distribution.name, place.distribution.version
        return planned

    def absent(self, file: str, path: str) -> PlannedFile:
        return self.by_path.setdefault(path, PlannedFile(file, path, None, None))

    def mode_of(self, planned: PlannedFile) -> int | None:
        entry = self.workspace.files.stat(planned.path)
        return entry.mode if entry else None

    def write(self, planned: PlannedFile, content: bytes | None, mode: int | None = None) -> None:
        is_new = planned.after is None
        planned.history.append((planned.after, content))
        planned.after = content
        self.workspace.change(planned.path, Change(content, mode))
        if is_new:
            self.open(planned.file)
