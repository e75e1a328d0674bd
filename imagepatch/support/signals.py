"""Putting off SIGINT and SIGTERM, for a clean-up, or a request that the engine would carry out anyway."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def signals_put_off() -> Iterator[None]:
    """A signal takes effect when the block ends. A mask would not do, as any other thread can take it."""
    arrived: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {n: handler for n in numbers if is_main and callable(handler := signal.getsignal(n))}

    def note(number: int, _frame: object) -> None:
        arrived.append(number)

    try:
        for number in handlers:
            signal.signal(number, note)
        yield
    finally:
        for number, handler in handlers.items():
            if signal.getsignal(number) is note:
                signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])
