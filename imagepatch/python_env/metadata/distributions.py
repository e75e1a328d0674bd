"""Installed distributions and their versions, from folder names wherever those can be trusted."""

import posixpath
import re
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from imagepatch.python_env.lookup import entry_at, is_file, is_folder, names_in, text_of
from imagepatch.python_env.metadata.wheel_record import WheelRecord, record_hash
from imagepatch.support import MAX_FILE_BYTES, Files, real_path

METADATA_NAME = re.compile(r"(.+?)(?:-(\d[^-]*)(?:-.*)?)?\.(?:dist-info|egg-info|egg)")
# Old installers wrote `_` for `+` and `!`, so any other version is read from the metadata.
NORMAL_VERSION = re.compile(r"(\d+!)?\d+(\.\d+)*((a|b|rc)\d+)?(\.post\d+)?(\.dev\d+)?(\+[a-z0-9.]+)?")

# Careless wheels install these common names, and any application may have its own.
COMMON_NAME = re.compile(r"(tests?|docs?|examples?|benchmarks?|scripts|tools|utils)\b")
TOP_MODULE = re.compile(rf"(?!{COMMON_NAME.pattern})\w+(/__init__)?\.py")


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    path: str
    """Its dist-info or egg-info."""
    shadowed_by: str | None = None
    """The folder that is imported in place of its package. The version then says nothing of what serves."""


def metadata_in(files: Files, folder: str) -> dict[str, list[str]]:
    """The metadata paths in one entry of the import path, by normal name."""
    found: dict[str, list[str]] = {}
    paths = [posixpath.join(folder, name) for name in names_in(files, folder) if name.endswith("-info")]
    for path in [*paths, folder] if folder.endswith(".egg") else paths:
        if name := METADATA_NAME.fullmatch(posixpath.basename(path)):
            found.setdefault(canonicalize_name(name[1]), []).append(path)
    return found


def installed(files: Files, paths: list[str]) -> list[Distribution]:
    """Of one name's metadata in one folder, what describes the files there. Several when nothing tells."""
    if len(paths) > 1:
        paths = [path for path in paths if _metadata_file(files, path)]
    if len(paths) > 1:
        paths = _best_fitting(files, paths)
    described = (_describe(files, path) for path in paths)
    return list({found.version: found for found in described if found}.values())


def top_modules(files: Files, distribution: Distribution) -> list[str]:
    """The files beside its metadata that importing it starts with, as `yaml/__init__.py` is for PyYAML."""
    folder, stem = posixpath.dirname(distribution.path), distribution.name.replace("-", "_")
    for file in (f"{stem}/__init__.py", f"{stem}.py"):
        if is_file(files, f"{folder}/{file}"):
            return [file]
    listed = (row.path for row in WheelRecord(files, distribution.path).rows())
    return [file for file in listed if TOP_MODULE.fullmatch(file) and is_file(files, f"{folder}/{file}")]


def _metadata_file(files: Files, path: str) -> str | None:
    paths = (f"{path}/METADATA", f"{path}/PKG-INFO", f"{path}/EGG-INFO/PKG-INFO", path)
    return next((path for path in paths if is_file(files, path)), None)


def _describe(files: Files, path: str) -> Distribution | None:
    named = METADATA_NAME.fullmatch(posixpath.basename(path))
    if not named or (is_folder(files, path) and not names_in(files, path)):
        return None
    version = named[2] or ""
    if not NORMAL_VERSION.fullmatch(version) and (metadata := _metadata_file(files, path)):
        stated = re.search(r"^Version:[ \t]*(\S+)", text_of(files, metadata), re.MULTILINE | re.IGNORECASE)
        version = stated[1] if stated else version
    return Distribution(canonicalize_name(named[1]), version, path) if version else None


def _best_fitting(files: Files, paths: list[str]) -> list[str]:
    """Copying one install over another leaves both dist-info folders. The files fit one RECORD only."""
    folder = posixpath.dirname(paths[0])
    rows = {
        path: {row for row in WheelRecord(files, path).rows() if row.hash and ".dist-info/" not in row.path}
        for path in paths
    }
    if not all(rows.values()):
        return paths
    shared = set.intersection(*({row.path for row in listed} for listed in rows.values()))
    disputed = sorted(
        {row.path for row in set.union(*rows.values()) - set.intersection(*rows.values())} & shared
    )
    for name in disputed:
        entry = entry_at(files, f"{folder}/{name}")
        sized = (name, str(entry.size)) if entry else None
        fitting = [path for path in paths if any((row.path, row.size) == sized for row in rows[path])]
        if len(fitting) == 1:
            return fitting
    for name in disputed[:1]:
        entry = entry_at(files, f"{folder}/{name}")
        if entry and entry.size <= MAX_FILE_BYTES and is_file(files, f"{folder}/{name}"):
            digest = record_hash(files.read(real_path(files, f"{folder}/{name}")))
            return [path for path in paths if any(row[:2] == (name, digest) for row in rows[path])] or paths
    return paths
