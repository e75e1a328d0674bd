"""Running proofs side by side, with the results that they would have had one after another."""

import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from imagepatch.proof.results import Draft, Results

_called_off: ContextVar[threading.Event | None] = ContextVar("called_off", default=None)


class CalledOff(BaseException):
    """Ends a step whose result is no longer wanted."""


class Step(NamedTuple):
    run: Callable[[], object]
    is_wanted: Callable[[], bool] = lambda: True
    """Asked once the steps before it have their results."""


def is_called_off() -> bool:
    return bool((event := _called_off.get()) and event.is_set())


def run_steps(steps: Sequence[Step], results: Results, side_by_side: int) -> None:
    """With `side_by_side` 0 there are no threads, and what a step finds counts even if it breaks off."""
    if not side_by_side:
        for step in steps:
            if step.is_wanted():
                step.run()
        return
    from concurrent.futures import ThreadPoolExecutor

    def drafted(step: Step, called_off: threading.Event) -> Draft:
        _called_off.set(called_off)
        with results.drafting() as draft:
            step.run()
        return draft

    events = [threading.Event() for _ in steps]
    pool = ThreadPoolExecutor(side_by_side)
    try:
        futures = [pool.submit(drafted, step, event) for step, event in zip(steps, events, strict=True)]
        for step, future, event in zip(steps, futures, events, strict=True):
            if step.is_wanted():
                results.adopt(future.result())
            future.cancel()
            event.set()
    finally:
        for event in events:
            event.set()
        # The runner's own ending waits for what they started.
        pool.shutdown(wait=False, cancel_futures=True)
