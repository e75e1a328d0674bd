"""Room for code that nests deeply, as a long `elif` chain or sum does."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

from imagepatch.rewrite.results import RefusalError

T = TypeVar("T")

USE_A_PATCH = "Change this file with a `patch` edit."
_MOST_FRAMES = 30_000
_STACK_BYTES = 256 << 20


@contextmanager
def compiling() -> Iterator[None]:
    """Silence the compiler's warnings about others' code, and name its ways of giving up."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (RecursionError, MemoryError) as error:
        raise RefusalError("the code is nested too deeply for Python's parser", USE_A_PATCH) from error
    except ValueError as error:  # a null byte, or a lone surrogate
        raise SyntaxError(str(error)) from error


@contextmanager
def deep_code(frames: int = 12_000) -> Iterator[None]:
    """Room to recurse, in Python only, as deep as the compiler goes. Parse files outside of it."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, frames))
    try:
        yield
    except RecursionError as error:
        raise RefusalError("the code is nested too deeply to be worked on", USE_A_PATCH) from error
    finally:
        sys.setrecursionlimit(limit)


def on_large_stack(job: Callable[[], T]) -> T:
    """libcst's parser recurses on the C stack, and crashes the process when that runs out."""
    if threading.current_thread().name == __name__:
        return job()
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(error)

    with deep_code(_MOST_FRAMES):
        usual = threading.stack_size(_STACK_BYTES)
        threading.Thread(target=work, name=__name__, daemon=True).start()
        threading.stack_size(usual)
        return outcome.result()
