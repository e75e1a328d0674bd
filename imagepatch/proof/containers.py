"""A container that does not outlive the run, and calls to the scripts of inside/ within it."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError, NotFound

from imagepatch.image.engine.client import Engine, engine_errors
from imagepatch.image.engine.loading import TEMPORARY
from imagepatch.proof.calls import CALL_SECONDS, source_of
from imagepatch.proof.output import Output
from imagepatch.proof.streams import STDOUT, Stream

LABEL = "imagepatch.proof"
_TICK_SECONDS = 0.5
_STOPPED_ORPHAN_SECONDS = 24 * 3600


class CannotStart(Exception):
    """The engine refused to create or start the container. The message may hold a secret."""


class NoAnswer(Exception):
    """A call ended or timed out without an answer. The message may hold a secret."""


class Container:
    def __init__(self, engine: Engine, name: str, python: str, stream: Stream) -> None:
        self._api = engine.api
        self._name = name
        self._python = python
        self._stream = stream

    def inspect(self) -> dict[str, Any]:
        with engine_errors("looking at a proof's container"):
            return dict(self._api.inspect_container(self._name))

    def ending(self, patience: float = 0) -> str | None:
        """How it ended, once its output is complete; None while it runs."""
        if self._stream.wait(patience):
            # The engine closes the stream a moment before it records the exit.
            deadline = time.monotonic() + patience
            while self.inspect()["State"]["Running"] and time.monotonic() < deadline:
                time.sleep(0.05)
        state = self.inspect()["State"]
        if state["Running"]:
            return None
        self._stream.wait(5)
        return f"exited with code {state['ExitCode']}" + (", out of memory" if state.get("OOMKilled") else "")

    def begin(self, call: dict[str, Any], receive: Callable[[int, bytes], None]) -> Stream:
        # -S and -B: these scripts need nothing that is installed, and must leave nothing in a volume.
        command = [self._python, "-SBc", source_of("bootstrap")]
        with engine_errors("running a command in a proof's container"):
            try:
                created = self._api.exec_create(self._name, command, stdin=True)
                connection = self._api.exec_start(created["Id"], socket=True)
            except APIError as error:
                raise NoAnswer(str(error.explanation)) from None
        return Stream(self._api, connection, json.dumps(call).encode() + b"\n", receive)

    def call(
        self,
        call: dict[str, Any],
        seconds: float = CALL_SECONDS,
        output: Output | None = None,
        tick: Callable[[], None] = lambda: None,
    ) -> Any:
        """The answer. What the call prints goes to `output`, or else into the error when there is none."""
        stdout, stderr = bytearray(), bytearray()

        def receive(channel: int, chunk: bytes) -> None:
            (stdout.extend if channel == STDOUT else output.write if output else stderr.extend)(chunk)

        deadline = time.monotonic() + seconds
        with closing(self.begin(call, receive)) as stream:
            while not stream.wait(_TICK_SECONDS):
                tick()
                if time.monotonic() > deadline:
                    raise NoAnswer(f"timed out after {seconds:g} s")
        try:
            return json.loads(stdout.rpartition(b"\n")[2])["answer"]
        except (ValueError, KeyError, TypeError):
            said = (stdout + stderr).decode("utf-8", "replace").strip()
            raise NoAnswer(said or "it ended without an answer") from None


@contextmanager
def running(engine: Engine, image: str, python: str, output: Output, **options: Any) -> Iterator[Container]:
    """Start a container, and remove it with its anonymous volumes after any ending."""
    api = engine.api
    name = f"imagepatch-proof-{os.urandom(8).hex()}"
    labels = {LABEL: f"{_this_machine()} {os.getpid()}"}
    with ExitStack() as streams:
        try:
            with engine_errors("starting a proof's container"):
                try:
                    _to_the_end(lambda: api.create_container(image, name=name, labels=labels, **options))
                    channels = {
                        "stdin": int(options.get("stdin_open", 0)),
                        "stdout": 1,
                        "stderr": 1,
                        "stream": 1,
                    }
                    connection = api.attach_socket(name, channels)
                    stream = Stream(api, connection, b"", lambda channel, chunk: output.write(chunk))
                    streams.callback(stream.close)
                    api.start(name)
                except APIError as error:
                    raise CannotStart(str(error.explanation)) from None
            yield Container(engine, name, python, stream)
        finally:
            _to_the_end(lambda: _remove(engine, name))


def _to_the_end(action: Callable[[], object]) -> None:
    """A signal takes effect only afterwards: a request that is cut off still happens in the engine."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(action).result()


def _remove(engine: Engine, name: str) -> None:
    with engine_errors(f"removing the container {name}"), suppress(NotFound):
        if engine.is_podman:
            # Its forced removal first waits ten seconds for the process to stop.
            with suppress(APIError):
                engine.api.kill(name)
        engine.api.remove_container(name, v=True, force=True)


def _this_machine() -> str:
    """Process numbers mean something only within one boot of one host and one namespace."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        return socket.gethostname()


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


def remove_orphans(engine: Engine) -> None:
    """Remove the containers of runs that were killed, and the temporary tags that those ran under."""
    with engine_errors("looking for containers that a killed run left"):
        for found in engine.api.containers(all=True, filters={"label": LABEL}):
            machine, _, pid = found["Labels"][LABEL].rpartition(" ")
            if machine == _this_machine() and pid.isdigit():
                is_orphan = not _is_alive(int(pid))
            else:
                is_old = time.time() - found["Created"] > _STOPPED_ORPHAN_SECONDS
                is_orphan = is_old and found["State"] != "running"
            if is_orphan:
                # Another run may be removing it too.
                with suppress(APIError):
                    engine.api.remove_container(found["Id"], v=True, force=True)
                    if found["Image"].startswith(f"{TEMPORARY.name}:"):
                        engine.api.remove_image(found["Image"], noprune=True)
