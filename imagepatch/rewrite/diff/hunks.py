"""Applying one file's hunks: at any offset, never with fuzz, and never twice."""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import replace

from imagepatch.formats import Outcome
from imagepatch.rewrite.diff.hunk_places import HunkPlace, find_places
from imagepatch.rewrite.diff.lines import excerpt_of, nearest_passage, split_lines
from imagepatch.rewrite.diff.model import FileDiff, Hunk
from imagepatch.rewrite.results import EditResult, Finding

MAX_PLACES_SHOWN = 10
_REMAKE = "Make the diff again against this version, or add `fixed_when` if upstream has fixed this."
_MORE_CONTEXT = "Make the diff again against this version, or with more context (`git diff -U10`)."


def apply_hunks(diff: FileDiff, source: bytes, path: str) -> EditResult:
    """The content only: b"" stands for a missing file, and content that needs no change is `present`."""
    result = _apply(diff, source, path)
    if result.outcome is Outcome.APPLIED and _apply(diff, result.source, path).outcome is Outcome.APPLIED:
        finding = Finding(
            "the diff fits its own result, so a second run would change it again", _MORE_CONTEXT
        )
        return EditResult(Outcome.REJECTED, source, result.lines, finding)
    return result


def _apply(diff: FileDiff, source: bytes, path: str) -> EditResult:
    if diff.old_path is None or diff.new_path is None:
        return _whole_file(diff, source, path)
    lines = split_lines(source)
    hunks = diff.hunks
    # A diff with one kind of line ending says nothing about endings, so the file's own are kept.
    any_ending = (
        len({line.endswith(b"\r\n") for hunk in hunks for _, line in hunk.lines if b"\n" in line}) < 2
    )
    known = _places_in_known_file(diff, source)
    compared = lines
    if any_ending and not known and b"\n" in source and not _only_endings_change(hunks):
        hunks = tuple(replace(h, lines=tuple((tag, _lf(line)) for tag, line in h.lines)) for h in hunks)
        compared = [_lf(line) for line in lines]
    places = known or find_places(hunks, compared)
    for number, (hunk, found) in enumerate(zip(hunks, places, strict=True), 1):
        if len(found) != 1:
            name = f"hunk {number} of {len(hunks)} (line {hunk.old_start + 1})"
            outcome, finding = _unplaced(name, hunk, found, compared, path)
            return EditResult(outcome, source, finding=finding)

    placed = sorted(((found[0], hunk) for found, hunk in zip(places, hunks, strict=True)), key=lambda p: p[0])
    numbers = tuple(place.start + _context_above(hunk) + 1 for place, hunk in placed)
    done = [place for place, _ in placed if place.done]
    if done and len(done) < len(placed):
        shown = tuple(excerpt_of("done", lines, p.start, p.end - p.start) for p in done[:MAX_PLACES_SHOWN])
        message = f"{path} has {len(done)} of the diff's {len(placed)} hunks already, but not the others"
        return EditResult(Outcome.DRIFTED, source, finding=Finding(message, _REMAKE, shown))
    if clash := _clash(placed):
        shown = (excerpt_of("found", lines, clash.start, clash.end - clash.start),)
        finding = Finding(f"two hunks fit only the same lines of {path}", _REMAKE, shown)
        return EditResult(Outcome.MISMATCH, source, finding=finding)
    if len(done) == len(placed):
        return EditResult(Outcome.PRESENT, source, numbers)
    return EditResult(Outcome.APPLIED, _patched(lines, placed, compared is not lines), numbers)


def _lf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def _only_endings_change(hunks: Sequence[Hunk]) -> bool:
    return any(_lf(b"".join(hunk.old)) == _lf(b"".join(hunk.new)) for hunk in hunks)


def _context_above(hunk: Hunk) -> int:
    return next(number for number, (tag, _) in enumerate(hunk.lines) if tag != " ")


def _whole_file(diff: FileDiff, source: bytes, path: str) -> EditResult:
    old = b"".join(line for hunk in diff.hunks for line in hunk.old)
    new = b"".join(line for hunk in diff.hunks for line in hunk.new)
    if _lf(source) == _lf(new):
        return EditResult(Outcome.PRESENT, source, (1,))
    if _lf(source) == _lf(old):
        return EditResult(Outcome.APPLIED, new, (1,))
    verb = "creates" if diff.old_path is None else "deletes"
    shown = nearest_passage(split_lines(old or new), split_lines(source))
    finding = Finding(f"{path} is there, and differs from the file that the diff {verb}", _REMAKE, shown)
    return EditResult(Outcome.DRIFTED, source, finding=finding)


def _places_in_known_file(diff: FileDiff, source: bytes) -> list[list[HunkPlace]] | None:
    """Where git's `index` line names this very content, the hunks' line numbers leave no doubt."""
    name = hashlib.sha1(b"blob %d\0%s" % (len(source), source), usedforsecurity=False).hexdigest()
    for known, done in ((diff, False), (diff.reversed(), True)):
        if len(known.old_blob) >= 7 and name.startswith(known.old_blob):
            lines = split_lines(source)
            places = [
                HunkPlace(hunk.old_start, hunk.old_start + len(hunk.old), done, 0) for hunk in known.hunks
            ]
            if all(lines[p.start : p.end] == hunk.old for p, hunk in zip(places, known.hunks, strict=True)):
                return [[place] for place in places]
    return None


def _unplaced(
    name: str, hunk: Hunk, found: list[HunkPlace], lines: list[bytes], path: str
) -> tuple[Outcome, Finding]:
    if found:
        shown = tuple(
            excerpt_of("done" if place.done else "found", lines, place.start, place.end - place.start)
            for place in found[:MAX_PLACES_SHOWN]
        )
        message = f"{name} fits {len(found)} places in {path} equally well"
        return Outcome.MISMATCH, Finding(message, _MORE_CONTEXT, shown)
    if not hunk.old:
        return Outcome.MISMATCH, Finding(
            f"{name} has no context, so it fits anywhere in {path}", _MORE_CONTEXT
        )
    message = f"{name} does not fit {path}"
    if find_places([replace(hunk, heading=b"")], lines)[0]:
        message += f" inside `{hunk.heading.decode(errors='replace')}`"
    elif find_places([replace(hunk, heading=b"", at_start=False, at_end=False)], lines)[0]:
        message += f" at the file's {'start' if hunk.at_start else 'end'}, where its lack of context puts it"
    return Outcome.DRIFTED, Finding(message, _REMAKE, nearest_passage(hunk.old, lines, hunk.old_start))


def _clash(placed: Sequence[tuple[HunkPlace, Hunk]]) -> HunkPlace | None:
    """Hunks may share context, but neither may change a line that the other has."""
    for (first, upper), (second, lower) in itertools.pairwise(placed):
        below = next(number for number, (tag, _) in enumerate(reversed(upper.lines)) if tag != " ")
        if first.end - second.start > min(below, _context_above(lower)):
            return second
    return None


def _patched(lines: list[bytes], placed: Sequence[tuple[HunkPlace, Hunk]], own_endings: bool) -> bytes:
    out: list[bytes] = []
    copied = 0
    for place, hunk in placed:
        at = place.start
        for tag, line in hunk.lines:
            if tag != " ":
                out += lines[copied:at]
                copied = max(copied, at + (tag == "-"))
            if tag != "+":
                at += 1
            elif own_endings and _has_crlf_near(lines, at):
                out.append(line.replace(b"\n", b"\r\n"))
            else:
                out.append(line)
    return b"".join(out + lines[copied:])


def _has_crlf_near(lines: list[bytes], index: int) -> bool:
    ended = [line for line in lines[max(index - 2, 0) : max(index, 1)] if line.endswith(b"\n")]
    return bool(ended) and ended[-1].endswith(b"\r\n")
