"""The engine's running containers. They are only read: nothing is started in them."""

from contextlib import suppress
from typing import Any

import docker.errors

from imagepatch.audit.served_files import ServedFiles
from imagepatch.errors import UsageError
from imagepatch.image import ImageFiles, Reference, parse_reference
from imagepatch.image.stores.engine import ContainerFiles, Engine, engine_errors
from imagepatch.python_env import Launch


class Container:
    def __init__(self, engine: Engine, details: dict[str, Any]) -> None:
        config = details["Config"]
        names = [details["Name"].lstrip("/"), (config.get("Labels") or {}).get("com.docker.compose.service")]
        # Podman gives the entrypoint as one string, so take the words that the engine really started.
        started = {"Entrypoint": [details["Path"]], "Cmd": details.get("Args")}
        self._engine = engine
        self._launch = Launch.from_config({"config": config | started})
        self.id: str = details["Id"]
        self.services: list[str] = list(dict.fromkeys(filter(None, names)))
        self.image_name: str = config["Image"]
        self.image_id: str = details["Image"]

    def platform_and_origin(self) -> tuple[str, Reference | None]:
        """The origin is where the engine pulled the image from."""
        details = self._engine.inspect(self.image_id) or {}
        platform = f"{details['Os']}/{details['Architecture']}" if details else self._engine.platform
        with suppress(UsageError):
            wanted = parse_reference(self.image_name).full_name
            for pulled in map(parse_reference, details.get("RepoDigests") or ()):
                if pulled.full_name == wanted:
                    return platform, pulled
        return platform, None

    def served_files(self, image_files: ImageFiles) -> ServedFiles:
        return ServedFiles(ContainerFiles(self._engine, self.id, image_files), self._launch, image_files)


def running_containers(engine: Engine) -> list[Container]:
    containers = []
    with engine_errors("listing its containers"):
        for listed in engine.api.containers():
            with suppress(docker.errors.NotFound):  # It has ended since.
                containers.append(Container(engine, engine.api.inspect_container(listed["Id"])))
    return sorted(containers, key=lambda container: container.services)
