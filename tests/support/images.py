"""Real image archives made from dicts, with none of the product's code."""

import gzip
import hashlib
import io
import json
import tarfile
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

SITE = "usr/local/lib/python3.12/site-packages"
MEDIA_TYPES = {
    "oci": (
        "application/vnd.oci.image.manifest.v1+json",
        "application/vnd.oci.image.config.v1+json",
        "application/vnd.oci.image.layer.v1.tar+gzip",
    ),
    "docker": (
        "application/vnd.docker.distribution.manifest.v2+json",
        "application/vnd.docker.container.image.v1+json",
        "application/vnd.docker.image.rootfs.diff.tar.gzip",
    ),
}


@dataclass
class Member:
    """A tar entry, for where plain bytes or text do not say enough."""

    content: bytes = b""
    type: bytes = tarfile.REGTYPE
    mode: int = 0o644
    uid: int = 0
    gid: int = 0
    linkname: str = ""
    mtime: int = 1_700_000_000
    pax_headers: dict = field(default_factory=dict)


def folder(mode=0o755, **fields):
    return Member(type=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(target):
    return Member(type=tarfile.SYMTYPE, linkname=target, mode=0o777)


def hardlink(target):
    return Member(type=tarfile.LNKTYPE, linkname=target)


def layer(members, *, add_parents=True, tar_format=tarfile.PAX_FORMAT):
    """An uncompressed tar of {name: bytes, text or Member}, or of such pairs."""
    pairs = list(members.items() if isinstance(members, dict) else members)
    named = {PurePosixPath(name) for name, _ in pairs}
    missing = {parent for path in named for parent in path.parents[:-1]} - named if add_parents else ()
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=tar_format) as archive:
        for name, member in [*((str(parent), folder()) for parent in sorted(missing)), *pairs]:
            if not isinstance(member, Member):
                member = Member(member.encode() if isinstance(member, str) else member)
            info = tarfile.TarInfo(name)
            for key in ("type", "mode", "uid", "gid", "linkname", "mtime", "pax_headers"):
                setattr(info, key, getattr(member, key))
            info.size = len(member.content)
            archive.addfile(info, io.BytesIO(member.content))
    return output.getvalue()


def digest_of(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


def add_blob(layout, media_type, content):
    path = Path(layout, "blobs", *digest_of(content).split(":"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}


def add_image(layout, layers, config=None, *, family="oci", architecture="amd64", system="linux"):
    """Store an image's blobs and return its manifest's descriptor. A layer is a tar, or a dict for one."""
    manifest_type, config_type, layer_type = MEDIA_TYPES[family]
    tars = [tar if isinstance(tar, bytes) else layer(tar) for tar in layers]
    document = {
        "architecture": architecture,
        "os": system,
        "created": "2024-01-01T00:00:00Z",
        "config": {"Env": ["PATH=/usr/local/bin:/usr/bin:/bin"], **(config or {})},
        "rootfs": {"type": "layers", "diff_ids": [digest_of(tar) for tar in tars]},
        "history": [{"created_by": f"layer {number}"} for number in range(len(tars))],
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": manifest_type,
        "config": add_blob(layout, config_type, json.dumps(document).encode()),
        "layers": [add_blob(layout, layer_type, gzip.compress(tar, 1, mtime=0)) for tar in tars],
    }
    return add_blob(layout, manifest_type, json.dumps(manifest).encode())


def tag_in_layout(layout, descriptor, tag):
    index_path = Path(layout, "index.json")
    index = json.loads(index_path.read_text()) if index_path.exists() else {"schemaVersion": 2}
    entry = {**descriptor, "annotations": {"org.opencontainers.image.ref.name": tag}}
    index_path.write_text(json.dumps({**index, "manifests": [*index.get("manifests", []), entry]}))
    Path(layout, "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return f"oci:{layout}:{tag}"


def write_layout(layout, layers, config=None, *, tag="base", **options):
    """Write an image into an OCI layout, and return its location."""
    return tag_in_layout(layout, add_image(layout, layers, config, **options), tag)


def write_index(layout, layers_by_platform, tag="base"):
    """Write an index of {"OS/ARCHITECTURE": layers} into an OCI layout, and return its location."""
    entries = []
    for platform, layers in layers_by_platform.items():
        system, architecture = platform.split("/")
        entry = add_image(layout, layers, architecture=architecture, system=system)
        entries.append(entry | {"platform": {"os": system, "architecture": architecture}})
    kind = "application/vnd.oci.image.index.v1+json"
    index = json.dumps({"schemaVersion": 2, "mediaType": kind, "manifests": entries}).encode()
    return tag_in_layout(layout, add_blob(layout, kind, index), tag)
