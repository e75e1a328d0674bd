"""The requirements that `pip check` would find unmet, judged for the image's Python."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib.metadata import Distribution as Metadata
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from imagepatch.python_env.lookup import text_of
from imagepatch.python_env.metadata.distributions import Distribution, installed, metadata_in
from imagepatch.python_env.packages.target import InstallTarget
from imagepatch.support import Files


class Unmet(NamedTuple):
    package: str
    needs: str
    specifier: str
    found: str | None
    """The version that is installed."""

    @property
    def key(self) -> str:
        return f"{self.package} requires {self.needs}{self.specifier}"


def unmet(target: InstallTarget, names: Collection[str]) -> list[Unmet]:
    """Those of these packages, and those on them."""
    files = target.environment.files
    serving: dict[str, Distribution] = {}
    for folder in reversed(target.importer.path.entries):
        for name, paths in metadata_in(files, folder).items():
            serving.update((name, each) for each in installed(files, paths))
    found = []
    for name, distribution in sorted(serving.items()):
        for wanted in _requirements(files, distribution, () if name in names else names):
            needs = canonicalize_name(wanted.name)
            version = serving[needs].version if needs in serving else None
            if (
                (name in names or needs in names)
                and _applies(wanted, target)
                and not _admits(wanted, version)
            ):
                found.append(Unmet(name, needs, str(wanted.specifier), version))
    return list(dict.fromkeys(found))


def _requirements(files: Files, distribution: Distribution, on: Collection[str]) -> Iterator[Requirement]:
    for text in _Metadata(files, distribution.path).requires or ():
        with suppress(InvalidRequirement):
            if not on or canonicalize_name(text).startswith(tuple(on)):
                yield Requirement(text)


def _applies(wanted: Requirement, target: InstallTarget) -> bool:
    try:
        return not wanted.marker or any(map(wanted.marker.evaluate, target.marker_values()))
    except ValueError:
        return True


def _admits(wanted: Requirement, version: str | None) -> bool:
    try:
        return version is not None and (not wanted.specifier or wanted.specifier.contains(version, True))
    except ValueError:
        return False


class _Metadata(Metadata):
    """The standard library reads both METADATA and an egg's requires.txt."""

    def __init__(self, files: Files, path: str) -> None:
        self._files, self._path = files, f"{path}/EGG-INFO" if path.endswith(".egg") else path

    def read_text(self, filename: str) -> str:
        return text_of(self._files, f"{self._path}/{filename}") or ("" if filename else "Name: unknown")

    def locate_file(self, path: Any) -> Any:
        raise NotImplementedError
