"""Where each hunk of a diff belongs in a file, and whether it is still to do there."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from imagepatch.rewrite.diff.model import Hunk

_DEFINITION = re.compile(rb"\s*(class|def|async def)\s")
_TOP_LEVEL = re.compile(rb"[A-Za-z_$]")


class HunkPlace(NamedTuple):
    start: int
    end: int
    done: bool
    """The lines are the hunk's new side."""
    offset: int
    """How far below the line that the hunk names."""


def find_places(hunks: Sequence[Hunk], lines: list[bytes]) -> list[list[HunkPlace]]:
    """For each hunk, the places that the evidence leaves. Nearness alone is no evidence.

    Both sides are searched together. Otherwise a hunk that is done would go on to patch a twin of its code.
    """
    index = defaultdict(list)
    for number, line in enumerate(lines):
        index[line].append(number)
    places = _in_order([_fits(hunk, lines, index) for hunk in hunks])
    headings = _headings(lines)
    headings_may_differ = False
    for number, hunk in enumerate(hunks):
        kept = _under_heading(hunk, places[number], headings)
        # A heading is the old file's, and says nothing of the new once an earlier hunk changes a definition.
        places[number] = kept or [place for place in places[number] if place.done and headings_may_differ]
        headings_may_differ |= any(tag != " " and _DEFINITION.match(line) for tag, line in hunk.lines)

    following: list[int | None] = [None] * len(hunks)
    for number in range(len(hunks) - 1, 0, -1):
        following[number - 1] = places[number][0].offset if len(places[number]) == 1 else following[number]
    preceding = 0
    for number, found in enumerate(places):
        in_step = [place for place in found if place.offset in (preceding, following[number])]
        places[number] = in_step if len(in_step) == 1 else found
        if len(places[number]) == 1:
            preceding = places[number][0].offset
    return places


def _fits(hunk: Hunk, lines: list[bytes], index: dict[bytes, list[int]]) -> list[HunkPlace]:
    def side(wanted: list[bytes], named_start: int, done: bool) -> list[HunkPlace]:
        if not wanted:
            return [] if lines else [HunkPlace(0, 0, done, 0)]
        rarest = min(range(len(wanted)), key=lambda number: len(index.get(wanted[number], ())))
        return [
            HunkPlace(start, start + len(wanted), done, start - named_start)
            for start in (number - rarest for number in index.get(wanted[rarest], ()))
            if (start == 0 if hunk.at_start else start >= 0)
            and (not hunk.at_end or start + len(wanted) == len(lines))
            and lines[start : start + len(wanted)] == wanted
        ]

    shorter, longer = side(hunk.old, hunk.old_start, False), side(hunk.new, hunk.new_start, True)
    if len(hunk.old) > len(hunk.new):
        shorter, longer = longer, shorter

    def is_part_of_longer(place: HunkPlace) -> bool:
        before = bisect_right(longer, place.start, key=lambda other: other.start)
        if before == 0 or longer[before - 1].end < place.end:
            return False
        # In repetitive code the longer side can fit by chance, just beside the line that the hunk names.
        return place.offset != 0 or any(other.offset == 0 for other in longer)

    return sorted(longer + [place for place in shorter if not is_part_of_longer(place)])


def _in_order(places: list[list[HunkPlace]]) -> list[list[HunkPlace]]:
    """Drop the places that would put hunks out of order, unless code has moved so that all would."""
    narrowed = []
    earliest = 0
    for found in places:
        kept = found[bisect_left(found, earliest, key=lambda place: place.start) :]
        if not kept:
            return places
        narrowed.append(kept)
        earliest = kept[0].start + 1
    for number in range(len(narrowed) - 2, -1, -1):
        latest = narrowed[number + 1][-1].start
        narrowed[number] = [place for place in narrowed[number] if place.start < latest]
    return narrowed


def _headings(lines: list[bytes]) -> list[tuple[bytes, bytes]]:
    """For each line, git's heading by default (the last unindented line) and with `diff=python`."""
    headings = [(b"", b"")]
    for line in lines:
        unindented, definition = headings[-1]
        headings.append(
            (
                line if _TOP_LEVEL.match(line) else unindented,
                line.lstrip() if _DEFINITION.match(line) else definition,
            )
        )
    return headings


def _under_heading(
    hunk: Hunk, found: list[HunkPlace], headings: list[tuple[bytes, bytes]]
) -> list[HunkPlace]:
    """Drop the places outside the definition that the hunk's `@@` line names, if the file still has it."""
    first = next((line for line in hunk.old if line.strip()), b"")
    if (
        [place.offset for place in found] == [0]
        or not first[:1].isspace()
        or not _DEFINITION.match(hunk.heading)
    ):
        return found

    def is_named(pair: tuple[bytes, bytes]) -> bool:
        return any(heading.startswith(hunk.heading) for heading in pair)

    inside = [place for place in found if is_named(headings[place.start])]
    return inside if inside or any(map(is_named, set(headings))) else found
