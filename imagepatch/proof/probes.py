"""Probes: Python that runs in the image, and passes by exiting 0."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from imagepatch.proof.calls import call_of
from imagepatch.proof.container_log import ContainerLog, new_log, quoted, says
from imagepatch.proof.patched_recipe import PatchedRecipe
from imagepatch.proof.recording import Recording
from imagepatch.proof.results import Baseline, CheckResult
from imagepatch.proof.runners.runner import OUT_OF_MEMORY, NoAnswer, Runner
from imagepatch.recipe import ProbeSettings


@dataclass(frozen=True)
class ProbeProof:
    runner: Runner
    recipe: PatchedRecipe
    settings: ProbeSettings
    entry: CheckResult

    def on_patched(self, image: str, recording: Recording | None) -> None:
        with self._run(image, self.entry, f"Probe: {self.entry.check.name}", recording) as (failure, _):
            self.entry.conclude(failure)

    def on_base(self, base: str, baseline: Baseline) -> None:
        title = f"Probe on the base: {self.entry.check.name}"
        # A traceback quotes the probe's own line, with its message, whatever went wrong on that line.
        quotes = {f"    {line.strip()}" for line in self.settings.source.splitlines()}
        unpatched = replace(self, recipe=self.recipe.unpatched)
        with unpatched._run(base, baseline.entry, title) as (failure, output):
            said = "\n".join(line for line in output.unmasked().splitlines() if line not in quotes)
            baseline.judge(failure, says(said, self.settings.base_fails or ""))

    @contextmanager
    def _run(
        self, image: str, entry: CheckResult, title: str, recording: Recording | None = None
    ) -> Iterator[tuple[str | None, ContainerLog]]:
        """How it failed, if it did, and its output, which is then kept."""
        runner, recipe, settings = self.runner, self.recipe, self.settings
        call = call_of("launch.run_probe", python=recipe.python, words=recipe.words, source=settings.source)
        with new_log(runner.variables) as output:
            with (
                runner.progress.task(title) as task,
                runner.idle(image, recipe, settings.runtime, recording, settings.timeout) as container,
            ):
                output.warning = container.warning
                try:
                    code, lacked_memory = container.call(call, settings.timeout, output, task.status)
                    how = f"killed by signal {-code}" if code < 0 else f"exit code {code}"
                    ending = how + f", {OUT_OF_MEMORY}" * lacked_memory if code else None
                except NoAnswer as silence:
                    if container.ending(patience=0.5):
                        raise
                    ending = runner.variables.mask(str(silence))
            yield ending and ending + quoted("output", output.excerpt()), output
            entry.results.keep(output, f"{recipe.name}-{entry.check.name}", [entry])
