"""A blob as one stream, however many connections it takes."""

import re
from collections.abc import Sequence

from imagepatch.image.model import Descriptor
from imagepatch.image.stores.registry.connections import Response
from imagepatch.image.stores.registry.retries import MANY, AttemptError, corrupt
from imagepatch.image.stores.registry.session import Session
from imagepatch.image.stores.registry.transport import Request

SKIP_BYTES = 1 << 20


class Download:
    """Gives exactly the descriptor's size or raises. The digest is left to the reader, who hashes anyway."""

    def __init__(self, session: Session, descriptor: Descriptor, foreign_urls: Sequence[str] = ()) -> None:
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

    def _read(self, response: Response, size: int) -> bytes:
        if chunk := response.read(size, whatever_came=self._has_failed):
            return chunk
        raise AttemptError(f"{response.origin.host} ended the blob early", "Check the network.", MANY)

    def _open(self) -> Response:
        # Always start from the registry's URL: the one that it redirected to may have run out.
        headers = {"Range": f"bytes={self._offset}-"} if self._offset else {}
        session = self._session
        response = session.send(Request("GET", f"blobs/{self._descriptor.digest}", headers), session.pull)
        for url in self._foreign_urls if response.status == 404 else ():
            response.close()
            response = session.transport.send(
                Request("GET", session.transport.resolve(response, url), headers)
            )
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

    def _seek(self, response: Response) -> None:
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
            unwanted -= len(self._read(response, min(unwanted, SKIP_BYTES)))
