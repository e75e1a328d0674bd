"""The files that an installer says it put there. A hash is `ALGORITHM:HEX`, or empty if there is none."""

import base64
import hashlib
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial

import msgspec

from imagepatch.python_env.lookup import entry_at, glob, is_file, is_folder, resolved, text_of
from imagepatch.python_env.metadata.wheel_record import WheelRecord
from imagepatch.support import MAX_FILE_BYTES, Files, digest_at, parents

CONDAS_RECORD = "RECORD, which conda did not update,"
_BUILD_PATH = re.compile(r"/(build_artifacts|conda-bld|src/conda)/")
_DEBIAN_SITE = "/usr/lib/python3/dist-packages"


@dataclass
class FileList:
    source: str = "RECORD"
    hashes: dict[str, str] = field(default_factory=dict)
    """By path, with links resolved in all but the last part."""
    sizes: dict[str, str] = field(default_factory=dict)


def has_hash(content: bytes, wanted: str) -> bool:
    algorithm, _, value = wanted.partition(":")
    return bool(wanted) and hashlib.new(algorithm, content, usedforsecurity=False).hexdigest() == value


def plain_hash(cell: str) -> str:
    """Of a row of RECORD. Some tools write hex there, or pad the base64."""
    found = re.fullmatch(
        r"(md5|sha1|sha224|sha256|sha384|sha512|sha3_\d{3}|blake2[bs])=([\w-]+)=*", cell, re.ASCII
    )
    if not found or found[1] not in hashlib.algorithms_guaranteed or len(found[2]) % 4 == 1:
        return ""
    is_hex = len(found[2]) == 2 * hashlib.new(found[1], usedforsecurity=False).digest_size
    return f"{found[1]}:{found[2] if is_hex else base64.urlsafe_b64decode(found[2] + '==').hex()}"


def wheel_list(files: Files, metadata: str) -> FileList:
    """Empty without a RECORD."""
    record, listed = WheelRecord(files, metadata), FileList()
    real_folder = cache(partial(resolved, files))
    for row in record.rows():
        # For a wheel from Windows, pip keeps the rows as they are, and adds each path again without a hash.
        spelling = row.path.removeprefix("\ufeff").replace("\\", "/")
        folder, name = posixpath.split(posixpath.join(record.folder, spelling))
        path = posixpath.join(real_folder(folder) or folder, name)
        if row.path.startswith("../") and not files.stat(path):
            # `pip install --target` moves scripts and data into the target after it has written RECORD.
            moved = posixpath.join(record.folder, re.sub(r"^(\.\./)+", "", row.path))
            path = moved if files.stat(moved) else path
        if name and not listed.hashes.get(path):
            listed.hashes[path], listed.sizes[path] = plain_hash(row.hash), row.size
    return listed


def listed_files(files: Files, metadata: str) -> set[str]:
    """What its RECORD gives, or the installed-files.txt of an egg-info."""
    lines = text_of(files, f"{metadata}/installed-files.txt").splitlines()
    pairs = (posixpath.split(posixpath.join(metadata, line)) for line in lines)
    paths = {*wheel_list(files, metadata).hashes, *(f"{resolved(files, top)}/{name}" for top, name in pairs)}
    return {path for path in paths if path == posixpath.normpath(path) and path.isprintable()}


def is_from_conda(files: Files, metadata: str) -> bool:
    return text_of(files, f"{metadata}/INSTALLER", MAX_FILE_BYTES).startswith("conda")


def despite_conda(files: Files, listed: FileList) -> FileList:
    """For an image without conda-meta. Of RECORD's rows only those for plain sources are sure to hold."""
    kept = FileList(CONDAS_RECORD, sizes=listed.sizes)
    for path, wanted in listed.hashes.items():
        is_source = path.endswith(".py") and "/bin/" not in path
        if digest_at(files, path) == wanted or (
            is_source and not _BUILD_PATH.search(text_of(files, path, MAX_FILE_BYTES))
        ):
            kept.hashes[path] = wanted
        elif files.stat(path):
            kept.hashes[path] = ""
    return kept


def managers_lists(files: Files, site: str) -> Iterator[FileList]:
    """conda and Debian change a wheel's files after its RECORD is written, and keep lists of their own."""
    if prefix := next((each for each in parents(site) if is_folder(files, f"{each}/conda-meta")), None):
        yield from _conda_lists(files, prefix, site)
    if site == _DEBIAN_SITE:
        yield from _debian_lists(files)


class _CondaPath(msgspec.Struct):
    path: str = msgspec.field(name="_path")
    path_type: str = "hardlink"
    prefix_placeholder: str | None = None
    sha256: str | None = None
    sha256_in_prefix: str | None = None


class _CondaPaths(msgspec.Struct):
    paths: list[_CondaPath]


class _CondaPackage(msgspec.Struct):
    paths_data: _CondaPaths


def _conda_lists(files: Files, prefix: str, site: str) -> Iterator[FileList]:
    real_folder = cache(partial(resolved, files))
    # conda itself lists the files of a `noarch` package as they lie in its archive.
    moved = {"site-packages": site, "python-scripts": f"{prefix}/bin"}
    for name in glob(files, f"{prefix}/conda-meta/*.json"):
        try:
            text = text_of(files, name, MAX_FILE_BYTES).encode(errors="replace")
            entries = msgspec.json.decode(text, type=_CondaPackage).paths_data.paths
        except (msgspec.DecodeError, RecursionError):
            continue  # Its RECORD counts instead.
        listed = FileList("conda's list")
        for entry in entries:
            top, _, rest = entry.path.partition("/")
            folder, name = posixpath.split(f"{moved.get(top, f'{prefix}/{top}')}/{rest}".rstrip("/"))
            if "site-packages" in folder or folder == f"{prefix}/bin":
                value = entry.sha256_in_prefix or (not entry.prefix_placeholder and entry.sha256)
                is_hashed = value and entry.path_type not in ("softlink", "directory")
                listed.hashes[f"{real_folder(folder)}/{name}"] = f"sha256:{value}" if is_hashed else ""
        if any(path.startswith(f"{site}/") for path in listed.hashes):
            yield listed


def _debian_lists(files: Files) -> Iterator[FileList]:
    for name in glob(files, "/var/lib/dpkg/info/*.list"):
        lines = text_of(files, name, MAX_FILE_BYTES).splitlines()
        paths = [path for path in lines if path.startswith(f"{_DEBIAN_SITE}/") and not is_folder(files, path)]
        if paths:
            sums = text_of(files, name.removesuffix("list") + "md5sums", MAX_FILE_BYTES)
            hashes = {f"/{path}": f"md5:{value}" for value, path in re.findall(r"(?m)^(\w+)  (.+)", sums)}
            yield FileList("dpkg's list", {path: hashes.get(path, "") for path in paths})


def is_current(files: Files, listed: FileList, site: str) -> bool:
    """pip can replace a package behind its manager's back, whose list then stays."""
    tops = {path[len(site) + 1 :].partition("/")[0] for path in listed.hashes if path.startswith(f"{site}/")}
    for metadata in (f"{site}/{top}" for top in tops if top.endswith("-info")):
        installer = f"{metadata}/INSTALLER"
        if not entry_at(files, metadata):
            return False
        if is_file(files, installer) and not has_hash(
            text_of(files, installer).encode(errors="surrogateescape"), listed.hashes.get(installer, "")
        ):
            return False
    return True
