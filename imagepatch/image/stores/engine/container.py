"""A container's files through the engine's archive calls. Nothing in the container runs."""

import base64
import json
import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import docker.errors

from imagepatch.errors import SurroundingsError
from imagepatch.image.layers.image_files import ImageFiles
from imagepatch.image.model import chunks_of
from imagepatch.image.stores.engine.client import Engine, engine_errors, making
from imagepatch.image.stores.engine.leftovers import container_name, remove_container
from imagepatch.support import (
    MAX_FILE_BYTES,
    Entry,
    Files,
    Kind,
    digest_at,
    parents,
    real_path,
    sha256_of,
    too_large,
)

# Go's os.FileMode, which the engine sends as it is.
_GO_FOLDER = 1 << 31
_GO_SYMLINK = 1 << 27
_GO_SPECIAL = 1 << 26 | 1 << 25 | 1 << 24 | 1 << 21 | 1 << 19


class ContainerFiles:
    """Provides `Files`. The engine does not tell owners, so every entry seems root's."""

    def __init__(self, engine: Engine, container_id: str, image_files: ImageFiles | None = None) -> None:
        self._engine = engine
        self._id = container_id
        self._image = image_files
        self._entries: dict[str, Entry | None] = {"/": Entry(Kind.FOLDER, 0o755)}
        self._names: dict[str, set[str]] = {}

    def stat(self, path: str) -> Entry | None:
        if path not in self._entries:
            # The engine follows symlinks mid-path silently, and fails where a parent is a file.
            parent = self.stat(posixpath.dirname(path))
            self._entries[path] = self._ask(path) if parent and parent.kind is Kind.FOLDER else None
        return self._entries[path]

    def _ask(self, path: str) -> Entry | None:
        with engine_errors(f"looking at {path} in a container"):
            try:
                with self._engine.request("HEAD", self._archive, params={"path": path}) as answer:
                    told = json.loads(
                        base64.urlsafe_b64decode(answer.headers["X-Docker-Container-Path-Stat"])
                    )
            except docker.errors.NotFound:
                self._engine.api.inspect_container(self._id)  # A container that is gone gives a 404 too.
                return None
        mode, target = told["mode"], told.get("linkTarget") or ""
        # Podman describes what a link leads to, and names that path for every entry.
        if mode & _GO_SYMLINK or target not in ("", path):
            return Entry(Kind.SYMLINK, 0o777, link_target=target)
        if mode & _GO_FOLDER:
            return Entry(Kind.FOLDER, mode & 0o777)
        return Entry(Kind.OTHER if mode & _GO_SPECIAL else Kind.FILE, mode & 0o777, size=told["size"])

    def read(self, path: str) -> bytes:
        with self._tar(path) as archive:
            header = archive.next()
            if header and header.size > MAX_FILE_BYTES:
                raise too_large(path, header.size)
            content = archive.extractfile(header) if header and header.isfile() else None
            if content is None:
                raise FileNotFoundError(path)
            return content.read()

    def digest(self, path: str) -> str | None:
        is_touched = path in self._touched or any(
            folder in self._mounts or (folder in self._touched and not self.stat(folder))
            for folder in parents(path)
        )
        if self._image and not is_touched:
            return digest_at(self._image, path)
        entry = self.stat(path)
        if entry is None or entry.kind is not Kind.FILE:
            return None
        with self._tar(path) as archive:
            content = archive.extractfile(header) if (header := archive.next()) else None
            return sha256_of(chunks_of(content)) if content else None

    def find(self, name: str) -> list[str]:
        """Spares a call to the engine for every file. Mounts are not searched: one may hold a terabyte."""
        assert self._image
        changed = (path for path in self._changed if posixpath.basename(path) == name)
        return sorted(path for path in {*self._image.find(name), *changed} if self.stat(path))

    def list(self, path: str) -> list[str]:
        entry = self.stat(path)
        if entry is None or entry.kind is not Kind.FOLDER:
            return []
        if self._image and self._mounts.isdisjoint((path, *parents(path))):
            # Only what the container changed or mounted needs asking about.
            touched = {posixpath.basename(p) for p in self._touched if posixpath.dirname(p) == path}
            present = {name for name in touched if self.stat(posixpath.join(path, name))}
            return sorted(set(self._image.list(path)) - touched | present)
        if path not in self._names:
            self._stream_folder(path)
        return sorted(self._names[path])

    def _stream_folder(self, path: str) -> None:
        """The engine sends everything below a folder, so note every folder in there."""
        names: dict[str, set[str]] = {path: set()}
        with self._tar(path.rstrip("/") + "/.") as archive:
            for header in archive:
                inner = posixpath.normpath(posixpath.join(path, header.name.lstrip("/")))
                if inner != path:
                    names.setdefault(posixpath.dirname(inner), set()).add(posixpath.basename(inner))
                if header.isdir():
                    names.setdefault(inner, set())
        self._names.update(names)

    @cached_property
    def _mounts(self) -> set[str]:
        with engine_errors("describing a container"):
            mounts = self._engine.api.inspect_container(self._id).get("Mounts") or ()
        return {real_path(self, mount["Destination"]) for mount in mounts}

    @cached_property
    def _changed(self) -> set[str]:
        with engine_errors("listing a container's changes"):
            return {change["Path"] for change in self._engine.api.diff(self._id) or ()}

    @cached_property
    def _touched(self) -> set[str]:
        return {each for path in self._changed | self._mounts for each in (path, *parents(path))}

    @property
    def _archive(self) -> str:
        return f"/containers/{self._id}/archive"

    @contextmanager
    def _tar(self, path: str) -> Iterator[tarfile.TarFile]:
        doing = f"reading {path} from a container"
        with (
            engine_errors(doing),
            self._engine.request("GET", self._archive, params={"path": path}) as answer,
        ):
            try:
                with tarfile.open(fileobj=answer.raw, mode="r|") as archive:
                    yield archive
            except tarfile.TarError as error:
                raise SurroundingsError(f"The engine failed while {doing}: {error}", "Try again.") from error


@contextmanager
def unstarted_container(engine: Engine, image_id: str) -> Iterator[Files]:
    """An image's files, one at a time. The name is chosen first, so that an interrupt cannot lose it."""
    name = container_name("read")
    try:
        with engine_errors("opening the image"), making(lambda: engine.api.inspect_container(name)):
            isolated = engine.api.create_host_config(network_mode="none")
            engine.api.create_container(image_id, entrypoint=["/never-run"], name=name, host_config=isolated)
        yield ContainerFiles(engine, name)
    finally:
        with suppress(SurroundingsError):
            remove_container(engine, name)
