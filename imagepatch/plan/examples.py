"""A recipe's `examples`, run through the planner on a tree of one file."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from imagepatch.errors import CheckError, UsageError
from imagepatch.formats import Check, Outcome, Result
from imagepatch.plan.planner import plan_recipes
from imagepatch.plan.result import Plan
from imagepatch.plan.workspace import is_python
from imagepatch.python_env import Launch
from imagepatch.recipe import (
    Example,
    FileAssertion,
    Patch,
    Recipe,
    Step,
    Write,
    find_recipes,
    load_recipes,
    passed_over,
    side_by_side,
)
from imagepatch.rewrite import Delete, Insert, Replace, ReplaceText, same_tree, unified_diff
from imagepatch.support import Glob, MemoryFiles

_SITE = "/example/site-packages"


def check_recipes(names: Sequence[str], checks: list[Check]) -> None:
    """Load each recipe by itself and run its examples, so that one broken recipe hides no other."""
    errors = []
    done = set()
    for path in [path for name in names for path in find_recipes(name)]:
        try:
            recipes = load_recipes([str(path)])
        except UsageError as error:
            checks.append(Check("static", str(path), "the recipe loads", Result.FAILED, error.message))
            errors.append(error)
            continue
        for recipe in recipes:
            identity = Path(recipe.document.origin.path).resolve()
            if identity not in done:
                done.add(identity)
                checks += [
                    Check("static", recipe.name, "the recipe loads", Result.PASSED),
                    *_run_examples(recipe),
                ]
    for folder in filter(os.path.isdir, names):
        for path in passed_over(Path(folder), done):
            reason = "it was left out; name it or its folder"
            checks.append(Check("static", str(path), "the recipe loads", Result.NOT_RUN, reason))
    if errors:
        raise errors[0]
    if failed := [check.name for check in checks if check.result is Result.FAILED]:
        raise CheckError(f"failed: {', '.join(failed)}", "Mend the edits or the example.")


def _run_examples(recipe: Recipe) -> Iterator[Check]:
    examples = [(form, example) for form in recipe.all_forms for example in form.document.examples]
    if not examples:
        yield Check("static", recipe.name, "examples", Result.NOT_RUN, "the recipe has none")
    for form, example in examples:
        problem = _problem(form, example)
        result = Result.FAILED if problem else Result.PASSED
        yield Check("static", recipe.name, f"example at {example.origin.at()}", result, problem or "")


def _problem(recipe: Recipe, example: Example) -> str | None:
    file = recipe.file_of(example)
    path = file if file.startswith("/") else f"{_SITE}/{file}"
    narrowed = _narrowed(recipe, file, example.outcome)

    def plan_on(content: bytes | None) -> Plan:
        # A neighbour keeps the folder of a file that is not there yet.
        files = {f"{path}.neighbour": b""} if content is None else {path: content}
        return plan_recipes(side_by_side([narrowed]), MemoryFiles(files), Launch.from_config({}))

    before = example.before.encode()
    plan = plan_on(None if not before and _creates_file(narrowed.edits[0]) else before)
    outcome = plan.reports[0].outcome
    if outcome != example.outcome and (example.outcome or not outcome.ok):
        reason = "" if plan.ok else f"\n{plan.error().message}"
        return f"the outcome is {outcome}, not {example.outcome or Outcome.APPLIED}{reason}"
    if example.after is None:
        return None
    after = (plan.changes[path].content or b"") if path in plan.changes else before
    expected = example.after.encode()
    if after != expected and not (is_python(path, after) and same_tree(after, expected)):
        return "the result is not `after`:\n" + unified_diff(expected, after, file)
    if plan_on(after).changes:
        return "a second run changes the result again"
    return None


def _narrowed(recipe: Recipe, file: str, outcome: str | None) -> Recipe:
    """The recipe and its includes as far as they concern one file. An example has no packages or versions."""
    recipes = list(recipe.with_includes())
    optional, keeps_count = outcome == "skipped", outcome in ("present", "mismatch")
    on_file = all(isinstance(each, FileAssertion) and _is_about(each, file) for each in recipe.fixed_when)
    allow = [entry for each in recipes for entry in each.document.allow]
    return Recipe(
        structs.replace(recipe.document, env={}, allow=allow, optional=optional and recipe.document.optional),
        edits=tuple(
            _only(step, file, keeps_count) for each in recipes for step in each.edits if step.covers(file)
        ),
        asserts=tuple(
            assertion for each in recipes for assertion in each.asserts if _is_about(assertion, file)
        ),
        requires=(),
        fixed_when=recipe.fixed_when if on_file else (),
        is_for_example=True,
    )


def _is_about(assertion: FileAssertion, file: str) -> bool:
    """What a glob `has` may be in another of its files."""
    return assertion.file == file or (assertion.assertion.lacks and Glob(assertion.file).matches(file))


def _creates_file(step: Step) -> bool:
    if isinstance(step.edit, Patch):
        return all(diff.old_path is None for diff in step.edit.diffs)
    return isinstance(step.edit, Write) and step.edit.overwrites is None


def _only(step: Step, file: str, keeps_count: bool) -> Step:
    """A `count` is over all of a glob's files, so in one of them it holds only if the example tests it."""
    if not isinstance(step.edit, Patch):
        if step.spread and not keeps_count and isinstance(step.edit, Replace | Delete | Insert | ReplaceText):
            step = replace(step, edit=replace(step.edit, count="all"))
        return step.on(file, getattr(step.edit, "count", "all"))
    diffs = tuple(diff for diff in step.edit.diffs if file in (diff.old_path, diff.new_path))
    return replace(step, edit=Patch(diffs), files=(file,))
