"""A Job from its creation to its removal, and what its state says of the cluster."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from imagepatch.errors import SurroundingsError
from imagepatch.proof.runners.kubernetes.cluster import Cluster
from imagepatch.proof.runners.kubernetes.manifest import OWNER_LABEL, Manifest
from imagepatch.support import KubectlError, Task

GRACE_SECONDS = 20
"""How long a fault may last that the cluster tries again by itself, or that an autoscaler may take up."""
_REMOVAL_SECONDS = 60
_LONGEST_PAUSE = 5
_PULL_FAULTS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_SCALING_UP = ("TriggeredScaleUp", "Nominated")
# The scheduler says this of a node that would not take the pod even if it were empty.
_NO_NODE_FITS = re.compile(r"0/(\d+) nodes are available: \1 Preemption is not helpful|no nodes available")
_NO_CLAIM = re.compile(r'persistentvolumeclaim "[^"]+" not found')
_TEMPLATE_HINT = "Check --pod-template, and the recipe's container settings."


class Obstacle(NamedTuple):
    """Why a pod does not run yet."""

    cause: str
    fault_hint: str = ""
    """What to do, where waiting will not help."""
    is_queue: bool = False


class Job:
    def __init__(self, cluster: Cluster, manifest: Manifest) -> None:
        self.cluster = cluster
        self.manifest = manifest
        self.job: dict[str, Any] = {}
        self.pod: dict[str, Any] = {}
        self.pod_name = self._pod_id = ""

    def refresh(self) -> None:
        # They are read in this order, so a Job that is suspended and has a pod was suspended after it.
        found = self.cluster.kubectl.list("pods,jobs", f"--selector={OWNER_LABEL}={self.manifest.mark}")
        self.job = next((each for each in found if each["kind"] == "Job"), {})
        pods = {each["metadata"]["name"]: each for each in found if each["kind"] == "Pod"}
        self.pod_name = self.pod_name or next(iter(pods), "")
        self.pod = pods.get(self.pod_name, {})
        self._pod_id = self.pod["metadata"]["uid"] if self.pod else self._pod_id

    @property
    def container(self) -> dict[str, Any]:
        """The proof's, with what a webhook has added."""
        containers: list[dict[str, Any]] = self.pod["spec"]["containers"]
        return next(each for each in containers if each["name"] == self.manifest.container["name"])

    @property
    def status(self) -> dict[str, Any]:
        """Of the proof's container."""
        statuses = self.pod.get("status", {}).get("containerStatuses", ())
        return next((each for each in statuses if each["name"] == self.manifest.container["name"]), {})

    @property
    def termination(self) -> dict[str, Any] | None:
        """Only once the pod has ended too: until then the kubelet does not say that it evicted it."""
        is_final = (
            self.pod["status"]["phase"] in ("Failed", "Succeeded") or self.pod["spec"]["containers"][1:]
        )
        return self.status.get("state", {}).get("terminated") if is_final else None

    def demand_undisturbed(self) -> None:
        """Whatever a container does once the cluster has stepped in says nothing about its image."""
        self.refresh()
        status = self.pod.get("status", {})
        causes = [status] if status.get("reason") else []
        causes += _conditions(self.pod, "DisruptionTarget", "True")
        failures = _conditions(self.job, "FailureTarget", "True") + _conditions(self.job, "Failed", "True")
        causes += [each for each in failures if each.get("reason") != "BackoffLimitExceeded"]
        if self.pod_name and self.job.get("spec", {}).get("suspend"):
            causes.append({"reason": "Suspended", "message": "its queue took the admission back"})
        is_deleted = not self.pod or self.pod["metadata"].get("deletionTimestamp")
        if self.pod_name and is_deleted:
            causes += [event for event in self._events() if re.search("Evict|Preempt", event["reason"])]
        if not self.job or (self.pod_name and is_deleted):
            causes.append({"reason": "Deleted", "message": "it was evicted, or someone removed it"})
        if causes:
            raise SurroundingsError(
                f"The cluster stopped the Job {self.manifest.name}: {_said(causes[0])}",
                "That says nothing about the image. Run it again, perhaps with more resources or a higher "
                "`priorityClassName` in --pod-template.",
            )

    def await_running(self, task: Task, deadline: float) -> None:
        began = faultless = time.monotonic()
        has_told = False
        while True:
            self.demand_undisturbed()
            if "running" in self.status.get("state", {}):
                return
            if self.pod and (self.termination or self.pod["status"]["phase"] == "Failed"):
                raise self._ended_early()
            now = time.monotonic()
            # Most pods run within seconds, and their events are not worth a request.
            obstacle = self._obstacle(self._events() if now - began > 2 or now > deadline else [])
            task.status(obstacle.cause)
            if obstacle.is_queue and not has_told:
                self.cluster.progress.note(f"{self.manifest.name} is queued: {obstacle.cause}")
                has_told = True
            faultless = faultless if obstacle.fault_hint else now
            if now - faultless > GRACE_SECONDS or now > deadline:
                waited = "" if obstacle.fault_hint else f" within {self.cluster.queue_seconds:g} s"
                raise SurroundingsError(
                    f"A proof's pod did not start{waited}: {obstacle.cause}",
                    obstacle.fault_hint or "Raise --queue-timeout, or run it when the cluster has room.",
                )
            pause = min(0.4 + (now - began) / 10, _LONGEST_PAUSE)
            for _ in range(round(pause * 10)):
                self.cluster.stop_if_unwanted()
                time.sleep(0.1)

    def _ended_early(self) -> SurroundingsError:
        """Nothing of the recipe's has run yet."""
        status = self.pod["status"]
        containers = (*status.get("containerStatuses", ()), *status.get("initContainerStatuses", ()))
        endings = [
            f"{each['name']} exited with code {ending['exitCode']} ({_said(ending)})"
            for each in containers
            if (ending := each["state"].get("terminated"))
        ]
        return SurroundingsError(
            f"A proof's pod ended as it started: {'; '.join(endings)}",
            f"{_TEMPLATE_HINT} The image needs Python 3.8 or later, which `python:` can name.",
        )

    def _events(self) -> list[dict[str, Any]]:
        """The newest first."""
        selector = f"--field-selector=involvedObject.uid={self._pod_id or self.job['metadata']['uid']}"
        events = self.cluster.kubectl.list("events", selector)[::-1]
        return sorted(events, key=lambda each: each.get("lastTimestamp") or each["eventTime"], reverse=True)

    def _obstacle(self, events: list[dict[str, Any]]) -> Obstacle:
        latest = events[0] if events else {"reason": "Pending", "message": "the cluster has not started it"}
        if self.job["spec"].get("suspend"):
            label = self.job["metadata"]["labels"].get("kueue.x-k8s.io/queue-name")
            queue = f"the queue {label}" if label else "a queue"
            return Obstacle(f"the Job is suspended until {queue} admits it", is_queue=True)
        if not self.pod:
            hint = "Check the namespace's quota and policies against --pod-template and the recipe."
            if "hostIPC=true" in _said(latest):
                hint = (
                    "With `hostIPC: false` in --pod-template, memory of the pod's own stands for `ipc: host`."
                )
            return Obstacle(_said(latest), hint if latest["reason"] == "FailedCreate" else "")
        for condition in _conditions(self.pod, "PodScheduled", "False"):
            cause = _said(condition)
            if _NO_CLAIM.search(cause):
                return Obstacle(cause, _TEMPLATE_HINT)
            if _NO_NODE_FITS.search(cause) and not any(each["reason"] in _SCALING_UP for each in events):
                return Obstacle(f"no node fits: {cause}", _TEMPLATE_HINT)
            return Obstacle(cause, is_queue=True)
        status = self.pod["status"]
        for each in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
            waiting = each["state"].get("waiting", {})
            if waiting.get("reason") in _PULL_FAULTS:
                hint = "Add `imagePullSecrets` to --pod-template, or name another registry with --candidates."
                return Obstacle(f"the pull failed: {_said(waiting)}", hint)
            if waiting.get("reason", "").endswith(("Error", "BackOff")):
                return Obstacle(_said(waiting), _TEMPLATE_HINT)
        is_missing = latest["reason"] == "FailedMount" and re.search("not found|type check", _said(latest))
        return Obstacle(_said(latest), _TEMPLATE_HINT if is_missing else "")

    def remove(self) -> None:
        """Until the pod is gone, since it holds its GPUs and its quota that long."""
        name, deadline = self.manifest.name, time.monotonic() + _REMOVAL_SECONDS
        try:
            self.cluster.delete(name)
            while self.cluster.kubectl.list("pods", f"--selector={OWNER_LABEL}={self.manifest.mark}"):
                if time.monotonic() > deadline:
                    self.cluster.progress.note(f"warning: the pod of the Job {name} is still being removed")
                    break
                time.sleep(0.5)
        except KubectlError as error:
            self.cluster.progress.note(f"warning: {error.message}. The Job ends and is removed by itself")
        if self.pod_name:
            self.cluster.last_freed = time.monotonic()


def _conditions(resource: dict[str, Any], kind: str, status: str) -> list[dict[str, Any]]:
    conditions = resource.get("status", {}).get("conditions", ())
    return [each for each in conditions if (each["type"], each["status"]) == (kind, status)]


def _said(state: dict[str, Any]) -> str:
    return ": ".join(filter(None, (state.get("reason"), state.get("message", "").strip())))


@contextmanager
def running_job(cluster: Cluster, manifest: Manifest) -> Iterator[Job]:
    """A Job whose container runs. A quota that this command's own Jobs use up is waited for."""
    while True:
        with ExitStack() as held:
            with cluster.progress.task("Waiting for a pod") as task:
                task.status(f"{cluster.parallel} Jobs are under way, which is the limit of --parallel")
                held.enter_context(cluster.slot())
                job, began = Job(cluster, manifest), time.monotonic()
                held.callback(job.remove)
                try:
                    cluster.kubectl.run("create a Job", "create", "--filename=-", document=manifest.job)
                    job.await_running(task, began + cluster.queue_seconds)
                except SurroundingsError as error:
                    held.close()
                    task.status(error.message)
                    # A quota counts what has gone for a moment longer, which a Job that exists waits out.
                    since = began if job.job else began - GRACE_SECONDS
                    if "exceeded quota" not in error.message or not cluster.frees_quota(since):
                        raise
                    time.sleep(1)
                    continue
            yield job
            return
