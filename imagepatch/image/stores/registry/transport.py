"""Requests to one registry and the hosts that it points to: the scheme, redirects, and what errors say."""

import email.utils
import json
import re
import threading
import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from http import HTTPStatus
from urllib.parse import quote, urljoin

from imagepatch.image.stores.registry.connections import (
    CertificateError,
    Connections,
    Origin,
    Request,
    Response,
)
from imagepatch.image.stores.registry.retries import MANY, AttemptError, Patience

MAX_REDIRECTS = 10
REDIRECTS = frozenset({301, 302, 303, 307, 308})


class Transport:
    """Shared by the repositories of one registry, from any thread."""

    def __init__(
        self, host: str, insecure: Collection[str], patience: Patience, closed: threading.Event
    ) -> None:
        self.host = host
        self.secrets: set[str] = set()
        """Masked wherever a server's words are repeated."""
        self.connections = Connections(insecure, patience, closed)
        self._secure = Origin.of(f"https://{host}")
        self._lock = threading.Lock()
        self._greeting: Future[Response] | None = None

    def greeting(self) -> Response:
        """The answer to `GET /v2/` with no credentials. It settles the scheme, and says how to log in."""
        # Threads that come together share one attempt, and its failure too.
        with self._lock:
            is_first = self._greeting is None
            greeting = self._greeting = self._greeting or Future()
        if is_first:
            try:
                greeting.set_result(self._greet())
            except BaseException as error:
                self._greeting = None
                greeting.set_exception(error)
        return greeting.result()

    def _greet(self) -> Response:
        if self._secure.is_loopback:
            # Nobody can listen in on loopback, and TLS is the rare case there.
            schemes = ["http", "https"]
        else:
            schemes = ["https", "http"] if self.connections.is_insecure(self._secure) else ["https"]
        doubtful, failures = None, []
        for scheme in schemes:
            try:
                response = self.connections.send(Request("GET", f"{scheme}://{self.host}/v2/")).load()
            except CertificateError:
                raise
            except AttemptError as failure:
                failures.append(failure)
                continue
            if scheme == "http" and (response.status == 400 or response.status in REDIRECTS):
                doubtful = response  # A TLS server answers plain HTTP like this.
            elif _is_passing(response.status):
                raise self.refusal(response)
            else:
                return response
        wants_tls = doubtful and doubtful.status == 400 and b"HTTPS" in doubtful.content
        if doubtful and all(failure.tries < MANY for failure in failures) and not wants_tls:
            return doubtful
        raise failures[0]

    def send(self, request: Request, authorization: str | None = None) -> Response:
        """Follow redirects. `authorization` goes to the request's own scheme, host and port, and no other."""
        home = Origin.of(request.url)
        for _ in range(MAX_REDIRECTS + 1):
            response = self.connections.send(
                request, authorization if Origin.of(request.url) == home else None
            )
            if response.status not in REDIRECTS:
                return response
            response.load()
            request = replace(request, url=self.location(response))
            if request.body_is_secret and Origin.of(request.url) != home:
                raise AttemptError(
                    f"{home.host} redirects a login to another host, {Origin.of(request.url).host}",
                    "Credentials are not sent there. The registry must name its token server directly.",
                )
        raise AttemptError(
            f"{home.host} redirects more than {MAX_REDIRECTS} times", "Check the proxy in front of it."
        )

    def follow(self, response: Response, location: str, headers: Mapping[str, str]) -> Response:
        """Get what a server points to, with no credentials."""
        return self.send(Request("GET", self.resolve(response, location), headers))

    def location(self, response: Response) -> str:
        return self.resolve(response, response.headers.get("Location", ""))

    def resolve(self, response: Response, location: str) -> str:
        """The URL that a server points to, if it is one that may be followed."""
        speaker = response.origin
        try:
            url = urljoin(response.url, location).partition("#")[0]
            target = Origin.of(url if location else "")
        except ValueError:
            raise AttemptError(
                f"{speaker.host} answered {response.status} with a missing or malformed address",
                "Check the registry, and any proxy in front of it.",
            ) from None
        if target.scheme == "https":
            return url
        if speaker.scheme == "https" and target.host == speaker.host:
            # A registry behind a proxy that ends TLS often takes itself for plain HTTP.
            return f"https://{speaker.host}/" + url.partition("//")[2].partition("/")[2]
        if self.connections.is_insecure(target) or (target.is_loopback and self._secure.is_loopback):
            return url
        raise AttemptError(
            f"{speaker.host} points to {target.host} over plain HTTP",
            f"If that is meant, pass --insecure-registry {target.host}.",
        )

    def refusal(self, response: Response, hint: str = "") -> AttemptError:
        """What to raise for an unwanted answer, which this closes."""
        with suppress(AttemptError):
            if not response.content:
                response.load()
        message = f"{response.origin.host} answered {response.status}"
        with suppress(ValueError):
            message += f" {HTTPStatus(response.status).phrase}"
        if words := self._harmless(_words_in(response.content)):
            message += f" ({words})"
        if not _is_passing(response.status):
            return AttemptError(message, hint or "Check the registry's log.")
        if response.status == 429:
            hint = f"Try again later. {hint}".strip()
        else:
            hint = "Try again later, or check the registry's log."
        return AttemptError(message, hint, MANY, seconds_to_wait(response.headers))

    def _harmless(self, text: str) -> str:
        """A server's words, which may echo the request, as one short line with no secret in it."""
        for secret in sorted(self.secrets.copy(), key=len, reverse=True):
            text = text.replace(secret, "***").replace(quote(secret, safe="", errors="replace"), "***")
        text = re.sub(r"\?\S+", "?***", text)
        return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())[:300]


def _is_passing(status: int) -> bool:
    """Whether the same request may well succeed later."""
    return status in (408, 429) or (status >= 500 and status not in (501, 505, 507))


def seconds_to_wait(headers: Mapping[str, str]) -> float:
    """Retry-After is seconds or a date. A date is read against the server's own clock."""
    text = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", text):
        return float(text)
    until = _timestamp(text)
    return max(0, until - (_timestamp(headers.get("Date", "")) or time.time())) if until else 0


def _timestamp(text: str) -> float | None:
    try:
        moment = email.utils.parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _words_in(body: bytes) -> str:
    """The errors of a registry or a token server. Object storage's XML is left out: it quotes keys."""
    try:
        document = json.loads(body)
        errors = document.get("errors") or [{"message": document.get("details") or document["error"]}]
        parts = ([error.get("code"), error.get("message")] for error in errors[:3])
        return "; ".join(": ".join(filter(None, part)) for part in parts)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ""
