"""What an audit covers: images by name, the services of fleet files, and running containers."""

from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from imagepatch.audit.fleet.read import read_fleet
from imagepatch.audit.fleet.service import Gap, Service
from imagepatch.image import Stores

if TYPE_CHECKING:
    from imagepatch.audit.running_containers import Container


class Scope(NamedTuple):
    images: Sequence[str]
    services: Sequence[Service]
    containers: Sequence["Container"]
    skipped: list[str]


def choose_scope(
    stores: Stores, images: Sequence[str], fleet_files: Sequence[Path], running: bool, skip: Sequence[str]
) -> Scope:
    skipped: list[str] = []

    def is_kept(names: Sequence[str]) -> bool:
        matches = any(fnmatchcase(name, pattern) for name in names for pattern in skip)
        skipped.extend(names[:1] if matches else ())
        return not matches

    listed = [(path, service) for path in dict.fromkeys(fleet_files) for service in read_fleet(path)]
    # A file that only adds to a service leaves its image to the file that defines it.
    defined = {(path, service.name) for path, service in listed if service.gap is not Gap.FRAGMENT}
    names = {name for _, name in defined}
    listed = [(path, each) for path, each in listed if (path, each.name) in defined or each.name not in names]
    files_with = Counter(name for _, name in {(path, service.name) for path, service in listed})
    services = []
    for path, service in listed:
        # Two hosts' files often name their services alike, and the point is to tell which one lacks a fix.
        name = f"{path}:{service.name}" if files_with[service.name] > 1 else service.name
        if is_kept([name, service.name]):
            services.append(service._replace(name=name))
    containers = []
    if running:
        # It imports the Docker client, which nothing else in an audit needs.
        from imagepatch.audit.running_containers import running_containers

        containers = [each for each in running_containers(stores.engine()) if is_kept(each.services)]
    return Scope(images, services, containers, skipped)
