"""The listings of an image's layers: from the cache where it has them, else scanned in parallel.

A listing is stored under its diff ID, so images share it whatever their source or compression. A config
may lie about a diff ID, so the cache also notes each blob that was seen to inflate to one.
"""

import functools
import os
import threading
from collections.abc import Collection
from contextlib import nullcontext
from weakref import WeakValueDictionary

from imagepatch.image.cache import LISTINGS, VERIFIED, Cache
from imagepatch.image.layers.decompress import LayerError
from imagepatch.image.layers.listing import Budget, Listing
from imagepatch.image.layers.scan import Keep, Scanned, Selection, Stream, layer_errors, scan
from imagepatch.image.model import Descriptor, Image, Reader
from imagepatch.support import Progress, Task, in_parallel

_FORMAT = 1
"""Raise it whenever a listing's encoding or meaning changes."""

_WORKERS = min(max(os.cpu_count() or 1, 3), 6)

# A base and the image derived from it are open together, and must not hold each listing twice.
_IN_USE: WeakValueDictionary[tuple[Cache, str], Listing] = WeakValueDictionary()

Layer = tuple[Descriptor, str]


def load_listings(
    image: Image,
    cache: Cache,
    progress: Progress,
    selection: Selection,
    *,
    engine_verified: bool,
    is_remote: bool,
) -> list[Listing]:
    """One listing for each layer. An engine that holds the image has already checked its diff IDs."""
    layers = list(zip(image.layers, image.diff_ids, strict=True))
    budget = Budget()
    listings: dict[Layer, Listing] = {}
    for descriptor, diff_id in dict.fromkeys(layers):
        is_verified = (
            descriptor.digest == diff_id or cache.get(VERIFIED, _pair(descriptor, diff_id)) is not None
        )
        if (is_verified or engine_verified) and (listing := _cached(cache, diff_id)):
            listings[descriptor, diff_id] = listing
            budget.spend(listing.contents.count, sum(listing.contents.block_sizes))

    missing = [layer for layer in dict.fromkeys(layers) if layer not in listings]
    if missing:
        missing.sort(key=lambda layer: -layer[0].size)  # the largest decides when the work ends
        title = f"reading {len(missing)} of {len(layers)} layers"
        with progress.task(title, sum(descriptor.size for descriptor, _ in missing)) as task:
            work = functools.partial(_index, image, cache, selection, budget, task, is_remote)
            listings.update(zip(missing, in_parallel(work, missing, _WORKERS), strict=True))
        settle(cache, progress)
    return [listings[layer] for layer in layers]


def is_indexed(cache: Cache, diff_id: str) -> bool:
    return _cached(cache, diff_id) is not None


def _cached(cache: Cache, diff_id: str) -> Listing | None:
    listing = _IN_USE.get((cache, diff_id))
    if listing is None and (stored := cache.get(LISTINGS, _key(diff_id))) is not None:
        listing = _IN_USE[cache, diff_id] = Listing.from_bytes(stored)
    return listing


def index_stream(
    reader: Reader,
    size: int,
    cache: Cache,
    keep: Keep,
    wanted: Collection[str] = (),
    task: Task | None = None,
) -> tuple[str, str]:
    """Index a layer that comes without its digests, as in `docker save`. Returns its diff ID and digest."""
    stream = Stream(lambda: nullcontext(reader), size, task or Task(), threading.Event())
    with layer_errors("in the saved image"):
        scanned = scan(stream, Selection.of(keep, wanted), Budget())
    _store(cache, scanned, Descriptor("", scanned.digest, size))
    return scanned.diff_id, scanned.digest


def settle(cache: Cache, progress: Progress) -> None:
    """After writing: bring the cache back under its limit, and say so if it could not be written."""
    cache.prune(cache.limit)
    if cache.write_error and not cache.has_warned:
        cache.has_warned = True
        reason = cache.write_error.strerror
        progress.note(
            f"the cache {cache.root} cannot be written ({reason}), so the next run will be slow too"
        )


def _index(
    image: Image,
    cache: Cache,
    selection: Selection,
    budget: Budget,
    task: Task,
    is_remote: bool,
    layer: Layer,
    stop: threading.Event,
) -> Listing:
    descriptor, diff_id = layer
    share = Budget(budget)

    def checked_scan(stream: Stream) -> Scanned:
        share.give_back()
        scanned = scan(stream, selection, share)
        if scanned.digest != descriptor.digest:
            raise LayerError(f"its bytes have another digest, {scanned.digest}")
        return scanned

    with layer_errors(descriptor.digest):
        stream = Stream(lambda: image.blobs.open_blob(descriptor), descriptor.size, task, stop, is_remote)
        scanned = stream.read_with(checked_scan)
        if scanned.diff_id != diff_id:
            raise LayerError(f"its diff ID is {scanned.diff_id}, where the config says {diff_id}")
    _store(cache, scanned, descriptor)
    return scanned.listing


def _store(cache: Cache, scanned: Scanned, descriptor: Descriptor) -> None:
    """The listing goes last, so that a run killed midway never leaves one without its files."""
    for content in scanned.kept:
        cache.put_blob(content)
    cache.put(VERIFIED, _pair(descriptor, scanned.diff_id))
    cache.put(LISTINGS, _key(scanned.diff_id), *scanned.listing.to_parts())
    _IN_USE[cache, scanned.diff_id] = scanned.listing


def _key(diff_id: str) -> str:
    return f"{_FORMAT} {diff_id}"


def _pair(descriptor: Descriptor, diff_id: str) -> str:
    return f"{descriptor.digest} {descriptor.size} {diff_id}"
