"""The runner for Kubernetes."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from imagepatch.errors import ImagepatchError, SurroundingsError, UsageError
from imagepatch.image import Image, Reference, Source, Stores, push_untagged
from imagepatch.proof.calls import CALL_SECONDS, call_of
from imagepatch.proof.container_log import ContainerLog
from imagepatch.proof.recording import Recording
from imagepatch.proof.runners.kubernetes.cluster import Cluster
from imagepatch.proof.runners.kubernetes.job import running_job
from imagepatch.proof.runners.kubernetes.manifest import Manifest, unmapped
from imagepatch.proof.runners.kubernetes.pod import PodContainer
from imagepatch.proof.runners.runner import Container, NoAnswer, Program, Runner, python_command
from imagepatch.proof.variables import Variables
from imagepatch.recipe import ContainerSection, Hardware, Runtime

_SECONDS_FOR_CHECKS = 4 * CALL_SECONDS
_NODES_OWN = re.compile(r"HOME|HOSTNAME|PATH|LC_CTYPE|TERM|KUBERNETES_(PORT|SERVICE)\w*")


class KubernetesRunner(Runner):
    name = "the cluster"
    other_platform_hint = "Change `kubernetes.io/arch` in --pod-template."
    lacking_gpu_hint = "Check the node's driver, and whether --pod-template needs a `runtimeClassName`."
    accounts_for_gpus = True

    def __init__(
        self, cluster: Cluster, stores: Stores, variables: Variables, pushes_to: Reference | None
    ) -> None:
        super().__init__(variables, stores.progress, cluster.template.platform, cluster.parallel)
        self._cluster = cluster
        self._stores = stores
        self._repository = cluster.candidates or pushes_to
        self._images: dict[str, Image] = {}
        written = cluster.template.written_env()
        self._site_secrets = {
            name: value for name, value in written.items() if variables.is_secret(name, value)
        }
        for name, value in self._site_secrets.items():
            variables.remember(name, value)

    def require(self, hardware: Hardware) -> None:
        """Only the scheduler can tell, as nodes come and go."""

    def check(self, sections: list[tuple[ContainerSection, Runtime]]) -> None:
        for section, runtime in sections:
            for key, cause, hint in unmapped(runtime, self._cluster.template):
                raise section.origin.error(key, f"`{key}` has no meaning on Kubernetes: {cause}", hint)
        self._cluster.check()
        if self._cluster.candidates:
            self._stores.registries.repository(self._cluster.candidates).check_push_access()

    def for_rehearsal(self, runtime: Runtime) -> Runtime:
        """GPUs would be queued for twice. `start` confirms them on the server's own node."""
        return replace(runtime, hardware=Hardware())

    def check_source(self, source: Source, adds_layer: bool) -> None:
        if not self._repository and (adds_layer or not source.mount_from):
            what = "the new image" if adds_layer else source.reference
            raise UsageError(
                f"the cluster pulls from a registry, and {what} is in none",
                "Add --tag and --push, or name a repository for untagged images with --candidates.",
            )

    def holding(self, source: Source, image: Image) -> AbstractContextManager[str]:
        is_stored = any(image.digest == each.digest for each in source.images)
        place = source.mount_from if is_stored and not self._cluster.candidates else None
        if not place:
            assert self._repository
            place = self._repository
            push_untagged(self._stores, source, image, place)
        name = f"{place.full_name}@{image.digest}"
        self._images[name] = image
        return nullcontext(name)

    @contextmanager
    def start(
        self,
        image: str,
        program: Program,
        runtime: Runtime,
        output: ContainerLog,
        recording: Recording | None,
    ) -> Iterator[Container]:
        config = self._images[image].config.get("config") or {}
        env = self._own_env(program, config) | self._site_secrets | dict(runtime.env)
        seconds = self._cluster.queue_seconds + program.seconds + _SECONDS_FOR_CHECKS
        template = self._cluster.template.without_env(self._site_secrets)
        manifest = Manifest(template, image, program.python, seconds)
        manifest.set_platform(self._images[image].platform)
        manifest.set_runtime(runtime)
        manifest.set_env({name: env[name] for name in env if not self.variables.is_secret(name, env[name])})
        manifest.place(recording.files if recording else {})
        if program.working_dir:
            manifest.container.setdefault("workingDir", program.working_dir)
        with running_job(self._cluster, manifest) as job:
            self._demand_image(image, job.status.get("imageID", ""))
            container = PodContainer(job, program.python, self.variables.mask)
            try:
                spec = job.container
                if program.fixes or spec.get("envFrom") or any("valueFrom" in each for each in spec["env"]):
                    found = container.call(call_of("readings.environment"))
                    self._learn_secrets(spec, config, found)
                    _demand_fixes(program, runtime, found | env)
                container.env, container.words = env, program.words(config)
                self._confirm_gpus(container, 0 if program.ends_with_stdin else runtime.hardware.gpus_needed)
            except NoAnswer as silence:
                job.demand_undisturbed()
                cause = self.variables.mask(str(silence))
                raise SurroundingsError(f"The pod {job.pod_name} cannot be checked: {cause}") from None
            has_init = runtime.init and not program.ends_with_stdin
            init = python_command(program.python, "init") if has_init else ()
            with container.running([*init, *container.words], program.ends_with_stdin, output.write):
                yield container
                record = container.record()
        if recording:
            recording.add(record)

    def _own_env(self, program: Program, config: dict[str, Any]) -> dict[str, str]:
        """What the image sets itself is not repeated, as that would hide the template's value."""
        in_template = {each["name"] for each in self._cluster.template.container.get("env", ())}
        return {
            name: value
            for name, value in program.env.items()
            if name not in in_template and not _image_sets(config, name, value)
        }

    def _demand_image(self, name: str, image_id: str) -> None:
        """A node that holds the same config under another manifest, or under an index, may report that."""
        image, reported = self._images[name], image_id.rpartition("://")[2]
        if reported.rpartition("@")[2] in (image.digest, image.config_digest):
            return
        with suppress(ImagepatchError):
            twin = "@" in reported and self._stores.open(f"docker://{reported}", image.platform).images[0]
            if twin and twin.config_digest == image.config_digest:
                return
        raise SurroundingsError(
            f"The pod should run {name}, but its imageID is {image_id or 'empty'}",
            "Something in the cluster, such as a webhook, replaces the image. Exempt the namespace.",
        )

    def _learn_secrets(self, spec: dict[str, Any], config: dict[str, Any], found: dict[str, str]) -> None:
        """Values that the pod takes from Secrets are masked too, before anything can print them."""
        sources = {each["name"]: each.get("valueFrom", {}) for each in spec["env"]}
        has_whole_secret = any("secretRef" in each for each in spec.get("envFrom", ()))
        for name, value in found.items():
            if _image_sets(config, name, value) or _NODES_OWN.fullmatch(name):
                continue
            if "secretKeyRef" in sources.get(name, {}) or self.variables.is_secret(name, value):
                self.variables.remember(name, value)
            # The Role cannot list a Secret's keys, so they are the names that nothing else explains.
            elif name in sources or not has_whole_secret:
                continue
            self.variables.learn(name, value)


def _image_sets(config: dict[str, Any], name: str, value: str) -> bool:
    return f"{name}={value}" in (config.get("Env") or ())


def _demand_fixes(program: Program, runtime: Runtime, found: dict[str, str]) -> None:
    """The proofs would pass with the fix switched off. A proof's own `env` may do that on purpose."""
    for name in sorted(program.fixes - dict(runtime.env).keys()):
        if found.get(name) != program.env[name]:
            raise UsageError(
                f"a recipe sets {name}, but the pod gives it another value, which hides the fix",
                "Remove it from --pod-template, or from what the template's `envFrom` names.",
            )
