"""An opened location: its images, and what it takes to copy them elsewhere."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Protocol

from imagepatch.errors import SurroundingsError
from imagepatch.image.layers.decompress import Cursor
from imagepatch.image.location import InRegistry, Location
from imagepatch.image.manifests import Index, image_manifest, parse_manifest, validated_image
from imagepatch.image.model import Blobs, Descriptor, Image, Reader, chunks_of
from imagepatch.image.platforms import architectures_in, check_platform, make_index, select_platforms
from imagepatch.image.reference import Reference
from imagepatch.support import Packed, Task, sha256


class Store(Blobs, Protocol):
    """Where a source's content lies. What these methods return has been checked against its digest."""

    def find_manifest(self, descriptor: Descriptor) -> bytes | None:
        """None where the store left it out, as saved archives do with other platforms."""

    def get_small_blob(self, descriptor: Descriptor) -> bytes:
        """A config or the like, whole."""


@dataclass(frozen=True)
class HeldBlobs:
    """Blobs of our own, in front of a store for the rest."""

    held: Sequence[Packed]
    rest: Blobs

    def open_blob(self, descriptor: Descriptor) -> AbstractContextManager[Reader]:
        for blob in self.held:
            if blob.digest == descriptor.digest:
                return nullcontext(Cursor(filter(None, blob.chunks())))
        return self.rest.open_blob(descriptor)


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
    index: Index | None = None
    origin: Reference | None = None
    """The pinned place in a registry that it comes from."""
    stream_order: Callable[[], Sequence[str]] | None = None
    """Gives the layers' digests, where they can only be read cheaply one at a time and in that order."""
    engine_id: str | None = None
    """Set when it was read from the engine."""
    not_portable: SurroundingsError | None = None
    """Why a pinned base's own manifest is unknown, so that the result may go to the engine only."""

    @classmethod
    def under(cls, raw: bytes, location: Location, platform: str, store: Store) -> "Source":
        """The images that a manifest or an index has for a platform."""
        root = parse_manifest(raw)
        if isinstance(root, Index):
            index = root
            manifests = [
                image_manifest(each) for each in select_platforms(root, platform, store.find_manifest)
            ]
        else:
            index, manifests = None, [root]
        images = []
        for manifest in manifests:
            images.append(validated_image(manifest, store.get_small_blob(manifest.config.descriptor), store))
            check_platform(images[-1], platform)
        return cls(location, str(location), sha256(raw), images, platform, store, index)

    def with_all_platforms(self) -> "Source":
        raw = self.index.raw if self.index else self.images[0].raw_manifest
        return replace(self, images=self.under(raw, self.location, "all", self.store).images)

    def joined(self, images: Sequence[Image]) -> "Source":
        """Other images of the same store, under the digest that publishing them gives."""
        if len(images) == 1:
            return replace(self, images=list(images), index=None, digest=images[0].digest)
        descriptor, raw = make_index(images)
        index = parse_manifest(raw)
        assert isinstance(index, Index)
        return replace(self, images=list(images), platform="all", index=index, digest=descriptor.digest)

    @property
    def root(self) -> Descriptor:
        """Of the index, or else of the one image."""
        return (
            Descriptor.of(self.index.media_type, self.index.raw) if self.index else self.images[0].descriptor
        )

    @property
    def architectures(self) -> dict[str, str]:
        return architectures_in(self.index) if self.index else {}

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
        """Each layer once. Learning the order may cost a pass, so it is asked only for the source's own."""
        distinct = {layer.digest: layer for layer in layers}
        has_own = any(layer.digest in distinct for image in self.images for layer in image.layers)
        order = self.stream_order() if self.stream_order and has_own else ()
        position = {digest: number for number, digest in enumerate(order)}
        return sorted(distinct.values(), key=lambda layer: position.get(layer.digest, len(position)))


class CorruptBlobError(SurroundingsError):
    def __init__(self, digest: str) -> None:
        super().__init__(
            f"The blob {digest} is corrupt: its bytes do not have its digest and size",
            "Fetch or save the image again.",
        )


def verified_chunks(blobs: Blobs, blob: Descriptor, task: Task) -> Generator[bytes, None, None]:
    """A blob's bytes. The last chunk is held back until the digest is right, so a bad blob is never whole."""
    digest, size, held = hashlib.sha256(), 0, b""
    with blobs.open_blob(blob) as reader:
        for chunk in chunks_of(reader):
            if (size := size + len(chunk)) > blob.size:
                break
            if held:
                yield held
            held = chunk
            digest.update(chunk)
            task.advance(len(chunk))
    if (f"sha256:{digest.hexdigest()}", size) != (blob.digest, blob.size):
        raise CorruptBlobError(blob.digest)
    if held:
        yield held
