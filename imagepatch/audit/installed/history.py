"""What files held before the builds in an image's record changed them."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress

from imagepatch.formats import Outcome, Record, RecordedFile, RecordedRecipe, diff_of
from imagepatch.plan import as_installed, content_before, last_install
from imagepatch.python_env import Package, entry_at, resolved
from imagepatch.support import MAX_FILE_BYTES, Files, Kind, digest_at, read_if_file

Step = tuple[RecordedRecipe, RecordedFile]


def digest_behind(files: Files, path: str) -> str | None:
    """Through any links."""
    return digest_at(files, path) or digest_at(files, resolved(files, path) or path)


def is_cheap_to_read(files: Files, path: str) -> bool:
    """Reading a binary costs a pass over its layer."""
    entry = entry_at(files, path)
    return bool(entry and entry.kind is Kind.FILE and not entry.head and entry.size <= MAX_FILE_BYTES)


class History:
    def __init__(self, files: Files, records: Collection[Record]) -> None:
        self._files = files
        self.recorded: dict[str, list[Step]] = defaultdict(list)
        """Every change to each file, oldest first."""
        self.installs: dict[str, list[str]] = defaultdict(list)
        """The recipes that installed or removed each dist-info."""
        self.modes: dict[str, str] = {}
        """The last one that a recipe gave each file."""
        for recipe in (recipe for record in records for recipe in record.recipes()):
            installs = [each for each in recipe.installs or () if each.outcome is Outcome.APPLIED]
            replaced = {each.name for each in installs}
            for path in [
                path for path, steps in self.recorded.items() if replaced and steps[-1][1].package in replaced
            ]:
                del self.recorded[path]
            for file in (*(file for each in installs for file in each.overwrote), *recipe.files):
                if file.mode:
                    self.modes[file.path] = file.mode
                if file.before != file.after:
                    self.recorded[file.path].append((recipe, file))
            for metadata in {path for each in installs for path in (each.path, *each.removed) if path}:
                self.installs[metadata].append(recipe.name)
        self._installed = {
            last.path
            for record in records
            for name in {each.name for each in record.installs()}
            if (last := last_install(record, name)) and last.after and as_installed(record, last, files)
        }

    def accounts_for(self, package: Package) -> bool:
        """Whether a recipe installed it, and every file is as the record says."""
        return package.metadata in self._installed

    def steps(self, path: str) -> list[Step]:
        """The unbroken run of changes that ends in the file as it is, latest first."""
        steps: list[Step] = []
        for recipe, file in reversed(self.recorded.get(resolved(self._files, path) or path, ())):
            if file.after != (steps[-1][1].before if steps else digest_behind(self._files, path)):
                break
            steps.append((recipe, file))
        return steps

    def explains(self, path: str, digest: str | None) -> bool:
        """Whether the recorded changes lead from this content, or from no file, to what is there."""
        return any(file.before == digest for _, file in self.steps(path))

    def contents(self, path: str) -> Iterator[bytes]:
        """Of a text file, from now backwards."""
        if self._files.stat(path) and not is_cheap_to_read(self._files, path):
            return
        content = read_if_file(self._files, path)
        yield from [] if content is None else [content]
        with suppress(ValueError):
            for recipe, file in self.steps(path):
                content = content_before(file, diff_of(recipe.diff, [file.path]), content, self._files)
                yield from [] if content is None else [content]
