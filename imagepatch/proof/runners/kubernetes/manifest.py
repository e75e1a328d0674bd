"""A proof's container as a Job: the template, with the recipe's settings in their Kubernetes forms."""

import copy
import math
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from imagepatch.proof.recording import LOG
from imagepatch.proof.runners.kubernetes.template import Template
from imagepatch.proof.runners.runner import python_command
from imagepatch.recipe import Runtime
from imagepatch.support import new_mark, sha256

OWNER_LABEL = "imagepatch-owner"
KEPT_SECONDS = 30
"""How long the cluster keeps a Job that has ended, for imagepatch to read why."""

# The scheduler keeps pods with one host port apart, so that no proof's requests reach another's server.
_HOST_NETWORK_TURN = {"name": "imagepatch-turn", "containerPort": 61999, "hostPort": 61999}


def unmapped(runtime: Runtime, template: Template) -> Iterator[tuple[str, str, str]]:
    """Each setting that has no meaning on a cluster: its key, why, and what to do."""
    gpus = runtime.hardware.gpus
    if gpus and gpus.ids:
        yield "gpus", "the cluster chooses the GPUs", "Give a number."
    elif gpus and gpus.number is None and template.all_gpus is None:
        hint = f"Give a number, or a limit for {template.gpu_resource} in --pod-template."
        yield "gpus", "a pod cannot ask for all GPUs", hint
    if runtime.hardware.devices:
        yield "devices", "a pod gets devices as resources", "Use `gpus`, or ask for them in --pod-template."
    if runtime.ipc not in (None, "host", "private", "shareable"):
        yield "ipc", "a pod has its own or the host's", "Write `host`, or leave it out."
    own_networks = ("host",) if template.spec.get("hostNetwork") else ("bridge", "default")
    if runtime.network not in (None, *own_networks):
        yield (
            "network",
            "the pod's network is the site's",
            "Leave it out. --pod-template can set `hostNetwork`.",
        )
    for source, target, *_ in (volume.split(":") for volume in runtime.volumes if ":" in volume):
        if not (template.mounts(target) or template.has_volume(source)):
            hint = (
                "Mount one there with --pod-template FILE. For an empty one, the file is `spec: {volumes: "
                "[{name: a, emptyDir: {}}], containers: [{volumeMounts: [{name: a, mountPath: "
                + target
                + "}]}]}`."
            )
            yield "volumes", f"what is mounted at {target} lies on an engine's host", hint


class Manifest:
    """Its container only waits, for in_container/gate.py to be handed the program."""

    def __init__(self, template: Template, image: str, python: str, seconds: float) -> None:
        self.mark = new_mark()
        self.name = f"imagepatch-proof-{self.mark[-8:]}"
        self._template = template
        self.container: dict[str, Any] = {"name": "proof", **copy.deepcopy(template.container)}
        self.container |= {
            "image": image,
            "command": [_literal(word) for word in (*python_command(python, "gate"), "wait")],
            # The one file that every user can write, and that can be read after the container's end.
            "terminationMessagePath": LOG,
        }
        self.pod: dict[str, Any] = {
            "automountServiceAccountToken": False,
            # A Service named vllm would set VLLM_PORT to a URL.
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": 1,
            **copy.deepcopy(template.spec),
            "restartPolicy": "Never",
            "containers": [self.container],
        }
        labels = template.labels | {"app.kubernetes.io/managed-by": "imagepatch", OWNER_LABEL: self.mark}
        self._annotations = dict(template.annotations)
        self.job = {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": self.name, "labels": labels, "annotations": template.annotations},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": math.ceil(seconds),
                "ttlSecondsAfterFinished": KEPT_SECONDS,
                "template": {
                    "metadata": {"labels": labels, "annotations": self._annotations},
                    "spec": self.pod,
                },
            },
        }
        self.set_env({"IMAGEPATCH_CONTAINER": self.name})
        if self.pod.get("hostNetwork"):
            self.container.setdefault("ports", []).append(_HOST_NETWORK_TURN)

    def set_env(self, env: dict[str, str]) -> None:
        kept = [each for each in self.container.get("env", ()) if each["name"] not in env]
        self.container["env"] = kept + [{"name": name, "value": _literal(env[name])} for name in env]

    def set_platform(self, platform: str) -> None:
        if "/" in platform:
            self.pod.setdefault("nodeSelector", {})["kubernetes.io/arch"] = platform.split("/")[1]

    def set_runtime(self, runtime: Runtime) -> None:
        if gpus := runtime.hardware.gpus:
            limits = self.container.setdefault("resources", {}).setdefault("limits", {})
            limits[self._template.gpu_resource] = gpus.number or self._template.all_gpus
        # Where the template forbids the host's IPC, memory with no limit of its own stands in.
        lacks_host_ipc = runtime.ipc == "host" and not self.pod.setdefault("hostIPC", True)
        if runtime.shm_size or lacks_host_ipc:
            limit = {"sizeLimit": str(runtime.shm_size)} if runtime.shm_size else {}
            self._mount("/dev/shm", {"emptyDir": {"medium": "Memory", **limit}})
        for volume in runtime.volumes:
            if ":" not in volume:
                self._mount(volume, {"emptyDir": {}})
                continue
            source, target, *flags = volume.split(":")
            self._mount(target, source, readOnly="ro" in "".join(flags).split(","))

    def place(self, files: dict[str, bytes]) -> None:
        """As mounted annotations, which needs no other object and no right to write in the image."""
        mounts = {PurePosixPath(each["mountPath"]) for each in self.container.get("volumeMounts", ())}
        for path, content in files.items():
            # Under a mount, the place for the file would be made in the site's volume.
            if path != LOG and mounts.isdisjoint(PurePosixPath(path).parents):
                key = f"imagepatch-file-{sha256(content)[-12:]}"
                self._annotations[key] = content.decode()
                item = {"path": "file", "fieldRef": {"fieldPath": f"metadata.annotations['{key}']"}}
                self._mount(path, {"downwardAPI": {"items": [item]}}, subPath="file", readOnly=True)

    def _mount(self, path: str, volume: dict[str, Any] | str, **options: object) -> None:
        """A new volume, or one of the template's by name. What the template mounts at that path wins."""
        if self._template.mounts(path):
            return
        volumes = self.pod.setdefault("volumes", [])
        name = volume if isinstance(volume, str) else f"imagepatch-{len(volumes)}"
        if isinstance(volume, dict):
            volumes.append({"name": name, **volume})
        self.container.setdefault("volumeMounts", []).append({"name": name, "mountPath": path, **options})


def _literal(text: str) -> str:
    """Kubernetes expands `$(NAME)`, and halves `$$`."""
    return text.replace("$", "$$")
