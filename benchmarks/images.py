"""The images that the benchmark patches. Each is made once and stays in the benchmark's registry."""

import gzip
import hashlib
import io
import json
import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import zstandard
from isal import igzip

from imagepatch.image.layers.decompress import ZSTD, decompressed
from imagepatch.image.layers.tar_writer import write_tar
from imagepatch.support.files import Entry, Kind
from tests.support.images import MEDIA_TYPES, layer
from tests.support.programs import need, run
from tests.support.python_images import SITE_PACKAGES, program_members, python_layer

REQUIREMENTS = {"reference": ["torch==2.16.0", "transformers==5.5.0"], "small": ["transformers==5.5.0"]}
GZIP_LEVEL = 1
MODULE_COUNT = 10
FUNCTIONS_PER_MODULE = 50


def pinned(registry, name, make_layers, *arguments):
    """The pinned reference of an image whose compressed layers `make_layers(scratch, *arguments)` lists."""
    repository = f"{registry.host}/{name}"
    digest = [need("crane"), "digest", f"{repository}:base"]
    if subprocess.run(digest, capture_output=True, check=False).returncode:
        print(f"making the image {name}, once", file=sys.stderr)
        # In a process of its own, since a child's peak memory starts at its parent's.
        with tempfile.TemporaryDirectory(dir=registry.folder) as scratch, ProcessPoolExecutor(1) as pool:
            _add_image(registry, name, pool.submit(make_layers, Path(scratch), *arguments).result())
    return f"{repository}@{run(*digest).strip()}"


def _add_image(registry, name, paths):
    """The blobs are moved into the registry's storage, as an upload of 8 GB takes minutes."""
    manifest_type, config_type, gzip_type = MEDIA_TYPES["oci"]

    def add(path, media_type):
        size, digest = path.stat().st_size, _digest(_chunks(path))
        links = registry.storage / "docker/registry/v2/repositories" / name / "_layers"
        link = links / digest.replace(":", "/") / "link"
        for place in (link, registry.blob_path(digest)):
            place.parent.mkdir(parents=True, exist_ok=True)
        path.replace(registry.blob_path(digest))
        link.write_text(digest)
        return {"mediaType": media_type, "digest": digest, "size": size}

    settings = {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], "Cmd": ["python3"]}
    rootfs = {"type": "layers", "diff_ids": [_digest(decompressed(_chunks(path))) for path in paths]}
    config = paths[0].with_name("config.json")
    config.write_text(
        json.dumps({"os": "linux", "architecture": "amd64", "config": settings, "rootfs": rootfs})
    )
    types = [
        gzip_type.replace("gzip", "zstd") if next(_chunks(p)).startswith(ZSTD) else gzip_type for p in paths
    ]
    manifest = {"schemaVersion": 2, "mediaType": manifest_type, "config": add(config, config_type)}
    manifest["layers"] = list(map(add, paths, types))
    registry.put_manifest(name, "base", json.dumps(manifest).encode(), manifest_type)


def _chunks(path):
    with path.open("rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")


def _digest(chunks):
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return f"sha256:{digest.hexdigest()}"


def zstd_layers(scratch, blobs):
    """The same tars, at the level that BuildKit and Podman use."""
    paths = [scratch / f"{number}.zst" for number in range(len(blobs))]
    for blob, path in zip(blobs, paths, strict=True):
        with zstandard.ZstdCompressor(3, threads=-1).stream_writer(path.open("wb")) as output:
            for chunk in decompressed(_chunks(blob)):
                output.write(chunk)
    return paths


def one_large_layer(scratch, blobs, size):
    """A system layer, and one of about `size` compressed bytes: copies of the libraries, then the packages.

    Gzip members can be joined. So each copy is a tar header and the libraries' blob, as one large file.
    """
    system, libraries, packages, _ = blobs
    header = tarfile.TarInfo()
    header.size = sum(map(len, decompressed(_chunks(libraries))))
    with (scratch / "large.gz").open("wb") as output:
        for number in range(round((size - packages.stat().st_size) / libraries.stat().st_size)):
            header.name = f"libraries-{number}.tar"
            output.write(gzip.compress(header.tobuf(tarfile.GNU_FORMAT), mtime=0))
            output.writelines(_chunks(libraries))
        output.writelines(_chunks(packages))
    return [Path(shutil.copy(system, scratch / "system.gz")), scratch / "large.gz"]


def serving_layers(scratch, name, downloads):
    """As in a serving image: the system, NVIDIA's wheels, torch with transformers, and a tiny top layer."""
    wheels = downloads / name
    run(
        sys.executable,
        "-m",
        "pip",
        "download",
        "-q",
        "--only-binary=:all:",
        "-d",
        wheels,
        *REQUIREMENTS[name],
    )
    lower = sorted(wheels.glob("nvidia*.whl") if name == "reference" else wheels.glob("numpy*.whl"))
    upper = sorted(set(wheels.glob("*.whl")) - set(lower))
    with ThreadPoolExecutor() as pool:
        installed = list(pool.map(_installed_layer, (scratch / "lower", scratch / "upper"), (lower, upper)))
    shutil.rmtree(wheels)
    return [_system_layer(scratch), *installed, _gzipped(scratch / "top.gz", layer({"etc/motd": "ready\n"}))]


def bytes_layers(scratch, megabytes):
    """Files of 50 MB that compress to about half, as compiled libraries do."""
    content = random.Random(0).randbytes(1_000_000).translate(bytes(range(16)) * 16) * 50
    files = ([(f"/lib{number}.so", Entry(Kind.FILE), content)] for number in range(megabytes // 50))
    return _synthetic_layers(scratch, files)


def entries_layers(scratch, count):
    """Folders of nineteen small files, each with its own content."""

    def folder(first):
        yield f"/data{first}", Entry(Kind.FOLDER, 0o755), b""
        for number in range(first + 1, first + 20):
            yield f"/data{first}/item_{number}.txt", Entry(Kind.FILE), b"%d\n" % number

    return _synthetic_layers(scratch, map(folder, range(0, count, 20)))


def _synthetic_layers(scratch, batches):
    path = scratch / "bulk.gz"
    end = write_tar([])
    with igzip.open(path, "wb", GZIP_LEVEL) as output:
        output.writelines(write_tar(batch).removesuffix(end) for batch in batches)
        output.write(end)
    source = "".join(
        f"def step_{n}(x):\n    return x.numpy() + {n}\n\n\n" for n in range(FUNCTIONS_PER_MODULE)
    )
    modules = {f"{SITE_PACKAGES}/served/part_{number}.py": source for number in range(MODULE_COUNT)}
    package = layer({f"{SITE_PACKAGES}/served/__init__.py": "", **modules})
    return [_system_layer(scratch), _gzipped(scratch / "package.gz", package), path]


def _system_layer(scratch):
    """This machine's Python and shell, with the `sed` that the other tools run."""
    with tarfile.open(fileobj=io.BytesIO(python_layer())) as python:
        held = {member.name for member in python}
        end = python.offset
    sed = {
        name: member
        for name, member in program_members(need("sed"), "usr/bin/sed").items()
        if name not in held
    }
    return _gzipped(scratch / "system.gz", python_layer()[:end] + layer(sed, add_parents=False))


def _installed_layer(root, wheels):
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-index"]
    run(*install, "--target", root / SITE_PACKAGES, *wheels)
    path = root.with_suffix(".gz")
    options = ["--sort=name", "--owner=0", "--group=0", f"--use-compress-program=gzip -{GZIP_LEVEL}"]
    run("tar", *options, "-cf", path, "-C", root, "usr")
    shutil.rmtree(root)
    return path


def _gzipped(path, tar):
    path.write_bytes(gzip.compress(tar, GZIP_LEVEL, mtime=0))
    return path
