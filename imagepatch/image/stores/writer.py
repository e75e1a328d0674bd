"""The verbs by which every kind of store takes images: `check`, `stage`, and then the moves of its names."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from imagepatch.errors import SurroundingsError
from imagepatch.image.manifests import Index, Manifest, parse_manifest
from imagepatch.image.model import Descriptor, Image
from imagepatch.image.platforms import MAX_INDEX_DEPTH, MAX_INDEX_ENTRIES
from imagepatch.image.reference import Reference
from imagepatch.image.stores.source import Source

MAX_CLASSIC_LAYERS = 125

NamesFor = Callable[[Image], list[Reference]]


@dataclass
class Content:
    """What one name stands for. Each index comes after everything that it lists."""

    source: Source
    chosen: Image
    """What goes to a store that takes no index."""
    images: list[Image] = field(default_factory=list)
    indexes: list[tuple[Descriptor, bytes]] = field(default_factory=list)

    @property
    def root(self) -> tuple[Descriptor, bytes]:
        return self.indexes[-1] if self.indexes else (self.images[0].descriptor, self.images[0].raw_manifest)

    def add_tree(self, document: Manifest | Index, depth: int = 0) -> bool:
        """Everything under a manifest or an index, attestations too. False if the store left any out."""
        store = self.source.store
        if depth > MAX_INDEX_DEPTH or len(self.images) + len(self.indexes) > MAX_INDEX_ENTRIES:
            raise SurroundingsError("The image's index is too large or too deep to copy")
        if isinstance(document, Manifest):
            self.images.append(Image(document.raw, store.get_small_blob(document.config.descriptor), store))
            return True
        for entry in document.manifests or ():
            child = store.find_manifest(entry.descriptor)
            if child is None or not self.add_tree(parse_manifest(child), depth + 1):
                return False
        self.indexes.append((Descriptor.of(document.media_type, document.raw), document.raw))
        return True


def is_complete(source: Source) -> bool:
    """Whether its store has all that its index lists, so that it can be copied under its digest."""
    return source.index is None or Content(source, source.images[0]).add_tree(source.index)


class Move(NamedTuple):
    """The last, small step that makes names point at content which is in place."""

    names: list[str]
    make: Callable[[], object]
    is_made: Callable[[], bool]
    """Asks the store what the names stand for now."""
    digest: str | None
    """What the store keeps the content under. Some engines keep no manifest."""
    engine_id: str | None = None


class Writer(Protocol):
    def check(self, layer_count: int) -> None:
        """Fail now on what would fail after the long work."""

    def stage(self, content: Content, cleanup: ExitStack) -> Iterable[Move]:
        """Put the content in place under no name. `cleanup` closes after the moves, made or not."""
