"""Where one interpreter keeps its standard library and its site folders."""

import posixpath
import re
from dataclasses import dataclass

from imagepatch.python_env.entrypoint.process import PYTHON_NAME
from imagepatch.python_env.lookup import glob, is_file, is_folder, resolved, text_of
from imagepatch.support import Files, parents

LIBRARY_FOLDERS = ("lib64", "lib")


@dataclass(frozen=True)
class Installation:
    version: str
    """As in folder names: 3.12, or 3.13t when free-threaded."""
    standard_library: list[str]
    venv_sites: list[str]
    system_sites: list[str]
    """Empty for a venv that leaves them out, which also turns the user's site off."""
    local_sites: list[str]
    """Fedora's /usr/local, which `-s` turns off."""

    def at_least(self, *version: int) -> bool:
        return tuple(map(int, re.findall(r"\d+", self.version))) >= version


def installations_of(files: Files, interpreter: str, python_home: str = "") -> list[Installation]:
    """One, as a rule. An interpreter that does not show its version has one for each that it may be."""
    # Python looks for pyvenv.cfg before following links, so a link to a venv's python is not in the venv.
    folder = posixpath.dirname(interpreter)
    venv = posixpath.dirname(folder)
    settings = _venv_settings(files, folder)
    real = resolved(files, interpreter) or interpreter
    homes = [posixpath.dirname(real)]
    if settings and settings.get("home"):
        homes.insert(0, resolved(files, settings["home"]) or "/")
    if python_home:
        prefixes = [python_home.partition(":")[0]]
    else:
        prefixes = [prefix for home in homes for prefix in (*parents(home), home)]
    found = []
    for version in _versions(files, real, settings, [venv] if settings is not None else prefixes[:1]):
        prefix, library = _standard_library(files, prefixes, version)
        sites = _Sites(files, prefix, library, version, in_venv=settings is not None)
        isolated = (
            settings is not None and settings.get("include-system-site-packages", "true").lower() != "true"
        )
        stdlib = f"{prefix}/{library}/python{version}"
        installation = Installation(
            version,
            [f"{prefix}/{library}/python{version.replace('.', '')}.zip", stdlib, f"{stdlib}/lib-dynload"],
            sites.under(venv) if settings is not None else [],
            [] if isolated else sites.under(prefix),
            sites.under("/usr/local") if sites.is_fedora and not isolated else [],
        )
        known = (stdlib, *installation.venv_sites, *installation.system_sites, *installation.local_sites)
        if any(is_folder(files, path) for path in known):
            found.append(installation)
    return found


def _venv_settings(files: Files, folder: str) -> dict[str, str] | None:
    for path in (f"{folder}/pyvenv.cfg", f"{posixpath.dirname(folder)}/pyvenv.cfg"):
        if is_file(files, path):
            lines = (line.partition("=") for line in text_of(files, path).splitlines())
            return {key.strip().lower(): value.strip() for key, equals, value in lines if equals}
    return None


def _versions(files: Files, real: str, settings: dict[str, str] | None, prefixes: list[str]) -> list[str]:
    name = PYTHON_NAME.fullmatch(posixpath.basename(real))
    if name and name[1]:
        return [name[1]]
    folders = [
        path
        for prefix in prefixes
        for libraries in ("lib*", "local/lib")
        for path in glob(files, f"{prefix}/{libraries}/python3.*")
    ]
    versions = sorted({path.rpartition("/python")[2] for path in folders if is_folder(files, path)})
    stated = (settings or {}).get("version") or (settings or {}).get("version_info") or ""
    return [version for version in versions if stated.startswith(f"{version}.")] or versions


def _standard_library(files: Files, prefixes: list[str], version: str) -> tuple[str, str]:
    """The prefix, and `lib` or `lib64`: by Python's own landmark, or else by the folder alone."""
    for landmark, exists in (("/os.py", is_file), ("/os.pyc", is_file), ("", is_folder)):
        for prefix in [*prefixes, ""] if landmark else prefixes[:1]:
            for library in LIBRARY_FOLDERS:
                if exists(files, f"{prefix}/{library}/python{version}{landmark}"):
                    return prefix, library
    return prefixes[0].rstrip("/"), "lib"


class _Sites:
    """Distributions patch `site.py`, so its text says which rules hold."""

    def __init__(self, files: Files, prefix: str, library: str, version: str, in_venv: bool) -> None:
        self._python = f"python{version}"
        self._libraries = dict.fromkeys((library, "lib"))
        self._in_venv = in_venv
        site = text_of(files, f"{prefix}/{library}/{self._python}/site.py")
        if "getsitepackages" in site:
            self._is_debian = "dist-packages" in site
            self.is_fedora = "RPM_BUILD_ROOT" in site
        else:
            self._is_debian = any(is_folder(files, path) for path in self._debian(prefix))
            self.is_fedora = (prefix, library) == ("/usr", "lib64")

    def _debian(self, prefix: str) -> list[str]:
        folders = (f"local/lib/{self._python}", "lib/python3", f"lib/{self._python}")
        return [f"{prefix}/{folder}/dist-packages" for folder in folders]

    def under(self, prefix: str) -> list[str]:
        prefix = prefix.rstrip("/")
        usual = [f"{prefix}/{library}/{self._python}/site-packages" for library in self._libraries]
        if self._is_debian:
            return (usual if self._in_venv else []) + self._debian(prefix)
        return usual
