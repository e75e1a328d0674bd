"""Manifests, indexes and configs: checked once on the way in, so that later code can rely on their shape.

Go writes an empty list or map as null, so each of those may be None.
"""

import json
import re
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from imagepatch.errors import SurroundingsError
from imagepatch.image.model import (
    DOCKER_CONFIG,
    DOCKER_INDEX,
    DOCKER_MANIFEST,
    MAX_MANIFEST_BYTES,
    OCI_CONFIG,
    OCI_INDEX,
    OCI_MANIFEST,
    Blobs,
    Descriptor,
    Image,
)
from imagepatch.image.reference import DIGEST
from imagepatch.support import sha256

INDEX_TYPES = (OCI_INDEX, DOCKER_INDEX)
MANIFEST_TYPES = (OCI_MANIFEST, DOCKER_MANIFEST)
CONFIG_TYPES = (OCI_CONFIG, DOCKER_CONFIG, "application/octet-stream")  # Docker 1.10 wrote the last.

_LAYER_TYPE = re.compile(
    r"application/vnd\.(oci\.image\.layer\.(nondistributable\.)?v1|docker\.image\.rootfs\.(foreign\.)?diff)"
    r"\.tar([.+](gzip|zstd))?"
)
_COPY_AGAIN = "Check the reference, and copy or push the image again."

Digest = Annotated[str, Meta(pattern=rf"^{DIGEST.pattern}\Z")]
Shape = TypeVar("Shape")


class Platform(Struct, kw_only=True):
    os: str | None = None
    architecture: str | None = None
    variant: str | None = None

    def __str__(self) -> str:
        return "/".join(filter(None, (self.os, self.architecture, self.variant)))


class ListedDescriptor(Struct, rename="camel"):
    """A descriptor with the optional fields that a manifest or an index gives it."""

    digest: Digest
    size: Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
    media_type: str = ""
    artifact_type: str | None = None
    annotations: dict[str, str] | None = None
    platform: Platform | None = None
    urls: list[str] | None = None

    @property
    def descriptor(self) -> Descriptor:
        return Descriptor(self.media_type, self.digest, self.size)


class Manifest(Struct, rename="camel"):
    raw: bytes
    schema_version: Literal[2]
    config: ListedDescriptor
    layers: list[ListedDescriptor] | None
    media_type: str = OCI_MANIFEST


class Index(Struct, rename="camel"):
    raw: bytes
    schema_version: Literal[2]
    manifests: list[ListedDescriptor] | None
    media_type: str = OCI_INDEX


class _RootFs(Struct):
    diff_ids: list[Digest] | None = None


class _Settings(Struct, rename="pascal"):
    labels: dict[str, str] | None = None
    env: list[str] | None = None
    entrypoint: list[str] | Literal[""] | None = None
    cmd: list[str] | Literal[""] | None = None
    user: str | None = None
    working_dir: str | None = None


class _Config(Platform):
    rootfs: _RootFs
    history: list[dict[str, Any]] | None = None
    config: _Settings | None = None


def corrupt_document(document: str, problem: str) -> SurroundingsError:
    return SurroundingsError(f"the image's {document} is corrupt: {problem}", _COPY_AGAIN)


def _json_object(raw: bytes, document: str) -> dict[str, Any]:
    try:
        parsed = json.loads(raw.decode())
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise corrupt_document(document, "it is not a JSON object")
    return parsed


def _shaped(fields: dict[str, Any], shape: type[Shape], document: str) -> Shape:
    try:
        return msgspec.convert(fields, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise corrupt_document(document, f"{error!s:.200}") from None


def parse_manifest(raw: bytes) -> Manifest | Index:
    if len(raw) > MAX_MANIFEST_BYTES:
        raise SurroundingsError(
            f"the image's manifest is over the limit of {MAX_MANIFEST_BYTES >> 20} MiB", _COPY_AGAIN
        )
    fields = _json_object(raw, "manifest") | {"raw": raw}
    if fields.get("schemaVersion") == 1:
        raise SurroundingsError(
            "the image has a schema 1 manifest, which is obsolete and names no config",
            "Convert it with `skopeo copy --format v2s2`, and pin the copy.",
        )
    is_index = "manifests" in fields
    # Programs disagree on a document that could be read as either kind, so one digest would name two images.
    if is_index and "layers" in fields:
        raise corrupt_document("manifest", "it has both `manifests` and `layers`")
    parsed = _shaped(fields, Index, "manifest") if is_index else _shaped(fields, Manifest, "manifest")
    if parsed.media_type not in (INDEX_TYPES if is_index else MANIFEST_TYPES):
        raise corrupt_document("manifest", f"its content is not of type {parsed.media_type!r:.100}")
    return parsed


def image_manifest(raw: bytes) -> Manifest:
    if isinstance(manifest := parse_manifest(raw), Index):
        raise corrupt_document("manifest", "it is an index where an image was expected")
    return manifest


def validated_image(manifest: Manifest, raw_config: bytes, blobs: Blobs) -> Image:
    if (config_type := manifest.config.media_type or OCI_CONFIG) not in CONFIG_TYPES:
        raise SurroundingsError(
            f"this is an artifact of type {config_type:.100}, not a container image", "Check the reference."
        )
    layers = manifest.layers or []
    for layer in layers:
        if layer.media_type and not _LAYER_TYPE.fullmatch(layer.media_type):
            raise SurroundingsError(
                f"layer {layer.digest} is of type {layer.media_type:.100}, which is no readable tar",
                "Use a copy of the image with gzip, zstd or plain layers, and no encryption.",
            )
    check_content(manifest.config, raw_config, "config")
    diff_ids = _shaped(_json_object(raw_config, "config"), _Config, "config").rootfs.diff_ids or []
    if len(diff_ids) != len(layers):
        raise corrupt_document("config", f"it has {len(diff_ids)} diff IDs for {len(layers)} layers")
    return Image(manifest.raw, raw_config, blobs)


def check_content(listed: ListedDescriptor, content: bytes, document: str) -> None:
    if sha256(content) != listed.digest:
        raise corrupt_document(document, f"its digest is not {listed.digest}")
    if len(content) != listed.size:
        raise corrupt_document(document, f"its size is not {listed.size}")


def encode_json(document: dict[str, Any]) -> bytes:
    """The one spelling of a document that this program writes, since its bytes decide a digest."""
    return json.dumps(document, separators=(",", ":")).encode()


def encode_index(entries: list[Any], media_type: str = OCI_INDEX) -> bytes:
    return encode_json({"schemaVersion": 2, "mediaType": media_type, "manifests": entries})
