"""Reads a tar stream as the engines do.

`tarfile` is several times slower, holds every member, reads a header of any size into memory, and ends
without an error on a corrupt archive. Where readers disagree, this one follows Go's `archive/tar`.
"""

import functools
import posixpath
import struct
import zlib
from collections.abc import Iterator

from imagepatch.image.layers.decompress import BombError, Cursor, LayerError
from imagepatch.image.layers.member import FILE, FOLDER, HARD_LINK, OTHER, SYMLINK, Member, key_of

BLOCK = 512
MAX_PATH_BYTES = 4096
MAX_EXTENSION_BYTES = 1 << 20
MAX_EXTENSIONS = 8
MAX_XATTR_BYTES = 128 << 10
MAX_UNUSUAL_RECORDS = 1_000_000
"""In a layer: PAX records and sparse extents past the first sixteen of each entry."""

_HEADER = struct.Struct("100s24s12s12s8sc100s6s82x155s12x")
_END = bytes(BLOCK)
_TYPES = {
    **dict.fromkeys((b"0", b"\0", b"7", b"S"), FILE),
    **dict.fromkeys((b"3", b"4", b"6"), OTHER),
    b"1": HARD_LINK,
    b"2": SYMLINK,
    b"5": FOLDER,
}
_EXTENSIONS = (b"x", b"g", b"L", b"K")
_XATTR = b"SCHILY.xattr."
_LARGEST = (1 << 63) - 1


class TarReader:
    """Gives each member in turn. Its content can be taken until the next is asked for."""

    def __init__(self, cursor: Cursor, max_bytes: int = _LARGEST) -> None:
        self._cursor = cursor
        self._max_bytes = max_bytes
        self._content_end = cursor.position
        self._holes = self._unusual_records = 0
        self._extents: list[int] | None = None

    def next(self) -> Member | None:
        """None at the end, which some builders mark with nothing, not even padding."""
        cursor = self._cursor
        offset = self._content_end + -self._content_end % BLOCK
        cursor.skip_to(offset)
        if cursor.position < self._content_end:
            raise LayerError("its tar is cut short")
        extensions: dict[bytes, bytes] = {}
        for _ in range(MAX_EXTENSIONS + 1):
            header = cursor.read(BLOCK)
            if header == _END or not header:
                if cursor.read(BLOCK).strip(b"\0"):
                    raise LayerError("its tar has a blank header before its end")
                return None
            if len(header) < BLOCK:
                raise LayerError("its tar is cut short")
            _check_sum(header)
            flag = header[156:157]
            if flag not in _EXTENSIONS:
                return self._member(header, extensions, offset)
            extensions[flag] = self._extension(_number(header[124:136]))
        raise LayerError(f"one entry has more than {MAX_EXTENSIONS} extended headers")

    def content(self, member: Member) -> Iterator[bytes | memoryview]:
        """A file's bytes, with a sparse one's holes filled. If the tar is cut, `next` says so."""
        if self._extents is None:
            yield from self._cursor.pieces(member.size)
            return
        end = 0
        for start, size in zip(self._extents[::2], self._extents[1::2], strict=True):
            yield bytes(start - end)
            yield from self._cursor.pieces(size)
            end = start + size
        yield bytes(member.size - end)

    @property
    def is_sparse(self) -> bool:
        """Of the current member."""
        return self._extents is not None

    def count_holes(self, member: Member) -> None:
        """Charge a sparse file's full size to the limit on bytes, before its holes are filled."""
        if self._extents is not None:
            self._holes += member.size

    def _count_records(self, count: int) -> None:
        """They compress to nothing and are slow to parse, so the limit on bytes is too late for them."""
        self._unusual_records += max(count - 16, 0)
        if self._unusual_records > MAX_UNUSUAL_RECORDS:
            raise LayerError(
                f"it is over the limit of {MAX_UNUSUAL_RECORDS:,} PAX records and sparse extents"
            )

    def _extension(self, size: int) -> bytes:
        if not 0 <= size <= MAX_EXTENSION_BYTES:
            raise LayerError(f"it has an extended header of {size:,} bytes, over the limit of 1 MiB")
        return self._exactly(size + -size % BLOCK)[:size]

    def _exactly(self, size: int) -> bytes:
        content = self._cursor.read(size)
        if len(content) < size:
            raise LayerError("its tar is cut short")
        return content

    def _member(self, header: bytes, extensions: dict[bytes, bytes], offset: int) -> Member:
        name, access, size, mtime, _, flag, link, magic, prefix = _HEADER.unpack(header)
        name, link = _text(name), _text(link)
        if prefix[0] and magic == b"ustar\0":
            name = _text(prefix[:131] if header.endswith(b"tar\0") else prefix) + b"/" + name
        member = Member(b"", _TYPES.get(flag, -1), offset, *_access(access), _number(mtime), _number(size))
        records = _pax_records(extensions[b"x"]) if b"x" in extensions else []
        if extensions:
            self._count_records(len(records))
            pax = dict(records)
            _apply_pax(member, pax)
            name = _text(extensions.get(b"L", b"")) or pax.get(b"path") or name
            name = pax.get(b"GNU.sparse.name") or name
            link = _text(extensions.get(b"K", b"")) or pax.get(b"linkpath") or link
        if member.type < 0 or member.size < 0:
            raise LayerError(f"the entry {_shown(name)} has an unknown type or a negative size")
        if flag == b"\0" and name.endswith(b"/"):
            member.type = FOLDER
        member.key = _checked_key(name)
        if member.type != FILE:
            member.size = 0  # whatever the header says, no content follows
            if member.type in (SYMLINK, HARD_LINK):
                member.link = _checked_key(link) if member.type == HARD_LINK else _checked_text(link)
        self._start_content(member, header if flag == b"S" else None, records)
        return member

    def _start_content(self, member: Member, gnu: bytes | None, pax: list[tuple[bytes, bytes]]) -> None:
        stored = member.size
        self._extents = self._gnu_extents(member, gnu) if gnu else None
        self._content_end = self._cursor.position + stored
        if self._content_end + self._holes > self._max_bytes:
            raise bomb(self._max_bytes)
        if pax and not gnu and member.type == FILE:
            self._extents = self._pax_extents(member, pax)
        if self._extents is not None:
            self._count_records(len(self._extents) // 2)
            _check_extents(self._extents, member.size, self._content_end - self._cursor.position)

    def _gnu_extents(self, member: Member, header: bytes) -> list[int]:
        member.size = _number(header[483:495])
        extents: list[int] = []
        table, has_more = header[386:482], header[482]
        for _ in range(MAX_EXTENSION_BYTES // BLOCK):
            rows = (table[at : at + 24] for at in range(0, len(table), 24) if table[at])
            extents += (_number(field) for row in rows for field in (row[:12], row[12:]))
            if not has_more:
                return extents
            block = self._exactly(BLOCK)
            table, has_more = block[:504], block[504]
        raise LayerError("a sparse file's map is over the limit of 1 MiB")

    def _pax_extents(self, member: Member, records: list[tuple[bytes, bytes]]) -> list[int] | None:
        """GNU tar has three ways to put a sparse file's map into a PAX archive."""
        pax = dict(records)
        size = pax.get(b"GNU.sparse.realsize") or pax.get(b"GNU.sparse.size")
        if not size:
            return None
        member.size = _decimal(size)
        if pax.get(b"GNU.sparse.major") == b"1":
            fields = self._leading_map()
        elif pax.get(b"GNU.sparse.map"):
            fields = pax[b"GNU.sparse.map"].split(b",")
        else:
            fields = [
                value for key, value in records if key in (b"GNU.sparse.offset", b"GNU.sparse.numbytes")
            ]
        return list(map(_decimal, fields))

    def _leading_map(self) -> list[bytes]:
        blocks = [self._exactly(BLOCK)]
        count = 2 * _decimal(blocks[0].partition(b"\n")[0])
        lines = blocks[0].count(b"\n")
        while lines <= count:
            if len(blocks) * BLOCK >= MAX_EXTENSION_BYTES:
                raise LayerError("a sparse file's map is over the limit of 1 MiB")
            blocks.append(self._exactly(BLOCK))
            lines += blocks[-1].count(b"\n")
        return b"".join(blocks).split(b"\n")[1 : count + 1]


def bomb(max_bytes: int) -> BombError:
    return BombError(
        f"it expands past {max_bytes:,} bytes, the limit for its size, as a decompression bomb does"
    )


def _check_sum(header: bytes) -> None:
    field = header[148:156]
    stated = _number(field)
    # Adler-32's low half is one plus the sum of the bytes, and ten times as quick as `sum`.
    if (stated + sum(field) - 255) % 65521 == zlib.adler32(header) & 0xFFFF:
        return
    signed = struct.unpack("148b8x356b", header)  # as old Sun and HP tars added them up
    if stated != sum(signed) + 256:
        raise LayerError("its tar has a header with a wrong checksum")


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


@functools.lru_cache(maxsize=4096)  # sizes, times and checksums repeat
def _number(field: bytes) -> int:
    digits = field.strip(b" \0")
    if digits.isdigit() and b"8" not in digits and b"9" not in digits:
        return int(digits, 8)
    if field[0] & 0x80:  # GNU's base 256, whose second bit is the sign
        first = field[0] if field[0] & 0x40 else field[0] & 0x3F
        number = int.from_bytes(bytes([first]) + field[1:], signed=True)
        if abs(number) <= _LARGEST:
            return number
    elif not digits:
        return 0
    elif b"\0" in digits:
        return _number(_text(digits))
    raise LayerError("it is no tar, or its tar has a corrupt header")


@functools.lru_cache(maxsize=256)
def _access(fields: bytes) -> tuple[int, int, int]:
    return _number(fields[:8]) & 0o7777, _number(fields[8:16]), _number(fields[16:])


def _decimal(text: bytes) -> int:
    if not (text.removeprefix(b"-").isdigit() and len(text) <= 20 and abs(int(text)) <= _LARGEST):
        raise LayerError(f"a PAX header has {_shown(text)} for a number")
    return int(text)


def _pax_records(content: bytes) -> list[tuple[bytes, bytes]]:
    records = []
    at = 0
    while at < len(content):
        space = content.find(b" ", at, at + 21)
        end = at + _decimal(content[at : max(space, at)])
        key, equals, value = content[space + 1 : max(end - 1, 0)].partition(b"=")
        if not (key and equals and content[end - 1 : end] == b"\n"):
            raise LayerError("it has a corrupt PAX header")
        records.append((key, value))
        at = end
    return records


def _apply_pax(member: Member, pax: dict[bytes, bytes]) -> None:
    for field in ("size", "uid", "gid", "mtime"):
        if value := pax.get(field.encode()):
            setattr(member, field, _decimal(value.partition(b".")[0] if field == "mtime" else value))
    xattrs = sorted((key[len(_XATTR) :], value) for key, value in pax.items() if key.startswith(_XATTR))
    if sum(len(name) + len(value) + 64 for name, value in xattrs) > MAX_XATTR_BYTES:
        raise LayerError(f"one entry has over {MAX_XATTR_BYTES >> 10} KiB of extended attributes")
    member.xattrs = tuple(xattrs)


def _check_extents(extents: list[int], size: int, stored: int) -> None:
    end = 0
    for start, length in zip(extents[::2], extents[1::2], strict=False):
        end = start + length if start >= end and length >= 0 else _LARGEST + 1
    if len(extents) % 2 or end > size or sum(extents[1::2]) != stored:
        raise LayerError("a sparse file's map does not fit its content")


def _checked_text(name: bytes) -> bytes:
    if len(name) > MAX_PATH_BYTES:
        raise LayerError(f"the path {_shown(name)} is over the limit of {MAX_PATH_BYTES} bytes")
    if 0 in name:
        raise LayerError(f"the path {_shown(name)} holds a NUL")
    return name


def _checked_key(name: bytes) -> bytes:
    path = b"/" + _checked_text(name).removeprefix(b"./").strip(b"/")
    if b"/." in path or b"//" in path:
        relative = posixpath.normpath(path.lstrip(b"/"))
        if relative.partition(b"/")[0] == b"..":
            raise LayerError(f"the path {_shown(name)} leads out of the root")
        path = b"/" if relative == b"." else b"/" + relative
    return key_of(path)


def _shown(name: bytes) -> str:
    return repr(name[:200])[1:]
