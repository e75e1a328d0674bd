"""What one layer holds, whatever lies below it.

Members are sorted and kept in small compressed blocks, in memory just as in the cache. Loading a listing
decodes none of them, a lookup decodes one, and five million members take a few hundred megabytes.
"""

import functools
import heapq
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from operator import attrgetter

import msgspec
from isal import isal_zlib

from imagepatch.errors import SurroundingsError
from imagepatch.image.layers.decompress import LayerError
from imagepatch.image.layers.member import (
    FOLDER_TYPES,
    HARD_LINK,
    IMPLICIT_FOLDER,
    WHITEOUT,
    Member,
    decode_name,
    key_of,
)

MAX_ENTRIES = 5_000_000
MAX_LISTING_BYTES = 400 << 20

_BLOCK_WEIGHT = 32 << 10
_RUN_WEIGHT = 6 << 20
_REMEMBERED_FOLDER_BYTES = 8 << 20
_BY_KEY = attrgetter("key")
_DECODER = msgspec.msgpack.Decoder(list[Member])


class TooManyEntriesError(SurroundingsError):
    def __init__(self) -> None:
        super().__init__(
            f"the image is over the limit of {MAX_ENTRIES:,} entries,"
            f" or of {MAX_LISTING_BYTES >> 20} MiB for their names and attributes",
            "Check that this is the image you mean, and move data sets out of it into a volume.",
        )


class Budget:
    """The limits that all the layers of an image share."""

    def __init__(self, whole: "Budget | None" = None) -> None:
        """With `whole`, a share of that, which can be given back."""
        self._whole = whole
        self._lock = threading.Lock()
        self._entries = self._bytes = 0

    def give_back(self) -> None:
        self.spend(-self._entries, -self._bytes)

    def spend(self, entries: int, byte_count: int) -> None:
        with self._lock:
            self._entries += entries
            self._bytes += byte_count
        if self._whole:
            self._whole.spend(entries, byte_count)
        if self._entries > MAX_ENTRIES or self._bytes > MAX_LISTING_BYTES:
            raise TooManyEntriesError


class _Contents(msgspec.Struct):
    first_keys: list[bytes] = []
    block_sizes: list[int] = []
    count: int = 0
    weight: int = 0
    tar_size: int = 0
    has_implicit_folders: bool = False
    depends_on_order: bool = False
    """It names a path twice, or the like, so only applying its members one by one tells what it means."""


class Listing:
    def __init__(self, contents: _Contents, blocks: list[bytes | memoryview]) -> None:
        self.contents = contents
        self.blocks = blocks
        self._block = functools.lru_cache(maxsize=128)(
            lambda number: {member.key: member for member in _unpack(blocks[number])}
        )

    @classmethod
    def from_bytes(cls, stored: memoryview) -> "Listing":
        at = 4 + int.from_bytes(stored[:4])
        contents = msgspec.msgpack.decode(stored[4:at], type=_Contents)
        blocks: list[bytes | memoryview] = []
        for size in contents.block_sizes:
            blocks.append(stored[at : at + size])
            at += size
        return cls(contents, blocks)

    def to_parts(self) -> list[bytes | memoryview]:
        contents = msgspec.msgpack.encode(self.contents)
        return [len(contents).to_bytes(4), contents, *self.blocks]

    def get(self, key: bytes) -> Member | None:
        number = bisect_right(self.contents.first_keys, key) - 1
        return self._block(number).get(key) if number >= 0 else None

    def children(self, folder: bytes) -> Iterator[Member]:
        prefix = folder + b"\0"
        first = max(bisect_right(self.contents.first_keys, prefix) - 1, 0)
        for number in range(first, bisect_right(self.contents.first_keys, folder + b"\1")):
            yield from (member for key, member in self._block(number).items() if key.startswith(prefix))

    def members(self, containing: bytes = b"") -> Iterator[Member]:
        """Every member whose key has these bytes, repeats included."""
        for block in self.blocks:
            if containing in (packed := isal_zlib.decompress(block)):
                yield from (member for member in _DECODER.decode(packed) if containing in member.key)


class ListingBuilder:
    """Takes members in the tar's order. It sorts them in runs and merges those, to bound its memory."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._runs: list[list[bytes]] = []
        self._run: list[Member] = []
        self._run_weight = self._weight = 0
        self._folders = {b""}
        self._folder_bytes = 0
        self._has_whiteouts = self._has_hard_links = False

    def add(self, member: Member) -> None:
        folder, _, name = member.key.partition(b"\0")
        if b".wh." in member.key:
            if name in (WHITEOUT, WHITEOUT + b".", WHITEOUT + b".."):
                raise LayerError(f"the whiteout {decode_name(name)!r} names no entry of its folder")
            if b"/" + WHITEOUT in folder:  # AUFS kept its own files in such folders
                self._budget.spend(1, 0)
                return
            self._has_whiteouts |= name.startswith(WHITEOUT)
        if not name:
            if member.type not in FOLDER_TYPES:
                raise LayerError("it replaces the root with something that is no folder")
            self._budget.spend(1, 0)
            return
        while folder not in self._folders:
            self._append(Member(key_of(folder), IMPLICIT_FOLDER, member.offset))
            folder = folder.rpartition(b"/")[0]
        self._has_hard_links |= member.type == HARD_LINK
        self._append(member)

    def finish(self, tar_size: int) -> Listing:
        self._end_run()
        contents = _Contents(weight=self._weight, tar_size=tar_size)
        blocks: list[bytes | memoryview] = []
        merged = heapq.merge(*map(_drained, self._runs), key=_BY_KEY)
        for members in _in_blocks(_noting_oddities(merged, contents)):
            blocks.append(_pack(members))
            contents.first_keys.append(members[0].key)
            contents.block_sizes.append(len(blocks[-1]))
            contents.count += len(members)
        listing = Listing(contents, blocks)
        contents.depends_on_order = (
            contents.depends_on_order
            or (self._has_whiteouts and contents.has_implicit_folders)
            or (self._has_hard_links and not all(_links_back(listing, link) for link in listing.members()))
        )
        return listing

    def _append(self, member: Member) -> None:
        if member.type in FOLDER_TYPES:
            # Forgetting is harmless: `_noting_oddities` drops the implicit folders that it causes.
            if self._folder_bytes > _REMEMBERED_FOLDER_BYTES:
                self._folders, self._folder_bytes = {b""}, 0
            self._folders.add(member.key.replace(b"\0", b"/"))
            self._folder_bytes += len(member.key) + 64
        self._run.append(member)
        self._run_weight += weight_of(member)
        if self._run_weight > _RUN_WEIGHT:
            self._end_run()

    def _end_run(self) -> None:
        self._run.sort(key=_BY_KEY)
        blocks = [_pack(members) for members in _in_blocks(self._run)]
        # A merge holds one block of each run unpacked, which names that compress well must pay for too.
        self._budget.spend(len(self._run), max(sum(map(len, blocks)), self._run_weight // 8))
        self._runs.append(blocks)
        self._weight += self._run_weight
        self._run, self._run_weight = [], 0


def weight_of(member: Member) -> int:
    """Roughly what a member takes in memory, when it is not packed."""
    weight = 128 + len(member.key) + len(member.link)
    if member.xattrs:
        weight += sum(128 + len(name) + len(value) for name, value in member.xattrs)
    return weight


def _in_blocks(members: Iterable[Member]) -> Iterator[list[Member]]:
    block: list[Member] = []
    weight = 0
    for member in members:
        block.append(member)
        weight += weight_of(member)
        if weight > _BLOCK_WEIGHT:
            yield block
            block, weight = [], 0
    if block:
        yield block


def _pack(members: list[Member]) -> bytes:
    return isal_zlib.compress(msgspec.msgpack.encode(members), 1)


def _unpack(block: bytes | memoryview) -> list[Member]:
    return _DECODER.decode(isal_zlib.decompress(block))


def _drained(blocks: list[bytes]) -> Iterator[Member]:
    """Frees each block as it goes, so that a merge never holds a listing twice."""
    blocks.reverse()
    while blocks:
        yield from _unpack(blocks.pop())


def _noting_oddities(members: Iterable[Member], contents: _Contents) -> Iterator[Member]:
    previous = Member(b"", IMPLICIT_FOLDER)
    for member in members:
        if member.key == previous.key:
            if member.type == IMPLICIT_FOLDER and previous.type in FOLDER_TYPES:
                continue
            contents.depends_on_order = True
        if member.type == IMPLICIT_FOLDER:
            contents.has_implicit_folders = True
        previous = member
        yield member


def _links_back(listing: Listing, member: Member) -> bool:
    """False for a hard link to anything but a plain, earlier member of the same layer."""
    if member.type != HARD_LINK:
        return True
    target = listing.get(member.link)
    return bool(target and target.offset < member.offset and target.type not in (HARD_LINK, *FOLDER_TYPES))
