"""Smoke requests against a server, wherever it runs."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from imagepatch.proof.container_log import ContainerLog, quoted, shorten
from imagepatch.proof.patched_recipe import PatchedRecipe
from imagepatch.proof.results import Baseline, CheckResult, Results
from imagepatch.recipe import Exchange, Readiness, Request
from imagepatch.support import Progress, Task

POLL_SECONDS = 3.0
# A crash often follows the reply that caused it.
AFTERMATH_SECONDS = 2.0
STILL_READY_PATIENCE = 30.0
_BODY_WIDTH = 1500


class ServerGone(Exception):
    """The server's container has ended, or can no longer run the client. The message is masked."""


class Failure(NamedTuple):
    detail: str
    said: list[str]
    """The unmasked replies, for `base_fails` to be looked for in."""


class ServerUnderTest(ABC):
    """A server, and a place to run in_container/client.py against it."""

    def __init__(self, ready: Readiness, log: ContainerLog, results: Results, progress: Progress) -> None:
        self.ready = ready
        self.log = log
        self._mask = results.variables.mask
        self._progress = progress

    @abstractmethod
    def client(self, function: str, longest: float, task: Task | None = None, **arguments: Any) -> Any:
        """Call a function of the client, which takes `longest` seconds at worst. May raise ServerGone."""

    def poll(self, seconds: float, patience: float) -> dict[str, Any]:
        arguments = {"path": self.ready.path, "seconds": seconds, "patience": patience}
        return dict(self.client("poll_ready", seconds + patience, None, **arguments))

    def with_log(self, text: str, since: int = 0) -> str:
        return text + quoted("from the server's log", self.log.excerpt(since) or self.log.excerpt())

    def why_never_ready(self, title: str) -> str | None:
        deadline = time.monotonic() + self.ready.timeout
        with self._progress.task(title) as task:
            while True:
                left = max(deadline - time.monotonic(), 0)
                try:
                    answer = self.poll(min(left, POLL_SECONDS), max(left, 1))
                except ServerGone as gone:
                    return self.with_log(f"the server {gone} before it was ready")
                if answer["ready"]:
                    return None
                state = self._mask(f"{self.ready.path}: {answer['state']}")
                if time.monotonic() >= deadline:
                    return self.with_log(
                        f"the server was not ready within {self.ready.timeout:g} s ({state})"
                    )
                task.status(self.log.last_line() or state)

    def why_unready(self, seconds: float = 0) -> str | None:
        """Why it is not ready now, or stops being so within `seconds`."""
        deadline = time.monotonic() + seconds
        while True:
            is_last = time.monotonic() >= deadline
            try:
                answer = self.poll(0, STILL_READY_PATIENCE)
            except ServerGone as gone:
                return self.with_log(f"the server {gone}")
            if not answer["ready"]:
                self.log.settle()
                state = self._mask(f"{self.ready.path}: {answer['state']}")
                return self.with_log(f"the server is no longer ready ({state})")
            if is_last:
                return None
            time.sleep(min(1, max(deadline - time.monotonic(), 0)))

    def send(self, exchange: Exchange, title: str) -> Failure | None:
        since = self.log.size
        arguments = {"members": exchange.members, "rounds": exchange.rounds}
        with self._progress.task(title) as task:
            try:
                failures = self.client("send", exchange.longest_seconds, task, **arguments)
            except ServerGone as gone:
                return Failure(self.with_log(f"the server {gone} during the request", since), [])
        if not failures:
            return None
        self.log.settle()
        reason, body = (shorten(self._mask(failures[0][key]), _BODY_WIDTH) for key in ("reason", "body"))
        others = f" (and {len(failures) - 1} more failed)" if len(failures) > 1 else ""
        detail = self.with_log(reason + others + quoted("reply", body), since)
        return Failure(detail, [failure["said"] for failure in failures])


@dataclass(frozen=True)
class RequestCheck:
    request: Request
    entry: CheckResult
    baseline: Baseline | None


@dataclass
class SmokeChecks:
    """One recipe's entries for a smoke run."""

    recipe: PatchedRecipe
    ready: CheckResult
    steps: list[RequestCheck]
    still_ready: CheckResult
    exchanges: list[Exchange] = field(default_factory=list)
    """One for each step, once the run is known to be due."""

    @classmethod
    def enter(
        cls, results: Results, recipe: PatchedRecipe, left_out: str | None, baseline_left_out: str | None
    ) -> "SmokeChecks":
        assert recipe.smoke
        ready = results.enter("smoke", recipe.name, "the server becomes ready", left_out)
        steps = []
        for request in recipe.smoke.requests:
            entry = results.enter("smoke", recipe.name, request.title, left_out)
            steps.append(
                RequestCheck(request, entry, Baseline.enter(entry, request.base_fails, baseline_left_out))
            )
        return cls(
            recipe, ready, steps, results.enter("smoke", recipe.name, "the server stays ready", left_out)
        )

    @property
    def entries(self) -> list[CheckResult]:
        return [self.ready, *(step.entry for step in self.steps), self.still_ready]


def await_ready(target: ServerUnderTest, smokes: list[SmokeChecks]) -> bool:
    failure = target.why_never_ready("Waiting for the server")
    for checks in smokes:
        checks.ready.conclude(failure)
    return failure is None


def send_requests(target: ServerUnderTest, smokes: list[SmokeChecks]) -> None:
    """Send every request, for as long as the server lives."""
    dead = None
    for step, exchange in (
        pair for checks in smokes for pair in zip(checks.steps, checks.exchanges, strict=True)
    ):
        failure = target.send(exchange, f"Request: {step.request.title}")
        step.entry.conclude(failure.detail if failure else None)
        if failure and (dead := target.why_unready()):
            # The request's own detail has the log.
            dead = dead.partition("\n")[0]
            break
    dead = dead or target.why_unready(AFTERMATH_SECONDS)
    for checks in smokes:
        checks.still_ready.conclude(dead)
