"""Where each hunk of a diff belongs in a file, and whether it is still to do there."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from imagepatch.rewrite.diff_model import Hunk

_DEFINITION = re.compile(rb"\s*(class|def|async def)\s")
_TOP_LEVEL = re.compile(rb"[A-Za-z_$]")


class Place(NamedTuple):
    start: int
    end: int
    done: bool
    """The lines are the hunk's new side."""
    offset: int
    """How far below the line that the hunk names."""


def find_places(hunks: Sequence[Hunk], lines: list[bytes]) -> list[list[Place]]:
    """For each hunk, the places that the evidence leaves. Nearness alone is no evidence.

    Both sides are searched together. Otherwise a hunk that is done would go on to patch a twin of its code.
    """
    index = defaultdict(list)
    for number, line in enumerate(lines):
        index[line].append(number)
    places = _in_order([_fits(hunk, lines, index) for hunk in hunks])
    for number, found in enumerate(places):
        places[number] = _under_heading(hunks[number], found, lines)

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


def _fits(hunk: Hunk, lines: list[bytes], index: dict[bytes, list[int]]) -> list[Place]:
    def side(wanted: list[bytes], named_start: int, done: bool) -> list[Place]:
        if not wanted:
            return [] if lines else [Place(0, 0, done, 0)]
        rarest = min(range(len(wanted)), key=lambda number: len(index.get(wanted[number], ())))
        return [
            Place(start, start + len(wanted), done, start - named_start)
            for start in (number - rarest for number in index.get(wanted[rarest], ()))
            if (start == 0 if hunk.at_start else start >= 0)
            and (not hunk.at_end or start + len(wanted) == len(lines))
            and lines[start : start + len(wanted)] == wanted
        ]

    shorter, longer = side(hunk.old, hunk.old_start, False), side(hunk.new, hunk.new_start, True)
    if len(hunk.old) > len(hunk.new):
        shorter, longer = longer, shorter

    def is_part_of_longer(place: Place) -> bool:
        before = bisect_right(longer, place.start, key=lambda other: other.start)
        return before > 0 and longer[before - 1].end >= place.end

    return sorted(longer + [place for place in shorter if not is_part_of_longer(place)])


def _in_order(places: list[list[Place]]) -> list[list[Place]]:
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


def _under_heading(hunk: Hunk, found: list[Place], lines: list[bytes]) -> list[Place]:
    """Drop the places outside the definition that the hunk's `@@` line names, if the file still has it."""
    first = next((line for line in hunk.old if line.strip()), b"")
    if [place.offset for place in found] == [0] or not first[:1].isspace():
        return found
    if not _DEFINITION.match(hunk.heading):
        return found
    # Git's default heading is the last unindented line; with `diff=python` it is the last definition.
    inside = [False]
    by_default = by_definition = False
    for line in lines:
        if _TOP_LEVEL.match(line):
            by_default = line.startswith(hunk.heading)
        if _DEFINITION.match(line):
            by_definition = line.lstrip().startswith(hunk.heading)
        inside.append(by_default or by_definition)
    return [place for place in found if inside[place.start]] if any(inside) else found
