"""Whether a later recipe has put back the code that an earlier one fixed. Every command asks here.

Building on a fix, or refining it, undoes nothing. Of a fix made in this run the whole files are at hand;
of an earlier one, only the record's hashes and diffs.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from imagepatch.formats import Outcome, Record, RecordedFile, RecordedRecipe, diff_of, file_diffs
from imagepatch.plan.workspace import PlannedFile
from imagepatch.recipe import Patch, Recipe
from imagepatch.rewrite import (
    Delete,
    Replace,
    ReplaceText,
    apply_edit,
    apply_hunks,
    differences,
    unified_diff,
)
from imagepatch.support import Files, content_at, sha256


def is_undone_in_run(recipe: Recipe, file: PlannedFile, files: Files) -> bool:
    now = content_at(files, file.path)
    if now == file.after:
        return False
    if now is None or file.after is None or now == file.before:
        return now == file.before
    return _has_place_as_before(*map(_lines, (file.before or b"", file.after, now))) or _would_redo(
        recipe, file, now, unified_diff(now, file.after, file.path)
    )


def why_undone(
    record: Record, entry: RecordedRecipe, file: RecordedFile, files: Files, recipe: Recipe | None = None
) -> str | None:
    """For a recorded fix. With the `recipe` that the entry stands for, its edits are tried as well."""
    if any(later.after == file.before for later in record.versions(entry, file)[1:]):
        return f"a later recipe put {file.path} back as it was"
    if culprit := _reversed_by(record, entry, file.path):
        return f"the later recipe {culprit} put the fixed code of {file.path} back as it was"
    now = content_at(files, file.path) if recipe else None
    if (
        recipe
        and now is not None
        and sha256(now) != file.after
        and _would_redo(recipe, file, now, entry.diff)
    ):
        return f"{file.path} has the code again that the fix removed"
    return None


def _has_place_as_before(before: list[bytes], after: list[bytes], now: list[bytes]) -> bool:
    """Whether one of the places that a recipe changed is untouched in the end."""
    lasting = differences(before, now)
    count_before, count_after, count_now = Counter(before), Counter(after), Counter(now)
    for place in differences(before, after):
        if any(each.old_start <= place.old_end and place.old_start <= each.old_end for each in lasting):
            continue
        # Among lines that repeat, a diff may lay one change in several places. Counts do not shift.
        lines = before[place.old_start : place.old_end] + after[place.new_start : place.new_end]
        changed = [line for line in lines if count_before[line] != count_after[line]]
        if changed and all(count_now[line] == count_before[line] for line in changed):
            return True
    return False


def _reversed_by(record: Record, entry: RecordedRecipe, path: str) -> str | None:
    """The recipe's name. A build refuses to undo its own recipes, so only later builds count."""
    own = next(n for n, build in enumerate(record.builds) if any(each is entry for each in build.recipes))
    later = [(each.name, list(_places(each, path))) for b in record.builds[own + 1 :] for each in b.recipes]
    for removed, added, neighbours in _places(entry, path):
        culprit = None
        for name, places in later:
            for removes, adds, beside in places:
                is_there = not neighbours or neighbours & (beside | removes)
                # Rewriting an inserted line refines it.
                if is_there and added <= removes and (removed <= adds if removed else not adds):
                    culprit = None if culprit else name
                    removed, added, neighbours = added, removed, beside
                    break
        if culprit:
            return culprit
    return None


def _would_redo(recipe: Recipe, file: PlannedFile | RecordedFile, content: bytes, diff: str) -> bool:
    """Whether an edit finds its old code in `content`, and would make a part of `diff` once more."""
    removed, added = _net_change(diff)
    for result in _rewritten(recipe, file.file, file.path, content):
        removes, adds = _net_change(unified_diff(content, result, file.path))
        if removes and removes <= removed and adds <= added:
            return True
    return False


def _rewritten(recipe: Recipe, name: str, path: str, content: bytes) -> Iterator[bytes]:
    """What each edit that removes code would make of the file, by itself."""
    for step in recipe.edits:
        results = []
        if isinstance(step.edit, Patch):
            diffs = (diff for diff in step.edit.diffs if diff.old_path == diff.new_path == name)
            results = [apply_hunks(diff, content, path) for diff in diffs if diff.hunks]
        elif isinstance(step.edit, Replace | Delete | ReplaceText) and name in step.files:
            results = [apply_edit(step.edit, content, path)]
        yield from (result.source for result in results if result.outcome is Outcome.APPLIED)


def _lines(content: bytes) -> list[bytes]:
    return list(filter(None, map(bytes.strip, content.splitlines())))


def _runs(diff: str) -> Iterator[list[list[str]]]:
    """Each hunk as its runs of changed and of unchanged lines, without the blank ones."""
    for hunk in (hunk for part in file_diffs(diff) for hunk in part.split("\n@@")[1:]):
        lines = (line for line in hunk.split("\n")[1:] if line[1:].strip() and line[0] in " -+")
        yield [list(run) for _, run in groupby(lines, lambda line: line[0] == " ")]


def _places(entry: RecordedRecipe, path: str) -> Iterator[tuple[set[str], set[str], set[str]]]:
    """What each run of changed lines removes and adds, and the lines on either side of it."""
    for runs in _runs(diff_of(entry.diff, [path])):
        for previous, run, following in zip([[], *runs], runs, [*runs[1:], []], strict=False):
            old, new = ({line[1:].strip() for line in run if line[0] == sign} for sign in "-+")
            if old != new:
                yield old - new, new - old, set(map(str.strip, previous[-1:] + following[:1]))


def _net_change(diff: str) -> tuple[set[str], set[str]]:
    """What a diff removes and what it adds. A line that only moves is neither."""
    lines = [line for runs in _runs(diff) for run in runs for line in run]
    removed, added = (Counter(line[1:].strip() for line in lines if line[0] == sign) for sign in "-+")
    return set(removed - added), set(added - removed)
