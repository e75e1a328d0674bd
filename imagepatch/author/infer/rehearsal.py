"""Shares the files of a large change among processes. What follows then only recalls their results."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from imagepatch.author.infer.example import most_example_lines, python_example
from imagepatch.author.infer.python_edits import derive_edits
from imagepatch.rewrite import among, apply_edit, differences, remembered, review, same_tree
from imagepatch.support import Progress, core_count

LEAST_HUNKS = 30
"""For fewer, starting the processes takes as long as it saves."""
MOST_PROCESSES = 4
_BYTES_PER_HUNK = 20_000
"""Reading this much of a file takes about as long as finding the edits of one hunk."""
_OBJECTS_PER_COLLECTION = 3_000_000
"""About 350 MB. Trees are many small objects in cycles, and collecting them often costs a fifth."""

Version = tuple[bytes, bytes, str]
"""A Python file before and after, and its path."""
_Job = tuple[Version, int]
"""With the most lines that its example may have."""
_taken: Any
"""In a further process, the shared count of the jobs that have been started."""


def rehearse(files: Sequence[Version], progress: Progress) -> None:
    """Whatever fails here is done again by the caller, which reports it."""
    hunks = {file: len(differences(file[0].splitlines(), file[1].splitlines())) for file in files}
    if sum(hunks.values()) < LEAST_HUNKS:
        return
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if (count := min(len(files), core_count(), MOST_PROCESSES)) < 2:
        return
    jobs = [(file, most_example_lines(is_first=not at)) for at, file in enumerate(files)]
    jobs.sort(key=lambda job: -hunks[job[0]] - len(job[0][0]) / _BYTES_PER_HUNK)
    with (
        suppress(ImportError, OSError, RuntimeError),
        _safe_path(),
        progress.task(f"Finding edits for {len(files)} files"),
    ):
        context = multiprocessing.get_context("spawn")
        taken = context.RawValue("l")
        pool = ProcessPoolExecutor(count - 1, context, _prepare, (taken,))
        try:
            shares = [pool.submit(_results_of, jobs) for _ in range(count - 1)]
            _work(jobs, taken)
            for share in shares:
                remembered.learn(share.result())
        finally:
            for process in multiprocessing.active_children():
                process.kill()
            pool.shutdown()


@contextmanager
def _safe_path() -> Iterator[None]:
    """A new process would import from the working folder, which may hold copies of the image's files."""
    was = os.environ.get("PYTHONSAFEPATH", "")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        os.environ["PYTHONSAFEPATH"] = was


def _prepare(taken: Any) -> None:
    def end_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    global _taken
    _taken = taken
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _results_of(jobs: list[_Job]) -> dict[Any, Any]:
    _work(jobs, _taken)
    return remembered.forget()


def _work(jobs: list[_Job], taken: Any) -> None:
    """There is no lock, which a killed process might keep. At worst a job is done twice."""
    while (at := taken.value) < len(jobs):
        taken.value = at + 1
        with suppress(Exception):
            _ask(*jobs[at])


def _ask(file: Version, most_lines: int) -> None:
    """What finding the edits will ask, and then what confirming the recipe will."""

    def planned(before: bytes, after: bytes) -> None:
        content = before
        for edit in edits:
            content = apply_edit(among(edit, edits), content, path).source
        if content != before:
            review(before, content, path, edits)
            same_tree(content, after)

    same_tree(*file[:2])
    edits, path = derive_edits(*file).edits, file[2]
    planned(*file[:2])
    if example := python_example(*file, most_lines):
        before, after = map(str.encode, example)
        planned(before, after)
        planned(after, after)
