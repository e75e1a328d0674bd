"""What a container prints, held in a nameless file because a server can print gigabytes."""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from imagepatch.proof.tracebacks import without_frames
from imagepatch.proof.variables import Variables

TAIL_LINES = 12
ERROR_LINES = 16
LINE_WIDTH = 400
_EXCERPT_BYTES = 1 << 20
_LAST_LINE_BYTES = 1 << 14
_QUIET_SECONDS = 0.3


class ContainerLog:
    """Written from any thread."""

    def __init__(self, file: IO[bytes], variables: Variables) -> None:
        self._file = file
        self._variables = variables
        self._lock = threading.Lock()
        self.size = 0
        self.warning = ""
        """For each check that keeps this log."""

    def write(self, chunk: bytes) -> None:
        with self._lock:
            self._file.seek(self.size)
            self.size += self._file.write(chunk)

    def _lines(self, offset: int) -> Iterator[str]:
        end = self.size
        while offset < end:
            with self._lock:
                self._file.seek(offset)
                lines = b"".join(self._file.readlines(1 << 20))
            offset += len(lines)
            yield lines.decode("utf-8", "replace")

    def unmasked(self, since: int = 0) -> str:
        """To search, never to show."""
        return "".join(self._lines(since))

    def settle(self) -> None:
        """Wait briefly for a pause: a server often logs a traceback after it has replied."""
        for _ in range(10):
            size = self.size
            time.sleep(_QUIET_SECONDS)
            if size == self.size:
                return

    def masked(self) -> Iterator[str]:
        return map(self._variables.mask, self._lines(0))

    def last_line(self) -> str:
        return "".join(self._ending(0, _LAST_LINE_BYTES)[-1:])

    def excerpt(self, since: int = 0) -> str:
        """The last lines, after the errors that came before them: the cause is often far from the end."""
        lines = list(without_frames(self._ending(since, _EXCERPT_BYTES)))
        earlier = lines[:-TAIL_LINES]
        errors = [line.text for line in earlier if line.is_error][-ERROR_LINES:]
        gap = ["..."] if errors and len(errors) < len(earlier) else []
        return "\n".join([*errors, *gap, *(line.text for line in lines[-TAIL_LINES:])])

    def _ending(self, since: int, byte_count: int) -> list[str]:
        start = max(since, self.size - byte_count)
        text = self._variables.mask_unfinished(self.unmasked(start))
        # Of a progress bar, only its last state.
        lines = [line.rstrip().rpartition("\r")[2] for line in text.split("\n")]
        # A line that was cut may start with the end of a secret.
        is_cut = start > since and "\r" not in text.partition("\n")[0].rstrip()
        return [shorten(line, LINE_WIDTH) for line in lines[is_cut:] if line]


@contextmanager
def new_log(variables: Variables) -> Iterator[ContainerLog]:
    with tempfile.SpooledTemporaryFile(1 << 20) as file:
        yield ContainerLog(file, variables)


def says(said: str, text: str) -> bool:
    """Line breaks and indentation do not count, so that `base_fails` can be a YAML block."""
    return " ".join(text.split()) in " ".join(said.split())


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def quoted(heading: str, text: str) -> str:
    """A block to append to a detail; nothing when there is no text."""
    return "".join([f"\n{heading}:", *(f"\n  {line}" for line in text.splitlines())]) if text.strip() else ""
