"""An image as an immutable value: a manifest, a config and a way to open a blob."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from imagepatch.support import sha256

MAX_MANIFEST_BYTES = 4 << 20
CHUNK_BYTES = 1 << 20

OCI_INDEX = "application/vnd.oci.image.index.v1+json"
OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
DOCKER_INDEX = "application/vnd.docker.distribution.manifest.list.v2+json"
DOCKER_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
OCI_CONFIG = "application/vnd.oci.image.config.v1+json"
DOCKER_CONFIG = "application/vnd.docker.container.image.v1+json"


class Descriptor(NamedTuple):
    media_type: str
    digest: str
    size: int

    @classmethod
    def of(cls, media_type: str, content: bytes) -> "Descriptor":
        return cls(media_type, sha256(content), len(content))

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Descriptor":
        return cls(fields.get("mediaType", ""), fields["digest"], fields["size"])

    def to_json(self) -> dict[str, Any]:
        return {"mediaType": self.media_type, "digest": self.digest, "size": self.size}


class Reader(Protocol):
    def read(self, size: int, /) -> bytes:
        """Up to `size` bytes; none only at the end."""


def chunks_of(reader: Reader) -> Iterator[bytes]:
    return iter(lambda: reader.read(CHUNK_BYTES), b"")


class Blobs(Protocol):
    def open_blob(self, descriptor: Descriptor) -> AbstractContextManager[Reader]:
        """Stream a blob as stored, from any thread. The caller checks its digest."""


@dataclass(frozen=True)
class Image:
    raw_manifest: bytes
    raw_config: bytes
    blobs: Blobs

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return dict(json.loads(self.raw_manifest))

    @cached_property
    def config(self) -> dict[str, Any]:
        return dict(json.loads(self.raw_config))

    @property
    def descriptor(self) -> Descriptor:
        return Descriptor.of(self.manifest.get("mediaType", OCI_MANIFEST), self.raw_manifest)

    @property
    def digest(self) -> str:
        return sha256(self.raw_manifest)

    @property
    def config_digest(self) -> str:
        return sha256(self.raw_config)

    @property
    def layers(self) -> list[Descriptor]:
        return [Descriptor.from_json(layer) for layer in self.manifest["layers"] or ()]

    @property
    def diff_ids(self) -> list[str]:
        return list(self.config["rootfs"].get("diff_ids") or ())

    @property
    def platform(self) -> str:
        parts = (self.config.get(key) for key in ("os", "architecture", "variant"))
        return "/".join(part for part in parts if part)
