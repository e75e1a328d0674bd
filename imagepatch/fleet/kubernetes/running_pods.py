"""What a namespace's pods really run: the digests that their nodes report, whatever tags their specs name."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import yaml

from imagepatch.errors import ImagepatchError
from imagepatch.fleet.files.documents import MAX_NODES, entries
from imagepatch.fleet.kubernetes.startup import pod_startup
from imagepatch.fleet.service import Service, unnamed
from imagepatch.image import Stores, parse_reference
from imagepatch.recipe import compose_all
from imagepatch.support import Kubectl

_STATUSES = {
    "initContainers": "initContainerStatuses",
    "containers": "containerStatuses",
    "ephemeralContainers": "ephemeralContainerStatuses",
}


def running_services(kubectl: Kubectl, stores: Stores, platform: str | None) -> Iterator[Service]:
    """A pod does not tell its node's platform, so all of an index counts unless something narrows it."""
    where_to_read = cache(partial(_where_to_read, stores))
    for pod in kubectl.list("pods", "--field-selector=status.phase!=Succeeded,status.phase!=Failed"):
        architecture = pod["spec"].get("nodeSelector", {}).get("kubernetes.io/arch")
        runs_on = f"linux/{architecture}" if architecture else platform or "all"
        containers = list(_started(pod))
        for container, image_id in containers:
            name = pod["metadata"]["name"] + f"/{container['name']}" * (len(containers) > 1)
            if "@" not in image_id:
                problem = f"its node names no digest in a registry for {container['image']}"
                yield unnamed(name, problem)
                continue
            nodes = compose_all(yaml.safe_dump_all([container, pod["spec"]]), name, MAX_NODES, strict=False)
            startup = pod_startup(entries(nodes[0]), (), entries(nodes[1]), {})
            image = where_to_read(image_id.rpartition("://")[2], container["image"])
            yield Service(name, image, platform=runs_on, startup=startup)


def _where_to_read(stores: Stores, reported: str, written: str) -> str:
    """A node names any repository that it got the image from, and the spec's may hold another manifest."""
    try:
        theirs = parse_reference(reported)
        own = parse_reference(written)._replace(tag=None, digest=theirs.digest)
    except ImagepatchError:
        return reported
    if own == theirs:
        return reported
    for each in (own, theirs):
        with suppress(ImagepatchError):
            stores.registries.repository(each).fetch_manifest(each.tag_or_digest)
            return f"{each.full_name}@{each.digest}"
    return f"{own.full_name}@{own.digest}"


def _started(pod: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Each container with its imageID. A server that is between two crashes counts."""
    for key, status_key in _STATUSES.items():
        specs = {each["name"]: each for each in pod["spec"].get(key, ())}
        for status in pod["status"].get(status_key, ()):
            if "running" in status["state"] or (key == "containers" and status["imageID"]):
                yield specs[status["name"]], status["imageID"]
