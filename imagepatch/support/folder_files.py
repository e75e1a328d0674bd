"""A folder on this machine, read as the root of a file tree."""

import hashlib
import os
import posixpath
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path

from imagepatch.errors import SurroundingsError
from imagepatch.support.files import MAX_FILE_BYTES, Entry, Kind, normal_path, too_large

KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER, stat.S_IFLNK: Kind.SYMLINK}


class FolderFiles:
    """Provides `Files`. The kernel follows no symlink here, so none leads out of the root."""

    def __init__(self, root: Path, searchable: bool = True) -> None:
        self.root = root.resolve()
        self._searchable = searchable
        self._plain_folders = {"/"}

    def on_host(self, path: str) -> Path:
        return self.root / normal_path(path)[1:]

    def _is_plain_folder(self, path: str) -> bool:
        if path not in self._plain_folders and (entry := self.stat(path)) and entry.kind is Kind.FOLDER:
            self._plain_folders.add(path)
        return path in self._plain_folders

    def stat(self, path: str) -> Entry | None:
        path = normal_path(path)
        if not self._is_plain_folder(posixpath.dirname(path)):
            return None
        try:
            status = self.on_host(path).lstat()
            target = os.readlink(self.on_host(path)) if stat.S_ISLNK(status.st_mode) else ""  # noqa: PTH115
        except (OSError, ValueError):
            return None
        kind = KINDS.get(stat.S_IFMT(status.st_mode), Kind.OTHER)
        mode = stat.S_IMODE(status.st_mode)
        return Entry(kind, mode, status.st_uid, status.st_gid, status.st_size, int(status.st_mtime), target)

    def read(self, path: str) -> bytes:
        entry = self.stat(path)
        if entry is None or entry.kind is not Kind.FILE:
            raise FileNotFoundError(path)
        if entry.size > MAX_FILE_BYTES:
            raise too_large(path, entry.size)
        with self._opened(path) as file:
            return file.read()

    def digest(self, path: str) -> str | None:
        entry = self.stat(path)
        if entry is None or entry.kind is not Kind.FILE:
            return None
        with self._opened(path) as file:
            return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()

    @contextmanager
    def _opened(self, path: str) -> Iterator[BufferedReader]:
        try:
            with self.on_host(path).open("rb") as file:
                yield file
        except OSError as error:
            raise SurroundingsError(
                f"cannot read {self.on_host(path)}: {error.strerror}", "Run as a user who may read it."
            ) from error

    def find(self, name: str) -> Sequence[str]:
        """Stays on the root's own file system, away from /proc and from mounted models."""
        device = self.root.stat().st_dev
        found = []
        for folder, folders, files in os.walk(self.root) if self._searchable else ():
            if name in folders or name in files:
                found.append("/" + str(Path(folder, name).relative_to(self.root)))
            folders[:] = [child for child in folders if _device(f"{folder}/{child}") == device]
        return found

    def list(self, path: str) -> list[str]:
        try:
            return sorted(os.listdir(self.on_host(path))) if self._is_plain_folder(path) else []  # noqa: PTH208
        except OSError:
            return []


def _device(path: str) -> int | None:
    try:
        return os.lstat(path).st_dev
    except OSError:
        return None
