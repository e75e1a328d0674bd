"""One run's access to registries, layouts, archives and the engine. Each is touched only when needed."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Self

from imagepatch.errors import ImagepatchError, Interrupted, SurroundingsError, UsageError
from imagepatch.image.cache import ENGINE, Cache
from imagepatch.image.layers.image_files import ImageFiles
from imagepatch.image.layers.layer_cache import index_stream, is_indexed, settle
from imagepatch.image.layers.scan import Keep
from imagepatch.image.location import InArchive, InEngine, InLayout, InRegistry, parse_location
from imagepatch.image.manifests import is_index
from imagepatch.image.model import Descriptor, Image, Reader
from imagepatch.image.reference import parse_reference
from imagepatch.image.stores.registry.repository import Registries, Repository
from imagepatch.image.stores.source import Source as Source
from imagepatch.image.stores.source import images_under
from imagepatch.support import Files, Progress, sha256, signals_put_off

if TYPE_CHECKING:
    from imagepatch.image.stores.engine import Engine, Loaded, Loader

# An engine that a run can do without gets this long to say whether it holds the base.
PROBE_SECONDS = 5
LAST_RESORT_SECONDS = 30
SWEEP_SECONDS = 20


@dataclass(frozen=True)
class _RegistryStore:
    repository: Repository

    def open_blob(self, descriptor: Descriptor) -> AbstractContextManager[Reader]:
        return self.repository.open_blob(descriptor)

    def find_manifest(self, descriptor: Descriptor) -> bytes:
        return self.repository.get_manifest(descriptor.digest)

    def get_config(self, descriptor: Descriptor) -> bytes:
        return self.repository.get_small_blob(descriptor)


@dataclass(frozen=True)
class _Held:
    id: str
    diff_ids: list[str]


class Stores:
    def __init__(
        self, progress: Progress, insecure_registries: Collection[str] = (), cache: Cache | None = None
    ) -> None:
        self.progress = progress
        self.cache = cache or Cache()
        self.registries = Registries(insecure_registries, self.cache, progress)
        self.moved: list[str] = []
        """The names that were published, once all of them are."""
        self._engine: Engine | None = None
        self._changes_engine = False
        self._loader: Loader | None = None
        self._engine_is_absent = False
        self._held: dict[str, _Held | None] = {}
        self._containers: dict[str, Files | None] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            with signals_put_off(), self._cleanup:
                self.registries.close()
                if self._changes_engine and isinstance(error, KeyboardInterrupt):
                    from imagepatch.image.stores.engine import remove_own

                    remove_own(self.engine())
        except Interrupted as late:
            error = late
            raise
        finally:
            if self.moved and isinstance(error, Interrupted | ImagepatchError):
                error.message += f"\n{moved_so_far(self.moved)}"

    def engine(self) -> "Engine":
        if self._engine is None:
            from imagepatch.image.stores.engine import Engine

            self._engine = self._cleanup.enter_context(closing(Engine()))
        return self._engine

    def engine_to_change(self) -> "Engine":
        """For making containers and temporary tags. Those of killed runs are removed meanwhile."""
        if not self._changes_engine:
            from imagepatch.image.stores.engine import remove_orphans

            sweep = threading.Thread(target=remove_orphans, args=(self.engine(),), daemon=True)
            sweep.start()
            self._cleanup.callback(sweep.join, SWEEP_SECONDS)
            self._changes_engine = True
        return self.engine()

    def open(self, location: str, platform: str = "linux/amd64", require_pin: bool = False) -> Source:
        match place := parse_location(location):
            case InRegistry():
                return self._open_reference(place, platform, require_pin)
            case InLayout():
                from imagepatch.image.stores.oci_layout import open_layout

                return open_layout(place, platform)
            case InArchive():
                from imagepatch.image.stores.docker_archive import read_archive
                from imagepatch.image.stores.tarball import tarball_at

                tarball = self._cleanup.enter_context(closing(tarball_at(place.path)))
                tarball.survey()
                return read_archive(tarball, place, platform, place.name)
            case InEngine():
                return self._open_in_engine(place, platform)

    def files(self, source: Source, image: Image, keep: Keep, wanted: Collection[str] = ()) -> ImageFiles:
        """`image` is one of the source's, or derives from one."""
        base = source.base_of(image)
        vouched = f"vouched {base.digest}"
        is_known = self.cache.get(ENGINE, vouched) is not None
        is_warm = is_known and all(is_indexed(self.cache, diff_id) for diff_id in base.diff_ids)
        holder = cache(lambda: self._holder(source, base))
        if not is_warm:
            self._index_in_order(source, base, holder(), keep, wanted)
        # Offering the engine also says that the diff IDs can be trusted, so it must be known that they can.
        read_file = self._file_reader(holder) if is_warm or holder() else None
        is_remote = isinstance(source.location, InRegistry)
        files = ImageFiles(image, self.cache, self.progress, keep, wanted, read_file, is_remote)
        if not is_known:
            self.cache.put(ENGINE, vouched)
        return files

    @contextmanager
    def in_engine(self, source: Source, image: Image) -> Iterator[str]:
        """A name that runs the image until the block ends. What was in the engine before stays there."""
        with self.loaded(source, image) as loaded:
            yield loaded.name

    def loaded(self, source: Source, image: Image) -> AbstractContextManager["Loaded"]:
        from imagepatch.image.stores.engine import Loader

        self._loader = self._loader or Loader(self.engine_to_change(), self.progress)
        return self._loader.holding(source, image)

    def _open_reference(self, place: InRegistry, platform: str, require_pin: bool) -> Source:
        reference = place.reference
        repository = self.registries.repository(reference)
        if require_pin and not reference.digest:
            raise _unpinned(place, repository)
        try:
            raw = repository.get_manifest(reference.tag_or_digest)
            store = _RegistryStore(repository)
            images = images_under(raw, platform, store)
        except SurroundingsError as error:
            if not (name := _name_in_engine(place)) or not self._ask_engine(name, LAST_RESORT_SECONDS):
                raise
            self.progress.note(f"{error.message}; reading the engine's copy instead")
            source = self._open_in_engine(InEngine(name), platform, error)
            return replace(source, reference=str(reference))
        origin = reference.pinned(sha256(raw))
        index = raw if is_index(raw) else None
        return Source(place, str(origin), origin.digest, images, platform, store, index, origin)

    def _open_in_engine(
        self, place: InEngine, platform: str, registry_error: SurroundingsError | None = None
    ) -> Source:
        from imagepatch.image.stores.engine import open_in_engine

        source, tarball = open_in_engine(self.engine(), place, platform, self.cache, self.progress)
        self._cleanup.callback(tarball.close)
        if registry_error is None:
            return source
        origin = parse_reference(place.name)
        if source.digest == origin.digest:
            return replace(source, origin=origin)
        refusal = SurroundingsError(
            f"The engine keeps no manifest for the base, and its registry failed: {registry_error.message}",
            "Without it the result would get another digest, so it can only go to the engine. "
            f"To accept another digest, pass --image docker-daemon:{place.name}.",
        )
        return replace(source, origin=origin, digest=origin.digest, not_portable=refusal)

    def _holder(self, source: Source, base: Image) -> str | None:
        """The ID under which the engine has the base, where it is to be read from there."""
        name = source.engine_id or (
            isinstance(source.location, InRegistry) and _name_in_engine(source.location)
        )
        held = self._ask_engine(name) if name else None
        # Under an index's digest the engine may have another platform.
        return held.id if held and held.diff_ids == base.diff_ids else None

    def _ask_engine(self, name: str, seconds: float = PROBE_SECONDS) -> _Held | None:
        """An engine that is missing, broken or silent holds nothing."""
        if name in self._held or (self._engine_is_absent and not self._engine):
            return self._held.get(name)
        from imagepatch.image.stores.engine import Engine, layers_of

        answers = []

        def ask() -> None:
            with (
                suppress(ImagepatchError, LookupError, TypeError, AttributeError),
                closing(Engine()) as engine,
            ):
                details = engine.inspect(name)
                answers.append(_Held(details["Id"], layers_of(details)) if details else None)

        # In a thread, because neither ssh nor a trickle of bytes heeds a socket's timeout.
        asking = threading.Thread(target=ask, daemon=True)
        asking.start()
        asking.join(None if self._engine else seconds)
        self._engine_is_absent = not answers
        return self._held.setdefault(name, answers[0] if answers else None)

    def _index_in_order(
        self, source: Source, base: Image, holder: str | None, keep: Keep, wanted: Collection[str]
    ) -> None:
        """List the layers that come in one stream. Whatever is left, `ImageFiles` reads in parallel."""
        pairs = zip(base.layers, base.diff_ids, strict=True)
        missing = [layer for layer, diff_id in pairs if not is_indexed(self.cache, diff_id)]
        if missing and source.stream_order:
            with self.progress.task("reading the layers", sum(layer.size for layer in missing)) as task:
                for layer in source.in_reading_order(missing):
                    with base.blobs.open_blob(layer) as reader:
                        index_stream(reader, layer.size, self.cache, keep, wanted, task)
            settle(self.cache, self.progress)
        elif missing and holder:
            from imagepatch.image.stores.engine import index_layers

            try:
                index_layers(self.engine(), holder, base, self.cache, self.progress, keep, wanted)
            except SurroundingsError as error:
                self.progress.note(f"{error.message}; reading the registry instead")

    def _file_reader(self, holder: Callable[[], str | None]) -> Callable[[str], bytes | None]:
        def read_file(path: str) -> bytes | None:
            with suppress(SurroundingsError, FileNotFoundError):
                if (image_id := holder()) and (container := self._container(image_id)):
                    return container.read(path)
            return None

        return read_file

    def _container(self, image_id: str) -> Files | None:
        from imagepatch.image.stores.engine import unstarted_container

        if image_id not in self._containers:
            self._containers[image_id] = None  # One that cannot be made is not tried again.
            opening = unstarted_container(self.engine_to_change(), image_id)
            self._containers[image_id] = self._cleanup.enter_context(opening)
        return self._containers[image_id]


def moved_so_far(moved: Collection[str]) -> str:
    return f"Already moved to the new image: {', '.join(moved)}" if moved else "No tag had moved before."


def _name_in_engine(place: InRegistry) -> str | None:
    reference = place.reference
    return (
        f"{reference.full_name}@{reference.digest}" if reference.digest and not place.registry_only else None
    )


def _unpinned(place: InRegistry, repository: Repository) -> UsageError:
    reference = place.reference._replace(tag=place.reference.tag or "latest")
    transport = "docker://" if place.registry_only else ""
    try:
        pinned = reference.pinned(sha256(repository.get_manifest(reference.tag_or_digest)))
        hint = f"Pin it as {transport}{pinned} or pass --allow-unpinned."
    except SurroundingsError as error:
        hint = (
            f"Pin it as {transport}{reference}@sha256:DIGEST or pass --allow-unpinned. For an image that is "
            f"only in the engine, write docker-daemon:{reference}. The look-up failed: {error.message}"
        )
    return UsageError(f"{reference} has no digest, and a tag can move", hint)
