"""A read-only file tree, and planned changes to one. Images, wheels and folders all provide it."""

import hashlib
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol

from imagepatch.errors import SurroundingsError

MAX_FILE_BYTES = 16 << 20
MAX_SYMLINKS = 40


class Kind(StrEnum):
    FILE = "file"
    FOLDER = "folder"
    SYMLINK = "symlink"
    OTHER = "other"


class Entry(NamedTuple):
    """What `lstat` says of a path. A hard link is a plain file."""

    kind: Kind
    mode: int = 0o644
    uid: int = 0
    gid: int = 0
    size: int = 0
    mtime: int = 0
    link_target: str = ""
    xattrs: tuple[tuple[str, bytes], ...] = ()
    head: bytes = b""
    """The first 16 bytes of a layer's binary or large file, where reading it costs a pass over the layer."""


class Files(Protocol):
    """Paths are absolute POSIX paths with no symlink among their parents: see `real_path`."""

    def stat(self, path: str) -> Entry | None:
        """The entry itself, even when it is a symlink; None when nothing is there."""

    def list(self, path: str) -> list[str]:
        """The sorted names in a folder; empty for anything else."""

    def read(self, path: str) -> bytes:
        """A regular file's bytes. One over MAX_FILE_BYTES is refused with `too_large`."""


@dataclass(frozen=True)
class Change:
    """A file's new bytes, or None to delete it. Without `mode` it keeps its own, or gets 0644."""

    content: bytes | None
    mode: int | None = None


Changes = Mapping[str, Change]
"""Changes by real path."""


def sha256(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def sha256_or_none(content: bytes | None) -> str | None:
    """None stands for a file that does not exist."""
    return None if content is None else sha256(content)


def too_large(path: str, size: int) -> SurroundingsError:
    return SurroundingsError(
        f"{path} has {size:,} bytes, over the limit of {MAX_FILE_BYTES >> 20} MiB for a file to read or edit",
        "Replace a file of this size with a Dockerfile step.",
    )


class SymlinkLoopError(SurroundingsError):
    """The path is at fault, and not the tree that was asked."""


def real_path(files: Files, path: str) -> str:
    """Follow every symlink as the kernel would inside the root. The result need not exist."""
    pending = path.split("/")[::-1]
    resolved = ""
    followed = 0
    while pending:
        name = pending.pop()
        if name == "..":
            resolved = resolved.rpartition("/")[0]
        elif name not in ("", "."):
            entry = files.stat(f"{resolved}/{name}")
            if entry is None or entry.kind is not Kind.SYMLINK:
                resolved = f"{resolved}/{name}"
                continue
            followed += 1
            if followed > MAX_SYMLINKS:
                raise SymlinkLoopError(
                    f"{path} passes through more than {MAX_SYMLINKS} symlinks",
                    "The links form a loop, or a chain that Linux would refuse too. Repair the image.",
                )
            if entry.link_target.startswith("/"):
                resolved = ""
            pending.extend(entry.link_target.split("/")[::-1])
    return resolved or "/"


def kind_of(files: Files, path: str) -> Kind | None:
    """What a path leads to, through any symlinks."""
    entry = files.stat(real_path(files, path))
    return entry.kind if entry else None


def read_if_file(files: Files, path: str) -> bytes | None:
    """The bytes that a path leads to, through any symlinks; None when that is no regular file."""
    path = real_path(files, path)
    entry = files.stat(path)
    return files.read(path) if entry and entry.kind is Kind.FILE else None


def content_at(files: Files, path: str) -> bytes | None:
    """The bytes at a real path; None when nothing is there."""
    return files.read(path) if files.stat(path) else None


def parents(path: str) -> Iterator[str]:
    """A path's folders, nearest first, without the root."""
    while (path := posixpath.dirname(path)) not in ("/", ""):
        yield path


class Overlay:
    """A tree as it will be once `changes` are made."""

    def __init__(self, base: Files) -> None:
        self.base = base
        self.changes: dict[str, Change] = {}

    def stat(self, path: str) -> Entry | None:
        entry = self.base.stat(path)
        change = self.changes.get(path)
        if change is None:
            if entry is None and self._new_names(path):
                return Entry(Kind.FOLDER, 0o755)
            return entry
        if change.content is None:
            return None
        if entry is None or entry.kind is not Kind.FILE:
            entry = Entry(Kind.FILE)
        return entry._replace(size=len(change.content), mode=change.mode or entry.mode, head=b"")

    def _new_names(self, folder: str) -> set[str]:
        prefix = folder.rstrip("/") + "/"
        return {
            path[len(prefix) :].partition("/")[0]
            for path, change in self.changes.items()
            if change.content is not None and path.startswith(prefix)
        }

    def list(self, path: str) -> list[str]:
        deleted = {
            posixpath.basename(changed)
            for changed, change in self.changes.items()
            if change.content is None and posixpath.dirname(changed) == path
        }
        return sorted(set(self.base.list(path)) - deleted | self._new_names(path))

    def read(self, path: str) -> bytes:
        change = self.changes.get(path)
        if change is None:
            return self.base.read(path)
        if change.content is None:
            raise FileNotFoundError(path)
        return change.content
