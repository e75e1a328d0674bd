"""A file tree held in memory."""

import posixpath
from collections.abc import Iterable, Mapping

from imagepatch.support.files import MAX_FILE_BYTES, Entry, Kind, normal_path, parents, too_large


class ImpliedFolders:
    """The folders that a set of absolute file paths implies, and the names in each."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._names: dict[str, set[str]] = {"/": set()}
        for path in paths:
            for child in (path, *parents(path)):
                folder, name = posixpath.split(child)
                self._names.setdefault(folder, set()).add(name)

    def stat(self, path: str) -> Entry | None:
        return Entry(Kind.FOLDER, 0o755) if path in self._names else None

    def list(self, path: str) -> list[str]:
        return sorted(self._names.get(path, ()))


class MemoryFiles(ImpliedFolders):
    """Provides `Files` from bytes by path. A path may leave out its leading slash."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self._contents = {normal_path(path): content for path, content in contents.items()}
        super().__init__(self._contents)

    def stat(self, path: str) -> Entry | None:
        content = self._contents.get(path)
        return super().stat(path) if content is None else Entry(Kind.FILE, size=len(content))

    def read(self, path: str) -> bytes:
        if path not in self._contents:
            raise FileNotFoundError(path)
        if len(self._contents[path]) > MAX_FILE_BYTES:
            raise too_large(path, len(self._contents[path]))
        return self._contents[path]
