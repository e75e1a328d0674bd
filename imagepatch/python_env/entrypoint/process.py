"""A program about to start, and how its name is looked up."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from imagepatch.python_env.entrypoint.shell_words import UNKNOWN
from imagepatch.python_env.launch import DEFAULT_PATH
from imagepatch.python_env.lookup import entry_at, is_file
from imagepatch.support import Files, normal_path

PYTHON_NAME = re.compile(r"(?:python|pypy|platform-python)(?:(\d\.\d+t?)|\d)?[dm]?")


@dataclass(frozen=True)
class Process:
    """`env` holds the working directory as PWD. With no `words`, the command is only given at run time."""

    words: tuple[str, ...]
    env: Mapping[str, str]

    @property
    def working_dir(self) -> str:
        return self.env.get("PWD") or "/"

    def running(self, *words: str) -> "Process":
        return replace(self, words=words)

    def with_env(self, changes: Mapping[str, str]) -> "Process":
        return replace(self, env={**self.env, **changes})

    def absolute(self, path: str) -> str:
        return normal_path(posixpath.join(self.working_dir, path))

    def which(self, files: Files, *names: str) -> str | None:
        """The first of these programs on PATH. A tree that keeps no modes has no executable bits to ask."""
        folders = (self.env.get("PATH") or DEFAULT_PATH).split(":")
        paths = [
            self.absolute(name if "/" in name else posixpath.join(folder, name))
            for folder in folders
            for name in names
        ]
        present = [path for path in paths if is_file(files, path)]
        executable = [path for path in present if (entry := entry_at(files, path)) and entry.mode & 0o111]
        return next(iter(executable or present), None)

    def path_is_unknown_before(self, program: str) -> bool:
        earlier = self.env.get("PATH", "").partition(posixpath.dirname(program))[0]
        return UNKNOWN in earlier


@dataclass
class Doubts:
    """What could not be followed. It matters only where the image holds another copy of a file."""

    interpreter: list[str] = field(default_factory=list)
    import_path: list[str] = field(default_factory=list)
