"""The diffs in a record. An auditor reads them, so they are checked like the hashes beside them."""

import re
from contextlib import suppress

from imagepatch.formats import RecordedFile
from imagepatch.rewrite import EditError, parse_diff, split_lines, unified_diff
from imagepatch.support import Files, read_if_file, sha256


def file_diffs(diff: str) -> list[str]:
    return [part for part in re.split(r"(?m)^(?=diff --git )", diff) if part]


def is_diff_of(diff: str, path: str) -> bool:
    return diff.partition("\n")[0] == unified_diff(None, b"", path).partition("\n")[0]


def content_before(file: RecordedFile, diff: str, after: bytes | None, base: Files) -> bytes | None:
    """What the diff turns into `after`. Raises ValueError unless that has the recorded hash."""
    if file.before is None:
        before = None
    else:
        with suppress(EditError, ValueError):
            before = _undone(diff, after or b"")
            if sha256(before) == file.before and is_diff_of(diff, file.path):
                return before
        # A diff of bytes that are not UTF-8 text cannot be undone, but it can be made again.
        before = read_if_file(base, file.path)
        if before is None or sha256(before) != file.before:
            raise ValueError(file.path)
    if unified_diff(before, after, file.path) != diff:
        raise ValueError(file.path)
    return before


def _undone(diff: str, after: bytes) -> bytes:
    """With no offsets: the diff was made from these very bytes."""
    (parsed,) = parse_diff(diff.encode(), 1)
    lines = split_lines(after)
    for hunk in reversed(parsed.hunks):
        place = slice(hunk.new_start, hunk.new_start + len(hunk.new))
        if lines[place] != hunk.new:
            raise ValueError(parsed.path)
        lines[place] = hunk.old
    return b"".join(lines)
