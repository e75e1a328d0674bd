"""An image's installed files, held against the lists that their installers left."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec import UNSET

from imagepatch.audit.installed.history import History, digest_behind, is_cheap_to_read
from imagepatch.formats import ChangedFile, Difference, ExplainedFile, Uncovered
from imagepatch.image import ImageFiles
from imagepatch.python_env import (
    Environment,
    Package,
    is_bytecode,
    is_launcher,
    take_inventory,
    wheel_list,
    without_shebang,
)
from imagepatch.support import read_if_file


class Claim(NamedTuple):
    package: Package
    hashes: set[str | None]
    """As listed now and as first installed. None stands for no row, and empty text for a row with no hash."""


class Survey:
    def __init__(self, files: ImageFiles, environment: Environment, history: History) -> None:
        self.files, self.environment, self.history = files, environment, history
        self.packages = take_inventory(environment)
        self.claims: dict[str, list[Claim]] = defaultdict(list)
        self.changed: dict[str, ChangedFile] = {}
        self.hashed = 0
        self._unhashed: dict[Package, list[str]] = defaultdict(list)
        self._moved_scripts: list[str] = []
        for package in self.packages:
            now, first = package.listed.hashes, self._as_installed(package)
            for path in now | first:
                if not (is_bytecode(files, path) or path == f"{package.metadata}/RECORD"):
                    self.claims[path].append(
                        Claim(package, {now.get(path, first.get(path)), first.get(path)})
                    )
        for path, claims in self.claims.items():
            self._check_listed(path, claims)
        for package in (package for package in self.packages if package.listed.hashes):
            for path in package.unlisted:
                if path not in self.claims and not history.explains(path, None):
                    self._note(path, "added", package, f"{package.listed.source} does not have it")
        for path in history.recorded:
            self._check_patched(path)

    def _as_installed(self, package: Package) -> dict[str, str]:
        """A later layer may have rewritten or removed RECORD. The layer that installed it has the first."""
        record, *others = (f"{package.metadata}/{name}" for name in ("RECORD", "METADATA", "WHEEL"))
        is_plain = package.listed.source == "RECORD" and not self.history.accounts_for(package)
        if is_plain and self.files.stat(others[0]):
            layer = min(self.files.layer_of(path) for path in others if self.files.stat(path))
            if not self.files.stat(record) or layer < self.files.layer_of(record):
                first = wheel_list(self.files.first_layers(layer + 1), package.metadata)
                return first.hashes or package.listed.hashes
        return package.listed.hashes

    def _note(self, path: str, change: Difference, package: Package | None, detail: str) -> None:
        self.changed[path] = ChangedFile(path, change, str(package or ""), detail)

    def _check_listed(self, path: str, claims: list[Claim]) -> None:
        """Of two packages that share a file, the one installed last wrote it, so either may have it right."""
        files, (package, hashes) = self.files, claims[0]
        is_there = bool(files.stat(path))
        checkable = {
            wanted
            for claim in claims
            for wanted in claim.hashes
            if wanted and (wanted.startswith("sha256:") or not is_there or is_cheap_to_read(files, path))
        }
        self.hashed += bool(checkable)
        if any(
            all(self._has_been(path, claim.package, wanted) for wanted in claim.hashes if wanted in checkable)
            and claim.hashes & checkable
            and (None not in claim.hashes or not is_there or self.history.explains(path, None))
            for claim in claims
        ):
            return
        if not is_there:
            if checkable or not (path.endswith(".pyc") or self.history.steps(path)):
                self._note(path, "missing", package, f"{package.listed.source} has it")
        elif not checkable or any(claim.hashes == {""} for claim in claims):
            if not self._has_been(path, package, ""):
                self._unhashed[package].append(path)
        elif self._may_be_moved(path, package):
            self._moved_scripts.append(path)
        elif len(hashes) > 1 and self._has_been(path, package, package.listed.hashes.get(path) or ""):
            change: Difference = "added" if None in hashes else "changed"
            self._note(path, change, package, "a later layer rewrote RECORD to fit it")
        else:
            self._note(path, "changed", package, f"{package.listed.source} has another hash")

    def _has_been(self, path: str, package: Package, wanted: str) -> bool:
        return (
            (wanted.startswith("sha256:") and digest_behind(self.files, path) == wanted)
            or self.history.explains(path, wanted)
            or any(package.accepts(self.files, path, each, wanted) for each in self.history.contents(path))
        )

    def _move_of(self, path: str, package: Package) -> tuple[bytes, int] | None:
        """A script's shebang, and how many bytes it has more than RECORD says."""
        content = is_cheap_to_read(self.files, path) and read_if_file(self.files, path)
        size = package.listed.sizes.get(path, "")
        if not (content and size.isdecimal()) or (body := without_shebang(content)) is None:
            return None
        return content.removesuffix(body), len(content) - int(size[:20])

    @cached_property
    def _known_moves(self) -> set[tuple[bytes, int] | None]:
        """A launcher's text is known, so it shows what rewriting the shebang did to each script beside it."""
        return {
            move
            for package in self.packages
            for path, wanted in package.listed.hashes.items()
            if "/bin/" in path
            and (move := self._move_of(path, package))
            and digest_behind(self.files, path) != wanted
            and is_launcher(self.files, package.metadata, path, read_if_file(self.files, path) or b"")
        }

    def _may_be_moved(self, path: str, package: Package) -> bool:
        return not path.startswith(f"{package.site}/") and self._move_of(path, package) in self._known_moves

    def _check_patched(self, path: str) -> None:
        """The record also speaks for files that no list covers, and for rows that a build rewrote."""
        steps, recorded = self.history.steps(path), self.history.recorded[path]
        claims = self.claims.get(path, [])
        package = claims[0].package if claims else None
        change: Difference = "changed" if self.files.stat(path) else "missing"
        for recipe, file in steps:
            if file.differed_from not in (UNSET, steps[0][1].after):
                self._note(path, change, package, f"it already differed when {recipe.name} patched it")
        if len(steps) < len(recorded):
            recipe = recorded[-len(steps) - 1][0]
            # Another version, or a reinstall that was patched again, is as its own RECORD says.
            is_anew = package and (steps or recipe.packages.get(package.name) != package.version)
            if path in self.changed or not is_anew:
                self._note(path, change, package, f"it was changed after {recipe.name} patched it")

    def explained(self) -> Iterator[ExplainedFile]:
        """A package that was installed or removed whole is given by its dist-info."""
        intact = {package.metadata for package in self.packages if self.history.accounts_for(package)}
        for metadata, names in sorted(self.history.installs.items()):
            if metadata in intact or not self.files.stat(metadata):
                yield ExplainedFile(metadata, names)
        for path in sorted(self.history.recorded.keys() - self.changed.keys()):
            if steps := self.history.steps(path):
                yield ExplainedFile(path, list(dict.fromkeys(recipe.name for recipe, _ in reversed(steps))))

    def uncovered(self, compared: set[Package]) -> Iterator[Uncovered]:
        for package in (package for package in self.packages if package not in compared):
            name = str(package)
            loose = [path for path in package.unlisted if not self.history.explains(path, None)]
            if package.project:
                yield Uncovered("editable", name, "RECORD does not have its sources", [package.project])
            elif package.name and not package.listed.hashes:
                yield Uncovered("no-record", name, "it has no RECORD", [package.metadata])
            elif loose and not package.listed.hashes:
                yield Uncovered("loose", name, "no package lists these", loose)
            if unhashed := self._unhashed.get(package):
                yield Uncovered("no-hash", name, f"{package.listed.source} has no usable hash", unhashed)
        if self._moved_scripts:
            detail = "the shebang was rewritten, so only the size was checked"
            yield Uncovered("shebang", "", detail, self._moved_scripts)
        known = {package.site for package in self.packages if package.name}
        projects = tuple(f"{package.project}/" for package in self.packages if package.project)
        if others := [
            folder
            for folder in self.environment.import_folders
            if folder not in known
            and not f"{folder}/".startswith(projects)
            and not folder.endswith("-packages")
            and not self.files.stat(f"{folder}/os.py")
            and any(
                name.endswith(".py") or self.files.stat(f"{folder.rstrip('/')}/{name}/__init__.py")
                for name in self.files.list(folder)
            )
        ]:
            yield Uncovered("import-path", "", "Python imports from here, and no package covers it", others)
