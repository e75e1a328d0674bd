"""A report as JUnit XML, which CI systems show as test results."""

import re
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from imagepatch.formats.outcomes import Outcome
from imagepatch.formats.report import Check, ImagesReport, RecipeReport, Report, Result
from imagepatch.formats.rollout_report import RolloutRow
from imagepatch.support import write_file

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TAGS = {Result.PASSED: None, Result.FAILED: "failure", Result.NOT_RUN: "skipped"}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


class Case(NamedTuple):
    suite: str
    kind: str
    name: str
    tag: str | None
    text: str


def write_junit(report: Report | ImagesReport, path: Path) -> None:
    """One suite for each recipe. A run that failed never gives a file without a failure or an error."""
    cases = _cases(report)
    root = Element("testsuites", {"name": "imagepatch", **_counts(cases)})
    for name in dict.fromkeys(case.suite for case in cases):
        members = [case for case in cases if case.suite == name]
        suite = SubElement(root, "testsuite", {"name": _clean(name), **_counts(members)})
        for case in members:
            names = {"classname": _clean(f"{name}.{case.kind}"), "name": _clean(case.name)}
            element = SubElement(suite, "testcase", names)
            text = _clean(case.text)
            if case.tag:
                SubElement(element, case.tag, message=text.partition("\n")[0]).text = text
            elif text:
                SubElement(element, "system-out").text = text
    indent(root)
    write_file(path, tostring(root, encoding="utf-8", xml_declaration=True) + b"\n")


def _cases(report: Report | ImagesReport) -> list[Case]:
    if isinstance(report, Report):
        cases = [*map(_recipe_case, report.recipes), *map(_check_case, report.checks)]
    else:
        cases = [
            case._replace(suite=f"{_image_name(row)}: {case.suite}")
            for row in report.images
            for case in _cases(row)
        ]
    if not report.ok and not any(case.tag in ("failure", "error") for case in cases):
        cause = f"{report.error.message}\n{report.error.hint}" if report.error else "the run did not finish"
        cases.append(Case("imagepatch", "run", "the run finishes", "error", cause.strip()))
    return cases


def _image_name(row: Report) -> str:
    if isinstance(row, RolloutRow):
        return ", ".join(row.services)
    return row.base.reference if row.base else ""


def _suite(recipe: str, platform: str | None) -> str:
    return f"{recipe} ({platform})" if platform else recipe


def _recipe_case(recipe: RecipeReport) -> Case:
    tag = "skipped" if recipe.outcome is Outcome.SKIPPED else None if recipe.outcome.ok else "failure"
    messages = [f"{edit.source} {edit.message}" for edit in recipe.edits if edit.message]
    messages += [f"warning: {warning}" for warning in recipe.warnings]
    messages += [f"warning: {edit.file}: {edit.ran_detail}" for edit in recipe.edits if edit.ran is False]
    text = "\n".join([f"{recipe.outcome} {recipe.detail}".strip(), *messages])
    return Case(_suite(recipe.name, recipe.platform), "edits", "the edits hold", tag, text)


def _check_case(check: Check) -> Case:
    text = check.detail + (f"\nFull log: {check.log}" if check.log else "")
    return Case(_suite(check.recipe, check.platform), check.kind, check.name, _TAGS[check.result], text)


def _counts(cases: list[Case]) -> dict[str, str]:
    counts = {name: str(sum(case.tag == tag for case in cases)) for name, tag in _COUNTS.items()}
    return {"tests": str(len(cases)), **counts}


def _clean(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)
