"""The engine as a store. It reads one file cheaply, but gives configs and listings only by `docker save`."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from imagepatch.errors import ImagepatchError, SurroundingsError, UsageError
from imagepatch.image.cache import Cache
from imagepatch.image.layers.layer_cache import LayerCache
from imagepatch.image.location import InEngine
from imagepatch.image.model import Descriptor, Image
from imagepatch.image.reference import Reference, parse_reference
from imagepatch.image.stores.docker_archive import PLAIN_LAYER, made_up_manifest
from imagepatch.image.stores.engine.client import Engine, layers_of
from imagepatch.image.stores.engine.container import unstarted_container
from imagepatch.image.stores.engine.leftovers import remove_orphans, remove_own
from imagepatch.image.stores.engine.loading import EngineWriter, Loader
from imagepatch.image.stores.engine.saving import SavedImage, Unsaved
from imagepatch.image.stores.registry_trial import RegistryTrial
from imagepatch.image.stores.source import Source
from imagepatch.image.stores.writer import NamesFor
from imagepatch.support import Files, Progress

_SWEEP_SECONDS = 20
# With a registry to fall back on, an engine gets this long to start saving.
_OPTIONAL_SECONDS = 180

# What a save gets through in a second: of unpacked layers, and of the blobs that the containerd store keeps.
_COPIED_BYTES = 120_000_000
_STREAMED_BYTES = 300_000_000


class HeldImage(NamedTuple):
    id: str
    diff_ids: list[str]
    size: int
    platform: str
    pins: list[Reference]
    """Where it was pulled from or pushed to."""

    @classmethod
    def of(cls, details: dict[str, Any]) -> "HeldImage":
        pins = []
        for name in details.get("RepoDigests") or ():
            with suppress(UsageError):
                pins.append(parse_reference(name))
        platform = "/".join(filter(None, map(details.get, ("Os", "Architecture", "Variant"))))
        # Podman gives every image such a name.
        pins = [pin for pin in pins if pin.digest and pin.registry != "localhost"]
        return cls(details["Id"], layers_of(details), details.get("Size") or 0, platform, pins)


class EngineStore:
    """One run's use of the engine, which is connected to when first needed."""

    def __init__(self, cache: Cache, progress: Progress, trial: RegistryTrial) -> None:
        self._trial = trial
        self._cache = cache
        self._progress = progress
        self._engine: Engine | None = None
        self._is_changed = self._is_absent = False
        self._held: dict[str, HeldImage | None] = {}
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

    def ask(self, name: str, seconds: float) -> HeldImage | None:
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
                answers.append(HeldImage.of(details) if details else None)

        # In a thread, because neither ssh nor a trickle of bytes heeds a socket's timeout.
        asking = threading.Thread(target=ask, daemon=True)
        asking.start()
        asking.join(None if self._engine else seconds)
        self._is_absent = not answers
        return self._held.setdefault(name, answers[0] if answers else None)

    def open(self, location: InEngine, platform: str, try_registry: bool = True) -> Source:
        """The first time, a registry or one `docker save` gives both the config and the listings."""
        details = self.engine().inspect(location.name)
        if details is None:
            raise SurroundingsError(
                f"The engine holds no image `{location.name}`",
                "Check `docker images`, or pull the image first.",
            )
        held = HeldImage.of(details)
        saved = self._saved(held)
        # The containerd store's own manifest is known only from a save, which there starts at once.
        if try_registry and not saved.is_surveyed(platform) and not self.engine().has_containerd_store:
            twin = self._trial.listed(held.pins, held.platform, held.diff_ids, held.size / _COPIED_BYTES)
            if twin and twin.config_digest == held.id:
                with suppress(LookupError):
                    return self._as_if_saved(twin, saved, location, platform)
        return saved.open(location, platform)

    def _as_if_saved(self, twin: Image, saved: SavedImage, location: InEngine, platform: str) -> Source:
        """Just what a save would give, so that the result's digest does not tell which way was taken."""
        layers = []
        for diff_id in twin.diff_ids:
            if not (listing := LayerCache(self._cache, self._progress).listing(diff_id)):
                raise LookupError(diff_id)
            layers.append(Descriptor(PLAIN_LAYER, diff_id, listing.contents.tar_size))
        store = Unsaved(twin.raw_config, cache(partial(saved.open, location, platform)))
        source = Source.under(made_up_manifest(twin.raw_config, layers), location, platform, store)
        return replace(source, digest=None, stream_order=store.order, engine_id=twin.config_digest)

    def list_from_registry(self, held: HeldImage, pins: Sequence[Reference], base: Image) -> None:
        """Put the listings into the cache, if a registry gives them sooner than the engine would."""
        is_streamed = self.engine().has_containerd_store
        blob_bytes = sum(layer.size for layer in base.layers)
        seconds = blob_bytes / _STREAMED_BYTES if is_streamed else held.size / _COPIED_BYTES
        self._trial.listed(pins, base.platform, base.diff_ids, seconds)

    def list_layers(self, held: HeldImage, known: set[str]) -> None:
        """Put the listings of an image that a registry has too into the cache."""
        self._saved(held).survey(known, _OPTIONAL_SECONDS)

    def read_file(self, image_id: str, path: str) -> bytes | None:
        with suppress(SurroundingsError, FileNotFoundError):
            if image_id not in self._containers:
                self._containers[image_id] = None  # One that cannot be made is not tried again.
                opening = unstarted_container(self.engine_to_change(), image_id)
                self._containers[image_id] = self._cleanup.enter_context(opening)
            if container := self._containers[image_id]:
                return container.read(path)
        return None

    def _saved(self, held: HeldImage) -> SavedImage:
        saved = SavedImage(self.engine(), held.id, held.diff_ids, held.size, self._cache, self._progress)
        return self._cleanup.enter_context(closing(saved))
