"""An opened location: its images, and what it takes to copy them elsewhere."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from imagepatch.errors import SurroundingsError
from imagepatch.image.location import InRegistry, Location
from imagepatch.image.manifests import (
    check_platform,
    config_of,
    is_index,
    parse_manifest,
    select_platforms,
    validated_image,
)
from imagepatch.image.model import Blobs, Descriptor, Image
from imagepatch.image.reference import Reference
from imagepatch.support import Task

CHUNK_BYTES = 1 << 20
MAX_CLASSIC_LAYERS = 125


class Store(Blobs, Protocol):
    """Where a source's content lies. What these methods return has been checked against its digest."""

    def find_manifest(self, descriptor: Descriptor) -> bytes | None:
        """None where the store left it out, as saved archives do with other platforms."""

    def get_config(self, descriptor: Descriptor) -> bytes: ...


@dataclass(frozen=True, eq=False)
class Source:
    location: Location
    reference: str
    """As it is reported."""
    digest: str | None
    """Of the manifest or index that the location names. None where the store keeps no manifest."""
    images: list[Image]
    platform: str
    """As it was asked for, so perhaps "all"."""
    store: Store
    index: bytes | None = None
    origin: Reference | None = None
    """The pinned place in a registry that it comes from."""
    stream_order: tuple[str, ...] = ()
    """The layers' digests, where they can only be read cheaply one at a time and in this order."""
    engine_id: str | None = None
    """Set when it was read from the engine."""
    not_portable: SurroundingsError | None = None
    """Why a pinned base's own manifest is unknown, so that the result may go to the engine only."""

    @property
    def repository(self) -> str | None:
        return self.origin.name if self.origin else None

    @property
    def mount_from(self) -> Reference | None:
        return self.origin if isinstance(self.location, InRegistry) else None

    def digest_of(self, base: Image) -> str | None:
        """What to record of one of the images: never the digest of a manifest that was made up here."""
        return base.digest if self.digest and not self.not_portable else self.digest

    def base_of(self, image: Image) -> Image:
        """Which of the images this one is, or derives from."""
        return next(
            base
            for base in self.images
            if base.platform == image.platform and base.diff_ids == image.diff_ids[: len(base.diff_ids)]
        )

    def in_reading_order(self, layers: Iterable[Descriptor]) -> list[Descriptor]:
        """Each layer once."""
        place = {digest: number for number, digest in enumerate(self.stream_order)}
        distinct = {layer.digest: layer for layer in layers}
        return sorted(distinct.values(), key=lambda layer: place.get(layer.digest, len(place)))


def images_under(raw: bytes, platform: str, store: Store) -> list[Image]:
    """The images that a manifest or an index has for a platform."""
    images = []
    for manifest in select_platforms(raw, platform, store.find_manifest) if is_index(raw) else [raw]:
        config = store.get_config(config_of(parse_manifest(manifest)))
        image = validated_image(manifest, config, store)
        check_platform(image, platform)
        images.append(image)
    return images


def corrupt_blob(digest: str) -> SurroundingsError:
    return SurroundingsError(
        f"The blob {digest} is corrupt: its bytes do not have its digest and size",
        "Fetch or save the image again.",
    )


def verified_chunks(blobs: Blobs, descriptor: Descriptor, task: Task) -> Iterator[bytes]:
    """A blob's bytes. The last chunk is held back until the digest is right, so a bad blob is never whole."""
    digest = hashlib.sha256()
    size = 0
    held = b""
    with blobs.open_blob(descriptor) as reader:
        while size <= descriptor.size and (chunk := reader.read(CHUNK_BYTES)):
            if held:
                yield held
            held = chunk
            digest.update(chunk)
            size += len(chunk)
            task.advance(len(chunk))
    if (f"sha256:{digest.hexdigest()}", size) != (descriptor.digest, descriptor.size):
        raise corrupt_blob(descriptor.digest)
    if held:
        yield held
