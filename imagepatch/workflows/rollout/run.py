"""One rollout: plan every image, prove them all, publish them all, and only then change the files."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from imagepatch.errors import SurroundingsError
from imagepatch.fleet import FileChange, rewrite_fleet
from imagepatch.formats import Outcome, RolloutReport, not_run
from imagepatch.image import Reference, Stores, preflight
from imagepatch.recipe import Recipe
from imagepatch.support import Change, FolderFiles, Transaction, check_file_writable, in_parallel
from imagepatch.workflows.build import prove_patched
from imagepatch.workflows.rollout.bases import is_in_registry
from imagepatch.workflows.rollout.names import checked_prefix, likely_prefix, pushed_name
from imagepatch.workflows.rollout.planning import NOTHING_CHANGED, Deployed, Failures, FleetChoice, plan_fleet
from imagepatch.workflows.run_options import RunOptions


@dataclass(frozen=True)
class RolloutOptions:
    choice: FleetChoice
    prefix: str
    write: bool
    build: RunOptions
    """For every image, which then gets its own name."""


def preview(stores: Stores, recipes: Sequence[Recipe], choice: FleetChoice, report: RolloutReport) -> None:
    """The plan, with what a rollout would leave to be done by hand."""
    planned = plan_fleet(stores, recipes, choice, report)
    prefix = likely_prefix(each.current.origin for each in planned)
    names = {each: _name_to_deploy(stores, each, prefix) for each in planned if each.outdated}
    images = {service.name: str(name) for each, name in names.items() for service in each.outdated}
    steps = rewrite_fleet(choice.fleet, images).instructions
    report.leave_to_user({name: f"After a rollout to {prefix}: {step}" for name, step in steps.items()})


def _name_to_deploy(stores: Stores, deployed: Deployed, prefix: str) -> Reference:
    origin = deployed.base.origin
    if origin and origin.digest == deployed.digest and is_in_registry(stores, origin):
        return origin
    return pushed_name(prefix, origin, deployed.digest).pinned(deployed.digest)


def roll_out(
    stores: Stores, recipes: Sequence[Recipe], options: RolloutOptions, report: RolloutReport
) -> None:
    try:
        prefix = checked_prefix(options.prefix)
        by_result: dict[object, list[Deployed]] = {}
        for deployed in plan_fleet(stores, recipes, options.choice, report):
            if deployed.row.action != "leave":
                by_result.setdefault((deployed.base.repository, deployed.digest), []).append(deployed)
        builds = [_Build(stores, group, prefix, options.build) for group in by_result.values()]
        images = {service.name: str(build.name) for build in builds for service in build.outdated}
        rewrite = rewrite_fleet(options.choice.fleet, images)
        for file in rewrite.files if options.write else ():
            check_file_writable(file.path)

        failures = Failures()
        for build in builds:
            build.check()
        if cluster := options.build.cluster:
            in_parallel(lambda build, _: build.prove(failures), builds, cluster.parallel)
        else:
            # Only the main thread gets the signal that makes a proof remove its containers.
            for build in builds:
                build.prove(failures)
        failures.stop_if_any(report)
        for build in builds:
            build.publish(failures)
            failures.stop_if_any(report)

        report.diff = "".join(file.diff for file in rewrite.files)
        report.files = [str(file.path) for file in rewrite.files]
        report.leave_to_user(rewrite.instructions)
        if options.write and rewrite.files:
            _write_all(stores, rewrite.files)
            report.written = True
    except BaseException:
        # A row whose plan held has not passed, if the run ended before its image was proved and pushed.
        for row in report.images:
            row.ok = row.ok and (row.action == "leave" or bool(row.deploy))
        raise


class _Build:
    """One result, which may take the place of several images. The first one's row is its report."""

    def __init__(self, stores: Stores, group: list[Deployed], prefix: str, options: RunOptions) -> None:
        self._stores, self._group, self._first = stores, group, group[0]
        self.outdated = [service for deployed in group for service in deployed.outdated]
        first, base = self._first, self._first.base
        tag = pushed_name(prefix, base.origin, first.digest)
        self.name = _name_to_deploy(stores, first, prefix)
        self._is_pushed = bool(self.outdated) and self.name is not base.origin
        self._options = replace(options, destinations=replace(options.destinations, tags=[str(tag)]))
        planned = (each for plan in first.plans for each in plan.recipes)
        self._recipes = [each.recipe for each in planned if each.report.outcome is not Outcome.SKIPPED]
        self._prover = self._options.prover(stores, self._recipes)

    def check(self) -> None:
        """Fail now on what would fail after the long work."""
        if self._recipes:
            self._prover.check_can_run(self._first.base)
        if self._is_pushed:
            preflight(self._stores, self._options.destinations, self._first.base)

    def prove(self, failures: Failures) -> None:
        first, row = self._first, self._first.row
        planned = len(row.checks)
        if failures.errors:
            row.checks.append(not_run("the proofs in containers", "the proof of another image failed"))
        elif self._recipes:
            self._stores.progress.note(f"Proving the image of {', '.join(row.services)}")
            with failures.kept_in(row), ExitStack() as loaded:
                prove_patched(self._prover, first.base, first.results, self._options, row, loaded)
        for other in (each.row for each in self._group[1:]):
            other.ok, other.error, other.recipes = row.ok, row.error, row.recipes
            other.checks += row.checks[planned:]

    def publish(self, failures: Failures) -> None:
        first = self._first
        with failures.kept_in(first.row):
            if self._is_pushed:
                images = [patched.image for patched in first.results]
                self._options.publish(self._stores, first.base, images, "build", first.row)
                assert first.row.image
                assert first.row.image.digest == self.name.digest
            for deployed in (each for each in self._group if each.outdated):
                deployed.row.image, deployed.row.deploy = first.row.image, str(self.name)


def _write_all(stores: Stores, files: Sequence[FileChange]) -> None:
    for file in files:
        if file.path.read_bytes() != file.before:
            raise SurroundingsError(
                f"{file.path} changed during the rollout", f"Run it again. {NOTHING_CHANGED}"
            )
    changes = {os.path.realpath(file.path): Change(file.after) for file in files}
    # A journal among the files would be obeyed by the next run, whoever had put it there.
    with tempfile.TemporaryDirectory() as home:
        transaction = Transaction(FolderFiles(Path("/")), os.path.realpath(home), stores.progress)
        with transaction.applied(changes):
            pass
