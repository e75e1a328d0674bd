"""A folder of recipes carried from one base to another, in order, and checked on both."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from imagepatch.author.draft import Keys
from imagepatch.author.rebase.carrying import Carrier, Carry
from imagepatch.author.rebase.conflicts import FORM, FORM_KEYS, Conflict, ConflictFolder
from imagepatch.author.rebase.forms import FormWriter
from imagepatch.author.rebase.gathering import read_recipe
from imagepatch.author.rebase.trees import Tree
from imagepatch.author.yaml_text import comment, yaml_text
from imagepatch.errors import CheckError, UsageError
from imagepatch.formats import Carried, ChangeReport, Outcome, RebasedRecipe, RebaseReport
from imagepatch.plan import (
    Plan,
    describe,
    form_for,
    is_satisfied,
    plan_recipes,
    unmet_requirements,
    where_still_broken,
    why_absent,
    why_not_meant,
)
from imagepatch.recipe import Recipe, load_recipes
from imagepatch.rewrite.merge import Labels, marked
from imagepatch.support import Files, Kind, Progress, digest_at

UNRESOLVED = "Resolve the files in conflicts/, and run `imagepatch rebase --continue` on this folder."
_WORST_FIRST = (Carried.CONFLICT, Carried.RESOLVED, Carried.MERGED, Carried.UNCHANGED, Carried.UPSTREAM)


def rebase_folder(
    folder: Path, conflicts: ConflictFolder, old: Tree, new: Tree, report: RebaseReport, progress: Progress
) -> None:
    """Rewrites the folder's recipes. One that cannot be finished yet is marked `unresolved`."""
    recipes, name = load_recipes([str(folder)]), report.onto or ""
    with progress.task("Planning on the old base"):
        others = _for_other_bases(recipes, old, new)
        recipes = [recipe for recipe in recipes if recipe not in others]
        on_old = _planned_on_old(recipes, old)
    carrier, carries = Carrier(conflicts, name), []
    ends = old, new
    for recipe, planned in zip(recipes, on_old.recipes, strict=True):
        with progress.task(f"Carrying {recipe.name}"):
            carries.append(carrier.carry(recipe, *ends, planned.report.outcome))
        ends = carries[-1].old_after, carries[-1].new_after
    texts = [read_recipe(Path(each.document.origin.path)).text for each in recipes]
    writers = [FormWriter(carry, recipe, *ends) for carry, recipe in zip(carries, recipes, strict=True)]
    forms = [
        x.form() if carry.is_merged and _is_finished(carry) else None
        for carry, x in zip(carries, writers, strict=True)
    ]
    for carry, form in zip(carries, forms, strict=True):
        if form is not None and not form.get("when"):
            carry.problem = (
                carry.problem or "nothing that was tried tells the two bases apart, so give `when`"
            )
    _write(carries, texts, forms, name)
    with progress.task("Checking the result"):
        _check(folder, carries, ends, new, report)
    _write(carries, texts, forms, name, UNRESOLVED)
    for carry, form, writer in zip(carries, forms, writers, strict=True):
        _conclude(carry, writer.form() if carry.problem else form, conflicts, folder, name)
        # Without a form to hold its resolutions, the next `--continue` merges it again and needs them.
        if _is_finished(carry) and (form or all(map(_is_finished, carries))):
            conflicts.finish(carry.report.name)
    conflicts.save()
    report.rebased = [each.report for each in carries]
    detail = "it is for neither base, and is copied as it is"
    report.rebased += [RebasedRecipe(name=x.name, path=x.document.origin.path, detail=detail) for x in others]


def _for_other_bases(recipes: Sequence[Recipe], *bases: Tree) -> list[Recipe]:
    """A fleet's folder has such recipes. Where it has no others, the bases are the wrong ones."""

    def is_for(recipe: Recipe, base: Tree) -> bool:
        environment = base.seen_by(recipe.python).environment
        try:
            form = form_for(recipe, environment)
            if unmet_requirements(form, environment):
                return bool(where_still_broken(form, environment))
            return not why_not_meant(form, environment)
        except UsageError:  # The base lacks the recipe's `python`.
            return not why_absent(recipe, base.environment)

    own = [recipe for recipe in recipes if any(is_for(recipe, base) for base in bases)]
    needed = {each.name for recipe in own for each in recipe.with_includes()}
    return [recipe for recipe in recipes if own and recipe.name not in needed]


def _planned_on_old(recipes: Sequence[Recipe], old: Tree) -> Plan:
    plan = plan_recipes(recipes, old.base, old.launch)
    if not plan.ok:
        error = plan.error()
        hint = "Give --image the base that the recipes were made for. Nothing was written."
        raise CheckError(f"the recipes do not fit the old base\n{error.message}", hint)
    if built := next((each for each in plan.recipes if each.is_by_record), None):
        hint = "Give --image the base that it was built from; `imagepatch audit` shows that."
        raise CheckError(
            f"the old base was built with {built.recipe.name}, so it lacks the code before the fix", hint
        )
    return plan


def _is_finished(carry: Carry) -> bool:
    return not (carry.is_open or carry.problem)


def _write(
    carries: Sequence[Carry],
    texts: Sequence[str],
    forms: Sequence[Keys | None],
    image: str,
    unresolved: str = "",
) -> None:
    for carry, original, form in zip(carries, texts, forms, strict=True):
        path = Path(carry.recipe.document.origin.path)
        text = read_recipe(path)
        text.text = original
        text.set("image", image)
        if form and _is_finished(carry):
            for when in filter(None, (carry.when_built, form["when"])):
                text.add_form(form | {"when": when})
        if unresolved and not _is_finished(carry):
            text.set("unresolved", unresolved)
        path.write_bytes(text.text.encode())


def _check(
    folder: Path, carries: Sequence[Carry], ends: tuple[Tree, Tree], new: Tree, report: RebaseReport
) -> None:
    """The very files that were written go through the loader and the planner."""
    names = {carry.recipe.name for carry in carries}
    recipes = [recipe for recipe in load_recipes([str(folder)]) if recipe.name in names]
    finished = [
        (recipe, carry) for recipe, carry in zip(recipes, carries, strict=True) if _is_finished(carry)
    ]
    for recipe, carry in finished:
        start, end = carry.old.environment, ends[0].seen_by(recipe.python).environment
        before, after = form_for(recipe, start), form_for(recipe, end)
        if before.hash != carry.recipe.hash or not (after.hash == before.hash or is_satisfied(after, end)):
            carry.problem = "the new form would also be chosen on the old base, so narrow `when`"
    # What is finished may lean on what is not, and is then checked when the rest is.
    if not all(map(_is_finished, carries)):
        return
    plan = plan_recipes(recipes, new.base, new.launch)
    for planned, carry in zip(plan.recipes, carries, strict=True):
        is_dropped = planned.report.outcome is Outcome.SKIPPED and carry.is_merged
        if planned.failures and (is_dropped or not planned.report.outcome.ok):
            carry.problem = describe(planned.failures[0]).partition("  ")[2]
        elif carry.is_declared_fixed and not planned.retired:
            carry.problem = "the `fixed_when` that was given does not hold on the new base"
    if not all(map(_is_finished, carries)):
        return
    made, wanted = plan.workspace.files, ends[1].files
    for path in sorted({*made.changes, *wanted.changes}):
        if _digest(made, path) != _digest(wanted, path):
            hint = "Please report it, and meanwhile write the forms yourself. Nothing was written."
            raise CheckError(f"the recipes that were found do not give the merged {path}", hint)
    report.add(plan.reports, plan.checks, None)


def _digest(files: Files, path: str) -> str | None:
    entry = files.stat(path)
    return digest_at(files, path) if entry and entry.kind is Kind.FILE else None


def _conclude(
    carry: Carry, form: Keys | None, conflicts: ConflictFolder, folder: Path, new_name: str
) -> None:
    report, path = carry.report, Path(carry.recipe.document.origin.path)
    report.path = str(path)
    verdicts = {each.verdict for each in report.changes} or {report.verdict}
    report.verdict = min(verdicts, key=_WORST_FIRST.index)
    if _is_finished(carry):
        if form:
            report.form = " and ".join(map(str, load_recipes([str(path)])[-1].forms[-1].when))
            report.verdict = Carried.RESOLVED if carry.decided is not None else report.verdict
        return
    for side_file in carry.writer.side_files:
        side_file.unlink()
    conflicts.state.recipes.append(path.relative_to(folder).as_posix())
    if not carry.is_open:
        place = conflicts.path_of(report.name, FORM)
        report.verdict, report.detail = Carried.CONFLICT, carry.problem
        report.changes.append(ChangeReport(file="", verdict=Carried.CONFLICT, conflict_file=str(place)))
        conflicts.add(report.name, FORM, _form_conflict(carry, form or {}, new_name).encode(), Conflict(None))


def _form_conflict(carry: Carry, form: Keys, new_name: str) -> str:
    """For what only a person can say: that upstream has the fix, or what must hold of the new base."""
    own: dict[str, Any] = {"asserts": [each.canonical for each in carry.recipe.asserts]}
    own |= {"env": dict(carry.recipe.env)} if carry.recipe.env else {}
    own |= {key: form[key] for key in FORM_KEYS if form.get(key)}
    own.pop("fixed_when", None)
    when = own.pop("when", [])
    versions = [
        {"package": x, "version": f"=={y}"}
        for x in carry.packages
        if (y := carry.new.version_of(x)) not in (None, carry.old.version_of(x))
    ]
    here = versions[:1] if not when or "version" in when[0] else when
    upstream = yaml_text({"when": here, "fixed_when": here})
    advice = (
        f"{carry.problem}\n\nThese keys go into the new form. Keep the first side if upstream has the fix.\n"
        "Otherwise mend the second, or put a fixed copy of a file in this folder, under its path."
    )
    return comment(advice) + marked(
        upstream, yaml_text({"when": when, **own}), Labels(new_name, carry.recipe.name)
    )
