"""One run's access to registries, layouts, archives and the engine. Each is touched only when needed."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Self

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.image.cache import ENGINE, Cache
from imagepatch.image.layers.image_files import ImageFiles
from imagepatch.image.layers.layer_cache import LayerCache
from imagepatch.image.layers.listing import TooManyEntriesError
from imagepatch.image.location import InArchive, InEngine, InLayout, InRegistry, Location, parse_location
from imagepatch.image.model import Image
from imagepatch.image.stores.docker_archive import read_archive
from imagepatch.image.stores.oci_layout import open_layout
from imagepatch.image.stores.registry.repository import Registries, Repository
from imagepatch.image.stores.registry_trial import RegistryTrial
from imagepatch.image.stores.source import Source
from imagepatch.image.stores.tarball import tarball_at
from imagepatch.support import Progress, sha256, signals_put_off

if TYPE_CHECKING:
    from imagepatch.image.stores.engine import Engine, EngineStore
    from imagepatch.image.stores.engine.store import HeldImage

# An engine that a run can do without gets this long to say whether it holds the base.
PROBE_SECONDS = 5
LAST_RESORT_SECONDS = 30


class Stores:
    def __init__(self, progress: Progress, insecure_registries: Collection[str] = ()) -> None:
        self.progress = progress
        self.cache = Cache()
        self.registries = Registries(insecure_registries, self.cache, progress)
        self._trial = RegistryTrial(insecure_registries, self.cache, progress)
        self._engine_store: EngineStore | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        with signals_put_off(), self._cleanup:
            self._cleanup.callback(self.cache.close)
            self.registries.close()
            if self._engine_store:
                self._engine_store.close(is_interrupted=isinstance(error, KeyboardInterrupt))

    @property
    def engine_store(self) -> "EngineStore":
        from imagepatch.image.stores.engine import EngineStore  # Docker's client takes 0.2 s to import.

        self._engine_store = self._engine_store or EngineStore(self.cache, self.progress, self._trial)
        return self._engine_store

    def engine(self) -> "Engine":
        return self.engine_store.engine()

    @contextmanager
    def in_engine(self, source: Source, image: Image) -> Iterator[str]:
        """A name that runs the image until the block ends. What was in the engine before stays there."""
        with self.engine_store.loader.holding(source, image) as loaded:
            yield loaded.name

    def open(self, location: str, platform: str = "linux/amd64", require_pin: bool = False) -> Source:
        match parsed := parse_location(location):
            case InRegistry():
                return self._open_reference(parsed, platform, require_pin)
            case InLayout():
                return open_layout(parsed, platform)
            case InArchive():
                tarball = self._cleanup.enter_context(closing(tarball_at(parsed.path)))
                tarball.survey()
                return read_archive(tarball, parsed, platform, parsed.name)
            case InEngine():
                return self.engine_store.open(parsed, platform)

    def files(self, source: Source, image: Image) -> ImageFiles:
        """`image` is one of the source's, or derives from one."""
        base = source.base_of(image)
        layers = LayerCache(self.cache, self.progress)
        vouched = f"vouched {base.digest}"
        is_known = self.cache.get(ENGINE, vouched) is not None
        is_warm = is_known and not layers.unlisted(base)
        holder = cache(lambda: self._holder(source, base))
        if not is_warm:
            self._list_in_order(source, base, holder(), layers)

        def from_engine(path: str) -> bytes | None:
            return self.engine_store.read_file(held.id, path) if (held := holder()) else None

        # Offering the engine also says that the diff IDs can be trusted, so it must be known that they can.
        read_file = from_engine if is_warm or holder() else None
        is_remote = isinstance(source.location, InRegistry)
        files = ImageFiles(image, self.cache, self.progress, read_file, is_remote)
        if not is_known:
            self.cache.put(ENGINE, vouched)
        return files

    def _open_reference(self, location: InRegistry, platform: str, require_pin: bool) -> Source:
        reference = location.reference
        repository = self.registries.repository(reference)
        if require_pin and not reference.digest:
            raise _unpinned(location, repository)
        try:
            raw = repository.get_manifest(reference.tag_or_digest)
            source = Source.under(raw, location, platform, repository)
        except SurroundingsError as error:
            name = _name_in_engine(location)
            if not name or not self.engine_store.ask(name, LAST_RESORT_SECONDS):
                raise
            self.progress.note(f"{error.message}; reading the engine's copy instead")
            source = self.engine_store.open(InEngine(name), platform, try_registry=False)
            source = replace(source, reference=str(reference), origin=reference._replace(tag=None))
            if source.digest == reference.digest:
                return source
            refusal = SurroundingsError(
                f"The engine keeps no manifest for the base, and its registry failed: {error.message}",
                "Without it the result would get another digest, so it can only go to the engine. "
                f"To accept another digest, pass --image docker-daemon:{name}.",
            )
            return replace(source, digest=reference.digest, not_portable=refusal)
        origin = reference.pinned(sha256(raw))
        return replace(source, reference=str(origin), origin=origin)

    def _holder(self, source: Source, base: Image) -> "HeldImage | None":
        """The engine's copy of the base, where it may be read from there."""
        name = source.engine_id or _name_in_engine(source.location)
        held = self.engine_store.ask(name, PROBE_SECONDS) if name else None
        # Under an index's digest the engine may have another platform.
        return held if held and held.diff_ids == base.diff_ids else None

    def _list_in_order(
        self, source: Source, base: Image, held: "HeldImage | None", layers: LayerCache
    ) -> None:
        """List the layers that come in one stream. Whatever is left, `ImageFiles` reads in parallel."""
        # A source with both an origin and an ID in the engine is one whose registry has just failed.
        if held and layers.unlisted(base) and not (source.origin and source.engine_id):
            pins = [source.origin] if source.origin else held.pins
            self.engine_store.list_from_registry(held, pins, base)
        missing = layers.unlisted(base)
        if missing and source.stream_order:
            with self.progress.task("reading the layers", sum(layer.size for layer in missing)) as task:
                for layer in source.in_reading_order(missing):
                    with base.blobs.open_blob(layer) as reader:
                        layers.add_unnamed(reader, layer.size, task)
            self.cache.settle(self.progress)
        elif missing and held:
            try:
                known = {layer.digest for layer in base.layers if layer not in missing}
                self.engine_store.list_layers(held, known)
            except TooManyEntriesError:
                raise
            except SurroundingsError as error:
                self.progress.note(f"{error.message}; reading the registry instead")


def _name_in_engine(location: Location) -> str | None:
    if isinstance(location, InRegistry) and location.reference.digest and not location.registry_only:
        return f"{location.reference.full_name}@{location.reference.digest}"
    return None


def _unpinned(location: InRegistry, repository: Repository) -> UsageError:
    reference = location.reference.tagged()
    transport = "docker://" if location.registry_only else ""
    try:
        pinned = reference.pinned(sha256(repository.get_manifest(reference.tag_or_digest)))
        hint = f"Pin it as {transport}{pinned} or pass --allow-unpinned."
    except SurroundingsError as error:
        hint = (
            f"Pin it as {transport}{reference}@sha256:DIGEST or pass --allow-unpinned. For an image that is "
            f"only in the engine, write docker-daemon:{reference}. The look-up failed: {error.message}"
        )
    return UsageError(f"{reference} has no digest, and a tag can move", hint)
