"""`docker save` of one image: a single pass lists it, and later passes give its layers."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace

from imagepatch.errors import SurroundingsError
from imagepatch.image.cache import ENGINE, Cache
from imagepatch.image.layers.layer_cache import LayerCache
from imagepatch.image.layers.listing import TooManyEntriesError
from imagepatch.image.location import InEngine
from imagepatch.image.model import Descriptor, Reader
from imagepatch.image.stores.docker_archive import read_archive
from imagepatch.image.stores.engine.client import ANSWER_SECONDS, Engine, engine_errors
from imagepatch.image.stores.source import Source
from imagepatch.image.stores.tarball import Contents, Extent, Tarball
from imagepatch.support import Progress, Task

_WHAT = "the engine's copy of the image"


class SavedImage:
    """By ID, because a name may move between two passes. `size` is the engine's own figure."""

    def __init__(
        self, engine: Engine, image_id: str, diff_ids: list[str], size: int, cache: Cache, progress: Progress
    ) -> None:
        self._engine = engine
        self._id = image_id
        self._diff_ids = diff_ids
        self._size = size
        self._cache = cache
        self._progress = progress
        self._tarball = Tarball(_WHAT, lambda: self._pass(ANSWER_SECONDS), seekable=False)

    def close(self) -> None:
        self._tarball.close()

    def is_surveyed(self, platform: str) -> bool:
        return self._remembered(platform) is not None

    def open(self, location: InEngine, platform: str) -> Source:
        remembered = self._remembered(platform)
        self._tarball.contents = _decoded(remembered) if remembered else self.survey(set(), ANSWER_SECONDS)
        source = read_archive(self._tarball, location, platform)
        if not self._engine.has_containerd_store:
            if source.images[0].diff_ids != self._diff_ids:
                raise SurroundingsError(f"The engine saved other layers than it lists for `{location.name}`")
            source = replace(source, digest=None, index=None)  # Any manifest was made for the occasion.
        if not remembered:
            self._cache.put(ENGINE, self._key(platform), _encoded(self._tarball.contents))
        return replace(source, engine_id=self._id)

    def survey(self, known: set[str], seconds: float) -> Contents:
        """List the layers that the cache lacks. `known` has the digests of blobs to pass over."""
        layers = LayerCache(self._cache, self._progress)
        is_all_listed = all(map(layers.listing, self._diff_ids))

        def add(name: str, size: int, reader: Reader) -> None:
            # Newer engines name a layer by its digest. Older ones make a name up, the same each time.
            digest = "sha256:" + name.rpartition("/")[2].removesuffix(".tar")
            key = f"member {name} {size}"
            seen_as = bytes(self._cache.get(ENGINE, key) or b"").decode()
            if digest in known or layers.listing(digest) or layers.listing(seen_as):
                return
            try:
                self._cache.put(ENGINE, key, layers.add_unnamed(reader, size, Task()).encode())
            except TooManyEntriesError:
                raise
            except SurroundingsError:
                pass  # The member may be no layer at all. One that is needed is read again, and refused then.

        tarball = Tarball(_WHAT, lambda: self._pass(seconds, is_shown=True), seekable=False)
        tarball.survey(None if is_all_listed and not self._engine.has_containerd_store else add)
        self._cache.settle(self._progress)
        return tarball.contents

    def _key(self, platform: str) -> str:
        return f"saved {self._engine.version} {self._id} {platform}"

    def _remembered(self, platform: str) -> bytes | None:
        """What an index has under "all" grows as more of its platforms are pulled."""
        stored = self._cache.get(ENGINE, self._key(platform)) if platform != "all" else None
        return bytes(stored) if stored else None

    @contextmanager
    def _pass(self, seconds: float, is_shown: bool = False) -> Iterator[Reader]:
        with engine_errors("saving the image"), ExitStack() as held:
            with self._progress.task("waiting for the engine to prepare the image") as waiting:
                waiting.status("it copies every layer to its disk before it sends any")
                answer = held.enter_context(self._engine.request("GET", f"/images/{self._id}/get", seconds))
                first = answer.raw.read(1)
            reading = self._progress.task("reading the image from the engine", self._size or None)
            yield _Counted(first, answer.raw, held.enter_context(reading) if is_shown else Task())


@dataclass
class _Counted:
    first: bytes
    rest: Reader
    task: Task

    def read(self, size: int, /) -> bytes:
        chunk, self.first = self.first or self.rest.read(size), b""
        self.task.advance(len(chunk))
        return chunk


@dataclass(frozen=True)
class Unsaved:
    """Provides `Store` for an image that was listed elsewhere. It is saved only if a layer is asked for."""

    raw_config: bytes
    saved: Callable[[], Source]

    def order(self) -> Sequence[str]:
        order = self.saved().stream_order
        return order() if order else ()

    def open_blob(self, descriptor: Descriptor) -> AbstractContextManager[Reader]:
        return self.saved().store.open_blob(descriptor)

    def find_manifest(self, descriptor: Descriptor) -> None:
        return None

    def get_small_blob(self, descriptor: Descriptor) -> bytes:
        return self.raw_config


def _encoded(contents: Contents) -> bytes:
    documents = {name: content.decode("latin-1") for name, content in contents.documents.items()}
    return json.dumps([contents.members, contents.links, documents]).encode()


def _decoded(raw: bytes) -> Contents:
    members, links, documents = json.loads(raw)
    extents = {name: Extent(*fields) for name, fields in members.items()}
    return Contents(extents, links, {name: text.encode("latin-1") for name, text in documents.items()})
