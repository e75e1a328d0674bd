"""What a rollout would do to each image of a fleet. Nothing is run, pushed or written."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from imagepatch.audit import choose_scope, startup_checks
from imagepatch.errors import CheckError, ImagepatchError, SurroundingsError, UsageError
from imagepatch.fleet import Fleet, Gap, Service
from imagepatch.formats import (
    BaseReport,
    ErrorReport,
    Outcome,
    Result,
    RolloutReport,
    RolloutRow,
    UnusableRecordError,
    read_record,
)
from imagepatch.image import Source, Stores, runs_on
from imagepatch.plan import Plan
from imagepatch.python_env import Launch
from imagepatch.recipe import Recipe
from imagepatch.workflows.build import Patched, add_layer
from imagepatch.workflows.rollout.bases import Moves, applied_in, open_image, without_patches
from imagepatch.workflows.rollout.recipes import plan_what_applies, to_record, unneeded
from imagepatch.workflows.targets import platform_label

NOTHING_CHANGED = "No file was changed."


@dataclass(frozen=True)
class FleetChoice:
    fleet: Fleet
    skip: Sequence[str]
    moves: Sequence[str]
    platform: str | None
    """None takes every platform of an index, since any of them may be running."""


@dataclass(eq=False)
class Deployed:
    """One image in the files, and what is to take its place."""

    row: RolloutRow
    services: list[Service]
    current: Source
    platform: str
    base: Source
    plans: list[Plan] = field(default_factory=list)
    results: list[Patched] = field(default_factory=list)

    @property
    def is_patched(self) -> bool:
        return any(patched.image is not patched.base for patched in self.results)

    @property
    def digest(self) -> str:
        """Of what the services are to run."""
        result = self.base.joined([each.image for each in self.results]) if self.is_patched else self.base
        return result.digest or result.images[0].digest

    @property
    def outdated(self) -> list[Service]:
        """A tag may move, so even the right image is named anew unless its digest is given."""
        if self.base is self.current and not self.is_patched:
            return []
        return [each for each in self.services if not str(each.image).endswith(f"@{self.digest}")]


class Failures:
    """Each goes into its row, so that one run shows them all."""

    def __init__(self) -> None:
        self.errors: list[ImagepatchError] = []

    @contextmanager
    def kept_in(self, row: RolloutRow) -> Iterator[None]:
        try:
            yield
        except ImagepatchError as error:
            message = "\n".join([error.message, *getattr(error, "__notes__", ())])
            row.ok, row.error = False, ErrorReport(message, error.hint)
            self.errors.append(error)

    def stop_if_any(self, report: RolloutReport) -> None:
        if self.errors:
            names = ", ".join(name for row in report.images if row.error for name in row.services)
            overall = ImagepatchError(f"failed for {names}", f"The report says why. {NOTHING_CHANGED}")
            # CI retries a 3, which cures no drift.
            overall.exit_code = min(error.exit_code for error in self.errors)
            raise overall


def plan_fleet(
    stores: Stores, recipes: Sequence[Recipe], choice: FleetChoice, report: RolloutReport
) -> list[Deployed]:
    moves, failures = Moves(stores, choice.moves), Failures()
    images = _distinct_images(stores, choice, report, failures)
    for deployed in images:
        deployed.row.warnings += dict.fromkeys(each.problem for each in deployed.services if each.problem)
        with failures.kept_in(deployed.row):
            _choose_base(stores, deployed, moves)
    if not failures.errors:
        moves.check_all_used([deployed.base for deployed in images])
    for deployed in (each for each in images if not each.row.error):
        with failures.kept_in(deployed.row):
            _plan(stores, recipes, deployed)
    known = [row for row in report.images if row.services[0] not in report.instructions]
    if len(images) == len(known) and all(len(each.plans) == len(each.base.images) for each in images):
        report.unneeded = unneeded(recipes, [plan for deployed in images for plan in deployed.plans])
    failures.stop_if_any(report)
    return images


def _distinct_images(
    stores: Stores, choice: FleetChoice, report: RolloutReport, failures: Failures
) -> list[Deployed]:
    scope = choose_scope(stores, (), choice.fleet.services, False, choice.skip)
    report.skipped, report.moves = scope.skipped, list(choice.moves)
    if not scope.services:
        raise UsageError("there is no service to plan for", "Check --from and --skip.")
    by_text: dict[object, list[Service]] = {}
    for service in scope.services:
        by_text.setdefault(service.image or (service.name,), []).append(service)
    distinct: dict[object, Deployed] = {}
    for group in by_text.values():
        text = group[0].image
        row = RolloutRow(services=[each.name for each in group], current=[text] if text else [])
        report.images.append(row)
        with failures.kept_in(row):
            if text is None and (group[0].may_be_built or group[0].gap is Gap.OTHERS):
                _leave_to_user(report, row, group[0], group[0].problem)
                continue
            if text is None:
                # It may well be an image that lacks a fix.
                hint = "Name an image that can be pulled, or leave the service out with --skip."
                raise CheckError(f"its image is not known: {group[0].problem}", hint)
            # One text may stand for them all, through an anchor or a variable.
            wanted, *others = {service.platform or choice.platform or "all" for service in group}
            wanted = "all" if others else wanted
            try:
                source = open_image(stores, text, wanted)
            except SurroundingsError as error:
                if not all(service.may_be_built for service in group):
                    raise
                _leave_to_user(report, row, group[0], f"its image cannot be pulled: {error.message}")
                continue
            key = (source.repository, source.digest, wanted, *(each.digest for each in source.images))
            first = distinct.setdefault(key, Deployed(row, group, source, wanted, source))
            if first.row is not row:
                report.images.pop()
                first.services += group
                first.row.services += row.services
                first.row.current += row.current
    return list(distinct.values())


def _leave_to_user(report: RolloutReport, row: RolloutRow, service: Service, cause: str) -> None:
    """No rollout could change what Compose builds or a chart adds, so it holds up no other service."""
    row.ok = True
    step = "Patch the image that its Dockerfile starts from" if service.may_be_built else "Set each image"
    advice = f"{step}, or --skip it if it needs no fix"
    report.leave_to_user(dict.fromkeys(row.services, f"{advice}. No recipe was tried, as {cause}"))


def _choose_base(stores: Stores, deployed: Deployed, moves: Moves) -> None:
    current, row = deployed.current, deployed.row
    new = moves.destination(current, deployed.platform)
    if new is None:
        deployed.base = without_patches(stores, current, row.warnings)
        new = None if deployed.base is current else moves.destination(deployed.base, deployed.platform)
    if new:
        deployed.base = without_patches(stores, new, row.warnings)
        for old in current.images:
            if not any(runs_on(old.platform, each.platform) for each in new.images):
                row.warnings.append(f"the new base is not for {old.platform}, which the old one is")
    row.base = BaseReport(deployed.base.reference, deployed.base.digest)


def _plan(stores: Stores, recipes: Sequence[Recipe], deployed: Deployed) -> None:
    current, base, row = deployed.current, deployed.base, deployed.row
    for image in base.images:
        files, launch = stores.files(base, image), Launch.from_config(image.config)
        had = _fixes_in(stores, current, image.platform)
        deployed.plans.append(plan := plan_what_applies(recipes, files, launch, had))
        kept = {each.name for each in plan.reports if each.outcome is not Outcome.SKIPPED}
        kept.update(applied_in(plan.earlier), row.withdrawn)
        row.withdrawn += [name for name in had if name not in kept]
    for image, plan in zip(base.images, deployed.plans, strict=True):
        deployed.results.append(add_layer(stores, base, image, plan, row, to_record(plan)))
    for patched in deployed.results:
        _check_startups(stores, recipes, deployed, patched)
    has_fixes = deployed.is_patched or any(applied_in(plan.earlier) for plan in deployed.plans)
    row.action = "update" if deployed.outdated else "keep" if has_fixes else "leave"
    row.ok = True


def _fixes_in(stores: Stores, source: Source, platform: str) -> list[str]:
    # Only an image that --move replaces outright gets here with a malformed record.
    with suppress(UnusableRecordError):
        for image in (each for each in source.images if runs_on(each.platform, platform)):
            return applied_in(read_record(stores.files(source, image)))
    return []


def _check_startups(stores: Stores, recipes: Sequence[Recipe], deployed: Deployed, patched: Patched) -> None:
    """A mount, a command or a variable of the deployment may keep a fix from serving."""
    files = stores.files(deployed.base, patched.image)
    checks = list(startup_checks(files, recipes, deployed.services))
    deployed.row.add((), checks, platform_label(deployed.base, patched.base))
    lines = {check: ": ".join(filter(None, (check.recipe, check.name, check.detail))) for check in checks}
    if failed := [lines[check] for check in checks if check.result is Result.FAILED]:
        hint = "Correct the service, make the recipe edit the copy that serves, or leave it out with --skip."
        raise CheckError("\n".join(failed), hint)
    if any(each.outcome.has_fix for each in patched.plan.reports):
        deployed.row.warnings += [f"not checked: {line}" for line in lines.values()]
