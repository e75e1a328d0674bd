"""The proofs on an image that exists already, and the promotion of its very digest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from imagepatch.errors import CheckError, ImagepatchError, SurroundingsError, UsageError
from imagepatch.formats import BaseReport, Check, ImageReport, Outcome, Record, RecordedBase, Report, Result
from imagepatch.image import (
    Destinations,
    Image,
    Reference,
    Source,
    Stores,
    is_complete,
    parse_reference,
    preflight,
    publish,
    runs_on,
)
from imagepatch.plan import Plan
from imagepatch.proof import ImageLoader, Level, PatchedRecipe, Prover, has_due_baseline, prove_endpoint
from imagepatch.python_env import Launch
from imagepatch.recipe import Recipe
from imagepatch.workflows.attest import attest
from imagepatch.workflows.build import announce
from imagepatch.workflows.must_run import MUST_RUN, Watch
from imagepatch.workflows.prove import checks_that_must_pass, demand_no_failure, prove_plan, recipes_to_prove
from imagepatch.workflows.targets import plan_image, platform_label

_BASE_HINT = "Say where it is with --base LOCATION, or leave out the runs on the base with --no-baseline."


@dataclass(frozen=True)
class VerifyOptions:
    location: str
    tags: Sequence[str]
    """Pushed, once the proofs have passed."""
    platform: str
    level: Level
    baseline: bool
    base: str | None
    attest: bool
    watch: Watch


def verify_image(stores: Stores, recipes: Sequence[Recipe], options: VerifyOptions, report: Report) -> None:
    destinations = Destinations(options.tags, True, False, None, "") if options.tags else None
    if destinations:
        destinations.check(options.platform)
    prover = Prover(stores, recipes, options.level, stores.progress)
    prover.check_before_opening(options.location)
    source = stores.open(options.location, options.platform)
    prover.check_can_run(source)
    if destinations:
        source = _whole(stores, source, options)
        preflight(stores, destinations, source, adds_layer=False)
    in_place = _place_to_attest(stores, source) if options.attest and not destinations else None
    consequence = "Nothing was promoted." if destinations else ""
    plans = [_plan_unchanged(stores, source, image, recipes, report, consequence) for image in source.images]
    for image, plan in zip(source.images, plans, strict=True):
        with checks_that_must_pass(report, platform_label(source, image), consequence) as checks:
            to_prove = _Bases(stores, image, recipes, options, report).attach(
                plan, recipes_to_prove(plan, checks)
            )
            in_engine = partial(stores.in_engine, source, image)
            prove_plan(prover, plan, in_engine, None, to_prove, options.watch, image.platform, checks)
    attach = partial(attest, stores, "verify", report, source.images)
    if in_place:
        attach([in_place], source.root)
    if destinations:
        before = attach if options.attest else None
        publish(stores, source, source.images, destinations, before, partial(announce, report))
        return
    image_id = source.images[0].config_digest if len(source.images) == 1 else None
    report.image = ImageReport([source.reference], source.digest, image_id)


def verify_endpoint(stores: Stores, recipes: Sequence[Recipe], url: str, report: Report) -> None:
    to_prove = [
        PatchedRecipe(
            recipe.name, recipe.probes, recipe.smoke, recipe.smoke_replaced_by, True, [], None, Launch()
        )
        for recipe in recipes
    ]
    prove_endpoint(url, to_prove, stores.progress, report.checks, stores.cache.root)
    report.checks += [
        Check("ran", recipe.name, MUST_RUN, Result.NOT_RUN, "--endpoint cannot see into the server")
        for recipe in recipes
        if recipe.document.must_run
    ]
    demand_no_failure(report.checks, "")


def _place_to_attest(stores: Stores, source: Source) -> Reference:
    if source.not_portable:
        raise source.not_portable
    if source.origin is None:
        raise UsageError(
            f"--attest needs a registry, and {source.reference} is in none",
            "Verify the image in its registry, or add --tag and --push.",
        )
    stores.registries.repository(source.origin).check_push_access()
    return source.origin


def _whole(stores: Stores, source: Source, options: VerifyOptions) -> Source:
    """Everything under the digest that will be promoted: of an index, every platform."""
    if source.digest is None:
        raise UsageError(
            f"{options.location} has no manifest digest to promote",
            "Verify it in a registry or an OCI layout, or publish it with `imagepatch build --push`.",
        )
    if source.index and options.platform != "all":
        source = stores.open(options.location, "all")
    if not is_complete(source):
        raise UsageError(
            f"{options.location} lacks parts of its index, so its digest cannot be promoted",
            "Verify the image in the registry that it came from.",
        )
    return source


def _plan_unchanged(
    stores: Stores, source: Source, image: Image, recipes: Sequence[Recipe], report: Report, consequence: str
) -> Plan:
    """The plan, once it is known that it would change nothing."""
    plan = plan_image(stores, source, image, recipes)
    missing = [each for each in plan.reports if each.outcome is Outcome.APPLIED]
    # The plan's own checks are of the files as they would be, not as they are.
    checks = [check for check in plan.checks if not missing or check.result is Result.FAILED]
    for recipe in missing:
        recipe.outcome = Outcome.MISSING
        for edit in recipe.edits:
            edit.outcome = Outcome.MISSING if edit.outcome is Outcome.APPLIED else edit.outcome
        checks.append(
            Check("static", recipe.name, "the image has the fix", Result.FAILED, "it still needs the edit")
        )
    if plan.stale_bytecode:
        detail = f"Python would run {', '.join(plan.stale_bytecode)} instead of the fixed source"
        checks.append(Check("static", recipes[0].name, "no bytecode hides the fix", Result.FAILED, detail))
    report.add(plan.reports, checks, platform_label(source, image))
    if missing:
        names = ", ".join(recipe.name for recipe in missing)
        hint = f"Patch it with `imagepatch build`, and verify the result. {consequence}"
        raise CheckError(f"{source.reference} still needs the edits of {names}", hint.strip())
    if not plan.ok:
        raise plan.error(consequence)
    demand_no_failure(checks, consequence)
    return plan


def _recorded_base(record: Record, recipe: Recipe) -> RecordedBase | None:
    """The base of the last build that applied this recipe, another version of it, or one that it includes."""
    names = {each.name for each in recipe.with_includes()}
    applied = [
        ((entry.hash == recipe.hash, entry.name == recipe.name, number), build.base or RecordedBase())
        for number, build in enumerate(record.builds)
        for entry in build.recipes
        if entry.outcome is Outcome.APPLIED and (entry.hash == recipe.hash or entry.name in names)
    ]
    return max(applied, key=lambda each: each[0])[1] if applied else None


class _Bases:
    """Finds what one image was built on, for the baselines that are due."""

    def __init__(
        self, stores: Stores, image: Image, recipes: Sequence[Recipe], options: VerifyOptions, report: Report
    ) -> None:
        self._stores = stores
        self._image = image
        self._recipes = recipes
        self._options = options
        self._report = report
        # One value for each base lets its recipes share a server.
        self._runnable = cache(self._open)

    def attach(self, plan: Plan, to_prove: list[PatchedRecipe]) -> list[PatchedRecipe]:
        options = self._options
        recorded = {recipe.name: _recorded_base(plan.earlier, recipe) for recipe in self._recipes}
        applied = {name for name, base in recorded.items() if base}
        if options.base:
            source = self._stores.open(options.base, self._image.platform)
            on_base = plan_image(self._stores, source, source.images[0], self._recipes)
            applied |= {each.name for each in on_base.reports if each.outcome is Outcome.APPLIED}
        attached = []
        for patched in to_prove:
            is_due = options.baseline and patched.name in applied and has_due_baseline(patched, options.level)
            base = self._find(patched.name, recorded[patched.name]) if is_due and self._can_run() else None
            attached.append(replace(patched, applied=patched.name in applied, base=base))
        return attached

    def _can_run(self) -> bool:
        return runs_on(self._image.platform, self._stores.engine().platform)

    def _find(self, name: str, recorded: RecordedBase | None) -> ImageLoader:
        if self._options.base:
            return self._runnable(self._options.base, None)
        assert recorded
        cause = "it came from no registry"
        if recorded.repository and recorded.digest:
            try:
                # The record is the image's claim: this keeps it from naming a local path.
                reference = parse_reference(f"{recorded.repository}@{recorded.digest}")
                return self._runnable(f"docker://{reference}", recorded.id)
            except ImagepatchError as error:
                cause = error.message
        # With the containerd store an image's ID is its manifest's digest.
        for image_id in (recorded.id or "", recorded.digest or ""):
            if re.fullmatch(r"sha256:[0-9a-f]{64}", image_id) and self._stores.engine().inspect(image_id):
                return self._runnable(f"docker-daemon:{image_id}", recorded.id)
        message = f"The baselines of {name} need its base, and the engine does not hold it: {cause}"
        raise SurroundingsError(message, _BASE_HINT)

    def _open(self, location: str, config_digest: str | None) -> ImageLoader:
        source = self._stores.open(location, self._image.platform)
        base = source.images[0]
        if config_digest not in (None, base.config_digest):
            raise SurroundingsError(f"{location} is not the image that the record describes", _BASE_HINT)
        self._report.base = self._report.base or BaseReport(source.reference, source.digest)
        return partial(self._stores.in_engine, source, base)
