"""Putting an image into the engine under a temporary tag, and taking only that tag away again."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import docker.errors
from docker.utils.json_stream import json_stream

from imagepatch.errors import SurroundingsError
from imagepatch.image.layers.decompress import decompressed
from imagepatch.image.layers.scan import layer_errors
from imagepatch.image.model import Descriptor, Image
from imagepatch.image.reference import Reference
from imagepatch.image.stores.docker_archive import archive_chunks
from imagepatch.image.stores.engine.client import ARRIVAL_SECONDS, Engine, engine_errors, layers_of, making
from imagepatch.image.stores.engine.leftovers import TEMPORARY, remove_tag, temporary_tag
from imagepatch.image.stores.source import Source, verified_chunks
from imagepatch.image.stores.writer import MAX_CLASSIC_LAYERS, Content, Move, NamesFor
from imagepatch.support import Packed, Progress, Task

_UNPACKED_BYTES_PER_SECOND = 20 << 20
_REMOVAL_SECONDS = 1


class _Refused(SurroundingsError):
    """The engine took the whole tar, and said no."""


class Loaded(NamedTuple):
    image: Image
    name: str
    """A tag of this run's own, or the ID of an image that has no tag."""
    id: str


def _check_layer_count(engine: Engine, count: int) -> None:
    if count > MAX_CLASSIC_LAYERS and engine.is_classic:
        raise SurroundingsError(
            f"The image would have {count} layers, and the classic store holds at most {MAX_CLASSIC_LAYERS}",
            "Flatten the base first (`crane flatten`). If it was patched before, start from the original "
            "and give all recipes to one build.",
        )


def _find(engine: Engine, source: Source, image: Image) -> dict[str, Any] | None:
    """The engine's details of exactly this image. With the containerd store that means the same blobs too."""
    if not engine.has_containerd_store:
        names = [image.config_digest]
    else:
        names = [image.digest, *([source.digest] if source.index and source.digest else [])]
    for name in names:
        details = engine.inspect(name)
        if details and layers_of(details) == image.diff_ids:
            return details
    return None


def _add_tag(engine: Engine, image_id: str, name: Reference) -> None:
    with engine_errors(f"tagging {name}"):
        engine.api.tag(image_id, name.name, name.tag, force=True)


class Loader:
    def __init__(self, engine: Engine, progress: Progress) -> None:
        self._engine = engine
        self._progress = progress
        self._loaded: dict[str, Loaded] = {}

    @contextmanager
    def holding(self, source: Source, image: Image) -> Iterator[Loaded]:
        if image.digest in self._loaded:
            yield self._loaded[image.digest]
            return
        _check_layer_count(self._engine, len(image.layers))
        details = _find(self._engine, source, image)
        if details and _is_untagged(details):
            details = self._settled(details, details["Id"])
        if details and _is_untagged(details):
            # Removing an image's only tag deletes it, so one that the user keeps untagged gets none.
            yield Loaded(image, details["Id"], details["Id"])
            return
        tag = temporary_tag()
        try:
            if not (details and self._tagged(details["Id"], tag) and self._settled(details, str(tag))):
                details = self._load(source, image, tag)
            self._loaded[image.digest] = Loaded(image, str(tag), details["Id"])
            yield self._loaded[image.digest]
        finally:
            self._loaded.pop(image.digest, None)
            self._remove(tag)

    def _tagged(self, image_id: str, tag: Reference) -> bool:
        """False when another run has just removed the image."""
        try:
            _add_tag(self._engine, image_id, tag)
        except SurroundingsError:
            return False
        return True

    def _settled(self, details: dict[str, Any], name: str) -> dict[str, Any] | None:
        """A second look at an image that has no lasting name, since another run may be removing it.

        Docker drops the last tag first and the image a moment later, with any tag that was added between.
        """
        names = [*(details.get("RepoTags") or ()), *(details.get("RepoDigests") or ())]
        if not all(each.startswith(TEMPORARY.name) for each in names):
            return details
        time.sleep(_REMOVAL_SECONDS)
        return self._engine.inspect(name)

    def _remove(self, tag: Reference) -> None:
        try:
            if self._engine.inspect(str(tag)):
                remove_tag(self._engine, str(tag))
        except SurroundingsError as error:
            self._progress.note(error.message)

    def _load(self, source: Source, image: Image, tag: Reference) -> dict[str, Any]:
        held = self._perhaps_held(source, image)
        thin = [layer for layer in image.layers if layer.digest not in held]
        if thin != image.layers:
            try:
                return self._send(image, tag, source.in_reading_order(thin))
            except _Refused:
                self._remove(tag)
        return self._send(image, tag, source.in_reading_order(image.layers))

    def _perhaps_held(self, source: Source, image: Image) -> set[str]:
        """The layers worth leaving out of a first try.

        Other stores refuse at once when they lack one. The containerd store may instead accept an image that
        runs but cannot be pushed, so there a layer is left out only when that very blob is known to be held.
        """
        base = source.base_of(image)
        holders = [loaded.image for loaded in self._loaded.values()]
        if not self._engine.has_containerd_store or _find(self._engine, source, base):
            holders.append(base)
        return {layer.digest for holder in holders for layer in holder.layers}

    def _send(self, image: Image, tag: Reference, layers: list[Descriptor]) -> dict[str, Any]:
        size = sum(layer.size for layer in layers)
        title = f"sending {len(layers)} of {len(image.layers)} layers to the engine"
        seconds_to_arrive = 0.0

        def packed(task: Task) -> Iterator[Packed]:
            nonlocal seconds_to_arrive
            yield from (self._packed(image, layer, task) for layer in layers)
            # The names follow the layers, so only from here can a load that is interrupted leave a tag.
            seconds_to_arrive = ARRIVAL_SECONDS + size / _UNPACKED_BYTES_PER_SECOND

        with (
            making(lambda: self._engine.inspect(str(tag)), lambda: seconds_to_arrive),
            self._progress.task(title, size) as task,
            engine_errors("loading the image"),
        ):
            body = archive_chunks(image, [tag], packed(task))
            try:
                with self._engine.request("POST", "/images/load", params={"quiet": "1"}, data=body) as answer:
                    complaints = [_complaint(message) for message in json_stream(iter([answer.text]))]
            except docker.errors.APIError as error:
                complaints = [str(error.explanation or error)]
        details = self._engine.inspect(str(tag))
        problem = next(filter(None, complaints), "")
        if problem or not details or layers_of(details) != image.diff_ids:
            raise _Refused(
                f"The engine did not load the image: {problem or 'it holds other layers under its tag'}",
                "Check the engine's disk space and its log.",
            )
        return details

    def _packed(self, image: Image, layer: Descriptor, task: Task) -> Packed:
        if not layer.media_type.endswith("zstd") or self._engine.reads_zstd:
            return Packed(layer.size, layer.digest, partial(verified_chunks, image.blobs, layer, task))

        def plain(counting: Task) -> Iterator[bytes]:
            with layer_errors(layer.digest):
                yield from decompressed(verified_chunks(image.blobs, layer, counting))

        # Docker before 23 reads no zstd. A tar header states the size, which takes a pass of its own.
        return Packed(sum(map(len, plain(Task()))), layer.digest, partial(plain, task))


@dataclass(frozen=True)
class EngineWriter:
    engine: Engine
    loader: Callable[[], Loader]
    names_for: NamesFor

    def check(self, layer_count: int) -> None:
        _check_layer_count(self.engine, layer_count)

    def stage(self, content: Content, cleanup: ExitStack) -> Iterator[Move]:
        image = content.chosen
        image_id = cleanup.enter_context(self.loader().holding(content.source, image)).id
        digest = self.engine.digest_of(image_id, image.digest)
        for name in self.names_for(image):
            make = partial(_add_tag, self.engine, image_id, name)
            yield Move([str(name)], make, partial(self._is_named, image_id, name), digest, image_id)

    def _is_named(self, image_id: str, name: Reference) -> bool:
        details = self.engine.inspect(str(name))
        return details is not None and details["Id"] == image_id


def _is_untagged(details: dict[str, Any]) -> bool:
    return all("@" in tag for tag in details.get("RepoTags") or ())


def _complaint(message: Any) -> str:
    """The containerd store reports a failed unpack as an ordinary line."""
    line = str(message.get("stream") or message.get("status") or "")
    return str(message.get("error") or (line.strip() if "Error unpacking" in line else ""))
