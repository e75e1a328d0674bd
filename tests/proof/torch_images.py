"""Images with the real PyTorch and transformers 5.5.0, imported into the engine from folders."""

import io
import re
import subprocess
import sys
import tarfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from tests.support.images import layer
from tests.support.programs import need, run
from tests.support.python_images import SITE_PACKAGES, program_members, python_layer
from tests.support.torch_env import PYTHON_VERSION, torch_prefix
from tests.support.wheels import made_once

TRANSFORMERS = ("transformers[serving]==5.5.0", "requests")
# What binary wheels and conda packages expect of any Linux, beyond what Python itself loads.
SYSTEM_LIBRARIES = r"lib(dl|pthread|rt|util|resolv|mvec|z|gcc_s|stdc\+\+)\.so\.\d+"
NOT_NEEDED = re.compile(r"/(include|conda-meta|share/(man|doc|terminfo))/|\.a$")


def serving_packages():
    """transformers and what `transformers serve` needs, as pip lays them out beside the CPU PyTorch."""
    pip = [torch_prefix() / "bin/python", "-m", "pip", "install", "-q", "--no-compile"]
    return made_once("transformers-serving-5.5.0", lambda to: run(*pip, "--prefix", to, *TRANSFORMERS))


def serving_site():
    return serving_packages() / f"lib/python{PYTHON_VERSION}/site-packages"


def cpu_image():
    """The conda environment keeps its path, which is written into its files."""
    prefix = torch_prefix()
    return _imported([(prefix, prefix), (serving_packages(), prefix)], f"{prefix}/bin:/usr/bin")


def cuda_image():
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "torch", "pillow", *TRANSFORMERS]
    site = made_once(f"torch-cuda-{sys.implementation.cache_tag}", lambda to: run(*pip, "--target", to))
    return _imported([(site, Path(SITE_PACKAGES))], "/usr/local/bin:/usr/bin")


def _system_libraries():
    members = {}
    for name, _, path in re.findall(
        rf"\t({SYSTEM_LIBRARIES}) \(libc6,\S*64.* => (\S+)", run("ldconfig", "-p")
    ):
        members |= program_members(path, f"usr/lib/{Path(path).parent.name}/{name}")
    return layer(members)


def _write_root(output, folders):
    written = set()

    def once(entry):
        """The engine refuses a name that comes twice."""
        is_wanted = not NOT_NEEDED.search(entry.name) and entry.name not in written
        written.add(entry.name)
        return entry if is_wanted else None

    for content in (python_layer(), _system_libraries()):
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            for member in filter(once, archive):
                output.addfile(member, archive.extractfile(member) if member.isfile() else None)
    for folder, place in folders:
        for path in sorted(folder.rglob("*")):
            # Otherwise a file may become a hard link to one that was left out.
            output.inodes.clear()
            output.add(path, place / path.relative_to(folder), recursive=False, filter=once)


@contextmanager
def _imported(folders, path):
    tag = f"localhost/test-torch-{uuid.uuid4().hex[:12]}:base"
    command = [need("docker"), "import", "--change", f"ENV PATH={path}", "-", tag]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as importing:
        with tarfile.open(fileobj=importing.stdin, mode="w|", bufsize=1 << 20, copybufsize=1 << 20) as output:
            _write_root(output, folders)
        importing.stdin.close()
    assert importing.returncode == 0
    try:
        yield tag
    finally:
        run("docker", "rmi", tag)
