"""OCI image layouts: reading one from a folder or a tar, and adding images to a folder."""

import errno
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import msgspec

from imagepatch.errors import SurroundingsError, UsageError, did_you_mean
from imagepatch.image.location import InLayout, Location
from imagepatch.image.manifests import encode_index, encode_json
from imagepatch.image.model import MAX_MANIFEST_BYTES, Descriptor, Reader, chunks_of
from imagepatch.image.reference import DIGEST, Reference
from imagepatch.image.stores.source import CorruptBlobError, Source, verified_chunks
from imagepatch.image.stores.tarball import unreadable
from imagepatch.image.stores.writer import Content, Move
from imagepatch.support import (
    STAGE_PREFIX,
    Progress,
    Task,
    check_writable,
    disk_errors,
    locked,
    sha256,
    staging_folder,
    synced,
)

REF_NAME = "org.opencontainers.image.ref.name"
FULL_NAME = "io.containerd.image.name"
MARKER = b'{"imageLayoutVersion":"1.0.0"}'


class Members(Protocol):
    """The files of a folder or a tar."""

    what: str

    def size(self, name: str) -> int | None: ...

    def open(self, name: str) -> AbstractContextManager[Reader]: ...


class _Folder:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.what = f"the OCI layout {path}"

    def size(self, name: str) -> int | None:
        path = self._path / name
        try:
            return path.stat().st_size if path.is_file() else None
        except OSError as error:
            raise unreadable(self.what, error.strerror) from error

    @contextmanager
    def open(self, name: str) -> Iterator[Reader]:
        if self.size(name) is None:
            raise unreadable(self.what, f"it lacks {name}")
        try:
            file = (self._path / name).open("rb")
        except OSError as error:
            raise unreadable(self.what, f"{name}: {error.strerror}") from error
        with file:
            yield file


def blob_name(digest: str) -> str:
    if not DIGEST.fullmatch(digest):
        raise SurroundingsError(f"The image is corrupt: {digest[:100]!r} is not a sha256 digest")
    return f"blobs/sha256/{digest.removeprefix('sha256:')}"


def read_document(members: Members, name: str) -> bytes:
    if (members.size(name) or 0) > MAX_MANIFEST_BYTES:
        raise unreadable(members.what, f"{name} is over the limit of {MAX_MANIFEST_BYTES >> 20} MiB")
    with members.open(name) as reader:
        return b"".join(chunks_of(reader))


def read_json(members: Members, name: str, shape: Any, misshapen: str) -> Any:
    """The whole document, unknown fields too, once it is seen to have the shape."""
    try:
        document = json.loads(read_document(members, name))
        msgspec.convert(document, shape)
    except msgspec.ValidationError as error:
        raise unreadable(members.what, f"{name} {misshapen}") from error
    except (ValueError, RecursionError) as error:
        raise unreadable(members.what, f"{name} is not JSON") from error
    return document


class LayoutStore:
    """Blobs by digest. `names` says where they lie when that is not under blobs/."""

    def __init__(self, members: Members, names: Mapping[str, str] | None = None) -> None:
        self._members = members
        self._names = names or {}

    def name_of(self, descriptor: Descriptor) -> str:
        return self._names.get(descriptor.digest) or blob_name(descriptor.digest)

    def open_blob(self, descriptor: Descriptor) -> AbstractContextManager[Reader]:
        return self._members.open(self.name_of(descriptor))

    def find_manifest(self, descriptor: Descriptor) -> bytes | None:
        return (
            None if self._members.size(self.name_of(descriptor)) is None else self.get_small_blob(descriptor)
        )

    def get_small_blob(self, descriptor: Descriptor) -> bytes:
        content = read_document(self._members, self.name_of(descriptor))
        if sha256(content) != descriptor.digest:
            raise CorruptBlobError(descriptor.digest)
        return content


class _Entry(msgspec.Struct):
    digest: str
    size: int
    annotations: dict[str, str] | None = None


class _IndexFile(msgspec.Struct):
    manifests: list[_Entry] | None = None


def read_index(members: Members) -> dict[str, Any]:
    index = read_json(members, "index.json", _IndexFile, "is not an OCI index")
    return {**index, "manifests": index.get("manifests") or []}


def _annotation(entry: Mapping[str, Any], key: str) -> str | None:
    return (entry.get("annotations") or {}).get(key)


def not_one_image(what: str, wanted: str | None, names: Sequence[str]) -> Exception:
    known = f"It has: {', '.join(names[:20])}." if names else "None of its images has a name."
    if wanted:
        return SurroundingsError(f"`{wanted}` is not in {what}", did_you_mean(wanted, names) + known)
    return UsageError(f"There are several images in {what}", f"Name one after a colon. {known}")


def read_layout(
    members: Members, location: Location, platform: str, wanted: str | None, named: Callable[[str], bool]
) -> Source:
    """The image whose name satisfies `named`, or with nothing `wanted`, the only one."""
    entries = read_index(members)["manifests"]
    if not entries:
        raise unreadable(members.what, "it holds no image")
    names = [name for entry in entries if (name := _annotation(entry, REF_NAME))]
    if wanted:
        entries = [
            entry
            for entry in entries
            if any(named(name) for key in (REF_NAME, FULL_NAME) if (name := _annotation(entry, key)))
        ]
    store = LayoutStore(members)
    digests = {entry["digest"] for entry in entries}
    tags = {_annotation(entry, FULL_NAME) or _annotation(entry, REF_NAME) for entry in entries}
    if len(digests) == 1:
        raw = store.get_small_blob(Descriptor.from_json(entries[0]))
    elif len(tags) == 1 and all("platform" in entry for entry in entries):
        # Some tools list one image's platforms in index.json itself.
        raw = encode_index(entries)
    else:
        raise not_one_image(members.what, None if entries else wanted, names)
    return Source.under(raw, location, platform, store)


def open_layout(location: InLayout, platform: str) -> Source:
    folder = _Folder(location.path)
    if folder.size("index.json") is None:
        raise SurroundingsError(
            f"There is no OCI layout at {location.path}",
            "A layout is a folder with index.json. Read a saved tar with docker-archive:FILE.",
        )
    return read_layout(folder, location, platform, location.tag, lambda name: name == location.tag)


def _check_output(path: Path) -> None:
    """Refuse a path that holds anything but a layout."""
    with disk_errors(path):
        if not path.exists():
            return
        names = {item.name for item in path.iterdir()} if path.is_dir() else {path.name}
    is_empty = all(name.startswith(STAGE_PREFIX) or name == "lost+found" for name in names)
    if not path.is_dir() or not (is_empty or "oci-layout" in names):
        raise UsageError(
            f"{path} exists and is not an OCI layout", "Name a new folder, an empty one or a layout."
        )
    if "index.json" in names:
        read_index(_Folder(path))


class _StagedLayout:
    """Blobs that wait beside or inside a layout until `commit` makes them part of it."""

    def __init__(self, path: Path, stage: Path) -> None:
        self._path = path
        self._stage = stage
        (stage / "blobs/sha256").mkdir(parents=True)

    def lacks(self, descriptor: Descriptor, task: Task) -> bool:
        """What the layout has is read, since a crash can leave a blob with its size and without its bytes."""
        if (self._stage / blob_name(descriptor.digest)).exists():
            return False
        try:
            for _ in verified_chunks(LayoutStore(_Folder(self._path)), descriptor, task):
                pass
        except SurroundingsError:
            return True
        return False

    def has_named(self, root: Descriptor, tags: Sequence[str]) -> bool:
        folder = _Folder(self._path)
        entries = read_index(folder)["manifests"] if folder.size("index.json") is not None else []
        return {_annotation(entry, REF_NAME) for entry in entries if entry["digest"] == root.digest} >= {
            *tags
        }

    def add(self, descriptor: Descriptor, chunks: Iterable[bytes]) -> None:
        self._write(blob_name(descriptor.digest), chunks)

    def _write(self, name: str, chunks: Iterable[bytes]) -> None:
        with disk_errors(self._path), synced(self._stage / name) as file:
            file.writelines(chunks)

    def commit(self, root: Descriptor, tags: Sequence[str]) -> None:
        added = [{**root.to_json(), "annotations": {REF_NAME: tag}} for tag in tags]
        self._write("oci-layout", [MARKER])
        self._write("index.json", [encode_index(added)])
        with disk_errors(self._path):
            if not self._path.exists() and self._became_the_layout():
                return
            with locked(self._path):
                _check_output(self._path)
                if (self._path / "index.json").exists():
                    index = read_index(_Folder(self._path))
                    kept = [entry for entry in index["manifests"] if _annotation(entry, REF_NAME) not in tags]
                    self._write("index.json", [encode_json({**index, "manifests": kept + added})])
                self._merge()

    def _became_the_layout(self) -> bool:
        try:
            self._stage.rename(self._path)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                raise
            return False
        return True

    def _merge(self) -> None:
        """The marker goes first, so that what a kill leaves is known as a layout. The index goes last."""
        (self._stage / "oci-layout").replace(self._path / "oci-layout")
        (self._path / "blobs/sha256").mkdir(parents=True, exist_ok=True)
        for blob in list((self._stage / "blobs/sha256").iterdir()):
            blob.replace(self._path / "blobs/sha256" / blob.name)
        (self._stage / "index.json").replace(self._path / "index.json")


@dataclass(frozen=True)
class LayoutWriter:
    location: InLayout
    names: Sequence[Reference]
    progress: Progress

    def check(self, layer_count: int) -> None:
        _check_output(Path(os.path.realpath(self.location.path)))
        check_writable(self.location.path)

    def stage(self, content: Content, cleanup: ExitStack) -> list[Move]:
        _check_output(self.location.path)
        path = self.location.path.resolve()
        with disk_errors(path):
            # Inside a folder that exists, as it may be a mount of its own.
            stage = cleanup.enter_context(staging_folder(path if path.exists() else path.parent))
            layout = _StagedLayout(path, stage / "layout")
        for image in content.images:
            layers = content.source.in_reading_order(image.layers)
            size = sum(layer.size for layer in layers)
            with self.progress.task(f"writing {self.location.path}", size) as task:
                for layer in layers:
                    if layout.lacks(layer, task):
                        layout.add(layer, verified_chunks(image.blobs, layer, task))
            layout.add(Descriptor.from_json(image.manifest["config"]), [image.raw_config])
            layout.add(image.descriptor, [image.raw_manifest])
        for descriptor, raw in content.indexes:
            layout.add(descriptor, [raw])
        root = content.root[0]
        given = [self.location.tag] if self.location.tag else [str(name.tag) for name in self.names]
        tags = list(dict.fromkeys(given)) or ["latest"]
        names = [str(self.location._replace(tag=tag)) for tag in tags]
        return [
            Move(
                names, partial(layout.commit, root, tags), partial(layout.has_named, root, tags), root.digest
            )
        ]
