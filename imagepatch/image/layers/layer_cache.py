"""What the cache knows of layers: their listings and text files. What it lacks is scanned and added.

A listing is stored under its diff ID, so images share it whatever their source or compression. A config
may lie about a diff ID, so the cache also notes each blob that was seen to inflate to one.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from weakref import WeakValueDictionary

import msgspec

from imagepatch.image.cache import LISTINGS, VERIFIED, Cache
from imagepatch.image.layers.census import Census, Tally
from imagepatch.image.layers.decompress import LayerError
from imagepatch.image.layers.listing import Budget, Listing
from imagepatch.image.layers.scan import Scanned, Stream, layer_errors, scan
from imagepatch.image.layers.texts import TextKeeper, texts_in
from imagepatch.image.model import Descriptor, Image, Reader
from imagepatch.support import Progress, Task, core_count, in_parallel

_FORMAT = 2
"""Raise it whenever a listing's encoding or meaning changes."""

_WORKERS = min(max(core_count(), 3), 6)
_CHUNKS_AHEAD = 96
"""Shared by the downloads, which then go on while a scan works through a stretch of small files."""

# A base and the image derived from it are open together, and must not hold each listing twice.
_IN_USE: WeakValueDictionary[tuple[Cache, str], Listing] = WeakValueDictionary()

Layer = tuple[Descriptor, str]
"""A blob and its diff ID."""


class LayerCache:
    def __init__(self, cache: Cache, progress: Progress) -> None:
        self.cache = cache
        self.progress = progress
        self.texts = texts_in(cache)

    def listing(self, diff_id: str) -> Listing | None:
        listing = _IN_USE.get((self.cache, diff_id))
        if listing is None and (stored := self.cache.get(LISTINGS, f"{_FORMAT} {diff_id}")) is not None:
            listing = _IN_USE[self.cache, diff_id] = Listing.from_bytes(stored)
        return listing

    def large(self, diff_id: str) -> dict[int, str] | None:
        """The hashes of a layer's large files, by their offsets."""
        stored = self.cache.get(VERIFIED, f"large files {diff_id}")
        return msgspec.json.decode(stored, type=dict[int, str]) if stored else None

    def store_large(self, diff_id: str, digests: dict[int, str]) -> None:
        self.cache.put(VERIFIED, f"large files {diff_id}", msgspec.json.encode(digests))

    def unlisted(self, image: Image) -> list[Descriptor]:
        return [layer for layer, diff_id in _layers(image) if not self.listing(diff_id)]

    def listings(self, image: Image, *, engine_verified: bool, is_remote: bool) -> list[Listing]:
        """One for each layer. An engine that holds the image has already checked its diff IDs."""
        layers = _layers(image)
        budget = Budget()
        listings: dict[Layer, Listing] = {}
        for blob, diff_id in dict.fromkeys(layers):
            is_verified = blob.digest == diff_id or self.cache.get(VERIFIED, _pair(blob, diff_id)) is not None
            if (is_verified or engine_verified) and (listing := self.listing(diff_id)):
                listings[blob, diff_id] = listing
                budget.spend(listing.contents.count, sum(listing.contents.block_sizes))

        def stream_of(blob: Descriptor, task: Task, stop: threading.Event) -> Stream:
            ahead = _CHUNKS_AHEAD // min(len(missing), _WORKERS) if is_remote else 2
            return Stream(partial(image.blobs.open_blob, blob), blob.size, task, stop, is_remote, ahead)

        def add(layer: Layer, stop: threading.Event) -> Listing:
            blob, diff_id = layer
            report = partial(census.consider, blob.size)
            return self.add(stream_of(blob, task, stop), blob, diff_id, Budget(budget), report)

        if missing := [layer for layer in dict.fromkeys(layers) if layer not in listings]:
            missing.sort(key=lambda layer: -layer[0].size)  # the largest decides when the work ends
            title = f"reading {len(missing)} of {len(layers)} layers"
            census = Census(
                [(blob.size, stream_of(blob, Task(), threading.Event()).chunks) for blob, _ in missing],
                sum(listing.contents.count for listing in listings.values()),
            )
            with self.progress.task(title, sum(blob.size for blob, _ in missing)) as task:
                listings.update(zip(missing, in_parallel(add, missing, _WORKERS), strict=True))
            self.cache.settle(self.progress)
        return [listings[layer] for layer in layers]

    def add_unnamed(self, reader: Reader, size: int, task: Task) -> str:
        """Add a layer that comes without its digests, as in `docker save`, and return its diff ID.

        Settle the cache afterwards.
        """
        stream = Stream(lambda: nullcontext(reader), size, task, threading.Event())
        keeper = TextKeeper(self.texts)
        with layer_errors("in the saved image"):
            scanned = scan(stream, keeper, Budget(), lambda _: None, self.cache.wants_large_hashes)
        self._store(scanned, keeper, Descriptor("", scanned.digest, size))
        return scanned.diff_id

    def add(
        self,
        stream: Stream,
        blob: Descriptor,
        diff_id: str,
        share: Budget,
        report: Callable[[Tally], None] = lambda _: None,
    ) -> Listing:
        """Scan a layer and check both of its digests. Settle the cache afterwards."""
        keeper = TextKeeper(self.texts)

        def checked_scan(stream: Stream) -> Scanned:
            share.give_back()
            scanned = scan(stream, keeper, share, report, self.cache.wants_large_hashes)
            if scanned.digest != blob.digest:
                raise LayerError(f"its bytes have another digest, {scanned.digest}")
            return scanned

        with layer_errors(blob.digest):
            scanned = stream.read_with(checked_scan)
            if scanned.diff_id != diff_id:
                raise LayerError(f"its diff ID is {scanned.diff_id}, where the config says {diff_id}")
        self._store(scanned, keeper, blob)
        return scanned.listing

    def _store(self, scanned: Scanned, keeper: TextKeeper, blob: Descriptor) -> None:
        """The listing goes last, so that a run killed midway never leaves one without its files."""
        keeper.flush()
        if scanned.large:
            self.store_large(scanned.diff_id, scanned.large)
        self.cache.put(VERIFIED, _pair(blob, scanned.diff_id))
        self.cache.put(LISTINGS, f"{_FORMAT} {scanned.diff_id}", *scanned.listing.to_parts())
        _IN_USE[self.cache, scanned.diff_id] = scanned.listing


def _layers(image: Image) -> list[Layer]:
    return list(zip(image.layers, image.diff_ids, strict=True))


def _pair(blob: Descriptor, diff_id: str) -> str:
    return f"{blob.digest} {blob.size} {diff_id}"
