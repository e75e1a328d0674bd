"""Merging by lines, with git's rule: changes that touch each other are a conflict."""

from collections.abc import Iterator, Sequence
from io import StringIO
from typing import NamedTuple

from imagepatch.rewrite.diff.lines import Difference, differences


class Region(NamedTuple):
    """A stretch that the fix changes, as each version has it."""

    old: slice
    fixed: slice
    upstream: slice


def split_text(text: str) -> list[str]:
    """As in git, only a line feed ends a line."""
    return StringIO(text, newline="\n").readlines()


def regions(
    old: Sequence[str], fixed: Sequence[str], upstream: Sequence[str], *, may_touch: bool = False
) -> Iterator[Region]:
    """With `may_touch`, only changes that overlap, or that insert at one place, share a region."""
    sides = differences(old, fixed), differences(old, upstream)
    groups: list[list[tuple[Difference, int]]] = []
    end = -1
    for change, side in sorted((each, side) for side, changes in enumerate(sides) for each in changes):
        is_same_place = bool(groups) and groups[-1][-1][0][:2] == change[:2]
        if change.old_start > end or (may_touch and change.old_start == end and not is_same_place):
            groups.append([])
        groups[-1].append((change, side))
        end = max(end, change.old_end)
    offsets = [0, 0]
    for group in groups:
        start, end = group[0][0].old_start, max(change.old_end for change, _ in group)
        starts = [start + offset for offset in offsets]
        for change, side in group:
            offsets[side] = change.new_end - change.old_end
        if any(side == 0 for _, side in group):
            yield Region(
                slice(start, end), *(slice(a, end + b) for a, b in zip(starts, offsets, strict=True))
            )


def merged_lines(old: str, fixed: str, upstream: str) -> str | None:
    """None for a conflict."""
    base, ours, result = (split_text(text) for text in (old, fixed, upstream))
    for region in reversed(list(regions(base, ours, result))):
        if result[region.upstream] not in (base[region.old], ours[region.fixed]):
            return None
        result[region.upstream] = ours[region.fixed]
    return "".join(result)
