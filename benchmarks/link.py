"""A slow, distant link on loopback: a TCP proxy that holds all its connections to one rate and one delay."""

import queue
import socket
import threading
import time
from contextlib import suppress

from tests.support.forwarding import Forwarder

BYTES_PER_SECOND = 125_000_000
ROUND_TRIP_SECONDS = 0.03
CHUNK_BYTES = 256 << 10
WINDOW_BYTES = 6 << 20
"""Under way on one connection at most, as with Linux's largest receive buffer."""

_SLACK_SECONDS = 0.01  # a thread that wakes late may catch up by this much


class Link(Forwarder):
    def __init__(self, host):
        address, _, port = host.partition(":")
        super().__init__((address, int(port)))
        self.host = f"{address}:{self.port}"
        self._lock = threading.Lock()
        self._busy_until = {self._sent: 0.0, self._received: 0.0}

    def _pump(self, source, sink, see):
        """`see` only tells the two directions apart."""
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        under_way, taken = queue.SimpleQueue(), queue.SimpleQueue()
        threading.Thread(target=self._deliver, args=(under_way, taken, source, sink), daemon=True).start()
        if see == self._sent:
            time.sleep(ROUND_TRIP_SECONDS)  # TCP's handshake
        room = WINDOW_BYTES
        with suppress(OSError):
            while chunk := source.recv(CHUNK_BYTES):
                with self._lock:
                    start = max(self._busy_until[see], time.monotonic() - _SLACK_SECONDS)
                    sent = self._busy_until[see] = start + len(chunk) / BYTES_PER_SECOND
                under_way.put((max(sent, time.monotonic()) + ROUND_TRIP_SECONDS / 2, chunk))
                _sleep_until(sent - _SLACK_SECONDS)
                room -= len(chunk)
                while room <= 0:
                    room += taken.get()
        under_way.put((0, b""))

    def _deliver(self, under_way, taken, source, sink):
        while (item := under_way.get())[1]:
            _sleep_until(item[0])
            try:
                sink.sendall(item[1])
            except OSError:
                self._end(source)
            taken.put(len(item[1]))
        self._end(sink, socket.SHUT_WR)


def _sleep_until(moment):
    if (seconds := moment - time.monotonic()) > 0:
        time.sleep(seconds)
