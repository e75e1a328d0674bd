"""A distribution's RECORD: CSV rows of path, hash and size. Rows that do not change keep their bytes."""

import base64
import csv
import hashlib
import io
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from imagepatch.python_env.lookup import is_file, resolved
from imagepatch.support import Files, real_path


class RecordRow(NamedTuple):
    path: str
    hash: str
    size: str


def record_hash(content: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


class WheelRecord:
    def __init__(self, files: Files, dist_info: str) -> None:
        self._files = files
        self.folder = real_path(files, posixpath.dirname(dist_info))
        path = f"{dist_info}/RECORD"
        self.path = real_path(files, path) if is_file(files, path) else None
        self.content = files.read(self.path) if self.path else b""

    def rows(self) -> list[RecordRow]:
        return [_parse(line) for line in self.content.splitlines() if line]

    def _spans(self, path: str) -> Iterator[tuple[int, int, RecordRow]]:
        """The rows for a real path, however they spell it. Only lines that hold its name are parsed."""
        name = _encode(posixpath.basename(path)).replace(b'"', b'""')
        folder = _encode(posixpath.basename(posixpath.dirname(path)))
        end = 0
        while (at := self.content.find(name, end)) >= 0:
            start = self.content.rfind(b"\n", 0, at) + 1
            end = self.content.find(b"\n", at) + 1 or len(self.content)
            line = self.content[start:end]
            if line.lstrip(b'"').startswith((name, b".", b"/")) or folder + b"/" + name in line:
                row = _parse(line)
                if resolved(self._files, posixpath.join(self.folder, row.path)) == path:
                    yield start, end, row

    def rows_of(self, path: str) -> list[RecordRow]:
        return [row for _, _, row in self._spans(path)]

    def lists(self, path: str) -> bool:
        return any(self._spans(path))

    def lists_under(self, folder: str) -> bool:
        prefix = _encode(posixpath.relpath(folder, self.folder)) + b"/"
        return self.content.startswith(prefix) or b"\n" + prefix in self.content

    def update(self, path: str, content: bytes | None) -> None:
        """Rewrite or remove a file's rows. Bytecode is listed with no hash, and comes back: its row stays."""
        for start, end, row in reversed(list(self._spans(path))):
            if content is not None:
                old = self.content[start:end]
                line = _line(row.path, content) + old[len(old.rstrip(b"\r\n")) :]
            elif row.hash or not path.endswith(".pyc"):
                line = b""
            else:
                continue
            self.content = self.content[:start] + line + self.content[end:]

    def forget_bytecode(self, sources: set[str]) -> None:
        def is_of_one(line: bytes) -> bool:
            cached = re.fullmatch(r"(.*)__pycache__/(.+?)\.\w+-\d+(\.opt-\d)?\.pyc", _parse(line).path)
            return bool(cached and posixpath.normpath(f"{self.folder}/{cached[1]}{cached[2]}.py") in sources)

        lines = self.content.splitlines(keepends=True)
        self.content = b"".join(line for line in lines if not (b".pyc" in line and is_of_one(line)))

    def add(self, path: str, content: bytes) -> None:
        ending = b"\r\n" if b"\r\n" in self.content else b"\n"
        if not self.content.endswith(b"\n"):
            self.content += ending
        self.content += _line(posixpath.relpath(path, self.folder), content) + ending


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _parse(line: bytes) -> RecordRow:
    try:
        cells = next(csv.reader([line.decode("utf-8", "surrogateescape").rstrip("\r\n")]), [])
    except csv.Error:
        cells = []
    return RecordRow(*[*cells, "", "", ""][:3])


def _line(path: str, content: bytes) -> bytes:
    output = io.StringIO()
    csv.writer(output).writerow([path, record_hash(content), len(content)])
    return _encode(output.getvalue().removesuffix("\r\n"))
