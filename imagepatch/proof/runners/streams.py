"""The two-way stream of a container or of a command in one."""

import socket
import struct
import threading
from contextlib import suppress
from typing import Any

from imagepatch.proof.runners.runner import Receiver

_STDOUT = 1
_FRAME_HEADER = struct.Struct(">BxxxL")


class AttachedStream:
    """Sends `stdin`, then hands each frame to its receiver, in a thread. Stdin stays open until `close`.

    docker-py's own reader polls the socket, so it hangs on what TLS or the HTTP parser has buffered.
    """

    def __init__(self, api: Any, connection: Any, stdin: bytes, stdout: Receiver, stderr: Receiver) -> None:
        api._disable_socket_timeout(connection)
        self._connection = connection
        self._socket = getattr(connection, "_sock", None) or connection
        self._reader = connection._response.raw._fp.fp
        self._thread = threading.Thread(target=self._pump, args=(stdin, stdout, stderr), daemon=True)
        self._thread.start()

    def _pump(self, stdin: bytes, stdout: Receiver, stderr: Receiver) -> None:
        # A command that cannot start says why without reading its input.
        with suppress(OSError):
            self._socket.sendall(stdin)
        with suppress(OSError, ValueError, EOFError):
            while True:
                channel, size = _FRAME_HEADER.unpack(self._read(_FRAME_HEADER.size))
                (stdout if channel == _STDOUT else stderr)(self._read(size))

    def _read(self, size: int) -> bytes:
        content = b""
        while len(content) < size:
            if not (chunk := self._reader.read(size - len(content))):
                raise EOFError
            content += chunk
        return content

    def wait(self, seconds: float) -> bool:
        """Whether the stream has ended."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(OSError):
            self._socket.close()
        if self.wait(5):
            with suppress(OSError, ValueError):
                self._connection._response.close()
