"""Which failures are tried again, how often, and how long the pauses are."""

import os
import random
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.support import Progress

T = TypeVar("T")

ONCE = 1
FEW = 3
MANY = 7

TIMEOUT_VARIABLE = "IMAGEPATCH_REGISTRY_TIMEOUT"


class AttemptError(SurroundingsError):
    """One attempt failed. `tries` is how many failures of its kind it takes to give up."""

    def __init__(self, message: str, hint: str, tries: int = ONCE, retry_after: float = 0) -> None:
        super().__init__(message, hint)
        self.tries = tries
        self.retry_after = retry_after


def corrupt(problem: str) -> AttemptError:
    return AttemptError(
        problem, "The content is corrupt at its source, or something on the way changes it.", FEW
    )


@dataclass(frozen=True)
class Patience:
    """All in seconds."""

    silence: float = 30
    first_pause: float = 0.2
    longest_pause: float = 120

    @classmethod
    def from_environment(cls) -> "Patience":
        text = os.environ.get(TIMEOUT_VARIABLE)
        if not text:
            return cls()
        with suppress(ValueError):
            if 0 < float(text) <= 86400:
                return cls(silence=float(text))
        raise UsageError(f"{TIMEOUT_VARIABLE} is {text!r}", "Set it to a number of seconds, up to 86400.")


class Retries:
    """The failures so far of one job, which `doing` names: "read X from Y"."""

    def __init__(self, doing: str, patience: Patience, progress: Progress, closed: threading.Event) -> None:
        self._doing = doing
        self._patience = patience
        self._progress = progress
        self._closed = closed
        self._failures: list[int] = []

    def run(self, attempt: Callable[[], T], most_tries: int = MANY) -> T:
        while True:
            try:
                return attempt()
            except AttemptError as failure:
                failure.tries = min(failure.tries, most_tries)
                self.pause_or_give_up(failure)

    def start_afresh(self) -> None:
        """The job has moved on, so its earlier failures no longer count."""
        self._failures.clear()

    def pause_or_give_up(self, failure: AttemptError) -> None:
        """Giving up raises a plain SurroundingsError, so that an outer job does not multiply the tries."""
        self._failures.append(failure.tries)
        count = len(self._failures)
        message = f"cannot {self._doing}: {failure.message}"
        if failure.retry_after > self._patience.longest_pause:
            message += f", and asks for a pause of {failure.retry_after:.0f} s"
        elif self._failures.count(failure.tries) >= failure.tries or count >= MANY:
            message += f" (tried {count} times)" if failure.tries > ONCE else ""
        elif not self._closed.is_set():
            # The jitter keeps parallel transfers from coming back at the same instant.
            backoff = self._patience.first_pause * 2 ** (count - 1) * random.uniform(0.8, 1.2)
            pause = max(backoff, failure.retry_after)
            self._progress.note(f"{failure.message}; trying again in {pause:.1f} s to {self._doing}")
            if not self._closed.wait(pause):
                return
        raise SurroundingsError(message, failure.hint) from None
