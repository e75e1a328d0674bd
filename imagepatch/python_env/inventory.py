"""Every installed package of a tree, whether it serves or not, with the files that belong to it."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from imagepatch.python_env.environment import Environment
from imagepatch.python_env.implied_changes import dist_infos_near
from imagepatch.python_env.lookup import SITE_FOLDER_NAMES, is_file, site_folders, text_of, walk
from imagepatch.python_env.metadata.distributions import installed, metadata_in
from imagepatch.python_env.metadata.file_lists import (
    CONDAS_RECORD,
    FileList,
    despite_conda,
    has_hash,
    is_current,
    is_from_conda,
    managers_lists,
    plain_hash,
    wheel_list,
)
from imagepatch.python_env.metadata.scripts import is_launcher, with_other_shebangs
from imagepatch.python_env.metadata.wheel_record import WheelRecord
from imagepatch.support import MAX_FILE_BYTES, Files, Kind, parents, real_path

_START_UP_HOOKS = ("sitecustomize.py", "usercustomize.py", "sitecustomize", "usercustomize")
_MODULE_FILE = re.compile(r"(.+?)(?:/__init__)?(?:\.pyc?|(?:\.[\w-]+)?\.so)")


@dataclass(eq=False)
class Package:
    """One with no name has the files of a folder that belong to no distribution."""

    site: str
    name: str = ""
    version: str = ""
    metadata: str = ""
    listed: FileList = field(default_factory=FileList)
    unlisted: list[str] = field(default_factory=list)
    """Files in its folders that no list has."""
    project: str = ""
    """The folder that an editable install leads to."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()

    def accepts(self, files: Files, path: str, content: bytes, wanted: str) -> bool:
        """Whether this is the content that has the hash, but for a shebang."""
        return (
            has_hash(content, wanted)
            or any(has_hash(each, wanted) for each in with_other_shebangs(files, self.site, content))
            or is_launcher(files, self.metadata, path, content)
        )


def is_bytecode(files: Files, path: str) -> bool:
    """Python ignores it without its source. A .pyc that stands alone is a module."""
    return "/__pycache__/" in path or (path.endswith((".pyc", ".pyo")) and is_file(files, path[:-1]))


def files_under(files: Files, top: str) -> Iterator[str]:
    """Without folders and bytecode."""
    for path in walk(files, top):
        if not is_bytecode(files, path) and (entry := files.stat(path)) and entry.kind is not Kind.FOLDER:
            yield path


def take_inventory(environment: Environment) -> list[Package]:
    files = environment.files
    # conda keeps each package unpacked in its cache, from where nothing is imported.
    sites = [
        site
        for site in site_folders(files)
        if not any(is_file(files, f"{folder}/info/index.json") for folder in parents(site))
        and not posixpath.dirname(site).endswith(SITE_FOLDER_NAMES)
    ]
    packages = []
    for folder in dict.fromkeys([*sites, *environment.import_folders]):
        names = files.list(folder)
        if folder in sites or any(name.endswith(".dist-info") for name in names):
            packages += _with_unlisted_files(files, folder, list(_packages_in(files, folder)))
        elif hooks := [posixpath.join(folder, name) for name in _START_UP_HOOKS if name in names]:
            packages.append(Package(folder, unlisted=hooks))
    return packages


def _packages_in(files: Files, site: str) -> Iterator[Package]:
    lists = [listed for listed in managers_lists(files, site) if is_current(files, listed, site)]
    managed: dict[str, FileList] = {}
    for listed in lists:
        tops = {"/".join(path.split("/")[: site.count("/") + 2]) for path in listed.hashes}
        if metadata := [top for top in tops if top.endswith("-info")]:
            managed |= dict.fromkeys(metadata, listed)
        else:
            listed.hashes = {path: each for path, each in listed.hashes.items() if path.startswith(site)}
            yield Package(site, listed=listed)
    for paths in metadata_in(files, site).values():
        for found in (each for path in paths for each in installed(files, [path])):
            listed = managed.get(found.path) or wheel_list(files, found.path)
            if found.path not in managed and is_from_conda(files, found.path):
                listed = despite_conda(files, listed)
            yield Package(
                site, found.name, found.version, found.path, listed, [], _project(files, found.path)
            )
    for link in (name for name in files.list(site) if name.endswith(".egg-link")):
        project = posixpath.join(site, text_of(files, f"{site}/{link}").partition("\n")[0].strip())
        name, project = canonicalize_name(link.removesuffix(".egg-link")), real_path(files, project)
        found_there = installed(files, metadata_in(files, project).get(name, []))
        yield Package(
            site, name, "".join(each.version for each in found_there[:1]), f"{site}/{link}", project=project
        )


def _project(files: Files, metadata: str) -> str:
    origin = text_of(files, f"{metadata}/direct_url.json", MAX_FILE_BYTES)
    url = re.search(r'"url"\s*:\s*"file://(/[^"]*)"', origin)
    return real_path(files, unquote(url[1])) if url and re.search(r'"editable"\s*:\s*true', origin) else ""


def _module_of(path: str) -> str:
    return found[1] if (found := _MODULE_FILE.fullmatch(path)) else ""


def _with_unlisted_files(files: Files, site: str, packages: list[Package]) -> list[Package]:
    """A file goes to whoever has files in the nearest folder above it. A bare namespace belongs to nobody.

    Failing that, a module goes to whoever has its name, since Python may import it in their place.
    """
    listed = {path: package for package in packages for path in package.listed.hashes}
    owners = {posixpath.dirname(path): package for path, package in listed.items()}
    owners = {folder: package for folder, package in owners.items() if folder.startswith(f"{site}/")}
    for package in (each for each in packages if each.metadata and not each.listed.hashes):
        tops = text_of(files, f"{package.metadata}/top_level.txt").split() or [package.name.replace("-", "_")]
        for path in (package.metadata, *(f"{site}/{top}{suffix}" for top in tops for suffix in ("", ".py"))):
            owners.setdefault(path, package)
    modules = {each: package for folder, package in owners.items() for each in (folder, *parents(folder))}
    modules |= {
        _module_of(path): package for path, package in listed.items() if posixpath.dirname(path) == site
    }
    loose = Package(site)
    for path in (path for path in files_under(files, site) if path not in listed):
        name = _module_of(path)
        namesake = modules.get(name, loose) if name.startswith(f"{site}/") else loose
        owner = next((owners[each] for each in (path, *parents(path)) if each in owners), namesake)
        if owner.listed.source == CONDAS_RECORD and owner.listed.hashes:
            owner.listed.hashes[path] = ""  # conda may have added it.
        else:
            owner.unlisted.append(path)
    return [*packages, loose]


def already_changed(environment: Environment, contents: Mapping[str, bytes | None]) -> dict[str, str]:
    """Those of the files that differ from their RECORD, each with the hash that it has there."""
    files = environment.files
    doubtful: dict[str, tuple[str, str]] = {}
    pending = dict(contents)
    # A package's own RECORD mostly settles it, and the others need not be read.
    folders = {canonicalize_name(name) for path in contents for name in path.split("/")[:-1]}
    for metadata in sorted(
        dist_infos_near(environment, contents),
        key=lambda path: canonicalize_name(posixpath.basename(path).partition("-")[0]) not in folders,
    ):
        if not pending:
            break
        record = WheelRecord(files, metadata)
        for path, content in list(pending.items()):
            for wanted in filter(None, (plain_hash(row.hash) for row in record.rows_of(path))):
                doubtful[path] = record.folder, wanted
                if content is not None and has_hash(content, wanted):
                    pending.pop(path, None)
    changed = {path: doubtful[path][1] for path in pending if path in doubtful}
    for site in {doubtful[path][0] for path in changed}:
        for package in _packages_in(files, site):
            for path in changed.keys() & package.listed.hashes:
                content, wanted = contents[path], package.listed.hashes[path]
                if content is not None and (not wanted or package.accepts(files, path, content, wanted)):
                    del changed[path]
    return changed
