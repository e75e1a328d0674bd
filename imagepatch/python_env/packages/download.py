"""The wheel with a given hash, from the index that pip is set up for."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from imagepatch.errors import CheckError, SurroundingsError
from imagepatch.python_env.packages.target import InstallTarget, linux_platforms
from imagepatch.python_env.pypi_location import PYTHON_VERSIONS, cached_download, cached_wheel, pip_download
from imagepatch.support import Progress

_ANY_LINUX = [name for machine in ("x86_64", "aarch64") for name in linux_platforms(machine, 42, True)]


def wheel_at_hand(digest: str, cache_dir: Path) -> Path | None:
    """A damaged download is only a miss."""
    if wheel := cached_wheel(cache_dir / digest[7:]):
        with wheel.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == digest[7:]:
                return wheel
    return None


def download_wheel(
    requirement: str, digest: str, target: InstallTarget, cache_dir: Path, progress: Progress
) -> Path:
    def download(folder: Path) -> Path:
        pinned = folder / "requirements.txt"
        pinned.write_text(f"{requirement} --hash={digest}\n")
        others: list[str] = []
        for options in _selections(target):
            wheel, said = pip_download(requirement, folder, [*options, "--require-hashes", "-r", str(pinned)])
            if wheel:
                return wheel
            others += re.findall(r"Got +([0-9a-f]{64})", said)
        if others:
            raise CheckError(
                f"pip's index has no wheel of {requirement} with the hash {digest}",
                f"It offers one with sha256:{others[0]}. Find out why before you change the recipe.",
            )
        raise SurroundingsError(
            f"pip's index has no Linux wheel of {requirement}",
            "Check the name and the version. A source archive is never built: put a wheel beside the recipe.",
        )

    return cached_download(cache_dir / digest[7:], requirement, download, progress)


def _selections(target: InstallTarget) -> Iterator[list[str]]:
    """pip looks only at wheels for one Python. The image's comes first; the rest can explain a misfit."""
    own = target.version.removesuffix("t") or PYTHON_VERSIONS[0]
    abi = [f"--abi=cp{target.version.replace('.', '')}"] if target.version.endswith("t") else []
    fitting = target.platforms if target.version else linux_platforms("x86_64", 42, False)
    searches = [(own, fitting), (own, ["any"]), (own, [name for name in _ANY_LINUX if name not in fitting])]
    for version, platforms in searches + [
        (each, fitting + _ANY_LINUX) for each in PYTHON_VERSIONS if each != own
    ]:
        yield [
            f"--python-version={version}",
            *(abi if version == own else ()),
            *(f"--platform={name}" for name in platforms),
        ]
