"""The text files of layers, kept in the cache by the hash of their content.

An image has tens of thousands, so they lie in packs: an index, then blocks that each compress many files
together. A pack is named by its own hash, belongs to no layer, and is pruned like any other entry.
"""

import functools
import hashlib
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated
from weakref import WeakKeyDictionary, proxy

import msgspec
import zstandard

from imagepatch.image.cache import TEXTS, Cache
from imagepatch.image.layers.member import Member
from imagepatch.support import MAX_FILE_BYTES

MAX_TEXT_BYTES = 2 << 20
MAX_PYTHON_ROOM = 256 << 20
MAX_OTHER_ROOM = 64 << 20
"""What one layer may add to the cache. Python has a room of its own, so that no data set crowds it out."""

_SNIFFED_BYTES = 8000  # as in git
_LEAST_CHARGE = 512
_BLOCK_BYTES = 512 << 10
_PACK_BYTES = 8 << 20
_LEVEL = 3
_MAX_KNOWN_FILES = 1_000_000
"""Older packs than these files fill are not looked into, which bounds the memory that indexes take."""


class _Block(msgspec.Struct, array_like=True, gc=False):
    packed_size: Annotated[int, msgspec.Meta(ge=0, le=2 * MAX_FILE_BYTES)]
    keys: list[int]
    sizes: list[Annotated[int, msgspec.Meta(ge=0, le=MAX_FILE_BYTES)]]


@dataclass(frozen=True, eq=False)
class _Place:
    pack: str
    offset: int
    block: _Block


def may_be_kept(member: Member) -> bool:
    """By name and size alone. Sources and a wheel's RECORD are edited, so they are kept at any size."""
    return member.size <= MAX_TEXT_BYTES or member.key.endswith((b".py", b"\0RECORD"))


def is_text(content: bytes) -> bool:
    return content.find(0, 0, _SNIFFED_BYTES) < 0


def _key(sha256: bytes) -> int:
    """Short, as indexes are held in memory. What is read is checked against the whole hash."""
    return int.from_bytes(sha256[:8])


class Texts:
    """All the packs of one cache. Safe to share between threads."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._lock = threading.RLock()
        self._places: dict[int, _Place] = {}
        self._seen: set[str] = set()
        self._unopened: list[str] = []
        self._whole: set[str] = set()
        self._unpacked = functools.lru_cache(maxsize=32)(self._unpack)

    def get(self, sha256: bytes) -> bytes | None:
        key = _key(sha256)
        with self._lock:
            if key not in self._places:
                self._notice_new_packs()
            while key in self._places or self._open_next():
                if place := self._places.get(key):
                    content = self._unpacked(place).get(key, b"")
                    if hashlib.sha256(content).digest() == sha256:
                        return content
                    if self._is_whole(place.pack, again=True):
                        break  # Another file's hash starts the same.
        return None

    def add(self, files: dict[bytes, bytes]) -> dict[bytes, int]:
        """Takes contents by hash, and packs those that no pack has. Returns about what each of them took."""
        with self._lock, self._cache.turn_to_write(TEXTS):
            self._notice_new_packs()
            while self._open_next():
                pass
            new = {sha256: content for sha256, content in files.items() if not self._holds(_key(sha256))}
            if not new:
                return {}
            blocks, packed = zip(*_compressed(new), strict=True)
            index = msgspec.msgpack.encode(blocks)
            pack = self._cache.put_pack(b"".join([len(index).to_bytes(4), index, *packed]))
            self._seen.add(pack)
            self._whole.add(pack)
            self._open(pack)
        ratio = sum(map(len, packed)) / sum(map(len, new.values()))
        return {sha256: int(len(content) * ratio) for sha256, content in new.items()}

    def _holds(self, key: int) -> bool:
        return key in self._places and self._is_whole(self._places[key].pack)

    def _is_whole(self, pack: str, again: bool = False) -> bool:
        """One that is damaged or pruned is forgotten, so that the next pass keeps its files anew."""
        if (pack in self._whole and not again) or self._cache.check_pack(pack):
            self._whole.add(pack)
            return True
        self._whole.discard(pack)
        self._places = {key: place for key, place in self._places.items() if place.pack != pack}
        self._unpacked.cache_clear()
        return False

    def _notice_new_packs(self) -> None:
        new = self._cache.packs(but=self._seen)
        self._seen.update(new)
        self._unopened += new

    def _open_next(self) -> bool:
        """The one used last comes first, as it is most likely of the image at hand."""
        if not self._unopened or len(self._places) >= _MAX_KNOWN_FILES:
            return False
        self._open(self._unopened.pop())
        return True

    def _open(self, pack: str) -> None:
        offset = 4 + min(int.from_bytes(self._cache.read_pack(pack, 0, 4)), _PACK_BYTES)
        index = self._cache.read_pack(pack, 4, offset - 4)
        with suppress(msgspec.DecodeError):
            for block in msgspec.msgpack.decode(index, type=list[_Block]):
                self._places.update(dict.fromkeys(block.keys, _Place(pack, offset, block)))
                offset += block.packed_size

    def _unpack(self, place: _Place) -> dict[int, bytes]:
        block = place.block
        self._cache.touch_pack(place.pack)
        packed = self._cache.read_pack(place.pack, place.offset, block.packed_size)
        with suppress(zstandard.ZstdError), zstandard.ZstdDecompressor().stream_reader(packed) as reader:
            return {key: reader.read(size) for key, size in zip(block.keys, block.sizes, strict=False)}
        return {}


def _compressed(files: dict[bytes, bytes]) -> Iterator[tuple[_Block, bytes]]:
    compressor = zstandard.ZstdCompressor(_LEVEL)
    keys, contents, size = [], [], 0
    for number, (sha256, content) in enumerate(files.items(), 1):
        keys.append(_key(sha256))
        contents.append(content)
        size += len(content)
        if size >= _BLOCK_BYTES or number == len(files):
            packed = compressor.compress(b"".join(contents))
            yield _Block(len(packed), keys, list(map(len, contents))), packed
            keys, contents, size = [], [], 0


_OF_CACHE: WeakKeyDictionary[Cache, Texts] = WeakKeyDictionary()


def texts_in(cache: Cache) -> Texts:
    """Every image of a run shares the indexes."""
    return _OF_CACHE.setdefault(cache, Texts(proxy(cache)))


class TextKeeper:
    """Gathers one layer's text files into packs, for as long as there is room."""

    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self._room = {True: MAX_PYTHON_ROOM, False: MAX_OTHER_ROOM}
        self._files: dict[bytes, bytes] = {}
        self._of_python: set[bytes] = set()
        self._weight = 0

    def keep(self, member: Member, content: bytes) -> None:
        is_python = member.key.endswith(b".py") or b"-packages" in member.key
        if self._room[is_python] <= 0:
            return
        self._files[member.sha256] = content
        if is_python:
            self._of_python.add(member.sha256)
        self._weight += len(content) + _LEAST_CHARGE
        if self._weight >= _PACK_BYTES:
            self.flush()

    def flush(self) -> None:
        for sha256, size in self._texts.add(self._files).items() if self._files else ():
            self._room[sha256 in self._of_python] -= max(size, _LEAST_CHARGE)
        self._files, self._of_python, self._weight = {}, set(), 0
