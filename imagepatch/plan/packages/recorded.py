"""Whether a package is as the record says that an install, and the edits after it, left it.

The record has one hash for all of a package's files. Its RECORD gives their paths, and undoing the later
edits gives the hashes that they were installed with.
"""

import json
import posixpath
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from imagepatch.errors import escaped
from imagepatch.formats import Record, RecordedFile, RecordedPackage
from imagepatch.python_env import (
    COMMON_NAME,
    Ambiguous,
    Environment,
    Found,
    listed_files,
    module_name,
    stale_bytecode,
    unchecked_bytecode_in,
    wheel_list,
)
from imagepatch.support import Files, digest_at, parents, real_path, sha256

MAX_ENTRY_MODULES = 20
_EXTENSION = re.compile(r"\.(cpython-[^/.]+|abi3)\.so$")
Digests = Mapping[str, str | None]


def own_files(files: Files, metadata: str) -> dict[str, str | None]:
    """By real path, with their hashes. Bytecode and RECORD change without the package changing."""
    paths = listed_files(files, metadata) - {f"{metadata}/RECORD"}
    return {path: digest_at(files, path) for path in sorted(paths) if "/__pycache__/" not in path}


def contents_hash(digests: Digests) -> str:
    return sha256(json.dumps(sorted(each for each in digests.items() if each[1])).encode())


def modules_of(paths: Iterable[str], metadata: str) -> list[str]:
    """Its modules, outermost first. A compiled one goes by the name that its source would have."""
    site = posixpath.dirname(metadata) + "/"
    names = (_EXTENSION.sub(".py", path.removeprefix(site)) for path in paths if path.startswith(site))
    modules = (name for name in names if module_name(name) and not COMMON_NAME.match(name))
    return sorted(set(modules), key=lambda name: (name.count("/"), name))


def entry_modules(modules: list[str]) -> list[str]:
    """Those that lie in no other package. A copy elsewhere on the path would hide one of these."""
    packages = {name.removesuffix("__init__.py") for name in modules if name.endswith("/__init__.py")}
    tops = (
        name
        for name in modules
        if not any(
            name[: at + 1] in packages for at, c in enumerate(name.removesuffix("/__init__.py")) if c == "/"
        )
    )
    return list(tops)[:MAX_ENTRY_MODULES]


def modules_named(name: str) -> list[str]:
    return [name.replace("-", "_") + ending for ending in ("/__init__.py", ".py")]


def last_install(record: Record, name: str) -> RecordedPackage | None:
    """The last entry that changed the package, or that first found it as wanted."""
    entries = [each for each in record.installs() if each.name == name and (each.contents or not each.after)]
    return entries[-1] if entries else None


def as_installed(record: Record, package: RecordedPackage, files: Files) -> Digests | None:
    """Its files' hashes before the later edits. None unless the record accounts for what is there now."""
    digests = own_files(files, package.path)
    for file in reversed(list(_later_changes(record, package))):
        if file.path in digests or (file.after is None and file.package == package.name):
            if digests.get(file.path) != file.after:
                return None
            digests[file.path] = file.before
    return digests if contents_hash(digests) == package.contents else None


def _later_changes(record: Record, package: RecordedPackage) -> Iterator[RecordedFile]:
    is_later = False
    for entry in record.recipes():
        for each in entry.installs or ():
            yield from each.overwrote if is_later else ()
            is_later |= each is package
        yield from entry.files if is_later else ()


def why_not_as_recorded(record: Record, package: RecordedPackage, environment: Environment) -> str | None:
    """None when the package that serves is the recorded one, or is still absent."""
    files, name = environment.files, package.name
    found = environment.distributions(name)
    if other := next((each for each in found if real_path(files, each.path) != package.path), None):
        return escaped(f"{name} {other.version} is installed at {other.path}")
    if not package.after:
        return why_left(environment, modules_named(name))
    if not found:
        return f"{name} is not installed"
    last = last_install(record, name)
    if not last or (last.sha256, last.path) != (package.sha256, package.path):
        return f"a later build installed another wheel of {name}"
    if (digests := as_installed(record, last, files)) is None:
        return escaped(f"{_first_changed(files, package.path)} is not as {package.wheel} was installed")
    return why_hidden(environment, digests, package.path)


def _first_changed(files: Files, metadata: str) -> str:
    listed = wheel_list(files, metadata).hashes.items()
    changed = (path for path, digest in listed if digest and digest != digest_at(files, path))
    return next(changed, f"one of the files in {metadata}/RECORD")


def _with_rivals(files: Files, modules: list[str], own: Digests, site: str) -> Iterator[str]:
    """Those whose name something else in their folder bears, or that have bytecode which Python trusts."""
    known = {*own, *(folder for path in own for folder in parents(path))}

    @cache
    def stems_in(folder: str) -> set[str]:
        strays = (name for name in files.list(folder) if f"{folder}/{name}" not in known)
        return {name.partition(".")[0] for name in (*strays, *unchecked_bytecode_in(files, folder))}

    for name in modules:
        folder, stem = posixpath.split(f"{site}/{name.removesuffix('.py')}")
        if stem in stems_in(folder):
            yield name


def why_hidden(environment: Environment, own: Digests, metadata: str) -> str | None:
    """What Python would run in place of one of a package's modules. Of thousands, few can be in doubt."""
    modules = modules_of(own, metadata)
    rivalled = _with_rivals(environment.files, modules, own, posixpath.dirname(metadata))
    for name in dict.fromkeys([*entry_modules(modules), *rivalled]):
        for importer in environment.importers:
            origin = importer.find_file(name).origin
            if origin and real_path(environment.files, origin) not in own:
                return escaped(f"Python imports {origin} in place of the installed {name}")
        if isinstance(place := environment.locate(name), Ambiguous):
            return escaped(f"it is unclear which {name} serves: {place.reason}: {', '.join(place.copies)}")
        if isinstance(place, Found) and (stale := stale_bytecode(environment, place.path, [name])):
            return escaped(f"Python would run the stale bytecode {stale[0]} instead of {place.path}")
    return None


def why_left(environment: Environment, modules: list[str]) -> str | None:
    """Which module of an uninstalled package still imports, without being another package's."""
    for name in modules:
        place = environment.locate(name)
        is_standard = (module_name(name) or "").partition(".")[0] in sys.stdlib_module_names
        if isinstance(place, Ambiguous) or (
            isinstance(place, Found) and not (place.distribution or is_standard)
        ):
            where = place.path if isinstance(place, Found) else " or ".join(place.copies)
            return escaped(f"Python still imports {where}")
    return None
