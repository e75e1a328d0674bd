"""An installed package's files, and what removing it deletes."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from imagepatch.errors import CheckError, escaped
from imagepatch.python_env.bytecode import bytecode_beside
from imagepatch.python_env.environment import Environment
from imagepatch.python_env.lookup import SITE_FOLDER_NAMES, is_file, names_in, resolved, text_of, walk
from imagepatch.python_env.metadata.distributions import metadata_in
from imagepatch.python_env.metadata.file_lists import listed_files
from imagepatch.python_env.metadata.wheel_record import WheelRecord
from imagepatch.python_env.packages.target import InstallTarget, prefix_of
from imagepatch.support import Change, Files, Kind, parents, real_path


def copies_of(environment: Environment, name: str, target: InstallTarget | None = None) -> list[str]:
    """The metadata of each copy on the import path.

    With `target`, as pip does, without those in another environment's folder that a new copy comes before.
    """
    files, found = environment.files, []
    for importer in environment.importers:
        entries = [real_path(files, entry) for entry in importer.path.entries]
        if target and importer.path.install_folder != target.importer.path.install_folder:
            continue
        for index, entry in enumerate(entries):
            is_hidden = (
                target
                and entry.endswith(SITE_FOLDER_NAMES)
                and prefix_of(entry) != prefix_of(target.site)
                and (
                    target.site in entries[:index]
                    or (target.site not in entries and entry.startswith("/usr/lib"))
                )
            )
            found += [] if is_hidden else metadata_in(files, entry).get(name, [])
    return list(dict.fromkeys(found))


def removing(environment: Environment, name: str, copies: list[str]) -> dict[str, Change]:
    """It spares the files that another package lists, and the source of an editable install."""
    files = environment.files
    changes: dict[str, Change] = {}
    doomed: set[str] = set()
    homes = {real_path(files, entry) for each in environment.importers for entry in each.path.entries}
    for metadata in copies:
        site = posixpath.dirname(metadata)
        homes.add(site)
        if metadata.endswith(".egg"):
            doomed.update([metadata, *walk(files, metadata)])
            changes |= _off_the_path(files, site, metadata)
        elif (
            metadata.endswith(".egg-info")
            and not site.endswith(SITE_FOLDER_NAMES)
            and not listed_files(files, metadata)
        ):
            for link in _egg_links(files, name, homes):
                doomed.update([link, *_scripts(files, metadata, posixpath.dirname(link))])
                changes |= _off_the_path(files, posixpath.dirname(link), site)
        else:
            others = [
                each for other, paths in metadata_in(files, site).items() if other != name for each in paths
            ]
            own = listed_files(files, metadata) or _guessed_files(files, name, metadata, others)
            own.update([metadata, *walk(files, metadata), *_scripts(files, metadata, site)])
            # A RECORD is only the image's word, and with `apply` the files are this machine's.
            inside = (f"{site}/", f"{real_path(files, prefix_of(site)).rstrip('/')}/")
            own = {path for path in own if path.startswith(inside) and "/.imagepatch" not in path}
            doomed |= own - _shared(files, own, others)
    doomed = {path for path in doomed if (entry := files.stat(path)) and entry.kind is not Kind.FOLDER}
    doomed |= bytecode_beside(environment, doomed)
    folders = {posixpath.dirname(path) for path in doomed} | set(copies)
    homes -= set(copies)
    _add_emptied(
        files, doomed, folders, {*homes, *(real_path(files, f"{prefix_of(home)}/bin") for home in homes)}
    )
    return dict.fromkeys(sorted(doomed), Change(None)) | changes


def _guessed_files(files: Files, name: str, metadata: str, others: list[str]) -> set[str]:
    """Debian's packages, and those that distutils installed, list no files."""
    site, stem = posixpath.dirname(metadata), name.replace("-", "_")
    tops = set(text_of(files, f"{metadata}/top_level.txt").split() or [stem])
    found = [
        f"{site}/{each}" for each in names_in(files, site) if re.split(r"\.(?=py$|.*so$)", each)[0] in tops
    ]
    is_shared = any(tops & set(text_of(files, f"{each}/top_level.txt").split()) for each in others)
    if is_shared or not (found or names_in(files, metadata) == []):
        raise CheckError(
            f"{escaped(metadata)} does not say which files are its own",
            "Remove it in the base, with whatever installed it.",
        )
    return {path for top in found for path in (top, *walk(files, top))}


def _scripts(files: Files, metadata: str, site: str) -> Iterator[str]:
    """Only a RECORD is sure to list them."""
    if not is_file(files, f"{metadata}/RECORD"):
        text = text_of(files, f"{metadata}/entry_points.txt")
        for section in re.findall(r"(?ms)^\[(?:console|gui)_scripts\](.*?)(?=^\[|\Z)", text):
            for name in re.findall(r"(?m)^\s*(\w[\w.-]*)\s*=", section):
                yield f"{real_path(files, f'{prefix_of(site)}/bin')}/{name}"


def _shared(files: Files, own: set[str], others: list[str]) -> set[str]:
    """Only the lists that have a folder or name in common with it are parsed."""
    site = posixpath.dirname(others[0]) if others else ""
    tops = {
        (path.removeprefix(f"{site}/").partition("/")[0] or posixpath.basename(path)).encode(errors="replace")
        for path in own
    }
    contents = ((each, WheelRecord(files, each).content) for each in others)
    near = (each for each, content in contents if not content or any(top in content for top in tops))
    return {path for each in near for path in listed_files(files, each)}


def _egg_links(files: Files, name: str, folders: Iterable[str]) -> list[str]:
    spelling = re.compile(name.replace("-", "[-_.]+") + r"\.egg-link", re.IGNORECASE)
    return [
        f"{folder}/{each}"
        for folder in folders
        for each in names_in(files, folder)
        if spelling.fullmatch(each)
    ]


def _off_the_path(files: Files, site: str, entry: str) -> dict[str, Change]:
    path = real_path(files, f"{site}/easy-install.pth")
    lines = text_of(files, path).splitlines(keepends=True)
    kept = [line for line in lines if resolved(files, posixpath.join(site, line.strip())) != entry]
    return {path: Change("".join(kept).encode(errors="surrogateescape"))} if kept != lines else {}


def _add_emptied(files: Files, doomed: set[str], folders: set[str], kept: set[str]) -> None:
    """An empty folder would still import, as a namespace package."""
    kept = kept | {folder for path in kept for folder in parents(path)}
    for folder in sorted({each for path in folders for each in (path, *parents(path))} - kept, reverse=True):
        left = {f"{folder}/{name}" for name in files.list(folder)} - doomed
        if files.stat(folder) and left <= {f"{folder}/__pycache__"}:
            doomed.update([folder, *left, *(path for cache in left for path in walk(files, cache))])
