"""Smoke requests to a server that already runs, such as one on Kubernetes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.formats import Check
from imagepatch.proof.checklist import IMPORTS, Agenda
from imagepatch.proof.container_log import Output, new_output
from imagepatch.proof.in_container import client
from imagepatch.proof.patched_recipe import Subject
from imagepatch.proof.results import Ledger
from imagepatch.proof.smoke.checks import (
    POLL_SECONDS,
    STILL_READY_PATIENCE,
    Target,
    await_ready,
    send_requests,
)
from imagepatch.proof.variables import Variables
from imagepatch.recipe import Readiness, read_exchanges, read_readiness
from imagepatch.support import Progress, Task

_NO_IMAGE = "--endpoint gives no image to run it in"


class Endpoint(Target):
    def __init__(self, url: str, ready: Readiness, log: Output, ledger: Ledger, progress: Progress) -> None:
        super().__init__(ready, log, ledger, progress)
        self._url = url

    def client(self, function: str, longest: float, task: Task | None = None, **arguments: Any) -> Any:
        if task:
            arguments["say"] = task.status
        return getattr(client, function)(self._url, **arguments)

    def require_an_answer(self) -> None:
        """It should be running, so silence is not waited out as a model load is."""
        answer = self.poll(min(POLL_SECONDS, self.ready.timeout), STILL_READY_PATIENCE)
        if not answer["answered"]:
            raise SurroundingsError(
                f"No server answers at {self._url}: {answer['state']}",
                "Check the address and any port forward, and wait until the server listens.",
            )


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or "@" in parts.netloc or parts.query or parts.fragment or " " in url:
        raise UsageError(
            "--endpoint takes a URL such as http://HOST:8000, with no credentials or query",
            'A key goes into a request\'s `headers`, as in {Authorization: "Bearer ${API_KEY}"}.',
        )
    return url.rstrip("/")


def prove_endpoint(
    url: str, subjects: Sequence[Subject], progress: Progress, checks: list[Check], cache_root: Path
) -> None:
    url = _checked_url(url)
    if not any(subject.smoke for subject in subjects):
        raise UsageError("no recipe has `smoke` requests to send", "Add some, or verify an image instead.")
    variables = Variables()
    ledger = Ledger(checks, variables, cache_root)
    agenda = Agenda(ledger, "all", _NO_IMAGE, "--endpoint gives no base to run it on", has_endpoint=True)
    for subject in subjects:
        ledger.enter("interpreter", subject.name, IMPORTS, _NO_IMAGE)
        agenda.add(subject)
    with new_output(variables) as no_log:
        runs = []
        for recipe in agenda.smokes:
            assert recipe.subject.smoke
            recipe.exchanges = read_exchanges(recipe.subject.smoke, variables)
            ready = read_readiness(recipe.subject.smoke, variables)
            runs.append((Endpoint(url, ready, no_log, ledger, progress), recipe))
        runs[0][0].require_an_answer()
        for endpoint, recipe in runs:
            if await_ready(endpoint, [recipe]):
                send_requests(endpoint, [recipe])
    ledger.explain_unreached()
