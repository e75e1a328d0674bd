"""Finding an image's records, and refusing those that no build could have written."""

import posixpath
from collections.abc import Iterable, Iterator

from imagepatch.formats import (
    MAX_RECORDED_FILES,
    RECORD_PATH,
    Check,
    Outcome,
    Record,
    UnusableRecordError,
    read_record,
    static_check,
)
from imagepatch.image import ImageFiles
from imagepatch.support import Files, normal_path, real_path

MAX_RECIPES = 1_000

_FOLDER = posixpath.dirname(RECORD_PATH).lstrip("/")


def record_paths(files: ImageFiles) -> list[str]:
    """`apply` keeps its record in an environment's prefix."""
    others = (posixpath.dirname(folder).rstrip("/") + RECORD_PATH for folder in files.find(_FOLDER))
    return list(dict.fromkeys([RECORD_PATH, *others]))


def load_record(files: Files, path: str = RECORD_PATH) -> Record:
    """It has no builds where there is none."""
    record = read_record(files, path)
    if files.stat(real_path(files, path)) and (flaw := next(_flaws(record), None)):
        raise UnusableRecordError(f"the record {path} is malformed: {flaw}")
    return record


def _flaws(record: Record) -> Iterator[str]:
    recipes = list(record.recipes())
    if not record.builds or not all(build.recipes for build in record.builds):
        yield "it lists no recipe for a build"
    if len(recipes) > MAX_RECIPES or sum(len(recipe.files) for recipe in recipes) > MAX_RECORDED_FILES:
        yield f"it lists over {MAX_RECIPES:,} recipes or {MAX_RECORDED_FILES:,} files"
    for recipe in recipes:
        if not recipe.outcome.ok:
            yield f"no build ends with {recipe.name} {recipe.outcome}"
        if (
            recipe.outcome in (Outcome.APPLIED, Outcome.PRESENT)
            and recipe.edits
            and not (recipe.files or recipe.installs)
        ):
            yield f"{recipe.name} has edits and no files"
        paths = [file.path for file in recipe.files]
        for package in recipe.installs or ():
            paths += [*package.removed, *([package.path] if package.after else [])]
        for path in paths:
            if path != normal_path(path) or not path.isprintable():
                yield f"{path!r} is no plain absolute path"


def load_records(files: Files, paths: Iterable[str]) -> tuple[dict[str, Record], list[Check]]:
    """The usable ones by path, and a failed check for each of the rest."""
    records, checks = {}, []
    for path in paths:
        try:
            if (record := load_record(files, path)).builds:
                records[path] = record
        except UnusableRecordError as error:
            checks.append(static_check("the record can be read", [f"{error.message}\n{error.hint}".strip()]))
    return records, checks
