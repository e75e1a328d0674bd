"""The runner for Docker and Podman."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from imagepatch.image.stores.engine import Engine
from imagepatch.proof.container_log import ContainerLog
from imagepatch.proof.executed import Recording
from imagepatch.proof.runners.containers import running
from imagepatch.proof.runners.hardware import find_access
from imagepatch.proof.runners.runner import CannotStart, Container, Program, Runner, python_command
from imagepatch.proof.variables import Variables
from imagepatch.recipe import Hardware, Runtime
from imagepatch.support import Progress


class EngineRunner(Runner):
    def __init__(self, engine: Engine, variables: Variables, progress: Progress) -> None:
        super().__init__(variables, progress, engine.platform)
        variables.engine_is_local = engine.api.base_url.startswith("http+docker://local")
        self._engine = engine
        self._access_to = cache(partial(find_access, engine, variables))

    def require(self, hardware: Hardware) -> None:
        self._access_to(hardware)

    @contextmanager
    def start(
        self,
        image: str,
        program: Program,
        runtime: Runtime,
        output: ContainerLog,
        recording: Recording | None,
    ) -> Iterator[Container]:
        words = self._words(image, program)
        host = {
            "Binds": [volume for volume in runtime.volumes if ":" in volume],
            "ShmSize": runtime.shm_size,
            "IpcMode": runtime.ipc,
            "NetworkMode": runtime.network or "default",
            **self._access_to(runtime.hardware),
        }
        config: dict[str, Any] = {
            "Image": image,
            "Entrypoint": words or [""],
            "Env": [f"{name}={value}" for name, value in (program.env | dict(runtime.env)).items()],
            "WorkingDir": program.working_dir,
            "Volumes": {volume: {} for volume in runtime.volumes if ":" not in volume},
            **dict.fromkeys(["OpenStdin", "AttachStdin", "StdinOnce"], program.ends_with_stdin),
        }
        start = partial(running, self._engine, program.python, output, recording)
        with ExitStack() as stack:
            try:
                container = stack.enter_context(start(config, {**host, "Init": runtime.init}))
            except CannotStart:
                if not runtime.init:
                    raise
                # Packages of both engines can lack their init. Any other cause shows again.
                config["Entrypoint"] = [*python_command(program.python, "init"), *words]
                container = stack.enter_context(start(config, host))
            container.words = words
            yield container

    def _words(self, image: str, program: Program) -> list[str]:
        if program.entrypoint is not None:
            return [*program.entrypoint, *(program.command or ())]
        config = (self._engine.inspect(image) or {}).get("Config") or {}
        return [*(config.get("Entrypoint") or ()), *(program.command or config.get("Cmd") or ())]
