"""Writes that appear whole or not at all: stage beside the target, then rename.

A stage is locked while its writer lives, so that a later run can tell what a killed one left behind.
"""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from imagepatch.errors import SurroundingsError, UsageError

STAGE_PREFIX = ".imagepatch-stage-"


@contextmanager
def disk_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        raise SurroundingsError(
            f"Cannot write {target}: {error.strerror or error}",
            "Free some space there, and run again." if full else "Choose a place that you can write to.",
        ) from error


@contextmanager
def opened_folder(folder: Path, flags: int = 0) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes that lock this folder waiting."""
    with opened_folder(folder) as descriptor:
        with suppress(OSError):  # Some network file systems have no locks on folders.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _remove_abandoned(parent: Path) -> None:
    for stage in parent.glob(f"{STAGE_PREFIX}*"):
        with suppress(OSError), opened_folder(stage, os.O_DIRECTORY | os.O_NOFOLLOW) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(stage)


@contextmanager
def staging_folder(parent: Path) -> Iterator[Path]:
    """An empty folder in `parent`, removed afterwards with whatever was not renamed out of it."""
    parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(parent)
    while True:
        stage = parent / f"{STAGE_PREFIX}{os.urandom(8).hex()}"
        is_ours = False
        try:
            stage.mkdir()
            with locked(stage):
                # Another run may have taken it for abandoned in the moment before the lock.
                is_ours = stage.exists()
                if is_ours:
                    yield stage
                    return
        except FileNotFoundError:
            if is_ours or not parent.exists():
                raise
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def check_writable(target: Path) -> None:
    """Try making a stage in the target, if it is a folder, or else in the nearest folder above it."""
    real = Path(os.path.realpath(target))
    with (
        disk_errors(target),
        staging_folder(real if real.is_dir() else next(filter(Path.exists, real.parents))),
    ):
        pass


def check_file_writable(target: Path) -> None:
    """Fail now where `staged_file` would."""
    with disk_errors(target):
        with suppress(FileNotFoundError):
            target.stat()  # The questions below would take a loop of links for a missing file.
        if target.is_dir():
            raise UsageError(f"{target} is a folder", "Name a file.")
        if target.is_file() or not target.exists():  # A device or a pipe needs no stage.
            check_writable(target)


@contextmanager
def synced(path: Path) -> Iterator[BinaryIO]:
    """A new file that is on the disk when the block ends. Some file systems report a full disk only then."""
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def replacing(target: Path, staged: Path, sync: bool = True) -> Iterator[BinaryIO]:
    """A file that is written as `staged`, and renamed to `target` when the block ends well."""
    try:
        with synced(staged) if sync else staged.open("wb") as file:
            yield file
        staged.replace(target)
    finally:
        with suppress(OSError):
            staged.unlink()


@contextmanager
def staged_file(target: Path) -> Iterator[BinaryIO]:
    """A file that replaces `target` when the block ends well. A device or a pipe is written directly."""
    with disk_errors(target):
        if target.exists() and not target.is_file():
            with target.open("wb") as file:
                yield file
            return
        real = target.resolve()
        with staging_folder(real.parent) as stage, replacing(real, stage / "file") as file:
            yield file
            if real.exists():
                shutil.copymode(real, file.name)


def write_file(target: Path, content: bytes) -> None:
    with staged_file(target) as file:
        file.write(content)
