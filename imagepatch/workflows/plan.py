"""What recipes would do to each of several images. Nothing is written."""

from collections.abc import Sequence

from imagepatch.errors import CheckError, ImagepatchError
from imagepatch.formats import BaseReport, ErrorReport, ImagesReport, Report
from imagepatch.image import Image, Source, Stores
from imagepatch.plan import Plan, plan_recipes
from imagepatch.python_env import Launch
from imagepatch.recipe import Recipe
from imagepatch.rewrite import load_codemods
from imagepatch.support import every
from imagepatch.workflows.targets import open_targets

_LONG_READ_SECONDS = 5


def plan_images(
    stores: Stores, recipes: Sequence[Recipe], locations: Sequence[str], platform: str, report: ImagesReport
) -> None:
    """An image that cannot be read is one failed row, and the rest go on."""
    errors: list[ImagepatchError] = []
    for location in locations:
        row = Report(base=BaseReport(location))
        report.images.append(row)
        try:
            _plan_one(stores, recipes, location, platform, row)
            row.ok = True
        except ImagepatchError as error:
            row.error = ErrorReport(error.message, error.hint)
            errors.append(error)
    if errors and len(locations) == 1:
        raise errors[0]
    if errors:
        overall = ImagepatchError(
            f"{len(errors)} of {len(locations)} images failed", "Each is explained above."
        )
        overall.exit_code = max(error.exit_code for error in errors)
        raise overall


def _plan_one(stores: Stores, recipes: Sequence[Recipe], location: str, platform: str, row: Report) -> None:
    failure: CheckError | None = None
    for target in open_targets(stores, location, platform):
        row.base = target.base
        plan = plan_recipes(recipes, target.files, target.launch, progress=stores.progress)
        row.add(plan.reports, plan.checks, target.platform)
        if not plan.ok:
            failure = failure or plan.error()
    if failure:
        raise failure


def plan_image(stores: Stores, source: Source, image: Image, recipes: Sequence[Recipe]) -> Plan:
    # A long download has time to spare for libcst's import, which would otherwise add 0.4 s after it.
    with every(_LONG_READ_SECONDS, load_codemods):
        files = stores.files(source, image)
    return plan_recipes(recipes, files, Launch.from_config(image.config), progress=stores.progress)
