"""What the releases import, as far as it works on a CPU, beside a real PyTorch."""

import os
import subprocess
import zlib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from tests.support.programs import run
from tests.support.torch_env import PYTHON_VERSION, torch_prefix
from tests.support.wheels import made_once

LIBRARIES = (
    "aiohttp==3.14.5 blake3==1.0.12 cachetools==8.0.5 cbor2==6.3.0 cloudpickle==3.1.3 dill==0.4.1"
    " diskcache==5.6.3 einops==0.8.2 fastapi==0.168.4 gguf==0.19.0 interegular==0.3.3 ipython==9.19.1"
    " loguru==0.8.0 mistral-common==1.13.1 msgspec==0.23.0 openai==3.76.1 openai-harmony==0.0.8"
    " opencv-python-headless==5.1.0.95 orjson==3.13.0 partial-json-parser==0.2.1.1.post7"
    " prometheus-client==0.27.0 psutil==7.2.2 py-cpuinfo==9.0.0"
    " pybase64==1.5.3 pydantic==2.14.4 pyzmq==27.3.0 regex==2026.12.23 safetensors==0.8.0 scipy==1.18.1"
    " sentencepiece==0.2.3 setproctitle==1.3.8 typer==0.29.5 uvicorn==0.58.0 uvloop==0.24.0"
)
# Each imports transformers, and works with only one major version of it.
COMPRESSED_TENSORS = {"4": "compressed-tensors==0.9.1", "5": "compressed-tensors==0.14.0.1"}


def _python():
    return torch_prefix() / "bin/python"


def _pip_install(to, *arguments):
    run(_python(), "-m", "pip", "install", "-q", "--no-compile", "--only-binary=:all:", "-t", to, *arguments)


def _libraries():
    name = f"catalogue-libraries-{zlib.crc32(LIBRARIES.encode()):08x}"
    return made_once(name, lambda to: _pip_install(to, *LIBRARIES.split()))


def _torchvision():
    """conda-forge's build, as it must be linked against the same PyTorch."""

    def create(to):
        minor = int(run(_python(), "-c", "import torch; print(torch.__version__)").split(".")[1])
        build = f"torchvision=0.{minor + 15}=cpu_py{PYTHON_VERSION.replace('.', '')}*"
        run(
            "micromamba",
            "create",
            "-qyp",
            to / "env",
            "--no-deps",
            "--override-channels",
            "-cconda-forge",
            build,
        )

    return made_once("catalogue-torchvision", create) / f"env/lib/python{PYTHON_VERSION}/site-packages"


def _companions_of_transformers(site):
    (transformers,) = metadata.distributions(name="transformers", path=[str(site)])

    def install(to):
        required = [each for each in map(Requirement, transformers.requires) if not each.marker]
        _pip_install(to, *(each for each in required if each.name in ("tokenizers", "huggingface-hub")))
        _pip_install(to, "--no-deps", COMPRESSED_TENSORS[transformers.version[0]])

    return made_once(f"catalogue-transformers-{transformers.version}", install)


def run_probe(script, site):
    """Run a probe's file, unchanged, on the releases in a site-packages."""
    path = (site, _companions_of_transformers(site), _libraries(), _torchvision())
    return subprocess.run(
        [_python(), "-P", Path(__file__).with_name("without_gpu.py"), script],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path)), "HF_HUB_OFFLINE": "1"},
        cwd=site.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
        timeout=300,
    )
