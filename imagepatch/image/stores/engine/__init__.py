"""The Docker or Podman engine: connecting to it, reading images from it and loading them into it."""

from imagepatch.image.stores.engine.client import Engine, engine_errors
from imagepatch.image.stores.engine.container import ContainerFiles
from imagepatch.image.stores.engine.leftovers import (
    container_name,
    remove_container,
    remove_tag,
    temporary_tag,
)
from imagepatch.image.stores.engine.store import EngineStore

__all__ = [
    "ContainerFiles",
    "Engine",
    "EngineStore",
    "container_name",
    "engine_errors",
    "remove_container",
    "remove_tag",
    "temporary_tag",
]
