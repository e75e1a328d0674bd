"""A read-only file tree, and planned changes to one. Images, wheels and folders all provide it."""

import hashlib
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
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
class Packed:
    """Content that is made or unpacked anew for each reader, as it may be of any size."""

    size: int
    digest: str
    chunks: Callable[[], Iterable[bytes]]

    @classmethod
    def of(cls, content: bytes) -> "Packed":
        return cls(len(content), sha256(content), lambda: [content])


@dataclass(frozen=True)
class Change:
    """A file's new bytes, or None to delete it. Without `mode` it keeps its own, or gets 0644.

    A folder is deleted along with everything in it, each by a change of its own.
    """

    content: bytes | None
    mode: int | None = None
    packed: Packed | None = None
    """Stands for `content`, which is then empty."""

    @property
    def size(self) -> int:
        return self.packed.size if self.packed else len(self.content or b"")

    @property
    def digest(self) -> str | None:
        return self.packed.digest if self.packed else sha256_or_none(self.content)

    def chunks(self) -> Iterable[bytes]:
        return self.packed.chunks() if self.packed else [self.content or b""]


Changes = Mapping[str, Change]
"""Changes by real path."""


def sha256(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def sha256_of(chunks: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return "sha256:" + digest.hexdigest()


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


def read_if_file(files: Files, path: str) -> bytes | None:
    """The bytes that a path leads to, through any symlinks; None when that is no regular file."""
    path = real_path(files, path)
    entry = files.stat(path)
    return files.read(path) if entry and entry.kind is Kind.FILE else None


def content_at(files: Files, path: str) -> bytes | None:
    """The bytes at a real path; None when nothing is there."""
    return files.read(path) if files.stat(path) else None


def digest_at(files: Files, path: str) -> str | None:
    """The hash of the regular file at a real path. A tree with a `digest` of its own knows it at any size."""
    if digest := getattr(files, "digest", None):
        return digest(path)  # type: ignore[no-any-return]
    entry = files.stat(path)
    return sha256(files.read(path)) if entry and entry.kind is Kind.FILE else None


def outermost_deletions(changes: Changes) -> list[str]:
    """Without those in a deleted folder."""
    deleted = {path for path, change in changes.items() if change.content is None}
    return sorted(path for path in deleted if deleted.isdisjoint(parents(path)))


def normal_path(path: str) -> str:
    """From the root, with no `.`, `..` or doubled slash. No link is followed."""
    return posixpath.normpath("/" + path.lstrip("/"))


def parents(path: str) -> Iterator[str]:
    """A path's folders, nearest first, without the root."""
    while (path := posixpath.dirname(path)) not in ("/", ""):
        yield path


class Overlay:
    """A tree as it will be once `changes` are made. A deleted folder stays if a file is written into it."""

    def __init__(self, base: Files) -> None:
        self.base = base
        self.changes: dict[str, Change] = {}
        self._children: dict[str, set[str]] = {}
        self._indexed: set[str] = set()
        self._indexed_at: tuple[object, object] = None, None

    def stat(self, path: str) -> Entry | None:
        entry = self.base.stat(path)
        change = self.changes.get(path)
        if change is None and entry:
            return entry
        if change is None or change.content is None:
            if not self._is_written(path):
                return None
            return entry if entry and entry.kind is Kind.FOLDER else Entry(Kind.FOLDER, 0o755)
        if entry is None or entry.kind is not Kind.FILE:
            entry = Entry(Kind.FILE)
        return entry._replace(size=change.size, mode=change.mode or entry.mode, head=b"")

    def _touched_in(self, folder: str) -> set[str]:
        """The paths in a folder that were ever changed, or that hold one. A wheel brings thousands."""
        state = len(self.changes), next(reversed(self.changes), None)
        if self.changes is not self._indexed_at[0] or state != self._indexed_at[1]:
            for path in self.changes.keys() - self._indexed:
                self._indexed.add(path)
                for child in (path, *parents(path)):
                    self._children.setdefault(posixpath.dirname(child), set()).add(child)
            self._indexed_at = self.changes, state
        return self._children.get(folder, set())

    def _is_written(self, path: str) -> bool:
        change = self.changes.get(path)
        return bool(change and change.content is not None) or any(
            map(self._is_written, self._touched_in(path))
        )

    def list(self, path: str) -> list[str]:
        names = set(self.base.list(path))
        for child in self._touched_in(path):
            if self._is_written(child):
                names.add(posixpath.basename(child))
            elif child in self.changes:
                names.discard(posixpath.basename(child))
        return sorted(names)

    def read(self, path: str) -> bytes:
        change = self.changes.get(path)
        if change is None:
            return self.base.read(path)
        if change.content is None:
            raise FileNotFoundError(path)
        if change.packed and change.size > MAX_FILE_BYTES:
            raise too_large(path, change.size)
        return b"".join(change.chunks())

    def digest(self, path: str) -> str | None:
        return self.changes[path].digest if path in self.changes else digest_at(self.base, path)
