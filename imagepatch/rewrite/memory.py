"""Results that follow from their arguments alone. Planning, checking and `new` each ask for the same ones."""

import threading
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Key = tuple[Hashable, ...]

MOST_BYTES = 128 << 20
MATCHING = threading.RLock()
"""Matching changes the recursion limit and the warning filters, which all threads share."""


class Memory:
    """What was asked for longest ago goes first."""

    def __init__(self) -> None:
        self._results: dict[Key, Any] = {}
        self._bytes = 0

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def recall(*arguments: Any) -> Any:
            key = (function.__module__, function.__name__, *arguments)
            with MATCHING:
                result = self._results[key] if key in self._results else function(*arguments)  # type: ignore[call-arg]
                self.learn({key: result})
                return result

        return recall  # type: ignore[return-value]

    def learn(self, results: dict[Key, Any]) -> None:
        for key, result in results.items():
            if self._results.pop(key, self) is self:
                self._bytes += _weight(key)
            self._results[key] = result
        while self._bytes > MOST_BYTES:
            del self._results[oldest := next(iter(self._results))]
            self._bytes -= _weight(oldest)

    def forget(self) -> dict[Key, Any]:
        """Returns what it knew, for another process to learn."""
        known, self._results, self._bytes = self._results, {}, 0
        return known


def _weight(key: Key) -> int:
    """A result is about as large as the files that it came from."""
    return 4096 + 2 * sum(len(each) for each in key if isinstance(each, bytes))


remembered = Memory()
