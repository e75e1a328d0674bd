"""An image's files, read without unpacking it."""

import builtins
import functools
import threading
from collections.abc import Callable, Collection
from typing import NamedTuple

from imagepatch.image.cache import Cache
from imagepatch.image.layers.layer_cache import LayerCache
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
from imagepatch.image.layers.scan import Keep, Selection, Stream, layer_errors, reread
from imagepatch.image.model import Image
from imagepatch.support import MAX_FILE_BYTES, Entry, Progress, sha256, too_large


class LayerEntries(NamedTuple):
    """What one layer itself does, by real path."""

    entries: dict[str, Entry]
    whiteouts: list[str]
    opaque_folders: list[str]


class ImageFiles:
    """Provides `Files`. Making one reads every layer that the cache has no listing for.

    `keep` and `wanted` (path suffixes) choose the files that such a pass leaves in the cache. `read_file`
    is for an engine that holds the image: it reads one file cheaply, or returns None.
    """

    def __init__(
        self,
        image: Image,
        cache: Cache,
        progress: Progress,
        keep: Keep,
        wanted: Collection[str] = (),
        read_file: Callable[[str], bytes | None] | None = None,
        is_remote: bool = False,
    ) -> None:
        self.image = image
        self._cache = cache
        self._progress = progress
        self._selection = Selection(keep, wanted)
        self._read_file = read_file
        self._is_remote = is_remote
        layers = LayerCache(cache, progress, self._selection)
        listings = layers.listings(image, engine_verified=read_file is not None, is_remote=is_remote)
        self._stack = LayerStack()
        self._stat = functools.lru_cache(maxsize=4096)(self._stack.stat)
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
        if content := self._cache.get_blob(member.digest):
            return content
        # A container shows its own /etc/hosts and the like, so the engine's answer may be another file.
        if self._read_file and (content := self._read_file(path)) and sha256(content) == member.digest:
            self._cache.put_blob(content)
            return content
        return self._read_again(layer if member.content_layer is None else member.content_layer, member)

    def find(self, name: str) -> builtins.list[str]:
        """Every visible path with this last name, sorted."""
        ending = b"\0" + encode_name(name)
        members = (member for layer in self._stack.layers for member in layer.members(ending))
        return sorted({m.path for m in members if m.key.endswith(ending) and self._stack.locate(m.key)})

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

    def _read_again(self, index: int, needed: Member) -> bytes:
        """Stream one layer up to a file, keeping what else is likely to be asked for."""
        descriptor = self.image.layers[index]

        def read(stream: Stream) -> bytes:
            result = b""
            for member, content in reread(stream, self._worth_reading_with(index, needed)):
                self._cache.put_blob(content)
                if member.offset == needed.offset:
                    result = content
            return result

        title = f"reading {needed.path} from layer {index + 1}"
        with self._progress.task(title, descriptor.size) as task, layer_errors(descriptor.digest):
            open_blob = functools.partial(self.image.blobs.open_blob, descriptor)
            stream = Stream(open_blob, descriptor.size, task, threading.Event(), self._is_remote)
            result = stream.read_with(read)
        self._cache.settle(self._progress)
        return result

    def _worth_reading_with(self, index: int, needed: Member) -> builtins.list[Member]:
        """The pass goes on to the layer's last wanted file, so that a recipe for many files costs one."""
        chosen = {needed.offset: needed}
        end = needed.offset
        for named in self._stack.layers[index].members():
            member = self._stack.followed(LayerMember(index, named))
            if member.sha256 and member.content_layer in (None, index):
                path = member.path
                is_wanted = path.endswith(self._selection.wanted) and self.stat(path) is not None
                is_chosen = is_wanted or self._selection.keep(path, member.entry())
                if is_chosen and not self._cache.has_blob(member.digest):
                    chosen[member.offset] = member
                    end = max(end, member.offset) if is_wanted else end
        return [chosen[offset] for offset in sorted(chosen) if offset <= end]
