"""OCI image layouts: reading one from a folder or a tar, and adding images to a folder."""

import errno
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Protocol

from imagepatch.errors import SurroundingsError, UsageError, did_you_mean
from imagepatch.image.location import InLayout, Location
from imagepatch.image.manifests import encode_json, is_index
from imagepatch.image.model import MAX_MANIFEST_BYTES, OCI_INDEX, Descriptor, Reader
from imagepatch.image.reference import DIGEST
from imagepatch.image.stores.source import Source, corrupt_blob, images_under
from imagepatch.image.stores.tarball import unreadable
from imagepatch.support import STAGE_PREFIX, disk_errors, locked, sha256, staging_folder, synced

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
        return b"".join(iter(lambda: reader.read(MAX_MANIFEST_BYTES), b""))


def read_json(members: Members, name: str) -> Any:
    try:
        return json.loads(read_document(members, name))
    except (ValueError, RecursionError) as error:
        raise unreadable(members.what, f"{name} is not JSON") from error


class LayoutStore:
    """Blobs by digest. `names` says where they lie when that is not under blobs/."""

    def __init__(self, members: Members, names: Mapping[str, str] | None = None) -> None:
        self._members = members
        self._names = names or {}

    def name_of(self, descriptor: Descriptor) -> str:
        return self._names.get(descriptor.digest) or blob_name(descriptor.digest)

    def has(self, descriptor: Descriptor) -> bool:
        return self._members.size(self.name_of(descriptor)) is not None

    def open_blob(self, descriptor: Descriptor) -> AbstractContextManager[Reader]:
        return self._members.open(self.name_of(descriptor))

    def find_manifest(self, descriptor: Descriptor) -> bytes | None:
        return self.get_config(descriptor) if self.has(descriptor) else None

    def get_config(self, descriptor: Descriptor) -> bytes:
        content = read_document(self._members, self.name_of(descriptor))
        if sha256(content) != descriptor.digest:
            raise corrupt_blob(descriptor.digest)
        return content


def read_index(members: Members) -> dict[str, Any]:
    """index.json, with a list of well-formed entries."""
    index = read_json(members, "index.json")
    entries = (index.get("manifests") or []) if isinstance(index, dict) else None
    if not isinstance(entries, list) or not all(map(_is_entry, entries)):
        raise unreadable(members.what, "index.json is not an OCI index")
    return {**index, "manifests": entries}


def _is_entry(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and isinstance(entry.get("digest"), str)
        and isinstance(entry.get("size"), int)
        and isinstance(annotations := entry.get("annotations") or {}, dict)
        and all(isinstance(value, str) for value in annotations.values())
    )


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
        raw = store.get_config(Descriptor.from_json(entries[0]))
    elif len(tags) == 1 and all("platform" in entry for entry in entries):
        # Some tools list one image's platforms in index.json itself.
        raw = encode_json({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": entries})
    else:
        raise not_one_image(members.what, None if entries else wanted, names)
    images = images_under(raw, platform, store)
    return Source(
        location, str(location), sha256(raw), images, platform, store, raw if is_index(raw) else None
    )


def open_layout(location: InLayout, platform: str) -> Source:
    folder = _Folder(location.path)
    if folder.size("index.json") is None:
        raise SurroundingsError(
            f"There is no OCI layout at {location.path}",
            "A layout is a folder with index.json. Read a saved tar with docker-archive:FILE.",
        )
    return read_layout(folder, location, platform, location.tag, lambda name: name == location.tag)


def check_layout_output(path: Path) -> None:
    """Refuse a place that holds anything but a layout."""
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


class StagedLayout:
    """Blobs that wait beside or inside a layout until `commit` makes them part of it."""

    def __init__(self, path: Path, stage: Path) -> None:
        self._path = path
        self._stage = stage
        (stage / "blobs/sha256").mkdir(parents=True)

    def lacks(self, descriptor: Descriptor) -> bool:
        name = blob_name(descriptor.digest)
        return all(_Folder(folder).size(name) != descriptor.size for folder in (self._path, self._stage))

    def add(self, descriptor: Descriptor, chunks: Iterable[bytes]) -> None:
        self._write(blob_name(descriptor.digest), chunks)

    def _write(self, name: str, chunks: Iterable[bytes]) -> None:
        with disk_errors(self._path), synced(self._stage / name) as file:
            file.writelines(chunks)

    def commit(self, root: Descriptor, tags: Sequence[str]) -> None:
        added = [{**root.to_json(), "annotations": {REF_NAME: tag}} for tag in tags]
        index: dict[str, Any] = {"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": added}
        self._write("oci-layout", [MARKER])
        self._write("index.json", [encode_json(index)])
        with disk_errors(self._path):
            if not self._path.exists() and self._became_the_layout():
                return
            with locked(self._path):
                check_layout_output(self._path)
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
        if not (self._path / "oci-layout").exists():
            (self._stage / "oci-layout").rename(self._path / "oci-layout")
        (self._path / "blobs/sha256").mkdir(parents=True, exist_ok=True)
        for blob in list((self._stage / "blobs/sha256").iterdir()):
            blob.replace(self._path / "blobs/sha256" / blob.name)
        (self._stage / "index.json").replace(self._path / "index.json")


@contextmanager
def staged_layout(path: Path) -> Iterator[StagedLayout]:
    check_layout_output(path)
    path = path.resolve()
    # Inside a folder that exists, as it may be a mount of its own.
    with disk_errors(path), staging_folder(path if path.exists() else path.parent) as stage:
        yield StagedLayout(path, stage / "layout")
