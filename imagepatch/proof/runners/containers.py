"""A container that does not outlive the run, and calls to the scripts of in_container/ within it."""

import io
import json
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from docker.errors import APIError

from imagepatch.errors import SurroundingsError
from imagepatch.image.stores.engine import (
    ContainerFiles,
    Engine,
    container_name,
    engine_errors,
    remove_container,
)
from imagepatch.proof.calls import CALL_SECONDS, source_of
from imagepatch.proof.container_log import Output
from imagepatch.proof.executed import LOG, Recording
from imagepatch.proof.runners.streams import STDOUT, Stream
from imagepatch.support import signals_put_off

_TICK_SECONDS = 0.5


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
        tick: Callable[[str], None] = lambda line: None,
    ) -> Any:
        """The answer. What the call prints goes to `output`, or else into the error when there is none."""
        stdout, stderr = bytearray(), bytearray()

        def receive(channel: int, chunk: bytes) -> None:
            (stdout.extend if channel == STDOUT else output.write if output else stderr.extend)(chunk)

        deadline = time.monotonic() + seconds
        with closing(self.begin(call, receive)) as stream:
            while not stream.wait(_TICK_SECONDS):
                tick(
                    output.last_line()
                    if output
                    else stderr[-99:].decode("utf-8", "replace").strip().rpartition("\n")[2]
                )
                if time.monotonic() > deadline:
                    raise NoAnswer(f"timed out after {seconds:g} s")
        try:
            return json.loads(stdout.rpartition(b"\n")[2])["answer"]
        except (ValueError, KeyError, TypeError):
            said = (stdout + stderr).decode("utf-8", "replace").strip()
            raise NoAnswer(said or "it ended without an answer") from None


def _put_files(engine: Engine, name: str, files: dict[str, bytes]) -> None:
    """Through the engine, which needs no mount and no rights in the container. A refusal is no failure."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, content in files.items():
            header = tarfile.TarInfo(path.lstrip("/"))
            header.size, header.mode = len(content), 0o666
            archive.addfile(header, io.BytesIO(content))
    with suppress(APIError):
        engine.api.put_archive(name, "/", packed.getvalue())


def _read_file(engine: Engine, name: str, path: str) -> bytes:
    """Also from a container that has ended."""
    try:
        return ContainerFiles(engine, name).read(path)
    except (SurroundingsError, OSError):
        return b""


@contextmanager
def running(
    engine: Engine,
    image: str,
    python: str,
    output: Output,
    recording: Recording | None = None,
    **options: Any,
) -> Iterator[Container]:
    """Start a container, and remove it with its anonymous volumes after any ending."""
    api = engine.api
    name = container_name("proof")
    with ExitStack() as streams:
        try:
            with engine_errors("starting a proof's container"):
                try:
                    with signals_put_off():
                        api.create_container(image, name=name, **options)
                    if recording:
                        _put_files(engine, name, recording.files)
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
            if recording:
                recording.add(_read_file(engine, name, LOG))
        finally:
            with signals_put_off():
                remove_container(engine, name)
