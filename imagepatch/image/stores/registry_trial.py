"""Listing an engine's image from its registry, where that is quicker than `docker save`.

An engine cannot be tried, as Docker copies the whole image before it sends a byte and does not stop when
asked. So the registry is tried, and left as soon as its pace shows that the engine would finish first.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

from imagepatch.errors import ImagepatchError
from imagepatch.image.cache import Cache
from imagepatch.image.layers.layer_cache import LayerCache
from imagepatch.image.layers.listing import TooManyEntriesError
from imagepatch.image.location import InRegistry
from imagepatch.image.model import Image
from imagepatch.image.reference import Reference
from imagepatch.image.stores.registry.repository import Registries
from imagepatch.image.stores.source import Source
from imagepatch.support import Progress, Task, every

QUICK_ENOUGH_SECONDS = 2
"""An engine that needs less than this is read without asking the network."""

_PATIENCE = 0.05  # of the engine's time, so that a registry that is down costs little
_SHORTEST_LOOK, _LONGEST_LOOK = 0.5, 5
_LOOKS_REMEMBERED = 4
"""A download all but stops while a stretch of small files is listed, as it would from the engine."""


@dataclass(frozen=True)
class RegistryTrial:
    insecure: Collection[str]
    cache: Cache
    progress: Progress

    def listed(
        self, pins: Sequence[Reference], platform: str, diff_ids: list[str], engine_seconds: float
    ) -> Image | None:
        """The image with these diff IDs, all its layers listed. None if the engine should be read."""
        if engine_seconds < QUICK_ENOUGH_SECONDS:
            return None
        images = (self._tried(pin, platform, diff_ids, engine_seconds) for pin in pins)
        return next(filter(None, images), None)

    def _tried(
        self, pin: Reference, platform: str, diff_ids: list[str], engine_seconds: float
    ) -> Image | None:
        pace = _Pace(self.progress)
        look_seconds = min(max(engine_seconds * _PATIENCE, _SHORTEST_LOOK), _LONGEST_LOOK)

        def leave_if_slower() -> None:
            if pace.seconds_left() > engine_seconds:
                registries.close()

        # Connections of its own, so that closing them ends its transfers alone. Their retries stay unsaid.
        with (
            closing(Registries(self.insecure, self.cache)) as registries,
            every(look_seconds, leave_if_slower),
        ):
            try:
                repository = registries.repository(pin)
                raw = repository.get_manifest(pin.tag_or_digest)
                image = Source.under(raw, InRegistry(pin), platform, repository).images[0]
                if image.diff_ids != diff_ids:
                    return None
                LayerCache(self.cache, pace).listings(image, engine_verified=True, is_remote=True)
            except TooManyEntriesError:
                raise
            except ImagepatchError:
                return None
        return image


class _Pace(Progress, Task):
    """Shows one task, and judges by it."""

    def __init__(self, shown: Progress) -> None:
        self._shown = shown
        self._task = Task()
        self._lock = threading.Lock()
        self._total: int | None = None
        self._done = 0
        self._looks = deque([(time.monotonic(), 0)], _LOOKS_REMEMBERED)

    def note(self, text: str) -> None:
        self._shown.note(text)

    @contextmanager
    def task(self, title: str, total_bytes: int | None = None) -> Iterator[Task]:
        with self._shown.task(title, total_bytes) as self._task:
            self._total = total_bytes
            yield self

    def advance(self, byte_count: int) -> None:
        self._task.advance(byte_count)
        with self._lock:
            self._done += byte_count

    def seconds_left(self) -> float:
        """At the pace since it was asked a few times ago."""
        now, done = time.monotonic(), self._done
        since, done_then = self._looks[0]
        self._looks.append((now, done))
        if done == self._total:
            return 0
        return (
            ((self._total or 0) - done) * (now - since) / (done - done_then) if done > done_then else math.inf
        )
