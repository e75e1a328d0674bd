"""Unified diffs in and out."""

from collections.abc import Iterator

from imagepatch.formats import quoted_path
from imagepatch.rewrite.diff.lines import Difference, differences, split_lines
from imagepatch.rewrite.diff.model import FileDiff, blob_name
from imagepatch.rewrite.diff.parser import DiffParser
from imagepatch.rewrite.diff.series import net_changes, tagged_lines
from imagepatch.rewrite.edits import EditError

__all__ = ["FileDiff", "diff_bytes", "parse_diff", "unified_diff"]

CONTEXT_LINES = 3
Modes = tuple[int, int]
_PLAIN = (0o644, 0o644)


def parse_diff(content: bytes, strip: int) -> list[FileDiff]:
    """One entry for each file, however many commits touch it.

    Every `old_path` means the file as it was before the whole diff, also where it is copied or renamed.
    """
    commits = DiffParser(content, strip).commits()
    if not any(commits):
        raise EditError("patch", "the file holds no unified diff", _why_no_diff(content))
    if diffs := net_changes(commits):
        return diffs
    raise EditError("patch", "the diff's commits undo one another", "Check that this is the right diff.")


def _why_no_diff(content: bytes) -> str:
    if b"\x1b[" in content:
        return "It has colour codes: make it again with `--no-color`."
    if content.lstrip()[:15].lower().startswith((b"<!doctype", b"<html")):
        return "It is a web page. For a pull request, add `.diff` to its address and follow redirects."
    return "Make one with `git diff` or `diff -u`."


def unified_diff(before: bytes | None, after: bytes | None, path: str, modes: Modes = _PLAIN) -> str:
    """A git-style diff to show. None stands for no file, and no change gives no text."""
    return _written(before, after, path, 1, modes, b"").decode(errors="backslashreplace")


def diff_bytes(before: bytes | None, after: bytes | None, path: str, strip: int = 1) -> bytes:
    """The same diff with the files' own bytes, to apply. With a `strip` of 0 a path may be absolute."""
    names = (b"0" * 12 if each is None else blob_name(each)[:12].encode() for each in (before, after))
    return _written(before, after, path, strip, _PLAIN, b"index %s..%s\n" % tuple(names))


def _written(
    before: bytes | None, after: bytes | None, path: str, strip: int, modes: Modes, index: bytes
) -> bytes:
    # Git tracks only whether a file is executable.
    old_mode, new_mode = (b"100755" if mode & 0o100 else b"100644" for mode in modes)
    if before == after and (before is None or old_mode == new_mode):
        return b""
    old_name, new_name = (quoted_path(f"{side}/{path.lstrip('/')}" if strip else path) for side in "ab")
    out = [b"diff --git %s %s\n" % (old_name, new_name)]
    if before is None:
        out.append(b"new file mode %s\n" % new_mode)
        old_name = b"/dev/null"
    elif after is None:
        out.append(b"deleted file mode %s\n" % old_mode)
        new_name = b"/dev/null"
    elif old_mode != new_mode:
        out.append(b"old mode %s\nnew mode %s\n" % (old_mode, new_mode))
    if before == after:
        return b"".join(out)
    out.append(index)
    before, after = before or b"", after or b""
    if b"\0" in before or b"\0" in after:
        out.append(b"Binary files %s and %s differ\n" % (old_name, new_name))
    elif before or after:
        for marker, name in ((b"---", old_name), (b"+++", new_name)):
            out.append(b"%s %s%s\n" % (marker, name, b"\t" if b" " in name else b""))
        out += _hunk_lines(split_lines(before), split_lines(after))
    return b"".join(out)


def _hunk_lines(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    groups: list[list[Difference]] = []
    for change in differences(old, new):
        if not groups or change.old_start - groups[-1][-1].old_end > 2 * CONTEXT_LINES:
            groups.append([])
        groups[-1].append(change)
    for group in groups:
        first, last = group[0], group[-1]
        above, below = min(CONTEXT_LINES, first.old_start), min(CONTEXT_LINES, len(old) - last.old_end)
        start, end = first.old_start - above, last.old_end + below
        yield b"@@ -%s +%s @@\n" % (_range(start, end), _range(first.new_start - above, last.new_end + below))
        for tag, line in tagged_lines(old, new, group, start, end):
            yield tag.encode() + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _range(start: int, end: int) -> bytes:
    return b"%d" % end if end - start == 1 else b"%d,%d" % (start + (end > start), end - start)
