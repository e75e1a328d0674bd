"""Progress on stderr: bars on a terminal, plain lines in a log."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.filesize import decimal

from imagepatch.cli.render.terminal import inert, split_lines
from imagepatch.support import Progress, Task

SECONDS_BETWEEN_LINES = 10


@contextmanager
def shown_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty() or os.environ.get("CI") or os.environ.get("TERM") == "dumb":
        yield _Lines()
        return
    from imagepatch.cli.render.bars import Bars

    bars = Bars()
    try:
        yield bars
    finally:
        bars.close()


class _Lines(Progress):
    def __init__(self) -> None:
        self._lock = threading.Lock()

    def note(self, text: str) -> None:
        # A closed log must not fail the work.
        with self._lock, suppress(OSError):
            sys.stderr.writelines(inert(line) + "\n" for line in split_lines(text))
            sys.stderr.flush()

    @contextmanager
    def task(self, title: str, total_bytes: int | None = None) -> Iterator[Task]:
        self.note(f"{title} ({decimal(total_bytes)})" if total_bytes else title)
        yield _LineTask(self, title, total_bytes)


class _LineTask(Task):
    def __init__(self, lines: _Lines, title: str, total_bytes: int | None) -> None:
        self._lines, self._title, self._total = lines, title, total_bytes
        self._done = 0
        self._started = self._said = time.monotonic()
        self._lock = threading.Lock()

    def advance(self, byte_count: int) -> None:
        with self._lock:
            self._done += byte_count
        self.status(decimal(self._done) + (f" of {decimal(self._total)}" if self._total else ""))

    def status(self, text: str) -> None:
        now = time.monotonic()
        if now - self._said >= SECONDS_BETWEEN_LINES:
            self._said = now
            self._lines.note(f"{self._title}, {now - self._started:.0f} s: {text}")
