"""From folders to an image in the engine. Each folder is a layer, so the servers share what they can."""

import hashlib
import json
import re
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import docker

from tests.real_servers.images.steps import PREFIX, SITE, step
from tests.support.images import MEDIA_TYPES, Member, add_blob, folder, layer, symlink, tag_in_layout
from tests.support.programs import need, run
from tests.support.python_images import program_members

# The servers run these to learn about the machine.
PROGRAMS = ("sh", "lscpu", "uname")
# What binary wheels and conda packages expect of any Linux.
LIBRARIES = ("m", "dl", "rt", "pthread", "util", "resolv", "mvec")
# Only compilers read these.
LEFT_OUT = re.compile(
    rf"^{PREFIX[1:]}/(include|conda-meta|share/(man|doc|terminfo))(/|$)"
    r"|/triton/backends/\w+/(bin|lib|include)/|(\.a|/libproton\.so)$"
)


def system_layer() -> Path:
    """This machine's C library, with which the kernels are linked, and a shell."""

    def write(to: Path) -> None:
        members = {name: symlink(f"usr/{name}") for name in ("bin", "lib", "lib64")}
        members |= {"tmp": folder(0o1777), "root": folder(0o700)}
        members["etc/passwd"] = Member(b"root:x:0:0:root:/root:/bin/sh\n")
        for program in PROGRAMS:
            members |= program_members(need(program), f"usr/bin/{program}")
        libc = next(Path(name) for name in members if name.endswith("/libc.so.6"))
        pattern = rf"\t(lib(?:{'|'.join(LIBRARIES)})\.so\.\d+) \(libc6,x86-64.* => (\S+)"
        for name, path in re.findall(pattern, run("/sbin/ldconfig", "-p")):
            members |= program_members(path, str(libc.with_name(name)))
        (to / "layer.tar").write_bytes(layer(members))
        _write_digest(to)

    return step("system-layer", write, PROGRAMS, LIBRARIES, run("getconf", "GNU_LIBC_VERSION"))


def folder_layer(source: Path, place: str) -> Path:
    def as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
        entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", int(entry.mtime)
        return None if LEFT_OUT.search(entry.name) else entry

    def write(to: Path) -> None:
        with tarfile.open(to / "layer.tar", "w") as archive:
            for path in (source, *sorted(source.rglob("*"))):
                archive.inodes.clear()  # Otherwise a file may become a hard link to one that is left out.
                archive.add(path, Path(place, path.relative_to(source)), recursive=False, filter=as_root)
        _write_digest(to)

    return step("layer", write, source, place, LEFT_OUT.pattern)


def packages_layer(packages: Path) -> Path:
    return folder_layer(packages, f"{PREFIX}/{SITE}")


def commands_layer(commands: Mapping[str, str]) -> Path:
    """Console scripts, by name and `module:function`, as an installer would write them in the image."""

    def write(to: Path) -> None:
        members = {}
        for name, target in commands.items():
            module, function = target.split(":")
            start = f"#!{PREFIX}/bin/python\nimport sys\nfrom {module} import {function}\n"
            script = f"{start}if __name__ == '__main__':\n    sys.exit({function}())\n"
            members[f"{PREFIX[1:]}/bin/{name}"] = Member(script.encode(), mode=0o755)
        (to / "layer.tar").write_bytes(layer(members))
        _write_digest(to)

    return step("commands-layer", write, commands)


def _write_digest(made: Path) -> None:
    with (made / "layer.tar").open("rb") as tar:
        (made / "digest").write_text("sha256:" + hashlib.file_digest(tar, "sha256").hexdigest())


def config_of(layers: Sequence[Path], settings: Mapping[str, object]) -> bytes:
    root = {"type": "layers", "diff_ids": [(made / "digest").read_text() for made in layers]}
    return json.dumps({"architecture": "amd64", "os": "linux", "config": settings, "rootfs": root}).encode()


def layout(config: bytes, layers: Sequence[Path]) -> str:
    """The image as an OCI layout, which imagepatch reads in seconds. `docker save` can take a minute."""
    manifest_type, config_type, gzip_type = MEDIA_TYPES["oci"]

    def write(to: Path) -> None:
        manifest = {
            "schemaVersion": 2,
            "mediaType": manifest_type,
            "config": add_blob(to, config_type, config),
        }
        descriptors = []
        for made in layers:
            digest = (made / "digest").read_text()
            blob = to / "blobs" / digest.replace(":", "/")
            blob.hardlink_to(made / "layer.tar")
            kind = gzip_type.removesuffix("+gzip")
            descriptors.append({"mediaType": kind, "digest": digest, "size": blob.stat().st_size})
        content = json.dumps({**manifest, "layers": descriptors}).encode()
        tag_in_layout(to, add_blob(to, manifest_type, content), "base")

    return f"oci:{step('layout', write, config)}:base"


def _archive(tag: str, config: bytes, layers: Sequence[Path]) -> Iterator[bytes]:
    """What `docker save` would write."""
    names = [f"{number}.tar" for number in range(len(layers))]
    for name, made in zip(names, layers, strict=True):
        entry = tarfile.TarInfo(name)
        entry.size = (made / "layer.tar").stat().st_size
        yield entry.tobuf()
        with (made / "layer.tar").open("rb") as tar:  # A tar's size is a whole number of blocks.
            while chunk := tar.read(1 << 20):
                yield chunk
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": names}]
    yield layer({"config.json": config, "manifest.json": json.dumps(manifest)})


def load(engine: docker.DockerClient, tag: str, config: bytes, layers: Sequence[Path]) -> None:
    """Give the engine the image, unless the tag has it already."""
    outdated = None
    with suppress(docker.errors.ImageNotFound):
        outdated = engine.images.get(tag)
        held, wanted = outdated.attrs, json.loads(config)
        same_layers = held["RootFS"]["Layers"] == wanted["rootfs"]["diff_ids"]
        if same_layers and all(held["Config"].get(key) == value for key, value in wanted["config"].items()):
            return
    engine.images.load(_archive(tag, config, layers))
    if outdated:
        with suppress(docker.errors.APIError):  # It stays while a container or another image uses it.
            outdated.remove()
