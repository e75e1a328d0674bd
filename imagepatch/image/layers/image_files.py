"""An image's files, read without unpacking it."""

import builtins
import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from imagepatch.image.cache import Cache
from imagepatch.image.layers.layer_cache import LayerCache
from imagepatch.image.layers.listing import Budget
from imagepatch.image.layers.member import (
    FILE,
    IMPLICIT_FOLDER,
    OPAQUE,
    WHITEOUT,
    Member,
    encode_name,
    key_of,
)
from imagepatch.image.layers.merge import LayerMember, LayerStack
from imagepatch.image.layers.scan import Stream, large_digests, layer_errors, reread
from imagepatch.image.manifests import encode_json
from imagepatch.image.model import Image
from imagepatch.support import MAX_FILE_BYTES, Entry, Kind, Progress, sha256, too_large

_NEIGHBOURS_BYTES = 32 << 20


class LayerEntries(NamedTuple):
    """What one layer itself does, by real path."""

    entries: dict[str, Entry]
    whiteouts: list[str]
    opaque_folders: list[str]


class ImageFiles:
    """Provides `Files`. Making one reads every layer that the cache has no listing for.

    `read_file` is for an engine that holds the image: it reads one file cheaply, or returns None.
    """

    def __init__(
        self,
        image: Image,
        cache: Cache,
        progress: Progress,
        read_file: Callable[[str], bytes | None] | None = None,
        is_remote: bool = False,
    ) -> None:
        self.image = image
        self.cache = cache
        self._progress = progress
        self._rescanned: set[int] = set()
        self._reread: set[int] = set()
        self._read_file = read_file
        self._is_remote = is_remote
        self._layers = LayerCache(cache, progress)
        listings = self._layers.listings(image, engine_verified=read_file is not None, is_remote=is_remote)
        self._stack = LayerStack()
        self._stat = functools.lru_cache(maxsize=4096)(self._stack.stat)
        self.find = functools.lru_cache(maxsize=256)(self._find)
        for descriptor, listing in zip(image.layers, listings, strict=True):
            with layer_errors(descriptor.digest):
                self._stack.push(listing)

    def stat(self, path: str) -> Entry | None:
        return self._stat(path)

    def list(self, path: str) -> list[str]:
        return self._stack.names(path)

    def read(self, path: str) -> bytes:
        layer, member = self._visible(path)
        if member.type != FILE:
            raise FileNotFoundError(path)
        if member.size > MAX_FILE_BYTES:
            raise too_large(path, member.size)
        if not member.size:
            return b""
        content = None if member.head else self._layers.texts.get(member.sha256)
        if content := content or self.cache.get_blob(member.digest):
            return content
        # A container shows its own /etc/hosts and the like, so the engine's answer may be another file.
        if self._read_file and (content := self._read_file(path)) and sha256(content) == member.digest:
            self.cache.put_blob(content)
            return content
        index = layer if member.content_layer is None else member.content_layer
        return self._restored(index, member) or self._read_again(index, member)

    def digest(self, path: str) -> str | None:
        """From the listing. The first large file of a layer costs a pass over it, which is then cached."""
        layer, member = self._stack.locate(key_of(encode_name(path))) or (0, None)
        if member is None or member.type != FILE:
            return None
        if member.size <= MAX_FILE_BYTES:
            return member.digest if member.size else sha256(b"")
        index = layer if member.content_layer is None else member.content_layer
        diff_id = self.image.diff_ids[index]
        if stored := self._layers.large(diff_id):
            return stored[member.offset]
        with self._stream(index, f"hashing the large files of layer {index + 1}") as stream:
            digests = stream.read_with(functools.partial(large_digests, diff_id=diff_id))
        self._layers.store_large(diff_id, digests)
        return digests[member.offset]

    def _find(self, name: str) -> builtins.list[str]:
        """Every visible path with this last name, sorted."""
        ending = b"\0" + encode_name(name)
        members = (member for layer in self._stack.layers for member in layer.members(ending))
        return sorted({m.path for m in members if m.key.endswith(ending) and self._stack.locate(m.key)})

    def read_if_small(self, path: str) -> bytes | None:
        entry = self.stat(path)
        return self.read(path) if entry and entry.kind is Kind.FILE and entry.size <= MAX_FILE_BYTES else None

    def first_layers(self, count: int) -> "ImageFiles":
        image = self.image
        if count == len(image.layers):
            return self
        manifest = image.manifest | {"layers": image.manifest["layers"][:count]}
        config = image.config | {"rootfs": {"type": "layers", "diff_ids": image.diff_ids[:count]}}
        part = Image(encode_json(manifest), encode_json(config), image.blobs)
        # The whole image's listings were verified already, which is what `read_file` tells the view.
        return ImageFiles(part, self.cache, self._progress, self.read_if_small)

    def layer_of(self, path: str) -> int:
        """The index of the layer that puts a visible path there."""
        return self._visible(path).layer

    def layer_entries(self, index: int) -> LayerEntries:
        """This holds the whole layer's entries in memory, so it is meant for small ones."""
        own = LayerEntries({}, [], [])
        for member in self._stack.layers[index].members():
            folder, _, name = member.path.rpartition("/")
            if name == OPAQUE.decode():
                own.opaque_folders.append(folder or "/")
            elif name.startswith(WHITEOUT.decode()):
                own.whiteouts.append(f"{folder}/{name[len(WHITEOUT) :]}")
            elif member.type != IMPLICIT_FOLDER:
                own.entries[member.path] = self._stack.followed(LayerMember(index, member)).entry()
        return own

    def _visible(self, path: str) -> LayerMember:
        found = self._stack.locate(key_of(encode_name(path)))
        if found is None:
            raise FileNotFoundError(path)
        return found

    def _restored(self, index: int, needed: Member) -> bytes | None:
        """A text file's pack was pruned or damaged. One more scan brings back all that its layer lost."""
        if needed.head or index in self._rescanned:
            return None
        self._rescanned.add(index)
        with self._stream(index, f"reading layer {index + 1} again") as stream:
            self._layers.add(stream, self.image.layers[index], self.image.diff_ids[index], Budget())
        return self._layers.texts.get(needed.sha256)

    def _read_again(self, index: int, needed: Member) -> bytes:
        """Stream one layer up to a file. From the second time on, the files beside it are taken too."""
        members = {each.offset: each for each in self._neighbours(index, needed) if index in self._reread}
        members[needed.offset] = needed
        self._reread.add(index)

        def read(stream: Stream) -> bytes:
            result = b""
            for member, content in reread(stream, map(members.__getitem__, sorted(members))):
                self.cache.put_blob(content)
                if member is needed:
                    result = content
            return result

        with self._stream(index, f"reading {needed.path} from layer {index + 1}") as stream:
            return stream.read_with(read)

    def _neighbours(self, index: int, needed: Member) -> Iterator[Member]:
        for member in self._stack.layers[index].children(needed.key.partition(b"\0")[0]):
            is_near = abs(member.offset - needed.offset) < _NEIGHBOURS_BYTES
            if member.head and is_near and member.content_layer in (None, index):
                yield member

    @contextmanager
    def _stream(self, index: int, title: str) -> Iterator[Stream]:
        blob = self.image.layers[index]
        with self._progress.task(title, blob.size) as task, layer_errors(blob.digest):
            open_blob = functools.partial(self.image.blobs.open_blob, blob)
            yield Stream(open_blob, blob.size, task, threading.Event(), self._is_remote)
        self.cache.settle(self._progress)
