"""Where the container proofs of one run take place: an engine, and containers made from settings."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from imagepatch.errors import SurroundingsError
from imagepatch.image.stores.engine import Engine
from imagepatch.proof.calls import call_of
from imagepatch.proof.container_log import Output, new_output, quoted
from imagepatch.proof.executed import Recording
from imagepatch.proof.patched_recipe import Subject
from imagepatch.proof.runners.containers import CannotStart, Container, NoAnswer, running
from imagepatch.proof.runners.hardware import GPU_HINT, find_access
from imagepatch.proof.variables import Variables
from imagepatch.recipe import Hardware, Runtime
from imagepatch.support import Progress

# Stdin closes when imagepatch dies, however it dies, and the container ends with all that runs in it.
_WAIT_FOR_STDIN = "import sys; sys.stdin.buffer.read()"
_STATIC_HINT = "`--verify static` leaves out the container proofs."


class Bench:
    def __init__(self, engine: Engine, variables: Variables, progress: Progress) -> None:
        self.engine = engine
        self.variables = variables
        self.progress = progress
        variables.engine_is_local = engine.api.base_url.startswith("http+docker://local")
        self._access: dict[Hardware, dict[str, Any]] = {}

    def access_to(self, hardware: Hardware) -> dict[str, Any]:
        if hardware not in self._access:
            self._access[hardware] = find_access(self.engine, hardware, self.variables)
        return self._access[hardware]

    def start(
        self, image: str, python: str, runtime: Runtime, output: Output, env: dict[str, str], **options: Any
    ) -> AbstractContextManager[Container]:
        """The runtime's variables win over `env`."""
        host = {
            "Binds": [volume for volume in runtime.volumes if ":" in volume],
            "ShmSize": runtime.shm_size,
            "IpcMode": runtime.ipc,
            "NetworkMode": runtime.network or "default",
            **self.access_to(runtime.hardware),
        }
        return running(
            self.engine,
            image,
            python,
            output,
            environment={**env, **dict(runtime.env)},
            volumes=[volume for volume in runtime.volumes if ":" not in volume],
            host_config={key: value for key, value in host.items() if value},
            **options,
        )

    @contextmanager
    def idle(
        self, image: str, subject: Subject, runtime: Runtime, recording: Recording | None = None
    ) -> Iterator[Container]:
        """A container in which only calls run, with the GPUs confirmed. Its faults are the surroundings'."""
        launch = subject.launch
        options = {
            "recording": recording,
            "entrypoint": [subject.python, "-SBc", _WAIT_FOR_STDIN],
            "working_dir": launch.working_dir,
            "stdin_open": True,
        }
        with new_output(self.variables) as output:
            try:
                with self.start(
                    image, subject.python, runtime, output, dict(launch.env), **options
                ) as container:
                    try:
                        self._confirm_gpus(container, runtime.hardware.gpus_needed)
                        yield container
                    except NoAnswer as silence:
                        ending = container.ending(patience=1)
                        cause = f"the container {ending}" if ending else self.variables.mask(str(silence))
                        cause += quoted("output", output.excerpt())
                        raise SurroundingsError(
                            f"{subject.python} does not run in the image: {cause}",
                            f"The proofs need Python 3.8 or later: name it with `python:`. {_STATIC_HINT}",
                        ) from None
            except CannotStart as refusal:
                raise SurroundingsError(
                    f"The engine cannot start {subject.python} in the image for {subject.name}: "
                    + self.variables.mask(str(refusal)),
                    "Check the recipe's `python` and container settings, which hold on the engine's host. "
                    + _STATIC_HINT,
                ) from None

    @staticmethod
    def _confirm_gpus(container: Container, needed: int) -> None:
        if not needed:
            return
        found = container.call(call_of("gpus.count_gpus"))
        if found["count"] < needed:
            raise SurroundingsError(
                f"A proof needs {needed} GPU{'s' * (needed > 1)}, but in the container {found['detail']}",
                GPU_HINT,
            )
