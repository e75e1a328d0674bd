"""The engine's running containers. They are only read: nothing is started in them.

The engine is imported when used, so that other commands do not pay for the Docker client.
"""

import builtins
import posixpath
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from imagepatch.errors import UsageError
from imagepatch.image import ImageFiles, Reference, parse_reference
from imagepatch.python_env import Launch
from imagepatch.support import Entry

if TYPE_CHECKING:
    from imagepatch.image.stores.engine import Engine


@dataclass(frozen=True)
class Container:
    id: str
    services: list[str]
    """Its own name, then its Compose service's."""
    image_name: str
    image_id: str
    launch: Launch


def running_containers(engine: "Engine") -> list[Container]:
    import docker.errors

    from imagepatch.image.stores.engine import engine_errors

    containers = []
    with engine_errors("listing its containers"):
        for listed in engine.api.containers():
            with suppress(docker.errors.NotFound):  # It has ended since.
                containers.append(_described(engine.api.inspect_container(listed["Id"])))
    return sorted(containers, key=lambda container: container.services)


def _described(details: dict[str, Any]) -> Container:
    config = details["Config"]
    names = [details["Name"].lstrip("/"), (config.get("Labels") or {}).get("com.docker.compose.service")]
    # Podman gives the entrypoint as one string, so take the words that the engine really started.
    started = {"Entrypoint": [details["Path"]], "Cmd": details.get("Args")}
    launch = Launch.from_config({"config": config | started})
    services = list(dict.fromkeys(filter(None, names)))
    return Container(details["Id"], services, config["Image"], details["Image"], launch)


def platform_and_origin(engine: "Engine", container: Container) -> tuple[str, Reference | None]:
    """The origin is where the engine pulled the container's image from."""
    details = engine.inspect(container.image_id) or {}
    platform = f"{details['Os']}/{details['Architecture']}" if details else engine.platform
    with suppress(UsageError):
        wanted = parse_reference(container.image_name).full_name
        for pulled in map(parse_reference, details.get("RepoDigests") or ()):
            if pulled.full_name == wanted:
                return platform, pulled
    return platform, None


class SearchableContainer:
    """Provides `Files`, and a `find` that spares one call to the engine for every file of the image."""

    def __init__(self, engine: "Engine", container: Container, image_files: ImageFiles) -> None:
        from imagepatch.image.stores.engine import ContainerFiles

        self._engine = engine
        self._id = container.id
        self._image = image_files
        self._files = ContainerFiles(engine, container.id, image_files)

    def stat(self, path: str) -> Entry | None:
        return self._files.stat(path)

    def list(self, path: str) -> list[str]:
        return self._files.list(path)

    def read(self, path: str) -> bytes:
        return self._files.read(path)

    def find(self, name: str) -> builtins.list[str]:
        """Mounts are not searched, since one may hold a terabyte of weights."""
        changed = (path for path in self._changed if posixpath.basename(path) == name)
        return sorted(path for path in {*self._image.find(name), *changed} if self.stat(path))

    @cached_property
    def _changed(self) -> builtins.list[str]:
        from imagepatch.image.stores.engine import engine_errors

        with engine_errors("listing a container's changes"):
            return [change["Path"] for change in self._engine.api.diff(self._id) or ()]
