"""The image of each container in Kubernetes manifests."""

from collections.abc import Iterator

from imagepatch.audit.fleet.documents import entries, items, text
from imagepatch.audit.fleet.service import Service
from imagepatch.recipe.nodes import Mapping, Node, Sequence

_CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")


def kubernetes_services(document: Node) -> Iterator[Service]:
    fields = entries(document)
    if isinstance(document, Sequence) or "items" in fields:
        for item in items(fields.get("items", document)):
            yield from kubernetes_services(item)
        return
    metadata = entries(fields.get("metadata"))
    own_name = text(metadata.get("name")) or text(metadata.get("generateName")) or text(fields.get("kind"))
    name = "/".join(filter(None, (text(metadata.get("namespace")), own_name)))
    containers = [each for key, part in fields.items() if key != "status" for each in _containers(part)]
    for container in containers:
        image = text(container.get("image")) or None
        label = name if len(containers) == 1 else f"{name}/{text(container.get('name'))}"
        yield Service(label, image, "" if image else "the container has no `image`")


def _containers(node: Node) -> Iterator[dict[str, Node]]:
    """Pod templates at any depth, so that custom resources count as well as the built-in kinds."""
    if isinstance(node, Sequence):
        for item in node.items:
            yield from _containers(item)
    for key, value in entries(node).items():
        if key in _CONTAINER_LISTS and isinstance(value, Sequence):
            yield from (item.values for item in value.items if isinstance(item, Mapping))
        else:
            yield from _containers(value)
