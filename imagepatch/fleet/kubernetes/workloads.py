"""What Kubernetes manifests and a chart's values run. Custom resources are read by their shape."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from imagepatch.errors import UsageError
from imagepatch.fleet.files.documents import Documents, below, entries, leaves, text
from imagepatch.fleet.files.image_fields import ImageFields
from imagepatch.fleet.kubernetes.kustomize import CONTAINER_LISTS, Retagged
from imagepatch.fleet.kubernetes.resources import is_built_in
from imagepatch.fleet.kubernetes.startup import Fields, pod_startup
from imagepatch.fleet.service import LOOSE_PATCH, Gap, Service, Startup, unnamed
from imagepatch.recipe import Mapping, Node, Scalar, Sequence

# Under these, `image` is a label, a schema or a variable, and nothing that runs.
_NOT_RUNNING = re.compile(
    r"metadata|status|env|openAPIV3Schema|\w*([lL]abels|[aA]nnotations|[sS]elector)|x-.*"
)
# But in a spec or in values, one of these may be the name that a part was given.
_MAY_BE_PART = re.compile(r"metadata|status|\w*[sS]elector")
_IMAGE_KEY = re.compile(r"(?:(?i:([\w.-]+[_.-])?image)|\w+Image)(?i:_?(uri|url|name|ref|reference))?")
# vLLM counts a prompt's pictures under `image`, and charts have a `pullImage`.
_SETTING = re.compile(r"(?i)[\d.]*|true|false|always|never|ifnotpresent")
_TAGGED_NAME = re.compile(r"[\w.:-]+(/[\w.-]+)*(:\w[\w.:@-]*|@sha256:\w{64})")
_IMAGE_IN_TEXT = re.compile(r"""(?i:image)\w{0,20}["']? ?[:=]""")
_NAME_IN_TEXT = rf"""{_IMAGE_IN_TEXT.pattern} ?["']?{_TAGGED_NAME.pattern}"""
_POD_IN_TEXT = re.compile(rf'(?m)^[^#\n]*(containers"?:|  \w*image\w*: [{{$]|{_NAME_IN_TEXT})')
_SOURCES = {"chart", "chartRef", "sourceRef", "repoURL"}
_CHANGES_START = re.compile(r"ontainers(/[^/]+)?($|/(image|command|args|env|workingDir|volumeMounts))")
# A custom resource is taken to run something, unless a word of its group or its kind's last word says not.
_INERT_GROUP = re.compile(
    r"\b(network(ing)?|gateway|security|secrets?|auth\w*|iam|rbac|scheduling|autoscaling|storage|source"
    r"|cert-manager|cilium|karpenter|konghq|kueue|linkerd|metallb|traefik|velero)\b.*/"
)
_INERT_KIND = re.compile(
    r"(Alert|Authentication|Autoscaler|Binding|Bucket|Certificate|Class|Config|Configuration|Dashboard"
    r"|Datasource|DNSEndpoint|Filter|Gateway|Grant|Ingress|Issuer|Mapping|Monitor|Monitoring|Policy"
    r"|Probe|Project|Proxy|Queue|Quota|Role|Route|Rule|ScaledObject|Scrape|Secret|VirtualServer)s?$"
)
_ASKS_TO_RUN = {"replicas", "replicaCount", "modelFormat", "storageUri"}
# An image under one of these is that of the part above. Under any other key it is another part's.
_OWN_POD = re.compile(r"(?i)(?!init|sidecar).*(template|spec|config|pod|container|image|model)s?|image.*")
# These tune a workload that is described elsewhere, and may have `replicas` or `resources` for that.
_TUNING = re.compile(r"(?i).*(options|strategy|policy)")
_UNNAMED = "it names no image, so a chart or an operator chooses one"
_OTHERS = "the chart or source of {} may run other images, which only its rendered manifests show"


class _Place(NamedTuple):
    trail: tuple[str, ...] = ()
    key: str = ""
    pod: Fields = {}
    outer: tuple[Fields, ...] = ()
    """The levels above that have no image, whose variables and mounts can only be for those below."""
    platform: str | None = None
    in_spec: bool = False
    needs_image: bool = False
    """It is in a custom resource or in values, and nothing above it names an image."""
    is_settings: bool = False
    """There `image` may as well be a picture, so only a container, a repository or a tag counts."""

    def into(self, key: str, label: str) -> "_Place":
        return self._replace(
            trail=(*self.trail, label),
            key=key,
            in_spec=self.in_spec or key == "spec",
            needs_image=self.needs_image and not _TUNING.fullmatch(key),
        )


Part = tuple[tuple[str, ...], Service]


def kubernetes_services(
    documents: Documents, resources: list[Node], file_name: str = "", are_values: bool = False
) -> Iterator[Service]:
    """A document without a `kind` goes by the file's name, and is a chart's values or any other settings."""
    maps = [each for each in resources if text(below(each, "kind")) in ("ConfigMap", "")]
    walker_for = cache(lambda namespace: _Walker(documents, _config_maps(maps, namespace)))
    for resource in resources:
        documents.rest.update(leaves(resource))
        kind = text(below(resource, "kind"))
        is_custom, is_values = _may_run_unseen(resource), are_values and not kind
        metadata = entries(below(resource, "metadata"))
        own_name = text(metadata.get("name")) or text(metadata.get("generateName")) or kind or file_name
        name = "/".join(filter(None, (text(metadata.get("namespace")), own_name)))
        if below(resource, "op") and _CHANGES_START.search(text(below(resource, "path"))):
            yield unnamed(name, LOOSE_PATCH)
            continue
        is_settings, needs_image = kind == "ConfigMap" or not (kind or is_values), is_custom or is_values
        place = _Place(in_spec=is_values or is_settings, needs_image=needs_image, is_settings=is_settings)
        parts = walker_for(text(metadata.get("namespace"))).parts(resource, place)
        if not parts and (is_custom or (is_values and "values" in file_name)):
            yield unnamed(name, f"a {kind or 'chart'} may run something, and this one names no image")
        has_source = _names_source(resource) if is_custom else file_name and not kind
        others = _OTHERS.format(name) if has_source else ""
        for label, (_, service) in zip(_labels([trail for trail, _ in parts]), parts, strict=True):
            own = name if len(parts) == 1 or not label else f"{name}/{label}"
            yield service._replace(name=own, problem=service.problem or others)
        # By custom, `image` at the top of the values is that of the chart's main workload.
        tops = (not trail or trail[-1].startswith("values") for trail, _ in parts)
        if others and not is_settings and any(each.image for _, each in parts) and not any(tops):
            yield unnamed(f"{name}/others", others, Gap.OTHERS)


def _config_maps(maps: list[Node], namespace: str) -> dict[str, Fields]:
    """A name counts as unknown where it is defined twice, as by kustomize's generator."""
    near: dict[str, list[Node]] = defaultdict(list)
    far: dict[str, list[Node]] = defaultdict(list)
    for each in maps:
        is_near = text(below(each, "metadata", "namespace")) in (namespace, "") or not below(each, "kind")
        (near if is_near else far)[text(below(each, "metadata", "name"))].append(each)
    # One that is far may have been moved here by kustomize, and a generator may add to it.
    return {
        name: entries(below(first, "data"))
        for name, (first, *others) in (far | near).items()
        if name and below(first, "kind") and not others
    }


def _names_source(node: Node) -> bool:
    fields = {key: each for key, each in entries(node).items() if not _NOT_RUNNING.fullmatch(key)}
    inner = node.items if isinstance(node, Sequence) else fields.values()
    return bool(fields.keys() & _SOURCES) or any(map(_names_source, inner))


def _may_run_unseen(resource: Node) -> bool:
    api, kind = (text(below(resource, key)) for key in ("apiVersion", "kind"))
    if not (api and kind) or is_built_in(resource):
        return False
    is_inert = _INERT_GROUP.search(api) or _INERT_KIND.search(kind)
    return not is_inert or _asks_to_run("spec", entries(below(resource, "spec")))


def _labels(trails: list[tuple[str, ...]]) -> Iterator[str]:
    """The last step of each trail, and where several end alike, the steps that tell them apart."""
    alike = defaultdict(list)
    for trail in trails:
        alike[trail[-1:]].append(set(trail))
    shared = {end: set.intersection(*steps) for end, steps in alike.items()}
    for trail in trails:
        yield "/".join((*(step for step in trail[:-1] if step not in shared[trail[-1:]]), *trail[-1:]))


def _asks_to_run(key: str, fields: Fields) -> bool:
    resources = entries(fields.get("resources"))
    asks = bool(resources) and "storage" not in entries(resources.get("requests"))
    return asks or key == "predictor" or bool(fields.keys() & _ASKS_TO_RUN)


def _is_no_picture(image: ImageFields | None, node: Node | None) -> bool:
    return bool(
        (image and _TAGGED_NAME.fullmatch(image.image)) or entries(node).keys() & {"repository", "tag"}
    )


class _Walker(NamedTuple):
    documents: Documents
    config_maps: dict[str, Fields]

    def parts(self, node: Node, place: _Place) -> list[Part]:
        if isinstance(node, Scalar):
            if place.in_spec and place.key == "images" and _TAGGED_NAME.fullmatch(node.text):
                return [self._part("image", ImageFields.among({"image": node}, "image"), {}, place)]
            return self._in_text(node, place)
        if isinstance(node, Sequence):
            labels = (text(below(item, "name") or below(item, "groupName")) for item in node.items)
            places = (place.into(place.key, label or str(n)) for n, label in enumerate(labels))
            return [part for parts in map(self.parts, node.items, places) for part in parts]
        fields = node.values
        if architecture := text(below(node, "nodeSelector", "kubernetes.io/arch")):
            place = place._replace(platform=f"linux/{architecture}")
        if fields.keys() & {"volumes", "containers"}:
            place = place._replace(pod=fields)
        found = dict(self._images(fields, place))
        if place.is_settings and not (place.key in CONTAINER_LISTS and "image" in fields):
            found = {key: each for key, each in found.items() if _is_no_picture(each, fields.get(key))}
        parts = [self._part(key, image, fields, place) for key, image in found.items()]
        if place.key in (*CONTAINER_LISTS, "volumes"):
            return parts
        outer = place.outer if "image" in found else (*place.outer, fields)
        inner = place._replace(needs_image=place.needs_image and not parts, outer=outer)
        is_shown = bool(parts)
        for key, value in fields.items():
            if key not in found and not _NOT_RUNNING.fullmatch(key):
                more = self.parts(value, inner.into(key, key))
                is_shown |= any(_OWN_POD.fullmatch(key) or not each.image for _, each in more)
                parts += more
            elif key not in found and place.in_spec and _MAY_BE_PART.fullmatch(key):
                parts += self.parts(value, inner.into(key, key)._replace(needs_image=False, is_settings=True))
        if not is_shown and place.needs_image and place.in_spec and _asks_to_run(place.key, fields):
            parts.append((place.trail, unnamed("", _UNNAMED)))
        return parts

    def _in_text(self, node: Scalar, place: _Place) -> list[Part]:
        """Ray, for one, takes its settings as YAML in a string."""
        if not (place.in_spec and _IMAGE_IN_TEXT.search(node.text)):
            return []
        nested = []
        with suppress(UsageError):
            nested = [each for each in self.documents.nodes_in(node) if not isinstance(each, Scalar)]
        if not nested:
            unread = unnamed("", "it names an image in a text that is not YAML")
            return [(place.trail, unread)] if _POD_IN_TEXT.search(node.text) else []
        self.documents.rest[node.text] -= 1
        self.documents.rest.update(leaf for each in nested for leaf in leaves(each))
        return [part for each in nested for part in self.parts(each, place)]

    def _images(self, fields: Fields, place: _Place) -> Iterable[tuple[str, ImageFields | None]]:
        image = fields.get("image")
        if place.key == "volumes":
            return [("image", ImageFields.among(entries(image), "reference"))] if image else []
        if place.key in CONTAINER_LISTS and not isinstance(image, Mapping):
            return [("image", ImageFields.among({"image": image}, "image") if image else None)]
        found = []
        for key, value in fields.items() if place.in_spec or place.key in CONTAINER_LISTS else ():
            is_listed = place.trail[-1:] == ("images",) and not key.lower().startswith(("pull", "registry"))
            if not (_IMAGE_KEY.fullmatch(key) or is_listed):
                continue
            if entries(value):
                found.append((key, ImageFields.among(entries(value), "name", "image", "reference")))
            elif not _SETTING.fullmatch(text(value)):
                found.append((key, ImageFields.around(fields if key == "image" else {key: value}, key)))
        if not found and place.in_spec and fields.keys() & {"tag", "imageTag", "digest"}:
            whole = ImageFields.among(fields)
            found += [("image", whole)] if whole.names and not re.search(r"://|^git@", whole.image) else []
        return found

    def _part(self, key: str, image: ImageFields | None, fields: Fields, place: _Place) -> Part:
        trail = place.trail if key == "image" else (*place.trail, key)
        startup = (
            pod_startup(fields, place.outer, place.pod, self.config_maps) if key == "image" else Startup()
        )
        if image is None:
            return trail, Service("", None, Gap.FRAGMENT, "the container has no `image`", startup=startup)
        self.documents.rest.subtract(node.text for node in image.values.values())
        name = image.image
        if not name or re.search(r"[$*={]", name):
            return trail, unnamed("", "its `image` is not a whole name")
        if text(fields.get("imagePullPolicy")) == "Never" and "@" not in name:
            return trail, unnamed("", f"with `imagePullPolicy: Never`, it runs its node's own {name}")
        node = image.values[image.names[-1]]
        ways = partial(node.ways if isinstance(node, Retagged) else image.ways, self.documents)
        return trail, Service("", name, platform=place.platform, startup=startup, ways=ways)
