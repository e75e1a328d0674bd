"""What was learnt from images, kept between runs. It holds no whole layers and no paths of this machine.

Every entry is staged and then renamed, and is checked when read, so a damaged one is only a miss. A cache
that cannot be written never fails a run: its entries then last as long as the process.
"""

import fcntl
import hashlib
import os
import re
import shutil
import time
import zlib
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from glob import glob
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

from imagepatch.errors import UsageError
from imagepatch.support import Progress, byte_count, opened_folder, replacing, sha256

DEFAULT_LIMIT = "1G"
SECTIONS = {
    "blobs": "manifests, configs and other files that were read",
    "texts": "the layers' sources and small text files, in packs",
    "listings": "what each layer holds",
    "verified": "which blob inflates to which layer",
    "engine": "what is known of the engine's images",
    "wheels": "downloads for `pypi:` locations and `install`",
}
BLOBS, TEXTS, LISTINGS, VERIFIED, ENGINE, WHEELS = SECTIONS

_ENTRY_NAME = re.compile(r"[0-9a-f]{64}(\.[0-9a-f]+\.staged)?")
_ABANDONED_AFTER_SECONDS = 3600
_SEAL_BYTES = 32
_LEAST_WORKING_LIMIT = 512 << 20
"""While a run lasts, the cache may hold this much whatever its limit, or one image could push itself out."""
_BYTES_BETWEEN_PRUNINGS = 64 << 20
_MAX_UNWRITTEN_BYTES = 128 << 20
_TURN_SECONDS = 2


class Stored(NamedTuple):
    last_used: float
    size: int
    section: str
    path: Path


def parse_size(text: str, source: str) -> int:
    """Bytes from text such as `500M` or `2GiB`. `source` names the setting in the error."""
    try:
        return byte_count(" ".join(text.split()))
    except ValueError:
        raise UsageError(f"{source} is `{text}`, which is no size", "Write one such as 500M or 2G.") from None


class Cache:
    """Safe to share between threads and between processes."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root or Path(os.environ.get("IMAGEPATCH_CACHE") or user_cache_path("imagepatch"))
        limit = os.environ.get("IMAGEPATCH_CACHE_LIMIT") or DEFAULT_LIMIT
        self.limit = parse_size(limit, "IMAGEPATCH_CACHE_LIMIT")
        self.write_error: OSError | None = None
        self.wants_large_hashes = False
        """Whether a scan also hashes the files that are too large to read, which spares a second pass."""
        self._has_warned = self._has_grown = False
        self._takes_turns = True
        self._unpruned_bytes = 0
        self._started = time.time()
        self._unwritten: dict[Path, bytes] = {}

    @property
    def wheels(self) -> Path:
        """A folder for downloads. Each thing directly in it is shown and pruned as one entry."""
        return self.root / WHEELS

    def get_blob(self, digest: str) -> bytes | None:
        """A manifest, config or small file, by the digest of its content."""
        packed = self._read(self._blob_path(digest))
        with suppress(zlib.error):
            if packed and sha256(content := zlib.decompress(packed)) == digest:
                return content
        return None

    def put_blob(self, content: bytes) -> None:
        self._write(self._blob_path(sha256(content)), zlib.compress(content, 3))

    def packs(self, but: Container[str]) -> list[str]:
        """Their names, least recently used first."""
        entries = sorted(self._section_entries(TEXTS, but))
        return [entry.path.name for entry in entries if not entry.path.suffix]

    def put_pack(self, content: bytes) -> str:
        """Returns its name. It counts as older than whatever this run reads, so that it is pruned first."""
        path = self.root / TEXTS / hashlib.sha256(content).hexdigest()
        self._write(path, content)
        self._has_grown = True
        with suppress(OSError):
            os.utime(path, (self._started - 1,) * 2)
        if self._unwritten and sum(map(len, list(self._unwritten.values()))) > _MAX_UNWRITTEN_BYTES:
            self._unwritten.pop(path, None)
        self._unpruned_bytes += len(content)
        if self._unpruned_bytes > _BYTES_BETWEEN_PRUNINGS:
            self._unpruned_bytes = 0
            self.prune(max(self.limit, _LEAST_WORKING_LIMIT))
        return path.name

    def read_pack(self, name: str, offset: int, size: int) -> bytes:
        """A part of one, unchecked. There are no bytes where it is gone."""
        path = self.root / TEXTS / name
        if path in self._unwritten:
            return self._unwritten[path][offset : offset + size]
        with suppress(OSError), path.open("rb", buffering=0) as file:
            return os.pread(file.fileno(), size, offset)
        return b""

    def touch_pack(self, name: str) -> None:
        with suppress(OSError):
            os.utime(self.root / TEXTS / name)

    def check_pack(self, name: str) -> bool:
        """Whether it is there and whole, which counts as a use. A damaged one is removed."""
        path = self.root / TEXTS / name
        content = self._read(path)
        if content is not None and hashlib.sha256(content).hexdigest() == name:
            return True
        self._remove(path)
        return False

    @contextmanager
    def turn_to_write(self, section: str) -> Iterator[None]:
        """Runs take turns so as not to store the same twice. Nobody waits long for one that is stopped."""
        deadline = time.monotonic() + _TURN_SECONDS
        with ExitStack() as held:
            with suppress(OSError):
                self._make_folder(self.root / section)
                folder = held.enter_context(opened_folder(self.root / section))
                while self._takes_turns and not _try_lock(folder):
                    self._takes_turns = time.monotonic() < deadline
                    time.sleep(0.005)
            yield

    def get(self, section: str, key: str) -> memoryview | None:
        """What `put` stored under this key."""
        sealed = memoryview(self._read(self._keyed_path(section, key)) or b"")
        content = sealed[_SEAL_BYTES:]
        return content if sealed[:_SEAL_BYTES] == _seal(key, content) else None

    def put(self, section: str, key: str, *parts: bytes | memoryview) -> None:
        """Store the parts as one entry, without joining them in memory."""
        self._write(self._keyed_path(section, key), _seal(key, *parts), *parts)

    def entries(self) -> list[Stored]:
        """Everything stored, least recently used first. Files that are not the cache's own are left out."""
        return sorted(entry for section in SECTIONS for entry in self._section_entries(section))

    def prune(self, keep_bytes: int) -> list[Stored]:
        """Remove and return what killed runs left staged, and the least recently used entries."""
        entries = self.entries()
        excess = sum(entry.size for entry in entries) - keep_bytes
        removed = []
        for entry in entries:
            if entry.path.suffix == ".staged":
                is_due = time.time() - entry.last_used > _ABANDONED_AFTER_SECONDS or not keep_bytes
            else:
                is_due = excess > 0 or not keep_bytes
            if is_due and self._remove(entry.path):
                removed.append(entry)
                excess -= entry.size
        return removed

    def close(self) -> None:
        """At the end of a run that read layers: come back under the limit."""
        if self._has_grown:
            self.prune(self.limit)

    def settle(self, progress: Progress) -> None:
        """After reading layers: make room, and say once if the cache could not be written."""
        self._has_grown = True
        self.prune(max(self.limit, _LEAST_WORKING_LIMIT))
        if self.write_error and not self._has_warned:
            self._has_warned = True
            reason = self.write_error.strerror
            progress.note(
                f"the cache {self.root} cannot be written ({reason}), so the next run will be slow too"
            )

    def _blob_path(self, digest: str) -> Path:
        name = digest.removeprefix("sha256:")
        return self.root / BLOBS / name if _ENTRY_NAME.fullmatch(name) else self._keyed_path(BLOBS, digest)

    def _keyed_path(self, section: str, key: str) -> Path:
        return self.root / section / hashlib.sha256(key.encode()).hexdigest()

    def _read(self, path: Path) -> bytes | None:
        if path in self._unwritten:
            return self._unwritten[path]
        with suppress(OSError):
            os.utime(path)  # the time of last use, which decides what is pruned first
        with suppress(OSError):
            return path.read_bytes()
        return None

    def _write(self, path: Path, *parts: bytes | memoryview) -> None:
        staged = path.with_name(f"{path.name}.{os.urandom(8).hex()}.staged")
        try:
            self._make_folder(path.parent)
            with replacing(path, staged, sync=False) as file:
                file.writelines(parts)
        except OSError as error:
            self.write_error = error
            self._unwritten[path] = b"".join(parts)

    def _make_folder(self, folder: Path) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)  # images may be private
        folder.mkdir(exist_ok=True)

    def _remove(self, path: Path) -> bool:
        try:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            self.write_error = error
            return False
        return True

    def _section_entries(self, section: str, but: Container[str] = ()) -> Iterator[Stored]:
        for name in filter(_ENTRY_NAME.fullmatch, glob("*", root_dir=self.root / section)):  # noqa: PTH207
            if name in but:
                continue
            path = self.root / section / name
            with suppress(OSError):  # another run may be pruning too
                inside = path.rglob("*") if section == WHEELS else ()
                status = path.lstat()
                size = status.st_size + sum(inner.lstat().st_size for inner in inside)
                yield Stored(status.st_mtime, size, section, path)


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _seal(key: str, *parts: bytes | memoryview) -> bytes:
    """Covers the key too, so that an entry under another's name is a miss."""
    seal = hashlib.sha256(key.encode() + b"\0")
    for part in parts:
        seal.update(part)
    return seal.digest()
