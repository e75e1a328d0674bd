"""Folding a series of commits into one change per file.

Taken one by one, they could not be recognised as done: a later commit may rewrite an earlier one's lines.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from imagepatch.rewrite.diff.lines import Difference, differences
from imagepatch.rewrite.diff.model import FileDiff, Hunk, Tag
from imagepatch.rewrite.edits import EditError


def net_changes(commits: Sequence[Sequence[FileDiff]]) -> list[FileDiff]:
    """Each result leads from the files as they were before the first commit to those after the last."""
    written: dict[str, FileDiff] = {}
    deleted: dict[str, FileDiff] = {}
    for commit in commits:
        # Git's copies and renames start from the files as they were before their commit.
        earlier = dict(written)
        for diff in commit:
            if diff.old_path is None:
                first = deleted.pop(diff.path, None)
            elif diff.new_path in (None, diff.old_path):
                first = written.pop(diff.old_path, None)
            else:
                first = earlier.get(diff.old_path)
                if first and not diff.is_copy and written.get(diff.old_path) is first:
                    del written[diff.old_path]
            net = _combined(first, diff) if first else diff
            if net.new_path is not None:
                if written.setdefault(net.new_path, net) is not net:
                    raise _unrelated(diff)
            elif net.old_path is not None and not net.is_copy:
                deleted[net.old_path] = net
    # A file that is deleted and then has another moved onto its name must go first.
    return sorted([*deleted.values(), *written.values()], key=lambda diff: diff.line)


def tagged_lines(
    old: Sequence[bytes], new: Sequence[bytes], changes: Sequence[Difference], start: int, end: int
) -> tuple[tuple[Tag, bytes], ...]:
    """A hunk's lines for `old[start:end]`, in which all of `changes` lie."""
    tagged: list[tuple[Tag, bytes]] = []
    for change in changes:
        tagged += [(" ", line) for line in old[start : change.old_start]]
        tagged += [("-", line) for line in old[change.old_start : change.old_end]]
        tagged += [("+", line) for line in new[change.new_start : change.new_end]]
        start = change.old_end
    tagged += [(" ", line) for line in old[start:end]]
    return tuple(tagged)


def _unrelated(diff: FileDiff) -> EditError:
    return EditError(
        "patch",
        f"line {diff.line} of the diff changes {diff.path} again, but not as the earlier change left it",
        "Put diffs that were made against different versions in files of their own, one for each edit.",
    )


def _combined(first: FileDiff, second: FileDiff) -> FileDiff:
    hunks = []
    old_shift = new_shift = 0
    for undo, redo in _clusters([hunk.reversed() for hunk in first.hunks], second.hunks):
        members = sorted([*undo, *redo], key=lambda hunk: hunk.old_start)
        start = members[0].old_start
        between: list[bytes] = []
        for hunk in members:
            known = between[hunk.old_start - start : hunk.old_start - start + len(hunk.old)]
            if known != hunk.old[: len(known)]:
                raise _unrelated(second)
            between += hunk.old[len(known) :]
        old, new = _spliced(between, start, undo), _spliced(between, start, redo)
        if old != new:
            lines = tagged_lines(old, new, differences(old, new), 0, len(old))
            at_start, at_end = any(hunk.at_start for hunk in members), any(hunk.at_end for hunk in members)
            hunks.append(
                Hunk(start + old_shift, start + new_shift, lines, members[0].heading, at_start, at_end)
            )
        old_shift += len(old) - len(between)
        new_shift += len(new) - len(between)
    return replace(
        first,
        new_path=second.new_path,
        hunks=tuple(hunks),
        old_mode=first.old_mode or second.old_mode,
        new_mode=second.new_mode or first.new_mode,
        is_copy=first.old_path is not None and (first.is_copy or second.is_copy),
        old_blob=first.old_blob or second.old_blob,
        new_blob=second.new_blob or ("" if second.hunks else first.new_blob),
        obstacle=first.obstacle or second.obstacle,
    )


def _clusters(undo: Sequence[Hunk], redo: Sequence[Hunk]) -> Iterator[tuple[list[Hunk], list[Hunk]]]:
    """Hunks that touch one another in the file between the two commits, which is the old side of all."""
    cluster: tuple[list[Hunk], list[Hunk]] = ([], [])
    end = -1
    sided = [(side, hunk) for side, hunks in enumerate((undo, redo)) for hunk in hunks]
    for side, hunk in sorted(sided, key=lambda pair: pair[1].old_start):
        if hunk.old_start > end and any(cluster):
            yield cluster
            cluster = ([], [])
        cluster[side].append(hunk)
        end = max(end, hunk.old_start + len(hunk.old))
    if any(cluster):
        yield cluster


def _spliced(lines: list[bytes], start: int, hunks: Sequence[Hunk]) -> list[bytes]:
    lines = list(lines)
    for hunk in reversed(hunks):
        lines[hunk.old_start - start : hunk.old_start - start + len(hunk.old)] = hunk.new
    return lines
