"""A smoke run in containers, of the patched server and of the base's."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from imagepatch.errors import SurroundingsError
from imagepatch.proof.calls import CALL_SECONDS, call_of
from imagepatch.proof.container_log import ContainerLog, new_log, says
from imagepatch.proof.interpreter import check_imports, check_mounts
from imagepatch.proof.patched_recipe import ImageLoader, PatchedRecipe
from imagepatch.proof.recording import Recording
from imagepatch.proof.results import CheckResult, Results
from imagepatch.proof.runners.runner import CannotStart, Container, NoAnswer, Program, Runner
from imagepatch.proof.smoke.checks import (
    AFTERMATH_SECONDS,
    RequestCheck,
    ServerGone,
    ServerUnderTest,
    SmokeChecks,
    await_ready,
    send_requests,
)
from imagepatch.recipe import Exchange, Server
from imagepatch.support import Task

Steps = list[tuple[RequestCheck, Exchange]]


class ServerInContainer(ServerUnderTest):
    def __init__(self, run: "ServerRun", container: Container | str, log: ContainerLog) -> None:
        """In place of a container, why it could not start."""
        super().__init__(run.server.ready, log, run.results, run.runner.progress)
        self._url = run.server.url
        self._container = container

    @contextmanager
    def container(self) -> Iterator[Container]:
        if isinstance(self._container, str):
            raise ServerGone(f"could not start ({self._mask(self._container)})")
        try:
            yield self._container
        except NoAnswer as silence:
            ending = self._container.ending(patience=3)
            raise ServerGone(ending or f"could not be checked ({self._mask(str(silence))})") from None

    def client(self, function: str, longest: float, task: Task | None = None, **arguments: Any) -> Any:
        def show(said: str) -> None:
            if task:
                task.status(self._mask(said) or self.log.last_line())

        call = call_of(f"client.{function}", url=self._url, **arguments)
        with self.container() as container:
            return container.call(call, longest + CALL_SECONDS, tick=show)


@dataclass
class ServerRun:
    """The recipes that share one server's settings."""

    runner: Runner
    results: Results
    server: Server
    smokes: list[SmokeChecks] = field(default_factory=list)
    imports: list[tuple[PatchedRecipe, CheckResult]] = field(default_factory=list)

    @property
    def _first(self) -> PatchedRecipe:
        return self.smokes[0].recipe

    def on_patched(self, image: str, recording: Recording | None) -> None:
        self._inspect_surroundings(image, self.imports)
        if self.results.has_failure:
            return
        with new_log(self.runner.variables) as log:
            with self._serving(image, log, recording) as target:
                if await_ready(target, self.smokes) and self._check_imports(target):
                    send_requests(target, self.smokes)
            entries = [
                *(entry for _, entry in self.imports),
                *(e for each in self.smokes for e in each.entries),
            ]
            self.results.keep(log, f"{self._first.name}-server", entries)

    def _inspect_surroundings(self, image: str, imports: list[tuple[PatchedRecipe, CheckResult]]) -> None:
        """Try the server's settings without the server, so that its failures are its own."""
        with self.runner.idle(
            image, self._first, self.runner.for_rehearsal(self.server.runtime)
        ) as container:
            if container.call(call_of("client.port_answers", url=self.server.url)):
                raise self._port_taken("answers before the server has started")
            for recipe, entry in imports:
                check_mounts(container, recipe, entry)

    def _port_taken(self, how: str) -> SurroundingsError:
        smoke = self._first.smoke
        assert smoke
        return SurroundingsError(
            f"Port {smoke.port} {how}, so the requests of {self._first.name} would reach another server",
            "Stop what listens there, choose another `port`, or leave out `network`.",
        )

    @contextmanager
    def _serving(
        self, image: str, log: ContainerLog, recording: Recording | None = None
    ) -> Iterator[ServerInContainer]:
        # Otherwise a traceback may wait in a buffer while the log is searched for it.
        env = {"PYTHONUNBUFFERED": "1"}
        server = self.server
        requests = sum(exchange.longest_seconds for each in self.smokes for exchange in each.exchanges)
        seconds = server.ready.timeout + requests
        program = Program(self._first.python, server.entrypoint, server.command, env, seconds=seconds)
        with ExitStack() as stack:
            container: Container | str
            try:
                start = self.runner.start(image, program, self.server.runtime, log, recording)
                container = stack.enter_context(start)
                log.warning = container.warning
            except CannotStart as refusal:
                container = str(refusal)
            yield ServerInContainer(self, container, log)

    def _refuse_foreign_listener(self, container: Container) -> None:
        call = call_of("launch.port_is_foreign", port=self.server.port)
        if (self.server.runtime.shares_network or container.shares_network) and container.call(call):
            raise self._port_taken("was taken by a process outside the container")

    def _check_imports(self, target: ServerInContainer) -> bool:
        """Only now, since a start-up script may install packages or set variables."""
        pythons = {checks.recipe.python for checks in self.smokes}
        try:
            with target.container() as container:
                self._refuse_foreign_listener(container)
                for recipe, entry in self.imports:
                    if recipe.python in pythons or self._first.interpreter is None:
                        check_imports(container, recipe, entry, container.words, self.server.port)
                    else:
                        check_imports(container, recipe, entry, [])
        except ServerGone as gone:
            for checks in self.smokes:
                checks.ready.fail(target.with_log(f"the server {gone} as soon as it was ready"))
        return not self.results.has_failure

    def steps_by_base(self) -> dict[ImageLoader, Steps]:
        """Each recipe's requests up to its last baseline, as earlier ones may prepare the ground."""
        steps: dict[ImageLoader, Steps] = {}
        for checks in self.smokes:
            pairs = list(zip(checks.steps, checks.exchanges, strict=True))
            while pairs and not ((baseline := pairs[-1][0].baseline) and baseline.entry.is_due):
                pairs.pop()
            if pairs and checks.recipe.base:
                steps.setdefault(checks.recipe.base, []).extend(pairs)
        return steps

    def on_base(self, base: str, pending: Steps) -> None:
        entries = [step.baseline.entry for step, _ in pending if step.baseline]
        # A bug that kills the server must not be taken for the reason that the next request fails.
        while pending:
            if self.server.runtime.shares_network:
                self._inspect_surroundings(base, [])
            due = [entry for entry in entries if entry.is_due]
            with new_log(self.runner.variables) as log:
                with self._serving(base, log) as target:
                    pending = self._run_baselines(target, pending)
                self.results.keep(log, f"{self._first.name}-base-server", due)

    def _run_baselines(self, target: ServerInContainer, pending: Steps) -> Steps:
        """Returns the steps that need a new server."""
        if never_ready := target.why_never_ready("Waiting for the base's server"):
            for step, exchange in pending:
                if step.baseline:
                    step.baseline.judge(never_ready, says(target.log.unmasked(), exchange.base_fails or ""))
            return []
        with suppress(ServerGone), target.container() as container:
            self._refuse_foreign_listener(container)
        for index, (step, exchange) in enumerate(pending):
            since = target.log.size
            failure = target.send(exchange, f"Request to the base: {step.request.title}")
            dead = target.why_unready(AFTERMATH_SECONDS if step.baseline and not failure else 0)
            if step.baseline:
                said = [*(failure.said if failure else ()), target.log.unmasked(since)]
                says_it = any(says(text, exchange.base_fails or "") for text in said)
                step.baseline.judge(failure.detail if failure else dead, says_it)
            if dead:
                return pending[index + 1 :]
        return []
