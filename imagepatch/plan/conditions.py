"""Whether an assertion or a version range holds for a file tree."""

from functools import lru_cache

from packaging.utils import canonicalize_name

from imagepatch.errors import escaped
from imagepatch.formats import EditReport, Outcome
from imagepatch.plan.edit_reports import why_not_found
from imagepatch.plan.edits.many_files import Selection, why_not_in_all
from imagepatch.plan.edits.steps import try_steps
from imagepatch.plan.workspace import is_python
from imagepatch.python_env import Environment, Found, Missing
from imagepatch.recipe import Condition, FileAssertion, PackageRange, Recipe, Spread
from imagepatch.rewrite import ANYWHERE, Assertion, Codemod, Finding, check_assertion
from imagepatch.support import is_glob


def why_not(condition: Condition, environment: Environment) -> Finding | None:
    """None when the condition holds."""
    if isinstance(condition, PackageRange):
        return _why_out_of_range(condition, environment)
    place = environment.locate(condition.file)
    if isinstance(place, Missing) and is_glob(condition.file):
        return _why_not_in_glob(condition, environment)
    if not isinstance(place, Found):
        return why_not_found(condition.file, place)
    return _check(condition.assertion, environment.files.read(place.path), place.path)


def _why_not_in_glob(condition: FileAssertion, environment: Environment) -> Finding | None:
    assertion, selection = condition.assertion, Selection(Spread((condition.file,)), environment)
    finding = why_not_in_all(assertion, selection)
    if finding or not assertion.lacks or assertion.where == ANYWHERE:
        return finding
    paths = (path for copies in selection.copies.values() for path in copies)
    if all(_check(assertion, environment.files.read(path), path) for path in paths):
        return Finding(f"its scope is in none of {selection}", "Update `in` or `inside`.")
    return None


def why_retired(recipe: Recipe, environment: Environment) -> str | None:
    """None unless its `fixed_when` surely holds."""
    conditions = recipe.fixed_when
    if not conditions or any(is_unclear(c, environment) or why_not(c, environment) for c in conditions):
        return None
    # The recipe's own install says nothing of whether its other edits were made.
    if len(recipe.edits) > 1 and any(_is_own_doing(recipe, each, environment) for each in conditions):
        return None
    if any(is_open(each, environment) for each in conditions):
        edits = _tried(recipe, environment)
        if all(edit.outcome.ok for edit in edits) and any(edit.outcome is Outcome.APPLIED for edit in edits):
            return None
    return "fixed upstream: " + " and ".join(map(str, conditions))


def unmet_requirements(recipe: Recipe, environment: Environment) -> list[tuple[PackageRange, Finding]]:
    """Where a build's number leaves it open whether a range is met, it is met if the edits fit."""
    requires = (each for each in recipe.requires if not _is_own_doing(recipe, each, environment))
    unmet = [(each, finding) for each in requires if (finding := why_not(each, environment))]
    if unmet and all(is_open(each, environment) and not is_unclear(each, environment) for each, _ in unmet):
        return [] if all(edit.outcome.ok for edit in _tried(recipe, environment)) else unmet
    return unmet


def _is_own_doing(recipe: Recipe, condition: Condition, environment: Environment) -> bool:
    """Whether a range is on a package that has the very version which the recipe installs."""
    return isinstance(condition, PackageRange) and any(
        package.name == canonicalize_name(condition.package)
        and package.is_met_by(each.version for each in environment.distributions(package.name))
        for package in recipe.packages
        if package.version or not (recipe.edits[1:] or recipe.env)  # Any unrelated image lacks it too.
    )


def is_open(condition: Condition, environment: Environment) -> bool:
    return isinstance(condition, PackageRange) and any(
        condition.is_open_for(each.version) for each in environment.distributions(condition.package)
    )


def where_still_broken(recipe: Recipe, environment: Environment) -> str | None:
    """The first place that an edit would change, whatever the versions. A file to add shows nothing."""
    for edit in _tried(recipe, environment):
        # Drift has lines only where a diff's old code stands beside a twin with its new code.
        has_old_code = edit.outcome in (Outcome.APPLIED, Outcome.MISMATCH) or (
            edit.outcome is Outcome.DRIFTED and edit.lines
        )
        if has_old_code and not edit.change and environment.files.stat(edit.file):
            return ":".join(map(str, [edit.file, *edit.lines[:1]]))
    return None


def _tried(recipe: Recipe, environment: Environment) -> list[EditReport]:
    steps = (step for step in recipe.edits if not isinstance(step.edit, Codemod))
    return try_steps(steps, environment.files, environment.launch, recipe.python)


def is_unclear(condition: Condition, environment: Environment) -> bool:
    """Whether a version range's answer may not be true of the code that serves. That excuses no recipe."""
    if not isinstance(condition, PackageRange):
        return False
    found = environment.distributions(condition.package)
    return (
        any(each.shadowed_by for each in found) or len({condition.admits(each.version) for each in found}) > 1
    )


def _why_out_of_range(wanted: PackageRange, environment: Environment) -> Finding | None:
    found = environment.distributions(wanted.package)
    if found and all(wanted.admits(each.version) for each in found):
        return None
    if is_unclear(wanted, environment):
        copies = "".join(
            f"\n  copy      {escaped(each.version)} at {escaped(each.path)}"
            + (f", hidden by {escaped(each.shadowed_by)}" if each.shadowed_by else "")
            for each in found
        )
        return Finding(
            f"the recipe requires {wanted}, and it is unclear which version serves{copies}",
            "Name the interpreter that serves with `python:`, or remove the stale copy.",
        )
    installed = " or ".join(dict.fromkeys(escaped(f"{each.name} {each.version}") for each in found))
    return Finding(
        f"the recipe requires {wanted}, and " + (f"this has {installed}" if found else "it is not installed"),
        "Widen `requires` once you know that the fix is right here." if found else "Check its spelling.",
    )


# The same bytes are checked after the recipe, after all recipes, and again in the finished image.
@lru_cache(maxsize=64)
def _check(assertion: Assertion, content: bytes, path: str) -> Finding | None:
    if is_python(path, content) or assertion.where != ANYWHERE:
        return check_assertion(assertion, content, path)
    found = content.replace(b"\r\n", b"\n").count(assertion.pattern.encode())
    if found == 0 if assertion.lacks else found == assertion.count or (found and assertion.count is None):
        return None
    return Finding(
        f"the text occurs {found} times", "In a file that is not Python, an assertion is literal text."
    )
