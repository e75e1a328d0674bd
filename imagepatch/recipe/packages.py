"""The edits that install or remove a whole package."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from imagepatch.recipe.model import EditSection

_NAME = r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?"


@dataclass(frozen=True)
class PackageEdit:
    """What `install` or `uninstall` asks for. The second has only a name."""

    name: str
    version: str | None = None
    sha256: str = ""
    wheel: Path | None = None
    """None for a wheel from the index."""

    @property
    def canonical(self) -> dict[str, str]:
        """The same for a wheel beside the recipe and for that wheel from an index."""
        return {"install": str(self), "sha256": self.sha256} if self.version else {"uninstall": self.name}

    def is_met_by(self, versions: Iterable[str]) -> bool:
        wanted = {canonicalize_version(self.version)} if self.version else set()
        return set(map(canonicalize_version, versions)) == wanted

    def __str__(self) -> str:
        return f"{self.name}=={self.version}" if self.version else self.name


def make_package(section: EditSection) -> PackageEdit:
    origin, wanted = section.origin, (section.install or "").strip()
    if section.uninstall is not None:
        if not re.fullmatch(_NAME, section.uninstall):
            hint = "Give one name and no version. Each package takes an edit of its own."
            raise origin.error("uninstall", f"`{section.uninstall}` is no package name", hint)
        return PackageEdit(canonicalize_name(section.uninstall))
    sha256 = section.sha256 and "sha256:" + section.sha256.removeprefix("sha256:").lower()
    if wanted.endswith(".whl") and "://" not in wanted:
        return _beside_the_recipe(section, origin.beside(wanted), sha256)
    name, _, version = map(str.strip, wanted.partition("=="))
    try:
        version = str(Version(version))
    except InvalidVersion:
        version = ""
    if not (version and re.fullmatch(_NAME, name)):
        raise origin.error(
            "install",
            f"`{wanted}` is neither a wheel beside the recipe nor NAME==VERSION",
            "Nothing is resolved or built: give an exact version of each package, also of an extra's.",
        )
    if not sha256:
        hint = "Add `sha256:` with the hash of the wheel for the image's platform. The index lists it."
        raise origin.error("install", f"`{wanted}` needs `sha256`", hint)
    return PackageEdit(canonicalize_name(name), version, sha256)


def _beside_the_recipe(section: EditSection, path: Path, sha256: str | None) -> PackageEdit:
    origin = section.origin
    try:
        with path.open("rb") as file:
            found = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
        name, version, _, _ = parse_wheel_filename(path.name)
    except OSError as error:
        hint = "Paths are relative to the recipe."
        raise origin.error("install", f"cannot read {path}: {error.strerror}", hint) from None
    except ValueError as error:
        hint = "Keep the name that it was built with, as in demo-1.0-py3-none-any.whl."
        raise origin.error("install", str(error), hint) from None
    if sha256 not in (None, found):
        raise origin.error("sha256", f"{path} has another hash, {found}", "Check that it is the right wheel.")
    return PackageEdit(name, str(version), found, path)
