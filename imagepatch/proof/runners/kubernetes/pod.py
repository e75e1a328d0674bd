"""A pod's container. Only a report from the cluster counts as its ending, and never a silence."""

import json
import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, Any, NoReturn

from imagepatch.errors import SurroundingsError
from imagepatch.proof.calls import CALL_SECONDS, call_of, source_of
from imagepatch.proof.recording import LOG
from imagepatch.proof.runners.kubernetes.job import Job
from imagepatch.proof.runners.runner import (
    CannotStart,
    Container,
    NoAnswer,
    Receiver,
    ending_of,
    python_command,
)
from imagepatch.support import KubectlError, end_kubectl, new_mark

STATUS_SECONDS = 30
"""How long the kubelet may take to report that a container has ended."""
_STARTED = re.compile(rb"imagepatch: started (.*)\n")
_ECHO = b"\0"
_LAST_WORDS = 1 << 12
# Of a termination message the kubelet keeps so many bytes for a container, and for all of a pod's.
_MESSAGE_BYTES, _ALL_MESSAGE_BYTES = 4096, 12288


class Exec:
    """`kubectl exec`. Stdin stays open until `close`, or until imagepatch dies."""

    def __init__(self, job: Job, words: tuple[str, ...], stdin: bytes, stdout: Receiver, stderr: Receiver):
        place = (job.pod_name, f"--container={job.manifest.container['name']}")
        self._process = process = job.cluster.kubectl.start("exec", "--stdin", *place, "--", *words)
        self._cluster = job.cluster
        self._has_echoed = threading.Event()
        self.last_words = b""
        self.code: int | None = None
        """Once `wait` has seen it end."""

        def note(chunk: bytes) -> None:
            if _ECHO in chunk:
                self._has_echoed.set()
            self.last_words = (self.last_words + chunk.replace(_ECHO, b""))[-_LAST_WORDS:]
            stderr(chunk)

        work = ((_send, process.stdin, stdin), (_pump, process.stdout, stdout), (_pump, process.stderr, note))
        self._threads = [threading.Thread(target=each[0], args=each[1:], daemon=True) for each in work]
        for thread in self._threads:
            thread.start()

    def wait(self, seconds: float) -> bool:
        """Whether it has ended, with its output complete."""
        self._cluster.stop_if_unwanted()
        try:
            self.code = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return False
        for thread in self._threads:
            thread.join(5)
        return True

    def echoes(self) -> bool:
        """Whether the gate returns a byte, or the stream ends."""
        assert self._process.stdin
        self._has_echoed.clear()
        _send(self._process.stdin, _ECHO)
        deadline = time.monotonic() + STATUS_SECONDS * 2
        while not self._has_echoed.wait(0.1) and not self.wait(0):
            if time.monotonic() > deadline:
                return False
        return True

    @property
    def is_cut(self) -> bool:
        """Whether it ended with no word of its command's failure. kubectl may exit 0 on a lost connection."""
        return f"terminated with exit code {self.code}\n".encode() not in self.last_words

    def close(self) -> None:
        end_kubectl(self._process)
        for thread in self._threads:
            thread.join(5)
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()


def _send(pipe: IO[bytes], content: bytes) -> None:
    with suppress(OSError, ValueError):
        pipe.write(content)
        pipe.flush()


def _pump(pipe: Any, receiver: Receiver) -> None:
    with pipe, suppress(OSError, ValueError):
        while chunk := pipe.read1():
            receiver(chunk)


class PodContainer(Container):
    _last_call: Exec

    def __init__(self, job: Job, python: str, mask: Callable[[str], str]) -> None:
        self._lifeline: Exec | None = None
        """It carries the program's output, and the container stops itself when it closes."""
        self._is_server = False
        self._job = job
        self._python = python
        self._mask = mask
        self._termination: dict[str, Any] | None = None
        spec = job.pod["spec"]
        self._container_count = len(spec["containers"]) + len(spec.get("initContainers", ()))
        self.shares_network = self._container_count > 1 or spec.get("hostNetwork", False)

    @contextmanager
    def running(self, words: list[str], has_stdin: bool, output: Receiver) -> Iterator[None]:
        order = {"words": words, "env": self.env, "has_stdin": has_stdin, "guard": source_of("guard")}
        command = (*python_command(self._python, "gate"), "hand_over")
        self._lifeline = Exec(self._job, command, json.dumps(order).encode() + b"\n", output, len)
        with closing(self._lifeline) as lifeline:
            deadline = time.monotonic() + CALL_SECONDS
            while not (started := _STARTED.search(lifeline.last_words)) and not lifeline.wait(0.05):
                if time.monotonic() > deadline:
                    raise self._lost(lifeline.last_words)
            if started and started[1]:
                raise CannotStart(started[1].decode("utf-8", "replace"))
            self._is_server = not has_stdin
            yield

    def ending(self, patience: float = 0) -> str | None:
        if not self._termination and self._lifeline and self._lifeline.wait(patience):
            self._termination = self._await_termination(self._lifeline)
        if not (ended := self._termination):
            return None
        return ending_of(ended["exitCode"], ended.get("reason") == "OOMKilled")

    def _await_termination(self, lifeline: Exec) -> dict[str, Any]:
        deadline = time.monotonic() + STATUS_SECONDS
        while time.monotonic() < deadline:
            self._job.demand_undisturbed()
            if termination := self._job.termination:
                # With the lifeline cut, the container stopped itself, and not through any fault of its own.
                if lifeline.is_cut and termination.get("reason") != "OOMKilled":
                    break
                return termination
            self._job.cluster.stop_if_unwanted()
            time.sleep(0.5)
        raise self._lost(lifeline.last_words)

    def _lost(self, last_words: bytes) -> SurroundingsError:
        said = self._mask(_STARTED.sub(b"", last_words).decode("utf-8", "replace"))
        last_line = "".join(said.strip().splitlines()[-1:])
        doing = f"keep its connection to the pod {self._job.pod_name}"
        return KubectlError(doing, last_line or "the stream ended without a result")

    def _give_up(self, last_words: bytes = b"it fell silent") -> NoReturn:
        """What the cluster did to the pod comes first, as that ends its connections too."""
        self._job.demand_undisturbed()
        raise self._lost(last_words) from None

    def _still_runs(self, mark: str) -> bool:
        """Asked over a new connection."""
        question = json.dumps(call_of("readings.is_running", mark=mark)).encode() + b"\n"
        command, answer = python_command(self._python, "bootstrap"), bytearray()
        with closing(Exec(self._job, command, question, answer.extend, len)) as stream:
            any(stream.wait(1) for _ in range(STATUS_SECONDS * 2))
        return answer.endswith(b"true}")

    @contextmanager
    def execute(self, stdin: bytes, stdout: Receiver, stderr: Receiver) -> Iterator[Callable[[float], bool]]:
        command, mark = python_command(self._python, "bootstrap"), new_mark()
        self._last_call = Exec(self._job, (*command, mark), stdin, stdout, stderr)
        with closing(self._last_call) as stream:
            try:
                yield stream.wait
            except NoAnswer:
                # One connection can fall silent while new ones work. Its call may have ended long ago.
                if not self._still_runs(mark):
                    self._give_up()
                raise

    def call(self, *arguments: Any, **options: Any) -> Any:
        try:
            answer = super().call(*arguments, **options)
        except NoAnswer:
            # The container's end also ends each call, and the lifeline may be the last to say so.
            if self._last_call.code is not None and not self.ending(patience=15) and self._last_call.is_cut:
                self._give_up(self._last_call.last_words)
            raise
        # A verdict rests on the server's log too, whose connection may be the only one to fall silent.
        if self._is_server and self._lifeline and not self._lifeline.echoes():
            self._give_up()
        return answer

    def record(self) -> bytes:
        """LOG. Reading it shows too that the cluster was there to the end."""
        if not self.ending():
            try:
                content: str = self.call(call_of("readings.content", path=LOG), STATUS_SECONDS * 2)
            except NoAnswer:
                if not self.ending():
                    raise self._lost(self._last_call.last_words) from None
            else:
                self._job.demand_undisturbed()
                return content.encode("latin-1")
        message: bytes = (self._termination or {}).get("message", "").encode()
        is_whole = len(message) < min(_MESSAGE_BYTES, _ALL_MESSAGE_BYTES // self._container_count)
        return message if is_whole else b""
