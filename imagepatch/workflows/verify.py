"""The proofs on an image that exists already, and the promotion of its very digest."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from imagepatch.errors import CheckError, ImagepatchError, SurroundingsError, UsageError
from imagepatch.formats import (
    BaseReport,
    Check,
    ImageReport,
    Outcome,
    Record,
    RecordedBase,
    Report,
    Result,
    static_check,
)
from imagepatch.image import Image, Reference, Source, Stores, is_complete, parse_reference, preflight
from imagepatch.plan import Plan
from imagepatch.proof import ImageLoader, PatchedRecipe, Prover, has_due_baseline, prove_endpoint
from imagepatch.python_env import Launch
from imagepatch.recipe import Recipe
from imagepatch.workflows.plan import plan_image
from imagepatch.workflows.run_options import RunOptions
from imagepatch.workflows.steps.attest import attest
from imagepatch.workflows.steps.must_run import MUST_RUN
from imagepatch.workflows.steps.prove import (
    checks_that_must_pass,
    demand_no_failure,
    prove_plan,
    recipes_to_prove,
)
from imagepatch.workflows.targets import platform_label

_BASE_HINT = "Say where it is with --base LOCATION, or leave out the runs on the base with --no-baseline."


def verify_image(
    stores: Stores,
    recipes: Sequence[Recipe],
    location: str,
    platform: str,
    base: str | None,
    options: RunOptions,
    report: Report,
) -> None:
    """`base` stands in for the recorded one."""
    is_promoted = options.destinations.push
    if is_promoted:
        options.destinations.check(platform)
    prover = options.prover(stores, recipes)
    prover.check_before_opening(location)
    source = stores.open(location, platform)
    prover.check_can_run(source, adds_layer=False)
    if is_promoted:
        source = _whole(stores, source, location)
        preflight(stores, options.destinations, source, adds_layer=False)
    in_place = _place_to_attest(stores, source) if options.attest and not is_promoted else None
    consequence = "Nothing was promoted." if is_promoted else ""
    plans = [_plan_unchanged(stores, source, image, recipes, report, consequence) for image in source.images]
    for image, plan in zip(source.images, plans, strict=True):
        with checks_that_must_pass(report, platform_label(source, image), consequence) as checks:
            bases = _Bases(stores, prover, image, base, options, report)
            to_prove = bases.attach(plan, recipes, recipes_to_prove(plan, checks))
            loader = prover.loader(source, image)
            prove_plan(prover, plan, loader, None, to_prove, options.watch, image.platform, checks)
    if in_place:
        attest(stores, "verify", report, source.images, [in_place], source.root)
    if is_promoted:
        options.publish(stores, source, source.images, "verify", report)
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


def _whole(stores: Stores, source: Source, location: str) -> Source:
    """Everything under the digest that will be promoted: of an index, every platform."""
    if source.digest is None:
        raise UsageError(
            f"{location} has no manifest digest to promote",
            "Verify it in a registry or an OCI layout, or publish it with `imagepatch build --push`.",
        )
    if source.index and source.platform != "all":
        source = stores.open(location, "all")
    if not is_complete(source):
        raise UsageError(
            f"{location} lacks parts of its index, so its digest cannot be promoted",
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
        checks.append(static_check("the image has the fix", ["it still needs the edit"], recipe.name))
    if plan.stale_bytecode:
        detail = f"Python would run {', '.join(plan.stale_bytecode)} instead of the fixed source"
        checks.append(static_check("no bytecode hides the fix", [detail], recipes[0].name))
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


@dataclass
class _Bases:
    """Finds what one image was built on, for the baselines that are due."""

    _stores: Stores
    _prover: Prover
    _image: Image
    _given: str | None
    _options: RunOptions
    _report: Report

    def __post_init__(self) -> None:
        # One value for each base lets its recipes share a server.
        self._runnable = cache(self._open)

    def attach(
        self, plan: Plan, recipes: Sequence[Recipe], to_prove: list[PatchedRecipe]
    ) -> list[PatchedRecipe]:
        options = self._options
        recorded = {each.recipe.name: _recorded_base(plan.earlier, each.recipe) for each in plan.recipes}
        applied = {name for name, base in recorded.items() if base}
        if self._given:
            source = self._stores.open(self._given, self._image.platform)
            on_base = plan_image(self._stores, source, source.images[0], recipes)
            applied |= {each.name for each in on_base.reports if each.outcome is Outcome.APPLIED}
        attached = []
        for patched in to_prove:
            is_due = options.baseline and patched.name in applied and has_due_baseline(patched, options.level)
            base = self._find(patched.name, recorded[patched.name]) if is_due and self._can_run() else None
            attached.append(replace(patched, applied=patched.name in applied, base=base))
        return attached

    def _can_run(self) -> bool:
        return not self._prover.why_foreign(self._image.platform)

    def _find(self, name: str, recorded: RecordedBase | None) -> ImageLoader:
        if self._given:
            return self._runnable(self._given, None)
        assert recorded
        cause = "it came from no registry"
        if recorded.repository and recorded.digest:
            try:
                # The record is the image's claim: this keeps it from naming a local path.
                reference = parse_reference(f"{recorded.repository}@{recorded.digest}")
                return self._runnable(f"docker://{reference}", recorded.id)
            except ImagepatchError as error:
                cause = error.message
        if self._options.cluster:
            raise SurroundingsError(f"The baselines of {name} need its base: {cause}", _BASE_HINT)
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
        return self._prover.loader(source, base)
