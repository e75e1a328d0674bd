"""What a run makes in the engine bears its owner in its name, so that whatever is left can be found."""

from collections.abc import Callable
from contextlib import suppress

import docker.errors

from imagepatch.errors import SurroundingsError
from imagepatch.image.reference import Reference
from imagepatch.image.stores.engine.client import CONNECT_SECONDS, Engine, engine_errors
from imagepatch.support import is_orphan, is_own, new_mark

TEMPORARY = Reference("localhost", "imagepatch-temporary")
_CONTAINER_PREFIX = "imagepatch-"

Chosen = Callable[[str, bool], bool]
"""Takes the mark in a name, and whether the thing is running."""


def temporary_tag() -> Reference:
    return TEMPORARY._replace(tag=new_mark())


def container_name(purpose: str) -> str:
    return f"{_CONTAINER_PREFIX}{purpose}-{new_mark()}"


def remove_container(engine: Engine, name: str) -> None:
    """With its anonymous volumes."""
    with engine_errors(f"removing the container {name}"), suppress(docker.errors.NotFound):
        if engine.is_podman:
            # Its forced removal first waits ten seconds for the process to stop.
            with suppress(docker.errors.APIError):
                engine.api.kill(name)
        engine.api.remove_container(name, v=True, force=True)


def remove_tag(engine: Engine, tag: str) -> None:
    """The image goes with its last tag. Its base must stay, even one that has no tag."""
    with engine_errors(f"removing the temporary tag {tag}"):
        if not engine.is_podman:
            engine.api.remove_image(tag, noprune=True)
            return
        # Podman prunes an untagged base as a parent, and heeds `noprune` only in its own API.
        query = {"images": tag, "noprune": "true"}
        with engine.request("DELETE", "/images/remove", params=query, libpod=True) as answer:
            if errors := answer.json().get("Errors"):
                raise docker.errors.DockerException(errors[0])


def remove_orphans(engine: Engine) -> None:
    """What killed runs left."""
    _sweep(engine, is_orphan)


def remove_own(engine: Engine) -> None:
    """What this run still has: a signal can land in the very block that removes a thing."""
    engine.api.timeout = CONNECT_SECONDS  # The run is ending, and a silent engine must not hold it.
    _sweep(engine, lambda mark, _: is_own(mark))


def _sweep(engine: Engine, is_chosen: Chosen) -> None:
    """No failure here fails a run: another may be removing the same thing."""

    def remove(removal: Callable[[Engine, str], None], name: str, mark: str, is_running: bool) -> None:
        if is_chosen(mark, is_running):
            with suppress(SurroundingsError):
                removal(engine, name)

    with suppress(SurroundingsError), engine_errors("looking for what a run left"):
        for container in engine.api.containers(all=True, filters={"name": _CONTAINER_PREFIX}):
            for name in container.get("Names") or ():
                is_running = container.get("State") == "running"
                remove(remove_container, container["Id"], name.rpartition("-")[2], is_running)
        for image in engine.api.images(filters={"reference": f"{TEMPORARY.name}:*"}):
            for tag in image.get("RepoTags") or ():
                remove(remove_tag, tag, tag.removeprefix(f"{TEMPORARY.name}:"), False)
