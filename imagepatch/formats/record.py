"""The record that an image or environment carries of every patch made to it."""

from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from imagepatch.errors import SurroundingsError
from imagepatch.formats.outcomes import Outcome
from imagepatch.formats.report import Check, EditReport, PackageChange, Result
from imagepatch.support import MAX_FILE_BYTES, Files, Kind, real_path, sha256

RECORD_FORMAT = 1
RECORD_PATH = "/.imagepatch/record.json"
MAX_RECORDED_FILES = 5_000


class RecordedFile(Struct, frozen=True):
    file: str
    """As the recipe names it."""
    path: str
    before: str | None
    after: str | None
    """Content hashes; None where the file does not exist."""
    package: str | None = None
    differed_from: str | UnsetType = UNSET
    """The hash in its wheel's RECORD, where `before` was not what had been installed."""
    mode: Annotated[str, Meta(pattern=r"^0[0-7]{3}$")] | UnsetType = UNSET
    """Where the recipe asks for one."""


def already_differed(path: str) -> str:
    return f"{path} already differed from its wheel's RECORD before it was patched"


class RecordedPackage(PackageChange, kw_only=True):
    outcome: Outcome
    path: str = ""
    """Its dist-info."""
    contents: str = ""
    """One hash of its files' paths and hashes. Empty where an earlier entry gives that."""
    removed: list[str] = []
    """The metadata of the copies that went."""
    overwrote: list[RecordedFile] = []
    """Files of other packages, or of none."""

    def as_edit(self) -> EditReport:
        return EditReport(
            file=f"{self.path}/METADATA" if self.path else self.name,
            outcome=self.outcome,
            package=f"{self.name} {self.after}" if self.after else self.name,
            change=PackageChange(**{key: getattr(self, key) for key in PackageChange.__struct_fields__}),
        )


class Allowed(Struct, frozen=True):
    """A finding that a recipe's `allow` let through."""

    finding: str
    reason: str
    file: str = ""

    def as_check(self, recipe: str) -> Check:
        name = f"the safety net, for `{self.finding}`" + (f" of {self.file}" if self.file else "")
        return Check("static", recipe, name, Result.NOT_RUN, f"allowed: {self.reason}")


class RecordedRecipe(Struct, kw_only=True):
    name: str
    summary: str = ""
    links: list[str] = []
    fixes: list[str] | UnsetType = UNSET
    hash: str
    outcome: Outcome
    python: str | None = None
    packages: dict[str, str] = {}
    env: dict[str, str] | UnsetType = UNSET
    """The variables that it set, or found set."""
    edits: list[dict[str, Any]] = []
    asserts: list[dict[str, Any]] = []
    allow: list[Allowed] | UnsetType = UNSET
    installs: list[RecordedPackage] | UnsetType = UNSET
    files: list[RecordedFile] = []
    diff: str = ""


class RecordedBase(Struct, kw_only=True):
    digest: str | None = None
    """Of the platform's own manifest; None where the base came without one."""
    repository: str | None = None
    id: str | None = None
    """The digest of its config."""

    @property
    def reference(self) -> str:
        return "@".join(filter(None, (self.repository, self.digest or self.id)))


class RecordedBuild(Struct, kw_only=True):
    imagepatch: str
    base: RecordedBase | None = None
    """None for `apply`."""
    recipes: list[RecordedRecipe]


class Record(Struct, kw_only=True):
    format: int = RECORD_FORMAT
    builds: list[RecordedBuild]

    def recipes(self) -> Iterator[RecordedRecipe]:
        """Oldest first."""
        for build in self.builds:
            yield from build.recipes

    def installs(self) -> Iterator[RecordedPackage]:
        """With the uninstalls, oldest first."""
        return (package for recipe in self.recipes() for package in recipe.installs or ())

    def last_applied(self, recipe_hash: str) -> RecordedRecipe | None:
        applied = (each for each in self.recipes() if each.outcome is Outcome.APPLIED)
        return {each.hash: each for each in applied}.get(recipe_hash)

    def versions(self, recipe: RecordedRecipe, file: RecordedFile) -> list[RecordedFile]:
        """A recipe's file, then each change to it since it last had the content that this recipe gave it."""
        versions = [file]
        entries = self.recipes()
        next(entry for entry in entries if entry is recipe)
        for later in (each for entry in entries for each in entry.files if each.path == file.path):
            versions = [file] if later.after == file.after else [*versions, later]
        return versions

    def labels(self, content: bytes) -> dict[str, str]:
        """Of an image that holds this record as `content`. A classic engine would drop annotations."""
        applied = (recipe.name for recipe in self.recipes() if recipe.outcome is Outcome.APPLIED)
        return {
            "imagepatch.record": sha256(content),
            "imagepatch.recipes": ",".join(dict.fromkeys(applied)),
            "imagepatch.base": (self.builds[-1].base or RecordedBase()).digest or "",
        }

    def encode(self) -> bytes:
        if (count := sum(len(recipe.files) for recipe in self.recipes())) > MAX_RECORDED_FILES:
            raise SurroundingsError(
                f"the record would list {count:,} files, over the limit of {MAX_RECORDED_FILES:,}",
                "Build once from the unpatched base, or put the changes in a wheel and `install` it.",
            )
        content = msgspec.json.format(msgspec.json.encode(self), indent=2) + b"\n"
        if len(content) > MAX_FILE_BYTES:
            raise SurroundingsError(
                f"the record would have {len(content):,} bytes, over the limit of {MAX_FILE_BYTES >> 20} MiB",
                "Its diffs are too long. Add large files with a Dockerfile step.",
            )
        return content


class UnusableRecordError(SurroundingsError):
    """The record is at fault, and not the place that it was read from."""


class _Header(Struct):
    format: int


def read_record(files: Files, path: str = RECORD_PATH) -> Record:
    """The record at `path`, with no builds where there is none."""
    path = real_path(files, path)
    entry = files.stat(path)
    if entry is None:
        return Record(builds=[])
    if entry.kind is not Kind.FILE or entry.size > MAX_FILE_BYTES:
        raise _malformed(path, f"it is no file of at most {MAX_FILE_BYTES >> 20} MiB")
    content = files.read(path)
    try:
        version = msgspec.json.decode(content, type=_Header).format
        if version > RECORD_FORMAT:
            raise UnusableRecordError(
                f"the record {path} has format {version}, and this imagepatch reads format {RECORD_FORMAT}",
                "Upgrade imagepatch.",
            )
        return msgspec.json.decode(content, type=Record)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise _malformed(path, str(error)) from None


def _malformed(path: str, reason: str) -> UnusableRecordError:
    return UnusableRecordError(
        f"the record {path} is malformed: {reason}",
        "imagepatch did not write it like this. Build again from the original base.",
    )
