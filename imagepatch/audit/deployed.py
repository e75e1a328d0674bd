"""An image as a deployment file starts it: with its command, variables and mounts."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import PurePosixPath

from imagepatch.audit.served_files import ServedFiles
from imagepatch.fleet import Mount, Startup
from imagepatch.formats import START_LEAVES_FILES, AuditRow, Check, not_run
from imagepatch.image import ImageFiles
from imagepatch.python_env import Found, Launch, top_modules
from imagepatch.support import real_path

_CHOOSES_CODE = re.compile(r"PATH|HOME|PYTHON(PATH|HOME|USERBASE)")
# One of the usual tools, or a shell with more to do than start one program that it names.
_MAY_CHANGE_FILES = re.compile(
    r"(?<![\w.-])(sed|pip[\d.x]*|uvx?|\w*patch|install|cp|mv|ln|rm|rsync|tar)\s"
    r"|\s-\w*c\s(\W*\$|(?s:.*)([;&|>`]|(?<!\\)\n|\$\(\w+\s))"
)
_SCRIPT = re.compile(
    r"(?:^|\b(?:\w*sh|exec|source)\s+(?:-\w+\s+|exec\s+)*)([\w.-]*/[\w./-]+)|([\w./-]+\.sh)\b"
)
_USER_SITE = re.compile(r"^.*/\.local/lib/python[^/]+/site-packages")
# Python runs these, or searches there, though no search path of the image leads to them.
_MAY_HOLD_CODE = re.compile(r"(\.pth|customize\.py|/__pycache__|\.pyc|/\.local(/lib(/python[^/]+)?)?)/?$")


@dataclass
class DeployedFiles(ServedFiles):
    """What a mount holds is not in the files, so one that could hide a fix counts as hiding it."""

    startup: Startup

    @classmethod
    def of(cls, files: ImageFiles, startup: Startup) -> "DeployedFiles":
        launch = Launch.from_config(files.image.config)
        if startup.entrypoint is not None:
            launch = replace(launch, entrypoint=startup.entrypoint, command=())
        env = {
            name: "a value from elsewhere" if value is None else value
            for name, value in startup.env
            if value is not None or not _CHOOSES_CODE.fullmatch(name)
        }
        launch = replace(
            launch,
            command=launch.command if startup.command is None else startup.command,
            env={**launch.env, **env},
            working_dir=posixpath.join("/", startup.working_dir or launch.working_dir),
            user=startup.user or launch.user,
        )
        return cls(files, launch, files, startup)

    def mounted_over(
        self, names: Iterable[str], packages: Iterable[str], python: str | None
    ) -> Iterator[str]:
        found = (each for name in packages for each in self.environment(python).distributions(name))
        tops = [file for each in found for file in top_modules(self.files, each)]
        for name, place in self._found([*names, *tops], python):
            # A package comes before a module of the same name.
            as_package = place.path.removesuffix(".py") + "/__init__.py"
            for mount in dict.fromkeys((*self._mounts_over(place.path), *self._mounts_over(as_package))):
                yield f"the mount at {mount.target} hides {place.path}"
            for folder, mount in (*self._other_copies(place, python), *self._other_pythons(python)):
                yield f"the mount at {mount.target} may replace {place.path}, as {folder} is searched first"
            package = place.path.removesuffix("__init__.py")
            for mount in self.startup.mounts if name in tops else ():
                if real_path(self.files, mount.target).startswith(package):
                    yield f"the mount at {mount.target} hides a part of {package}"

    def _mounts_over(self, path: str) -> Iterator[Mount]:
        real = PurePosixPath(real_path(self.files, path))
        for mount in self.startup.mounts:
            if mount.target.startswith("/") and real.is_relative_to(real_path(self.files, mount.target)):
                yield mount

    def _other_copies(self, place: Found, python: str | None) -> Iterator[tuple[str, Mount]]:
        """A script's folder is searched by chance, so a mount there counts only if it can hold a package."""
        top = (place.module or "").partition(".")[0]
        user_sites = [site for each in self.startup.mounts for site in _USER_SITE.findall(each.target)]
        for importer in self.environment(python).importers if top else ():
            for folder in (*user_sites, *importer.path.entries):
                package = f"{folder}/{top}"
                if place.path.startswith(real_path(self.files, package)):
                    break
                for mount in (
                    *self._mounts_over(f"{package}/__init__.py"),
                    *self._mounts_over(f"{package}.py"),
                ):
                    if mount.may_hold_packages or folder != importer.path.head:
                        yield folder, mount

    def _other_pythons(self, python: str | None) -> Iterator[tuple[str, Mount]]:
        """The image's own PATH is left out: NVIDIA's drivers are mounted into it."""
        own = posixpath.dirname(self.environment(python).interpreter or "")
        path = (dict(self.startup.env).get("PATH") or "").split(":")
        program = next(iter((*self.launch.entrypoint, *self.launch.command)), "")
        for folder in (posixpath.dirname(program), *takewhile(lambda each: each != own, path)):
            for mount in self._mounts_over(f"{folder}/python") if folder.endswith("/bin") else ():
                if mount.may_hold_packages:
                    yield folder, mount

    def add_unseen(self, row: AuditRow) -> None:
        row.checks += self._unseen(row)
        if row.error and "the mount at " in row.error.message:
            row.error.hint = "Remove the mount, or see what it holds with --running."

    def _unseen(self, row: AuditRow) -> Iterator[Check]:
        """What only a running container could show."""
        startup = self.startup
        for script in startup.scripts:
            paths = (
                posixpath.join(self.launch.working_dir, "".join(each)) for each in _SCRIPT.findall(script)
            )
            if _MAY_CHANGE_FILES.search(script) or any(any(self._mounts_over(path)) for path in paths):
                yield not_run(START_LEAVES_FILES, script)
        if not any(recipe.outcome.has_fix for recipe in row.recipes):
            return
        for mount in startup.mounts:
            if not mount.target.startswith("/"):
                yield not_run("no mount hides a fix", f"the files do not say where {mount.target} is")
            elif mount.may_hold_packages and _MAY_HOLD_CODE.search(mount.target):
                yield not_run("no mount hides a fix", f"the files do not say what {mount.target} holds")
        unknown = [name for name, value in startup.env if value is None and _CHOOSES_CODE.fullmatch(name)]
        if sources := [*unknown, *startup.unread_env]:
            yield not_run("no variable undoes a fix", f"the files do not give {', '.join(sources)}")
