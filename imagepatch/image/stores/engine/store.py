"""The engine as a store. It reads one file cheaply, but gives configs and listings only by `docker save`."""

import json
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from imagepatch.errors import ImagepatchError, SurroundingsError
from imagepatch.image.cache import ENGINE, Cache
from imagepatch.image.layers.layer_cache import LayerCache
from imagepatch.image.layers.scan import Selection
from imagepatch.image.location import InEngine
from imagepatch.image.model import Descriptor, Reader
from imagepatch.image.stores.docker_archive import read_archive
from imagepatch.image.stores.engine.client import ANSWER_SECONDS, Engine, engine_errors, layers_of
from imagepatch.image.stores.engine.container import unstarted_container
from imagepatch.image.stores.engine.leftovers import remove_orphans, remove_own
from imagepatch.image.stores.engine.loading import EngineWriter, Loader
from imagepatch.image.stores.source import Source
from imagepatch.image.stores.tarball import Contents, Extent, Tarball
from imagepatch.image.stores.writer import NamesFor
from imagepatch.support import Files, Progress

_SWEEP_SECONDS = 20
# With a registry to fall back on, an engine gets this long to start saving.
_OPTIONAL_SECONDS = 180


class Held(NamedTuple):
    id: str
    diff_ids: list[str]


class EngineStore:
    """One run's use of the engine, which is connected to when first needed."""

    def __init__(self, cache: Cache, progress: Progress) -> None:
        self._cache = cache
        self._progress = progress
        self._engine: Engine | None = None
        self._is_changed = self._is_absent = False
        self._held: dict[str, Held | None] = {}
        self._containers: dict[str, Files | None] = {}
        self._cleanup = ExitStack()

    def close(self, is_interrupted: bool) -> None:
        with self._cleanup:
            if self._is_changed and is_interrupted:
                remove_own(self.engine())

    def engine(self) -> Engine:
        self._engine = self._engine or self._cleanup.enter_context(closing(Engine()))
        return self._engine

    def engine_to_change(self) -> Engine:
        """For making containers and temporary tags. Those of killed runs are removed meanwhile."""
        if not self._is_changed:
            sweep = threading.Thread(target=remove_orphans, args=(self.engine(),), daemon=True)
            sweep.start()
            self._cleanup.callback(sweep.join, _SWEEP_SECONDS)
            self._is_changed = True
        return self.engine()

    @cached_property
    def loader(self) -> Loader:
        return Loader(self.engine_to_change(), self._progress)

    def writer(self, names_for: NamesFor) -> EngineWriter:
        return EngineWriter(self.engine(), lambda: self.loader, names_for)

    def ask(self, name: str, seconds: float) -> Held | None:
        """What it holds under a name. An engine that is missing, broken or silent holds nothing."""
        if name in self._held or (self._is_absent and not self._engine):
            return self._held.get(name)
        answers = []

        def ask() -> None:
            with (
                suppress(ImagepatchError, LookupError, TypeError, AttributeError),
                closing(Engine()) as engine,
            ):
                details = engine.inspect(name)
                answers.append(Held(details["Id"], layers_of(details)) if details else None)

        # In a thread, because neither ssh nor a trickle of bytes heeds a socket's timeout.
        asking = threading.Thread(target=ask, daemon=True)
        asking.start()
        asking.join(None if self._engine else seconds)
        self._is_absent = not answers
        return self._held.setdefault(name, answers[0] if answers else None)

    def open(self, location: InEngine, platform: str) -> Source:
        """The first time, one `docker save` gives both the config and the listings."""
        engine = self.engine()
        details = engine.inspect(location.name)
        if details is None:
            raise SurroundingsError(
                f"The engine holds no image `{location.name}`",
                "Check `docker images`, or pull the image first.",
            )
        tarball = self._cleanup.enter_context(closing(self._saved(details["Id"], ANSWER_SECONDS)))
        key = f"saved {engine.version} {details['Id']} {platform}"
        # What an index has under "all" grows as more of its platforms are pulled.
        if remembered := self._cache.get(ENGINE, key) if platform != "all" else None:
            tarball.contents = _decoded(bytes(remembered))
        else:
            self._survey(tarball, LayerCache(self._cache, self._progress, Selection()), set())
        source = read_archive(tarball, location, platform)
        if not engine.has_containerd_store:
            if source.images[0].diff_ids != layers_of(details):
                raise SurroundingsError(f"The engine saved other layers than it lists for `{location.name}`")
            source = replace(source, digest=None, index=None)  # Any manifest was made for the occasion.
        if not remembered:
            self._cache.put(ENGINE, key, _encoded(tarball.contents))
        return replace(source, engine_id=details["Id"])

    def list_layers(self, image_id: str, layers: LayerCache, known: Iterable[Descriptor]) -> None:
        """Put the listings of an image that a registry has too into the cache."""
        self._survey(self._saved(image_id, _OPTIONAL_SECONDS), layers, {layer.digest for layer in known})

    def read_file(self, image_id: str, path: str) -> bytes | None:
        with suppress(SurroundingsError, FileNotFoundError):
            if image_id not in self._containers:
                self._containers[image_id] = None  # One that cannot be made is not tried again.
                opening = unstarted_container(self.engine_to_change(), image_id)
                self._containers[image_id] = self._cleanup.enter_context(opening)
            if container := self._containers[image_id]:
                return container.read(path)
        return None

    def _saved(self, image_id: str, seconds: float) -> Tarball:
        """By ID, because a name may move between two passes."""
        engine, path = self.engine(), f"/images/{image_id}/get"

        @contextmanager
        def start() -> Iterator[Reader]:
            with engine_errors("saving the image"), engine.request("GET", path, seconds) as answer:
                yield answer.raw

        return Tarball("the engine's copy of the image", start, seekable=False)

    def _survey(self, tarball: Tarball, layers: LayerCache, known: set[str]) -> None:
        """`known` has the digests of layers to pass over. Only newer engines name a layer by its digest."""

        def add(name: str, size: int, reader: Reader) -> None:
            digest = "sha256:" + name.rpartition("/")[2].removesuffix(".tar")
            if digest not in known and not layers.listing(digest):
                # The member may be no layer at all. One that is needed is read again, and refused then.
                with suppress(SurroundingsError):
                    layers.add_unnamed(reader, size, task)

        with self._progress.task("reading the image from the engine") as task:
            tarball.survey(add)
        self._cache.settle(self._progress)


def _encoded(contents: Contents) -> bytes:
    documents = {name: content.decode("latin-1") for name, content in contents.documents.items()}
    return json.dumps([contents.members, contents.links, documents]).encode()


def _decoded(raw: bytes) -> Contents:
    members, links, documents = json.loads(raw)
    extents = {name: Extent(*fields) for name, fields in members.items()}
    return Contents(extents, links, {name: text.encode("latin-1") for name, text in documents.items()})
