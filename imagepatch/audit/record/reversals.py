"""Whether a later build put back code that an earlier one fixed. Hashes miss it where more was changed."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from imagepatch.audit.record.diffs import file_diffs, is_diff_of
from imagepatch.formats import Record, RecordedRecipe


class _Place(NamedTuple):
    """One run of changed lines, without indentation or blank lines."""

    removed: frozenset[str]
    added: frozenset[str]
    neighbours: frozenset[str]

    def reverses(self, earlier: "_Place") -> bool:
        is_there = not earlier.neighbours or earlier.neighbours & (self.neighbours | self.removed)
        # Rewriting an inserted line refines it.
        is_back = earlier.removed <= self.added if earlier.removed else not self.added
        return bool(is_there) and is_back and earlier.added <= self.removed


def undone_by(record: Record, entry: RecordedRecipe, path: str) -> str | None:
    """The recipe's name. A build refuses to undo its own recipes, so only later builds count."""
    own = next(n for n, build in enumerate(record.builds) if any(each is entry for each in build.recipes))
    later = [(each.name, list(_places(each, path))) for b in record.builds[own + 1 :] for each in b.recipes]
    for place in _places(entry, path):
        culprit, latest = None, place
        for name, places in later:
            if reversal := next((each for each in places if each.reverses(latest)), None):
                culprit = None if culprit else name
                latest = _Place(latest.added, latest.removed, reversal.neighbours)
        if culprit:
            return culprit
    return None


def _places(entry: RecordedRecipe, path: str) -> Iterator[_Place]:
    for diff in file_diffs(entry.diff):
        for hunk in diff.split("\n@@")[1:] if is_diff_of(diff, path) else ():
            lines = (line for line in hunk.split("\n")[1:] if line[1:].strip() and line[0] in " -+")
            runs = [list(run) for _, run in groupby(lines, lambda line: line[0] == " ")]
            for index, run in enumerate(runs):
                old, new = (frozenset(line[1:].strip() for line in run if line[0] == sign) for sign in "-+")
                around = [each[-1] for each in runs[:index][-1:]] + [
                    each[0] for each in runs[index + 1 :][:1]
                ]
                if old != new:
                    yield _Place(old - new, new - old, frozenset(map(str.strip, around)))
