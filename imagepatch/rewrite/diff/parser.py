"""Reading unified diffs as git, GitHub and `diff -u` write them."""

import codecs
import json
import re
from dataclasses import replace

from imagepatch.rewrite.diff.lines import split_lines
from imagepatch.rewrite.diff.model import FileDiff, Hunk, Tag
from imagepatch.rewrite.edits import EditError

_NUMBERS = rb"(\d{1,9})(?:,(\d{1,9}))?"
_HUNK = re.compile(rb"@@ -" + _NUMBERS + rb" \+" + _NUMBERS + rb" @@ ?(.*)")
_COMMIT = re.compile(rb"(From|commit) [0-9a-f]{40,64}\b")
_GIT_FIELD = re.compile(
    rb"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)|(?:\w*similarity )?index) (.+)"
)
_INDEX = re.compile(rb"([0-9a-f]+)\.\.([0-9a-f]+)(?: ([0-7]+))?")
_QUOTED = re.compile(rb'"((?:[^"\\]|\\.)*)"')
_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)")
_ESCAPED = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))
_BINARY = re.compile(rb"Binary files (.+) and (.+) differ")
_ONLY_IN = re.compile(rb"Only in (.+): (.+\.py)")
_STATISTIC = re.compile(rb" \S.* \| +(\d+( [-+]*)?|Bin.*)$")
_TIME = re.compile(rb"\t| +(?=\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)")
# `diff -N` dates a missing file at the epoch, in local time.
_EPOCH = re.compile(rb"(1970-01-01|1969-12-31) \d\d:\d\d:00(\.0+)? [-+]\d{4}")
_TAGS: dict[bytes, Tag] = {b" ": " ", b"-": "-", b"+": "+"}
_NO_FILE = b"/dev/null"
_IS_BINARY = "is a binary file, which a diff cannot change here: use `copy`"
_IS_ON_ONE_SIDE = "is new or deleted, but the diff leaves its lines out: make it with `diff -ruN`"
_KINDS = {b"120000": "is a symlink, which a diff cannot change here", b"160000": "is a submodule"}
_MAKE_AGAIN = "Make the diff again with `git diff` or `diff -u`: its hunks do not survive editing by hand."


class DiffParser:
    def __init__(self, content: bytes, strip: int) -> None:
        self.strip = strip
        self.lines = _lines_as_written(content)
        self.at = 0

    def commits(self) -> list[list[FileDiff]]:
        commits: list[list[FileDiff]] = [[]]
        while self.at < len(self.lines):
            line = self._peek()
            if _COMMIT.match(line):
                commits.append([])
                self._skip_message()
            elif line.startswith(b"diff --git "):
                commits[-1].append(self._git_file())
            elif self._at_names():
                commits[-1].append(self._plain_file())
            elif line.startswith((b"diff --cc ", b"diff --combined ")):
                raise self._error("is a merge's combined diff", "Use `git diff PARENT MERGE`.")
            elif line.startswith(b"@@ -"):
                raise self._error("begins a hunk that does not follow a file's header or another hunk")
            else:
                if binary := _BINARY.fullmatch(line):
                    commits[-1].append(self._mentioned(binary[2], _IS_BINARY))
                elif lone := _ONLY_IN.fullmatch(line):
                    commits[-1].append(self._mentioned(lone[1] + b"/" + lone[2], _IS_ON_ONE_SIDE))
                self.at += 1
        return commits

    def _mentioned(self, name: bytes, obstacle: str) -> FileDiff:
        """A file that `diff -r` names without giving its changes."""
        return self._named(FileDiff("", "", line=self.at + 1, obstacle=obstacle), name, name)

    def _peek(self, ahead: int = 0) -> bytes:
        index = self.at + ahead
        return self.lines[index].rstrip(b"\r\n") if index < len(self.lines) else b""

    def _error(self, problem: str, hint: str = _MAKE_AGAIN) -> EditError:
        return EditError("patch", f"line {min(self.at + 1, len(self.lines))} of the diff {problem}", hint)

    def _skip_message(self) -> None:
        """A commit's message may quote a diff. In a mail the real one follows `---` and the statistics."""
        self.at += 1
        for index in range(self.at, len(self.lines) - 1):
            if _COMMIT.match(self.lines[index]):
                return
            if self.lines[index] == b"---\n" and _STATISTIC.match(self.lines[index + 1]):
                self.at = index
                return

    def _at_names(self) -> bool:
        return self._peek().startswith(b"--- ") and self._peek(1).startswith(b"+++ ")

    def _names(self) -> tuple[bytes | None, bytes | None]:
        names = _name(self._peek()[4:]), _name(self._peek(1)[4:])
        if names == (None, None):
            raise self._error("names no file")
        self.at += 2
        return names

    def _plain_file(self) -> FileDiff:
        line = self.at + 1
        old, new = self._names()
        hunks = self._hunks()
        if old and new:
            # Two names mean one file: `diff -u x.py.orig x.py`, or `diff -u x.py x.py.new`.
            old = new = old if new.startswith(old) else new
            if _EPOCH.search(self.lines[line - 1]) and not any(hunk.old for hunk in hunks):
                old = None
            elif _EPOCH.search(self.lines[line]) and not any(hunk.new for hunk in hunks):
                new = None
        return self._named(FileDiff("", "", hunks, line=line), old, new)

    def _git_file(self) -> FileDiff:
        line = self.at + 1
        old = new = _git_name(self._peek().removeprefix(b"diff --git "))
        self.at += 1
        fields: dict[bytes, bytes] = {}
        while field := _GIT_FIELD.fullmatch(self._peek()):
            fields[field[1]] = field[2]
            self.at += 1
        diff = self._from_fields(fields, line)
        if self._at_names():
            old, new = self._names()
            diff = replace(diff, hunks=self._hunks())
            if old and new:
                old = new  # `git diff --no-index a.py b.py` is no rename
        elif self._peek() == b"GIT binary patch" or _BINARY.fullmatch(self._peek()):
            diff = replace(diff, obstacle=_IS_BINARY)
            self.at += 1
        elif not fields.keys() & {
            b"new mode",
            b"new file mode",
            b"deleted file mode",
            b"rename to",
            b"copy to",
        }:
            raise self._error("should begin the file's changes")
        elif diff.old_blob.strip("0") not in _EMPTY_BLOBS or diff.new_blob.strip("0") not in _EMPTY_BLOBS:
            raise self._error("should begin the changes that the `index` line above it announces")
        for verb in (b"rename", b"copy"):
            if verb + b" from" in fields and verb + b" to" in fields:
                # These lines lack the `a/` and `b/`.
                prefix = b"a/" if self.strip else b""
                old, new = (prefix + _unquoted(fields[verb + end]) for end in (b" from", b" to"))
        old = None if b"new file mode" in fields else old
        new = None if b"deleted file mode" in fields else new
        return self._named(diff, old, new)

    def _from_fields(self, fields: dict[bytes, bytes], line: int) -> FileDiff:
        index = _INDEX.fullmatch(fields.get(b"index", b""))
        old_mode = fields.get(b"old mode") or fields.get(b"deleted file mode")
        new_mode = fields.get(b"new mode") or fields.get(b"new file mode")
        modes = [mode for mode in (old_mode, new_mode, index and index[3]) if mode]
        if not all(re.fullmatch(rb"[0-7]{6}", mode) for mode in modes):
            raise self._error("follows a header with a malformed mode")
        return FileDiff(
            "",
            "",
            old_mode=int(old_mode, 8) & 0o777 if old_mode else None,
            new_mode=int(new_mode, 8) & 0o777 if new_mode else None,
            is_copy=b"copy to" in fields,
            line=line,
            old_blob=index[1].decode() if index else "",
            new_blob=index[2].decode() if index else "",
            obstacle=next((_KINDS[mode] for mode in modes if mode in _KINDS), None),
        )

    def _named(self, diff: FileDiff, old: bytes | None, new: bytes | None) -> FileDiff:
        """A path that `strip` uses up is only flagged, as `only` may yet leave that file out."""
        if not (old or new):
            raise self._error("follows a header whose file name cannot be made out")
        paths: list[str | None] = []
        for name in (old, new):
            if not name:
                paths.append(None)
                continue
            text = name.decode(errors="replace")
            parts = re.split("/+", text)
            kept = [part for part in parts[self.strip :] if part != "."]
            if not any(kept):
                problem = f"has too few folders in the diff ({text}) for `strip: {self.strip}`"
                diff, kept = replace(diff, obstacle=problem), [parts[-1] or text]
            elif ".." in kept or not kept[-1] or "\0" in text or text.encode() != name:
                diff = replace(diff, obstacle="is not a plain path to a file")
            paths.append("/".join(kept))
            diff = replace(diff, stripped=tuple(parts[: min(self.strip, len(parts) - 1)]))
        if (not old and any(hunk.old for hunk in diff.hunks)) or (not new and any(h.new for h in diff.hunks)):
            raise self._error("follows hunks that have lines for a file that does not exist")
        return replace(diff, old_path=paths[0], new_path=paths[1])

    def _hunks(self) -> tuple[Hunk, ...]:
        hunks = [self._hunk()]
        while True:
            while self.at < len(self.lines) and not self._peek().strip():
                self.at += 1
            if not self._peek().startswith(b"@@"):
                break
            hunks.append(self._hunk())
        # Lines beyond a hunk's counts would be dropped in silence. A mail's signature follows `-- `.
        line = self._peek()
        is_signature = line in (b"-- ", b"--") and self._peek(1)[:1] not in _TAGS
        if line[:1] in _TAGS and not is_signature and not self._at_names():
            raise self._error("belongs to no hunk: the counts in the `@@` line above it are too small")
        return tuple(hunks)

    def _hunk(self) -> Hunk:
        header = _HUNK.fullmatch(self._peek())
        if not header:
            raise self._error("should begin a hunk, as in `@@ -1,3 +1,4 @@`")
        old_count, new_count = int(header[2] or 1), int(header[4] or 1)
        # An empty side gives the line before it, where any other gives its own first line.
        old_start, new_start = (
            max(int(header[1]) - bool(old_count), 0),
            max(int(header[3]) - bool(new_count), 0),
        )
        self.at += 1
        lines: list[tuple[Tag, bytes]] = []
        while old_count or new_count:
            if self.at >= len(self.lines):
                raise self._error("ends it in the middle of a hunk")
            raw = self.lines[self.at]
            # Editors and mailers strip the space from an empty context line.
            raw = b" " + raw if raw in (b"\n", b"\r\n") else raw
            tag = _TAGS.get(raw[:1])
            old_count, new_count = old_count - (tag != "+"), new_count - (tag != "-")
            if tag is None or old_count < 0 or new_count < 0:
                raise self._error("does not agree with the counts in the `@@` line above it")
            self.at += 1
            if self._peek().startswith(b"\\ "):
                if (old_count and tag != "+") or (new_count and tag != "-") or len(raw) == 2:
                    raise self._error("marks the end of a file where none can be")
                raw = raw[:-1]
                self.at += 1
            lines.append((tag, raw[1:]))
        if all(tag == " " for tag, _ in lines):
            raise self._error("follows a hunk that changes nothing")
        has_context = any(tag == " " for tag, _ in lines)
        at_start = has_context and lines[0][0] != " " and old_start == 0
        at_end = (has_context and lines[-1][0] != " ") or any(line[-1:] != b"\n" for _, line in lines)
        return Hunk(old_start, new_start, tuple(lines), header[5].strip(), at_start, at_end)


_EMPTY_BLOBS = frozenset(
    name[:length].strip("0")
    for name in (
        "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
        "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
    )
    for length in range(65)
)
"""Git's SHA-1 and SHA-256 names for an empty file, abbreviated to any length."""


def _lines_as_written(content: bytes) -> list[bytes]:
    """Undo what saving did: UTF-16 from PowerShell, a BOM, CRLF on every line, a lost last line break."""
    content = content.removeprefix(codecs.BOM_UTF8)
    if (encoding := json.detect_encoding(content)) != "utf-8":  # other bytes are the patched file's own
        content = content.decode(encoding, errors="replace").encode()
    if content.count(b"\n") == content.count(b"\r\n"):
        content = content.replace(b"\r\n", b"\n")
    return split_lines(content if content.endswith(b"\n") else content + b"\n")


def _unquoted(name: bytes) -> bytes:
    def character(escape: re.Match[bytes]) -> bytes:
        code = escape[1]
        return bytes([int(code, 8) if len(code) == 3 else _ESCAPED.get(code[0], code[0])])

    quoted = _QUOTED.match(name)
    return _ESCAPE.sub(character, quoted[1]) if quoted else name


def _name(field: bytes) -> bytes | None:
    name = _unquoted(field) if field.startswith(b'"') else _TIME.split(field, maxsplit=1)[0]
    return None if name in (_NO_FILE, b"") else name


def _git_name(names: bytes) -> bytes | None:
    """The one path in `a/PATH b/PATH`. Spaces are not quoted, but both halves are equally long."""
    middle = len(names) // 2
    if names[middle : middle + 1] == b" ":
        return _unquoted(names[middle + 1 :])
    return _unquoted(names.split(b" ")[1]) if names.count(b" ") == 1 else None
