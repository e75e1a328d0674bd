"""What anyone changed in an image's installed files."""

import re
from pathlib import Path

from imagepatch.audit import Comparison, Examination, History, Survey
from imagepatch.errors import CheckError, UsageError
from imagepatch.formats import BaseReport, DiffReport, ImageReport, Result, not_run
from imagepatch.image import Stores
from imagepatch.python_env import Environment, Launch, fetch_wheels
from imagepatch.support import Progress, write_file
from imagepatch.workflows.targets import WHEELS_PREFIX, Target, open_target


def diff_image(
    stores: Stores, location: str, against: str | None, output: Path | None, platform: str, report: DiffReport
) -> None:
    if platform == "all" or location.startswith(WHEELS_PREFIX):
        hint = "Name an image, and its platform as in --platform linux/arm64. Wheels go after --against."
        raise UsageError("`diff` reads one platform of one image", hint)
    stores.cache.wants_large_hashes = True
    source = stores.open(location, platform)
    image = source.images[0]
    report.image = ImageReport([source.reference], source.digest, image.config_digest)
    files = stores.files(source, image)
    examination = Examination(files, ())
    report.checks = list(examination.record_checks)
    is_broken = any(check.result is Result.FAILED for check in report.checks)
    history = History(files, () if is_broken else examination.records.values())
    environment = Environment(files, Launch.from_config(image.config))
    clean = _open_clean(stores, against, environment, platform) if against else None
    with stores.progress.task("Checking the installed files"):
        survey = Survey(files, environment, history)
        comparison = Comparison(survey, Environment(clean.files, clean.launch)) if clean else None
    report.base = clean.base if clean else None
    report.packages, report.hashed = sum(bool(each.name) for each in survey.packages), survey.hashed
    report.files = [survey.changed[path] for path in sorted(survey.changed)]
    report.explained = list(survey.explained())
    report.uncovered = list(survey.uncovered(comparison.compared if comparison else set()))
    report.uncovered += comparison.not_compared if comparison else []
    if not survey.hashed:
        report.checks.append(not_run("the installed files fit RECORD", "the image has no RECORD with hashes"))
    if output and clean and comparison and comparison.pairs:
        report.notes = _write_recipe(output, environment, clean, comparison, stores.progress)
        report.recipe = str(output)
    elif output:
        stores.progress.note(f"No file differs from {against}, so {output} was not written.")
    if report.files:
        hint = "See the diffs with --against, and a clean image or pypi:NAME==VERSION."
        if against:
            hint = "" if output else "Keep the changes as a recipe with --output FILE."
        raise CheckError(f"{len(report.files)} installed file(s) differ, and no record explains it", hint)
    if is_broken:
        raise CheckError(
            "the image's record does not hold, so it explains nothing", "`imagepatch audit` says more."
        )


def _open_clean(stores: Stores, location: str, environment: Environment, platform: str) -> Target:
    """Even the sources of a release's wheels differ, so take those that the image's own Python would get."""
    installation = environment.importers[0].path.installation
    if not (location.startswith(WHEELS_PREFIX) and installation and installation.version):
        return open_target(stores, location, platform)
    build = installation.version.removesuffix("t"), "aarch64" if "/arm64" in platform else "x86_64"
    return Target(*fetch_wheels(location, stores.cache.wheels, stores.progress, build), BaseReport(location))


def _write_recipe(
    output: Path, environment: Environment, clean: Target, comparison: Comparison, progress: Progress
) -> list[str]:
    """It also has what the record explains, so that it alone builds the image's files."""
    from imagepatch.author import Heading, draft_from_copies  # It imports libcst.

    name = "-".join(re.findall(r"[A-Za-z0-9_]+", output.stem)).lstrip("_-")[:100]
    heading, start = Heading(clean.base.reference, name), Environment(clean.files, clean.launch)
    draft = draft_from_copies(heading, start, environment, comparison.pairs, progress)
    draft.notes += comparison.left_out()
    for side_name, content in draft.side_files.items():
        write_file(output.parent / side_name, content)
    write_file(output, draft.text().encode())
    return draft.notes
