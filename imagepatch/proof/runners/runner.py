"""What the proofs ask of a place that runs containers."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from imagepatch.errors import SurroundingsError
from imagepatch.image import Image, Source
from imagepatch.proof.calls import CALL_SECONDS, call_of, source_of
from imagepatch.proof.container_log import ContainerLog, new_log, quoted
from imagepatch.proof.patched_recipe import PatchedRecipe
from imagepatch.proof.recording import Recording
from imagepatch.proof.variables import Variables
from imagepatch.recipe import ContainerSection, Hardware, Runtime
from imagepatch.support import Progress

STATIC_HINT = "`--verify static` leaves out the container proofs."
CPU_HINT = "`--verify cpu` leaves out the proofs that need a GPU, and reports them as not-run."
OUT_OF_MEMORY = "out of memory"
_TICK_SECONDS = 0.5
_DRAIN_SECONDS = 3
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
    seconds: float = 0
    """The sum of the recipe's timeouts for it."""
    fixes: frozenset[str] = frozenset()
    """The variables that recipes set, for which `env` has the image's values."""

    def words(self, image_config: Mapping[str, Any]) -> list[str]:
        if self.entrypoint is not None:
            return [*self.entrypoint, *(self.command or ())]
        return [*(image_config.get("Entrypoint") or ()), *(self.command or image_config.get("Cmd") or ())]


def ending_of(exit_code: int, is_out_of_memory: bool) -> str:
    return f"exited with code {exit_code}" + f", {OUT_OF_MEMORY}" * is_out_of_memory


def python_command(python: str, script: str) -> tuple[str, ...]:
    # -S and -B: these scripts need nothing that is installed, and must leave nothing in a volume.
    return python, "-SBc", source_of(script)


Receiver = Callable[[bytes], object]


class Container(ABC):
    words: list[str]
    """The command that it started with, less any init."""
    env: Mapping[str, str] = {}
    """Variables that each call must be given, as the container's own settings lack them."""
    shares_network = False
    """With something that the recipe does not know of, such as a sidecar."""
    warning = ""
    """What every check that is made in it must say."""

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
        stdin = json.dumps({**call, "env": self.env}).encode() + b"\n"
        with self.execute(stdin, stdout.extend, output.write if output else stderr.extend) as has_ended:
            while not has_ended(_TICK_SECONDS):
                if _answers_in(stdout):
                    # A process that the call left behind may hold the stream open for ever.
                    has_ended(_DRAIN_SECONDS)
                    break
                last = stderr.rstrip().rpartition(b"\n")[2].decode("utf-8", "replace")
                tick(output.last_line() if output else last)
                if time.monotonic() > deadline:
                    raise NoAnswer(f"timed out after {seconds:g} s")
        for answer in _answers_in(stdout):
            return answer
        raise NoAnswer((stdout + stderr).decode("utf-8", "replace").strip() or "it ended without an answer")


def _answers_in(stdout: bytearray) -> list[Any]:
    """One, or none yet."""
    try:
        return [json.loads(stdout.rpartition(b"\n")[2])["answer"]]
    except (ValueError, KeyError, TypeError):
        return []


@dataclass
class Runner(ABC):
    variables: Variables
    progress: Progress
    platform: str | None
    """None where there may be machines of any."""
    side_by_side: int = 0
    """How many containers may run at once, each driven by a thread. 0 is one, without threads."""

    name: ClassVar[str]
    other_platform_hint: ClassVar[str]
    lacking_gpu_hint = "The engine took the request, so check the GPUs and the driver on its host."
    accounts_for_gpus: ClassVar[bool] = False
    """Whether it never ignores a request for GPUs."""

    @abstractmethod
    def require(self, hardware: Hardware) -> None:
        """Raise SurroundingsError unless containers can have it. There is no image yet."""

    @abstractmethod
    def check(self, sections: list[tuple[ContainerSection, Runtime]]) -> None:
        """Fail now on a setting that cannot be honoured, and remove what killed runs left."""

    @abstractmethod
    def check_source(self, source: Source, adds_layer: bool) -> None:
        """Fail now if `holding` would have no place for its images."""

    @abstractmethod
    def holding(self, source: Source, image: Image) -> AbstractContextManager[str]:
        """A name for `start`, good until the block ends. `image` is the source's, or derives from one."""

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

    def for_rehearsal(self, runtime: Runtime) -> Runtime:
        """The settings for a look around before a server starts."""
        return runtime

    @contextmanager
    def idle(
        self,
        image: str,
        recipe: PatchedRecipe,
        runtime: Runtime,
        recording: Recording | None = None,
        seconds: float = 0,
    ) -> Iterator[Container]:
        """A container in which only calls run, with the GPUs confirmed. Its faults are the surroundings'."""
        python, launch = recipe.python, recipe.launch
        program = Program(
            python,
            (python, "-SBc", _WAIT_FOR_STDIN),
            None,
            dict(launch.env),
            launch.working_dir,
            True,
            seconds,
            recipe.variables.intersection(launch.env),
        )
        with new_log(self.variables) as output:
            try:
                with self.start(image, program, runtime, output, recording) as container:
                    try:
                        self._confirm_gpus(container, runtime.hardware.gpus_needed)
                        yield container
                    except NoAnswer as silence:
                        ending = container.ending(patience=1)
                        if ending and OUT_OF_MEMORY in ending:
                            message = f"A container for {recipe.name} {ending}"
                            raise SurroundingsError(message, "Give the proofs more memory.") from None
                        cause = f"the container {ending}" if ending else self.variables.mask(str(silence))
                        cause += quoted("output", output.excerpt())
                        raise SurroundingsError(
                            f"{python} does not run in the image: {cause}",
                            f"The proofs need Python 3.8 or later: name it with `python:`. {STATIC_HINT}",
                        ) from None
            except CannotStart as refusal:
                raise SurroundingsError(
                    f"{self.name.capitalize()} cannot start {python} in the image for {recipe.name}: "
                    + self.variables.mask(str(refusal)),
                    "Check the recipe's `python` and container settings, which hold on the container's host. "
                    + STATIC_HINT,
                ) from None

    def _confirm_gpus(self, container: Container, needed: int) -> None:
        if not needed or (found := container.call(call_of("gpus.count_gpus")))["count"] >= needed:
            return
        lack = f"A proof needs {needed} GPU{'s' * (needed > 1)}, but in the container {found['detail']}"
        if not (self.accounts_for_gpus and found.get("has_no_sign")):
            raise SurroundingsError(lack, f"{self.lacking_gpu_hint} {CPU_HINT}")
        self.progress.note(f"warning: {lack}. {self.lacking_gpu_hint}")
        container.warning = (
            f"this ran with no GPU: {needed} asked for, but in the container {found['detail']}"
        )
