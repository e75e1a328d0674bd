"""Publishing in two steps: all content goes to every destination, and only then does any name move."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from imagepatch.errors import ImagepatchError, Interrupted, SurroundingsError, UsageError
from imagepatch.image.location import InArchive, InLayout, parse_location
from imagepatch.image.manifests import (
    MAX_INDEX_DEPTH,
    MAX_INDEX_ENTRIES,
    is_index,
    make_index,
    parse_manifest,
)
from imagepatch.image.model import DOCKER_INDEX, DOCKER_MANIFEST, OCI_INDEX, Descriptor, Image
from imagepatch.image.reference import Reference, parse_reference
from imagepatch.image.stores.all_stores import Stores, moved_so_far
from imagepatch.image.stores.source import MAX_CLASSIC_LAYERS, Source, Store, verified_chunks
from imagepatch.support import disk_errors, staged_file, staging_folder


@dataclass(frozen=True)
class Destinations:
    tags: Sequence[str]
    push: bool
    load: bool
    output: str | None
    default_name: str

    @property
    def to_engine(self) -> bool:
        return self.load or not (self.push or self.output)

    @property
    def takes_index(self) -> bool:
        return self.push or isinstance(self.files, InLayout)

    @property
    def names(self) -> list[Reference]:
        references = map(parse_reference, self.tags)
        return list(dict.fromkeys(each._replace(tag=each.tag or "latest") for each in references))

    @property
    def files(self) -> InLayout | InArchive | None:
        if self.output is None:
            return None
        if not self.output.startswith(("oci:", "docker-archive:")):
            raise UsageError(
                f"--output {self.output} names no format", "Write oci:DIR[:TAG] or docker-archive:FILE."
            )
        place = parse_location(self.output)
        assert isinstance(place, InLayout | InArchive)
        return place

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


class Published(NamedTuple):
    references: list[str]
    digest: str | None
    id: str | None
    descriptor: Descriptor


@dataclass
class _Content:
    """What one name stands for. Each index comes after everything that it lists."""

    images: list[Image] = field(default_factory=list)
    indexes: list[tuple[Descriptor, bytes]] = field(default_factory=list)

    @property
    def root(self) -> tuple[Descriptor, bytes]:
        return self.indexes[-1] if self.indexes else (self.images[0].descriptor, self.images[0].raw_manifest)

    def add_tree(self, raw: bytes, store: Store, depth: int = 0) -> bool:
        """Everything under a manifest or an index, attestations too. False if the store left any out."""
        document = parse_manifest(raw)
        if depth > MAX_INDEX_DEPTH or len(self.images) + len(self.indexes) > MAX_INDEX_ENTRIES:
            raise SurroundingsError("The image's index is too large or too deep to copy")
        if not is_index(raw):
            self.images.append(Image(raw, store.get_config(Descriptor.from_json(document["config"])), store))
            return True
        for entry in document["manifests"]:
            child = store.find_manifest(Descriptor.from_json(entry))
            if child is None or not self.add_tree(child, store, depth + 1):
                return False
        self.indexes.append((Descriptor.of(document.get("mediaType", OCI_INDEX), raw), raw))
        return True


class _Move(NamedTuple):
    """The last, small step that makes names point at content which is in place."""

    names: list[str]
    make: Callable[[], object]


def preflight(stores: Stores, destinations: Destinations, source: Source, adds_layer: bool = True) -> None:
    """Fail now on what would fail after the long work. Without `adds_layer` the very digest must be kept."""
    if not adds_layer and source.index and not _Content().add_tree(source.index, source.store):
        raise SurroundingsError(
            f"{source.reference} lacks parts of its index, so it cannot be published under its digest",
            "Read it from its registry, or from a copy made with `skopeo copy --all`.",
        )
    if source.not_portable and (destinations.push or destinations.output):
        raise source.not_portable
    count = max(len(image.layers) for image in source.images) + adds_layer
    if destinations.to_engine:
        from imagepatch.image.stores.engine import check_layer_count

        check_layer_count(stores.engine(), count)
    elif count > MAX_CLASSIC_LAYERS:
        stores.progress.note(
            f"Docker's classic store cannot pull an image of over {MAX_CLASSIC_LAYERS} layers"
        )
    if files := destinations.files:
        _check_output(files)
    if destinations.push:
        for repository in dict.fromkeys(map(stores.registries.repository, destinations.names)):
            repository.check_push_access()


def _check_output(files: InLayout | InArchive) -> None:
    path = Path(os.path.realpath(files.path))
    with disk_errors(files.path):
        if isinstance(files, InLayout):
            from imagepatch.image.stores.oci_layout import check_layout_output

            check_layout_output(path)
        elif path.is_dir():
            raise UsageError(f"{files.path} is a folder", "Name a file, or write a layout with oci:DIR.")
        elif files.path.exists() and not files.path.is_file():
            return
        with staging_folder(path if path.is_dir() else next(p for p in path.parents if p.exists())):
            pass


def publish(
    stores: Stores,
    source: Source,
    images: Sequence[Image],
    destinations: Destinations,
    attach: Callable[[Sequence[Reference], Descriptor], None] | None = None,
) -> Published:
    """`attach` adds content that refers to what was pushed, before any name moves."""
    files = destinations.files
    if source.not_portable and (destinations.push or files):
        raise source.not_portable
    content = _content(stores, source, images) if destinations.takes_index else _Content(list(images))
    descriptor = content.root[0]
    digest: str | None = descriptor.digest
    image_id = images[0].config_digest if len(images) == 1 else None
    moves: list[_Move] = []
    with ExitStack() as staged:
        if destinations.push:
            moves += _upload(stores, source, content, destinations.names)
        if isinstance(files, InLayout):
            moves.append(_stage_layout(stores, source, content, files, destinations, staged))
        elif files:
            moves.append(_stage_archive(stores, source, images[0], files, destinations, staged))
        if destinations.to_engine:
            from imagepatch.image.stores.engine import add_tag

            engine = stores.engine()
            image_id = staged.enter_context(stores.loaded(source, images[0])).id
            for name in destinations.names_for(images[0]):
                moves.append(_Move([str(name)], partial(add_tag, engine, image_id, name)))
            if not (destinations.push or files):
                digest = engine.digest_of(image_id, descriptor.digest)
        if attach:
            attach(destinations.names, descriptor)
        stores.moved = _make_moves(moves)
    return Published(stores.moved, digest, image_id, descriptor)


def _content(stores: Stores, source: Source, images: Sequence[Image]) -> _Content:
    is_unchanged = [image.digest for image in images] == [base.digest for base in source.images]
    if is_unchanged and source.index:
        whole = _Content()
        if whole.add_tree(source.index, source.store):
            return whole
        stores.progress.note("This copy lacks parts of its index, so what is published has another digest")
    wants_index = source.platform == "all" and not (is_unchanged and not source.index)
    return _Content(list(images), [make_index(images)] if wants_index else [])


def _make_moves(moves: Sequence[_Move]) -> list[str]:
    moved: dict[str, None] = {}
    under_way = moves[0].names
    try:
        for move in moves:
            under_way = move.names
            move.make()
            moved.update(dict.fromkeys(move.names))
    except ImagepatchError as error:
        raise SurroundingsError(f"{error.message}\n{moved_so_far(moved)}", error.hint) from error
    except Interrupted as interrupt:
        interrupt.message += f" while {', '.join(under_way)} was being moved\n{moved_so_far(moved)}"
        raise
    return list(moved)


def _upload(stores: Stores, source: Source, content: _Content, names: Sequence[Reference]) -> Iterator[_Move]:
    filled: dict[str, Reference] = {}
    for name in {name.full_name: name for name in names}.values():
        repository = stores.registries.repository(name)
        # Mounts work within one registry, and a repository just filled there has the new blobs as well.
        mount_from = filled.get(name.registry, source.mount_from)
        for image in content.images:
            for layer in source.in_reading_order(image.layers) if source.stream_order else ():
                repository.push_blob(layer, image.blobs, mount_from)
            repository.push_image(image, mount_from)
        for index in content.indexes:
            repository.put_manifest(*index)
        filled[name.registry] = name
    for name in names:
        yield _Move(
            [str(name)], partial(stores.registries.repository(name).put_manifest, *content.root, name.tag)
        )


def _stage_layout(
    stores: Stores,
    source: Source,
    content: _Content,
    place: InLayout,
    destinations: Destinations,
    staged: ExitStack,
) -> _Move:
    from imagepatch.image.stores.oci_layout import staged_layout

    layout = staged.enter_context(staged_layout(place.path))
    for image in content.images:
        layers = [layer for layer in source.in_reading_order(image.layers) if layout.lacks(layer)]
        with stores.progress.task(f"writing {place.path}", sum(layer.size for layer in layers)) as task:
            for layer in layers:
                layout.add(layer, verified_chunks(image.blobs, layer, task))
        layout.add(Descriptor.from_json(image.manifest["config"]), [image.raw_config])
        layout.add(image.descriptor, [image.raw_manifest])
    for descriptor, raw in content.indexes:
        layout.add(descriptor, [raw])
    root = content.root[0]
    if root.media_type in (DOCKER_MANIFEST, DOCKER_INDEX):
        stores.progress.note(
            "The layout keeps the base's Docker media types, which umoci and skopeo may refuse"
        )
    tags = (
        [place.tag]
        if place.tag
        else list(dict.fromkeys(str(n.tag) for n in destinations.names)) or ["latest"]
    )
    return _Move([str(place._replace(tag=tag)) for tag in tags], partial(layout.commit, root, tags))


def _stage_archive(
    stores: Stores,
    source: Source,
    image: Image,
    place: InArchive,
    destinations: Destinations,
    staged: ExitStack,
) -> _Move:
    from imagepatch.image.stores.docker_archive import Packed, archive_chunks

    names = destinations.names_for(image)
    if place.name:
        name = parse_reference(place.name)
        names = [name._replace(tag=name.tag or "latest")]
    layers = source.in_reading_order(image.layers)
    writing = staged.enter_context(ExitStack())
    file = writing.enter_context(staged_file(place.path))
    with stores.progress.task(f"writing {place.path}", sum(layer.size for layer in layers)) as task:
        packed = (Packed(each.digest, each.size, verified_chunks(image.blobs, each, task)) for each in layers)
        file.writelines(archive_chunks(image, names, packed))
    file.flush()
    if Path(file.name).is_file():
        os.fsync(file.fileno())  # A full disk must show before any tag moves.
    return _Move([str(place)], writing.close)
