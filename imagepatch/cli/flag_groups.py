"""Flags that come together. A command takes each group as one parameter."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from imagepatch.cli.options import option
from imagepatch.errors import UsageError

if TYPE_CHECKING:
    from imagepatch.image import Destinations
    from imagepatch.proof import Cluster
    from imagepatch.support import Kubectl, Progress
    from imagepatch.workflows.run_options import RunOptions

DEFAULT_PARALLEL = 4
DEFAULT_QUEUE_TIMEOUT = "1h"


@dataclass(frozen=True)
class ProofFlags:
    verify: Annotated[
        Literal["all", "cpu", "static"],
        typer.Option(
            "--verify", help="Every proof, those that need no GPU, or those that need no container."
        ),
    ] = "all"
    no_baseline: Annotated[bool, typer.Option("--no-baseline", help="Leave out the runs on the base.")] = (
        False
    )
    must_run: Annotated[
        bool,
        typer.Option("--must-run", help="Fail unless every edit to Python code is seen to run in a proof."),
    ] = False
    no_recorder: Annotated[
        bool, typer.Option("--no-recorder", help="Do not record which changed lines run.")
    ] = False

    def chosen(self, destinations: "Destinations", attest: bool, cluster: "Cluster | None") -> "RunOptions":
        from imagepatch.workflows.run_options import RunOptions

        if self.must_run and self.no_recorder:
            raise UsageError("--must-run needs what --no-recorder leaves out", "Give one of them.")
        return RunOptions(
            level=self.verify,
            baseline=not self.no_baseline,
            watch="must-run" if self.must_run else "off" if self.no_recorder else "on",
            cluster=cluster,
            destinations=destinations,
            attest=attest,
        )


@dataclass(frozen=True)
class ClusterFlags:
    on: Annotated[Literal["engine", "kubernetes"], typer.Option("--on", help="Where the containers run.")] = (
        "engine"
    )
    kubeconfig: Annotated[str | None, option("--kubeconfig", "FILE", "Instead of kubectl's own.")] = None
    context: Annotated[str | None, option("--context", "NAME", "Instead of the kubeconfig's current.")] = None
    namespace: Annotated[str | None, option("--namespace", "NAME", "Instead of the context's.")] = None

    def kubectl(self) -> "Kubectl | None":
        """None for the engine."""
        from imagepatch.support import Kubectl

        for name, value in vars(self).items():
            flag = "--" + name.replace("_", "-")
            if name != "on" and value is not None and self.on != "kubernetes":
                raise UsageError(f"{flag} is for a cluster", "Add --on kubernetes.")
            if value == "":
                # kubectl would take its default, which may be another cluster than the one meant.
                raise UsageError(f"{flag} is empty", "Give it a value, or leave it out.")
        return Kubectl(self.kubeconfig, self.context, self.namespace) if self.on == "kubernetes" else None


@dataclass(frozen=True)
class ClusterProofFlags(ClusterFlags):
    pod_template: Annotated[
        Path | None, option("--pod-template", "FILE", "Your site's part of each proof's pod.")
    ] = None
    parallel: Annotated[
        int | None, option("--parallel", "N", f"The most Jobs at once. Default: {DEFAULT_PARALLEL}.", min=1)
    ] = None
    queue_timeout: Annotated[
        str | None,
        option("--queue-timeout", "TIME", f"The longest wait for a pod. Default: {DEFAULT_QUEUE_TIMEOUT}."),
    ] = None
    candidates: Annotated[
        str | None,
        option("--candidates", "REPOSITORY", "Where the pods pull from, instead of the first --tag's."),
    ] = None

    def opened(self, progress: "Progress") -> AbstractContextManager["Cluster | None"]:
        """Its end removes the Jobs of every thread."""
        from imagepatch.image import parse_reference
        from imagepatch.proof import Cluster, Template, read_template
        from imagepatch.recipe import duration

        if not (kubectl := self.kubectl()):
            return nullcontext()
        try:
            seconds = duration(self.queue_timeout or DEFAULT_QUEUE_TIMEOUT)
        except ValueError as error:
            raise UsageError(
                f"--queue-timeout cannot be `{self.queue_timeout}`", f"Expected {error}."
            ) from None
        candidates = parse_reference(self.candidates) if self.candidates else None
        if candidates and (candidates.tag or candidates.digest):
            raise UsageError("--candidates takes a repository, with no tag", f"Write {candidates.name}.")
        template = read_template(self.pod_template) if self.pod_template else Template()
        return Cluster(kubectl, template, self.parallel or DEFAULT_PARALLEL, seconds, candidates, progress)


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """In place of each parameter that is a group, show typer the group's fields."""
    shown: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(group := parameter.annotation):
            groups[parameter.name] = group
            shown += (
                parameter.replace(name=x.name, default=x.default, annotation=x.type) for x in fields(group)
            )
        else:
            shown.append(parameter)

    @wraps(command)
    def spread(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{each.name: values.pop(each.name) for each in fields(group)})
        command(**values)

    vars(spread)["__signature__"] = inspect.Signature(shown)
    return spread
