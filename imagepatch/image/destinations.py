"""Publishing in two steps: all content goes to every destination, and only then does any name move."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from imagepatch.errors import ImagepatchError, SurroundingsError, UsageError
from imagepatch.formats import ImageReport
from imagepatch.image.location import InArchive, InLayout, parse_location
from imagepatch.image.model import Descriptor, Image
from imagepatch.image.platforms import make_index
from imagepatch.image.reference import Reference, parse_reference
from imagepatch.image.stores.all_stores import Stores
from imagepatch.image.stores.docker_archive import ArchiveWriter
from imagepatch.image.stores.oci_layout import LayoutWriter
from imagepatch.image.stores.registry.repository import RegistryWriter
from imagepatch.image.stores.source import Source
from imagepatch.image.stores.writer import MAX_CLASSIC_LAYERS, Content, Move, Writer

GHCR_LAYER_BYTES = 10**10
MOVED = "Already moved to the new image"
NOT_MOVED = "Not moved to the new image"
UNREAD = "Could not be read back, so may have moved"


@dataclass(frozen=True)
class Destinations:
    tags: Sequence[str]
    push: bool
    load: bool = False
    output: str | None = None
    default_name: str = ""

    @property
    def to_engine(self) -> bool:
        return self.load or not (self.push or self.output)

    @property
    def takes_index(self) -> bool:
        return self.push or self.to_layout

    @property
    def to_layout(self) -> bool:
        return isinstance(self.files, InLayout)

    @property
    def names(self) -> list[Reference]:
        return list(dict.fromkeys(parse_reference(tag).tagged() for tag in self.tags))

    @property
    def repository(self) -> Reference | None:
        """The first that is pushed to."""
        return self.names[0] if self.push and self.tags else None

    @property
    def files(self) -> InLayout | InArchive | None:
        if self.output is None:
            return None
        if not self.output.startswith(("oci:", "docker-archive:")):
            raise UsageError(
                f"--output {self.output} names no format", "Write oci:DIR[:TAG] or docker-archive:FILE."
            )
        location = parse_location(self.output)
        assert isinstance(location, InLayout | InArchive)
        return location

    def names_for(self, image: Image) -> list[Reference]:
        repository = "-".join(
            re.findall(r"[a-z0-9]+(?:(?:[._]|-+)[a-z0-9]+)*", self.default_name[:128].lower())
        )
        tag = image.config_digest.removeprefix("sha256:")[:12]
        return self.names or [Reference("localhost", repository or "patched", tag)]

    def check(self, platform: str) -> None:
        files = self.files
        in_archive = [parse_reference(files.name)] if isinstance(files, InArchive) and files.name else []
        for name in (*self.names, *in_archive):
            if name.digest:
                raise UsageError(f"{name} has a digest, which no tag can be given", "Write REPOSITORY:TAG.")
        if self.push and not self.tags:
            raise UsageError("--push needs a name to push to", "Add --tag REGISTRY/REPOSITORY:TAG.")
        if platform == "all" and (self.to_engine or isinstance(files, InArchive)):
            raise UsageError(
                "--platform all makes an index, which neither the engine nor a docker archive takes",
                "Publish it with --push or --output oci:DIR and without --load, or pick one platform.",
            )

    def writers(self, stores: Stores, source: Source) -> list[Writer]:
        """In the order in which their names move. The engine is last."""
        if source.not_portable and (self.push or self.output):
            raise source.not_portable
        writers: list[Writer] = [RegistryWriter(stores.registries, self.names)] if self.push else []
        if isinstance(files := self.files, InLayout):
            writers.append(LayoutWriter(files, self.names, stores.progress))
        elif files:
            writers.append(ArchiveWriter(files, self.names_for, stores.progress))
        if self.to_engine:
            writers.append(stores.engine_store.writer(self.names_for))
        return writers


def preflight(stores: Stores, destinations: Destinations, source: Source, adds_layer: bool = True) -> None:
    """Fail now on what would fail after the long work."""
    home = source.mount_from and source.mount_from.registry
    largest = max((layer.size for image in source.images for layer in image.layers), default=0)
    if (
        destinations.push
        and largest > GHCR_LAYER_BYTES
        and any(n.registry != home for n in destinations.names)
    ):
        stores.progress.note(
            f"warning: a layer of {largest / 1e9:.1f} GB must be uploaded, and GHCR takes none over 10 GB. "
            "In the base's own registry it needs no upload."
        )
    count = max(len(image.layers) for image in source.images) + adds_layer
    for writer in reversed(destinations.writers(stores, source)):  # Local ones answer sooner.
        writer.check(count)
    if count > MAX_CLASSIC_LAYERS and not destinations.to_engine:
        stores.progress.note(
            f"Docker's classic store cannot pull an image of over {MAX_CLASSIC_LAYERS} layers"
        )


def publish(
    stores: Stores,
    source: Source,
    images: Sequence[Image],
    destinations: Destinations,
    attach: Callable[[Sequence[Reference], Descriptor], None] | None = None,
    announce: Callable[[ImageReport], None] | None = None,
) -> ImageReport:
    """`attach` adds what refers to the pushed content, before any name moves.

    `announce` is called the moment that all have moved, since even the clean-up can be interrupted.
    """
    states: dict[str, str] = {}
    try:
        with ExitStack() as cleanup:
            writers = destinations.writers(stores, source)
            content = _content(stores, source, images, destinations.takes_index)
            moves = [move for writer in writers for move in writer.stage(content, cleanup)]
            names = list(dict.fromkeys(name for move in moves for name in move.names))
            image_id = moves[-1].engine_id or (images[0].config_digest if len(images) == 1 else None)
            pinned = [f"{name}@{moves[0].digest}" for name in destinations.names if destinations.push]
            published = ImageReport(names, moves[0].digest, image_id, pinned)
            if attach:
                attach(destinations.names, content.root[0])
            states = {_label(move): NOT_MOVED for move in moves}
            for move in moves:
                _make(move, states)
            if announce:
                announce(published)
    except BaseException as error:
        error.add_note(_account(states))
        raise
    return published


def push_untagged(stores: Stores, source: Source, image: Image, repository: Reference) -> None:
    """By digest alone: the moves that would give it a name are not made."""
    if source.not_portable:
        raise source.not_portable
    list(RegistryWriter(stores.registries, [repository]).stage(Content(source, image, [image]), ExitStack()))


def _content(stores: Stores, source: Source, images: Sequence[Image], takes_index: bool) -> Content:
    is_unchanged = [image.digest for image in images] == [base.digest for base in source.images]
    if takes_index and is_unchanged and source.index:
        if (whole := Content(source, images[0])).add_tree(source.index):
            return whole
        stores.progress.note("This copy lacks parts of its index, so what is published has another digest")
    wants_index = takes_index and source.platform == "all" and not (is_unchanged and not source.index)
    return Content(source, images[0], list(images), [make_index(images)] if wants_index else [])


def _make(move: Move, states: dict[str, str]) -> None:
    """Only reading back decides: an answer can be lost or a proxy's, and a tag that refuses may be right."""
    label, failure = _label(move), None
    states[label] = UNREAD
    try:
        move.make()
    except ImagepatchError as error:
        failure = error
    try:
        states[label] = MOVED if move.is_made() else NOT_MOVED
    except ImagepatchError as error:
        failure = failure or error
    if states[label] != MOVED:
        raise failure or SurroundingsError(
            f"{label} was accepted, but does not name the new image when it is read back",
            "A proxy may have answered in the store's place, or another writer came between. Run it again.",
        )


def _label(move: Move) -> str:
    return ", ".join(move.names) + (" in the engine" if move.engine_id else "")


def _account(states: dict[str, str]) -> str:
    groups = {
        state: [name for name in states if states[name] == state] for state in (MOVED, UNREAD, NOT_MOVED)
    }
    lines = [f"{state}: {', '.join(names)}" for state, names in groups.items() if names]
    return "\n".join(lines) or "No tag had moved."
