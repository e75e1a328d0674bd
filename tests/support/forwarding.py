"""A TCP forwarder on loopback that shows what passes, and can hold it up."""

import socket
import threading
from contextlib import suppress


class Forwarder:
    """Joins each connection to `listener` with one to `target`: a (host, port), or a Unix socket's path."""

    def __init__(self, target, listener=None):
        self.target = target
        self.listener = listener or socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1] if self.listener.family == socket.AF_INET else None
        self.sent = bytearray()
        self.on_send = self.on_receive = lambda chunk: None
        self._open = set()

    def __enter__(self):
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()
        return self

    def __exit__(self, *_):
        self._end(self.listener)
        self._accepting.join()
        for connection in (self.listener, *self._open.copy()):
            self._end(connection)
            connection.close()

    def cut(self):
        """End the connections that are open now. New ones are still served."""
        for connection in self._open.copy():
            self._end(connection)

    @staticmethod
    def _end(connection, how=socket.SHUT_RDWR):
        with suppress(OSError):
            connection.shutdown(how)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                server = socket.socket(socket.AF_UNIX if isinstance(self.target, str) else socket.AF_INET)
                self._open |= {client, server}
                threading.Thread(target=self._join, args=(client, server), daemon=True).start()

    def _join(self, client, server):
        with client, server, suppress(OSError):
            server.connect(self.target)
            answers = threading.Thread(target=self._pump, args=(server, client, self._received), daemon=True)
            answers.start()
            self._pump(client, server, self._sent)
            answers.join()
        self._open -= {client, server}

    def _sent(self, chunk):
        self.sent += chunk
        self.on_send(chunk)

    def _received(self, chunk):
        self.on_receive(chunk)

    def _pump(self, source, sink, see):
        try:
            while chunk := source.recv(1 << 16):
                see(chunk)
                sink.sendall(chunk)
            self._end(sink, socket.SHUT_WR)
        except OSError:
            self._end(source)
            self._end(sink)
