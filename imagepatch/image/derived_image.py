"""A base plus one layer. The same input gives the same digest on any machine, at any time."""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from imagepatch.errors import CheckError
from imagepatch.image.layers.member import WHITEOUT, encode_name
from imagepatch.image.layers.tar_writer import stored_gzip, stream_tar
from imagepatch.image.manifests import encode_json
from imagepatch.image.model import DOCKER_CONFIG, DOCKER_MANIFEST, OCI_CONFIG, OCI_MANIFEST, Descriptor, Image
from imagepatch.image.stores.source import HeldBlobs
from imagepatch.support import Change, Changes, Entry, Files, Kind, Packed, normal_path, parents

DOCKER_LAYER = "application/vnd.docker.image.rootfs.diff.tar.gzip"
OCI_LAYER = "application/vnd.oci.image.layer.v1.tar+gzip"

_OCI_SPELLINGS = (
    (DOCKER_MANIFEST, OCI_MANIFEST),
    (DOCKER_CONFIG, OCI_CONFIG),
    ("application/octet-stream", OCI_CONFIG),
    ("docker.image.rootfs.diff", "oci.image.layer.v1"),
    ("docker.image.rootfs.foreign.diff", "oci.image.layer.nondistributable.v1"),
    (".tar.", ".tar+"),
)
_BASE = "org.opencontainers.image.base."
_NEW_MTIME = 315_619_200  # 1980-01-02: `zipfile` refuses anything older than 1980, in any time zone
_MAX_NAME_BYTES = 255
_WHITEOUT = WHITEOUT.decode()


def derive(
    base: Image,
    files: Files,
    changes: Changes,
    labels: Mapping[str, str],
    comment: str,
    repository: str | None = None,
    env: Mapping[str, str] | None = None,
) -> Image:
    """`files` and `repository` are the base's. The config gets a layer, its history, `labels` and `env`."""
    members = _layer_members(files, changes)

    def tar() -> Iterator[bytes]:
        return stream_tar((path, entry, change.chunks()) for path, entry, change in members)

    diff_id, digest, size = _measured(tar())
    settings = _config(base, diff_id, labels, comment)
    if env:
        _set_variables(settings, env)
    _name_the_base((settings.get("config") or {}).get("Labels"), base, repository)
    raw_config = encode_json(settings)

    manifest = json.loads(base.raw_manifest)
    _name_the_base(manifest.get("annotations"), base, repository)
    config_type = manifest["config"].get("mediaType")
    is_docker = manifest.get("mediaType") == DOCKER_MANIFEST or (
        "mediaType" not in manifest and config_type == DOCKER_CONFIG
    )
    config = Descriptor.of(config_type or (DOCKER_CONFIG if is_docker else OCI_CONFIG), raw_config)
    layer = Descriptor(DOCKER_LAYER if is_docker else OCI_LAYER, digest, size)
    # `data` and `urls` would still give the old config.
    kept = {key: value for key, value in manifest["config"].items() if key not in ("data", "urls")}
    manifest["config"] = kept | config.to_json()
    manifest["layers"] = [*(manifest["layers"] or ()), layer.to_json()]
    blobs = HeldBlobs([Packed.of(raw_config), Packed(size, digest, lambda: stored_gzip(tar()))], base.blobs)
    return Image(encode_json(manifest), raw_config, blobs)


def _measured(tar: Iterator[bytes]) -> tuple[str, str, int]:
    """A layer's diff ID, digest and size, in one pass."""
    tar_hash, blob_hash, size = hashlib.sha256(), hashlib.sha256(), 0

    def hashed(chunk: bytes) -> bytes:
        tar_hash.update(chunk)
        return chunk

    for chunk in stored_gzip(map(hashed, tar)):
        blob_hash.update(chunk)
        size += len(chunk)
    return f"sha256:{tar_hash.hexdigest()}", f"sha256:{blob_hash.hexdigest()}", size


def with_oci_types(image: Image) -> Image:
    """The same config and layers, under the only media types that programs read from a layout."""
    manifest = json.loads(image.raw_manifest)
    for part in (manifest, manifest["config"], *(manifest["layers"] or ())):
        for docker, oci in _OCI_SPELLINGS if "mediaType" in part else ():
            part["mediaType"] = part["mediaType"].replace(docker, oci)
    return image if manifest == image.manifest else replace(image, raw_manifest=encode_json(manifest))


def _name_the_base(annotations: object, base: Image, repository: str | None) -> None:
    """What the base says of its own base would be false of the new image."""
    if isinstance(annotations, dict) and (inherited := [key for key in annotations if key.startswith(_BASE)]):
        for key in inherited:
            del annotations[key]
        annotations[f"{_BASE}digest"] = base.digest
        if repository:
            annotations[f"{_BASE}name"] = f"{repository}@{base.digest}"


def _config(base: Image, diff_id: str, labels: Mapping[str, str], comment: str) -> dict[str, Any]:
    config: dict[str, Any] = json.loads(base.raw_config)
    config["rootfs"]["diff_ids"] = [*base.diff_ids, diff_id]
    if labels:
        settings = config["config"] = config.get("config") or {}
        settings["Labels"] = (settings.get("Labels") or {}) | dict(sorted(labels.items()))
    # Programs pair history with layers by position, so a short one is padded first.
    history = config["history"] = config.get("history") or []
    created = {"created": config["created"]} if config.get("created") else {}
    described = sum(not step.get("empty_layer") for step in history)
    history += [created] * (len(base.diff_ids) - described)
    history.append({**created, "created_by": "imagepatch build", "comment": comment})
    return config


def _set_variables(config: dict[str, Any], env: Mapping[str, str]) -> None:
    """As `ENV` does: a variable keeps its place, and a new one comes last."""
    settings = config["config"] = config.get("config") or {}
    entries = {str(entry).partition("=")[0]: entry for entry in settings.get("Env") or ()}
    settings["Env"] = list((entries | {name: f"{name}={value}" for name, value in env.items()}).values())


def _layer_members(files: Files, changes: Changes) -> list[tuple[str, Entry, Change]]:
    members: dict[str, tuple[Entry, Change]] = {}
    for path, change in changes.items():
        old = files.stat(path)
        if change.content is not None:
            _check_writable(path, old)
            members[path] = (_file_entry(old, change), change)
        elif old is not None and not any(changes.get(folder) == Change(None) for folder in parents(path)):
            members[_whiteout_of(path)] = (Entry(Kind.FILE, 0o600, mtime=_NEW_MTIME), Change(b""))
    for folder in sorted({folder for path in members for folder in parents(path)}):
        members[folder] = (_folder_entry(files, changes, folder)._replace(size=0), Change(b""))
        members.pop(_whiteout_of(folder), None)  # a folder replaces a deleted file by itself
    return [
        (path, *members[path]) for path in sorted(members, key=lambda path: encode_name(path).split(b"/"))
    ]


def _whiteout_of(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return f"{folder}/{_WHITEOUT}{name}"


def _refuse(path: str, reason: str) -> CheckError:
    return CheckError(
        f"a layer cannot hold {path}: {reason}", "Give the edit another `file`. Nothing was built."
    )


def _check_writable(path: str, old: Entry | None) -> None:
    if path != normal_path(path) or "\0" in path:
        raise _refuse(path, "it is not a plain absolute path")
    if "/" + _WHITEOUT in path:
        raise _refuse(path, f"a name that starts with `{_WHITEOUT}` means a deletion")
    if max(map(len, encode_name(path).split(b"/"))) > _MAX_NAME_BYTES:
        raise _refuse(path, f"Linux allows {_MAX_NAME_BYTES} bytes in a name")
    if old and old.kind is Kind.FOLDER:
        raise _refuse(path, "the image has a folder there")


def _file_entry(old: Entry | None, change: Change) -> Entry:
    """Caches such as bytecode trust a file that keeps its size and time, so the time must move.

    The step depends on the content, because a cache on a volume may have seen another patch of this file.
    """
    if old is None or old.kind is not Kind.FILE:
        old = Entry(Kind.FILE)
    step = zlib.crc32(change.packed.digest.encode() if change.packed else change.content or b"")
    mtime = max(old.mtime, _NEW_MTIME) + 1 + step % 3600
    return _portable(old)._replace(mode=change.mode or old.mode, mtime=mtime, size=change.size)


def _folder_entry(files: Files, changes: Changes, path: str) -> Entry:
    old, change = files.stat(path), changes.get(path)
    if old and old.kind is Kind.FOLDER:
        if change:
            raise _refuse(path, "the folder is deleted, and a file is written into it")
        return _portable(old)
    if (change and change.content is not None) or (old and not change):
        raise _refuse(path, "it is needed as a folder, and is a file or a link")
    return Entry(Kind.FOLDER, 0o755, mtime=_NEW_MTIME)


def _portable(entry: Entry) -> Entry:
    """OverlayFS marks an opaque folder with an attribute. A copy of that would hide the base's files."""
    marks = ("trusted.overlay.", "user.overlay.", "user.fuseoverlayfs.")
    return entry._replace(xattrs=tuple(xattr for xattr in entry.xattrs if not xattr[0].startswith(marks)))
