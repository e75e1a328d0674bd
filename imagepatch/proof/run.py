"""The proofs that need a container: interpreter, probes and smoke, each before its baseline."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from imagepatch.errors import SurroundingsError
from imagepatch.formats import Check
from imagepatch.image import Source, Stores, runs_on
from imagepatch.proof.checklist import SERVER_IMPORTS, Agenda, is_left_out_on_cpu, needs_interpreter
from imagepatch.proof.executed import Recording, WatchedEdit
from imagepatch.proof.patched_recipe import Level, PatchedFile, Runnable, Subject
from imagepatch.proof.results import Ledger
from imagepatch.proof.variables import Variables
from imagepatch.recipe import (
    Probe,
    Runtime,
    Server,
    Smoke,
    read_exchanges,
    read_hardware,
    read_probe,
    read_server,
)
from imagepatch.support import SILENT, Progress

if TYPE_CHECKING:
    from imagepatch.proof.runners.engine import Bench
    from imagepatch.proof.smoke.server import ServerRun

__all__ = ["Level", "PatchedFile", "Subject", "preflight", "prove", "require_platform"]


def require_platform(stores: Stores, source: Source, level: Level) -> None:
    """Only `--platform all` excuses a foreign image from its container proofs."""
    if level == "static" or source.platform == "all":
        return
    platform, own = source.images[0].platform, _bench(stores, Variables(), SILENT).engine.platform
    if not runs_on(platform, own):
        raise SurroundingsError(
            f"The container proofs cannot run: the image is for {platform}, and the engine runs {own}",
            f"Name a {platform} engine in DOCKER_HOST. `--verify static` reports those proofs as not-run.",
        )


def preflight(stores: Stores, proofs: Sequence[tuple[list[Probe], Smoke | None]], level: Level) -> None:
    """Stop now if a proof that is due cannot run: no engine, no GPU, an unset variable, a missing file."""
    if level == "static":
        return
    variables = Variables()
    bench = _bench(stores, variables, SILENT)
    stores.engine_to_change()
    sections = [section for probes, smoke in proofs for section in (*probes, smoke) if section]
    due = [section for section in sections if not is_left_out_on_cpu(section, level, variables)]
    for section in due:
        bench.access_to(read_hardware(section, variables))
    for section in due:
        if isinstance(section, Probe):
            read_probe(section, variables)
        else:
            read_server(section, variables)
            read_exchanges(section, variables)


def prove(
    stores: Stores,
    image: Runnable,
    base: Runnable | None,
    subjects: Sequence[Subject],
    *,
    level: Level,
    platform: str,
    progress: Progress,
    checks: list[Check],
    watched: Sequence[WatchedEdit] = (),
) -> dict[str, str]:
    """Add every container check to `checks`, and say for each recipe why proofs were left out, if any were.

    A failed check raises nothing. No `base` is --no-baseline.
    """
    ledger = Ledger(checks, Variables(), stores.cache.root)
    bench = None if level == "static" else _bench(stores, ledger.variables, progress)
    no_containers = None
    if bench is None:
        no_containers = "--verify static leaves it out"
    elif not runs_on(platform, bench.engine.platform):
        no_containers = f"the image is for {platform}, and the engine runs {bench.engine.platform}"
    agenda = Agenda(ledger, level, no_containers, "--no-baseline leaves it out")
    subjects = [replace(subject, base=subject.base or base) for subject in subjects]
    for subject in subjects:
        agenda.add(subject)
    if bench and (agenda.imports or agenda.probes or agenda.smokes):
        _run(bench, agenda, subjects, image, watched)
        ledger.explain_unreached()
    return {
        subject.name: no_containers or "--verify cpu leaves out a proof that may reach the edits"
        for subject in subjects
        if no_containers
        or any(
            each and is_left_out_on_cpu(each, level, ledger.variables)
            for each in (*subject.probes, subject.smoke)
        )
    }


def _bench(stores: Stores, variables: Variables, progress: Progress) -> "Bench":
    from imagepatch.proof.runners.engine import Bench

    try:
        return Bench(stores.engine(), variables, progress)
    except SurroundingsError as error:
        hint = (
            error.hint if "--verify" in error.hint else f"{error.hint} `--verify static` needs no container."
        )
        raise SurroundingsError(error.message, hint) from error


def _run(
    bench: "Bench",
    agenda: Agenda,
    subjects: Sequence[Subject],
    image: Runnable,
    watched: Sequence[WatchedEdit],
) -> None:
    """Cheap proofs come first, and a failure spares the stages after it."""
    from imagepatch.proof.interpreter import prove_imports
    from imagepatch.proof.probes import ProbeProof

    ledger = agenda.ledger
    # Reading every setting first means that every secret is known before any output is.
    probes = [
        (ProbeProof(bench, subject, read_probe(probe, ledger.variables), entry), baseline)
        for subject, probe, entry, baseline in agenda.probes
    ]
    servers = _server_runs(bench, agenda, subjects)
    with ExitStack() as images:
        patched = images.enter_context(image())

        @cache
        def unpatched(base: Runnable | None) -> str:
            assert base
            return images.enter_context(base())

        prove_imports(bench, patched, agenda.imports)
        if ledger.has_failure:
            return
        uses = [(proof.subject, proof.settings.runtime) for proof, _ in probes]
        uses += [(run.recipes[0].subject, run.server.runtime) for run in servers]
        recording = _recording(bench, patched, watched, uses) if watched and uses else None
        for proof, baseline in probes:
            if proof.on_patched(patched, recording) and baseline and baseline.entry.is_due:
                proof.on_base(unpatched(proof.subject.base), baseline)
        for server in servers:
            if not ledger.has_failure:
                server.on_patched(patched, recording)
            for base, steps in server.steps_by_base().items():
                if not ledger.has_failure:
                    server.on_base(unpatched(base), steps)
        if recording:
            recording.conclude()


def _recording(
    bench: "Bench", image: str, watched: Sequence[WatchedEdit], uses: list[tuple[Subject, Runtime]]
) -> Recording:
    recording = Recording(watched)
    # A file put under a mount would be written to the engine's host.
    mounts = [volume.split(":")[1] for _, runtime in uses for volume in runtime.volumes if ":" in volume]
    with (
        bench.progress.task("Finding the changed code"),
        bench.idle(image, uses[0][0], Runtime(network="none")) as container,
    ):
        recording.prepare(container.call(recording.survey_call(mounts)))
    return recording


def _server_runs(bench: "Bench", agenda: Agenda, subjects: Sequence[Subject]) -> "list[ServerRun]":
    from imagepatch.proof.smoke.server import ServerRun

    ledger = agenda.ledger
    runs: dict[Server, ServerRun] = {}
    for checks in agenda.smokes:
        assert checks.subject.smoke
        server = read_server(checks.subject.smoke, ledger.variables)
        checks.read_exchanges(ledger.variables)
        runs.setdefault(server, ServerRun(bench, ledger, server)).recipes.append(checks)
    # A recipe with no smoke run of its own relies on every server that starts.
    with_own_server = {checks.subject.name for checks in agenda.smokes}
    for run in runs.values():
        sharing = {checks.subject.name for checks in run.recipes}
        run.imports = [
            (subject, ledger.enter("interpreter", subject.name, SERVER_IMPORTS))
            for subject in subjects
            if needs_interpreter(subject) and (subject.name in sharing or subject.name not in with_own_server)
        ]
    return list(runs.values())
