"""Work on other threads. They are daemons, so one that waits on a dead connection never delays an exit."""

import functools
import os
import queue
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

from imagepatch.errors import SurroundingsError

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_STOP = 0.5


def core_count() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _share_one_heap() -> None:
    """glibc reserves 64 MiB of address space for each thread, which soon exhausts a `ulimit -v`.

    Measured on a cold build of six layers: with this it passes at 400 MiB; without, it fails at 550.
    The thresholds keep freed chunks from going back to the kernel, which costs 6% of a layer's scan.
    """
    with suppress(ImportError, OSError, AttributeError):  # Other systems have no such call.
        import ctypes  # Some builds of Python lack it.

        arena_max, trim_threshold, mmap_threshold = -8, -1, -3
        for setting, value in ((arena_max, 1), (trim_threshold, 32 << 20), (mmap_threshold, 8 << 20)):
            ctypes.CDLL(None).mallopt(setting, value)


def _started(target: Callable[[], None]) -> threading.Thread:
    _share_one_heap()
    thread = threading.Thread(target=target, daemon=True)
    try:
        thread.start()
    except RuntimeError as error:
        raise SurroundingsError(str(error), "Raise the limit on memory or on processes.") from None
    return thread


@contextmanager
def every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    """Repeat an action on another thread while the block runs, starting after the first wait."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    thread = _started(repeat)
    try:
        yield
    finally:
        ended.set()
        thread.join(_SECONDS_TO_STOP)


def ahead(chunks: Generator[bytes, None, None], count: int = 2) -> Generator[bytes, None, None]:
    """The same chunks, made on another thread while the caller works on earlier ones. Close it when done."""
    made: queue.Queue[bytes | BaseException | None] = queue.Queue(count)
    abandoned = threading.Event()

    def produce() -> None:
        last: BaseException | None = None
        try:
            with closing(chunks):
                for chunk in chunks:
                    made.put(chunk)
                    if abandoned.is_set():
                        break
        except BaseException as error:
            last = error
        if not abandoned.is_set():
            made.put(last)

    thread = _started(produce)
    try:
        while (item := made.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        abandoned.set()
        with suppress(queue.Empty):
            made.get_nowait()  # frees a producer that waits for room
        thread.join(_SECONDS_TO_STOP)


def in_parallel(
    work: Callable[[Item, threading.Event], Result], items: Sequence[Item], workers: int
) -> list[Result]:
    """Results in the items' order. The first failure is raised at once; the event tells the rest to stop."""
    pending = iter(list(enumerate(items)))
    finished: queue.SimpleQueue[tuple[int, Result] | BaseException] = queue.SimpleQueue()
    stop = threading.Event()

    def run() -> None:
        while not stop.is_set() and (task := next(pending, None)):
            try:
                finished.put((task[0], work(task[1], stop)))
            except BaseException as error:
                finished.put(error)
                return

    threads: list[threading.Thread] = []
    results: dict[int, Result] = {}
    try:
        threads.extend(_started(run) for _ in range(min(workers, len(items))))
        while len(results) < len(items):
            outcome = finished.get()
            if isinstance(outcome, BaseException):
                raise outcome
            results[outcome[0]] = outcome[1]
    finally:
        stop.set()
        for thread in threads:
            thread.join(_SECONDS_TO_STOP / len(threads))
    return [results[number] for number in range(len(items))]
