"""The image of each container in Kubernetes manifests."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from imagepatch.audit.fleet.documents import entries, items, text
from imagepatch.audit.fleet.service import Gap, Service
from imagepatch.recipe import Mapping, Node, Sequence

_CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")
# Under these, `image` is a label, a schema or a volume, and nothing that runs.
_NOT_RUNNING = frozenset(
    ("metadata", "status", "labels", "annotations", "selector", "nodeSelector", "volumes", "openAPIV3Schema")
)
_BUILT_IN_API = re.compile(r"(\w+/|(?!kustomize\.)[\w.]+\.k8s\.io/)?v\d\w*")


class _Container(NamedTuple):
    name: str
    image: Node | None
    platform: str | None


def is_built_in(document: Node) -> bool:
    """Of a kind that runs nothing unless it lists containers."""
    return bool(_BUILT_IN_API.fullmatch(text(entries(document).get("apiVersion"))))


def kubernetes_services(document: Node) -> Iterator[Service]:
    fields = entries(document)
    if isinstance(document, Sequence) or "items" in fields:
        for item in items(fields.get("items", document)):
            yield from kubernetes_services(item)
        return
    metadata = entries(fields.get("metadata"))
    own_name = text(metadata.get("name")) or text(metadata.get("generateName")) or text(fields.get("kind"))
    name = "/".join(filter(None, (text(metadata.get("namespace")), own_name)))
    containers = list(_containers(document, "", None, in_spec=False))
    for container in containers:
        label = name if len(containers) == 1 else f"{name}/{container.name}"
        if image := _image_name(container.image):
            yield Service(label, image, platform=container.platform)
        elif container.image is None:
            yield Service(label, None, Gap.FRAGMENT, "the container has no `image`")
        else:
            yield Service(label, None, Gap.NOT_NAMED, "its `image` is not a whole name")


def _containers(node: Node, key: str, platform: str | None, *, in_spec: bool) -> Iterator[_Container]:
    """Containers at any depth, and any other `image` in a spec: custom resources have their own places."""
    if isinstance(node, Sequence):
        for item in node.items:
            yield from _containers(item, key, platform, in_spec=in_spec)
    elif isinstance(node, Mapping):
        fields = node.values
        if architecture := text(entries(fields.get("nodeSelector")).get("kubernetes.io/arch")):
            platform = f"linux/{architecture}"
        if key in _CONTAINER_LISTS or (in_spec and items(fields.get("image"))):
            yield _Container(text(fields.get("name")) or key, fields.get("image"), platform)
        for inner, value in fields.items():
            if inner not in _NOT_RUNNING and key not in _CONTAINER_LISTS:
                yield from _containers(value, inner, platform, in_spec=in_spec or inner == "spec")


def _image_name(node: Node | None) -> str:
    """Operators and charts often take it in parts. With no tag or digest, they choose one themselves."""
    parts = {key: text(value) for key, value in entries(node).items()}
    version = "".join(mark + parts[key] for key, mark in (("tag", ":"), ("digest", "@")) if parts.get(key))
    if parts.get("repository") and version:
        return "/".join(filter(None, (parts.get("registry"), parts["repository"]))) + version
    return text(node)
