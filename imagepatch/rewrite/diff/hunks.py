"""Applying one file's hunks: at any offset, never with fuzz, and never twice."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from imagepatch.formats import Excerpt, Outcome
from imagepatch.rewrite.diff.hunk_places import HunkFinder, HunkPlace, Placing, at_named_lines
from imagepatch.rewrite.diff.lines import (
    MAX_EXCERPT_WIDTH,
    differences,
    excerpt_of,
    nearest_passage,
    nearest_start,
    split_lines,
)
from imagepatch.rewrite.diff.model import FileDiff, Hunk, blob_name
from imagepatch.rewrite.memory import remembered
from imagepatch.rewrite.results import EditResult, Finding

MAX_PLACES_SHOWN = 10
MAX_HUNKS_EXPLAINED = 100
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


@remembered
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
        compared = [_lf(line) for line in lines] if b"\r" in source else list(lines)
    placings = known or HunkFinder(hunks, compared, is_other_version=bool(diff.old_blob)).placings()
    if any(len(each.places) != 1 or each.doubt for each in placings):
        return _failure(hunks, placings, compared, source, path)

    placed = sorted(zip((each.places[0] for each in placings), hunks, strict=True), key=lambda pair: pair[0])
    numbers = tuple(place.start + hunk.context_above + 1 for place, hunk in placed)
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
        added = tuple(tuple(place.start + each for each in hunk.added_lines) for place, hunk in placed)
        return EditResult(Outcome.PRESENT, source, numbers, done_lines=added)
    return EditResult(Outcome.APPLIED, _patched(lines, placed, compared is not lines), numbers)


def _lf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def _only_endings_change(hunks: Sequence[Hunk]) -> bool:
    return any(_lf(b"".join(hunk.old)) == _lf(b"".join(hunk.new)) for hunk in hunks)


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


def _places_in_known_file(diff: FileDiff, source: bytes) -> list[Placing] | None:
    """Where git's `index` line names this very content, the hunks' line numbers leave no doubt."""
    name = blob_name(source)
    for blob, done in ((diff.old_blob, False), (diff.new_blob, True)):
        if len(blob) >= 7 and name.startswith(blob):
            return at_named_lines(diff.hunks, split_lines(source), done)
    return None


def _failure(
    hunks: Sequence[Hunk], placings: Sequence[Placing], lines: list[bytes], source: bytes, path: str
) -> EditResult:
    """Every hunk that has no one place, so that one run lists all the work."""
    failed = [number for number, each in enumerate(placings) if len(each.places) != 1 or each.doubt]
    messages = []
    shown: list[Excerpt] = []
    for number in failed[:MAX_HUNKS_EXPLAINED]:
        problem, excerpts = _unplaced(hunks[number], placings[number], lines)
        messages.append(
            f"hunk {number + 1} of {len(hunks)} (line {hunks[number].old_start + 1}) of {path} {problem}"
        )
        shown += excerpts
    if rest := failed[MAX_HUNKS_EXPLAINED:]:
        messages.append(f"these hunks fail too: {', '.join(str(number + 1) for number in rest)}")
    # `optional` may skip drift, so lines that still fit somewhere are drift only beside a changed look-alike.
    is_drift = any(hunks[n].old and (not placings[n].places or placings[n].rival is not None) for n in failed)
    finding = Finding("\n  ".join(messages), _REMAKE if is_drift else _MORE_CONTEXT, tuple(shown))
    unfixed_twins = tuple(
        place.start + hunks[n].context_above + 1
        for n in failed
        if any(place.done for place in placings[n].places)
        for place in placings[n].places[:MAX_PLACES_SHOWN]
        if not place.done
    )
    outcome = Outcome.DRIFTED if is_drift or unfixed_twins else Outcome.MISMATCH
    return EditResult(outcome, source, unfixed_twins, finding)


def _unplaced(hunk: Hunk, placing: Placing, lines: list[bytes]) -> tuple[str, tuple[Excerpt, ...]]:
    shown = tuple(
        excerpt_of("done" if place.done else "found", lines, place.start, place.end - place.start)
        for place in placing.places[:MAX_PLACES_SHOWN]
    )
    if placing.rival is not None:
        return placing.doubt, (*shown, excerpt_of("alike", lines, placing.rival, len(hunk.old)))
    if shown or placing.doubt:
        return placing.doubt or f"fits {len(placing.places)} places equally well", shown
    if not hunk.old:
        return "has no context, so it fits anywhere", ()
    start = nearest_start(hunk.old, lines, hunk.old_start)
    if start is None:
        return f"does not fit: nothing is like {_quoted(max(hunk.old, key=len))}", ()
    start = max(start, 0)
    passage = lines[start : start + len(hunk.old)]
    # The lines that agree best may lie below an added or dropped one, so compare from a little higher.
    top = max(start - len(hunk.old), 0)
    changes = differences(hunk.old, lines[top : start + 2 * len(hunk.old)])
    change = next((c for c in changes if c.old_end > 0 and c.old_start < len(hunk.old)), None)
    if change is None or passage == hunk.old:
        problem = f"does not fit at the file's {'start' if hunk.at_start else 'end'}"
        return f"{problem}, where its lack of context puts it", (
            excerpt_of("nearest", lines, start, len(passage)),
        )
    at = max(top + (change.new_start if change.old_start else change.new_end - change.old_end), 0)
    found = f"line {at + 1} is {_quoted(lines[at])}" if at < len(lines) else "the file ends"
    above = min(change.old_start, 3, at)
    excerpt = excerpt_of("nearest", lines, at - above, len(hunk.old) - change.old_start + above)
    return f"does not fit: it expects {_quoted(hunk.old[change.old_start])}, but {found}", (excerpt,)


def _quoted(line: bytes) -> str:
    """With its white space, which may be all that differs."""
    return repr(line.removesuffix(b"\n")[:MAX_EXCERPT_WIDTH].decode(errors="replace"))


def _clash(placed: Sequence[tuple[HunkPlace, Hunk]]) -> HunkPlace | None:
    """Hunks may share context, but neither may change a line that the other has."""
    for (first, upper), (second, lower) in itertools.pairwise(placed):
        below = next(number for number, (tag, _) in enumerate(reversed(upper.lines)) if tag != " ")
        if first.end - second.start > min(below, lower.context_above):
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
