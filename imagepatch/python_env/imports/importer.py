"""Python's import system, asked about files."""

import io
import posixpath
import re
import zipfile
from dataclasses import dataclass
from typing import NamedTuple

from imagepatch.python_env.entrypoint.shell_words import UNKNOWN
from imagepatch.python_env.imports.import_path import ImportPath
from imagepatch.python_env.lookup import entry_at, is_file, is_folder, names_in, text_of
from imagepatch.support import MAX_FILE_BYTES, Files, ImpliedFolders, Kind, real_path

# Since 3.11 these are compiled into the interpreter, which never reads their source.
FROZEN = re.compile(
    r"abc|codecs|io|os|site|stat|_collections_abc|_sitebuiltins|genericpath|ntpath|posixpath|runpy|zipimport"
    r"|importlib\.(util|machinery|_bootstrap|_bootstrap_external)"
)
EXTENDS_PATH = re.compile(r"extend_path|declare_namespace")


class Module(NamedTuple):
    origin: str | None
    """None for a namespace package."""
    folders: list[str]
    """Its `__path__`; empty for a plain module."""


@dataclass(frozen=True)
class Resolution:
    """What one interpreter makes of a relative path. Paths are spelled as it would, links and all."""

    paths: tuple[str, ...] = ()
    """Several only for a data file in several portions of a namespace package."""
    instead: str | None = None
    """What is imported under that name, when it is not that file."""
    package: Module | None = None
    """The top-level package."""
    new_path: str | None = None

    @property
    def origin(self) -> str:
        """What is imported under that name; empty when nothing is."""
        return self.instead or next(iter(self.paths), "")


def module_name(file: str) -> str | None:
    """The name that imports a relative path, if there is one."""
    stem = file.removesuffix(".py").removesuffix("/__init__")
    return stem.replace("/", ".") if file.endswith(".py") and "." not in stem and stem != "__init__" else None


class Importer:
    def __init__(self, files: Files, path: ImportPath) -> None:
        self._files = files
        self._archives: dict[str, ImpliedFolders] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self.path = path
        version = path.installation.version.replace(".", "") if path.installation else r"\w+"
        self._extension = re.compile(rf"\.(cpython-{version}[dm]?-[^.]+\.|abi3\.)?so")

    def find_file(self, file: str) -> Resolution:
        name = module_name(file)
        parts = name.split(".") if name else file.split("/")
        package, folders = None, self.path.entries
        for depth, part in enumerate(parts, 1):
            is_last = depth == len(parts)
            dotted = ".".join(parts[:depth])
            module = None if "." in part or (is_last and not name) else self._find(dotted, folders)
            package = package or (module if module and module.folders and "/" in file else None)
            if name and module and module.origin and (is_last or not module.folders):
                return self._answer(file, name, module.origin, package, is_last)
            if not module or not module.folders:
                break
            if not is_last or file.endswith("/__init__.py"):
                folders = self._extended(module, folders, file.split("/")[depth - 1 :])
            if is_last and file.endswith("/__init__.py"):
                depth += 1
        rest = "/".join(file.split("/")[depth - 1 :])
        paths = [posixpath.join(folder, rest) for folder in folders]
        present = [] if name else [path for path in paths if is_file(self._files, path)]
        return Resolution(tuple(present), None, package, self._new_path(file, package, folders, rest))

    def folders_of(self, package: str) -> list[str]:
        """Where the files of a package, given as a path, may lie. `find_file` says which of them serve."""
        module = None if "." in package else self._find(package.replace("/", "."), self.path.entries)
        extends = module and module.origin and EXTENDS_PATH.search(text_of(self._files, module.origin))
        if "." in package or extends:
            return [*(module.folders if module else ()), *(f"{x}/{package}" for x in self.path.entries)]
        return module.folders if module else []

    def _new_path(self, file: str, package: Module | None, folders: list[str], rest: str) -> str | None:
        """A bare folder that happens to lie in the working directory is no home for a new file."""
        homes = [folder for folder in folders if UNKNOWN not in folder] if package else []
        if package and not package.origin:
            beside_head = posixpath.join(self.path.head or UNKNOWN, file.partition("/")[0], "")
            homes = [folder for folder in homes if not f"{folder}/".startswith(beside_head)]
        if homes:
            return None if self._archive_of(homes[0]) else posixpath.join(homes[0], rest)
        return self.path.install_folder and posixpath.join(self.path.install_folder, file)

    def _answer(self, file: str, name: str, origin: str, package: Module | None, is_last: bool) -> Resolution:
        installation = self.path.installation
        if installation and installation.at_least(3, 11) and FROZEN.fullmatch(name):
            return Resolution(instead=f"the copy of `{name}` that is compiled into the interpreter")
        same_kind = origin.endswith("/__init__.py") == file.endswith("/__init__.py")
        if is_last and same_kind and origin.endswith(".py") and not self._archive_of(origin):
            return Resolution((origin,), package=package)
        return Resolution(instead=origin, package=package)

    def _find(self, name: str, folders: list[str]) -> Module | None:
        early = [redirects for redirects in self.path.redirects if redirects.comes_first]
        for redirects in reversed(early):
            if name in redirects.targets:
                return self._at(redirects.targets[name])
        parent, _, last = name.rpartition(".")
        portions: list[str] = []
        for folder in folders:
            module = self._in_folder(folder, last)
            if module and module.origin:
                return module
            portions += module.folders if module else []
        is_namespace = bool(portions)
        for redirects in self.path.redirects:
            if name in redirects.namespaces or any(key.startswith(f"{name}.") for key in redirects.targets):
                is_namespace |= name not in redirects.targets or name in redirects.namespaces
            if name in redirects.namespaces:
                target = redirects.targets.get(name)
                portions += redirects.namespaces[name] or ([target] if target else [])
        if is_namespace:
            # A virtual namespace has no folder; this one is never there, and keeps it a package.
            return Module(None, portions or [f"/{UNKNOWN}/{name}"])
        for redirects in self.path.redirects:
            if name in redirects.targets and (module := self._at(redirects.targets[name])):
                return module
            if parent in redirects.targets and (module := self._in_folder(redirects.targets[parent], last)):
                return module
        return None

    def _at(self, target: str) -> Module | None:
        folder, name = posixpath.split(target)
        if is_file(self._files, target):
            return Module(target, [folder] if name.startswith("__init__.") else [])
        return self._in_folder(folder, name)

    def _extended(self, package: Module, parent_folders: list[str], rest: list[str]) -> list[str]:
        """With the folders that a pkgutil-style `__init__` adds. That is read only when it matters."""
        if package.origin is None or is_file(self._files, "/".join([package.folders[0], *rest[1:]])):
            return package.folders
        others = [
            f"{folder}/{rest[0]}"
            for folder in parent_folders
            if is_file(self._files, "/".join([folder, *rest]))
        ]
        if others and EXTENDS_PATH.search(text_of(self._files, package.origin)):
            return package.folders + others
        return package.folders

    def _in_folder(self, folder: str, name: str) -> Module | None:
        """A package wins over a module, and a bare folder counts last."""
        path = posixpath.join(folder, name)
        has_folder = name in self._names(folder) and (is_folder(self._files, path) or bool(self._names(path)))
        if has_folder and (origin := self._module_file(path, "__init__")):
            return Module(origin, [path])
        if origin := self._module_file(folder, name):
            return Module(origin, [])
        return Module(None, [path]) if has_folder else None

    def _module_file(self, folder: str, stem: str) -> str | None:
        """An extension wins over source, and source over bytecode beside it."""
        names = self._names(folder)
        compiled = [
            name for name in names if name.startswith(stem) and self._extension.fullmatch(name, len(stem))
        ]
        for name in (*sorted(compiled), f"{stem}.py", f"{stem}.pyc"):
            path = posixpath.join(folder, name)
            if name in names and (is_file(self._files, path) or self._archive_of(path)):
                return path
        return None

    def _names(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            if is_file(self._files, folder) and folder in self.path.entries:
                self._archives[folder] = self._read_archive(folder)
            archive = self._archive_of(folder)
            inside = folder.removeprefix(archive or "") or "/"
            names = self._archives[archive].list(inside) if archive else names_in(self._files, folder)
            self._listings[folder] = frozenset(names)
        return self._listings[folder]

    def _archive_of(self, path: str) -> str | None:
        return next((archive for archive in self._archives if f"{path}/".startswith(f"{archive}/")), None)

    def _read_archive(self, path: str) -> ImpliedFolders:
        entry = entry_at(self._files, path)
        if entry and entry.kind is Kind.FILE and entry.size > MAX_FILE_BYTES:
            # Too large to look into, so it is taken to hold the package that it is named after.
            return ImpliedFolders([f"/{re.split(r'[-.]', posixpath.basename(path))[0]}/__init__.py"])
        try:
            with zipfile.ZipFile(io.BytesIO(self._files.read(real_path(self._files, path)))) as archive:
                return ImpliedFolders("/" + name.strip("/") for name in archive.namelist())
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            return ImpliedFolders([])
