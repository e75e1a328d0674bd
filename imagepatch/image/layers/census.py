"""Counting ahead, so that an image with too many entries is refused in seconds.

Listing an entry takes twenty times as long as stepping over its header. So once a scan's pace suggests
millions, the layers are opened a second time and only counted. The count is never too high.
"""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from imagepatch.errors import SurroundingsError
from imagepatch.image.layers import listing
from imagepatch.image.layers.decompress import Cursor, LayerError, decompressed
from imagepatch.image.layers.tar_reader import BLOCK, MAX_EXTENSION_BYTES

_CROWDED_BYTES = 4096
"""Of tar for each entry. A layer of installed packages has several times as many."""
_GRACE_BYTES = 16 << 20
_FILES, _EXTENSIONS, _WITHOUT_CONTENT = b"07\0", b"xgLK", b"123456"

OpenBlob = Callable[[], Generator[bytes, None, None]]


class Tally(NamedTuple):
    """How far a scan has come."""

    entries: int
    tar_bytes: int
    blob_bytes: int


class Census:
    def __init__(self, unlisted: Sequence[tuple[int, OpenBlob]], listed_entries: int) -> None:
        """`unlisted` has the size of each layer that is yet to be listed."""
        self._unlisted = unlisted
        self._entries = listed_entries
        self._lock = threading.Lock()
        self._is_taken = False

    def consider(self, blob_size: int, tally: Tally) -> None:
        """Raises if there are too many. Other scans wait here meanwhile, and leave it the interpreter."""
        like_this = sum(min(size, blob_size) for size, _ in self._unlisted)
        expected = self._entries + tally.entries * like_this / tally.blob_bytes
        is_crowded = tally.tar_bytes < tally.entries * _CROWDED_BYTES
        with self._lock:
            if is_crowded and expected > listing.MAX_ENTRIES / 4 and not self._is_taken:
                self._is_taken = True
                self._count()
            if self._entries > listing.MAX_ENTRIES:
                raise listing.TooManyEntriesError

    def _count(self) -> None:
        for _, open_blob in self._unlisted:
            # What is wrong with a layer is for its scan to say.
            with suppress(LayerError, SurroundingsError, OSError, ValueError), closing(open_blob()) as blob:
                for count in counts(Cursor(decompressed(blob))):
                    self._entries += count
                    if self._entries > listing.MAX_ENTRIES:
                        return


def counts(tar: Cursor) -> Iterator[int]:
    """A tar's entries, a few thousand at a time. It stops at anything unusual, or when they thin out."""
    total = at = 0
    while tar.position < _GRACE_BYTES + total * _CROWDED_BYTES and (chunk := tar.read(MAX_EXTENSION_BYTES)):
        count = 0
        while at + BLOCK <= len(chunk):
            flag, field = chunk[at + 156], chunk[at + 124 : at + 136].strip(b" \0")
            if flag in _WITHOUT_CONTENT:
                size, count = 0, count + 1
            elif field.isdigit() and flag in _FILES:
                size, count = int(field, 8), count + 1
            elif field.isdigit() and flag in _EXTENSIONS:
                size = int(field, 8)
                if (stop := at + BLOCK + size) > len(chunk):
                    chunk += tar.read(min(size + -size % BLOCK, MAX_EXTENSION_BYTES))
                # A PAX record can overrule the next header's size, and content could pass for headers.
                if size > MAX_EXTENSION_BYTES or chunk.find(b" size=", at, stop) >= 0:
                    return
            else:
                yield count
                return
            at += BLOCK + size + -size % BLOCK
        at -= len(chunk)
        total += count
        yield count
