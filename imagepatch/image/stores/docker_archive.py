"""`docker save` archives, old (manifest.json) and new (an OCI layout): reading them and writing one."""

import itertools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from imagepatch.errors import UsageError
from imagepatch.image.layers.tar_writer import stream_tar
from imagepatch.image.location import InArchive, Location
from imagepatch.image.manifests import encode_index, encode_json
from imagepatch.image.model import OCI_CONFIG, OCI_MANIFEST, Descriptor, Image, chunks_of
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
from imagepatch.image.stores.source import Source, verified_chunks
from imagepatch.image.stores.tarball import Tarball, unreadable
from imagepatch.image.stores.writer import Content, Move, NamesFor
from imagepatch.support import (
    Entry,
    Kind,
    Packed,
    Progress,
    check_file_writable,
    disk_errors,
    sha256,
    sha256_of,
    staged_file,
)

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
    return replace(source, stream_order=lambda: order)


def _same_name(wanted: str | None, other: str) -> bool:
    try:
        first, second = parse_reference(wanted or ""), parse_reference(other)
    except UsageError:
        return wanted == other
    return (first.full_name, first.tag_or_digest) == (second.full_name, second.tag_or_digest)


class _SavedImage(Struct, rename="pascal"):
    config: str
    layers: list[str] | None = None
    repo_tags: list[str] | None = None


def _read_old_format(tarball: Tarball, location: Location, platform: str, name: str | None) -> Source:
    """It keeps no manifest, so make one that depends only on the config and the layers as stored."""
    shape = Annotated[list[_SavedImage], Meta(min_length=1)]
    entries = read_json(tarball, "manifest.json", shape, "lists no image")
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
    members = {layer.digest: path for layer, path in zip(layers, paths, strict=True)}
    store = LayoutStore(tarball, {sha256(raw_config): entries[0]["Config"], **members})
    return replace(Source.under(made_up_manifest(raw_config, layers), location, platform, store), digest=None)


def made_up_manifest(raw_config: bytes, layers: Iterable[Descriptor]) -> bytes:
    manifest = {
        "schemaVersion": 2,
        "mediaType": OCI_MANIFEST,
        "config": Descriptor.of(OCI_CONFIG, raw_config).to_json(),
        "layers": [layer.to_json() for layer in layers],
    }
    return encode_json(manifest)


def _describe_layer(tarball: Tarball, path: str, diff_id: str) -> Descriptor:
    found = tarball.resolve(path)
    if found is None:
        raise unreadable(tarball.what, f"it lacks {path}")
    member = tarball.contents.members[found]
    if not member.compression:
        return Descriptor(PLAIN_LAYER, diff_id, member.size)
    with tarball.open(found) as reader:
        return Descriptor(PLAIN_LAYER + member.compression, sha256_of(chunks_of(reader)), member.size)


def archive_chunks(image: Image, names: Sequence[Reference], layers: Iterable[Packed]) -> Iterator[bytes]:
    """A tar in both formats at once, which every engine loads.

    An engine that holds the other layers needs only some. The names come last, so a cut tar names nothing.
    """
    annotations = ({FULL_NAME: f"{name.full_name}:{name.tag}", REF_NAME: name.tag} for name in names)
    entries = [{**image.descriptor.to_json(), "annotations": each} for each in annotations]
    saved = {
        "Config": blob_name(image.config_digest),
        "RepoTags": [str(name) for name in names],
        "Layers": [blob_name(layer.digest) for layer in image.layers],
    }
    documents = {
        blob_name(image.config_digest): image.raw_config,
        blob_name(image.digest): image.raw_manifest,
        "oci-layout": MARKER,
        "index.json": encode_index(entries),
        "manifest.json": json.dumps([saved]).encode(),
    }
    folders = [(path, Entry(Kind.FOLDER, 0o755), ()) for path in ("/blobs", "/blobs/sha256")]
    blobs = (
        ("/" + blob_name(each.digest), Entry(Kind.FILE, size=each.size), each.chunks()) for each in layers
    )
    files = [("/" + path, Entry(Kind.FILE, size=len(raw)), [raw]) for path, raw in documents.items()]
    return stream_tar(itertools.chain(folders, blobs, files))


@dataclass(frozen=True)
class ArchiveWriter:
    location: InArchive
    names_for: NamesFor
    progress: Progress

    def check(self, layer_count: int) -> None:
        check_file_writable(self.location.path)

    def stage(self, content: Content, cleanup: ExitStack) -> list[Move]:
        (path, name), image = self.location, content.chosen
        names = [parse_reference(name).tagged()] if name else self.names_for(image)
        layers = content.source.in_reading_order(image.layers)
        writing = cleanup.enter_context(ExitStack())
        file = writing.enter_context(staged_file(path))
        with self.progress.task(f"writing {path}", sum(layer.size for layer in layers)) as task:
            packed = (
                Packed(each.size, each.digest, partial(verified_chunks, image.blobs, each, task))
                for each in layers
            )
            file.writelines(archive_chunks(image, names, packed))
        file.flush()
        is_staged = Path(file.name).is_file()
        if is_staged:
            os.fsync(file.fileno())  # A full disk must show before any tag moves.
        written = os.fstat(file.fileno())

        def is_made() -> bool:
            with disk_errors(path):
                return not is_staged or (path.exists() and os.path.samestat(written, path.stat()))

        return [Move([str(self.location)], writing.close, is_made, content.root[0].digest)]
