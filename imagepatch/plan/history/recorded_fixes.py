"""Whether the files are as the record says that a recipe, and those after it, left them."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import msgspec

from imagepatch.errors import UsageError
from imagepatch.formats import Outcome, Record, RecordedFile, RecordedRecipe, diff_of, without_modes
from imagepatch.plan.packages.recorded import why_not_as_recorded
from imagepatch.python_env import Environment, Found, Missing
from imagepatch.recipe import EditSection, Recipe, Step, make_step
from imagepatch.rewrite import Codemod, EditError, parse_diff, split_lines, unified_diff
from imagepatch.support import Files, digest_at, is_glob, read_if_file, sha256, sha256_or_none


def why_not_intact(
    record: Record, entry: RecordedRecipe, file: RecordedFile, environment: Environment
) -> str | None:
    """None when `file` still resolves to its recorded path, with the latest recorded content."""
    versions = record.versions(entry, file)
    if any(later.before != earlier.after for earlier, later in pairwise(versions)):
        return f"{file.path} was changed outside the record before a later build"
    place = environment.locate(file.file)
    if isinstance(place, Missing):
        if versions[-1].after is None and place.instead:
            added = (each.path for one in record.recipes() for each in one.files if each.after)
            return None if place.instead in added else f"{file.path} was removed, but {place.reason}"
        return None if versions[-1].after is None else f"{file.path} is gone: {place.reason}"
    if not isinstance(place, Found):
        return f"it is unclear which {file.file} serves: {', '.join(place.copies)}"
    if place.path != file.path:
        return f"{place.path} shadows {file.path}"
    found = digest_at(environment.files, place.path)
    if found == versions[-1].after:
        entry_now = environment.files.stat(place.path)
        if file.mode and entry_now and entry_now.mode != int(file.mode, 8):
            return f"{file.path} has the mode {entry_now.mode:04o}, and the record gives {file.mode}"
        return None
    if versions[-1].after is None:
        return f"{file.path} was removed, and is there again"
    if found == file.before:
        return f"{file.path} is back as it was before the fix"
    return f"{file.path} has other content than the record gives"


def intact_entry(record: Record, recipe: Recipe, environment: Environment) -> RecordedRecipe | None:
    """The entry that applied this recipe, if it names all the recipe's files and each of them is intact."""
    entry = record.last_applied(recipe.hash)
    if not recipe.edits or entry is None:
        return None
    if any(why_not_as_recorded(record, package, environment) for package in entry.installs or ()):
        return None
    paths = {file.path for file in entry.files}
    named = {name for step in recipe.edits if not step.spread for name in step.files}
    for name in named - {file.file for file in entry.files}:
        place = environment.locate(name)
        if not isinstance(place, Found) or place.path not in paths:
            return None
    return None if any(why_not_intact(record, entry, file, environment) for file in entry.files) else entry


def earlier_version_hint(record: Record, recipe: Recipe) -> str:
    """Empty unless another version of the recipe has changed this tree already."""
    for build in record.builds:
        for entry in build.recipes:
            if entry.name == recipe.name and entry.hash != recipe.hash and entry.outcome is Outcome.APPLIED:
                base = (build.base and build.base.reference) or "a fresh copy of the unpatched files"
                return (
                    f"The record shows that an earlier version of {entry.name} ({entry.hash[:19]}) "
                    f"was applied here. Build from the base that it started from: {base}"
                )
    return ""


def recorded_steps(entry: RecordedRecipe) -> list[Step]:
    """Those of its edits that the record holds whole: of a diff, codemod or new file it has only a hash."""
    steps = []
    for keys in entry.edits:
        with suppress(UsageError, msgspec.ValidationError):
            if not keys.keys() & {"patch", "codemod", "write", "copy", "install", "uninstall"}:
                steps.append(make_step(msgspec.convert(keys, EditSection)))
    return steps


def recorded_spreads(entry: RecordedRecipe) -> list[Step]:
    """Its edits with a glob or a list. Of a codemod only the files are known."""
    edits = [x for x in entry.edits if isinstance(x.get("file"), list) or is_glob(str(x.get("file")))]
    bare = [{"file": x["file"], "exclude": x.get("exclude"), "remove": True} for x in edits if "codemod" in x]
    whole, codemods = (recorded_steps(msgspec.structs.replace(entry, edits=each)) for each in (edits, bare))
    return [*whole, *(replace(step, edit=Codemod("", "", b"")) for step in codemods)]


def content_before(file: RecordedFile, diff: str, after: bytes | None, base: Files) -> bytes | None:
    """What its recorded diff turns into `after`. Raises ValueError unless that has the recorded hash."""
    if file.before == file.after:
        return after
    with suppress(EditError, ValueError):
        if file.before and diff_of(diff, [file.path]):
            undone = _without_diff(diff, after or b"")
            if sha256(undone) == file.before:
                return undone
    # A diff of bytes that are not UTF-8 text cannot be undone, but it can be made again.
    before = None if file.before is None else read_if_file(base, file.path)
    if sha256_or_none(before) != file.before or unified_diff(before, after, file.path) != without_modes(diff):
        raise ValueError(file.path)
    return before


def _without_diff(diff: str, after: bytes) -> bytes:
    """With no offsets: the diff was made from these very bytes."""
    (parsed,) = parse_diff(diff.encode(), 1)
    lines = split_lines(after)
    for hunk in reversed(parsed.hunks):
        place = slice(hunk.new_start, hunk.new_start + len(hunk.new))
        if lines[place] != hunk.new:
            raise ValueError(parsed.path)
        lines[place] = hunk.old
    return b"".join(lines)
