"""Where each hunk of a diff belongs in a file, and whether it is still to do there.

Lines that fit are not yet the place: they may be a sibling's, while the place itself has moved or changed.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import NamedTuple

from imagepatch.rewrite.diff.model import Hunk

# One look-alike that has moved onto the named lines does not explain this many hunks fitting theirs.
MANY_HUNKS = 4
MAX_FITS = 300_000
ADDED_LINES_TOLERATED = 3
# A line that a file has more often, such as `parser.add_argument(`, makes no look-alike.
MAX_REPEATS = 12

_for_each_line = lru_cache(maxsize=1 << 15)
"""The versions of a file share most of their lines."""
_DEFINITION = re.compile(rb"\s*(class|def|async def)\s")
_TOP_LEVEL = re.compile(rb"[A-Za-z_$]")
_WORD = re.compile(rb"[\w\x80-\xff]")
# A line that names what follows it: a definition in most languages, a key, a section.
_NAMING = re.compile(
    rb"(class|def|async def)\s|\[[\w. -]+\]$"
    rb'|(?!(if|elif|else|for|while|try|except|finally|with|match|case|switch|do)\b)[\w"].*[:{]$'
)


class HunkPlace(NamedTuple):
    start: int
    end: int
    done: bool
    """The lines are the hunk's new side."""
    offset: int
    """How far below the line that the hunk names."""


class Placing(NamedTuple):
    """A hunk is placed when `places` holds one, and there is no `doubt`."""

    places: list[HunkPlace]
    doubt: str = ""
    rival: int | None = None
    """The first line of other code that may be the place, changed."""


def at_named_lines(hunks: Sequence[Hunk], lines: list[bytes], done: bool) -> list[Placing] | None:
    sides = [(hunk.new_start, hunk.new) if done else (hunk.old_start, hunk.old) for hunk in hunks]
    if all(lines[start : start + len(side)] == side for start, side in sides):
        return [Placing([HunkPlace(start, start + len(side), done, 0)]) for start, side in sides]
    return None


class _Survey:
    """What every diff asks of a file's lines."""

    def __init__(self, lines: tuple[bytes, ...]) -> None:
        self.index = defaultdict(list)
        for number, line in enumerate(lines):
            self.index[line].append(number)
        self.keys = list(map(_key, lines))
        self.repeats = Counter(self.keys)
        self.headings = list(_headings(lines))
        self.names = {name for pair in set(self.headings) for name in pair}


_survey = lru_cache(maxsize=2)(_Survey)


class HunkFinder:
    def __init__(self, hunks: Sequence[Hunk], lines: list[bytes], is_other_version: bool) -> None:
        """`is_other_version`: the diff says that it was made from other content, so lines may have moved."""
        self._hunks, self._lines, self._is_other_version = hunks, lines, is_other_version
        self._file = _survey(tuple(lines))
        self._starts = cache(self._find)
        removed, added = ({_name(x) for hunk in hunks for tag, x in hunk.lines if tag == s} for s in "-+")
        # A heading is that of one side of the diff, and the diff may itself add, drop or rename it.
        self._renamed = removed ^ added

    def placings(self) -> list[Placing]:
        hunks = self._hunks
        if len(hunks) >= MANY_HUNKS and all(_context(hunk) for hunk in hunks):
            named = [each for done in (False, True) if (each := at_named_lines(hunks, self._lines, done))]
            if len(named) == 1 and all(map(self._headed, hunks, (each.places for each in named[0]))):
                return named[0]
        if sum(len(self._starts(tuple(side))) for h in hunks for side in (h.old, h.new)) > MAX_FITS:
            return [Placing([], "is among too many lines that repeat")] * len(hunks)
        fits = [self._fits(hunk) for hunk in hunks]
        places = _in_order(list(map(self._headed, hunks, fits)))
        sure = [number for number, found in enumerate(places) if len(found) == 1]
        placings = []
        for number, (hunk, found) in enumerate(zip(hunks, places, strict=True)):
            above, below = bisect_left(sure, number), bisect_right(sure, number)
            upper = places[sure[above - 1]][0] if above else HunkPlace(0, 0, False, 0)
            lower = places[sure[below]][0] if below < len(sure) else None
            if found:
                placings.append(self._choose(hunk, found, fits[number], upper, lower))
            elif fits[number]:
                placings.append(Placing([], f"does not fit inside `{hunk.heading.decode(errors='replace')}`"))
            else:
                placings.append(Placing([]))
        return placings

    def _choose(
        self,
        hunk: Hunk,
        found: list[HunkPlace],
        fits: list[HunkPlace],
        upper: HunkPlace,
        lower: HunkPlace | None,
    ) -> Placing:
        """`upper` and `lower` are the nearest hunks that fit one place, or else the top of the file."""
        place = min(found, key=lambda each: abs(each.offset - upper.offset))
        if lower and upper.offset == place.offset == lower.offset:
            return Placing([place])
        is_unmoved = place.offset == upper.offset == 0 and not lower and not self._is_other_version
        # Whichever of them is meant, it must have the new lines in the end.
        if any(not each.done for each in found if each != place) or (
            len(found) > 1 and not place.done and not is_unmoved
        ):
            return Placing(found)
        if not _context(hunk) and self._lines and not is_unmoved:
            innermost = self._file.headings[place.start][1] or self._file.headings[place.start][0]
            if innermost != _name(hunk.heading) or not self._binds(hunk) or innermost.startswith(b"class "):
                return Placing([place], "has no context to show that the lines it fits are the ones it means")
        elif not _context(hunk):
            # The lines around the fit stand in for the context, since a look-alike has them too.
            above, below = self._lines[: place.start][-1:], self._lines[place.end : place.end + 1]
            hunk = replace(hunk, lines=(*((" ", x) for x in above), *hunk.lines, *((" ", x) for x in below)))
            fits = [each._replace(start=each.start - 1, end=each.end + 1) for each in fits]
        # Where code has moved past other hunks, they set no bounds.
        first = upper.end if upper.end <= place.start else place.start if upper.start < place.start else 0
        last = lower.start if lower and lower.start > place.start else len(self._lines)
        expected = place.start - place.offset + upper.offset
        for start, is_twin, is_close in self._look_alikes(hunk, place, fits, range(first, last), expected):
            is_nearer = 2 * abs(start - expected) < abs(place.start - expected)
            if is_twin or is_nearer or (is_close and not is_unmoved):
                return Placing([place], "fits one place, but a look-alike may be the one it means", start)
        return Placing([place])

    def _look_alikes(
        self, hunk: Hunk, place: HunkPlace, fits: list[HunkPlace], between: range, expected: int
    ) -> Iterator[tuple[int, bool, bool]]:
        """Passages with half of the hunk's lines: the start, if all context is there, if nearly all is."""
        whole = _context(hunk)
        ordered = [key for key in whole if self._file.repeats[key] <= MAX_REPEATS] or whole
        context, above = set(ordered), _context(hunk, hunk.context_above)
        removed, added = ({_key(line) for tag, line in hunk.lines if tag == s} - {b""} for s in "-+")
        removed, added = removed - added - context, added - removed - context
        names = {key for key in context if _NAMING.match(key)}
        own_names = names.intersection(above)
        depths = {_key(line): depth for depth, line in reversed(list(enumerate(hunk.old)))}
        keys = self._file.keys[between.start : between.stop]
        for fit in fits:
            for number in range(max(fit.start, between.start), min(fit.end, between.stop)):
                keys[number - between.start] = b""
        size, binds = len(context) + bool(removed), self._binds(hunk)
        for at, key in enumerate(keys):
            if key not in context and key not in removed:
                continue
            start = max(between.start + at - depths[key], 0)
            top = max(at - depths[key] - ADDED_LINES_TOLERATED, 0)
            passage = keys[top : at - depths[key] + len(hunk.lines) + ADDED_LINES_TOLERATED]
            held = set(passage)
            lacking = context - held
            has_fix = bool(added) and added <= held and not removed & held
            is_reworded = bool(added) and not (has_fix or removed <= held)
            # At the hunk's own line, a third of it is enough to be what remains of the place.
            most = size * 2 / 3 if start == expected else size / 2
            if len(lacking) + is_reworded > most or lacking & own_names:
                continue
            is_inside = not binds or self._is_under(hunk, start) or self._is_under(hunk, between.start + at)
            if not is_inside or (has_fix and place.done):
                continue
            is_close = (
                not lacking & names
                and (len(lacking) <= 1 or not lacking & {ordered[0], ordered[-1]})
                and _is_in_order([key for key in ordered if key in held], passage)
            )
            text = _joined(passage)
            is_twin = len(whole) > 1 and _joined(above) in text and _joined(whole[len(above) :]) in text
            yield start, is_close and is_twin and not has_fix, is_close

    def _find(self, wanted: tuple[bytes, ...]) -> list[int]:
        if not wanted:
            return [] if self._lines else [0]
        rarest = min(range(len(wanted)), key=lambda number: len(self._file.index.get(wanted[number], ())))
        starts, side = (number - rarest for number in self._file.index.get(wanted[rarest], ())), list(wanted)
        return [start for start in starts if start >= 0 and self._lines[start : start + len(side)] == side]

    def _fits(self, hunk: Hunk) -> list[HunkPlace]:
        """Of both sides. Otherwise a hunk that is done would go on to patch a twin of its code."""

        def side(wanted: list[bytes], named_start: int, done: bool) -> list[HunkPlace]:
            return [
                HunkPlace(start, start + len(wanted), done, start - named_start)
                for start in self._starts(tuple(wanted))
                if not (hunk.at_start and start)
                and not (hunk.at_end and start + len(wanted) < len(self._lines))
            ]

        shorter, longer = side(hunk.old, hunk.old_start, False), side(hunk.new, hunk.new_start, True)
        if len(hunk.old) > len(hunk.new):
            shorter, longer = longer, shorter
        is_longer_at_its_line = any(other.offset == 0 for other in longer)

        def is_part_of_longer(place: HunkPlace) -> bool:
            before = bisect_right(longer, place.start, key=lambda other: other.start)
            if before == 0 or longer[before - 1].end < place.end:
                return False
            # In repetitive code the longer side can fit by chance, just beside the line that the hunk names.
            return place.offset != 0 or is_longer_at_its_line

        return sorted(longer + [place for place in shorter if not is_part_of_longer(place)])

    def _headed(self, hunk: Hunk, found: list[HunkPlace]) -> list[HunkPlace]:
        """The places that the hunk's `@@` line leaves."""
        # With a single line of context, even a heading that is only the line above must count.
        if not self._binds(hunk) and not (len(_context(hunk)) == 1 and self._is_named(hunk)):
            return found
        inside = [place for place in found if self._is_under(hunk, place.start)]
        if inside or _name(hunk.heading) in self._file.names or _DEFINITION.match(hunk.heading):
            return inside
        return [place for place in found if place.offset == 0]  # it may be anyone's remark

    def _is_named(self, hunk: Hunk) -> bool:
        name = _name(hunk.heading)
        return bool(name) and name in self._file.names and name not in self._renamed

    def _binds(self, hunk: Hunk) -> bool:
        """Git names the last heading above the hunk. The change is not in it if the hunk begins another."""
        name = _name(hunk.heading)
        if not name or name in self._renamed:
            return False
        is_method = _DEFINITION.match(name) and not name.startswith(b"class ")
        opening = [line for _, line in hunk.lines[: hunk.context_above + 1]]
        first = next((line for _, line in hunk.lines if line.strip()), b"")
        return first[:1].isspace() and not any(
            _TOP_LEVEL.match(line) or (is_method and _DEFINITION.match(line)) for line in opening
        )

    def _is_under(self, hunk: Hunk, start: int) -> bool:
        return any(
            name == _name(hunk.heading) or name in self._renamed
            for name in self._file.headings[start]
            if name
        )


def _in_order(places: list[list[HunkPlace]]) -> list[list[HunkPlace]]:
    """Drop the places that would put hunks out of order, unless code has moved so that all would."""
    narrowed = list(places)
    fitting = [number for number, found in enumerate(places) if found]
    earliest = 0
    for number in fitting:
        narrowed[number] = [place for place in places[number] if place.start >= earliest]
        if not narrowed[number]:
            return places
        earliest = narrowed[number][0].start + 1
    for number, following in zip(fitting[-2::-1], fitting[::-1], strict=False):
        narrowed[number] = [
            place for place in narrowed[number] if place.start < narrowed[following][-1].start
        ]
    return narrowed


def _headings(lines: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """For each line, git's heading by default (the last unindented line) and with `diff=python`."""
    yield (pair := (b"", b""))
    for line, may_head in zip(lines, map(_may_head, lines), strict=True):
        if may_head:
            name = _name(line)
            pair = name if _TOP_LEVEL.match(line) else pair[0], name if _DEFINITION.match(line) else pair[1]
        yield pair


@_for_each_line
def _may_head(line: bytes) -> bool:
    return bool(_TOP_LEVEL.match(line) or _DEFINITION.match(line))


def _name(heading: bytes) -> bytes:
    """Without parameters and bases, which change, and no longer than `diff -p` writes it."""
    return heading.strip()[:40].partition(b"(")[0].rstrip(b" \t:{")


@_for_each_line
def _key(line: bytes) -> bytes:
    """What look-alikes share. A line without a word tells nothing, and is empty."""
    if _DEFINITION.match(line):
        return line.strip().partition(b"(")[0]
    return line.strip() if _WORD.search(line) else b""


def _context(hunk: Hunk, end: int | None = None) -> list[bytes]:
    return [key for tag, line in hunk.lines[:end] if tag == " " and (key := _key(line))]


def _joined(keys: list[bytes]) -> bytes:
    return b"\n".join([b"", *filter(None, keys), b""])


def _is_in_order(keys: list[bytes], passage: list[bytes]) -> bool:
    rest = iter(passage)
    return all(key in rest for key in keys)
