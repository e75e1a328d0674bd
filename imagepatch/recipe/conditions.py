"""A recipe's `asserts`, `requires` and `fixed_when`, checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from imagepatch.recipe.model import AssertSection, ConditionSection
from imagepatch.recipe.section import Origin
from imagepatch.recipe.steps import blamed_on, checked_file, without_layout
from imagepatch.rewrite import Assertion, Where, validate

PYTHON_SUFFIXES = (".py", ".pyi")


@dataclass(frozen=True)
class FileAssertion:
    file: str
    assertion: Assertion
    source: str

    @property
    def canonical(self) -> dict[str, Any]:
        assertion = self.assertion
        keys = {
            "file": self.file,
            "in": assertion.where.scope,
            "inside": assertion.where.inside,
            "lacks" if assertion.lacks else "has": assertion.pattern,
            "count": assertion.count,
        }
        return without_layout({key: value for key, value in keys.items() if value is not None})

    def __str__(self) -> str:
        assertion = self.assertion
        times = f" {assertion.count} times" if assertion.count else ""
        verb = "lacks" if assertion.lacks else "has"
        return f"{assertion.where.scope or self.file} {verb} `{' '.join(assertion.pattern.split())}`{times}"


@dataclass(frozen=True)
class PackageRange:
    package: str
    specifier: str
    source: str

    @property
    def canonical(self) -> dict[str, Any]:
        return {"package": self.package, "version": self.specifier}

    def admits(self, version: str) -> bool:
        try:
            return SpecifierSet(self.specifier).contains(Version(version), prereleases=True)
        except InvalidVersion:
            return not self.specifier

    def is_open_for(self, version: str) -> bool:
        """Whether a build between releases may lie on either side of the range's edge.

        A build from main is numbered after the last tag: it is newer than the release before its number,
        by any amount. A release candidate is on its way to the release that it names.
        """
        try:
            found, clauses = Version(version), SpecifierSet(self.specifier)
            edges = [(each, Version(each.version.removesuffix(".*"))) for each in clauses]
        except InvalidVersion:
            return False
        release = Version(found.base_version)
        if not found.is_devrelease:
            return found.is_prerelease and not self.admits(version) and any(release == at for _, at in edges)
        *major, last = map(int, re.sub(r"(\.0)+$", "", found.base_version).split("."))
        earliest = Version(".".join(map(str, [*major, max(last - 1, 0)])))
        ahead = [each for each, at in edges if at > earliest]
        return bool(ahead) and all(each in ahead or each.contains(found, True) for each in clauses)

    def __str__(self) -> str:
        return f"{self.package}{self.specifier}"


Condition = FileAssertion | PackageRange


def make_range(origin: Origin, key: str, package: str, specifier: str) -> PackageRange:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]*", package):
        raise origin.error(
            key, f"`{package}` is no package name", "Write it as pip does, like `transformers`."
        )
    text = "" if specifier.strip() == "*" else "".join(specifier.split())
    if text[:1].isdigit():
        text = f"=={text}"
    try:
        # A specifier's numbers are read only once it is used.
        SpecifierSet(text).contains("0")
    except ValueError:
        raise origin.error(
            key, f"`{specifier[:80]}` is no version specifier", "Write it as pip does, in quotes: '>=5.4,<6'."
        ) from None
    return PackageRange(package, text, origin.at(key))


def make_assertion(section: AssertSection, edited_files: Sequence[str]) -> FileAssertion:
    origin = section.origin
    pattern = section.lacks if section.has is None else section.has
    if pattern is None or (section.has is not None and section.lacks is not None):
        raise origin.error(None, "an assertion needs either `has` or `lacks`", "Give exactly one.")
    key = "lacks" if section.has is None else "has"
    if not pattern.strip():
        raise origin.error(key, f"`{key}` is empty", "Give it a pattern.")
    if key == "lacks" and section.count is not None:
        raise origin.error("count", "`count` does not go with `lacks`", "Use `has` to count places.")
    if section.file is None and len(edited_files) != 1:
        raise origin.error(
            None, "this assertion lacks `file`", "Only a recipe that edits one file may omit it."
        )
    file = edited_files[0] if section.file is None else checked_file(origin, section.file)
    assertion = Assertion(pattern, key == "lacks", Where(section.scope, section.inside), section.count)
    if file.endswith(PYTHON_SUFFIXES) or section.scope or section.inside:
        with blamed_on(origin):
            validate(assertion)
    return FileAssertion(file, assertion, origin.at(key))


def make_condition(section: ConditionSection, edited_files: Sequence[str]) -> Condition:
    if section.package is None and section.version is None:
        return make_assertion(section, edited_files)
    if section.package is None or section.version is None or len(section.origin.key_lines) > 2:
        raise section.origin.error(
            None,
            "a condition on a version has `package` and `version`, and nothing else",
            "Give an assertion as another item of the list.",
        )
    return make_range(section.origin, "version", section.package, section.version)
