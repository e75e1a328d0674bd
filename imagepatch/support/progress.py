"""How long work says what it is doing. This base class is silent; the command line draws it."""

from collections.abc import Iterator
from contextlib import contextmanager


class Task:
    """One piece of work under way. Safe to use from any thread."""

    def advance(self, byte_count: int) -> None:
        """Count bytes towards the task's total."""

    def status(self, text: str) -> None:
        """Say what the task is waiting for, such as a server's latest log line."""


class Progress:
    """Takes plain text from any thread."""

    def note(self, text: str) -> None:
        """Say one line that stays."""

    @contextmanager
    def task(self, title: str, total_bytes: int | None = None) -> Iterator[Task]:
        yield Task()


SILENT = Progress()
