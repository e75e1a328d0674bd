"""The resources that a kustomization gives, as far as its files show them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os.path import isfile  # Path.is_file raises for a name that is too long.
from pathlib import Path
from typing import NamedTuple

from imagepatch.errors import UsageError
from imagepatch.fleet.files.documents import Documents, below, entries, is_null, items, leaves, text
from imagepatch.fleet.files.edits import Way, add_key, set_value
from imagepatch.fleet.files.image_fields import join_image, split_image
from imagepatch.fleet.kubernetes.resources import is_built_in, merged, operated, resources_in
from imagepatch.recipe import Mapping, Node, Scalar, Sequence, error_at

MAX_RESOURCES = 100_000
FILE_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")
_NOT_FOLLOWED = re.compile(r"helm.*|generators|transformers|replacements|configurations|imageTags")
_KEYS = (
    "resources bases components configMapGenerator literals files envs patchesStrategicMerge patches "
    "patchesJson6902 patch path options target kind group version labelSelector annotationSelector name "
    "namespace namePrefix nameSuffix images newName newTag digest tagSuffix imageTags replacements"
)
_SPELLINGS = {key.lower(): key for key in _KEYS.split()}
# Containers count at any depth, but an image volume only in a pod or its direct template.
_IMAGE_PATH = re.compile(
    r".*/(containers|initContainers)/image|/spec(/template/spec)?/volumes/image/reference"
)


@dataclass
class Retagged(Scalar):
    """An image as an `images` entry leaves it."""

    entry: dict[str, Node] = field(default_factory=dict)
    name_before: str = ""

    def ways(self, documents: Documents, wanted: str) -> Iterator[Way]:
        name, tag, digest = split_image(wanted)
        new = {"newName": name} if name != self.name_before or "newName" in self.entry else {}
        if old_tag := text(self.entry.get("newTag")).partition("@")[0]:
            new["newTag"] = join_image(tag or old_tag, "", "" if "digest" in self.entry else digest)
        if not old_tag or "digest" in self.entry:
            new["digest"] = digest
        way: Way = ()
        for key, value in new.items():
            if isinstance(node := self.entry.get(key), Scalar):
                way += set_value(documents, key, node, value)
            elif isinstance(first := self.entry["name"], Scalar):
                way += add_key(documents, first, key, value)
        yield way


class _Resource(NamedTuple):
    node: Node
    earlier: tuple[Node | None, ...] = ()
    """Its `metadata` before each step that may rename it, as a patch may use an earlier name."""

    def become(self, node: Node) -> "_Resource":
        return _Resource(node, (*self.earlier, below(self.node, "metadata")))


class Kustomization:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._count = 0
        self.unfollowed: list[str] = []
        """What may add workloads or change images, and only kustomize can carry out."""

    def resources(self, path: Path) -> list[Node]:
        return [each.node for each in self._built(path, [], ())]

    def _built(self, path: Path, found: list[_Resource], above: tuple[Path, ...]) -> list[_Resource]:
        """A component is given what was `found` before it."""
        fields = entries(next(map(_respelled, self._documents.nodes(path)), None))
        self._count += 1
        if path.resolve() in above or len(above) > 32 or self._count > MAX_RESOURCES:
            raise error_at(path, 1, "its `resources` go round in a circle", "Remove one.")
        self.unfollowed += [
            f"`{key}` in {path}" for key in fields if _NOT_FOLLOWED.fullmatch(key) and items(fields[key])
        ]
        for key in ("resources", "bases", "components"):
            for name in map(text, items(fields.get(key))):
                target = path.parent / name
                inner = next((target / each for each in FILE_NAMES if isfile(target / each)), None)  # noqa: PTH113
                if inner:
                    self._documents.parts.add(self._documents.name(inner))
                    kept, given = ([], found) if key == "components" else (found, [])
                    found = kept + self._built(inner, given, (*above, path.resolve()))
                elif isfile(target):  # noqa: PTH113
                    found = found + list(map(_Resource, resources_in(self._part(target))))
                else:
                    self.unfollowed.append(f"{name}, which is no file here")
        found = found + [self._generated(path.parent, x) for x in items(fields.get("configMapGenerator"))]
        for patch in (*items(fields.get("patchesStrategicMerge")), *items(fields.get("patches"))):
            found = self._patched(path, found, patch)
        # A patch may know a resource by what it was between any two of these.
        for key in (key for key in ("namespace", "namePrefix", "nameSuffix") if text(fields.get(key))):
            found = [_renamed(each, {key: fields[key]}) for each in found]
        for patch in items(fields.get("patchesJson6902")):
            found = self._patched(path, found, patch)
        listed = [each for each in map(entries, items(fields.get("images"))) if "name" in each]
        self.unfollowed += [f"`tagSuffix` in {path}" for each in listed if "tagSuffix" in each]
        if images := [(_pattern(path, each["name"], "(:[^/@]*)?(@.*)?"), each) for each in listed]:
            found = [each._replace(node=_retagged(each.node, "", images)) for each in found]
        others = (node for key, node in fields.items() if key != "images" and not key.startswith("patches"))
        self._documents.rest.update(leaf for node in others for leaf in leaves(node))
        return found

    def _generated(self, folder: Path, entry: Node) -> _Resource:
        """The texts of a ConfigMap, which may name images."""
        texts = list(items(below(entry, "literals")))
        for each in (*items(below(entry, "files")), *items(below(entry, "envs"))):
            with suppress(UsageError):
                path = folder / text(each).rpartition("=")[2]
                name, content = self._documents.name(path), self._documents.text(path)
                self._documents.parts.add(name)
                texts.append(Scalar(1, content, False, (name, 0, len(content))))
        return _Resource(Mapping(1, False, {"metadata": entry, "data": Sequence(1, False, texts)}))

    def _part(self, path: Path) -> list[Node]:
        self._documents.parts.add(self._documents.name(path))
        return self._documents.nodes(path)

    def _patched(self, path: Path, found: list[_Resource], entry: Node) -> list[_Resource]:
        source = below(entry, "patch") or below(entry, "path") or entry
        if isinstance(source, Scalar) and ("patch" in entries(entry) or "\n" in text(source)):
            patches = self._documents.nodes_in(source)
        else:
            patches = self._part(path.parent / text(source))
        for patch in patches:
            target = below(entry, "target")
            try:
                if "true" in map(text, entries(below(entry, "options")).values()):
                    raise LookupError("it may change a name or a kind")
                hits = (
                    _is_named(x, patch) if is_null(target) else _is_target(path, x, entries(target))
                    for x in found
                )
                changed = [
                    (x, _with_patch(x.node, patch) if hit else x.node)
                    for x, hit in zip(found, hits, strict=True)
                ]
                found = [each if node is each.node else each.become(node) for each, node in changed if node]
            except LookupError:
                self.unfollowed.append(f"the patch at {path}:{entry.line}")
        return found


def _respelled(node: Node) -> Node:
    """kustomize takes its own keys in any case, such as `newtag`."""
    if isinstance(node, Mapping):
        values = {_SPELLINGS.get(key.lower(), key): _respelled(each) for key, each in node.values.items()}
        return replace(node, values=values)
    return replace(node, items=[*map(_respelled, node.items)]) if isinstance(node, Sequence) else node


def _pattern(path: Path, node: Node, then: str = "") -> re.Pattern[str]:
    try:
        return re.compile(f"(?:{text(node)}){then}")
    except re.error:
        raise error_at(
            path, node.line, f"`{text(node)}` is not a pattern", "Check it with kustomize."
        ) from None


def _is_named(resource: _Resource, patch: Node) -> bool:
    """Without a `target`, a patch is for the one resource that has had its very name and namespace."""

    def identity(metadata: Node | None) -> tuple[str, str]:
        return text(below(metadata, "name")), text(below(metadata, "namespace")) or "default"

    names = map(identity, (below(resource.node, "metadata"), *resource.earlier))
    is_of_kind = all(
        text(below(patch, key)) == text(below(resource.node, key)) for key in ("apiVersion", "kind")
    )
    return is_of_kind and identity(below(patch, "metadata")) in names


def _is_target(path: Path, resource: _Resource, target: dict[str, Node]) -> bool:
    def fits(key: str, value: str) -> bool:
        return not text(target.get(key)) or bool(_pattern(path, target[key]).fullmatch(value))

    now = below(resource.node, "metadata")
    group, _, version = text(below(resource.node, "apiVersion")).rpartition("/")
    if not (
        fits("kind", text(below(resource.node, "kind"))) and fits("group", group) and fits("version", version)
    ):
        return False
    if target.keys() & {"labelSelector", "annotationSelector"}:
        raise LookupError("labels may come from any layer")
    names = (now, *resource.earlier[:1])
    return all(
        any(fits(key, text(below(each, key)) or "default") for each in names) for key in ("name", "namespace")
    )


def _with_patch(node: Node, patch: Node) -> Node | None:
    if isinstance(patch, Mapping):
        # With a `target`, the patch's own name and kind stand for any.
        body = {
            key: each for key, each in patch.values.items() if key not in ("apiVersion", "kind", "metadata")
        }
        return merged(node, replace(patch, values=body), is_built_in(node))
    for step in map(entries, items(patch)):
        operation, keys = text(step.get("op")), text(step.get("path")).split("/")[1:]
        if operation not in ("add", "replace", "remove", "test") or not keys:
            raise LookupError(operation)
        if operation != "test" and not {"labels", "annotations"} & set(keys):
            keys = [key.replace("~1", "/").replace("~0", "~") for key in keys]
            node = operated(node, keys, operation, None if operation == "remove" else step.get("value"))
    return node


def _retagged(node: Node, path: str, images: list[tuple[re.Pattern[str], dict[str, Node]]]) -> Node:
    if isinstance(node, Sequence):
        return replace(node, items=[_retagged(item, path, images) for item in node.items])
    if isinstance(node, Scalar):
        return node
    values = {name: _retagged(each, f"{path}/{name}", images) for name, each in node.values.items()}
    own = "reference" if path.endswith("/image") else "image"
    for pattern, entry in images if own in values and _IMAGE_PATH.fullmatch(f"{path}/{own}") else ():
        if pattern.fullmatch(text(values[own])):
            name, *version = split_image(text(values[own]))
            given = [text(entry.get(each)) for each in ("newTag", "digest")]
            image = join_image(text(entry.get("newName")) or name, *(given if any(given) else version))
            values[own] = Retagged(node.line, image, plain=False, entry=entry, name_before=name)
    return replace(node, values=values)


def _renamed(resource: _Resource, fields: dict[str, Node]) -> _Resource:
    node, old = resource.node, below(resource.node, "metadata")
    # References to a ConfigMap would have to follow its new name.
    if (
        not (isinstance(node, Mapping) and isinstance(old, Mapping))
        or text(below(node, "kind")) == "ConfigMap"
    ):
        return resource
    name = text(fields.get("namePrefix")) + text(below(old, "name")) + text(fields.get("nameSuffix"))
    new = {"name": name, "namespace": text(fields.get("namespace"))}
    metadata = replace(
        old, values=old.values | {key: Scalar(old.line, each, False) for key, each in new.items() if each}
    )
    return resource.become(replace(node, values=node.values | {"metadata": metadata}))
