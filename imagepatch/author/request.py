"""What `new` was given: read and checked before the image is opened, which may take long."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from imagepatch.author.compose import compose
from imagepatch.author.draft import Draft, Heading
from imagepatch.author.logs import find_tracebacks
from imagepatch.author.skeleton import skeleton
from imagepatch.author.wanted_files import from_diff, from_edited
from imagepatch.errors import UsageError
from imagepatch.python_env import Environment, Launch
from imagepatch.recipe import RecipeDocument
from imagepatch.support import MAX_FILE_BYTES, Files, Progress

_WAYS = "Give --file FILE with --edited PATH, or --diff PATH, or --traceback PATH."


class Request:
    def __init__(
        self,
        file: str | None,
        edited: str | None,
        diff: str | None,
        traceback: str | None,
        only: Sequence[str] = (),
        strip: int | None = None,
        name: str | None = None,
    ) -> None:
        given = [path for path in (edited, diff, traceback) if path]
        if len(given) != 1:
            raise UsageError("`new` works from exactly one of --edited, --diff and --traceback", _WAYS)
        if edited and not file:
            raise UsageError("--edited needs --file", _WAYS)
        if (only or strip is not None) and (file or not diff):
            raise UsageError("--only and --strip go with --diff alone", "Leave them out.")
        if name is not None:
            _check_name(name)
        self._file, self._diff, self._only, self._strip = file, diff, only, strip
        self._content = _read(given[0])
        self._tracebacks = find_tracebacks(_decoded(self._content)) if traceback else []
        if traceback and not self._tracebacks:
            hint = 'It needs lines like `File "PATH", line N`. Servers write them to stderr: use `2>&1`.'
            raise UsageError(f"{traceback} holds no Python traceback", hint)

    def draft(self, heading: Heading, files: Files, launch: Launch, progress: Progress) -> Draft:
        environment = Environment(files, launch, heading.python)
        if self._tracebacks:
            return skeleton(self._tracebacks, heading, environment, self._file)
        if self._diff:
            wanted = from_diff(environment, self._content, self._diff, self._strip, self._only, self._file)
        else:
            assert self._file
            # PowerShell's `>` saves UTF-16, which Python does not read.
            is_wide = self._file.endswith(".py") and json.detect_encoding(self._content).startswith("utf-16")
            wanted = from_edited(
                environment, self._file, _decoded(self._content).encode() if is_wide else self._content
            )
        return compose(wanted, heading, files, launch, progress)


def _check_name(name: str) -> None:
    try:
        msgspec.convert(name, RecipeDocument.__annotations__["name"])
    except msgspec.ValidationError:
        raise UsageError(
            f"`{name}` cannot be a recipe's name", "Use letters, digits, `.`, `_` and `-`."
        ) from None


def _read(path: str) -> bytes:
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}", "Check the path.") from None
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(
            f"{path} is over {MAX_FILE_BYTES >> 20} MiB", "Cut it down to the part that matters."
        )
    return content


def _decoded(content: bytes) -> str:
    content = content.lstrip(b"\0")  # as in a log that was truncated while it was being written
    return content.decode(json.detect_encoding(content), errors="replace")
