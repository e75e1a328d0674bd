"""A wheel, checked, and the files that installing it writes. pypa's `installer` decides what goes where."""

import base64
import configparser
import csv
import io
import os
import posixpath
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import installer
from installer.destinations import WheelDestination
from installer.exceptions import InstallerError
from installer.records import Hash, InvalidRecordEntry, RecordEntry, parse_record_file
from installer.scripts import Script
from installer.sources import WheelContentElement, WheelFile
from installer.utils import Scheme, construct_record_file, fix_shebang, parse_metadata_file
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from imagepatch.errors import CheckError, escaped
from imagepatch.python_env.metadata.file_lists import plain_hash
from imagepatch.python_env.packages.target import InstallTarget
from imagepatch.support import MAX_FILE_BYTES, Change, Packed, real_path, sha256_of

MAX_FILES = 100_000
MAX_BYTES = 32 << 30
_CHUNK_BYTES = 1 << 20
_FAULTS = (
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
    *(
        ValueError,
        KeyError,
        AssertionError,
        csv.Error,
        configparser.Error,
        InstallerError,
        InvalidRecordEntry,
    ),
)


class Wheel(WheelFile):
    """It stays open, so that what is written is what was hashed, even if the cache is pruned meanwhile."""

    def __init__(self, path: Path, digest: str) -> None:
        self._path, self.file_name = path, path.name
        with self._refusing():
            self._archive = zipfile.ZipFile(path)
            weakref.finalize(self, self._archive.close)  # in a cycle, its file might be collected first
            super().__init__(self._archive)
            self.name, self.release, _, self.tags = parse_wheel_filename(path.name)
            file = self._archive.fp
            assert file
            file.seek(0)
            if sha256_of(iter(partial(file.read, _CHUNK_BYTES), b"")) != digest:
                raise ValueError(f"{path} does not have the hash {digest}")
            self._check_members()
            self._rows = {
                row[0]: row for row in parse_record_file(self.read_dist_info("RECORD").splitlines())
            }
            if absent := {name for name in self._rows if not name.endswith("/")} - {
                *self._archive.namelist()
            }:
                raise ValueError(f"its RECORD lists {min(absent)}, which it lacks")
            self.validate_record()
            metadata = parse_metadata_file(self.read_dist_info("METADATA"))
            stated = canonicalize_name(metadata.get("Name", "")), Version(metadata.get("Version", ""))
            if stated != (self.name, self.release):
                raise ValueError("its METADATA is that of {} {}".format(*stated))
            self.requires_python = " ".join(metadata.get("Requires-Python", "").split())

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except _FAULTS as error:
            cause = str(getattr(error, "issues", [error])[0]).removeprefix(f"In {self._path}, ")
            cause = cause or "its entry_points.txt is malformed"
            message = escaped(f"{self.file_name} is no sound wheel: {cause[:500]}")
            raise CheckError(message, "Build or download it again.") from None

    def _check_members(self) -> None:
        members = self._archive.infolist()
        if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_BYTES:
            raise ValueError(f"it is over the limit of {MAX_FILES:,} files or {MAX_BYTES >> 30} GiB")
        for member in members:
            parts = _plain_parts(member.filename.removesuffix("/"))
            if parts[0] == self.data_dir and len(parts) < 3 and not member.is_dir():
                raise ValueError(f"{member.filename} is in none of the folders that .data may have")
            if parts[0] == self.dist_info_dir and member.file_size > MAX_FILE_BYTES:
                raise ValueError(f"{member.filename} has more than {MAX_FILE_BYTES >> 20} MiB")

    @property
    def data_dir(self) -> str:
        """Old wheels spell their name in one way outside and in another inside."""
        return self.dist_info_dir.removesuffix("dist-info") + "data"

    def get_contents(self) -> Iterator[WheelContentElement]:
        """Without bytecode, which could run in place of the source, and without what an installer writes."""
        own = [f"{self.dist_info_dir}/{name}" for name in ("INSTALLER", "REQUESTED")]
        contents = super().get_contents()
        return (
            each for each in contents if "/__pycache__/" not in f"/{each[0][0]}" and each[0][0] not in own
        )

    def packed(self, member: str) -> Packed:
        def chunks() -> Iterator[bytes]:
            with self._refusing(), self._archive.open(member) as stream:
                yield from iter(partial(stream.read, _CHUNK_BYTES), b"")

        listed = plain_hash(self._rows.get(member, ("", ""))[1])
        digest = listed if listed.startswith("sha256:") else sha256_of(chunks())
        return Packed(self._archive.getinfo(member).file_size, digest, chunks)

    def changes(self, target: InstallTarget) -> dict[str, Change]:
        """What comes from the wheel as it is, is `packed`. The rest depends on who installs it."""
        destination = _Destination(self, target)
        with self._refusing():
            installer.install(self, destination, {"INSTALLER": b"imagepatch\n", "REQUESTED": b""})
        return destination.changes


open_wheel = lru_cache(maxsize=8)(Wheel)


def _plain_parts(name: str) -> list[str]:
    parts = name.split("/")
    is_odd = (
        "\\" in name or not name.isprintable() or any(p.startswith((".wh.", ".imagepatch")) for p in parts)
    )
    if is_odd or {"", ".", ".."} & set(parts):
        raise ValueError(f"`{name}` is no plain path inside its folder")
    return parts


class _Destination(WheelDestination):
    def __init__(self, wheel: Wheel, target: InstallTarget) -> None:
        self._wheel, self._target = wheel, target
        self._folders = target.folders(wheel.name)
        self._real = cache(partial(real_path, target.environment.files))
        self.changes: dict[str, Change] = {}

    def _put(self, scheme: str, name: str, change: Change) -> RecordEntry:
        *folders, last = _plain_parts(name)
        path = posixpath.join(self._real("/".join([self._folders[scheme], *folders])), last)
        self.changes[path] = change
        return RecordEntry(path, None, None)

    def write_script(self, name: str, module: str, attr: str, section: Any) -> RecordEntry:
        _, content = Script(name, module, attr, section).generate(self._target.interpreter, "posix")
        return self._put("scripts", name, Change(content, 0o755))

    def write_file(
        self, scheme: Scheme, path: str | os.PathLike[str], stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        mode = 0o755 if is_executable or scheme == "scripts" else 0o644
        if isinstance(stream, io.BytesIO):
            return self._put(scheme, str(path), Change(stream.read(), mode))
        packed = self._wheel.packed(stream.name)
        if scheme == "scripts" and packed.size <= MAX_FILE_BYTES:
            with fix_shebang(stream, self._target.interpreter) as fixed:
                if fixed is not stream:
                    return self._put(scheme, str(path), Change(fixed.read(), mode))
        return self._put(scheme, str(path), Change(b"", mode, packed))

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        """From the changes, as two parts of a wheel may name one path."""
        rows = [RecordEntry(record_file_path, None, None)]
        for path, change in self.changes.items():
            value = base64.urlsafe_b64encode(bytes.fromhex((change.digest or "")[7:])).decode().rstrip("=")
            rows.append(
                RecordEntry(posixpath.relpath(path, self._target.site), Hash("sha256", value), change.size)
            )
        content = construct_record_file((scheme, row) for row in rows).read()
        self._put(scheme, record_file_path, Change(content, 0o644))
