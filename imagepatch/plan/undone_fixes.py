"""Whether a later recipe has put back the code that an earlier one fixed."""

from collections import Counter
from collections.abc import Iterator

from imagepatch.formats import Outcome
from imagepatch.plan.steps import StepRunner
from imagepatch.plan.workspace import PlannedFile, RecipeFiles, Workspace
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

_FILE_HEADERS = ("--- a/", "+++ b/", '--- "a/', '+++ "b/')


def is_undone(recipe: Recipe, file: PlannedFile, content: bytes | None) -> bool:
    """For a file that is `content` in the end. Building on a fix, or refining it, undoes nothing."""
    if content == file.after:
        return False
    if content == file.before:
        return True
    if content is None or file.after is None:
        return False
    return _has_place_as_before(*map(_lines, (file.before or b"", file.after, content))) or would_redo(
        recipe, file.file, file.path, content, unified_diff(content, file.after, file.path)
    )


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


def would_redo(recipe: Recipe, name: str, path: str, content: bytes, diff: str) -> bool:
    """Whether an edit finds its old code in `content`, and would make a part of `diff` once more."""
    removed, added = _changed_lines(diff)
    for result in _rewritten(recipe, name, path, content):
        removes, adds = _changed_lines(unified_diff(content, result, path))
        if removes and removes <= removed and adds <= added:
            return True
    return False


def would_apply(recipe: Recipe, scratch: Workspace) -> bool:
    runner = StepRunner(RecipeFiles(scratch, recipe.python))
    return any(edit.outcome is Outcome.APPLIED for step in recipe.edits for edit in runner.run(step))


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


def _changed_lines(diff: str) -> tuple[set[str], set[str]]:
    """What a diff removes and what it adds. A line that only moves is neither."""
    lines = [line for line in diff.split("\n") if line[1:].strip() and not line.startswith(_FILE_HEADERS)]
    removed, added = (Counter(line[1:].strip() for line in lines if line[0] == sign) for sign in "-+")
    return set(removed - added), set(added - removed)
