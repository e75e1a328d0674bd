"""Images in the engine. It reads one file cheaply, but gives configs and listings only by `docker save`."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from imagepatch.errors import SurroundingsError
from imagepatch.image.cache import ENGINE, Cache
from imagepatch.image.layers.layer_cache import index_stream, is_indexed, settle
from imagepatch.image.layers.scan import Keep
from imagepatch.image.location import InEngine
from imagepatch.image.model import Image, Reader
from imagepatch.image.stores.docker_archive import read_archive
from imagepatch.image.stores.engine.client import ANSWER_SECONDS, Engine, engine_errors, layers_of
from imagepatch.image.stores.source import Source
from imagepatch.image.stores.tarball import Contents, Member, Tarball
from imagepatch.support import Progress

# With a registry to fall back on, an engine gets this long to start saving.
_OPTIONAL_SECONDS = 180


def saved(engine: Engine, image_id: str, seconds: float = ANSWER_SECONDS) -> Tarball:
    """By ID, because a name may move between two passes."""

    @contextmanager
    def start() -> Iterator[Reader]:
        with (
            engine_errors("saving the image"),
            engine.request("GET", f"/images/{image_id}/get", seconds) as answer,
        ):
            yield answer.raw

    return Tarball("the engine's copy of the image", start, seekable=False)


def _index_while_saving(
    tarball: Tarball, cache: Cache, progress: Progress, keep: Keep, wanted: Collection[str], known: set[str]
) -> None:
    """`known` has the digests of layers to pass over. Only newer engines name a layer by its digest."""
    with progress.task("reading the image from the engine") as task:

        def index(name: str, size: int, reader: Reader) -> None:
            digest = "sha256:" + name.rpartition("/")[2].removesuffix(".tar")
            if digest not in known and not is_indexed(cache, digest):
                # The member may be no layer at all. One that is needed is read again, and refused then.
                with suppress(SurroundingsError):
                    index_stream(reader, size, cache, keep, wanted, task)

        tarball.survey(index)
    settle(cache, progress)


def index_layers(
    engine: Engine,
    image_id: str,
    image: Image,
    cache: Cache,
    progress: Progress,
    keep: Keep,
    wanted: Collection[str],
) -> None:
    """Put the listings of an image that a registry has too into the cache."""
    pairs = zip(image.layers, image.diff_ids, strict=True)
    known = {layer.digest for layer, diff_id in pairs if is_indexed(cache, diff_id)}
    _index_while_saving(saved(engine, image_id, _OPTIONAL_SECONDS), cache, progress, keep, wanted, known)


def open_in_engine(
    engine: Engine, location: InEngine, platform: str, cache: Cache, progress: Progress
) -> tuple[Source, Tarball]:
    """The first time, one `docker save` gives both the config and the listings. Close the tarball."""
    details = engine.inspect(location.name)
    if details is None:
        raise SurroundingsError(
            f"The engine holds no image `{location.name}`", "Check `docker images`, or pull the image first."
        )
    tarball = saved(engine, details["Id"])
    key = f"saved {engine.version} {details['Id']} {platform}"
    # What an index has under "all" grows as more of its platforms are pulled.
    remembered = cache.get(ENGINE, key) if platform != "all" else None
    if remembered:
        tarball.contents = _decoded(bytes(remembered))
    else:
        _index_while_saving(tarball, cache, progress, lambda *_: False, (), set())
    source = read_archive(tarball, location, platform)
    if not engine.has_containerd_store:
        if source.images[0].diff_ids != layers_of(details):
            raise SurroundingsError(f"The engine saved other layers than it lists for `{location.name}`")
        source = replace(source, digest=None, index=None)  # Any manifest in there was made for the occasion.
    if not remembered:
        cache.put(ENGINE, key, _encoded(tarball.contents))
    return replace(source, engine_id=details["Id"]), tarball


def _encoded(contents: Contents) -> bytes:
    documents = {name: content.decode("latin-1") for name, content in contents.documents.items()}
    return json.dumps([contents.members, contents.links, documents]).encode()


def _decoded(raw: bytes) -> Contents:
    members, links, documents = json.loads(raw)
    return Contents(
        {name: Member(*fields) for name, fields in members.items()},
        links,
        {name: text.encode("latin-1") for name, text in documents.items()},
    )
