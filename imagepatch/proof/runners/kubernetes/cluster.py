"""One command's use of a cluster, shared by all of its threads."""

import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

from imagepatch.errors import UsageError
from imagepatch.image import Reference
from imagepatch.proof.runners.kubernetes.manifest import OWNER_LABEL, Manifest
from imagepatch.proof.runners.kubernetes.template import Template
from imagepatch.proof.steps import CalledOff, is_called_off
from imagepatch.support import Kubectl, KubectlError, Progress, is_orphan, signals_put_off

_TICK_SECONDS = 0.2
# What a dry run of a Job does not show, and what would fail only after the wait in a queue.
_RIGHTS = (("list", "pods"), ("get", "pods"), ("create", "pods", "--subresource=exec"), ("delete", "jobs"))


@dataclass
class Cluster:
    kubectl: Kubectl
    template: Template
    parallel: int
    queue_seconds: float
    candidates: Reference | None
    """Where every image is pushed to be run, if the user named a place."""
    progress: Progress
    last_freed: float = -math.inf
    """When a Job's pod last went."""
    _jobs: int = 0
    _is_closed: bool = False
    _is_checked: bool = False
    _changed: threading.Condition = field(default_factory=threading.Condition)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Each thread notices at its next wait, and removes its Job."""
        with signals_put_off(), self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._jobs)

    def stop_if_unwanted(self) -> None:
        if self._is_closed or is_called_off():
            raise CalledOff

    @contextmanager
    def slot(self) -> Iterator[None]:
        """The right to have one Job."""
        with self._changed:
            while self._jobs >= self.parallel:
                self.stop_if_unwanted()
                self._changed.wait(_TICK_SECONDS)
            self.stop_if_unwanted()
            self._jobs += 1
        try:
            yield
        finally:
            with self._changed:
                self._jobs -= 1
                self._changed.notify_all()

    def frees_quota(self, since: float) -> bool:
        """Wait until another Job of this command has run and gone since then. False if none is left to."""
        with self._changed:
            while self._jobs and self.last_freed < since:
                self.stop_if_unwanted()
                self._changed.wait(_TICK_SECONDS)
        return self.last_freed >= since

    def check(self) -> None:
        """Fail now on what would fail after the long work, and remove the Jobs of killed runs."""
        with self._changed:
            if self._is_checked:
                return
            self._try_template()
            for right in _RIGHTS:
                try:
                    self.kubectl.run("check its rights", "auth", "can-i", *right)
                except KubectlError as error:
                    if not error.said.startswith("no"):
                        raise
                    raise KubectlError(
                        " ".join(right), "it is forbidden, as this user cannot do so"
                    ) from None
            self.kubectl.list("events", "--field-selector=involvedObject.name=imagepatch")
            for job in self.kubectl.list("jobs", f"--selector={OWNER_LABEL}"):
                if is_orphan(job["metadata"]["labels"][OWNER_LABEL], bool(job["status"].get("active"))):
                    with suppress(KubectlError):
                        self.delete(job["metadata"]["name"])
            self._is_checked = True

    def _try_template(self) -> None:
        # Any of these may be a secret, and the cluster's audit log keeps a dry run too.
        template = self.template.without_env(self.template.written_env())
        job = Manifest(template, "imagepatch.invalid/dry-run", "python3", 1).job
        try:
            self.kubectl.run("create a Job", "create", "--dry-run=server", "--filename=-", document=job)
        except KubectlError as error:
            # A policy may object only to the stand-in image. If not, it refuses the first real Job too.
            if re.search("denied (the )?request", error.said):
                return
            if "(BadRequest)" in error.said or " is invalid: " in error.said:
                hint = "Correct --pod-template, whose pod is the Job's `spec.template`."
                raise UsageError(f"the cluster refuses the pod template: {error.said}", hint) from None
            raise

    def delete(self, job: str) -> None:
        # A kuberc file may ask for a prompt.
        flags = ("--wait=false", "--ignore-not-found", "--interactive=false")
        self.kubectl.run(f"delete the Job {job}", "delete", "job", job, *flags)
