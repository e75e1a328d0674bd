"""Getting blobs into a repository the cheapest way: it has them, it mounts them, or they are streamed in."""

import hashlib
import threading
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from urllib.parse import urlencode

from imagepatch.errors import SurroundingsError
from imagepatch.image.model import Blobs, Descriptor
from imagepatch.image.reference import Reference
from imagepatch.image.stores.registry.connections import Response
from imagepatch.image.stores.registry.retries import FEW, ONCE, AttemptError, corrupt
from imagepatch.image.stores.registry.session import Session
from imagepatch.image.stores.registry.transport import Request
from imagepatch.support import Progress, Task

PARALLEL_BLOBS = 8
# Fewer streams each finish sooner, and GHCR ends an upload after ten minutes.
PARALLEL_STREAMS = 3
CHUNK_BYTES = 1 << 20
# A registry may hash and copy the whole blob before it answers.
SLOWEST_COMMIT_BYTES_PER_SECOND = 10 << 20
LARGE_BLOB_BYTES = 1 << 30
LARGE_BLOB_HINT = "Registries limit a layer's size and upload time: GHCR to 10 GB and 10 minutes."


def check_push_access(session: Session) -> None:
    """Only opening an upload shows the right to push: a token server grants less than asked, silently."""
    retries = session.retries(f"push to {session.reference.name}")
    _cancel(session, retries.run(lambda: _start(session)))


def _start(session: Session) -> str:
    return _location(session, session.exchange(Request("POST", "blobs/uploads/"), session.push, {202}))


def _location(session: Session, response: Response) -> str:
    return session.transport.resolve(response, response.headers.get("Location", ""))


def _cancel(session: Session, location: str) -> None:
    with suppress(SurroundingsError):  # Registries drop abandoned uploads by themselves, too.
        session.exchange(Request("DELETE", location), session.push, {204})


class Push:
    """One batch of blobs on its way into a repository."""

    def __init__(self, session: Session, source: Blobs, mount_from: Reference | None, progress: Progress):
        self._session = session
        self._source = source
        self._progress = progress
        self._stopped = threading.Event()
        self._streams = threading.Semaphore(PARALLEL_STREAMS)
        target = session.reference
        self._mount_from: str | None = None
        if mount_from and mount_from.registry == target.registry and mount_from.name != target.name:
            self._mount_from = mount_from.repository

    def run(self, blobs: Iterable[Descriptor]) -> None:
        pool = ThreadPoolExecutor(PARALLEL_BLOBS, thread_name_prefix="push")
        try:
            largest_first = sorted(blobs, key=lambda blob: -blob.size)
            for future in as_completed([pool.submit(self._push, blob) for blob in largest_first]):
                future.result()
        finally:
            # Waiting here could take a whole timeout. Closing the Registries wakes what is stalled.
            self._stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)

    def _push(self, blob: Descriptor) -> None:
        retries = self._session.retries(f"push blob {blob.digest[:19]} to {self._session.reference.name}")
        retries.run(lambda: self._attempt(blob))

    def _attempt(self, blob: Descriptor) -> None:
        """Each attempt starts with HEAD, as the last may have succeeded with only its answer lost."""
        session = self._session
        head = Request("HEAD", f"blobs/{blob.digest}")
        retries = session.retries(f"push to {session.reference.name}")
        # An answer to HEAD has no body, so a refusal is left for the POST to explain.
        if retries.run(lambda: session.exchange(head, session.push, {200, 401, 403, 404})).status == 200:
            return
        mount = self._mount(blob)
        if mount and mount.status == 201:
            return
        with self._streams:
            self._check_not_stopped()
            self._upload(blob, _location(session, mount) if mount else retries.run(lambda: _start(session)))

    def _mount(self, blob: Descriptor) -> Response | None:
        """201 is mounted, 202 an upload opened instead. Harbor may say 401; Artifactory has no mounts."""
        session, neighbour = self._session, self._mount_from
        if neighbour is None:
            return None
        request = Request("POST", "blobs/uploads/?" + urlencode({"mount": blob.digest, "from": neighbour}))

        def attempt() -> Response:
            try:
                return session.exchange(request, (*session.push, f"repository:{neighbour}:pull"), {201, 202})
            except AttemptError as failure:
                failure.tries = min(failure.tries, FEW)
                raise

        try:
            return session.retries(f"mount blob {blob.digest[:19]} from {neighbour}").run(attempt)
        except SurroundingsError:
            return None

    def _upload(self, blob: Descriptor, location: str) -> None:
        session = self._session
        with self._progress.task(f"Uploading {blob.digest[:19]}", blob.size) as task:
            request = Request(
                "PUT",
                f"{location}{'&' if '?' in location else '?'}{urlencode({'digest': blob.digest})}",
                {"Content-Type": "application/octet-stream", "Content-Length": str(blob.size)},
                lambda: self._chunks(blob, task),
                blob.size / SLOWEST_COMMIT_BYTES_PER_SECOND,
            )
            try:
                response = session.send(request, session.push)
                if response.status not in (200, 201, 204):
                    failure = session.refusal(response)
                    # The upload was forgotten or garbled on the way, and a new one may do better.
                    if failure.tries == ONCE and response.status in (400, 404, 416):
                        failure.tries = FEW
                    raise failure
                response.load(CHUNK_BYTES)
            except AttemptError as failure:
                if blob.size >= LARGE_BLOB_BYTES:
                    failure.hint += f" {LARGE_BLOB_HINT}"
                raise

    def _chunks(self, blob: Descriptor, task: Task) -> Generator[bytes, None, None]:
        """The last chunk is held back until the digest is right, so no registry gets a whole wrong blob."""
        hasher = hashlib.sha256()
        count = 0
        held = b""
        try:
            with self._source.open_blob(blob) as reader:
                while count <= blob.size and (chunk := reader.read(CHUNK_BYTES)):
                    self._check_not_stopped()
                    hasher.update(chunk)
                    count += len(chunk)
                    if count <= blob.size:
                        yield held
                        task.advance(len(held))
                        held = chunk
        except OSError as error:
            # Left alone, this would pass for a fault of the connection.
            raise AttemptError(
                f"reading it failed: {error.strerror or error}", "Check the base.", FEW
            ) from None
        if count != blob.size or f"sha256:{hasher.hexdigest()}" != blob.digest:
            raise corrupt("the bytes read from the base do not match their digest")
        yield held
        task.advance(len(held))

    def _check_not_stopped(self) -> None:
        if self._stopped.is_set():
            raise SurroundingsError("the push was stopped")
