"""Layers merged into one tree, as `umoci unpack` would leave it. Each path is worked out when asked for."""

from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple, cast

from msgspec.structs import replace

from imagepatch.image.layers.decompress import LayerError
from imagepatch.image.layers.listing import Listing, weight_of
from imagepatch.image.layers.member import (
    FOLDER,
    FOLDER_TYPES,
    HARD_LINK,
    IMPLICIT_FOLDER,
    OPAQUE,
    OTHER,
    WHITEOUT,
    Member,
    decode_name,
    encode_name,
    key_of,
)
from imagepatch.image.layers.tar_reader import MAX_PATH_BYTES
from imagepatch.support import Entry, Files, real_path

MAX_REPLAYED_WEIGHT = 128 << 20
"""Replayed layers are held unpacked. This is about 650,000 entries with paths of a usual length."""

_REMEMBERED_FOLDERS = 20_000


class LayerMember(NamedTuple):
    layer: int
    member: Member


class ReplayedLayer:
    """A layer restated so that order no longer matters: real paths, each once, and no hard links."""

    def __init__(self) -> None:
        self.folders: dict[bytes, dict[bytes, Member]] = {}

    def get(self, key: bytes) -> Member | None:
        return self.folders.get(key.partition(b"\0")[0], {}).get(key)

    def children(self, folder: bytes) -> Iterator[Member]:
        return iter(self.folders.get(folder, {}).values())

    def members(self, containing: bytes = b"") -> Iterator[Member]:
        return (m for children in self.folders.values() for m in children.values() if containing in m.key)

    def put(self, member: Member) -> None:
        self.folders.setdefault(member.key.partition(b"\0")[0], {})[member.key] = member

    def remove(self, key: bytes, only_type: int | None = None) -> None:
        """Take out a member and all under it, or just those of one type."""
        pending = [found] if (found := self.get(key)) else []
        while pending:
            member = pending.pop()
            path = member.key.replace(b"\0", b"/")
            pending += self.children(path)
            if only_type in (None, member.type):
                self.folders.get(member.key.partition(b"\0")[0], {}).pop(member.key, None)
                self.folders.pop(path, None)


class LayerStack:
    def __init__(self) -> None:
        self.layers: list[Listing | ReplayedLayer] = []
        self._sources: dict[bytes, tuple[int, ...]] = {}
        self._replayed_weight = 0

    def push(self, listing: Listing) -> None:
        if listing.contents.depends_on_order or self._writes_through_non_folders(listing):
            self._replay(listing)
        else:
            self.layers.append(listing)
        self._sources.clear()

    def stat(self, path: str) -> Entry | None:
        if path == "/":
            return Member(b"", FOLDER).entry()
        found = self.locate(key_of(encode_name(path)))
        return found.member.entry() if found else None

    def names(self, path: str) -> list[str]:
        folder = encode_name(path).rstrip(b"/")
        visible: set[str] = set()
        for index in reversed(self._sources_of(folder)):
            hidden, added = set(), set()
            for member in self.layers[index].children(folder):
                name = member.key[len(folder) + 1 :]
                if name.startswith(WHITEOUT):
                    hidden.add(decode_name(name[len(WHITEOUT) :]))
                else:
                    added.add(decode_name(name))
            visible -= hidden
            visible |= added
        return sorted(visible)

    def locate(self, key: bytes) -> LayerMember | None:
        """The member that shows at a key. A hard link has its target's content, size and attributes."""
        found, _ = self._merge(key, self._sources_of(key.partition(b"\0")[0]))
        return found and LayerMember(found.layer, self.followed(found))

    def followed(self, found: LayerMember) -> Member:
        link = found.member
        target = self.layers[found.layer].get(link.link) if link.type == HARD_LINK else None
        return replace(target, key=link.key) if target else link

    def _merge(self, key: bytes, sources: tuple[int, ...]) -> tuple[LayerMember | None, tuple[int, ...]]:
        """What shows at a key, and for a folder the layers that give it children. Both go top down."""
        folder, _, name = key.partition(b"\0")
        if name.startswith(WHITEOUT):
            return None, ()
        shown = None
        merged = []
        is_opaque = False
        for index in sources:
            layer = self.layers[index]
            if member := layer.get(key):
                if member.type not in FOLDER_TYPES:
                    shown = shown or LayerMember(index, member)
                    break
                if shown is None or shown.member.type == IMPLICIT_FOLDER:
                    shown = LayerMember(index, member)
                if not is_opaque:
                    merged.append(index)
                    is_opaque = layer.get(folder + b"/" + name + b"\0" + OPAQUE) is not None
            if layer.get(folder + b"\0" + WHITEOUT + name):
                break
        return shown, tuple(merged)

    def _sources_of(self, folder: bytes) -> tuple[int, ...]:
        """The layers that give a folder its children, top first; none when it is no folder."""
        unknown = []
        while (sources := self._sources.get(folder)) is None and folder:
            unknown.append(folder)
            folder = folder.rpartition(b"/")[0]
        if len(self._sources) > _REMEMBERED_FOLDERS:
            self._sources.clear()
        if sources is None:
            opaque = [index for index, layer in enumerate(self.layers) if layer.get(b"\0" + OPAQUE)]
            sources = self._sources[b""] = tuple(reversed(range(max(opaque, default=0), len(self.layers))))
        for folder in reversed(unknown):
            sources = self._sources[folder] = self._merge(key_of(folder), sources)[1]
        return sources

    def _writes_through_non_folders(self, listing: Listing) -> bool:
        """Whether a folder that the layer uses without naming it is a symlink or a file down here."""
        if not (listing.contents.has_implicit_folders and self.layers):
            return False
        below = (self.locate(member.key) for member in listing.members() if member.type == IMPLICIT_FOLDER)
        return any(found and found.member.type not in FOLDER_TYPES for found in below)

    def _spend(self, weight: int) -> None:
        self._replayed_weight += weight
        if self._replayed_weight > MAX_REPLAYED_WEIGHT:
            raise LayerError(
                "it repeats paths or writes through links, and the image is over the limit of"
                f" {MAX_REPLAYED_WEIGHT >> 20} MiB for the entries of such layers"
            )

    def _replay(self, listing: Listing) -> None:
        self._spend(listing.contents.weight)
        layer = ReplayedLayer()
        self.layers.append(layer)
        self._sources.clear()
        for member in sorted(listing.members(), key=attrgetter("offset")):
            if member.type == IMPLICIT_FOLDER:
                continue
            key = self._real_key(member.key)
            self._spend(len(key) - len(member.key))
            if key.partition(b"\0")[2].startswith(WHITEOUT):
                self._hide(layer, key)
            else:
                member = self._link_target(member) if member.type == HARD_LINK else member
                self._write(layer, replace(member, key=key))

    def _real_key(self, key: bytes) -> bytes:
        folder, _, name = key.partition(b"\0")
        if self._sources_of(folder):
            return key
        real = encode_name(real_path(cast(Files, self), decode_name(folder))).rstrip(b"/")
        if len(real) > MAX_PATH_BYTES:
            raise LayerError(f"its symlinks lead to a path over the limit of {MAX_PATH_BYTES} bytes")
        return real + b"\0" + name

    def _link_target(self, link: Member) -> Member:
        target = self.locate(self._real_key(link.link))
        if target is None or target.member.type in FOLDER_TYPES:
            raise LayerError(f"the hard link {link.path!r} leads to no file")
        if target.member.content_layer is not None:
            return target.member
        return replace(target.member, content_layer=target.layer)

    def _hide(self, layer: ReplayedLayer, key: bytes) -> None:
        """A whiteout hides only what lower layers gave: what this layer wrote there stays."""
        folder, _, name = key.partition(b"\0")
        if not self._sources_of(folder):
            return
        if name == OPAQUE:
            hidden = [member.key for member in layer.children(folder)]
        else:
            hidden = [folder + b"\0" + name[len(WHITEOUT) :]]
        for hidden_key in hidden:
            layer.remove(hidden_key, only_type=IMPLICIT_FOLDER)  # those only lead to other whiteouts
        layer.put(Member(key, OTHER))
        while folder and not layer.get(key_of(folder)):
            layer.put(Member(key_of(folder), IMPLICIT_FOLDER))
            folder = folder.rpartition(b"/")[0]
        self._sources.clear()

    def _write(self, layer: ReplayedLayer, member: Member) -> None:
        missing = [member]
        folder = member.key.partition(b"\0")[0]
        while folder and not ((own := layer.get(key_of(folder))) and own.type == FOLDER):
            shown = self.locate(key_of(folder))
            is_folder = shown is not None and shown.member.type in FOLDER_TYPES
            parent = shown.member if shown and is_folder else Member(key_of(folder), FOLDER)
            missing.append(replace(parent, type=FOLDER))
            self._spend(weight_of(parent))
            folder = folder.rpartition(b"/")[0]
        for new in reversed(missing):
            folder, _, name = new.key.partition(b"\0")
            if new.type != FOLDER and self._merge(new.key, self._sources_of(folder))[1]:
                # Should the layer make this a folder once more, the old children must stay gone.
                layer.remove(new.key)
                layer.put(Member(folder + b"\0" + WHITEOUT + name, OTHER))
                self._sources.clear()
            layer.put(new)
            self._sources.pop(folder + b"/" + name, None)
