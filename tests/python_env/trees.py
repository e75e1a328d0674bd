"""File trees for these tests: real layers, read as an image is read."""

import io
import json
from contextlib import nullcontext

from imagepatch.image.cache import Cache
from imagepatch.image.layers.image_files import ImageFiles
from imagepatch.image.model import Image
from imagepatch.python_env.environment import Environment
from imagepatch.python_env.launch import Launch
from imagepatch.support.progress import SILENT
from tests.support.images import Member, digest_of, layer, symlink

SITE = "/usr/local/lib/python3.12/site-packages"
VENV_SITE = "/opt/venv/lib/python3.12/site-packages"


def program(text):
    return Member(text.encode(), mode=0o755)


def package(root, name="demo", core=""):
    return {f"{root}/{name}/__init__.py": "", f"{root}/{name}/core.py": core}


PYTHON = {
    "/usr/local/bin/python3.12": program("\x7fELF"),
    "/usr/local/bin/python3": symlink("python3.12"),
    "/usr/local/lib/python3.12/os.py": "",
    f"{SITE}/README.txt": "",
}
VENV = {
    "/opt/venv/pyvenv.cfg": "home = /usr/local/bin\ninclude-system-site-packages = false\n",
    "/opt/venv/bin/python": symlink("/usr/local/bin/python3"),
    "/opt/venv/bin/python3": symlink("python"),
    f"{VENV_SITE}/README.txt": "",
}


def as_tar(members):
    return members if isinstance(members, bytes) else layer({k.lstrip("/"): v for k, v in members.items()})


class CountedBlobs:
    def __init__(self, tars):
        self.by_digest = {digest_of(tar): tar for tar in tars}
        self.opened = []

    def open_blob(self, descriptor):
        self.opened.append(descriptor.digest)
        return nullcontext(io.BytesIO(self.by_digest[descriptor.digest]))


def image_files(*layers, cache=None):
    """`.passes` lists each layer as often as it was streamed."""
    blobs = CountedBlobs(map(as_tar, layers))
    descriptors = [
        {"mediaType": "application/vnd.oci.image.layer.v1.tar", "digest": digest, "size": len(tar)}
        for digest, tar in blobs.by_digest.items()
    ]
    config = {"rootfs": {"type": "layers", "diff_ids": list(blobs.by_digest)}}
    image = Image(json.dumps({"layers": descriptors}).encode(), json.dumps(config).encode(), blobs)
    files = ImageFiles(image, Cache(cache), SILENT)
    files.passes = blobs.opened
    return files


def environment(*trees, python=None, **config):
    """Of one layer that holds all the trees, with Env, Entrypoint and so on as in an image's config."""
    members = {path: member for tree in trees for path, member in tree.items()}
    return Environment(image_files(members), Launch.from_config({"config": config}), python)


def versions(environment, name):
    return [each.version for each in environment.distributions(name)]
