"""Kubernetes resources, and kustomize's two kinds of patch. No node is changed in place."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from imagepatch.fleet.files.documents import below, entries, is_null, items, text
from imagepatch.recipe import Mapping, Node, Sequence

_BUILT_IN_API = re.compile(r"(\w+/|(?!kustomize\.|sparkoperator\.)[\w.]+\.k8s\.io/)?v\d\w*")


def is_built_in(resource: Node) -> bool:
    """Of a kind that runs nothing unless it lists containers."""
    return bool(_BUILT_IN_API.fullmatch(text(below(resource, "apiVersion"))))


def resources_in(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        if isinstance(node, Sequence) or ("items" in entries(node) and "spec" not in entries(node)):
            yield from resources_in(items(below(node, "items") or node))
        else:
            yield node


def merged(node: Node | None, patch: Node, merges_lists: bool) -> Node | None:
    """A strategic merge. Lists merge only in the kinds whose schema kustomize knows."""
    directive = text(below(patch, "$patch"))
    if directive == "delete" or is_null(patch):
        return None
    if isinstance(node, Mapping) and isinstance(patch, Mapping) and directive != "replace":
        changed = {
            key: merged(node.values.get(key), each, merges_lists) for key, each in patch.values.items()
        }
        return replace(node, values={key: each for key, each in (node.values | changed).items() if each})
    if isinstance(node, Sequence) and isinstance(patch, Sequence):
        given = [each for each in patch.items if entries(each).keys() != {"$patch"}]
        if not (merges_lists and given == patch.items and all(map(_merge_key, [*node.items, *given]))):
            return replace(patch, items=given)
        old = {_merge_key(each): each for each in node.items}
        new = [merged(old.pop(_merge_key(each), None), each, merges_lists) for each in given]
        return replace(node, items=[*filter(None, new), *old.values()])
    return patch


def _merge_key(item: Node) -> str:
    return text(below(item, "mountPath") or below(item, "name"))


def operated(node: Node, steps: list[str], operation: str, value: Node | None) -> Node:
    """One `add`, `replace` or `remove` of a JSON patch. A path that leads nowhere is a LookupError."""
    step, *rest = steps
    if isinstance(node, Mapping):
        changed = node.values | {step: operated(node.values[step], rest, operation, value) if rest else value}
        return replace(node, values={key: each for key, each in changed.items() if each})
    if not isinstance(node, Sequence) or not (step == "-" or step.isdecimal()):
        raise LookupError(step)
    at = len(node.items) if step == "-" else int(step)
    new = operated(node.items[at], rest, operation, value) if rest else value
    end = at + bool(rest or operation != "add")
    return replace(node, items=[*node.items[:at], *filter(None, [new]), *node.items[end:]])
