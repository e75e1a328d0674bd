"""What an audit covers: images by name, the services of fleet files, and running containers."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from imagepatch.fleet import Service
from imagepatch.image import Stores

if TYPE_CHECKING:
    from imagepatch.audit.running_containers import Container


class Scope(NamedTuple):
    images: Sequence[str]
    services: Sequence[Service]
    containers: Sequence["Container"]
    skipped: list[str]


def choose_scope(
    stores: Stores, images: Sequence[str], services: Sequence[Service], running: bool, skip: Sequence[str]
) -> Scope:
    skipped: list[str] = []

    def is_kept(names: Sequence[str]) -> bool:
        matches = any(fnmatchcase(name, pattern) for name in names for pattern in skip)
        skipped.extend(names[:1] if matches else ())
        return not matches

    kept = [each for each in services if is_kept(each.names)]
    containers = []
    if running:
        # It imports the Docker client, which nothing else in an audit needs.
        from imagepatch.audit.running_containers import running_containers

        containers = [each for each in running_containers(stores.engine()) if is_kept(each.services)]
    return Scope(images, kept, containers, skipped)
