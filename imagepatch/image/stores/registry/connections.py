"""One HTTP exchange at a time, over pooled connections. No URL's path or query ever enters a message."""

import contextlib
import http.client
import ipaddress
import socket
import ssl
import threading
import urllib.request
import weakref
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from imagepatch import __version__
from imagepatch.errors import SurroundingsError
from imagepatch.image.stores.registry.retries import FEW, MANY, TIMEOUT_VARIABLE, AttemptError, Patience
from imagepatch.image.stores.registry.tls import tls_context

CONNECT_SECONDS = 10
POOL_SIZE = 16
MAX_ERROR_BYTES = 64 << 10
DEFAULT_PORTS = {"http": 80, "https": 443}
NETWORK_ERRORS = (urllib3.exceptions.HTTPError, http.client.HTTPException, OSError)


class Origin(NamedTuple):
    scheme: str
    hostname: str
    port: int

    @classmethod
    def of(cls, url: str) -> "Origin":
        """Raises ValueError. This is the parser that connects, so the two cannot disagree on the host."""
        parts = urllib3.util.parse_url(url)
        if parts.scheme not in DEFAULT_PORTS or not parts.host:
            raise ValueError("not an HTTP URL")
        return cls(parts.scheme, parts.host.lower(), parts.port or DEFAULT_PORTS[parts.scheme])

    @property
    def host(self) -> str:
        return self.hostname if self.port == DEFAULT_PORTS[self.scheme] else f"{self.hostname}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.hostname.strip("[]")).is_loopback
        except ValueError:
            return self.hostname.rpartition(".")[2] == "localhost"


Body = bytes | Callable[[], Generator[bytes, None, None]] | None
"""A stream comes as a way to open it, as it may have to be sent again."""


@dataclass(frozen=True, repr=False)
class Request:
    method: str
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Body = None
    extra_seconds: float = 0
    """For an answer that takes the server long to work out."""
    body_is_secret: bool = False


class CertificateError(AttemptError):
    """The host speaks TLS, but one side does not trust the other."""


class Response:
    """The head of an answer. Close it, unless `load` has read the body into `content`."""

    def __init__(self, raw: urllib3.BaseHTTPResponse, url: str) -> None:
        self._raw = raw
        self.url = url
        self.origin = Origin.of(url)
        self.status = raw.status
        self.headers = raw.headers
        self.content = b""

    def read(self, size: int, whatever_came: bool = False) -> bytes:
        """A full read is faster, but loses what it had gathered when the connection is reset."""
        try:
            read = self._raw.read1 if whatever_came else self._raw.read
            return read(size, decode_content=False)
        except NETWORK_ERRORS as error:
            raise _explain(error, self.origin.host) from None

    def load(self, limit: int = MAX_ERROR_BYTES) -> Self:
        """Stops one byte past the limit, so that the caller can tell."""
        with contextlib.closing(self):
            while len(self.content) <= limit and (more := self.read(limit + 1 - len(self.content))):
                self.content += more
        return self

    def close(self) -> None:
        self._raw.close()
        self._raw.release_conn()


class _Connection(HTTPConnection):
    """Gives up sooner on a dead host than on a slow one, and says when it has a socket."""

    def __init__(self, silence: float, opened: Callable[[socket.socket], None], **options: Any) -> None:
        super().__init__(**options)
        self._silence = silence
        self._opened = opened

    def connect(self) -> None:
        self.timeout = min(self._silence, CONNECT_SECONDS)
        super().connect()
        self.timeout = self._silence
        self.sock.settimeout(self._silence)
        self._opened(getattr(self.sock, "socket", self.sock))  # TLS through a TLS proxy wraps the socket.


class _TlsConnection(_Connection, HTTPSConnection):
    pass


class Connections:
    """Safe to use from any thread."""

    def __init__(self, insecure: Collection[str], patience: Patience, closed: threading.Event) -> None:
        self._insecure = insecure
        self._patience = patience
        self._closed = closed
        self._lock = threading.Lock()
        self._managers: dict[Origin, urllib3.PoolManager] = {}
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()

    def is_insecure(self, origin: Origin) -> bool:
        return origin.host in self._insecure or f"{origin.hostname}:{origin.port}" in self._insecure

    def send(self, request: Request, authorization: str | None = None) -> Response:
        origin, silence, body = Origin.of(request.url), self._patience.silence, request.body
        headers = {"User-Agent": f"imagepatch/{__version__}", **request.headers}
        if authorization:
            headers["Authorization"] = authorization
        with contextlib.closing(body()) if callable(body) else contextlib.nullcontext(body) as content:
            try:
                raw = self._manager(origin).urlopen(
                    request.method,
                    request.url,
                    headers=headers,
                    body=content,
                    # urllib3 applies the connect timeout to sending too.
                    timeout=urllib3.Timeout(connect=silence, read=silence + request.extra_seconds),
                    redirect=False,
                    retries=False,
                    preload_content=False,
                    decode_content=False,
                )
            except NETWORK_ERRORS as error:
                raise _explain(error, origin.host) from None
        return Response(raw, request.url)

    def close(self) -> None:
        """Also wakes every thread that waits on a socket."""
        with self._lock:
            for open_socket in list(self._sockets):
                with contextlib.suppress(OSError):
                    # SSLSocket's own method would drop its TLS state under the thread that is reading.
                    socket.socket.shutdown(open_socket, socket.SHUT_RDWR)
            for manager in self._managers.values():
                manager.clear()

    def _manager(self, origin: Origin) -> urllib3.PoolManager:
        with self._lock:
            if self._closed.is_set():
                raise SurroundingsError(f"the connection to {origin.host} was closed, as the run is ending")
            if origin not in self._managers:
                manager = self._managers[origin] = self._new_manager(origin)
                pool = manager.connection_from_host(origin.hostname, origin.port, origin.scheme)
                kind = _TlsConnection if pool.scheme == "https" else _Connection
                pool.ConnectionCls = partial(kind, self._patience.silence, self._opened)  # type: ignore[assignment]
            return self._managers[origin]

    def _new_manager(self, origin: Origin) -> urllib3.PoolManager:
        context = None
        if origin.scheme == "https":
            context = tls_context(origin.host, verify=not self.is_insecure(origin))
            if self.is_insecure(origin):
                urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        verify = context and context.verify_mode
        options: dict[str, Any] = {"maxsize": POOL_SIZE, "ssl_context": context, "cert_reqs": verify}
        proxy = proxy_for(origin)
        if proxy is None:
            return urllib3.PoolManager(**options)
        login = urllib3.make_headers(proxy_basic_auth=proxy.auth and unquote(proxy.auth, "latin-1"))
        trust = tls_context(Origin.of(proxy.url).host, verify=True) if proxy.scheme == "https" else None
        url = proxy._replace(auth=None).url
        return urllib3.ProxyManager(url, proxy_headers=login, proxy_ssl_context=trust, **options)

    def _opened(self, new_socket: socket.socket) -> None:
        with self._lock:
            if self._closed.is_set():
                raise ConnectionAbortedError
            self._sockets.add(new_socket)


def proxy_for(origin: Origin) -> urllib3.util.Url | None:
    if origin.is_loopback or not urllib.request.getproxies():
        return None

    from requests.utils import get_environ_proxies, select_proxy  # 30 ms, which most runs can spare.

    url = f"{origin.scheme}://{origin.hostname}:{origin.port}"
    setting = select_proxy(url, get_environ_proxies(url))
    if not setting:
        return None
    setting = setting if "://" in setting else f"http://{setting}"
    try:
        Origin.of(setting)
    except ValueError:
        raise SurroundingsError(
            f"the proxy set for {origin.host} is not an http:// or https:// URL",
            f"Correct {origin.scheme.upper()}_PROXY or ALL_PROXY, or add the host to NO_PROXY.",
        ) from None
    return urllib3.util.parse_url(setting)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        wrapped = (argument for argument in error.args if isinstance(argument, BaseException))
        error = next(wrapped, error.__cause__)


def _explain(error: BaseException, host: str) -> AttemptError:
    """A library's own message may quote a signed URL or the peer's bytes, so none is passed on."""
    causes = list(_causes(error))
    root = causes[-1]
    reason = getattr(root, "strerror", None) or "no reason given"
    if isinstance(error, urllib3.exceptions.ProxyError):
        refusal = str(root).partition("Tunnel connection failed: ")[2][:3]
        return AttemptError(
            f"the proxy for {host} " + (f"answered {refusal}" if refusal else f"failed: {reason}"),
            "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY.",
            FEW,
        )
    if isinstance(root, ssl.SSLCertVerificationError):
        return CertificateError(
            f"the TLS certificate of {host} is not trusted: {root.verify_message}",
            f"Name its authority in SSL_CERT_FILE, or put that in ~/.docker/certs.d/{host}/ca.crt.",
        )
    if isinstance(root, ssl.SSLError) and not isinstance(root, ssl.SSLEOFError):
        code = str(getattr(root, "reason", ""))
        if "CERTIFICATE" in code or "UNKNOWN_CA" in code:
            return CertificateError(
                f"{host} wants a client certificate that it trusts",
                f"Put client.cert and client.key in ~/.docker/certs.d/{host}/.",
            )
        return AttemptError(
            f"TLS with {host} failed: {code.lower().replace('_', ' ')}",
            f"If it speaks only plain HTTP, pass --insecure-registry {host}.",
            FEW,
        )
    if isinstance(root, TimeoutError):
        hint = f"Check the network. {TIMEOUT_VARIABLE} sets how many seconds of silence are borne."
        return AttemptError(f"{host} timed out", hint, FEW)
    if any(isinstance(cause, urllib3.exceptions.NewConnectionError) for cause in causes):
        hint = "Check the registry's name and port, the network, and HTTPS_PROXY."
        return AttemptError(f"{host} is unreachable: {reason}", hint, FEW)
    return AttemptError(f"the connection to {host} broke", "Check the network, then try again.", MANY)
