"""What the proofs ask of a place that runs containers."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from imagepatch.errors import SurroundingsError
from imagepatch.proof.calls import CALL_SECONDS, call_of, source_of
from imagepatch.proof.container_log import ContainerLog, new_log, quoted
from imagepatch.proof.executed import Recording
from imagepatch.proof.patched_recipe import PatchedRecipe
from imagepatch.proof.variables import Variables
from imagepatch.recipe import Hardware, Runtime
from imagepatch.support import Progress

STATIC_HINT = "`--verify static` leaves out the container proofs."
CPU_HINT = "`--verify cpu` leaves out the proofs that need a GPU, and reports them as not-run."
_TICK_SECONDS = 0.5
_WAIT_FOR_STDIN = "import sys; sys.stdin.buffer.read()"


class CannotStart(Exception):
    """The container could not be created or started. The message may hold a secret."""


class NoAnswer(Exception):
    """A call ended or timed out without an answer. The message may hold a secret."""


@dataclass(frozen=True)
class Program:
    """What a container runs. None is the image's own, and an entrypoint drops the image's command."""

    python: str
    entrypoint: tuple[str, ...] | None
    command: tuple[str, ...] | None = None
    env: dict[str, str] = field(default_factory=dict)
    """The runtime's variables win over these."""
    working_dir: str | None = None
    ends_with_stdin: bool = False
    """Stdin closes when imagepatch dies, however it dies. Any other program needs a guard to stop it."""


def python_command(python: str, script: str) -> tuple[str, ...]:
    # -S and -B: these scripts need nothing that is installed, and must leave nothing in a volume.
    return python, "-SBc", source_of(script)


Receiver = Callable[[bytes], object]


class Container(ABC):
    words: list[str]
    """The command that it started with, less any init."""

    @abstractmethod
    def ending(self, patience: float = 0) -> str | None:
        """How it ended, once its output is complete; None while it runs."""

    @abstractmethod
    def execute(
        self, stdin: bytes, stdout: Receiver, stderr: Receiver
    ) -> AbstractContextManager[Callable[[float], bool]]:
        """Run in_container/bootstrap.py. Gives a function that waits so many seconds for it to end."""

    def call(
        self,
        call: dict[str, Any],
        seconds: float = CALL_SECONDS,
        output: ContainerLog | None = None,
        tick: Callable[[str], None] = lambda line: None,
    ) -> Any:
        """The answer. What it prints goes to `output`, or else into an error, and its last line to `tick`."""
        stdout, stderr = bytearray(), bytearray()
        deadline = time.monotonic() + seconds
        stdin = json.dumps(call).encode() + b"\n"
        with self.execute(stdin, stdout.extend, output.write if output else stderr.extend) as has_ended:
            while not has_ended(_TICK_SECONDS):
                last = stderr.rstrip().rpartition(b"\n")[2].decode("utf-8", "replace")
                tick(output.last_line() if output else last)
                if time.monotonic() > deadline:
                    raise NoAnswer(f"timed out after {seconds:g} s")
        try:
            return json.loads(stdout.rpartition(b"\n")[2])["answer"]
        except (ValueError, KeyError, TypeError):
            said = (stdout + stderr).decode("utf-8", "replace").strip()
            raise NoAnswer(said or "it ended without an answer") from None


@dataclass
class Runner(ABC):
    variables: Variables
    progress: Progress
    platform: str

    @abstractmethod
    def require(self, hardware: Hardware) -> None:
        """Raise SurroundingsError unless containers can have it. There is no image yet."""

    @abstractmethod
    def start(
        self,
        image: str,
        program: Program,
        runtime: Runtime,
        output: ContainerLog,
        recording: Recording | None,
    ) -> AbstractContextManager[Container]:
        """A container that ends with the block, or with imagepatch. May raise CannotStart."""

    @contextmanager
    def idle(
        self, image: str, recipe: PatchedRecipe, runtime: Runtime, recording: Recording | None = None
    ) -> Iterator[Container]:
        """A container in which only calls run, with the GPUs confirmed. Its faults are the surroundings'."""
        python, launch = recipe.python, recipe.launch
        program = Program(
            python, (python, "-SBc", _WAIT_FOR_STDIN), None, dict(launch.env), launch.working_dir, True
        )
        with new_log(self.variables) as output:
            try:
                with self.start(image, program, runtime, output, recording) as container:
                    try:
                        _confirm_gpus(container, runtime.hardware.gpus_needed)
                        yield container
                    except NoAnswer as silence:
                        ending = container.ending(patience=1)
                        cause = f"the container {ending}" if ending else self.variables.mask(str(silence))
                        cause += quoted("output", output.excerpt())
                        raise SurroundingsError(
                            f"{python} does not run in the image: {cause}",
                            f"The proofs need Python 3.8 or later: name it with `python:`. {STATIC_HINT}",
                        ) from None
            except CannotStart as refusal:
                raise SurroundingsError(
                    f"The engine cannot start {python} in the image for {recipe.name}: "
                    + self.variables.mask(str(refusal)),
                    "Check the recipe's `python` and container settings, which hold on the engine's host. "
                    + STATIC_HINT,
                ) from None


def _confirm_gpus(container: Container, needed: int) -> None:
    if needed and (found := container.call(call_of("gpus.count_gpus")))["count"] < needed:
        raise SurroundingsError(
            f"A proof needs {needed} GPU{'s' * (needed > 1)}, but in the container {found['detail']}",
            f"The engine took the request, so check the GPUs and the driver on its host. {CPU_HINT}",
        )
