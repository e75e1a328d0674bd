"""One pass over a layer: fetch, hash, inflate, hash again and list, with nothing unpacked.

No listing is trusted or cached until the whole blob has been read and both of its digests hold. The pass also
hashes each readable file, and whatever is later read from the cache, the engine or part of the layer is
checked against that.
"""

import hashlib
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import NamedTuple, TypeVar

from imagepatch.errors import SurroundingsError
from imagepatch.image.layers.census import Tally
from imagepatch.image.layers.decompress import (
    CHUNK_BYTES,
    BombError,
    Cursor,
    LayerError,
    decompressed,
    is_compressed,
    peeked,
)
from imagepatch.image.layers.listing import Budget, Listing, ListingBuilder
from imagepatch.image.layers.member import FILE, Member
from imagepatch.image.layers.tar_reader import TarReader, bomb
from imagepatch.image.layers.texts import TextKeeper, is_text, may_be_kept
from imagepatch.image.model import Reader
from imagepatch.support import MAX_FILE_BYTES, Task, ahead, sha256, sha256_of

Result = TypeVar("Result")

MAX_EXPANSION = 100
FREE_EXPANSION_BYTES = 16 << 30
"""A layer may expand to this plus MAX_EXPANSION times its size. Real ones expand about threefold."""

_HEAD_BYTES = 16
_ENTRIES_BETWEEN_REPORTS = 20_000


class Scanned(NamedTuple):
    listing: Listing
    digest: str
    diff_id: str
    large: dict[int, str] | None
    """As `large_digests` gives them, if they were asked for."""


class Stream(NamedTuple):
    """A blob to read, and who follows the reading."""

    open: Callable[[], AbstractContextManager[Reader]]
    size: int
    task: Task
    stop: threading.Event
    is_remote: bool = False
    chunks_ahead: int = 2

    def read_with(self, read: "Callable[[Stream], Result]") -> Result:
        """A blob that came over the network may have been damaged on the way, so it gets a second fetch."""
        try:
            return read(self)
        except LayerError as error:
            if not self.is_remote or self.stop.is_set() or isinstance(error, BombError):
                raise
            self.task.status(f"fetching a layer again, as {error}")
        return read(self._replace(task=Task()))

    def chunks(self) -> Generator[bytes, None, None]:
        received = 0
        with self.open() as reader:
            while chunk := reader.read(CHUNK_BYTES):
                received += len(chunk)
                if received > self.size:
                    raise LayerError(f"it has more than the {self.size:,} bytes that its manifest states")
                self.task.advance(len(chunk))
                yield chunk
        if received < self.size:
            raise LayerError(f"it ends after {received:,} of its {self.size:,} bytes")


@contextmanager
def layer_errors(name: str) -> Iterator[None]:
    try:
        yield
    except LayerError as error:
        raise SurroundingsError(
            f"layer {name} cannot be read: {error}",
            "Try again, in case it was damaged on the way. If this repeats, copy or build the image anew.",
        ) from None
    except OSError as error:
        raise SurroundingsError(
            f"layer {name} cannot be read: {error}", "Check the disk or the connection, and try again."
        ) from error


class _Inflating:
    """A blob's tar, with both digests. Fetching, inflating and the caller each have a thread."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._is_plain = False
        self._blob_hash, self._tar_hash = hashlib.sha256(), hashlib.sha256()
        self.max_bytes = FREE_EXPANSION_BYTES + MAX_EXPANSION * stream.size
        self.blob_bytes = self.tar_bytes = 0

    def digests(self) -> tuple[str, str]:
        tar_hash = self._blob_hash if self._is_plain else self._tar_hash
        return f"sha256:{self._blob_hash.hexdigest()}", f"sha256:{tar_hash.hexdigest()}"

    def chunks(self) -> Generator[bytes, None, None]:
        with closing(ahead(self._inflated())) as chunks:
            for chunk in chunks:
                self.tar_bytes += len(chunk)
                if self.tar_bytes > self.max_bytes:
                    raise bomb(self.max_bytes)
                if self._stream.stop.is_set():
                    raise LayerError("the run is stopping")
                if not self._is_plain:
                    self._tar_hash.update(chunk)
                yield chunk

    def _inflated(self) -> Generator[bytes, None, None]:
        with closing(ahead(self._fetched(), self._stream.chunks_ahead)) as blob:
            yield from decompressed(map(self._counted, blob))

    def _counted(self, chunk: bytes) -> bytes:
        self.blob_bytes += len(chunk)
        if self._is_plain:  # One hash gives both digests, and this thread has nothing to inflate.
            self._blob_hash.update(chunk)
        return chunk

    def _fetched(self) -> Generator[bytes, None, None]:
        with closing(self._stream.chunks()) as chunks:
            start, whole = peeked(chunks)
            self._is_plain = not is_compressed(start)
            for chunk in whole:
                if not self._is_plain:
                    self._blob_hash.update(chunk)
                yield chunk


def scan(
    stream: Stream,
    keeper: TextKeeper,
    budget: Budget,
    report: Callable[[Tally], None],
    with_large: bool = False,
) -> Scanned:
    """Nearly all of the work is outside the interpreter's lock."""
    inflating, builder = _Inflating(stream), ListingBuilder(budget)
    large: dict[int, str] | None = {} if with_large else None
    with closing(inflating.chunks()) as chunks:
        tar = TarReader(Cursor(chunks), inflating.max_bytes)
        for count, member in enumerate(iter(tar.next, None), 1):
            if member.type == FILE and 0 < member.size <= MAX_FILE_BYTES:
                tar.count_holes(member)
                _take_content(member, tar.content(member), keeper)
            elif member.type == FILE and member.size and large is not None:
                # A sparse log may stand for terabytes of zeros.
                large = None if tar.is_sparse else large | {member.offset: sha256_of(tar.content(member))}
            builder.add(member)
            if not count % _ENTRIES_BETWEEN_REPORTS:
                report(Tally(count, inflating.tar_bytes, inflating.blob_bytes))
        for _ in chunks:  # the digests cover what follows the last member too
            pass
    return Scanned(builder.finish(inflating.tar_bytes), *inflating.digests(), large)


def _take_content(member: Member, pieces: Iterator[bytes | memoryview], keeper: TextKeeper) -> None:
    """Hash a file, and keep it if it is text, or else note how it starts."""
    is_small = may_be_kept(member)
    start = b"".join(pieces) if is_small else b""
    content_hash = hashlib.sha256(start)
    for piece in pieces:
        if len(start) < _HEAD_BYTES:
            start += piece[:_HEAD_BYTES]
        content_hash.update(piece)
    member.sha256 = content_hash.digest()
    # Python imports from these archives.
    if is_small and start and (is_text(start) or member.key.endswith((b".egg", b".zip"))):
        keeper.keep(member, start)
    else:
        member.head = start[:_HEAD_BYTES]


def large_digests(stream: Stream, diff_id: str) -> dict[int, str]:
    """The hash of each file that a scan passes over for its size, by its offset."""
    inflating, digests = _Inflating(stream), {}
    with closing(inflating.chunks()) as chunks:
        tar = TarReader(Cursor(chunks), inflating.max_bytes)
        for member in iter(tar.next, None):
            if member.type == FILE and member.size > MAX_FILE_BYTES:
                tar.count_holes(member)
                digests[member.offset] = sha256_of(tar.content(member))
        for _ in chunks:
            pass
    if inflating.digests()[1] != diff_id:
        raise LayerError("it is not what it was when it was verified")
    return digests


def reread(stream: Stream, members: Iterable[Member]) -> Iterator[tuple[Member, bytes]]:
    """The contents of members given in the tar's order. The blob is read no further than the last."""
    with closing(stream.chunks()) as blob:
        cursor = Cursor(decompressed(blob))
        for member in members:
            cursor.skip_to(member.offset)
            tar = TarReader(cursor)
            found = tar.next()
            content = b"".join(tar.content(found)) if found and found.size == member.size else b""
            if sha256(content) != member.digest:
                raise LayerError(f"{member.path!r} is not what it was when the layer was verified")
            yield member, content
