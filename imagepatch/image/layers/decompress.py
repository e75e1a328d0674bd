"""A layer's tar from its blob, a bounded chunk at a time. Magic bytes tell the compression, as types lie."""

import itertools
from collections.abc import Iterator

import zstandard
from isal import igzip_lib

CHUNK_BYTES = 512 << 10
MAX_ZSTD_WINDOW_BYTES = 128 << 20

GZIP = b"\x1f\x8b\x08"
ZSTD = b"\x28\xb5\x2f\xfd"
XZ = b"\xfd7zXZ\0"

_FIRST_FEED_BYTES = 8 << 10
_UNSUPPORTED = {XZ: "xz", **{b"BZh%d1AY&SY" % level: "bzip2" for level in range(1, 10)}}


class LayerError(Exception):
    """A layer is corrupt or hostile. The text continues the sentence "layer X cannot be read: "."""


class BombError(LayerError):
    """Damage on the way does not cause this, so fetching the layer again is of no use."""


class Cursor:
    """Reads and skips across the chunks of a stream."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = b""
        self._at = 0
        self._before = 0

    @property
    def position(self) -> int:
        return self._before + self._at

    def read(self, size: int) -> bytes:
        """Exactly `size` bytes, unless the stream ends first."""
        end = self._at + size
        if end > len(self._chunk):
            return b"".join(self.pieces(size))
        content = self._chunk[self._at : end]
        self._at = end
        return content

    def pieces(self, size: int) -> Iterator[memoryview]:
        """The next `size` bytes without a copy."""
        while size and (self._at < len(self._chunk) or self._advance()):
            piece = memoryview(self._chunk)[self._at : self._at + size]
            self._at += len(piece)
            size -= len(piece)
            yield piece

    def skip_to(self, position: int) -> None:
        """Go forward to a position, or to the end where that comes first."""
        while position > self._before + len(self._chunk):
            if not self._advance():
                return
        self._at = position - self._before

    def _advance(self) -> bool:
        self._before += len(self._chunk)
        self._chunk = next(self._chunks, b"")
        self._at = 0
        return bool(self._chunk)


def decompressed(blob: Iterator[bytes]) -> Iterator[bytes]:
    """The tar in a gzip, zstd or plain blob. Neither takes nor gives an empty chunk."""
    start, whole = peeked(blob)
    for magic, name in _UNSUPPORTED.items():
        if start.startswith(magic):
            raise LayerError(f"it is compressed with {name}; only gzip and zstd are read")
    if not is_compressed(start):
        yield from whole
    elif start.startswith(GZIP):
        yield from _gunzipped(whole)
    else:
        yield from _unzstded(whole)


def peeked(blob: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the start to tell the compression, and the whole blob again."""
    start = b""
    while len(start) < 16 and (chunk := next(blob, b"")):
        start += chunk
    return start, itertools.chain([start] if start else [], blob)


def is_compressed(start: bytes) -> bool:
    is_skippable_zstd_frame = start[1:4] == b"\x2a\x4d\x18" and start[0] >> 4 == 5
    return start.startswith((GZIP, ZSTD, *_UNSUPPORTED)) or is_skippable_zstd_frame


def _gunzipped(blob: Iterator[bytes]) -> Iterator[bytes]:
    member = None
    feed_bytes = _FIRST_FEED_BYTES
    for chunk in blob:
        rest = memoryview(chunk)
        while rest:
            # What follows a member's end is copied, and eStargz has a member for each file: so start small.
            if member is None:
                member = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP)
                feed_bytes = _FIRST_FEED_BYTES
            fed = rest[:feed_bytes]
            feed_bytes = min(feed_bytes * 2, CHUNK_BYTES)
            try:
                output = member.decompress(fed, 4 * CHUNK_BYTES)
                while output:
                    yield output
                    output = b"" if member.eof else member.decompress(b"", 4 * CHUNK_BYTES)
            except igzip_lib.IsalError as error:  # type: ignore[misc]
                raise LayerError(f"its gzip stream is corrupt ({error})") from None
            rest = rest[len(fed) :]
            if member.eof:
                if unused := member.unused_data:
                    rest = memoryview(chunk)[len(chunk) - len(rest) - len(unused) :]
                member = None
    if member is not None:
        raise LayerError("its gzip stream is cut short")


def _unzstded(blob: Iterator[bytes]) -> Iterator[bytes]:
    """A cut frame just ends here; the caller's check of the digests is what catches it."""
    decompressor = zstandard.ZstdDecompressor(max_window_size=MAX_ZSTD_WINDOW_BYTES)
    reader = decompressor.stream_reader(Cursor(blob), CHUNK_BYTES, read_across_frames=True)  # type: ignore[arg-type]
    try:
        yield from iter(lambda: reader.read(2 * CHUNK_BYTES), b"")
    except zstandard.ZstdError as error:
        limit = f"{MAX_ZSTD_WINDOW_BYTES >> 20} MiB"
        raise LayerError(f"its zstd stream is corrupt, or needs a window over {limit} ({error})") from None
