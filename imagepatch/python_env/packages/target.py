"""Where the Python that serves takes a new package, and which wheels it can run."""

import posixpath
import re
from functools import cached_property

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags

from imagepatch.python_env.environment import Ambiguous, Environment, Missing
from imagepatch.python_env.imports.importer import Importer
from imagepatch.python_env.lookup import glob, is_file, text_of
from imagepatch.python_env.metadata.distributions import metadata_in
from imagepatch.support import real_path

_SITE = re.compile(r"(.*)/lib(?:64)?/python(3[\d.]*t?)/(?:site|dist)-packages")
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "386": "i686", "arm": "armv7l", "powerpc64le": "ppc64le"}
_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


def prefix_of(folder: str) -> str:
    """What holds a site folder along with its bin and share. Any other folder holds only itself."""
    return site[1] if (site := _SITE.fullmatch(folder)) else folder


def linux_platforms(machine: str, glibc: int, has_musl: bool) -> list[str]:
    """`glibc` is the minor version, or 0 without it."""
    names = ["musllinux_1_2", "musllinux_1_1"] if has_musl else []
    for minor in range(glibc, 4, -1):
        names += filter(None, (f"manylinux_2_{minor}", _OLD_NAMES.get(minor)))
    return [f"{name}_{machine}" for name in (*names, "linux")]


def target_for(environment: Environment, name: str) -> "InstallTarget | Missing | Ambiguous":
    """Of several Pythons that may serve, the one that has the package already."""
    targets = [InstallTarget(environment, each) for each in environment.importers if each.path.install_folder]
    holding = [
        target
        for target in targets
        if any(name in metadata_in(environment.files, entry) for entry in target.importer.path.entries)
    ]
    by_site = {target.site: target for target in reversed(holding or targets)}
    if len(by_site) > 1:
        return Ambiguous(sorted(by_site), "the image has several Pythons that may serve")
    return next(iter(by_site.values()), Missing("the image has no Python to install it for"))


class InstallTarget:
    def __init__(self, environment: Environment, importer: Importer) -> None:
        self.environment, self.importer, self._files = environment, importer, environment.files
        self._installation = installation = importer.path.installation
        site = importer.path.install_folder or ""
        if installation and site.startswith("/usr/lib"):
            # pip leaves that to apt or dnf, and makes its own folder if there is none yet.
            sites = installation.local_sites + installation.system_sites
            site = next((each for each in sites if each.startswith("/usr/local/")), site)
        named = _SITE.fullmatch(site)
        self.site = real_path(self._files, site)
        self.prefix = prefix_of(site)
        self.version = installation.version if installation else named[2] if named and "." in named[2] else ""
        """As in folder names, like 3.12 or 3.13t. Empty where the tree does not show it."""
        self.interpreter = importer.path.interpreter or f"{self.prefix}/bin/python3"

    def folders(self, name: str) -> dict[str, str]:
        """For each part of a wheel."""
        in_venv = self._installation and self._installation.venv_sites
        return {
            "purelib": self.site,
            "platlib": self.site,
            "scripts": f"{self.prefix}/bin",
            "data": self.prefix,
            "headers": f"{self.prefix}/include{'/site' if in_venv else ''}/python{self.version}/{name}",
        }

    @cached_property
    def releases(self) -> list[str]:
        """Python's full version, or both ends of its series where no file gives that."""
        series = self.version.removesuffix("t") or "3.12"
        library = self._installation.standard_library[1] if self._installation else ""
        home = posixpath.dirname(posixpath.dirname(library))
        for path, before in (
            (f"{home}/include/python{self.version}/patchlevel.h", r'PY_VERSION\s+"'),
            (f"{self.prefix}/pyvenv.cfg", r"(?m)^version(?:_info)? *= *"),
            ("/var/lib/dpkg/status" if home == "/usr" else "", r"-minimal\n(?:.+\n)*?Version: "),
        ):
            if stated := re.search(rf"{before}({re.escape(series)}\.\d+)", text_of(self._files, path)):
                return [stated[1]]
        return [f"{series}.0", f"{series}.99"]

    @cached_property
    def _system(self) -> tuple[str, bool]:
        """The machine, and whether Python is built for musl."""
        library = self._installation.standard_library[1] if self._installation else "/none"
        names = " ".join(
            glob(self._files, f"{library}/lib-dynload/*") + glob(self._files, f"{library}/_sys*")
        )
        built = re.search(r"[-_](x86_64|[a-z\d]+)-linux-(musl)?", names)
        machine = self.environment.launch.architecture or (built[1] if built else "")
        has_musl = bool(built and built[2]) or (
            not self._libc(machine) and bool(glob(self._files, "/lib/ld-musl-*"))
        )
        return _MACHINES.get(machine, machine), has_musl

    def _libc(self, machine: str) -> str | None:
        folders = (f"/{_MACHINES.get(machine, machine)}-linux-gnu", "64", "")
        paths = (f"{root}{folder}/libc.so.6" for folder in folders for root in ("/lib", "/usr/lib"))
        return next((path for path in paths if is_file(self._files, path)), None)

    @cached_property
    def _glibc(self) -> int:
        """Asked for only when a wheel is not pure, as reading the library may take a pass over its layer."""
        machine, has_musl = self._system
        libc = None if has_musl else self._libc(machine)
        content = self._files.read(real_path(self._files, libc)) if libc else b""
        return max(map(int, re.findall(rb"(?:GLIBC_|release version )2\.(\d{1,3})\b", content)), default=0)

    @property
    def platforms(self) -> list[str]:
        machine, has_musl = self._system
        return linux_platforms(machine, self._glibc, has_musl)

    def fits(self, tags: frozenset[Tag]) -> bool:
        if not self.version:
            return Tag("py3", "none", "any") in tags
        version = tuple(map(int, re.findall(r"\d+", self.version)))
        platforms = ["any"] if all(tag.platform == "any" for tag in tags) else self.platforms
        abi = "cp" + self.version.replace(".", "")
        known = (
            *cpython_tags(version, [abi], platforms),
            *compatible_tags(version, abi.rstrip("t"), platforms),
        )
        return not tags.isdisjoint(known)

    def admits(self, requires_python: str) -> bool:
        try:
            return all(SpecifierSet(requires_python).contains(each) for each in self.releases)
        except InvalidSpecifier:
            return True  # as for pip

    def marker_values(self) -> list[dict[str, str]]:
        """Every value is given, so that none is taken from this machine."""
        return [
            {
                **dict.fromkeys(("python_full_version", "implementation_version"), release),
                **dict.fromkeys(("platform_release", "platform_version", "extra"), ""),
                "python_version": release.rpartition(".")[0],
                "implementation_name": "cpython",
                "platform_python_implementation": "CPython",
                "os_name": "posix",
                "sys_platform": "linux",
                "platform_system": "Linux",
                "platform_machine": self._system[0] or "x86_64",
            }
            for release in self.releases
        ]

    @property
    def python(self) -> str:
        return (
            f"Python {self.releases[0] if len(self.releases) == 1 else self.version or 'of unknown version'}"
        )

    def __str__(self) -> str:
        machine, has_musl = self._system
        libc = "musl" if has_musl else f"glibc 2.{self._glibc}" if self._glibc else "no known C library"
        return f"{self.python} on {machine or 'an unknown machine'} with {libc}"
