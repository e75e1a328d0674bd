"""Blobs from and to a repository, however many connections and attempts that takes."""

import re
import threading
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from imagepatch.errors import SurroundingsError
from imagepatch.image.model import CHUNK_BYTES, Blobs, Descriptor
from imagepatch.image.stores.registry.retries import FEW, MANY, ONCE, AttemptError, corrupt
from imagepatch.image.stores.source import CorruptBlobError, verified_chunks
from imagepatch.support import Progress, Task

if TYPE_CHECKING:
    from imagepatch.image.stores.registry.connections import Response
    from imagepatch.image.stores.registry.session import Session

# A registry may hash and copy the whole blob before it answers.
SLOWEST_COMMIT_BYTES_PER_SECOND = 10 << 20
LARGE_BLOB_BYTES = 1 << 30
LARGE_BLOB_HINT = "Registries limit a layer's size and upload time: GHCR to 10 GB and 10 minutes."


class Download:
    """Gives exactly the descriptor's size or raises. The digest is left to the reader, who hashes anyway."""

    def __init__(self, session: "Session", descriptor: Descriptor, foreign_urls: Sequence[str]) -> None:
        self._session = session
        self._descriptor = descriptor
        self._foreign_urls = foreign_urls
        self._retries = session.retries(f"read blob {descriptor.digest[:19]} of {session.reference.name}")
        self._response: Response | None = None
        self._offset = 0
        self._has_failed = False

    def read(self, size: int, /) -> bytes:
        left = self._descriptor.size - self._offset
        size = left if size < 0 else min(size, left)
        while size > 0:
            is_under_way = self._response is not None
            try:
                self._response = self._response or self._open()
                chunk = self._read(self._response, size)
            except AttemptError as failure:
                self.close()
                self._has_failed = True
                if is_under_way:
                    # That connection brought bytes, so resume at once: only failures in a row count.
                    self._retries.start_afresh()
                else:
                    self._retries.pause_or_give_up(failure)
            else:
                self._offset += len(chunk)
                return chunk
        return b""

    def close(self) -> None:
        if self._response:
            self._response.close()
            self._response = None

    def _read(self, response: "Response", size: int) -> bytes:
        if chunk := response.read(size, whatever_came=self._has_failed):
            return chunk
        raise AttemptError(f"{response.origin.host} ended the blob early", "Check the network.", MANY)

    def _open(self) -> "Response":
        # Always start from the registry's URL: the one that it redirected to may have run out.
        headers = {"Range": f"bytes={self._offset}-"} if self._offset else {}
        session = self._session
        response = session.send("GET", f"blobs/{self._descriptor.digest}", headers)
        for url in self._foreign_urls if response.status == 404 else ():
            response.close()
            response = session.transport.follow(response, url, headers)
            if response.status in (200, 206):
                break
        if response.status not in (200, 206):
            raise session.refusal(response)
        try:
            self._seek(response)
        except BaseException:
            response.close()
            raise
        return response

    def _seek(self, response: "Response") -> None:
        host = response.origin.host
        if response.status == 206:
            match = re.match(r"bytes[ =]([0-9]{1,20})-", response.headers.get("Content-Range", ""))
            if not match or int(match[1]) != self._offset:
                raise corrupt(f"{host} did not resume at byte {self._offset:,} as asked")
            return
        length = response.headers.get("Content-Length", "")
        if re.fullmatch("[0-9]{1,20}", length) and int(length) != self._descriptor.size:
            raise corrupt(
                f"{host} has {int(length):,} bytes where the manifest says {self._descriptor.size:,}"
            )
        # A server that ignores Range starts again from the first byte.
        unwanted = self._offset
        while unwanted:
            unwanted -= len(self._read(response, min(unwanted, CHUNK_BYTES)))


def open_upload(session: "Session") -> str:
    """The URL to send a blob to."""
    retries = session.retries(f"push to {session.reference.name}")
    return retries.run(lambda: session.transport.location(session.exchange("POST", "blobs/uploads/", {202})))


@dataclass(frozen=True)
class Upload:
    """Gets a blob into a repository the cheapest way: it has it, it mounts it, or it is streamed in."""

    session: "Session"
    source: Blobs
    neighbour: str | None
    """A repository of the same registry that has the blobs."""
    progress: Progress
    streams: threading.Semaphore

    def run(self, blob: Descriptor, stop: threading.Event) -> None:
        session, name = self.session, self.session.reference.name

        def is_there() -> bool:
            # An answer to HEAD has no body, so a refusal is left for the POST to explain.
            return session.exchange("HEAD", f"blobs/{blob.digest}", {200, 401, 403, 404}).status == 200

        def attempt() -> None:
            """Each starts with HEAD, as the last may have succeeded with only its answer lost."""
            if session.retries(f"push to {name}").run(is_there):
                return
            if (mount := self._mount(blob)) and mount.status == 201:
                return
            with self.streams:
                _check_not_stopped(stop)
                self._stream(blob, session.transport.location(mount) if mount else open_upload(session), stop)

        session.retries(f"push blob {blob.digest[:19]} to {name}").run(attempt)

    def _mount(self, blob: Descriptor) -> "Response | None":
        """201 is mounted, 202 an upload opened instead. Harbor may say 401; Artifactory has no mounts."""
        if self.neighbour:
            url = "blobs/uploads/?" + urlencode({"mount": blob.digest, "from": self.neighbour})
            retries = self.session.retries(f"mount blob {blob.digest[:19]} from {self.neighbour}")
            with suppress(SurroundingsError):
                return retries.run(
                    lambda: self.session.exchange("POST", url, {201, 202}, reads=self.neighbour), FEW
                )
        return None

    def _stream(self, blob: Descriptor, location: str, stop: threading.Event) -> None:
        url = f"{location}{'&' if '?' in location else '?'}{urlencode({'digest': blob.digest})}"
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(blob.size)}
        seconds = blob.size / SLOWEST_COMMIT_BYTES_PER_SECOND
        with self.progress.task(f"Uploading {blob.digest[:19]}", blob.size) as task:
            try:
                response = self.session.send(
                    "PUT", url, headers, lambda: self._chunks(blob, task, stop), seconds
                )
                if response.status not in (200, 201, 204):
                    failure = self.session.refusal(response)
                    # The upload was forgotten or garbled on the way, and a new one may do better.
                    if failure.tries == ONCE and response.status in (400, 404, 416):
                        failure.tries = FEW
                    raise failure
                response.load(CHUNK_BYTES)
            except AttemptError as failure:
                if blob.size >= LARGE_BLOB_BYTES:
                    failure.hint += f" {LARGE_BLOB_HINT}"
                raise

    def _chunks(self, blob: Descriptor, task: Task, stop: threading.Event) -> Generator[bytes, None, None]:
        try:
            with closing(verified_chunks(self.source, blob, task)) as chunks:
                for chunk in chunks:
                    _check_not_stopped(stop)
                    yield chunk
        except CorruptBlobError:
            raise corrupt("the bytes read from the base do not match their digest") from None
        except OSError as error:  # Left alone, this would pass for a fault of the connection.
            raise AttemptError(
                f"reading it failed: {error.strerror or error}", "Check the base.", FEW
            ) from None


def _check_not_stopped(stop: threading.Event) -> None:
    if stop.is_set():
        raise SurroundingsError("the push was stopped")
