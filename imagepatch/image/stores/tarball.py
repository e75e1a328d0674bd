"""The outer tar of a saved image. A plain file is read anywhere; a compressed one or a stream, in order."""

import io
import posixpath
import tarfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import zstandard
from isal import igzip

from imagepatch.errors import SurroundingsError
from imagepatch.image.layers.decompress import GZIP, XZ, ZSTD
from imagepatch.image.model import CHUNK_BYTES, MAX_MANIFEST_BYTES, Reader
from imagepatch.support import MAX_SYMLINKS, normal_path

MAX_MEMBERS = 100_000
MAX_DOCUMENT_BYTES = 64 << 20
BZIP2 = b"BZh"

Visit = Callable[[str, int, Reader], None]


class Extent(NamedTuple):
    offset: int
    size: int
    compression: str
    """A layer's media type suffix: "+gzip", "+zstd" or nothing."""


class Contents(NamedTuple):
    """What one pass learns. `members` is in stored order, and `documents` has the JSON ones' bytes."""

    members: dict[str, Extent]
    links: dict[str, str]
    documents: dict[str, bytes]


def unreadable(what: str, problem: object) -> SurroundingsError:
    return SurroundingsError(f"Cannot read {what}: {problem}", "Check the path, or save the image again.")


class _Stream:
    """What `tarfile` needs of a file, over a reader that may only go forward."""

    def __init__(self, what: str, reader: Reader) -> None:
        self._what = what
        self._reader = reader
        self._position = 0

    def tell(self) -> int:
        return self._position

    def read_some(self, size: int) -> bytes:
        try:
            chunk = self._reader.read(size)
        except SurroundingsError:
            raise
        except Exception as error:  # Each decompressor and transport has exceptions of its own.
            raise unreadable(self._what, error) from error
        self._position += len(chunk)
        return chunk

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_MANIFEST_BYTES:
            raise unreadable(self._what, "a tar header is too large")
        content = b""
        while len(content) < size and (chunk := self.read_some(size - len(content))):
            content += chunk
        return content

    def seek(self, position: int) -> None:
        if position < self._position:
            raise unreadable(self._what, "its members overlap")
        if isinstance(self._reader, io.FileIO):
            self._position = self._reader.seek(position)
        while self._position < position and self.read_some(min(position - self._position, CHUNK_BYTES)):
            pass

    def headers(self) -> Iterator[tuple[str, tarfile.TarInfo]]:
        try:
            with tarfile.TarFile(fileobj=self) as archive:  # type: ignore[arg-type]
                for count, header in enumerate(archive):
                    if count == MAX_MEMBERS:
                        raise unreadable(self._what, f"it has over {MAX_MEMBERS:,} members")
                    yield normal_path(header.name)[1:], header
        except (tarfile.TarError, OSError, OverflowError, RecursionError, ValueError) as error:
            raise unreadable(self._what, f"it is cut short or is no tar archive ({error})") from error


class _Slice:
    def __init__(self, stream: _Stream, size: int, head: bytes = b"") -> None:
        self._stream = stream
        self._head = head
        self._left = size - len(head)

    def read(self, size: int, /) -> bytes:
        if self._head:
            chunk, self._head = self._head[:size], self._head[size:]
            return chunk
        chunk = self._stream.read_some(min(size, self._left)) if self._left else b""
        self._left -= len(chunk)
        return chunk


class Tarball:
    def __init__(
        self, what: str, start: Callable[[], AbstractContextManager[Reader]], seekable: bool
    ) -> None:
        self.what = what
        self.seekable = seekable
        self.contents = Contents({}, {}, {})
        self._start = start
        self._turn = threading.Lock()
        self._pass = ExitStack()
        self._cursor: tuple[_Stream, Iterator[tuple[str, tarfile.TarInfo]]] | None = None
        self._passed: set[str] = set()

    def close(self) -> None:
        self._cursor = None
        self._pass.close()

    def survey(self, visit: Visit | None = None) -> None:
        """Fill `contents` in one pass. `visit` may read each member that could be a layer."""
        members, links, documents = contents = Contents({}, {}, {})
        room = MAX_DOCUMENT_BYTES
        with self._start() as reader:
            stream = _Stream(self.what, reader)
            for name, header in stream.headers():
                if header.issym():
                    links[name] = normal_path(posixpath.join(posixpath.dirname(name), header.linkname))[1:]
                elif header.islnk():
                    links[name] = normal_path(header.linkname)[1:]
                elif header.isfile():
                    head = stream.read(min(header.size, 64))
                    compression = "+gzip" if head.startswith(GZIP) else "+zstd" * head.startswith(ZSTD)
                    members[name] = Extent(header.offset_data, header.size, compression)
                    if not head.lstrip().startswith((b"{", b"[")):
                        if visit and not name.endswith("VERSION"):
                            visit(name, header.size, _Slice(stream, header.size, head))
                    elif header.size <= min(room, MAX_MANIFEST_BYTES):
                        documents[name] = head + stream.read(header.size - len(head))
                        room -= header.size
        self.contents = contents

    def resolve(self, name: str) -> str | None:
        """The member that holds a name's bytes: old `docker save` stores a repeated layer as a symlink."""
        name = normal_path(name)[1:]
        for _ in range(MAX_SYMLINKS + 1):
            if name in self.contents.members:
                return name
            name = self.contents.links.get(name, name)
        return None

    def size(self, name: str) -> int | None:
        found = self.resolve(name)
        return None if found is None else self.contents.members[found].size

    @contextmanager
    def open(self, name: str) -> Iterator[Reader]:
        found = self.resolve(name)
        if found is None:
            raise unreadable(self.what, f"it lacks {name}")
        member = self.contents.members[found]
        if found in self.contents.documents:
            yield io.BytesIO(self.contents.documents[found])
        elif self.seekable:
            with self._start() as reader:
                stream = _Stream(self.what, reader)
                stream.seek(member.offset)
                yield _Slice(stream, member.size)
        else:
            with self._turn:
                try:
                    yield _Slice(self._advance_to(found), member.size)
                except BaseException:
                    self.close()
                    raise

    def _advance_to(self, name: str) -> _Stream:
        if self._cursor is None or name in self._passed:
            self.close()
            stream = _Stream(self.what, self._pass.enter_context(self._start()))
            self._cursor = stream, stream.headers()
            self._passed.clear()
        stream, headers = self._cursor
        for passing, _ in headers:
            self._passed.add(passing)
            if passing == name:
                return stream
        raise unreadable(self.what, f"it lacks {name}")


def tarball_at(path: Path) -> Tarball:
    what = f"the archive {path}"

    @contextmanager
    def opened() -> Iterator[io.FileIO]:
        try:
            if path.exists() and not path.is_file():
                raise unreadable(what, "it is not a regular file; a folder is read with oci:DIR")
            file = io.FileIO(path)
        except OSError as error:
            raise unreadable(what, error.strerror) from error
        with file:
            yield file

    @contextmanager
    def decompressed() -> Iterator[Reader]:
        with opened() as file, _decompressor(head, file) as reader:
            yield reader

    with opened() as first:
        head = first.read(8)
    is_plain = not head.startswith((GZIP, ZSTD, XZ, BZIP2))
    return Tarball(what, opened if is_plain else decompressed, seekable=is_plain)


def _decompressor(head: bytes, file: io.FileIO) -> AbstractContextManager[Reader]:
    if head.startswith(GZIP):
        return igzip.IGzipFile(fileobj=file, mode="rb")  # type: ignore[no-untyped-call]
    if head.startswith(ZSTD):
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    # Some builds of Python lack these two, and must still run.
    import bz2
    import lzma

    return lzma.LZMAFile(file) if head.startswith(XZ) else bz2.BZ2File(file)
