"""The fixes of earlier builds that a plan takes out of the image."""

from collections.abc import Iterator
from contextlib import suppress

from imagepatch.errors import UsageError
from imagepatch.formats import Outcome, Record, RecordedRecipe
from imagepatch.plan.edits.many_files import work_elsewhere
from imagepatch.plan.history.recorded_fixes import recorded_spreads, why_not_intact
from imagepatch.plan.packages.recorded import why_not_as_recorded
from imagepatch.plan.result import Plan
from imagepatch.plan.variables import why_not_set
from imagepatch.python_env import Environment


def warn_of_lost_fixes(plan: Plan) -> None:
    """Those that this run plans again are judged by the static proof."""
    earlier = {each.name: each for each in plan.earlier.recipes() if each.outcome is not Outcome.SKIPPED}
    others = [earlier[name] for name in sorted(earlier.keys() - {report.name for report in plan.reports})]
    applied = [report for report in plan.reports if report.outcome is Outcome.APPLIED]
    if not (others and applied):
        return
    workspace, record = plan.workspace, plan.new_record(None)
    for entry in others:
        with suppress(UsageError):  # The image has lost that recipe's `python`.
            fault = next(filter(None, _faults(record, entry, workspace.environment(entry.python))), None)
            base = Environment(workspace.files.base, workspace.base_launch, entry.python)
            if fault and not any(_faults(plan.earlier, entry, base)):
                applied[-1].warnings.append(
                    f"this build undoes the earlier fix {entry.name}: {fault}. Name its recipe too."
                )


def _faults(record: Record, entry: RecordedRecipe, environment: Environment) -> Iterator[str | None]:
    yield why_not_set(entry.env or {}, environment)
    yield from (why_not_as_recorded(record, package, environment) for package in entry.installs or ())
    yield from (why_not_intact(record, entry, file, environment) for file in entry.files)
    if entry.files:
        yield work_elsewhere(recorded_spreads(entry), {file.path for file in entry.files}, environment)
