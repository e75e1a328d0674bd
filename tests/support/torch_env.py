"""A real PyTorch for the CPU. It comes from conda-forge, whose build brings no CUDA libraries."""

from tests.support.programs import need, run
from tests.support.wheels import DOWNLOADS, made_once

PYTHON_VERSION = "3.12"
PACKAGES = (f"python={PYTHON_VERSION}", "pytorch-cpu", "libblas=*=*openblas", "numpy", "pillow", "pip")
_NAME = "torch-cpu"


def _create(staging):
    staging.rmdir()
    # The prefix is written into the installed files, so they are given the name that the folder ends up with.
    places = ("--prefix", staging, "--relocate-prefix", DOWNLOADS / _NAME)
    run("micromamba", "create", "-qy", *places, "--override-channels", "-c", "conda-forge", *PACKAGES)


def torch_prefix():
    """A conda environment with bin/python, torch, numpy, Pillow and pip, and no torchvision. Read only."""
    need("micromamba")
    return made_once(_NAME, _create)
