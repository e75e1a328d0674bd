"""The proofs that need a container: interpreter, probes and smoke, each before its baseline."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

from imagepatch.errors import SurroundingsError
from imagepatch.formats import Check
from imagepatch.image import Image, Reference, Source, Stores, runs_on
from imagepatch.proof.checklist import SERVER_IMPORTS, Checklist, is_left_out_on_cpu, needs_interpreter
from imagepatch.proof.interpreter import prove_imports
from imagepatch.proof.patched_recipe import ImageLoader, Level, PatchedRecipe
from imagepatch.proof.probes import ProbeProof
from imagepatch.proof.recording import Recording, WatchedEdit
from imagepatch.proof.results import Results
from imagepatch.proof.runners.kubernetes.cluster import Cluster
from imagepatch.proof.runners.runner import STATIC_HINT, Runner
from imagepatch.proof.smoke.server import ServerRun
from imagepatch.proof.steps import Step, run_steps
from imagepatch.proof.variables import Variables
from imagepatch.recipe import (
    Probe,
    Recipe,
    Runtime,
    Server,
    Smoke,
    read_exchanges,
    read_hardware,
    read_probe,
    read_runtime,
    read_server,
)


class Prover:
    """The container proofs of one command. It reads each setting, and tries the hardware, once."""

    def __init__(
        self,
        stores: Stores,
        recipes: Sequence[Recipe],
        level: Level,
        cluster: Cluster | None = None,
        pushes_to: Reference | None = None,
    ) -> None:
        """Without a cluster the proofs run on the engine. `pushes_to` is where a pass will be published."""
        self.level = level
        self._stores = stores
        self._recipes = recipes
        self._cluster = cluster
        self._pushes_to = pushes_to
        self._variables = Variables()
        self._read: dict[int, Any] = {}

    @cached_property
    def _runner(self) -> Runner:
        if self._cluster:
            from imagepatch.proof.runners.kubernetes.runner import KubernetesRunner

            return KubernetesRunner(self._cluster, self._stores, self._variables, self._pushes_to)
        from imagepatch.proof.runners.engine import EngineRunner

        try:
            return EngineRunner(self._stores, self._variables)
        except SurroundingsError as error:
            hint = error.hint if "--verify" in error.hint else f"{error.hint} {STATIC_HINT}"
            raise SurroundingsError(error.message, hint) from error

    def check_before_opening(self, location: str) -> None:
        """Merely opening one of these can take a minute. Elsewhere, a mistake in the location comes first."""
        if self.level != "static" and location.startswith(("docker-daemon:", "docker-archive:")):
            self._preflight()

    def check_can_run(self, source: Source, adds_layer: bool = True) -> None:
        """Stop now if a due proof cannot run: no engine, no GPU, an unset variable, a missing file."""
        if self.level == "static":
            return
        # Only `--platform all` excuses a foreign image from its container proofs.
        if source.platform != "all" and (cause := self.why_foreign(source.images[0].platform)):
            raise SurroundingsError(
                f"The container proofs cannot run: {cause}",
                f"{self._runner.other_platform_hint} {STATIC_HINT}",
            )
        self._runner.check_source(source, adds_layer)
        self._preflight()

    def why_foreign(self, platform: str) -> str | None:
        runner = self._runner
        if runner.platform is None or runs_on(platform, runner.platform):
            return None
        return f"the image is for {platform}, and {runner.name} runs {runner.platform}"

    def loader(self, source: Source, image: Image) -> ImageLoader:
        """`image` is one of the source's, or derives from one."""
        if self.level != "static":
            self._runner.check_source(source, adds_layer=False)
        return lambda: self._runner.holding(source, image)

    def _preflight(self) -> None:
        runner = self._runner
        sections = [each for recipe in self._recipes for each in (*recipe.probes, recipe.smoke) if each]
        due = [each for each in sections if not is_left_out_on_cpu(each, self.level, self._variables)]
        for section in due:
            runner.require(read_hardware(section, self._variables))
        for section in due:
            self._settings(section)
        runner.check([(section, read_runtime(section, self._variables)) for section in due])

    def _settings(self, section: Probe | Smoke) -> Any:
        """A probe's settings, or a server's with its exchanges."""
        if id(section) not in self._read:
            self._read[id(section)] = (
                read_probe(section, self._variables)
                if isinstance(section, Probe)
                else (read_server(section, self._variables), read_exchanges(section, self._variables))
            )
        return self._read[id(section)]

    def prove(
        self,
        image: ImageLoader,
        base: ImageLoader | None,
        recipes: Sequence[PatchedRecipe],
        platform: str,
        checks: list[Check],
        watched: Sequence[WatchedEdit] = (),
    ) -> dict[str, str]:
        """Add every container check to `checks`, and say for each recipe why any proofs were left out.

        A failed check raises nothing. No `base` is --no-baseline.
        """
        results = Results(checks, self._variables, self._stores.cache.root)
        no_containers = (
            "--verify static leaves it out" if self.level == "static" else self.why_foreign(platform)
        )
        checklist = Checklist(results, self.level, no_containers, "--no-baseline leaves it out")
        recipes = [replace(recipe, base=recipe.base or base) for recipe in recipes]
        for recipe in recipes:
            checklist.add(recipe)
        if checklist.imports or checklist.probes or checklist.smokes:
            self._run(checklist, recipes, image, watched)
            results.explain_unreached()
        return {
            recipe.name: no_containers or "--verify cpu leaves out a proof that may reach the edits"
            for recipe in recipes
            if no_containers
            or any(
                each and is_left_out_on_cpu(each, self.level, self._variables)
                for each in (*recipe.probes, recipe.smoke)
            )
        }

    def _run(
        self,
        checklist: Checklist,
        recipes: Sequence[PatchedRecipe],
        image: ImageLoader,
        watched: Sequence[WatchedEdit],
    ) -> None:
        """Cheap proofs come first, and a failure spares the stages after it."""
        results, runner = checklist.results, self._runner
        # Reading every setting first means that every secret is known before any output is.
        probes = [
            (ProbeProof(runner, recipe, self._settings(probe), entry), baseline)
            for recipe, probe, entry, baseline in checklist.probes
        ]
        servers = self._server_runs(checklist, recipes)
        with ExitStack() as images:
            patched = images.enter_context(image())

            @cache
            def unpatched(base: ImageLoader | None) -> str:
                assert base
                return images.enter_context(base())

            def no_failure() -> bool:
                return not results.has_failure

            def on_base(run: Callable[[str, Any], None], base: ImageLoader | None, work: object) -> None:
                run(unpatched(base), work)

            uses = [(proof.recipe, proof.settings.runtime) for proof, _ in probes]
            uses += [(run.smokes[0].recipe, run.server.runtime) for run in servers]
            recording = Recording(watched) if watched and uses else None
            steps = [Step(partial(prove_imports, runner, patched, checklist.imports))]
            if recording:
                steps.append(Step(partial(_survey, runner, patched, recording, uses), no_failure))
            run_steps(steps, results, runner.side_by_side)
            if results.has_failure:
                return
            steps = []
            for proof, baseline in probes:
                steps.append(Step(partial(proof.on_patched, patched, recording)))
                if baseline and baseline.entry.is_due:
                    run = partial(on_base, proof.on_base, proof.recipe.base, baseline)
                    steps.append(Step(run, proof.entry.has_passed))
            for server in servers:
                steps.append(Step(partial(server.on_patched, patched, recording), no_failure))
                for base, requests in server.steps_by_base().items():
                    steps.append(Step(partial(on_base, server.on_base, base, requests), no_failure))
            run_steps(steps, results, runner.side_by_side)
            if recording:
                recording.conclude()

    def _server_runs(self, checklist: Checklist, recipes: Sequence[PatchedRecipe]) -> list[ServerRun]:
        results = checklist.results
        runs: dict[Server, ServerRun] = {}
        for checks in checklist.smokes:
            assert checks.recipe.smoke
            server, checks.exchanges = self._settings(checks.recipe.smoke)
            runs.setdefault(server, ServerRun(self._runner, results, server)).smokes.append(checks)
        # A recipe with no smoke run of its own relies on every server that starts.
        with_own_server = {checks.recipe.name for checks in checklist.smokes}
        for run in runs.values():
            sharing = {checks.recipe.name for checks in run.smokes}
            run.imports = [
                (recipe, results.enter("interpreter", recipe.name, SERVER_IMPORTS))
                for recipe in recipes
                if needs_interpreter(recipe)
                and (recipe.name in sharing or recipe.name not in with_own_server)
            ]
        return list(runs.values())


def _survey(
    runner: Runner, image: str, recording: Recording, uses: list[tuple[PatchedRecipe, Runtime]]
) -> None:
    # A file put under a mount would be written to the engine's host.
    mounts = [volume.split(":")[1] for _, runtime in uses for volume in runtime.volumes if ":" in volume]
    with (
        runner.progress.task("Finding the changed code"),
        runner.idle(image, uses[0][0], Runtime(network="none")) as container,
    ):
        recording.prepare(container.call(recording.survey_call(mounts)))
