"""Progress on stderr: bars on a terminal, plain lines in a log."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.filesize import decimal

from imagepatch.cli.render.terminal import inert
from imagepatch.support import Progress, Task, every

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
            sys.stderr.write(inert(text) + "\n")
            sys.stderr.flush()

    @contextmanager
    def task(self, title: str, total_bytes: int | None = None) -> Iterator[Task]:
        self.note(f"{title} ({decimal(total_bytes)})" if total_bytes else title)
        task = _LineTask(title, total_bytes)
        # By the clock, so that a log also moves while the work waits.
        with every(SECONDS_BETWEEN_LINES, lambda: self.note(task.line())):
            yield task


class _LineTask(Task):
    def __init__(self, title: str, total_bytes: int | None) -> None:
        self._title, self._total = title, total_bytes
        self._done = 0
        self._status = ""
        self._started = time.monotonic()
        self._lock = threading.Lock()

    def advance(self, byte_count: int) -> None:
        with self._lock:
            self._done += byte_count

    def status(self, text: str) -> None:
        self._status = text

    def line(self) -> str:
        total = f" of {decimal(max(self._total, self._done))}" if self._total else ""
        parts = filter(None, [decimal(self._done) + total if self._done else "", self._status])
        return f"{self._title}, {time.monotonic() - self._started:.0f} s: {'; '.join(parts)}".removesuffix(
            ": "
        )
