"""Registries and their repositories. What the cache answers costs no request and no HTTP import."""

import re
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.image.cache import Cache
from imagepatch.image.manifests import INDEX_TYPES, MANIFEST_TYPES, image_manifest, parse_manifest
from imagepatch.image.model import MAX_MANIFEST_BYTES, Blobs, Descriptor, Image, chunks_of
from imagepatch.image.reference import DIGEST, TAG, Reference, is_host
from imagepatch.image.stores.registry.blobs import Download, Upload, open_upload
from imagepatch.image.stores.registry.retries import FEW, AttemptError, Patience, Retries, corrupt
from imagepatch.image.stores.source import HeldBlobs
from imagepatch.image.stores.writer import Content, Move
from imagepatch.support import MAX_FILE_BYTES, SILENT, Packed, Progress, in_parallel, sha256

if TYPE_CHECKING:
    from imagepatch.image.stores.registry.session import Session
    from imagepatch.image.stores.registry.transport import Transport

PARALLEL_BLOBS = 8
# Fewer streams each finish sooner, and GHCR ends an upload after ten minutes.
PARALLEL_STREAMS = 3

_REWRITTEN_HINT = "The registry, or something on the way, rewrites manifests. Do not deploy what it stored."
_FOREIGN = re.compile("foreign|nondistributable")


class Registries:
    """The connections, tokens and repositories of one run. For any thread. Close it when the run ends."""

    def __init__(
        self,
        insecure: Collection[str],
        cache: Cache,
        progress: Progress = SILENT,
        patience: Patience | None = None,
    ) -> None:
        self.cache = cache
        self.progress = progress
        self._insecure = frozenset(map(_insecure_host, insecure))
        self.patience = patience or Patience.from_environment()
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._transports: dict[str, Transport] = {}
        self._sessions: dict[Reference, Session] = {}
        self._repositories: dict[Reference, Repository] = {}

    def repository(self, reference: Reference) -> "Repository":
        reference = reference._replace(tag=None, digest=None)
        return self._repositories.setdefault(reference, Repository(reference, self))

    def session(self, reference: Reference) -> "Session":
        # HTTP and TLS take 70 ms to import, which a run that the cache answers is spared.
        from imagepatch.image.stores.registry.session import Session
        from imagepatch.image.stores.registry.transport import Transport

        with self._lock:
            if (host := reference.api_host) not in self._transports:
                self._transports[host] = Transport(host, self._insecure, self.patience, self._closed)
            if reference not in self._sessions:
                retries = partial(
                    Retries, patience=self.patience, progress=self.progress, closed=self._closed
                )
                self._sessions[reference] = Session(reference, self._transports[host], retries)
            return self._sessions[reference]

    def close(self) -> None:
        """Every transfer under way, in any thread, ends at once with an error."""
        self._closed.set()
        for transport in list(self._transports.values()):
            transport.connections.close()


class Repository:
    """Provides `Store`."""

    def __init__(self, reference: Reference, registries: Registries) -> None:
        self.reference = reference
        self._registries = registries
        self._cache = registries.cache
        self._foreign_urls: dict[str, list[str]] = {}
        self._pushed: set[str] = set()

    @property
    def session(self) -> "Session":
        return self._registries.session(self.reference)

    def find_manifest(self, descriptor: Descriptor) -> bytes:
        return self.get_manifest(descriptor.digest)

    def get_manifest(self, tag_or_digest: str) -> bytes:
        """A manifest or an index. A tag is always asked of the registry."""
        raw = None if TAG.fullmatch(tag_or_digest) else self._cache.get_blob(self.valid(tag_or_digest))
        if raw is None:
            raw = self.fetch_manifest(tag_or_digest)
            self._cache.put_blob(raw)
        self._foreign_urls.update(_foreign_layers(raw))
        return raw

    def fetch_manifest(self, tag_or_digest: str, missing_is_empty: bool = False) -> bytes:
        """Past the cache. Checked against the digest asked for or, for a tag, the one that is stated."""
        is_digest = DIGEST.fullmatch(tag_or_digest)
        url, accept = f"manifests/{tag_or_digest}", {"Accept": ", ".join(INDEX_TYPES + MANIFEST_TYPES)}
        accept |= {} if is_digest else {"Cache-Control": "no-cache"}

        def attempt() -> bytes:
            expected = {200, 404} if missing_is_empty else {200}
            response = self.session.exchange("GET", url, expected, MAX_MANIFEST_BYTES, headers=accept)
            if response.status == 404:
                return b""
            check_size(response.content)
            if "distribution.manifest.v1" in response.headers.get("Content-Type", ""):
                raise AttemptError(
                    "it is in Docker's obsolete schema 1", "Convert it with `skopeo copy --format v2s2`."
                )
            promised = tag_or_digest if is_digest else _stated_digest(response.headers)
            if promised not in (None, sha256(response.content)) or not response.content:
                raise corrupt(f"the manifest from {response.origin.host} does not match its digest")
            return response.content

        name = f"{self.reference.name}{'@' if is_digest else ':'}{tag_or_digest}"
        return self.session.retries(f"read {name}").run(attempt)

    def put_manifest(self, descriptor: Descriptor, raw: bytes, tag: str | None = None) -> None:
        """What it names must be in the repository already."""
        url, headers = f"manifests/{tag or descriptor.digest}", {"Content-Type": descriptor.media_type}

        def attempt() -> None:
            check_size(raw)
            response = self.session.exchange("PUT", url, {200, 201, 202}, headers=headers, body=raw)
            if (stated := _stated_digest(response.headers)) not in (None, descriptor.digest):
                raise AttemptError(
                    f"{response.origin.host} stored it as {stated}, not {descriptor.digest}",
                    _REWRITTEN_HINT,
                    FEW,
                )

        name = self.reference._replace(tag=tag, digest=None if tag else descriptor.digest)
        self.session.retries(f"push {name}").run(attempt)

    def serves(self, digest: str, tag: str | None = None) -> bool:
        """Whether the registry has that manifest now, under the tag if one is given. A replica may lag."""
        for pause in (0, 1, 2, 4):
            time.sleep(pause * self._registries.patience.first_pause)
            raw = self.fetch_manifest(tag or digest, missing_is_empty=True)
            if sha256(raw) == digest:
                return True
        try:
            if raw:
                parse_manifest(raw)
        except SurroundingsError:
            raise SurroundingsError(
                f"cannot read {self.reference.name}:{tag}: the answer is no manifest",
                "Check the registry, and any proxy in front of it.",
            ) from None
        return False

    def get_small_blob(self, descriptor: Descriptor) -> bytes:
        """A config or an attestation, checked against its digest."""
        doing = f"read blob {self.valid(descriptor.digest)[:19]} of {self.reference.name}"
        if descriptor.size > MAX_FILE_BYTES:
            raise SurroundingsError(
                f"cannot {doing}: it has {descriptor.size:,} bytes, over the limit of"
                f" {MAX_FILE_BYTES >> 20} MiB for a config or an attestation",
                "Check that the reference names an image.",
            )
        if (cached := self._cache.get_blob(descriptor.digest)) is not None:
            return cached

        def attempt() -> bytes:
            with self.open_blob(descriptor) as reader:
                content = b"".join(chunks_of(reader))
            if sha256(content) != descriptor.digest:
                raise corrupt("its bytes do not match its digest")
            self._cache.put_blob(content)
            return content

        return self.session.retries(doing).run(attempt)

    def open_blob(self, descriptor: Descriptor) -> closing[Download]:
        """The stream resumes by itself after a cut. The caller checks its digest."""
        urls = self._foreign_urls.get(self.valid(descriptor.digest), ())
        return closing(Download(self.session, descriptor, urls))

    def check_push_access(self) -> None:
        """Only opening an upload shows the right to push: a token server grants less than asked, silently."""
        location = open_upload(self.session)
        with suppress(SurroundingsError):  # Registries drop abandoned uploads by themselves, too.
            self.session.exchange("DELETE", location, {204})

    def push_image(self, image: Image, mount_from: Reference | None = None) -> None:
        """Its blobs, then its manifest by digest. No tag moves."""
        foreign = _foreign_layers(image.raw_manifest)
        blobs = [
            Descriptor.of("", image.raw_config),
            *(each for each in image.layers if each.digest not in foreign),
        ]
        self.push_blobs(blobs, HeldBlobs([Packed.of(image.raw_config)], image.blobs), mount_from)
        self.put_manifest(image.descriptor, image.raw_manifest)

    def push_blobs(
        self, blobs: Iterable[Descriptor], source: Blobs, mount_from: Reference | None = None
    ) -> None:
        due = {self.valid(blob.digest): blob for blob in blobs if blob.digest not in self._pushed}
        neighbour = None
        if (
            mount_from
            and mount_from.registry == self.reference.registry
            and mount_from.name != self.reference.name
        ):
            neighbour = mount_from.repository
        streams = threading.Semaphore(PARALLEL_STREAMS)
        upload = Upload(self.session, source, neighbour, self._registries.progress, streams)
        in_parallel(upload.run, sorted(due.values(), key=lambda blob: -blob.size), PARALLEL_BLOBS)
        self._pushed.update(due)

    def valid(self, digest: str) -> str:
        """A digest comes from a manifest, and goes into URLs and file names."""
        if not DIGEST.fullmatch(digest):
            raise SurroundingsError(
                f"an image for {self.reference.name} names content as {digest[:100]!r}",
                "Only sha256 digests are supported.",
            )
        return digest


@dataclass(frozen=True)
class RegistryWriter:
    registries: Registries
    names: Sequence[Reference]

    def check(self, layer_count: int) -> None:
        for repository in dict.fromkeys(map(self.registries.repository, self.names)):
            repository.check_push_access()

    def stage(self, content: Content, cleanup: ExitStack) -> Iterator[Move]:
        source = content.source
        filled: dict[str, Reference] = {}
        for repository in dict.fromkeys(map(self.registries.repository, self.names)):
            # Mounts work within one registry, and a repository just filled there has the new blobs as well.
            mount_from = filled.get(repository.reference.registry, source.mount_from)
            for image in content.images:
                for layer in source.in_reading_order(image.layers) if source.stream_order else ():
                    repository.push_blobs([layer], image.blobs, mount_from)
                repository.push_image(image, mount_from)
            for index in content.indexes:
                repository.put_manifest(*index)
            filled[repository.reference.registry] = repository.reference
        root, raw = content.root
        for name in self.names:
            repository = self.registries.repository(name)
            make = partial(repository.put_manifest, root, raw, name.tag)
            yield Move([str(name)], make, partial(repository.serves, root.digest, name.tag), root.digest)


def check_size(raw: bytes) -> None:
    if len(raw) > MAX_MANIFEST_BYTES:
        raise AttemptError(
            f"it is over the limit of {MAX_MANIFEST_BYTES >> 20} MiB for a manifest or an index",
            "Registries need not accept more. Check that the reference names an image.",
        )


def _stated_digest(headers: Mapping[str, str]) -> str | None:
    stated = headers.get("Docker-Content-Digest", "").strip()
    return stated if DIGEST.fullmatch(stated) else None


def _foreign_layers(raw_manifest: bytes) -> dict[str, list[str]]:
    """The URLs of layers that their owner serves, and that may not be pushed on."""
    with suppress(SurroundingsError):  # An index has none, and what is corrupt is refused by its reader.
        layers = image_manifest(raw_manifest).layers or ()
        return {each.digest: each.urls for each in layers if each.urls and _FOREIGN.search(each.media_type)}
    return {}


def _insecure_host(text: str) -> str:
    host = text.lower().removeprefix("http://").removeprefix("https://").rstrip("/")
    if not is_host(host):
        raise UsageError(
            f"--insecure-registry takes HOST or HOST:PORT, not {text.rpartition('@')[2]!r}",
            "Write it as in the image's name, such as registry.internal:5000.",
        )
    return host
