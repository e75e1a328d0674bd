"""The steps that every server's image is made with. A finished step is a folder in the download cache."""

import os
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from tempfile import NamedTemporaryFile

from tests.support.programs import run
from tests.support.wheels import DOWNLOADS, made_once

PREFIX = "/opt/python"
SITE = "lib/python3.12/site-packages"
# PyPI's PyTorch is the CUDA build, and several times the size.
CONDA_PACKAGES = (
    "python=3.12",
    "pytorch=2.10.0=cpu_generic*",
    "torchvision=0.25.0=cpu*",
    "numpy=2.2",
    "setuptools=80",
    "setuptools-scm",
    "libnuma",
    "pip",
)


def step(name: str, make: Callable[[Path], object], *inputs: object) -> Path:
    """The folder that `make` fills. It is made again only when `inputs` differ."""

    def announced(to: Path) -> None:
        started = time.monotonic()
        print(f"making {name}", file=sys.stderr, flush=True)
        make(to)
        print(f"made {name} in {time.monotonic() - started:.0f} s", file=sys.stderr, flush=True)

    key = repr(inputs).replace(str(DOWNLOADS), "")
    return made_once(f"servers-{name}-{zlib.crc32(key.encode()):08x}", announced)


def torch_prefix() -> Path:
    """Python and PyTorch, as they lie under `PREFIX` in an image. They run from the cache too."""

    def create(to: Path) -> None:
        places = ("--prefix", to / "env", "--relocate-prefix", PREFIX)
        run("micromamba", "create", "-qy", *places, "--override-channels", "-cconda-forge", *CONDA_PACKAGES)

    return step("pytorch", create, CONDA_PACKAGES) / "env"


def python(*arguments: object, sites: Sequence[Path] = (), **variables: str) -> str:
    """Run the images' Python on this machine, with more folders of packages."""
    path = os.pathsep.join(map(str, sites))
    environment = {**os.environ, "PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "", **variables}
    return str(run(torch_prefix() / "bin/python", "-sP", *arguments, env=environment))


def uv_pip(command: str, *arguments: object, **options: object) -> str:
    uv = (sys.executable, "-m", "uv", "pip", command, "--no-config", "--system-certs", "--no-cache")
    return str(run(*uv, "--python", torch_prefix() / "bin/python", *arguments, **options))


def install(
    to: Path, *requirements: object, as_of: str, over: Sequence[Path] = (), forced: Sequence[str] = ()
) -> None:
    """Install packages as they were on a day, less those that PyTorch's folder and the folders `over` have.

    `forced` requirements replace what any package asks for.
    """
    lower = [str(site) for site in (torch_prefix() / SITE, *over)]
    present = {each.name for each in metadata.distributions(path=lower)}
    with NamedTemporaryFile("w", suffix=".txt") as overrides:
        overrides.write("\n".join([*forced, *(f"{name}; sys_platform == 'none'" for name in present)]))
        overrides.flush()
        uv_pip("install", "-t", to, "--exclude-newer", as_of, "--overrides", overrides.name, *requirements)
