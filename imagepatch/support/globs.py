"""Globs over paths: `*`, `?` and `[ab]` stay within one name, and `**` is any number of folders."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import reduce

Positions = frozenset[int]
"""How many of a glob's parts a path may have used up. Empty when nothing below that path can match."""


def is_glob(text: str) -> bool:
    return re.search(r"[*?]|\[[^/]+\]", text) is not None


def is_selected(path: str, glob: str) -> bool:
    """For `only` and `exclude`, as in git: `*` crosses folders, and `**/` may also stand for no folder."""
    return any(fnmatchcase(path, each) for each in (glob, glob.replace("**/", "")))


def is_excluded(path: str, globs: Iterable[str]) -> bool:
    """To leave out a folder is to leave out all that it holds."""
    plain = map(posixpath.normpath, globs)
    return any(is_selected(path, glob) or is_selected(path, f"{glob}/*") for glob in plain)


class Glob:
    """Read a name at a time, so that a search enters no folder in vain."""

    def __init__(self, text: str) -> None:
        self._parts = f"{text}/*".split("/") if text.split("/")[-1] == "**" else text.split("/")

    def _with_skips(self, at: int) -> set[int]:
        return {at, *(self._with_skips(at + 1) if self._parts[at : at + 1] == ["**"] else ())}

    def step(self, positions: Positions, name: str) -> Positions:
        reached: set[int] = set()
        for at in positions - {len(self._parts)}:
            part = self._parts[at]
            # A folder may really be named `[id]`.
            if name == part or fnmatchcase(name, part):
                reached |= self._with_skips(at + (part != "**"))
        return frozenset(reached)

    def after(self, path: str) -> Positions:
        return reduce(self.step, path.split("/"), frozenset(self._with_skips(0)))

    def is_complete(self, positions: Positions) -> bool:
        return len(self._parts) in positions

    def matches(self, path: str) -> bool:
        return self.is_complete(self.after(path))
