"""A fix's files before and after, and a new release, in; the new release's files with the fix, out."""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from imagepatch.formats import Carried
from imagepatch.rewrite.diff.lines import differences
from imagepatch.rewrite.merge.consequences import check_merged
from imagepatch.rewrite.merge.lines import regions, split_text
from imagepatch.rewrite.merge.moves import Follower, Release, Version
from imagepatch.rewrite.merge.placing import CHANGED, Placed, Placer
from imagepatch.rewrite.merge.signs import line_signs
from imagepatch.rewrite.merge.writing import Labels, assembled, without_overlaps
from imagepatch.rewrite.syntax.depth import deep_code

MARKER = re.compile(rb"^(<{7}|>{7}|\|{7})( .*)?\r?$|^={7}\r?$", re.MULTILINE)
NEW_PLACE = "a new place that the edit matches"


@dataclass
class Merge:
    changes: list[Placed] = field(default_factory=list)
    files: dict[str, bytes | None] = field(default_factory=dict)
    """With upstream's side of each conflict. None is no file."""
    conflicts: dict[str, bytes] = field(default_factory=dict)
    """With markers."""


def merge_files(
    fixed: Mapping[str, bytes | None],
    old: Release,
    new: Release,
    labels: Labels,
    is_python: Callable[[str, bytes], bool],
    further: Mapping[str, bytes | None] = {},
) -> Merge:
    """`further` has new files with the fix also at places that the old release lacks."""
    follower, merge = Follower(old, new), Merge()
    placed: list[Placed] = []
    versions = {file: Version(file, content) for file, content in fixed.items()}
    with deep_code():
        for file, version in versions.items():
            before = follower.old(file)
            if is_python(file, before.content or b"") and before.text.strip() and version.content is not None:
                found = list(Placer(follower, before, version).place_all())
                placed += (
                    found if any(not each.is_cosmetic for each in found) else _by_lines(follower, version)
                )
            elif whole := _as_a_whole(follower, version, fixed, merge):
                merge.changes.append(whole)
                placed += [whole] if whole.verdict is Carried.CONFLICT else []
                if whole.verdict is Carried.UNCHANGED and is_python(file, version.content or b""):
                    whole.added = version.root.children
            else:
                placed += _by_lines(follower, version)
        for file, content in further.items():
            target = follower.new(file)
            if content and target.content:
                placed += _further_places(target, Version(file, content), placed)
            elif not any(each.target is target for each in (*placed, *merge.changes)):
                text = Version(file, content).text
                merge.changes.append(
                    Placed(Carried.MERGED, target, 0, len(target.text), text, NEW_PLACE, file)
                )
                merge.files[file] = content
        new_files = [each for each in merge.changes if each.added and each.target.content is None]
        placed += check_merged(placed + new_files, follower, versions, merge.files, is_python)
        placed += [each for each in new_files if each.verdict is Carried.CONFLICT]
    by_target = defaultdict(list)
    for each in placed:
        by_target[each.target].append(each)
    for target, changes in by_target.items():
        edits = without_overlaps(changes)
        merge.files[target.file] = None if target.content is None else target.encode(assembled(target, edits))
        if any(each.verdict is Carried.CONFLICT for each in edits):
            merge.conflicts[target.file] = target.encode(assembled(target, edits, labels))
    merge.changes += [each for each in placed if not each.is_cosmetic and each not in merge.changes]
    return merge


def _as_a_whole(follower: Follower, fixed: Version, own: Container[str], merge: Merge) -> Placed | None:
    """For a file that the fix adds or removes, that is not text, or that upstream no longer has."""
    file, old = fixed.file, follower.old(fixed.file)
    is_text = all(each.content is not None and b"\0" not in each.content for each in (old, fixed))
    new = (old.content is not None and follower.new_home(file)) or follower.new(file)
    if is_text and new.content is not None and new.content != old.content:
        return None
    twin = _twin(file)
    has_twin = twin not in own and follower.new(twin).content is not None
    has_twin &= new.content is None and follower.old(twin).content is None
    new = follower.new(twin) if has_twin and fixed.content is None else new
    placed = Placed(Carried.CONFLICT, new, 0, len(new.text), fixed.text, file=file)
    if has_twin:
        placed.detail = f"upstream has {twin}, which the same import finds"
    elif old.content is None and new.content is None and (folder := follower.lost_folder(file)):
        placed.detail = f"upstream has moved or removed {folder}"
    elif new.content == fixed.content or (fixed.content and new.content and new.text == fixed.text):
        placed.verdict = Carried.UPSTREAM
    elif new.content == old.content:
        placed.verdict = Carried.UNCHANGED if new.file == file else Carried.MERGED
        placed.detail = f"moved to {new.file}" * (new.file != file)
        merge.files[new.file] = fixed.content
    else:
        verb = "added" if old.content is None else "removed" if new.content is None else "changed"
        placed.detail = f"upstream has {verb} this file"
    placed.signs = line_signs(split_text(new.text))
    return placed


def _twin(file: str) -> str:
    """The package for a module, and the module for a package."""
    if file.endswith("/__init__.py"):
        return file.removesuffix("/__init__.py") + ".py"
    return re.sub(r"\.py$", "/__init__.py", file)


def _by_lines(follower: Follower, fixed: Version) -> Iterator[Placed]:
    file = fixed.file
    new = follower.new_home(file) or follower.new(file)
    base, ours, theirs = (split_text(each.text) for each in (follower.old(file), fixed, new))
    offsets = [0, *accumulate(map(len, theirs))]
    for region in regions(base, ours, theirs):
        old, wanted, found = base[region.old], ours[region.fixed], theirs[region.upstream]
        verdict = (
            Carried.UPSTREAM if found == wanted else Carried.UNCHANGED if found == old else Carried.CONFLICT
        )
        start, end = offsets[region.upstream.start], offsets[region.upstream.stop]
        placed = Placed(verdict, new, start, end, "".join(wanted), file=file, line=region.old.start + 1)
        placed.signs = line_signs(found) + line_signs(old, lacks=True)
        if verdict is Carried.CONFLICT:
            placed.detail = CHANGED
        elif verdict is Carried.UNCHANGED and new.file != file:
            placed.verdict, placed.detail = Carried.MERGED, f"moved to {new.file}"
            placed.is_moved = True
        yield placed


def _further_places(new: Version, edited: Version, placed: Sequence[Placed]) -> list[Placed]:
    theirs, ours = split_text(new.text), split_text(edited.text)
    offsets = [0, *accumulate(map(len, theirs))]
    taken = [each for each in placed if each.target is new and not each.is_cosmetic]
    found = []
    for change in differences(theirs, ours):
        parts = [change]
        if change.old_end - change.old_start == change.new_end - change.new_start:
            pairs = zip(range(*change[:2]), range(*change[2:]), strict=True)
            parts = [type(change)(i, i + 1, j, j + 1) for i, j in pairs]
        for first, last, new_first, new_last in parts:
            start, end, text = offsets[first], offsets[last], "".join(ours[new_first:new_last])
            if not any(_touches(each, start, end) for each in taken):
                found.append(Placed(Carried.MERGED, new, start, end, text, NEW_PLACE, new.file))
    return found


def _touches(placed: Placed, start: int, end: int) -> bool:
    is_insertion = start == end or placed.start == placed.end
    return placed.start < end + is_insertion and start < placed.end + is_insertion
