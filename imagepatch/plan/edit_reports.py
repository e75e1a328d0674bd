"""What is reported of one edit to one file."""

import re

from imagepatch.errors import escaped
from imagepatch.formats import EditReport, Outcome
from imagepatch.plan.workspace import PlannedFile
from imagepatch.python_env import Ambiguous, Missing
from imagepatch.rewrite import Finding


def edit_report(
    file: PlannedFile | str, outcome: Outcome, finding: Finding | None = None, lines: list[int] | None = None
) -> EditReport:
    report = EditReport(file=file if isinstance(file, str) else file.path, outcome=outcome, lines=lines or [])
    if isinstance(file, PlannedFile) and file.package:
        report.package = f"{file.package} {file.version}"
    if finding:
        report.message, report.hint, report.excerpts = finding.message, finding.hint, list(finding.excerpts)
    return report


def why_not_found(name: str, place: Missing | Ambiguous, usual_hint: str = "") -> Finding:
    """`usual_hint` is for a caller whose `name` comes from a flag, and not from a recipe's `file`."""
    reason = escaped(place.reason)
    if isinstance(place, Ambiguous):
        copies = "".join(f"\n  copy      {escaped(path)}" for path in place.copies)
        hint = (
            "Name the interpreter that serves with `python:`, or give `file` as an absolute path. "
            "If either copy may serve, make the edit once for each."
        )
        return Finding(f"it is unclear which {name} serves: {reason}{copies}", usual_hint or hint)
    moved = "".join(f"\n  moved to? {escaped(path)}" for path in place.candidates)
    hint = "Update `file` to where it went." if moved else "Check `file`, and that this is the right image."
    module = name.removesuffix(".py")
    if not moved and (re.fullmatch(r"\w+(\.\w+)+", module) or re.fullmatch(r"\w+(/\w+)*", name)):
        path = module.replace(".", "/")
        usual_hint = f"If that is a module, give its path: {path}.py, or {path}/__init__.py for a package."
    return Finding(f"no {name}: {reason}{moved}", usual_hint or hint)


def not_found(name: str, place: Missing | Ambiguous) -> EditReport:
    outcome = Outcome.AMBIGUOUS if isinstance(place, Ambiguous) else Outcome.DRIFTED
    return edit_report(name, outcome, why_not_found(name, place))
