"""Smoke requests to a server that already runs, such as one on Kubernetes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.formats import Check
from imagepatch.proof.checklist import IMPORTS, Checklist
from imagepatch.proof.container_log import ContainerLog, new_log
from imagepatch.proof.in_container import client
from imagepatch.proof.patched_recipe import PatchedRecipe
from imagepatch.proof.results import Results
from imagepatch.proof.smoke.checks import (
    POLL_SECONDS,
    STILL_READY_PATIENCE,
    ServerUnderTest,
    await_ready,
    send_requests,
)
from imagepatch.proof.variables import Variables
from imagepatch.recipe import Readiness, read_exchanges, read_readiness
from imagepatch.support import Progress, Task

_NO_IMAGE = "--endpoint gives no image to run it in"


class Endpoint(ServerUnderTest):
    def __init__(
        self, url: str, ready: Readiness, log: ContainerLog, results: Results, progress: Progress
    ) -> None:
        super().__init__(ready, log, results, progress)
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
    url: str, recipes: Sequence[PatchedRecipe], progress: Progress, checks: list[Check], cache_root: Path
) -> None:
    url = _checked_url(url)
    if not any(recipe.smoke for recipe in recipes):
        raise UsageError("no recipe has `smoke` requests to send", "Add some, or verify an image instead.")
    variables = Variables()
    results = Results(checks, variables, cache_root)
    checklist = Checklist(
        results, "all", _NO_IMAGE, "--endpoint gives no base to run it on", has_endpoint=True
    )
    for recipe in recipes:
        results.enter("interpreter", recipe.name, IMPORTS, _NO_IMAGE)
        checklist.add(recipe)
    with new_log(variables) as no_log:
        runs = []
        for smoke in checklist.smokes:
            assert smoke.recipe.smoke
            smoke.exchanges = read_exchanges(smoke.recipe.smoke, variables)
            ready = read_readiness(smoke.recipe.smoke, variables)
            runs.append((Endpoint(url, ready, no_log, results, progress), smoke))
        runs[0][0].require_an_answer()
        for endpoint, smoke in runs:
            if await_ready(endpoint, [smoke]):
                send_requests(endpoint, [smoke])
    results.explain_unreached()
