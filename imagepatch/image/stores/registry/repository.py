"""Registries and their repositories. What the cache answers costs no request and no HTTP import."""

import io
import json
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Self

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.image.cache import Cache
from imagepatch.image.model import OCI_MANIFEST, Blobs, Descriptor, Image, Reader
from imagepatch.image.reference import DIGEST, TAG, Reference, is_host
from imagepatch.image.stores.registry.retries import Patience, Retries, corrupt
from imagepatch.support import MAX_FILE_BYTES, SILENT, Progress, sha256

if TYPE_CHECKING:
    from imagepatch.image.stores.registry.connections import Connections
    from imagepatch.image.stores.registry.session import Session
    from imagepatch.image.stores.registry.transport import Transport

EMPTY_CONFIG = b"{}"
EMPTY_CONFIG_TYPE = "application/vnd.oci.empty.v1+json"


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
        self._patience = patience or Patience.from_environment()
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._connections: Connections | None = None
        self._transports: dict[str, Transport] = {}
        self._sessions: dict[Reference, Session] = {}
        self._repositories: dict[Reference, Repository] = {}

    def repository(self, reference: Reference) -> "Repository":
        reference = reference._replace(tag=None, digest=None)
        return self._repositories.setdefault(reference, Repository(reference, self))

    def session(self, reference: Reference) -> "Session":
        from imagepatch.image.stores.registry.connections import Connections
        from imagepatch.image.stores.registry.session import Session
        from imagepatch.image.stores.registry.transport import Transport

        with self._lock:
            if reference not in self._sessions:
                self._connections = self._connections or Connections(
                    self._insecure, self._patience, self._closed
                )
                host = reference.api_host
                transport = self._transports.setdefault(host, Transport(host, self._connections))
                self._sessions[reference] = Session(reference, transport, self._retries)
            return self._sessions[reference]

    def _retries(self, doing: str) -> Retries:
        return Retries(doing, self._patience, self.progress, self._closed)

    def close(self) -> None:
        """Every transfer under way, in any thread, ends at once with an error."""
        self._closed.set()
        if self._connections:
            self._connections.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Repository:
    """Provides Blobs."""

    def __init__(self, reference: Reference, registries: Registries) -> None:
        self.reference = reference
        self._registries = registries
        self._cache = registries.cache
        self._foreign_urls: dict[str, list[str]] = {}
        self._pushed: set[str] = set()

    @property
    def _session(self) -> "Session":
        return self._registries.session(self.reference)

    def get_manifest(self, tag_or_digest: str) -> bytes:
        """A manifest or an index. A tag is always asked of the registry."""
        raw = None if TAG.fullmatch(tag_or_digest) else self._cache.get_blob(self._valid(tag_or_digest))
        if raw is None:
            from imagepatch.image.stores.registry.manifests import fetch_manifest

            raw = fetch_manifest(self._session, tag_or_digest)
            self._cache.put_blob(raw)
        self._foreign_urls.update(_foreign_layers(raw))
        return raw

    def get_small_blob(self, descriptor: Descriptor) -> bytes:
        """A config or an attestation, checked against its digest."""
        doing = f"read blob {self._valid(descriptor.digest)[:19]} of {self.reference.name}"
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
                content = b"".join(iter(lambda: reader.read(descriptor.size), b""))
            if sha256(content) != descriptor.digest:
                raise corrupt("its bytes do not match its digest")
            return content

        content = self._session.retries(doing).run(attempt)
        self._cache.put_blob(content)
        return content

    @contextmanager
    def open_blob(self, descriptor: Descriptor) -> Iterator[Reader]:
        """The stream resumes by itself after a cut. The caller checks its digest."""
        from imagepatch.image.stores.registry.downloads import Download

        urls = self._foreign_urls.get(self._valid(descriptor.digest), ())
        with closing(Download(self._session, descriptor, urls)) as download:
            yield download

    def check_push_access(self) -> None:
        from imagepatch.image.stores.registry.uploads import check_push_access

        check_push_access(self._session)

    def push_image(self, image: Image, mount_from: Reference | None = None) -> None:
        """Its blobs, then its manifest by digest. No tag moves."""
        foreign = _foreign_layers(image.raw_manifest)
        config = Descriptor.of(image.manifest["config"].get("mediaType", ""), image.raw_config)
        blobs = [config, *(layer for layer in image.layers if layer.digest not in foreign)]
        self._push_blobs(blobs, _HeldBlobs([image.raw_config], image.blobs), mount_from)
        self.put_manifest(image.descriptor, image.raw_manifest)

    def push_blob(self, descriptor: Descriptor, blobs: Blobs, mount_from: Reference | None = None) -> None:
        """One blob ahead of `push_image`, for a source that must be read in its own order."""
        self._push_blobs([descriptor], blobs, mount_from)

    def put_manifest(self, descriptor: Descriptor, raw: bytes, tag: str | None = None) -> None:
        """What it names must be in the repository already."""
        from imagepatch.image.stores.registry.manifests import store_manifest

        store_manifest(self._session, descriptor, raw, tag)

    def referrers(self, digest: str, artifact_type: str) -> list[Descriptor]:
        """The manifests of that type which the registry lists for a subject, in its order. Never cached."""
        from imagepatch.image.stores.registry.referrers import list_referrers

        return list_referrers(self._session, self._valid(digest), artifact_type)

    def attach(
        self,
        subject: Descriptor,
        artifact_type: str,
        payload_media_type: str,
        payload: bytes,
        annotations: Mapping[str, str] | None = None,
    ) -> str:
        """Store the payload as the one layer of a referrer, and return that manifest's digest."""
        from imagepatch.image.stores.registry.manifests import store_manifest
        from imagepatch.image.stores.registry.referrers import add_to_fallback_index

        config = Descriptor.of(EMPTY_CONFIG_TYPE, EMPTY_CONFIG)
        layer = Descriptor.of(payload_media_type, payload)
        listed: dict[str, Any] = {"artifactType": artifact_type}
        if annotations:
            listed["annotations"] = dict(annotations)
        parts = {"config": config.to_json(), "layers": [layer.to_json()], "subject": subject.to_json()}
        raw = json.dumps({"schemaVersion": 2, "mediaType": OCI_MANIFEST, **parts, **listed}).encode()
        descriptor = Descriptor.of(OCI_MANIFEST, raw)

        self._push_blobs([config, layer], _HeldBlobs([EMPTY_CONFIG, payload], self), None)
        response = store_manifest(self._session, descriptor, raw, None)
        # With this header a registry says that it lists the referrer by itself.
        if response.headers.get("OCI-Subject") != subject.digest:
            add_to_fallback_index(self._session, subject.digest, descriptor.to_json() | listed)
        return descriptor.digest

    def _push_blobs(self, blobs: list[Descriptor], source: Blobs, mount_from: Reference | None) -> None:
        from imagepatch.image.stores.registry.uploads import Push

        due = {self._valid(blob.digest): blob for blob in blobs if blob.digest not in self._pushed}
        Push(self._session, source, mount_from, self._registries.progress).run(due.values())
        self._pushed.update(due)

    def _valid(self, digest: str) -> str:
        """A digest comes from a manifest, and goes into URLs and file names."""
        if not DIGEST.fullmatch(digest):
            raise SurroundingsError(
                f"an image for {self.reference.name} names content as {digest[:100]!r}",
                "Only sha256 digests are supported.",
            )
        return digest


class _HeldBlobs:
    """Blobs in memory, in front of a source for the rest."""

    def __init__(self, contents: list[bytes], rest: Blobs) -> None:
        self._contents = {sha256(content): content for content in contents}
        self._rest = rest

    def open_blob(self, descriptor: Descriptor) -> AbstractContextManager[Reader]:
        if descriptor.digest in self._contents:
            return nullcontext(io.BytesIO(self._contents[descriptor.digest]))
        return self._rest.open_blob(descriptor)


def _foreign_layers(raw_manifest: bytes) -> dict[str, list[str]]:
    """The URLs of layers that their owner serves, and that may not be pushed on."""
    try:
        return {
            layer["digest"]: [str(url) for url in layer["urls"]]
            for layer in json.loads(raw_manifest)["layers"]
            if layer.get("urls")
            and any(word in layer["mediaType"] for word in ("foreign", "nondistributable"))
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}  # An index, or something that the manifest's parser will refuse.


def _insecure_host(text: str) -> str:
    host = text.lower().removeprefix("http://").removeprefix("https://").rstrip("/")
    if not is_host(host):
        raise UsageError(
            f"--insecure-registry takes HOST or HOST:PORT, not {text.rpartition('@')[2]!r}",
            "Write it as in the image's name, such as registry.internal:5000.",
        )
    return host
