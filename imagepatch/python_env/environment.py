"""Which copy of a file serves: the one that the image's own Python would import."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

from packaging.utils import canonicalize_name

from imagepatch.python_env.entrypoint.accounts import Account, account_of
from imagepatch.python_env.entrypoint.process import Doubts
from imagepatch.python_env.entrypoint.python_starts import Start, server_starts
from imagepatch.python_env.entrypoint.shell_words import UNKNOWN
from imagepatch.python_env.imports.import_path import ImportPath
from imagepatch.python_env.imports.importer import Importer, Resolution, module_name
from imagepatch.python_env.imports.installation import Installation, installations_of
from imagepatch.python_env.launch import Launch
from imagepatch.python_env.lookup import (
    SITE_FOLDER_NAMES,
    entry_at,
    is_file,
    is_folder,
    is_free,
    resolved,
    site_folders,
)
from imagepatch.python_env.metadata.distributions import (
    Distribution,
    installed,
    metadata_in,
    top_modules,
)
from imagepatch.python_env.metadata.wheel_record import WheelRecord
from imagepatch.python_env.other_locations import moved_to, other_copies
from imagepatch.support import Files, parents, real_path


@dataclass(frozen=True)
class Found:
    path: str
    module: str | None = None
    distribution: Distribution | None = None
    imported_as: str | None = None
    """The path as the interpreter spells it, where links make that differ. Its bytecode lies there."""
    shadowed_by: str | None = None
    """For an absolute path: what the interpreter imports in its place."""
    import_name: str | None = None
    """With `shadowed_by`: the path as `import` sees it."""


@dataclass(frozen=True)
class Missing:
    reason: str
    candidates: list[str] = field(default_factory=list)
    """Where it may have moved."""
    new_path: str | None = None
    """Where a new file of this name would go; None when one could not be imported."""
    instead: str | None = None
    """The real path of a file that the same import finds, such as a package or a compiled module."""


@dataclass(frozen=True)
class Ambiguous:
    copies: list[str]
    reason: str


def _holds(start: Start, copies: list[str]) -> bool:
    return any(copy.startswith(f"{start.head}/") for copy in copies)


class Environment:
    """Works lazily and remembers listings, so make a new one after files are added or deleted."""

    def __init__(self, files: Files, launch: Launch, python: str | None = None) -> None:
        self.files = files
        self.launch = launch
        self._python = python if launch.has_programs else None
        self._doubts = Doubts()
        self._metadata = cache(partial(metadata_in, files))

    @cached_property
    def _account(self) -> Account:
        return account_of(self.files, self.launch.user)

    @cached_property
    def starts(self) -> list[Start]:
        return server_starts(self.files, self.launch, self._account, self._python, self._doubts)

    @cached_property
    def importers(self) -> list[Importer]:
        """One for each way that the server may start. Without an interpreter, one for each site folder."""
        places: list[tuple[Start, Installation | str | None]] = [
            (start, installation)
            for start in self.starts
            if start.interpreter
            for installation in installations_of(self.files, start.interpreter, start.variable("PYTHONHOME"))
        ]
        if not places:
            sites: list[str | None] = [site for site in site_folders(self.files) if "/pkgs/" not in site]
            places = [(start, site) for start in self.starts for site in sites or [None]]
        paths = (ImportPath(self.files, start, self._account, where) for start, where in places)
        return [Importer(self.files, path) for path in paths]

    @property
    def import_folders(self) -> list[str]:
        """Those on any importer's path, by real path."""
        entries = (entry for importer in self.importers for entry in importer.path.entries)
        return list(
            dict.fromkeys(real_path(self.files, each) for each in entries if is_folder(self.files, each))
        )

    @property
    def interpreter(self) -> str | None:
        """The path to execute in the container."""
        return self.starts[0].interpreter

    @property
    def serving_launch(self) -> Launch:
        """The launch once its wrappers are seen through: Python's own command line, if there is one."""
        process = self.starts[0].process
        env = {name: value for name, value in process.env.items() if UNKNOWN not in value}
        working_dir = env.pop("PWD", self.launch.working_dir)
        words = tuple(word.replace(UNKNOWN, "?") for word in process.words)
        return Launch(env, words, (), working_dir, self.launch.user)

    def locate(self, file: str) -> Found | Missing | Ambiguous:
        if "\0" in file or (not file.startswith("/") and ".." in file.split("/")):
            return Missing(f"`{file}` is neither a path as `import` sees it nor an absolute path")
        if file.startswith("/"):
            return self._locate_absolute(file)
        file = posixpath.normpath(file)
        answers = self._answers(file)
        spelled = {real_path(self.files, path): path for answer in answers for path in answer.paths}
        if not spelled:
            return self._missing(file, answers)
        if ambiguous := self._ambiguity(file, answers, list(spelled)):
            return ambiguous
        ((path, spelling),) = spelled.items()
        if self.is_loose(file):
            # From a checkout's top, `python/sglang/x.py` leads to a file that is imported as `sglang/x.py`.
            place = self._locate_absolute(spelling)
            if isinstance(place, Found) and place.shadowed_by:
                reason = f"it is found from the working directory, but {place.import_name} is another copy"
                return Ambiguous(sorted((path, place.shadowed_by)), reason)
            if isinstance(place, Found) and place.module:
                return place
        return Found(
            path, module_name(file), self._owner(file, spelling), spelling if spelling != path else None
        )

    def rivals(self, file: str) -> list[str]:
        """For an absolute path that is one of several copies which may serve: the others."""
        path = real_path(self.files, file)
        places = map(self.locate, self._import_names(path)) if file.startswith("/") else ()
        copies = next((one.copies for one in places if isinstance(one, Ambiguous) and path in one.copies), [])
        return [copy for copy in copies if copy != path]

    def likelier_rivals(self, file: str) -> list[str]:
        """Those of the `rivals` that the start command points to, or else that Python imports by default."""
        place, rivals = self.locate(file), self.rivals(file)
        if not isinstance(place, Found):
            return []
        launched = [start for start in self.starts if start.launcher]
        pointed = [copy for copy in (place.path, *rivals) if any(_holds(one, [copy]) for one in launched)]
        likeliest = pointed or [real_path(self.files, place.shadowed_by or place.path)]
        return [copy for copy in rivals if copy in likeliest]

    def is_loose(self, file: str) -> bool:
        """Whether a relative path starts with neither package nor module, in the working directory alone."""
        top = file.partition("/")[0]
        holders = {
            entry == importer.path.head and not is_file(self.files, f"{entry}/{top}/__init__.py")
            for importer in self.importers
            for entry in importer.path.entries
            if top and not top.endswith(".py") and entry_at(self.files, f"{entry}/{top}")
        }
        return holders == {True} and not any(
            answer.package and answer.package.origin for answer in self._answers(file)
        )

    def has_package(self, name: str) -> bool:
        return any(importer.find_file(f"{name}/__init__.py").package for importer in self.importers)

    def _answers(self, file: str) -> list[Resolution]:
        answers = [importer.find_file(file) for importer in self.importers]
        # No server starts where a bare folder hides its package, as a checkout does from its parent.
        if any(answer.package and answer.package.origin for answer in answers) and self._has_interpreter:
            return [answer for answer in answers if not answer.package or answer.package.origin]
        return answers

    @property
    def _has_interpreter(self) -> bool:
        return self.importers[0].path.installation is not None

    def _ambiguity(self, file: str, answers: list[Resolution], copies: list[str]) -> Ambiguous | None:
        for answer in answers:
            if answer.instead:
                copies.append(answer.instead)
            elif not answer.paths and answer.package and answer.package.origin and self._has_interpreter:
                copies.append(answer.package.folders[0])
        if len(set(copies)) > 1:
            if not self._has_interpreter:
                reason = "no interpreter could be made out, and the image has several copies"
            elif guess := next((one for one in self.starts if one.launcher and _holds(one, copies)), None):
                reason = f"`{guess.launcher}` may put {guess.head} first on the import path"
            elif len(self.importers) > 1:
                reason = "which copy is imported depends on how the server is started"
            else:
                reason = "several folders of one namespace package hold it"
            return Ambiguous(sorted(set(copies)), reason)
        path_doubts = [doubt for importer in self.importers for doubt in importer.path.doubts]
        if doubts := self._doubts.interpreter + self._doubts.import_path + path_doubts:
            for copy, in_site in other_copies(self.files, file).items():
                if copy not in copies and (self._doubts.interpreter or not in_site):
                    copies.append(copy)
        return Ambiguous(sorted(copies), doubts[0]) if len(set(copies)) > 1 else None

    def _missing(self, file: str, answers: list[Resolution]) -> Missing:
        if instead := next((answer.instead for answer in answers if answer.instead), None):
            reason = f"Python imports {instead} in place of {file}"
            if not is_file(self.files, instead):
                return Missing(reason)
            return Missing(reason, [instead], instead=resolved(self.files, instead))
        top = file.partition("/")[0]
        holding = [answer for answer in answers if answer.package]
        new_paths = {
            resolved(self.files, answer.new_path) for answer in holding or answers if answer.new_path
        }
        new_path = new_paths.pop() if len(new_paths) == 1 else None
        if new_path and not is_free(self.files, new_path):
            return Missing(f"{new_path} is not a regular file")
        homes = {folder for answer in holding if answer.package for folder in answer.package.folders}
        if folders := sorted(folder for folder in homes if UNKNOWN not in folder):
            return Missing(
                f"{file} is not in {' or '.join(folders)}", moved_to(self.files, file, folders), new_path
            )
        where = f"the import path of {self.interpreter}" if self._has_interpreter else "any site-packages"
        copies = sorted(other_copies(self.files, file))
        if "/" in file and (copies or other_copies(self.files, f"{top}/__init__.py")):
            reason = f"`{top}` is in the image but not in {where}. If another one serves, set `python`"
            return Missing(reason, copies)
        return Missing(f"`{top}` is not in {where}", copies, new_path)

    def _locate_absolute(self, file: str) -> Found | Missing:
        path = real_path(self.files, file)
        if not is_file(self.files, path):
            if not is_free(self.files, path):
                return Missing(f"{file} is not a regular file")
            folder = posixpath.dirname(path)
            is_package = is_file(self.files, f"{folder}/__init__.py")
            return Missing(f"{file} does not exist", moved_to(self.files, file, [folder] * is_package), path)
        spelling = posixpath.normpath(file)
        imported_as = spelling if spelling != path and resolved(self.files, spelling) == path else None
        for name in (*self._import_names(path), *self._import_names(spelling)):
            answer = self.importers[0].find_file(name)
            if own := next((one for one in answer.paths if resolved(self.files, one) == path), None):
                return Found(
                    path, module_name(name), self._owner(name, own), own if own != path else imported_as
                )
            if answer.origin and (answer.package or posixpath.dirname(path).endswith(SITE_FOLDER_NAMES)):
                return Found(
                    path, None, self._owner(name, path, beside_only=True), imported_as, answer.origin, name
                )
        return Found(path, imported_as=imported_as)

    def _import_names(self, path: str) -> Iterator[str]:
        """The relative paths that a file could be imported by, shortest first."""
        for root in (*parents(path), ""):
            if not is_file(self.files, f"{root}/__init__.py"):
                yield path.removeprefix(f"{root}/")
                if root.endswith(SITE_FOLDER_NAMES):
                    return

    def distributions(self, name: str) -> list[Distribution]:
        """Each version of it that may serve: several where the start-up leaves that open."""
        found = {}
        for importer in self.importers:
            for folder in importer.path.entries:
                if here := installed(self.files, self._metadata(folder).get(canonicalize_name(name), [])):
                    for distribution in here:
                        distribution = replace(distribution, shadowed_by=self._shadow(importer, distribution))
                        found[distribution.version, distribution.shadowed_by] = distribution
                    break
        if self._doubts.interpreter:
            for folder in site_folders(self.files):
                for distribution in installed(
                    self.files, self._metadata(folder).get(canonicalize_name(name), [])
                ):
                    found.setdefault((distribution.version, None), distribution)
        return list(found.values())

    def _shadow(self, importer: Importer, distribution: Distribution) -> str | None:
        for file in top_modules(self.files, distribution):
            own = resolved(self.files, f"{posixpath.dirname(distribution.path)}/{file}")
            origin = importer.find_file(file).origin
            if origin.endswith(".py") and resolved(self.files, origin) != own:
                return origin.removesuffix("/__init__.py")
        return None

    def _owner(self, file: str, spelling: str, beside_only: bool = False) -> Distribution | None:
        """The distribution of the same name beside the file, or whose RECORD lists it, or an editable one."""
        name = canonicalize_name(file.partition("/")[0].removesuffix(".py"))
        path = real_path(self.files, spelling)
        folder = spelling.removesuffix(f"/{file}")
        metadata = self._metadata(folder)
        listing = (
            paths
            for paths in metadata.values()
            if any(WheelRecord(self.files, one).lists(path) for one in paths)
        )
        found = installed(self.files, metadata.get(name) or next(listing, []))
        if not (found or beside_only or folder.endswith(SITE_FOLDER_NAMES)):
            found = [one for one in self.distributions(name) if not one.shadowed_by]
        return found[0] if len(found) == 1 else None
