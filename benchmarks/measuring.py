"""What the benchmark measures with: a timer, and the log of its own registry."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    written_bytes: int
    output: str


def measure(command, exits=0, **options):
    """Run a command, or a shell script given as text. Another exit code ends the benchmark."""
    words = ["sh", "-ec", command] if isinstance(command, str) else list(map(str, command))
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=output, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if process.returncode != exits:
        sys.exit(f"{command} exited {process.returncode}\n{text}")
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return Measured(seconds, cpu_seconds, usage.ru_maxrss * 1024, usage.ru_oublock * 512, text)


def median(runs):
    return sorted(runs)[len(runs) // 2]


def disk_bytes(folder):
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))


def settle(registry, digests):
    """So that no tool pays for the registry's disk, or for what the one before it wrote."""
    os.sync()
    for digest in digests:
        with registry.blob_path(digest).open("rb") as blob:
            while blob.read(1 << 20):
                pass


@contextmanager
def served(registry, digests):
    """Afterwards the counter has the bytes fetched in the block, for each of these blobs that had any."""
    counter = Counter()
    start = len(registry.requests())
    yield counter
    time.sleep(0.3)  # a request that the client cut is logged a moment later
    for request in registry.requests()[start:]:
        digest = request.path.rpartition("/")[2]
        if request.method == "GET" and digest in digests:
            counter[digest] += request.size
