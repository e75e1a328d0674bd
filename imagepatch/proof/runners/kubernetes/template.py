"""The site's own part of every proof's pod, as `--pod-template` gives it."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import yaml

from imagepatch.errors import UsageError
from imagepatch.proof.variables import Variables
from imagepatch.recipe import MAX_RECIPE_BYTES, compose_all, read_text

_MAX_NODES = 20_000
_GPU_RESOURCE = re.compile(r".+/(gpu|gpu\.shared|mig-.+)")
_REFERENCE = re.compile(r"\$\([\w.-]+\)")
# It repeats the whole template, with the values of secret variables.
_KUBECTLS_COPY = "kubectl.kubernetes.io/last-applied-configuration"
_SECRET_WORD = r"(?i:token|password|passwd|client[-_]secret|(api|access|secret)[-_]?key)"
# Narrower than what is masked, as it refuses. A path or a `$` is only a way to the secret.
_SPELLED_SECRET = re.compile(
    rf"""(--[\w-]*{_SECRET_WORD}[= ]|\b(?=[A-Z_]+=)\w*{_SECRET_WORD}=|{_SECRET_WORD}=(?=["'])"""
    r"""|Bearer |Authorization: \w+ |://[^\s/:@]*:(?=[^\s/]+@)|curl .*-u [^\s:]+:)"""
    r"""["']?(\$\{\w+:-)?[^\s"'$/{-][^\s"'$]{5}"""
)
_BY_REFERENCE = "by `valueFrom`, with `secretKeyRef`, or with `configMapKeyRef` if it is no secret"
_SHAPE = "Write a Pod, a PodTemplate or a Job with only what is your site's own."
_SIDECAR = (
    "A sidecar goes under `initContainers` with `restartPolicy: Always`, so that it ends with the proof."
)
_RUNS = "The recipe says what runs, and imagepatch when it has ended. Remove the key."
_REFUSED_IN_POD = {
    "hostPID": "The proof must see only its own processes. Remove the key.",
    "shareProcessNamespace": "The proof must see only its own processes. Remove the key.",
}
_REFUSED_IN_CONTAINER = {
    "image": f"The proof's container runs the image under test. Remove the key. {_SIDECAR}",
    **dict.fromkeys(("command", "args", "livenessProbe", "startupProbe", "restartPolicy"), _RUNS),
}


# The parts that imagepatch reads. The cluster checks the rest.
class _Metadata(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    name: str = ""
    generate_name: str = ""
    creation_timestamp: Any = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Named(msgspec.Struct):
    name: str


class _Mount(msgspec.Struct, rename="camel"):
    mount_path: str


class _Resources(msgspec.Struct):
    limits: dict[str, Any] = {}
    requests: dict[str, Any] = {}


class _Container(msgspec.Struct, rename="camel"):
    env: list[_Named] = []
    env_from: list[dict[str, Any]] = []
    ports: list[Any] = []
    volume_mounts: list[_Mount] = []
    resources: _Resources = msgspec.field(default_factory=_Resources)


class _Spec(msgspec.Struct, rename="camel"):
    containers: list[_Container] = []
    init_containers: list[_Container] = []
    volumes: list[_Named] = []
    node_selector: dict[str, str] = {}


class _Pod(msgspec.Struct, forbid_unknown_fields=True, rename="camel"):
    api_version: str = ""
    kind: str = ""
    status: Any = None
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)
    spec: _Spec = msgspec.field(default_factory=_Spec)


@dataclass(frozen=True)
class Template:
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    spec: dict[str, Any] = field(default_factory=dict)
    container: dict[str, Any] = field(default_factory=dict)
    """Without its GPUs, which only the proofs that need them get."""
    gpu_resource: str = "nvidia.com/gpu"
    all_gpus: object = None

    @property
    def platform(self) -> str | None:
        architecture = self.spec.get("nodeSelector", {}).get("kubernetes.io/arch")
        return f"linux/{architecture}" if architecture else None

    def mounts(self, path: str) -> bool:
        return any(Path(each["mountPath"]) == Path(path) for each in self.container.get("volumeMounts", ()))

    def without_env(self, names: Collection[str]) -> "Template":
        env = [each for each in self.container.get("env", ()) if each["name"] not in names]
        return replace(self, container={**self.container, "env": env})

    def written_env(self) -> dict[str, str]:
        """The variables whose values stand here, less those that the cluster needs to expand `$(NAME)`."""
        written = {each["name"]: each.get("value") for each in self.container.get("env", ())}
        return {
            name: value.replace("$$", "$")
            for name, value in written.items()
            if isinstance(value, str) and "$(" not in value and f"$({name})" not in str(self.container)
        }

    def has_volume(self, name: str) -> bool:
        return any(each["name"] == name for each in self.spec.get("volumes", ()))


def read_template(path: Path) -> Template:
    text = read_text(path, MAX_RECIPE_BYTES, _SHAPE)
    # This gives the line of a mistake, and bounds what aliases can grow to.
    if len(compose_all(text, str(path), _MAX_NODES, strict=True)) != 1:
        raise UsageError(f"{path} must hold exactly one YAML document", _SHAPE)
    try:
        document = msgspec.to_builtins(next(filter(None, yaml.safe_load_all(text)), {}))
        outer, pod = _outer_and_pod(document)
        inner = msgspec.convert(pod, _Pod).metadata
    except (yaml.YAMLError, ValueError, TypeError, msgspec.ValidationError) as error:
        hint = "Give the namespace with --namespace." if "`namespace`" in str(error) else _SHAPE
        raise UsageError(f"{path} is not a pod template: {error}", hint) from None
    spec = pod.get("spec", {})
    container, *others = spec.pop("containers", None) or [{}]
    if others:
        raise UsageError(f"{path}: `containers` may hold only the proof's own", _SIDECAR)
    for part, refused in ((spec, _REFUSED_IN_POD), (container, _REFUSED_IN_CONTAINER)):
        for key in filter(part.get, refused):
            raise UsageError(f"{path}: a proof's pod cannot have `{key}`", refused[key])
    amounts = [container.get("resources", {}).get(key, {}) for key in ("requests", "limits")]
    gpus = {name: each.pop(name) for each in amounts for name in list(each) if _GPU_RESOURCE.fullmatch(name)}
    if len(gpus) > 1:
        raise UsageError(
            f"{path} asks for {' and '.join(gpus)}", "Keep the one that `gpus` should stand for."
        )
    labels, annotations = outer.labels | inner.labels, outer.annotations | inner.annotations
    annotations.pop(_KUBECTLS_COPY, None)
    template = Template(labels, annotations, spec, container, *next(iter(gpus.items()), ()))
    for name in _secrets_bound_for_the_job(template):
        raise UsageError(
            f"{path}: the value of {name} looks like a secret, and would stand in the Job",
            f"Give it {_BY_REFERENCE}.",
        )
    for place in _texts_with_secrets(template):
        raise UsageError(
            f"{path}: {place} seems to hold a secret, which would stand in the Job",
            f"Take it out. A command can use `$(NAME)`, for a variable that is given {_BY_REFERENCE}.",
        )
    return template


def _secrets_bound_for_the_job(template: Template) -> Iterator[str]:
    """The cluster itself must hand out a sidecar's variables, and those that take part in a `$(NAME)`."""
    own = template.without_env(template.written_env()).container
    for container in (own, *template.spec.get("initContainers", ())):
        mounts = [each["mountPath"] for each in container.get("volumeMounts", ())]
        for each in container.get("env", ()):
            # A name such as AUTH may only mean that the value refers to a secret, or to a mounted one.
            value, references = _REFERENCE.subn("0", str(each.get("value", "")))
            refers = references or any(map(Path(value).is_relative_to, mounts))
            if Variables({}).is_secret("" if refers else each["name"], value):
                yield each["name"]


def _texts_with_secrets(template: Template) -> Iterator[str]:
    """Annotations often name a secret, so there only the value of a secret variable counts."""
    written = template.written_env().items()
    known = [value for name, value in written if Variables({}).is_secret(name, value) and value[:1] != "/"]
    for name, text in template.annotations.items():
        if any(value in text for value in known):
            yield f"the annotation {name}"
    for container in ({"name": "proof"} | template.container, *template.spec.get("initContainers", ())):
        line = " ".join(_command_words(container))
        if any(value in line for value in known) or _SPELLED_SECRET.search(line):
            yield f"a command of the container {container.get('name')}"


def _command_words(part: Any) -> Iterator[str]:
    """Its own, and those of its hooks and probes."""
    for key, value in part.items() if isinstance(part, dict) else ():
        if key == "httpHeaders" and isinstance(value, list):
            yield from (f"{x.get('name')}: {x.get('value')}" for x in value if isinstance(x, dict))
        elif key in ("command", "args") and isinstance(value, list):
            yield from map(str, value)
        else:
            yield from _command_words(value)


def _outer_and_pod(document: Any) -> tuple[_Metadata, Any]:
    match document:
        case {"kind": "PodTemplate", "template": pod} | {"kind": "Job", "spec": {"template": pod}}:
            return msgspec.convert(document.get("metadata", {}), _Metadata), pod
        case {"kind": kind} if kind != "Pod":
            raise ValueError(f"it is a {kind} with no pod of its own")
    return _Metadata(), document
