"""The compiled files that would outlive a change to their source."""

import _imp
import posixpath
import struct
from collections.abc import Collection, Iterable

from imagepatch.python_env.environment import Environment, Found
from imagepatch.python_env.lookup import names_in, resolved
from imagepatch.support import Files, Kind, Overlay, read_if_file

UNCHECKED_HASH = 0b01


def bytecode_of(environment: Environment, paths: Collection[str], names: Iterable[str] = ()) -> set[str]:
    """Old bytecode wins when its source keeps its size and time, and always when it is unchecked."""
    places = (place for place in map(environment.locate, names) if isinstance(place, Found))
    links = {place.imported_as for place in places if place.imported_as and place.path in paths}
    return bytecode_beside(
        environment, links.union(paths, *(_spellings(environment, path) for path in paths))
    )


def bytecode_beside(environment: Environment, spellings: Iterable[str]) -> set[str]:
    """Of sources that are imported by these very paths."""
    files = environment.files
    prefixes = {
        start.process.absolute(prefix)
        for start in environment.starts
        for prefix in (start.pycache_prefix, start.process.env.get("PYTHONPYCACHEPREFIX"))
        if prefix
    }
    found: set[str] = set()
    for spelling in spellings:
        folder, name = posixpath.split(spelling)
        if name.endswith(".py"):
            for cache in (f"{folder}/__pycache__", *(prefix + folder for prefix in prefixes)):
                found.update(_cached(files, cache, folder, name.removesuffix("py")))
            found.update(_present(files, folder, (f"{name}c", f"{name}o")))
    return found


def stale_bytecode(environment: Environment, path: str, names: Iterable[str] = ()) -> list[str]:
    """The bytecode that Python would run in place of the source that is now at a real path."""
    versions = (
        each.path.installation.version if each.path.installation else "" for each in environment.importers
    )
    tags = {".cpython-" + version.replace(".", "").removesuffix("t") for version in versions}
    return [
        compiled
        for compiled in sorted(bytecode_of(environment, [path], names))
        if any(tag in posixpath.basename(compiled) for tag in tags)
        and _outlives(environment.files, compiled, path)
    ]


def unchecked_bytecode_in(files: Files, folder: str) -> list[str]:
    """The names in its __pycache__ that run whatever the source holds. Only an image shows that cheaply."""
    if not hasattr(files.base if isinstance(files, Overlay) else files, "layer_of"):
        return []
    entries = {
        name: files.stat(f"{folder}/__pycache__/{name}") for name in files.list(f"{folder}/__pycache__")
    }
    return [name for name, entry in entries.items() if entry and entry.head[4:5] == bytes([UNCHECKED_HASH])]


def _outlives(files: Files, compiled: str, source: str) -> bool:
    entry = files.stat(source)
    known = files.stat(compiled)
    header = (known and known.head) or (read_if_file(files, compiled) or b"")[:16]
    if entry is None or len(header) < 16:
        return False
    magic, flags, mtime, size = struct.unpack("<4I", header)
    if flags == UNCHECKED_HASH:
        # Python 3.10 and older hash differently, so their unchecked bytecode always counts as stale.
        return header[8:] != _imp.source_hash(magic, files.read(source))
    # Python trusts a matching time and size. Only an older layer shows that the source has changed since.
    layer_of = getattr(files.base if isinstance(files, Overlay) else files, "layer_of", None)
    trusted = (flags, mtime, size) == (0, entry.mtime & 0xFFFFFFFF, entry.size)
    return bool(trusted and layer_of and layer_of(compiled) < layer_of(source))


def _cached(files: Files, cache: str, source_folder: str, stem: str) -> list[str]:
    """Every tag and optimisation level. `a.b.cpython-312.pyc` belongs to `a.b.py`, not to `a.py`."""
    longer = tuple(
        name.removesuffix("py")
        for name in names_in(files, source_folder)
        if name.startswith(stem) and name.endswith(".py") and name != f"{stem}py"
    )
    names = [name for name in names_in(files, cache) if name.startswith(stem) and not name.startswith(longer)]
    return _present(files, cache, (name for name in names if name.endswith((".pyc", ".pyo"))))


def _present(files: Files, folder: str, names: Iterable[str]) -> list[str]:
    real = resolved(files, folder)
    paths = [posixpath.join(real, name) for name in names] if real else []
    return [path for path in paths if (entry := files.stat(path)) and entry.kind is not Kind.FOLDER]


def _spellings(environment: Environment, path: str) -> set[str]:
    """Bytecode lies beside the path that was imported, which may be a link to the file."""
    files = environment.files
    parts = path.split("/")
    entries = {entry for importer in environment.importers for entry in importer.path.entries}
    spellings = {posixpath.join(entry, *parts[depth:]) for entry in entries for depth in range(1, len(parts))}
    folder = posixpath.dirname(path)
    siblings = (posixpath.join(folder, name) for name in files.list(folder) if name.endswith(".py"))
    spellings.update(link for link in siblings if (entry := files.stat(link)) and entry.kind is Kind.SYMLINK)
    return {spelling for spelling in spellings if resolved(files, spelling) == path}
