"""`docker save` archives, old (manifest.json) and new (an OCI layout): reading them and writing one."""

import hashlib
import json
import tarfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from imagepatch.errors import UsageError
from imagepatch.image.derived_image import OCI_CONFIG
from imagepatch.image.location import Location
from imagepatch.image.manifests import encode_json
from imagepatch.image.model import OCI_INDEX, OCI_MANIFEST, Descriptor, Image
from imagepatch.image.reference import Reference, parse_reference
from imagepatch.image.stores.oci_layout import (
    FULL_NAME,
    MARKER,
    REF_NAME,
    LayoutStore,
    blob_name,
    not_one_image,
    read_document,
    read_index,
    read_json,
    read_layout,
)
from imagepatch.image.stores.source import CHUNK_BYTES, Source, images_under
from imagepatch.image.stores.tarball import Tarball, unreadable

PLAIN_LAYER = "application/vnd.oci.image.layer.v1.tar"


def read_archive(tarball: Tarball, location: Location, platform: str, name: str | None = None) -> Source:
    """The named image, or the only one, of a tarball that has been surveyed."""
    if tarball.size("index.json") is not None and read_index(tarball)["manifests"]:
        source = read_layout(tarball, location, platform, name, lambda other: _same_name(name, other))
    elif tarball.size("manifest.json") is not None:
        source = _read_old_format(tarball, location, platform, name)
    else:
        raise unreadable(
            tarball.what, "it has no manifest.json, so it is cut short or not from `docker save`"
        )
    if tarball.seekable:
        return source
    store = source.store
    assert isinstance(store, LayoutStore)
    layers = (layer for image in source.images for layer in image.layers)
    digests = {tarball.resolve(store.name_of(layer)): layer.digest for layer in layers}
    order = tuple(digests[member] for member in tarball.contents.members if member in digests)
    return replace(source, stream_order=order)


def _same_name(wanted: str | None, other: str) -> bool:
    try:
        first, second = parse_reference(wanted or ""), parse_reference(other)
    except UsageError:
        return wanted == other
    return (first.full_name, first.tag_or_digest) == (second.full_name, second.tag_or_digest)


def _is_saved_image(entry: Any) -> bool:
    return (
        isinstance(entry, dict)
        and isinstance(entry.get("Config"), str)
        and all(
            isinstance(texts := entry.get(key) or [], list) and all(isinstance(text, str) for text in texts)
            for key in ("Layers", "RepoTags")
        )
    )


def _read_old_format(tarball: Tarball, location: Location, platform: str, name: str | None) -> Source:
    """It keeps no manifest, so make one that depends only on the config and the layers as stored."""
    entries = read_json(tarball, "manifest.json")
    if not isinstance(entries, list) or not entries or not all(map(_is_saved_image, entries)):
        raise unreadable(tarball.what, "manifest.json lists no image")
    names = [tag for entry in entries for tag in entry.get("RepoTags") or ()]
    if name:
        entries = [e for e in entries if any(_same_name(name, tag) for tag in e.get("RepoTags") or ())]
    if len({entry["Config"] for entry in entries}) != 1:
        raise not_one_image(tarball.what, None if entries else name, names)

    paths = entries[0].get("Layers") or []
    raw_config = read_document(tarball, entries[0]["Config"])
    try:
        pairs = list(zip(paths, json.loads(raw_config)["rootfs"]["diff_ids"] or (), strict=True))
        layers = [_describe_layer(tarball, path, str(diff_id)) for path, diff_id in pairs]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise unreadable(tarball.what, "its config does not list the layers of manifest.json") from error
    config = Descriptor.of(OCI_CONFIG, raw_config)
    manifest = {
        "schemaVersion": 2,
        "mediaType": OCI_MANIFEST,
        "config": config.to_json(),
        "layers": [layer.to_json() for layer in layers],
    }
    places = {layer.digest: path for layer, path in zip(layers, paths, strict=True)}
    store = LayoutStore(tarball, {config.digest: entries[0]["Config"], **places})
    images = images_under(encode_json(manifest), platform, store)
    return Source(location, str(location), None, images, platform, store)


def _describe_layer(tarball: Tarball, path: str, diff_id: str) -> Descriptor:
    found = tarball.resolve(path)
    if found is None:
        raise unreadable(tarball.what, f"it lacks {path}")
    member = tarball.contents.members[found]
    if not member.compression:
        return Descriptor(PLAIN_LAYER, diff_id, member.size)
    digest = hashlib.sha256()
    with tarball.open(found) as reader:
        while chunk := reader.read(CHUNK_BYTES):
            digest.update(chunk)
    return Descriptor(PLAIN_LAYER + member.compression, f"sha256:{digest.hexdigest()}", member.size)


class Packed(NamedTuple):
    """A layer to put in an archive, under its digest. `chunks` has exactly `size` bytes."""

    digest: str
    size: int
    chunks: Iterable[bytes]


def archive_chunks(image: Image, names: Sequence[Reference], layers: Iterable[Packed]) -> Iterator[bytes]:
    """A tar in both formats at once, which every engine loads.

    An engine that holds the other layers needs only some. The names come last, so a cut tar names nothing.
    """
    entries = [
        {**image.descriptor.to_json(), "annotations": {FULL_NAME: tagged(name), REF_NAME: name.tag}}
        for name in names
    ]
    saved = {
        "Config": blob_name(image.config_digest),
        "RepoTags": [str(name) for name in names],
        "Layers": [blob_name(layer.digest) for layer in image.layers],
    }
    documents = {
        blob_name(image.config_digest): image.raw_config,
        blob_name(image.digest): image.raw_manifest,
        "oci-layout": MARKER,
        "index.json": encode_json({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": entries}),
        "manifest.json": json.dumps([saved]).encode(),
    }
    for folder in ("blobs", "blobs/sha256"):
        header = tarfile.TarInfo(folder)
        header.type, header.mode = tarfile.DIRTYPE, 0o755
        yield header.tobuf()
    for layer in layers:
        yield from _member(blob_name(layer.digest), layer.size, layer.chunks)
    for path, content in documents.items():
        yield from _member(path, len(content), [content])
    yield bytes(2 * tarfile.BLOCKSIZE)


def tagged(name: Reference) -> str:
    return f"{name.full_name}:{name.tag}"


def _member(path: str, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    header = tarfile.TarInfo(path)
    header.size = size
    yield header.tobuf(tarfile.PAX_FORMAT)
    yield from chunks
    if padding := -size % tarfile.BLOCKSIZE:
        yield bytes(padding)
