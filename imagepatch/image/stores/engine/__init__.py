"""The Docker or Podman engine: connecting to it, reading images from it and loading them into it."""

from imagepatch.image.stores.engine.client import Engine, engine_errors, layers_of
from imagepatch.image.stores.engine.container import ContainerFiles, unstarted_container
from imagepatch.image.stores.engine.leftovers import (
    container_name,
    remove_container,
    remove_orphans,
    remove_own,
    remove_tag,
    temporary_tag,
)
from imagepatch.image.stores.engine.loading import Loaded, Loader, add_tag, check_layer_count
from imagepatch.image.stores.engine.reading import index_layers, open_in_engine

__all__ = [
    "ContainerFiles",
    "Engine",
    "Loaded",
    "Loader",
    "add_tag",
    "check_layer_count",
    "container_name",
    "engine_errors",
    "index_layers",
    "layers_of",
    "open_in_engine",
    "remove_container",
    "remove_orphans",
    "remove_own",
    "remove_tag",
    "temporary_tag",
    "unstarted_container",
]
