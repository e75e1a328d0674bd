"""What a run makes elsewhere bears a mark of its owner, so that whatever a killed run left can be found."""

import hashlib
import os
import re
import socket
import time
from functools import cache
from pathlib import Path

STRANGER_SECONDS = 24 * 3600
"""Whether a run of another machine lives cannot be told, so what it made is kept this long."""

_MARK = re.compile(r"(?P<machine>[0-9a-f]{12})_(?P<pid>[0-9]{1,9})_(?P<made>[0-9a-f]{8})_[0-9a-f]{8}")


def new_mark() -> str:
    return f"{_this_machine()}_{os.getpid()}_{int(time.time()):08x}_{os.urandom(4).hex()}"


def is_own(mark: str) -> bool:
    return mark.startswith(f"{_this_machine()}_{os.getpid()}_")


def is_orphan(mark: str, is_running: bool) -> bool:
    if not (parts := _MARK.fullmatch(mark)):
        return False
    if parts["machine"] == _this_machine():
        return not _is_alive(int(parts["pid"]))
    return time.time() - int(parts["made"], 16) > STRANGER_SECONDS and not is_running


@cache
def _this_machine() -> str:
    """Process numbers mean something only within one boot of one host and one namespace."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        machine = f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        machine = socket.gethostname()
    return hashlib.sha256(machine.encode()).hexdigest()[:12]


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
