"""Writes a tar whose bytes depend on its entries alone.

`tarfile` has changed its output between Python versions, and zlib, zlib-ng and isal each compress one input
differently. So the headers are written here, and the gzip stream uses stored blocks only.
"""

import struct
import zlib
from collections.abc import Iterable, Iterator

from imagepatch.image.layers.member import encode_name
from imagepatch.image.layers.tar_reader import BLOCK
from imagepatch.support import Entry, Kind

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # no name, no time, no system
_STORED_BLOCK_BYTES = 0xFFFF
_NUMBER_DIGITS = {"uid": 7, "gid": 7, "size": 11, "mtime": 11}


def write_tar(members: Iterable[tuple[str, Entry, bytes]]) -> bytes:
    """A PAX archive of files and folders, each given as its absolute path, entry and content."""
    return b"".join(
        stream_tar((path, entry._replace(size=len(data)), [data]) for path, entry, data in members)
    )


def stream_tar(members: Iterable[tuple[str, Entry, Iterable[bytes]]]) -> Iterator[bytes]:
    """The same, from each member's chunks, which add up to its entry's size."""
    for path, entry, chunks in members:
        is_folder = entry.kind is Kind.FOLDER
        name = encode_name(path[1:] + "/" * is_folder)
        numbers = {"uid": entry.uid, "gid": entry.gid, "size": entry.size, "mtime": entry.mtime}
        records = [] if len(name) <= 100 and name.isascii() else [(b"path", name)]
        for field, digits in _NUMBER_DIGITS.items():
            if not 0 <= numbers[field] < 8**digits:
                records.append((field.encode(), b"%d" % numbers[field]))
                numbers[field] = 0
        records += sorted((b"SCHILY.xattr." + encode_name(key), value) for key, value in entry.xattrs)
        if records:
            pax = b"".join(_pax_record(key, value) for key, value in records)
            yield _header(b"PaxHeader", b"x", 0o644, size=len(pax)) + pax + bytes(-len(pax) % BLOCK)
        # A cut name that ended in a slash would pass for a folder with some readers.
        short_name = name if len(name) <= 100 else name[:100].rstrip(b"/")
        yield _header(short_name, b"5" if is_folder else b"0", entry.mode, **numbers)
        yield from chunks
        if padding := -entry.size % BLOCK:
            yield bytes(padding)
    yield bytes(2 * BLOCK)


def stored_gzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    yield _GZIP_HEADER
    pending, checksum, size = bytearray(), 0, 0
    for chunk in chunks:
        pending += chunk
        checksum, size = zlib.crc32(chunk, checksum), size + len(chunk)
        while len(pending) > _STORED_BLOCK_BYTES:
            yield _stored_block(pending[:_STORED_BLOCK_BYTES], is_last=False)
            del pending[:_STORED_BLOCK_BYTES]
    yield _stored_block(pending, is_last=True) + struct.pack("<II", checksum, size & 0xFFFFFFFF)


def _stored_block(block: bytearray, is_last: bool) -> bytes:
    return struct.pack("<BHH", is_last, len(block), len(block) ^ 0xFFFF) + block


def _header(
    name: bytes, flag: bytes, mode: int, uid: int = 0, gid: int = 0, size: int = 0, mtime: int = 0
) -> bytes:
    numbers = b"%07o\0%07o\0%07o\0%011o\0%011o\0" % (mode & 0o7777, uid, gid, size, mtime)
    start = name.ljust(100, b"\0") + numbers
    end = (flag + bytes(100) + b"ustar\x0000" + bytes(64) + b"0000000\0" * 2).ljust(BLOCK - 156, b"\0")
    return start + b"%06o\0 " % sum(start + b" " * 8 + end) + end


def _pax_record(key: bytes, value: bytes) -> bytes:
    """Its length counts the digits that state it."""
    body = b" %s=%s\n" % (key, value)
    length = len(body) + 1
    while length != len(body) + len(str(length)):
        length += 1
    return b"%d%s" % (length, body)
