"""The files that a glob matches in the packages that serve."""

import posixpath
from collections.abc import Iterator

from imagepatch.python_env.environment import Environment, Found
from imagepatch.python_env.lookup import names_in, resolved
from imagepatch.support import Glob, Kind, Positions

_PASSED_OVER = ("__pycache__", ".imagepatch")


def matching_files(environment: Environment, pattern: str) -> dict[str, list[str]]:
    """By name, the real paths of the copies that may serve."""
    files, glob = environment.files, Glob(pattern)
    found: dict[str, list[str]] = {}
    entered: set[tuple[str, Positions]] = set()
    roots = [("", "/")] if pattern.startswith("/") else sorted(set(_roots(environment, glob)), reverse=True)
    pending = [(name, resolved(files, path), glob.after(name)) for name, path in roots]
    while pending:
        name, path, positions = pending.pop()
        entry = files.stat(path) if path else None
        if path and entry and entry.kind is Kind.SYMLINK:
            pending.append((name, resolved(files, path), positions))
            continue
        if path is None or (path, positions) in entered:  # links may lead to a folder again
            continue
        entered.add((path, positions))
        if glob.is_complete(positions) and entry and entry.kind is Kind.FILE:
            found.setdefault(name, []).append(path)
        for child in reversed(files.list(path)):
            if child not in _PASSED_OVER and (below := glob.step(positions, child)):
                pending.append((f"{name}/{child}", posixpath.join(path, child), below))
    for name, copies in found.items():
        if len(copies) > 1 and isinstance(place := environment.locate(name), Found):
            found[name] = [place.path]
    return dict(sorted(found.items()))


def _roots(environment: Environment, glob: Glob) -> Iterator[tuple[str, str]]:
    """The packages and single files on the import path, each as its name and a path."""
    for importer in environment.importers:
        entries = importer.path.entries
        names = {name for entry in entries for name in names_in(environment.files, entry)}
        mapped = [name.replace(".", "/") for each in importer.path.redirects for name in each.targets]
        for name in filter(glob.after, {*names, *mapped, *(f"{each}.py" for each in mapped)}):
            # To `*` or `**`, every folder in the working directory would be a namespace package.
            if name in _PASSED_OVER or (glob.after("any name") and environment.is_loose(name)):
                continue
            yield from ((name, path) for path in importer.find_file(name).paths)
            yield from ((name, folder) for folder in importer.folders_of(name))
