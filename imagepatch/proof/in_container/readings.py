"""What an engine tells of a container from outside, and a cluster does not."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path


def environment() -> dict[str, str]:
    return dict(os.environ)


def content(path: str) -> str:
    try:
        return Path(path).read_text("latin-1")
    except OSError:
        return ""


def is_running(mark: str) -> bool:
    """Whether a process has that word on its command line."""
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if mark.encode() in file.read_bytes().split(b"\0"):
                return True
    return False
