"""Stop the server when imagepatch is killed, so that it does not keep the GPUs."""

import contextlib
import os
import signal
import sys
import time
from pathlib import Path


def stop_when_abandoned(mark: str) -> None:
    """`mark` is a variable that imagepatch gave to this one container, so only its first process has it."""
    sys.stdin.buffer.read()
    with contextlib.suppress(OSError):
        # Signals go by this process's namespace, and /proc could be another's.
        is_own = Path("/proc/1/ns/pid").samefile("/proc/self/ns/pid")
        if not (is_own and mark and mark.encode() in Path("/proc/1/environ").read_bytes().split(b"\0")):
            return
        # The first process gets only the signals that it handles.
        for target, number in ((1, signal.SIGTERM), (1, signal.SIGINT), (-1, signal.SIGKILL)):
            with contextlib.suppress(OSError):
                os.kill(target, number)
            time.sleep(1)
