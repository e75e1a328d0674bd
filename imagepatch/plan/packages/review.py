"""What a run's installs come to together. Only its end counts, so that two packages can move in step."""

from collections.abc import Iterator

from imagepatch.errors import escaped
from imagepatch.formats import Allowed, Outcome
from imagepatch.plan.allowances import not_allowed
from imagepatch.plan.packages.step import ORDER_HINT
from imagepatch.plan.result import Plan, PlannedRecipe
from imagepatch.plan.workspace import PlannedPackage
from imagepatch.python_env import Environment
from imagepatch.python_env.packages import InstallTarget, unmet
from imagepatch.rewrite import Finding

_UNMET_HINT = "Nothing is resolved. Give what it needs an `install` of its own, or choose another version."

Move = tuple[PlannedRecipe, PlannedPackage]


def review_packages(plan: Plan) -> None:
    moves = [(each, package) for each in plan.recipes for package in each.packages if package.changes]
    # Where a recipe has failed, what it would have installed is lacking.
    for python in dict.fromkeys(each.recipe.python for each, _ in moves) if plan.ok else ():
        _find_unmet(plan, python, moves)
    for planned, package in moves:
        package.findings += _lost_edits(plan, planned, package)
        planned.report.warnings += _warnings(package)
        entries = [entry for entry in planned.recipe.document.allow if entry.file is None]
        used = [entry for entry in entries if any(entry.finding == each.key for each in package.findings)]
        planned.allowed += [Allowed(entry.finding, entry.reason.strip()) for entry in used]
        if finding := not_allowed(package.findings, entries):
            edit, report = package.report, planned.report
            edit.outcome, edit.message, edit.hint = Outcome.REJECTED, finding.message, finding.hint
            report.outcome, report.detail = Outcome.REJECTED, finding.message
            planned.failures.append(edit)
    for planned in dict.fromkeys(each for each, _ in moves) if plan.ok else ():
        planned.report.warnings += (
            f"`allow` names `{entry.finding}`, which this image does not need ({entry.origin.at()})"
            for entry in planned.recipe.document.allow
            if entry.file is None and entry.finding not in {each.finding for each in planned.allowed}
        )


def _find_unmet(plan: Plan, python: str | None, moves: list[Move]) -> None:
    """Each is laid on a recipe that changed one of its two packages: one that allows it, or else the last."""
    workspace, names = plan.workspace, {package.entry.name for _, package in moves}
    base = Environment(workspace.files.base, workspace.base_launch, python)
    own = [(planned, package) for planned, package in moves if planned.recipe.python == python]
    before = {each.key for target in _targets(base) for each in unmet(target, names)}
    after = {
        each.key: each for target in _targets(workspace.environment(python)) for each in unmet(target, names)
    }
    for key, each in after.items():
        parties = [move for move in own if move[1].entry.name in (each.package, each.needs)]
        if key in before or not parties:
            continue
        allowing = [
            move for move in parties if any(one.finding == key for one in move[0].recipe.document.allow)
        ]
        _, package = (allowing or parties)[-1]
        if each.found or each.needs in names or workspace.launch.has_programs:
            state = f"{each.needs} would be {each.found}" if each.found else "that would not be installed"
            package.findings.append(Finding(escaped(f"{key}, and {state}"), _UNMET_HINT, key=key))
        else:
            package.not_run.append(f"bare wheels do not show whether {each.package} has all that it requires")


def _targets(environment: Environment) -> list[InstallTarget]:
    return list(
        {
            each.path.install_folder: InstallTarget(environment, each) for each in environment.importers
        }.values()
    )


def _lost_edits(plan: Plan, planned: PlannedRecipe, package: PlannedPackage) -> Iterator[Finding]:
    for earlier in plan.recipes[: plan.recipes.index(planned)]:
        if lost := [file.path for file in earlier.files if file.path in package.changes]:
            yield Finding(f"it would discard the edit of {lost[0]} by {earlier.recipe.name}", ORDER_HINT)


def _warnings(package: PlannedPackage) -> Iterator[str]:
    name = package.entry.name
    if overwrote := package.entry.overwrote:
        more = f" and {len(overwrote) - 1} more" if overwrote[1:] else ""
        yield f"{name} overwrites {overwrote[0].path}{more}, which no earlier {name} installed"
