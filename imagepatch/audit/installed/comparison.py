"""An image's packages, held against clean copies in another image or in wheels."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

from imagepatch.audit.installed.history import digest_behind, is_cheap_to_read
from imagepatch.audit.installed.survey import Survey
from imagepatch.errors import UsageError
from imagepatch.formats import ChangedFile, Difference, Uncovered
from imagepatch.python_env import (
    Environment,
    Found,
    Package,
    files_under,
    is_bytecode,
    is_launcher,
    take_inventory,
    without_shebang,
)
from imagepatch.rewrite import unified_diff
from imagepatch.support import Files, Kind, read_if_file

_INSTALLERS_FILES = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json", "uv_build.json")


class Pair(NamedTuple):
    """A file that differs, by its path in the image and in the clean copy."""

    path: str
    clean_path: str
    name: str
    """From the folder that its package is imported from."""


class Comparison:
    """Making one adds its findings and the diffs to the survey."""

    def __init__(self, survey: Survey, clean: Environment) -> None:
        self._survey, self._clean = survey, clean
        self._is_wheels = not clean.launch.has_programs
        self.pairs: list[Pair] = []
        self.compared: set[Package] = set()
        """Those of which no file was left out."""
        self.not_compared: list[Uncovered] = []
        theirs = take_inventory(clean)
        used = set()
        for package in survey.packages:
            if twin := self._twin(package, [each for each in theirs if each.name == package.name]):
                used.add(twin.name)
                self._compare(package, twin)
        unused = [each for each in theirs if each.name and each.name not in used]
        if not any(used) or (unused and self._is_wheels):
            raise self._wrong_location(unused)
        ours = {package.name for package in survey.packages}
        for each in (each for each in unused if each.name not in ours):
            self._skip(each, "only the clean image has it")

    def left_out(self) -> Iterator[str]:
        """What may be a part of someone's fix, and is in no pair."""
        survey, clean = self._survey, self._clean
        yield from (f"Not compared in full: {each.package}: {each.detail}" for each in self.not_compared)
        known = {*survey.changed, *(each.path for each in survey.explained())}
        for path in sorted(known - {pair.path for pair in self.pairs}):
            if self._is_wheels or digest_behind(survey.files, path) != digest_behind(clean.files, path):
                yield f"Left out, as --against does not cover it: {path}"
        if self._is_wheels:
            return
        for each in (each for each in survey.uncovered(self.compared) if each.kind == "import-path"):
            yield f"Not compared, though Python imports from there: {', '.join(each.paths)}"
        # A value may be a secret.
        if variables := dict(survey.environment.launch.env.items() ^ clean.launch.env.items()):
            yield f"Left out, as they are variables: {', '.join(sorted(variables))}"

    def _wrong_location(self, unused: list[Package]) -> UsageError:
        names = {each.name for each in unused}
        found = sorted({str(each) for each in self._survey.packages if each.name in names})
        return UsageError(
            f"the image does not have {', '.join(map(str, unused[:5])) or 'any package of --against'}",
            f"Give --against the versions that it has{': ' if found else ''}{', '.join(found[:5])}.",
        )

    def _skip(self, package: Package, reason: str) -> None:
        self.not_compared.append(Uncovered("not-compared", str(package), reason, []))

    def _twin(self, package: Package, namesakes: list[Package]) -> Package | None:
        if not package.name:
            beside = (each for each in namesakes if each.site == package.site and not each.listed.hashes)
            ours = self._survey.environment
            is_searched = package.site in ours.import_folders and ours.interpreter == self._clean.interpreter
            is_new = not self._is_wheels and (is_searched or self._clean.files.list(package.site))
            return None if package.listed.hashes else next(beside, Package(package.site) if is_new else None)
        # A local label, such as `+cu128`, names a build of the same release.
        release = package.version.partition("+")[0]
        same = [each for each in namesakes if each.version.partition("+")[0] == release]
        if not same and (namesakes or not self._is_wheels):
            self._skip(package, f"--against has {namesakes[0].version if namesakes else 'no such package'}")
        return min(same, key=lambda each: each.site != package.site, default=None)

    def _compare(self, package: Package, twin: Package) -> None:
        files, clean = self._survey.files, self._clean.files
        root, names = _tree(self._survey.environment, package, twin)
        clean_root, clean_names = _tree(self._clean, twin, package)
        if root is None or clean_root is None:
            self._skip(package, "Python does not import the sources of its editable install")
            return
        is_same_build = bool(package.project) == bool(twin.project) and (
            read_if_file(files, f"{package.metadata}/WHEEL") == read_if_file(clean, f"{twin.metadata}/WHEEL")
        )
        if is_same_build:
            self.compared.add(package)
        else:
            self._skip(
                package, "--against has another build, so only its .py files and shared text were compared"
            )
        for name in sorted(names | clean_names):
            pair = Pair(
                posixpath.normpath(f"{root}/{name}"), posixpath.normpath(f"{clean_root}/{name}"), name
            )
            top, _, rest = name.partition("/")
            if top.endswith(("-info", ".data")) and (
                rest in _INSTALLERS_FILES or not is_same_build or top.endswith(".data")
            ):
                continue
            is_text = is_cheap_to_read(files, pair.path) and is_cheap_to_read(clean, pair.clean_path)
            if top == ".." and (root != clean_root or (is_text and self._is_same_script(package, pair))):
                continue
            if is_same_build or is_text or name.endswith(".py"):
                self._compare_file(package, pair)

    def _is_same_script(self, package: Package, pair: Pair) -> bool:
        files = self._survey.files
        content, clean = (
            read_if_file(files, pair.path) or b"",
            read_if_file(self._clean.files, pair.clean_path) or b"",
        )
        is_same = (without_shebang(content) or content) == (without_shebang(clean) or clean)
        return pair.path not in self._survey.changed and (
            is_same or is_launcher(files, package.metadata, pair.path, content)
        )

    def _compare_file(self, package: Package, pair: Pair) -> None:
        survey, path = self._survey, pair.path
        digest, clean = digest_behind(survey.files, path), digest_behind(self._clean.files, pair.clean_path)
        known = survey.changed.get(path)
        if digest == clean:
            if known and self._is_wheels:
                del survey.changed[path]  # The wheel's own RECORD is wrong.
            elif known:
                known.detail += ", and --against has the same"
            self._compare_mode(package, pair)
            return
        is_shared = len(survey.claims.get(path, ())) > 1 and not known and not survey.history.steps(path)
        if is_shared and (self._is_wheels or not self._clean.files.stat(pair.clean_path)):
            return
        self.pairs.append(pair)
        if known or not (survey.history.explains(path, clean) or survey.history.accounts_for(package)):
            change: Difference = "missing" if digest is None else "added" if clean is None else "changed"
            detail = known.detail if known else "--against shows it, and RECORD does not"
            survey.changed[path] = ChangedFile(path, change, str(package), detail, self._diff(pair))

    def _compare_mode(self, package: Package, pair: Pair) -> None:
        """Only whether it is executable: the other bits depend on the umask. Installers mark scripts so."""
        survey = self._survey
        ours, clean = survey.files.stat(pair.path), self._clean.files.stat(pair.clean_path)
        if not (ours and clean and ours.kind is clean.kind is Kind.FILE and (ours.mode ^ clean.mode) & 0o100):
            return
        if self._is_wheels and (package not in self.compared or pair.name.startswith("..")):
            return
        self.pairs.append(pair)
        mode = f"{ours.mode & 0o777:04o}"
        if survey.history.modes.get(pair.path) != mode and not survey.history.accounts_for(package):
            detail = f"its mode is {mode}, and --against has {clean.mode & 0o777:04o}"
            survey.changed.setdefault(pair.path, ChangedFile(pair.path, "changed", str(package), detail))

    def _diff(self, pair: Pair) -> str:
        def shown(files: Files, path: str) -> bytes | None:
            digest = digest_behind(files, path)
            if digest and not is_cheap_to_read(files, path):
                return b"\0" + digest.encode()  # A diff says of a binary only that it differs.
            return read_if_file(files, path) if digest else None

        return unified_diff(
            shown(self._clean.files, pair.clean_path), shown(self._survey.files, pair.path), pair.path
        )


def _tree(environment: Environment, package: Package, other: Package) -> tuple[str | None, set[str]]:
    """The folder that holds a package's code, and its files' names from there."""
    files = environment.files
    paths = [*package.listed.hashes, *package.unlisted]
    root: str | None = package.site
    if package.project and other.project:
        root = package.project
        paths = [path for path in files_under(files, root) if "/.git/" not in path]
    elif package.project:
        modules = sorted(_names(other.site, [path for path in other.listed.hashes if path.endswith(".py")]))
        places = ((name, environment.locate(name)) for name in modules if not name.startswith(".."))
        roots = (
            place.path.removesuffix(f"/{name}")
            for name, place in places
            if isinstance(place, Found) and place.path.startswith(f"{package.project}/")
        )
        root = next(roots, None)
        tops = {name.partition("/")[0] for name in modules} - {".."}
        paths = [path for top in tops if root for path in files_under(files, f"{root}/{top}")]
    return root, _names(root or "/", [path for path in paths if not is_bytecode(files, path)])


def _names(root: str, paths: list[str]) -> set[str]:
    return {posixpath.relpath(path, root) for path in paths}
