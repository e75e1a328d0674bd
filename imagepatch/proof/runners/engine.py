"""The runner for Docker and Podman."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from imagepatch.image import Image, Source, Stores
from imagepatch.proof.container_log import ContainerLog
from imagepatch.proof.recording import Recording
from imagepatch.proof.runners.containers import running
from imagepatch.proof.runners.hardware import find_access
from imagepatch.proof.runners.runner import CannotStart, Container, Program, Runner, python_command
from imagepatch.proof.variables import Variables
from imagepatch.recipe import ContainerSection, Hardware, Runtime


class EngineRunner(Runner):
    name = "the engine"
    other_platform_hint = "Name an engine of that platform in DOCKER_HOST."

    def __init__(self, stores: Stores, variables: Variables) -> None:
        self._stores = stores
        self._engine = engine = stores.engine()
        super().__init__(variables, stores.progress, engine.platform)
        variables.engine_is_local = engine.api.base_url.startswith("http+docker://local")
        self._access_to = cache(partial(find_access, engine, variables))

    def require(self, hardware: Hardware) -> None:
        self._stores.engine_store.engine_to_change()
        self._access_to(hardware)

    def check(self, sections: list[tuple[ContainerSection, Runtime]]) -> None:
        self._stores.engine_store.engine_to_change()

    def check_source(self, source: Source, adds_layer: bool) -> None:
        """An engine takes any."""

    def holding(self, source: Source, image: Image) -> AbstractContextManager[str]:
        return self._stores.in_engine(source, image)

    @contextmanager
    def start(
        self,
        image: str,
        program: Program,
        runtime: Runtime,
        output: ContainerLog,
        recording: Recording | None,
    ) -> Iterator[Container]:
        words = program.words((self._engine.inspect(image) or {}).get("Config") or {})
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
