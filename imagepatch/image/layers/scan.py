"""One pass over a layer: fetch, hash, inflate, hash again and list, with nothing unpacked.

Nothing is trusted or cached until the whole blob has been read and both of its digests hold. The pass also
hashes each readable file, and whatever is later read from the cache, the engine or part of the layer is
checked against that.
"""

import hashlib
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import NamedTuple, TypeVar

from imagepatch.errors import SurroundingsError
from imagepatch.image.layers.decompress import CHUNK_BYTES, BombError, Cursor, LayerError, decompressed
from imagepatch.image.layers.listing import Budget, Listing, ListingBuilder
from imagepatch.image.layers.member import FILE, Member
from imagepatch.image.layers.tar_reader import TarReader, bomb
from imagepatch.image.model import Reader
from imagepatch.support import MAX_FILE_BYTES, Entry, Task, ahead, sha256

Keep = Callable[[str, Entry], bool]
"""Takes an absolute path and its entry, and says whether the cache should keep that file's bytes."""

Result = TypeVar("Result")

MAX_EXPANSION = 100
FREE_EXPANSION_BYTES = 16 << 30
"""A layer may expand to this plus MAX_EXPANSION times its size. Real ones expand about threefold."""

_HELD_BYTES = 32 << 20


class Selection:
    """Which files to keep. Those that end in one of `wanted` are about to be read."""

    def __init__(self, keep: Keep = lambda *_: False, wanted: Iterable[str] = ()) -> None:
        self.keep = keep
        self.wanted = tuple("/" + suffix.lstrip("/") for suffix in wanted)


class Scanned(NamedTuple):
    listing: Listing
    kept: list[bytes]
    digest: str
    diff_id: str


class Stream(NamedTuple):
    """A blob to read, and who follows the reading."""

    open: Callable[[], AbstractContextManager[Reader]]
    size: int
    task: Task
    stop: threading.Event
    is_remote: bool = False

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


def scan(stream: Stream, selection: Selection, budget: Budget) -> Scanned:
    """Three threads share the work, which is nearly all outside the interpreter's lock."""
    blob_hash, tar_hash = hashlib.sha256(), hashlib.sha256()
    max_bytes = FREE_EXPANSION_BYTES + MAX_EXPANSION * stream.size

    def fetched() -> Generator[bytes, None, None]:
        with closing(stream.chunks()) as chunks:
            for chunk in chunks:
                blob_hash.update(chunk)
                yield chunk

    def inflated() -> Generator[bytes, None, None]:
        with closing(ahead(fetched())) as blob:
            yield from decompressed(blob)

    def hashed(chunks: Iterator[bytes]) -> Iterator[bytes]:
        total = 0
        for chunk in chunks:
            total += len(chunk)
            if total > max_bytes:
                raise bomb(max_bytes)
            if stream.stop.is_set():
                raise LayerError("the run is stopping")
            tar_hash.update(chunk)
            yield chunk

    with closing(ahead(inflated())) as chunks:
        tar = hashed(chunks)
        builder = ListingBuilder(budget)
        kept = _list(TarReader(Cursor(tar), max_bytes), builder, selection)
        for _ in tar:  # the digests cover what follows the last member too
            pass
    return Scanned(
        builder.finish(), kept, f"sha256:{blob_hash.hexdigest()}", f"sha256:{tar_hash.hexdigest()}"
    )


def _list(tar: TarReader, builder: ListingBuilder, selection: Selection) -> list[bytes]:
    """Returns the files to keep. Past a bound it keeps no more, and they are read again when needed."""
    kept = []
    room = {True: _HELD_BYTES, False: _HELD_BYTES}
    while member := tar.next():
        if member.type == FILE and 0 < member.size <= MAX_FILE_BYTES:
            tar.count_holes(member)
            path = member.path
            is_wanted = path.endswith(selection.wanted)
            pieces = tar.content(member)
            if member.size <= room[is_wanted] and (is_wanted or selection.keep(path, member.entry())):
                kept.append(b"".join(pieces))
                room[is_wanted] -= member.size + 1024
                pieces = iter(kept[-1:])
            content_hash = hashlib.sha256()
            for piece in pieces:
                content_hash.update(piece)
            member.sha256 = content_hash.digest()
        builder.add(member)
    return kept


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
