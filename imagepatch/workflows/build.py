"""The main job: plan, add the layer, prove, and only then publish."""

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import cache

from imagepatch import __version__
from imagepatch.errors import ImagepatchError
from imagepatch.formats import BaseReport, RecordedBase, Report
from imagepatch.image import Image, Source, Stores, derive, preflight, with_oci_types
from imagepatch.plan import Plan, check_written
from imagepatch.proof import ImageLoader, Prover
from imagepatch.recipe import Recipe
from imagepatch.support import Changes, Files
from imagepatch.workflows.plan import plan_image
from imagepatch.workflows.run_options import RunOptions
from imagepatch.workflows.steps.prove import (
    checks_that_must_pass,
    demand_no_failure,
    prove_plan,
    recipes_to_prove,
)
from imagepatch.workflows.targets import platform_label

NOTHING_BUILT = "Nothing was built."


@dataclass(frozen=True)
class Patched:
    base: Image
    plan: Plan
    image: Image
    """The base itself when nothing needed changing."""
    files: Files
    changes: Changes
    """All that the new layer holds."""


def build_image(
    stores: Stores,
    recipes: Sequence[Recipe],
    location: str,
    platform: str,
    allow_unpinned: bool,
    options: RunOptions,
    report: Report,
) -> None:
    options.destinations.check(platform)
    prover = options.prover(stores, recipes)
    prover.check_before_opening(location)
    source = stores.open(location, platform, require_pin=not allow_unpinned)
    report.base = BaseReport(source.reference, source.digest)
    prover.check_can_run(source)
    preflight(stores, options.destinations, source)
    results = [patch_image(stores, source, base, recipes, report) for base in source.images]
    if options.destinations.to_layout:
        results = [_for_a_layout(stores, patched) for patched in results]
    is_one_unchanged = source.platform != "all" and results[0].image is results[0].base
    if is_one_unchanged and options.destinations.takes_index:
        source = _without_unfixed_platforms(stores, source, recipes)
    # Publishing happens while the proved images are still in the engine, so that none is loaded twice.
    with ExitStack() as loaded:
        prove_patched(prover, source, results, options, report, loaded)
        options.publish(stores, source, [patched.image for patched in results], "build", report)


def prove_patched(
    prover: Prover,
    source: Source,
    results: Sequence[Patched],
    options: RunOptions,
    report: Report,
    loaded: ExitStack,
) -> None:
    for patched in results:
        image = _kept_loaded(loaded, prover.loader(source, patched.image))
        base = prover.loader(source, patched.base) if options.baseline else None
        plan, label = patched.plan, platform_label(source, patched.base)
        with checks_that_must_pass(report, label, "Nothing was published.") as checks:
            to_prove = recipes_to_prove(plan, checks)
            prove_plan(prover, plan, image, base, to_prove, options.watch, patched.base.platform, checks)


def _for_a_layout(stores: Stores, patched: Patched) -> Patched:
    """Every destination of the run gets this form, so that the one digest reported is true of them all."""
    image = with_oci_types(patched.image)
    if image is not patched.image:
        stores.progress.note(
            "A layout needs OCI's media types, so the digest is not that of a build without one"
        )
    return replace(patched, image=image)


def patch_image(
    stores: Stores, source: Source, base: Image, recipes: Sequence[Recipe], report: Report
) -> Patched:
    plan = plan_image(stores, source, base, recipes)
    return add_layer(stores, source, base, plan, report, plan)


def add_layer(
    stores: Stores, source: Source, base: Image, plan: Plan, report: Report, recorded: Plan
) -> Patched:
    """The derived image, once it has passed the static proof. It names only the recipes of `recorded`."""
    files = plan.workspace.files.base
    image, finished, checks = base, files, plan.checks
    changes: Changes = {}
    if plan.has_changes:
        origin = RecordedBase(
            digest=source.digest_of(base), repository=source.repository, id=base.config_digest
        )
        record = recorded.new_record(origin)
        changes = plan.all_changes(record)
        labels = {"imagepatch.version": __version__, **record.labels(record.encode())}
        repository = source.origin.full_name if source.origin else None
        image = derive(base, files, changes, labels, _history_comment(recorded), repository, plan.env)
        finished = stores.files(source, image)
        checks = check_written(plan, finished, changes)
    report.add(plan.reports, checks, platform_label(source, base))
    if not plan.ok:
        raise plan.error(NOTHING_BUILT)
    demand_no_failure(checks, NOTHING_BUILT)
    return Patched(base, plan, image, finished, changes)


def _without_unfixed_platforms(stores: Stores, source: Source, recipes: Sequence[Recipe]) -> Source:
    """An unchanged index is published whole, and the tag would then serve its other platforms too."""
    if source.index is None:
        return source
    chosen = source.images[0]
    try:
        whole = source.with_all_platforms()
        for other in (image for image in whole.images if image.digest != chosen.digest):
            plan = plan_image(stores, whole, other, recipes)
            if plan.has_changes or not plan.ok:
                cause = f"{other.platform} lacks the fix, which `--platform all` would make"
                break
        else:
            return source
    except ImagepatchError as error:
        cause = f"the others cannot be checked: {error.message}"
    stores.progress.note(f"Of the index only {chosen.platform} is published; {cause}")
    return replace(source, index=None)


def _kept_loaded(stack: ExitStack, in_engine: ImageLoader) -> ImageLoader:
    """Load the image when first asked, and leave it in the engine until `stack` closes."""
    name = cache(lambda: stack.enter_context(in_engine()))
    return lambda: nullcontext(name())


def _history_comment(plan: Plan) -> str:
    return "imagepatch: " + ", ".join(f"{report.name} {report.outcome}" for report in plan.reports)
