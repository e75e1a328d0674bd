"""Requests to one repository, which answer its challenges with a login or with its token server's tokens."""

import json
import math
import re
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

from imagepatch.errors import SurroundingsError
from imagepatch.image.reference import Reference
from imagepatch.image.stores.registry.connections import MAX_ERROR_BYTES, Body, Origin, Request, Response
from imagepatch.image.stores.registry.credentials import Credentials, find_credentials
from imagepatch.image.stores.registry.retries import FEW, AttemptError, Retries
from imagepatch.image.stores.registry.transport import Transport

MAX_RENEWALS = 5
MAX_TOKEN_BYTES = 1 << 20
DEFAULT_TOKEN_SECONDS = 60

_WORD = r"[\w!#$%&'*+.^`|~-]+"
_ITEM = re.compile(rf'({_WORD})(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')
_HEADER_SAFE = re.compile(r"[!-~]+")

Scopes = tuple[str, ...]


class Challenge(NamedTuple):
    scheme: str
    parameters: dict[str, str]


def parse_challenge(headers: Iterable[str]) -> Challenge | None:
    """The best of the challenges in WWW-Authenticate headers, each of which may hold several."""
    offered: dict[str, dict[str, str]] = {}
    parameters: dict[str, str] = {}
    for item in _ITEM.finditer(", ".join(headers)):
        name, quoted, bare = item.groups()
        if quoted is None and bare is None:
            parameters = offered.setdefault(name.lower(), {})
        else:
            parameters.setdefault(name.lower(), bare if quoted is None else re.sub(r"\\(.)", r"\1", quoted))
    if offered.get("bearer", {}).get("realm"):
        return Challenge("bearer", offered["bearer"])
    return Challenge("basic", offered["basic"]) if "basic" in offered else None


def _challenge_in(response: Response) -> Challenge | None:
    return parse_challenge(response.headers.getlist("WWW-Authenticate"))


class _Grant(NamedTuple):
    header: str | None
    good_until: float = math.inf


class Session:
    """For any thread. Each repository has its own, as Podman keeps logins by namespace."""

    def __init__(self, reference: Reference, transport: Transport, retries: Callable[[str], Retries]) -> None:
        self.reference = reference
        self.transport = transport
        self.retries = retries
        self._lock = threading.Lock()
        self._challenged_by: Response | None = None
        self._grants: dict[Scopes, _Grant] = {}
        self._further_scopes: dict[Scopes, list[str]] = {}
        self._looked_up = False
        self._credentials: Credentials | None = None
        self._lookup_problem = ""

    def send(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        body: Body = None,
        extra_seconds: float = 0,
        reads: str | None = None,
    ) -> Response:
        """One attempt, renewing credentials as needed. `reads` names another repository that it draws on.

        The URL is whole, or relative to the repository's.
        """
        greeting, name = self.transport.greeting(), self.reference.repository
        own = f"repository:{name}:{'pull' if method == 'GET' else 'pull,push'}"
        scopes = (own, f"repository:{reads}:pull") if reads else (own,)
        url = url if url.lower().startswith(("http://", "https://")) else f"{greeting.url}{name}/{url}"
        request = Request(method, url, headers or {}, body, extra_seconds)
        if Origin.of(request.url) != greeting.origin:
            return self.transport.send(request)

        header = self._header(scopes)
        renewals = 0
        while True:
            response = self.transport.send(request, header)
            if response.status not in (401, 403) or response.origin != greeting.origin:
                return response
            response.load()
            # A new token can be spent before its turn comes, but a lack of rights does not pass.
            challenge = _challenge_in(response)
            is_short_of_scope = challenge and challenge.parameters.get("error") == "insufficient_scope"
            if renewals >= (1 if response.status == 403 or is_short_of_scope else MAX_RENEWALS):
                return response
            renewals += 1
            # NGC names a false realm for an expired token. Only a request with none is told the true one.
            if header and not callable(request.body) and self._names_another_realm(response):
                anonymous = self.transport.send(request)
                if anonymous.status not in (401, 403) or anonymous.origin != greeting.origin:
                    return anonymous
                self._reconsider(scopes, None, anonymous.load())
            self._reconsider(scopes, header, response)
            refused, header = header, self._header(scopes)
            if header == refused:
                return response

    def exchange(
        self, method: str, url: str, expected: Collection[int], limit: int = MAX_ERROR_BYTES, **options: Any
    ) -> Response:
        """One attempt that must end in an expected status, with up to `limit` + 1 bytes of body loaded."""
        response = self.send(method, url, **options)
        if response.status not in expected:
            raise self.refusal(response)
        return response.load(limit)

    def refusal(self, response: Response) -> AttemptError:
        if response.origin != self.transport.greeting().origin:
            failure = self.transport.refusal(
                response, f"{self.transport.host} points to that host, and credentials are not sent there."
            )
            if response.status == 403:
                failure.tries = FEW  # A signed URL may have run out, and the registry will give another.
            return failure
        if response.status == 404:
            return self.transport.refusal(response, "Check the repository's name, and the tag or digest.")
        is_about_login = response.status in (401, 403, 429)
        return self.transport.refusal(response, self._hint(response.status) if is_about_login else "")

    def _header(self, scopes: Scopes) -> str | None:
        with self._lock:
            grant = self._grants.get(scopes)
            if grant is None or grant.good_until <= time.monotonic():
                grant = self._grants[scopes] = self._obtain(self._challenge_source(), scopes)
            return grant.header

    def _reconsider(self, scopes: Scopes, sent: str | None, refusal: Response) -> None:
        """Learn from a 401 or 403, so that `_header` gives the best answer to it."""
        challenge = _challenge_in(refusal)
        had_token = (sent or "").startswith("Bearer ")
        with self._lock:
            if not had_token and (challenge or not _challenge_in(self._challenge_source())):
                self._challenged_by = refusal
            if challenge and "scope" in challenge.parameters:
                self._further_scopes[scopes] = challenge.parameters["scope"].split()
            if self._grants.get(scopes, _Grant(None)).header == sent:
                self._grants.pop(scopes, None)
                if not had_token:
                    self._looked_up = False  # ECR's passwords expire, and its helper has the next one.

    def _names_another_realm(self, refusal: Response) -> bool:
        known, named = _challenge_in(self._challenge_source()), _challenge_in(refusal)
        return bool(known and named and known.parameters.get("realm") != named.parameters.get("realm"))

    def _hint(self, status: int = 401) -> str:
        """The next step after a refusal."""
        login = f"`docker login {self.reference.registry}`"
        if self._credentials:
            used = f"The login from {self._credentials.source} was used."
            step = f"Check the repository's name and that login's rights, or run {login} again."
            return used if status == 429 else f"{used} {step}"
        unused = f"No login was used: {self._lookup_problem or 'none is stored for it'}."
        if status == 429:  # A registry that asks for no login is sent none.
            return f"{unused} After {login} the limit may be higher." if self._looked_up else ""
        return f"{unused} Check the repository's name, or run {login}."

    def _challenge_source(self) -> Response:
        return self._challenged_by or self.transport.greeting()

    def _obtain(self, challenged_by: Response, scopes: Scopes) -> _Grant:
        challenge = _challenge_in(challenged_by)
        if challenge is None and challenged_by.status not in (401, 403):
            return _Grant(None)
        credentials = self._look_up()
        if credentials and credentials.registry_token:
            return _Grant(self._bearer(credentials.registry_token, credentials.source))
        if challenge is None or challenge.scheme == "basic":  # ECR refuses with no challenge.
            return _Grant(f"Basic {credentials.basic}" if credentials else None)

        realm = self.transport.resolve(challenged_by, challenge.parameters["realm"])
        service = challenge.parameters.get("service")
        wanted = tuple(dict.fromkeys([*scopes, *self._further_scopes.get(scopes, ())]))
        asked_at = time.monotonic()
        response = self._ask(realm, service, wanted)
        if response.status in (400, 401, 403) and credentials:
            self._looked_up = False
            if self._look_up() != credentials:
                response = self._ask(realm, service, wanted)
        if response.status != 200:
            raise self.transport.refusal(response, self._hint(response.status))
        return self._grant_in(response, asked_at)

    def _look_up(self) -> Credentials | None:
        if not self._looked_up:
            try:
                self._credentials = find_credentials(self.reference)
            except SurroundingsError as error:
                # A public image needs no login, so this matters only once the registry refuses.
                self._credentials, self._lookup_problem = None, error.message
            self._looked_up = True
            if self._credentials:
                self.transport.secrets |= self._credentials.secrets
        return self._credentials

    def _ask(self, realm: str, service: str | None, scopes: Scopes) -> Response:
        credentials = self._credentials
        fields = [("service", service)] if service else []
        if credentials and credentials.identity_token:
            grant = [("grant_type", "refresh_token"), ("refresh_token", credentials.identity_token)]
            form = [*fields, ("scope", " ".join(scopes)), *grant, ("client_id", "imagepatch")]
            headers = {"Content-Type": "application/x-www-form-urlencoded"}
            body = urlencode(form, errors="replace").encode()
            response = self.transport.send(Request("POST", realm, headers, body, body_is_secret=True))
            response.load(MAX_TOKEN_BYTES)
            if response.status not in (404, 405):  # Not every token server has the OAuth flow.
                return response
        header = f"Basic {credentials.basic}" if credentials else None
        query = urlencode([*fields, *(("scope", scope) for scope in scopes)])
        request = Request("GET", f"{realm}{'&' if '?' in realm else '?'}{query}")
        return self.transport.send(request, header).load(MAX_TOKEN_BYTES)

    def _grant_in(self, response: Response, asked_at: float) -> _Grant:
        try:
            document = json.loads(response.content)
            token = document.get("token") or document.get("access_token")
        except (ValueError, AttributeError, RecursionError):
            document, token = {}, None
        seconds = document.get("expires_in")
        if not isinstance(seconds, int | float) or not 0 < seconds < 1e9:
            seconds = DEFAULT_TOKEN_SECONDS
        return _Grant(self._bearer(token, response.origin.host), asked_at + 0.9 * seconds)

    def _bearer(self, token: object, source: str) -> str:
        if not isinstance(token, str) or not _HEADER_SAFE.fullmatch(token):
            raise AttemptError(f"{source} gave no usable token", self._hint(), FEW)
        self.transport.secrets.add(token)
        return f"Bearer {token}"
