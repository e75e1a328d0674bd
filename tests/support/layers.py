"""Images held in memory, whose blobs can be watched and damaged, and what `umoci` makes of an image."""

import gzip
import io
import json
import os
import stat
from pathlib import Path

from imagepatch.image.cache import Cache
from imagepatch.image.layers.image_files import ImageFiles
from imagepatch.image.manifests import image_manifest, validated_image
from imagepatch.image.model import chunks_of
from imagepatch.support.files import Kind
from imagepatch.support.progress import SILENT
from tests.support.images import MEDIA_TYPES, add_blob, digest_of, layer, tag_in_layout
from tests.support.programs import run


class MemoryBlobs:
    """`served` lists each opening of a blob as [digest, bytes read]."""

    def __init__(self, contents, read_size=None):
        self.contents = {digest_of(content): content for content in contents}
        self.served = []
        self._read_size = read_size

    def open_blob(self, descriptor):
        opening, read_size = [descriptor.digest, 0], self._read_size
        self.served.append(opening)

        class Reader(io.BytesIO):
            def read(self, size=-1):
                chunk = super().read(read_size or size)
                opening[1] += len(chunk)
                return chunk

        return Reader(self.contents[descriptor.digest])


def gzipped(tar):
    return gzip.compress(tar, 1, mtime=0)


def as_written(*pairs, **options):
    """A tar of exactly these members, in this order."""
    return layer(pairs, add_parents=False, **options)


def image_of(*layers, compress=gzipped, family="oci", config=None, manifest=None, read_size=None):
    """A layer is a tar, or a dict for one. `config` and `manifest` replace top-level fields."""
    manifest_type, config_type, layer_type = MEDIA_TYPES[family]
    tars = [tar if isinstance(tar, bytes) else layer(tar) for tar in layers]
    blobs = list(map(compress, tars))
    rootfs = {"type": "layers", "diff_ids": list(map(digest_of, tars))}
    raw_config = json.dumps(
        {"os": "linux", "architecture": "amd64", "rootfs": rootfs, **(config or {})}
    ).encode()
    document = {
        "schemaVersion": 2,
        "mediaType": manifest_type,
        "config": descriptor_of(config_type, raw_config),
        "layers": [descriptor_of(layer_type, blob) for blob in blobs],
        **(manifest or {}),
    }
    return validated_image(
        image_manifest(json.dumps(document).encode()), raw_config, MemoryBlobs(blobs, read_size)
    )


def descriptor_of(media_type, content, **fields):
    return {"mediaType": media_type, "digest": digest_of(content), "size": len(content), **fields}


def files_of(image, progress=SILENT, **options):
    return ImageFiles(image, Cache(), progress, **options)


def view(*layers, **options):
    return files_of(image_of(*layers, **options))


def blob_of(image, descriptor):
    with image.blobs.open_blob(descriptor) as reader:
        return b"".join(chunks_of(reader))


def tree(files, folder=""):
    """{path: (kind, mode, uid, gid, content or link target)} of everything visible."""
    found = {}
    for name in files.list(folder or "/"):
        path = f"{folder}/{name}"
        entry = files.stat(path)
        content = files.read(path) if entry.kind is Kind.FILE else entry.link_target
        found[path] = (entry.kind, entry.mode, entry.uid, entry.gid, content)
        found |= tree(files, path)
    return found


def unpack(image, folder):
    """The root that umoci unpacks. It keeps owners only when run as root."""
    layout = Path(folder, "layout")
    for descriptor in image.layers:
        add_blob(layout, descriptor.media_type, blob_of(image, descriptor))
    add_blob(layout, "", image.raw_config)
    tag_in_layout(layout, add_blob(layout, image.descriptor.media_type, image.raw_manifest), "image")
    rootless = ["--rootless"] if os.geteuid() else []
    run("umoci", "raw", "unpack", *rootless, "--image", f"{layout}:image", Path(folder, "root"), umask=0o022)
    return Path(folder, "root")


def unpacked_tree(image, folder):
    """As `tree`, from the disk."""
    root = unpack(image, folder)
    kinds = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER, stat.S_IFLNK: Kind.SYMLINK}
    found = {}
    for parent, folders, others in os.walk(root):
        for path in (Path(parent, name) for name in folders + others):
            status = path.lstat()
            kind = kinds.get(stat.S_IFMT(status.st_mode), Kind.OTHER)
            target = os.fsdecode(os.readlink(bytes(path))) if kind is Kind.SYMLINK else ""  # noqa: PTH115
            owner = (status.st_uid, status.st_gid) if os.geteuid() == 0 else (0, 0)
            content = path.read_bytes() if kind is Kind.FILE else target
            found[f"/{path.relative_to(root)}"] = (kind, stat.S_IMODE(status.st_mode), *owner, content)
    return found
