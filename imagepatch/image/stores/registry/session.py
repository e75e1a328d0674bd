"""Authorized, retried requests to one repository."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from imagepatch.image.reference import Reference
from imagepatch.image.stores.registry.auth import Authorizer, challenge_in
from imagepatch.image.stores.registry.connections import Origin, Response
from imagepatch.image.stores.registry.retries import FEW, AttemptError, Retries
from imagepatch.image.stores.registry.transport import MAX_ERROR_BYTES, Body, Request, Transport

MAX_RENEWALS = 5


class Session:
    """For any thread."""

    def __init__(self, reference: Reference, transport: Transport, retries: Callable[[str], Retries]) -> None:
        self.reference = reference
        self.transport = transport
        self.retries = retries
        self._authorizer = Authorizer(reference, transport)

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

        header = self._authorizer.header(scopes)
        renewals = 0
        while True:
            response = self.transport.send(request, header)
            if response.status not in (401, 403) or response.origin != greeting.origin:
                return response
            response.load(MAX_ERROR_BYTES)
            # A new token can be spent before its turn comes, but a lack of rights does not pass.
            if renewals >= (1 if _lacks_rights(response) else MAX_RENEWALS):
                return response
            renewals += 1
            # NGC names a false realm for an expired token. Only a request with none is told the true one.
            if header and not callable(request.body) and self._authorizer.names_another_realm(response):
                anonymous = self.transport.send(request)
                if anonymous.status not in (401, 403) or anonymous.origin != greeting.origin:
                    return anonymous
                self._authorizer.reconsider(scopes, None, anonymous.load(MAX_ERROR_BYTES))
            self._authorizer.reconsider(scopes, header, response)
            refused, header = header, self._authorizer.header(scopes)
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
        if response.status in (401, 403):
            return self.transport.refusal(response, self._authorizer.hint())
        if response.status == 404:
            return self.transport.refusal(response, "Check the repository's name, and the tag or digest.")
        return self.transport.refusal(response)


def _lacks_rights(response: Response) -> bool:
    challenge = challenge_in(response)
    reason = challenge.parameters.get("error") if challenge else None
    return response.status == 403 or reason == "insufficient_scope"
