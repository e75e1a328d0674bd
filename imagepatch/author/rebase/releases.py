"""A base's files by the names that recipes give them."""

import posixpath
from collections.abc import Iterator
from functools import cache

from imagepatch.python_env import SITE_FOLDER_NAMES, Environment, Found, is_folder
from imagepatch.support import MAX_FILE_BYTES, Kind, parents, read_if_file


class ServedRelease:
    """Provides `Release`. Make a new one after the files change."""

    def __init__(self, environment: Environment) -> None:
        self._files = environment.files
        self.locate = cache(environment.locate)
        self._contents = cache(self._read_package)

    def read(self, file: str) -> bytes | None:
        top, _, rest = file.partition("/")
        # `locate` is slow for thousands of files, and searches for where a missing one went.
        if top and rest and (folder := self._folder_of(top)):
            return read_if_file(self._files, f"{folder}/{rest}")
        place = self.locate(file)
        return self._files.read(place.path) if isinstance(place, Found) else None

    def has_folder(self, name: str) -> bool:
        top, _, rest = name.partition("/")
        folder = top and self._folder_of(top)
        return folder is not None and is_folder(self._files, f"{folder}/{rest}".rstrip("/"))

    def _folder_of(self, package: str) -> str | None:
        place = self.locate(f"{package}/__init__.py")
        return posixpath.dirname(place.path) if isinstance(place, Found) else None

    def search(self, beside: str, *texts: str) -> Iterator[str]:
        wanted = [text.encode(errors="surrogateescape") for text in texts]
        for name, content in self._contents(*self._package_of(beside), posixpath.splitext(beside)[1]):
            if any(text in content for text in wanted):
                yield name

    def _package_of(self, file: str) -> tuple[str, str | None]:
        """The name and the path of the outermost package that holds it, or else of its folder."""
        for name in reversed(list(parents(file))):
            if folder := self._folder_of(name):
                return name, folder
        name = posixpath.dirname(file)
        is_own = file.startswith("/") and name.count("/") > 0 and not name.endswith(("/", *SITE_FOLDER_NAMES))
        return name, name if is_own else None

    def _read_package(self, name: str, folder: str | None, suffix: str) -> list[tuple[str, bytes]]:
        found = []
        for child in self._files.list(folder) if folder else ():
            entry = self._files.stat(path := f"{folder}/{child}")
            if entry and entry.kind is Kind.FOLDER:
                found += self._read_package(f"{name}/{child}", path, suffix)
            elif entry and posixpath.splitext(child)[1] == suffix and entry.size <= MAX_FILE_BYTES:
                found.append((f"{name}/{child}", read_if_file(self._files, path) or b""))
        return found
