"""Questions to a file tree, answered as Python's import system would: a broken path is simply absent."""

import math
import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from imagepatch.support import Entry, Files, Kind, Overlay, SymlinkLoopError, parents, real_path

SITE_FOLDER_NAMES = ("site-packages", "dist-packages")


def resolved(files: Files, path: str) -> str | None:
    """The real path, or None for a symlink loop or for text that cannot be a path."""
    try:
        return None if "\0" in path else real_path(files, path)
    except SymlinkLoopError:
        return None


def entry_at(files: Files, path: str) -> Entry | None:
    real = resolved(files, path)
    if real == "/":
        return Entry(Kind.FOLDER, 0o755)
    return files.stat(real) if real else None


def is_file(files: Files, path: str) -> bool:
    entry = entry_at(files, path)
    return entry is not None and entry.kind is Kind.FILE


def is_folder(files: Files, path: str) -> bool:
    entry = entry_at(files, path)
    return entry is not None and entry.kind is Kind.FOLDER


def is_free(files: Files, path: str) -> bool:
    """Whether a new file could be made at a real path."""
    blocked = any((entry := files.stat(folder)) and entry.kind is not Kind.FOLDER for folder in parents(path))
    return path != "/" and not blocked and not files.stat(path)


def names_in(files: Files, folder: str) -> list[str]:
    real = resolved(files, folder)
    return files.list(real) if real else []


def text_of(files: Files, path: str, limit: float = math.inf) -> str:
    """A file's text; empty for a compiled program, or when there is no such file of at most `limit` bytes."""
    entry = entry_at(files, path)
    if not entry or entry.kind is not Kind.FILE or entry.size > limit or entry.head.startswith(b"\x7fELF"):
        return ""
    return files.read(real_path(files, path)).decode("utf-8-sig", "surrogateescape")


def glob(files: Files, pattern: str) -> list[str]:
    """The paths that match an absolute pattern, in order."""
    paths = ["/"]
    for part in filter(None, pattern.split("/")):
        paths = [
            posixpath.join(folder, name)
            for folder in paths
            for name in names_in(files, folder)
            if fnmatchcase(name, part)
        ]
    return paths


def walk(files: Files, top: str) -> Iterator[str]:
    """Every path below a real folder, without following symlinks."""
    pending = [top]
    while pending:
        folder = pending.pop()
        for name in files.list(folder):
            path = posixpath.join(folder, name)
            yield path
            if (entry := files.stat(path)) and entry.kind is Kind.FOLDER:
                pending.append(path)


def find_named(files: Files, name: str) -> list[str]:
    """Every path with this last part. A tree with a `find` of its own is not walked."""
    if isinstance(files, Overlay):
        added = (f"{path}/".rpartition(f"/{name}/") for path in files.changes)
        paths = {*find_named(files.base, name), *(f"{head}/{name}" for head, found, _ in added if found)}
        return sorted(path for path in paths if files.stat(path))
    if find := getattr(files, "find", None):
        return sorted(find(name))
    return sorted(path for path in walk(files, "/") if posixpath.basename(path) == name)


def site_folders(files: Files) -> list[str]:
    """Every site-packages and dist-packages of the tree, by real path."""
    paths = (path for name in SITE_FOLDER_NAMES for path in find_named(files, name))
    return sorted({real_path(files, path) for path in paths if is_folder(files, path)})
