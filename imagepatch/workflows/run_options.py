"""What `build`, `verify` and `rollout` share: how images are proved, and where they go after a pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from imagepatch.formats import ImageReport, Report
from imagepatch.image import Destinations, Image, Source, Stores, publish
from imagepatch.proof import Cluster, Level, Prover
from imagepatch.recipe import Recipe
from imagepatch.workflows.steps.attest import attest
from imagepatch.workflows.steps.must_run import Watch


@dataclass(frozen=True)
class RunOptions:
    level: Level
    baseline: bool
    watch: Watch
    cluster: Cluster | None
    destinations: Destinations
    attest: bool

    def prover(self, stores: Stores, recipes: Sequence[Recipe]) -> Prover:
        return Prover(stores, recipes, self.level, self.cluster, self.destinations.repository)

    def publish(
        self, stores: Stores, source: Source, images: Sequence[Image], command: str, report: Report
    ) -> None:
        def announce(published: ImageReport) -> None:
            report.image = published

        attach = partial(attest, stores, command, report, images) if self.attest else None
        publish(stores, source, images, self.destinations, attach, announce)
