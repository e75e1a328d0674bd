"""One file's part of a unified diff, as plain values."""

import hashlib
import posixpath
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

from imagepatch.support import is_selected

Tag = Literal[" ", "-", "+"]

_COMPILED_SUFFIXES = ".c .cc .cpp .cxx .h .hh .hpp .hxx .inl .cu .cuh .hip .rs .go .pyx .pxd .pxi .f90 .mm"
COMPILED_SUFFIXES = frozenset(_COMPILED_SUFFIXES.split())
_OPPOSITE: dict[Tag, Tag] = {" ": " ", "-": "+", "+": "-"}


def blob_name(content: bytes) -> str:
    """What git calls this content, in a diff's `index` line."""
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).hexdigest()


@dataclass(frozen=True)
class Hunk:
    old_start: int
    """How many lines of the old file come before the hunk."""
    new_start: int
    lines: tuple[tuple[Tag, bytes], ...]
    """Each line has its own ending, or none at the end of a file."""
    heading: bytes = b""
    """What follows the second `@@`: the definition that the hunk lies in."""
    at_start: bool = False
    """The hunk has no context above because the file begins there."""
    at_end: bool = False

    @cached_property
    def old(self) -> list[bytes]:
        return [line for tag, line in self.lines if tag != "+"]

    @cached_property
    def new(self) -> list[bytes]:
        return [line for tag, line in self.lines if tag != "-"]

    @cached_property
    def context_above(self) -> int:
        return next(number for number, (tag, _) in enumerate(self.lines) if tag != " ")

    @property
    def added_lines(self) -> list[int]:
        """Counted from 1 in `new`."""
        tags = (tag for tag, _ in self.lines if tag != "-")
        return [number for number, tag in enumerate(tags, 1) if tag == "+"]

    def reversed(self) -> Self:
        lines = tuple((_OPPOSITE[tag], line) for tag, line in self.lines)
        return replace(self, old_start=self.new_start, new_start=self.old_start, lines=lines)


@dataclass(frozen=True)
class FileDiff:
    old_path: str | None
    """None for a new file."""
    new_path: str | None
    """None for a deleted file."""
    hunks: tuple[Hunk, ...] = ()
    old_mode: int | None = None
    new_mode: int | None = None
    """Permission bits, only where the diff creates the file or changes them."""
    is_copy: bool = False
    line: int = 1
    """Where this part begins in the diff."""
    old_blob: str = ""
    """The start of git's object name for the content, from the `index` line."""
    new_blob: str = ""
    obstacle: str | None = None
    """What the diff's headers show to be in the way of applying it."""
    stripped: tuple[str, ...] = ()
    """The folders that `strip` took from the path."""

    @property
    def path(self) -> str:
        """The name to show, and to match `only` against."""
        return self.new_path or self.old_path or ""

    @property
    def is_compiled(self) -> bool:
        return posixpath.splitext(self.path)[1].lower() in COMPILED_SUFFIXES

    def within(self, folder: str) -> Self:
        paths = self.old_path, self.new_path
        old, new = (path and posixpath.normpath(posixpath.join(folder, path.lstrip("/"))) for path in paths)
        return replace(self, old_path=old, new_path=new, stripped=())

    def is_selected_by(self, glob: str) -> bool:
        return any(is_selected(path, glob) for path in (self.old_path, self.new_path) if path)

    @property
    def refusal(self) -> str | None:
        """Why this part cannot be applied to an image."""
        return self.obstacle and f"{self.path} {self.obstacle}"

    def reversed(self) -> Self:
        obstacle = "is a copy, which cannot be reversed" if self.is_copy else None
        return replace(
            self,
            old_path=self.new_path,
            new_path=self.old_path,
            hunks=tuple(hunk.reversed() for hunk in self.hunks),
            old_mode=self.new_mode,
            new_mode=self.old_mode,
            old_blob=self.new_blob,
            new_blob=self.old_blob,
            obstacle=self.obstacle or obstacle,
        )
