"""`pypi:` locations: wheels that pip downloads, read from the zip as if installed. Nothing in them runs."""

import hashlib
import importlib.util
import os
import posixpath
import re
import shutil
import subprocess
import sys
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.python_env.launch import Launch
from imagepatch.support import (
    MAX_FILE_BYTES,
    Entry,
    Files,
    ImpliedFolders,
    Kind,
    Progress,
    disk_errors,
    sha256_of,
    staging_folder,
    too_large,
)

SITE = "/site-packages"
PINNED = re.compile(r"([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)(?:\[[\w.-]*\])?\s*==\s*(\d[\w.!+-]*)", re.ASCII)
# pip takes one Python version at a time. A pure or abi3 wheel fits the first; serving images mostly have it.
PYTHON_VERSIONS = ("3.12", "3.11", "3.13", "3.10", "3.14", "3.9", "3.8")
PLATFORMS = (*(f"manylinux_2_{minor}" for minor in range(42, 4, -1)), "manylinux2014", "linux")
NO_SUCH_WHEEL = re.compile("No matching distribution found|DO NOT MATCH THE HASHES")
Build = tuple[str, str]
"""A Python version and a machine."""
USUAL_BUILD = (PYTHON_VERSIONS[0], "x86_64")


def fetch_wheels(
    requirements: str, cache_dir: Path, progress: Progress, build: Build = USUAL_BUILD
) -> tuple[Files, Launch]:
    """For `A==1,B==2`, with or without the `pypi:` before it. `build` is tried first."""
    pins: dict[str, str] = {}
    for requirement in requirements.removeprefix("pypi:").split(","):
        pinned = PINNED.fullmatch(requirement.strip())
        if not pinned:
            raise UsageError(
                f"`pypi:` takes NAME==VERSION, not `{requirement}`",
                "Give exact versions, as in pypi:vllm==0.7.3,transformers==4.49.0.",
            )
        if pins.setdefault(canonicalize_name(pinned[1]), pinned[2]) != pinned[2]:
            raise UsageError(
                f"`{requirements}` gives two versions of {pinned[1]}",
                "To compare versions, give each its own --image.",
            )
    wheels = [_wheel(f"{name}=={version}", cache_dir, progress, build) for name, version in pins.items()]
    return WheelFiles(wheels), Launch(has_programs=False)


def _wheel(requirement: str, cache_dir: Path, progress: Progress, build: Build) -> Path:
    key = requirement if build == USUAL_BUILD else " ".join((requirement, *build))
    folder = cache_dir / hashlib.sha256(key.encode()).hexdigest()
    return cached_wheel(folder) or cached_download(
        folder, requirement, partial(_download, requirement, build), progress
    )


def cached_wheel(folder: Path) -> Path | None:
    if wheel := next(filter(zipfile.is_zipfile, folder.glob("*.whl")), None):
        with suppress(OSError):  # Pruning the cache goes by this time.
            os.utime(folder)
    return wheel


def cached_download(
    folder: Path, requirement: str, download: Callable[[Path], Path], progress: Progress
) -> Path:
    with (
        disk_errors(folder.parent),
        progress.task(f"Downloading {requirement}"),
        staging_folder(folder.parent) as staging,
    ):
        wheel = download(staging)
        folder.mkdir(exist_ok=True)
        return wheel.replace(folder / wheel.name)


def _pip() -> list[str]:
    # -P: a pip.py in the working directory is not pip.
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    if program := shutil.which("pip3") or shutil.which("pip"):
        return [program]
    raise SurroundingsError(
        "downloading a wheel needs pip, which is neither in imagepatch's environment nor on PATH",
        f"Install it with `{sys.executable} -m ensurepip`, or put a `pip` on PATH.",
    )


def pip_download(requirement: str, folder: Path, options: Sequence[str]) -> tuple[Path | None, str]:
    """The wheel, or else what pip said of there being none."""
    command = [
        *_pip(),
        *("download", "--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--no-input"),
        *("--disable-pip-version-check", "--progress-bar=off", "--implementation=cp", f"--dest={folder}"),
    ]
    done = subprocess.run(
        [*command, *options], stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode == 0 and (wheel := next(folder.glob("*.whl"), None)):
        return wheel, ""
    if not NO_SUCH_WHEEL.search(done.stderr) or "Retrying" in done.stderr:
        raise SurroundingsError(
            f"pip could not download {requirement}: {_last_words(done.stderr)}",
            "Check the network and pip's index settings (`pip config list`).",
        )
    return None, done.stderr


def _download(requirement: str, build: Build, folder: Path) -> Path:
    for version, machine in dict.fromkeys([build, *((each, "x86_64") for each in PYTHON_VERSIONS)]):
        platforms = [f"--platform={platform}_{machine}" for platform in PLATFORMS]
        wheel, _ = pip_download(requirement, folder, [*platforms, f"--python-version={version}", requirement])
        if wheel:
            return wheel
    raise SurroundingsError(
        f"pip's index has no Linux x86-64 wheel of {requirement}",
        "Check the name and the version. A release with only a source archive is never built: use an image.",
    )


def _last_words(stderr: str) -> str:
    lines = [line for line in stderr.splitlines() if line.strip()]
    retries = [line for line in lines if "Retrying" in line]
    return re.sub(r"//[^/@\s]+@", "//****@", (retries or lines or ["it said nothing"])[-1])[:500]


class WheelFiles(ImpliedFolders):
    """Provides `Files`: what installing the wheels would put in one site-packages."""

    def __init__(self, wheels: Sequence[Path]) -> None:
        self._members: dict[str, tuple[Path, zipfile.ZipInfo]] = {}
        # Kept open, as listing a large wheel again for each file takes far longer than reading the file.
        self._archives: dict[Path, zipfile.ZipFile] = {}
        for wheel in wheels:
            with _reading(wheel):
                archive = self._archives[wheel] = zipfile.ZipFile(wheel)
                weakref.finalize(self, archive.close)
                for member in archive.infolist():
                    name = re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", member.filename)
                    path = posixpath.normpath(f"{SITE}/{name}")
                    if not member.is_dir() and path.startswith(f"{SITE}/"):
                        self._members[path] = wheel, member
        super().__init__(self._members)

    def stat(self, path: str) -> Entry | None:
        if path not in self._members:
            return super().stat(path)
        _, member = self._members[path]
        return Entry(Kind.FILE, 0o755 if member.external_attr >> 16 & 0o111 else 0o644, size=member.file_size)

    def read(self, path: str) -> bytes:
        if path not in self._members:
            raise FileNotFoundError(path)
        wheel, member = self._members[path]
        if member.file_size > MAX_FILE_BYTES:
            raise too_large(path, member.file_size)
        with _reading(wheel), self._archives[wheel].open(member) as content:
            return content.read(member.file_size + 1)

    def digest(self, path: str) -> str | None:
        if path not in self._members:
            return None
        wheel, member = self._members[path]
        with _reading(wheel), self._archives[wheel].open(member) as content:
            return sha256_of(iter(lambda: content.read(1 << 20), b""))


@contextmanager
def _reading(wheel: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        hint = "Delete it, and it is downloaded again."
        raise SurroundingsError(f"{wheel} cannot be read: {error}", hint) from error
