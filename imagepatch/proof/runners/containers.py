"""An engine's container that does not outlive the run."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from docker.errors import APIError

from imagepatch.errors import SurroundingsError
from imagepatch.image import write_tar
from imagepatch.image.stores.engine import (
    ContainerFiles,
    Engine,
    container_name,
    engine_errors,
    remove_container,
)
from imagepatch.proof.calls import call_of
from imagepatch.proof.container_log import ContainerLog
from imagepatch.proof.recording import LOG, Recording
from imagepatch.proof.runners.podman import create_with_cdi
from imagepatch.proof.runners.runner import (
    CannotStart,
    Container,
    NoAnswer,
    Receiver,
    ending_of,
    python_command,
)
from imagepatch.proof.runners.streams import AttachedStream
from imagepatch.support import Entry, Kind, signals_put_off


class EngineContainer(Container):
    def __init__(self, engine: Engine, name: str, python: str, stream: AttachedStream) -> None:
        self._api = engine.api
        self._name = name
        self._python = python
        self._stream = stream

    def _state(self) -> Any:
        with engine_errors("looking at a proof's container"):
            return self._api.inspect_container(self._name)["State"]

    def ending(self, patience: float = 0) -> str | None:
        if self._stream.wait(patience):
            # The engine closes the stream a moment before it records the exit.
            deadline = time.monotonic() + patience
            while self._state()["Running"] and time.monotonic() < deadline:
                time.sleep(0.05)
        state = self._state()
        if state["Running"]:
            return None
        self._stream.wait(5)
        return ending_of(state["ExitCode"], bool(state.get("OOMKilled")))

    @contextmanager
    def execute(self, stdin: bytes, stdout: Receiver, stderr: Receiver) -> Iterator[Callable[[float], bool]]:
        command = list(python_command(self._python, "bootstrap"))
        with engine_errors("running a command in a proof's container"):
            try:
                created = self._api.exec_create(self._name, command, stdin=True)
                connection = self._api.exec_start(created["Id"], socket=True)
            except APIError as error:
                raise NoAnswer(str(error.explanation)) from None
        with closing(AttachedStream(self._api, connection, stdin, stdout, stderr)) as stream:
            yield stream.wait


def _put_files(engine: Engine, name: str, files: dict[str, bytes]) -> None:
    """Through the engine, which needs no mount and no rights in the container. A refusal is no failure."""
    packed = write_tar((path, Entry(Kind.FILE, 0o666), content) for path, content in files.items())
    with suppress(APIError):
        engine.api.put_archive(name, "/", packed)


def _read_file(engine: Engine, name: str, path: str) -> bytes:
    """Also from a container that has ended."""
    try:
        return ContainerFiles(engine, name).read(path)
    except (SurroundingsError, OSError):
        return b""


@contextmanager
def running(
    engine: Engine,
    python: str,
    output: ContainerLog,
    recording: Recording | None,
    config: dict[str, Any],
    host: dict[str, Any],
) -> Iterator[Container]:
    """Start a container, and remove it with its anonymous volumes after any ending."""
    api = engine.api
    name = container_name("proof")
    mark = f"IMAGEPATCH_CONTAINER={name}"
    host = {key: value for key, value in host.items() if value}
    # As the docker command does, with the proxies of its config.json.
    env = api._proxy_configs.inject_proxy_environment([*config.get("Env", ()), mark])  # type: ignore[attr-defined]
    config = {**config, "Env": env, "HostConfig": host}
    has_stdin = config.get("OpenStdin", False)
    with ExitStack() as streams:
        try:
            with engine_errors("starting a proof's container"):
                try:
                    with signals_put_off():
                        if engine.is_podman and "DeviceRequests" in host:
                            create_with_cdi(engine, name, config)
                        else:
                            api.create_container_from_config(config, name)  # type: ignore[no-untyped-call]
                    if recording:
                        _put_files(engine, name, recording.files)
                    channels = {"stdin": int(has_stdin), "stdout": 1, "stderr": 1, "stream": 1}
                    stream = AttachedStream(
                        api, api.attach_socket(name, channels), b"", output.write, output.write
                    )
                    streams.callback(stream.close)
                    api.start(name)
                except APIError as error:
                    raise CannotStart(str(error.explanation)) from None
            container = EngineContainer(engine, name, python, stream)
            if not has_stdin:
                guard = json.dumps(call_of("guard.stop_when_abandoned", mark=mark)).encode() + b"\n"
                with suppress(NoAnswer):
                    streams.enter_context(container.execute(guard, len, len))
            yield container
            if recording:
                recording.add(_read_file(engine, name, LOG))
        finally:
            with signals_put_off():
                remove_container(engine, name)
