"""Small HTTP servers on loopback, and a proxy that stands in front of a real registry and misbehaves."""

import http.client
import socket
import ssl
import struct
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@dataclass
class Call:
    method: str
    path: str
    headers: Message
    body: bytes

    @property
    def query(self):
        return parse_qs(urlsplit(self.path).query)

    @property
    def reads_blob(self):
        return self.method == "GET" and "/blobs/sha256:" in self.path

    @property
    def writes_blob(self):
        return self.method == "PUT" and "/blobs/uploads/" in self.path


@dataclass
class Answer:
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    stop_after: int | None = None
    """Bytes of the body to send before `ending`; -1 sends not even the head."""
    ending: str = "close"

    def cut(self, stop_after, ending="close"):
        """`ending` is close, reset or stall."""
        return replace(self, stop_after=stop_after, ending=ending)

    def flipped(self):
        middle = len(self.body) // 2
        body = self.body[:middle] + bytes([self.body[middle] ^ 1]) + self.body[middle + 1 :]
        return replace(self, body=body)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def respond(self):
        length = int(self.headers.get("Content-Length", 0))
        call = Call(self.command, self.path, self.headers, self.rfile.read(length))
        if len(call.body) < length:
            self.close_connection = True
            return
        self.server.calls.append(call)
        answer = self.server.answer(call)
        if answer.stop_after != -1:
            self.send_response_only(answer.status)
            for name, value in {"Content-Length": len(answer.body), **answer.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if call.method == "HEAD" else answer.body[: answer.stop_after])
        if answer.stop_after is not None:
            self.close_connection = True
            if answer.ending == "stall":
                self.server.stopping.wait()
            elif answer.ending == "reset":
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.connection.close()

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond

    def do_CONNECT(self):
        """Tunnel to the server's one `tunnel_to`, whatever name is asked for."""
        call = Call(self.command, self.path, self.headers, b"")
        self.server.calls.append(call)
        self.close_connection = True
        self.send_response_only(status := self.server.answer(call).status)
        self.end_headers()
        if status == 200:
            with socket.create_connection(("127.0.0.1", self.server.tunnel_to)) as far:
                back = threading.Thread(target=_relay, args=(far, self.connection), daemon=True)
                back.start()
                _relay(self.connection, far)
                back.join()

    def log_message(self, *_):
        pass


def _relay(source, sink):
    with suppress(OSError):
        while chunk := source.recv(1 << 16):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def serving(answer, certificates=None):
    """A server that gives `answer(call)`. It has `.host`, `.url`, and the `.calls` so far."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.socket.listen(64)
    server.answer, server.calls, server.stopping = answer, [], threading.Event()
    server.host = f"127.0.0.1:{server.server_port}"
    server.url = f"{'https' if certificates else 'http'}://{server.host}"
    if certificates:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates.certificate, certificates.key)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.stopping.set()
        server.shutdown()
        server.server_close()


@contextmanager
def fault_proxy(registry, certificates=None):
    """Passes every call on, until the test sets `.fault` to a function of (call, forward).

    A fault that returns None leaves that call alone. With certificates, both sides speak TLS.
    """
    context = certificates and ssl.create_default_context(cafile=certificates.authority)

    def forward(call):
        if context:
            connection = http.client.HTTPSConnection(registry.host, context=context)
        else:
            connection = http.client.HTTPConnection(registry.host)
        with closing(connection):
            connection.request(call.method, call.path, call.body or None, dict(call.headers))
            response = connection.getresponse()
            left_out = ["Transfer-Encoding", "Connection", "Content-Length" * (call.method != "HEAD")]
            headers = {name: value for name, value in response.getheaders() if name not in left_out}
            return Answer(response.status, headers, response.read())

    with serving(lambda call: proxy.fault(call, forward) or forward(call), certificates) as proxy:
        proxy.fault = lambda call, forward: None
        proxy.forward = forward
        yield proxy


def first(count, when, fault):
    """A fault for only the first few calls that `when` picks."""
    left = [None] * count

    def limited(call, forward):
        with suppress(IndexError):
            if when(call):
                left.pop()
                return fault(call, forward)
        return None

    return limited
