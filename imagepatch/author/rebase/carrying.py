"""One recipe from the old base to the new: what it must do there, and the edits that do it."""

import glob
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from msgspec import structs
from packaging.version import Version

from imagepatch.author.draft import Keys
from imagepatch.author.rebase.conflicts import FORM, Conflict, ConflictFolder, marker_lines
from imagepatch.author.rebase.edits import Edit, EditWriter, is_open_ended, is_structural, kept_edits
from imagepatch.author.rebase.trees import Tree, Trial
from imagepatch.errors import CheckError
from imagepatch.formats import Carried, ChangeReport, Outcome, RebasedRecipe
from imagepatch.plan import (
    form_for,
    is_python,
    unmet_requirements,
    why_absent,
    why_not,
    why_not_found,
    why_retired,
)
from imagepatch.python_env import Ambiguous, Found, matching_files
from imagepatch.recipe import (
    Condition,
    FileAssertion,
    PackageEdit,
    PackageRange,
    Recipe,
    SetMode,
    make_step,
)
from imagepatch.rewrite import review, unified_diff
from imagepatch.rewrite.merge import Follower, Labels, Merge, Placed, merge_files
from imagepatch.support import is_glob, sha256_or_none

MOST_OWNERS = 5


@dataclass(eq=False)
class Carry:
    """`old` and `new` are the bases as the recipes before this one leave them."""

    recipe: Recipe
    """In the form that the old base gets."""
    old: Tree
    new: Tree
    old_after: Tree
    new_after: Tree
    report: RebasedRecipe
    writer: EditWriter
    is_merged: bool = False
    """Otherwise the recipe stands as it is."""
    edits: list[Edit] = field(default_factory=list)
    changes: list[Placed] = field(default_factory=list)
    dropped: list[Placed] = field(default_factory=list)
    """The changes that no edit makes any more, since the new base needs none."""
    files: set[str] = field(default_factory=set)
    """What it changes on the new base, or may once its conflicts are resolved."""
    packages: list[str] = field(default_factory=list)
    decided: Keys | None = None
    problem: str = ""
    """What keeps it from being finished, other than a conflict in a file."""
    is_open: bool = False
    when_built: list[Keys] = field(default_factory=list)
    """The new form's `when` for a patched image, if the fix changes all that tells the bases apart."""

    @property
    def is_declared_fixed(self) -> bool:
        return bool((self.decided or {}).get("fixed_when"))

    def env_for(self, form: Recipe) -> dict[str, str]:
        """Its variables on the new base, where a person's decision wins."""
        return cast(dict[str, str], (self.decided or {}).get("env", form.env))


class Carrier:
    def __init__(self, conflicts: ConflictFolder, new_name: str) -> None:
        self._conflicts, self._new_name = conflicts, new_name
        self._unsettled: dict[str, str] = {}
        """The files that an unfinished recipe changes, each with its name."""

    def carry(self, loaded: Recipe, old: Tree, new: Tree, outcome: Outcome) -> Carry:
        """`outcome` is the recipe's on the old base."""
        old, new = old.seen_by(loaded.python), new.seen_by(loaded.python)
        recipe, there = form_for(loaded, old.environment), form_for(loaded, new.environment)
        writer = EditWriter(recipe.document.origin, recipe.name)
        carry = Carry(recipe, old, new, old, new, RebasedRecipe(name=loaded.name), writer)
        carry.decided = self._conflicts.form_keys(loaded.name)
        places = (old.release.locate(file) for file in recipe.edited_files[:MOST_OWNERS])
        owners = (each.distribution.name for each in places if isinstance(each, Found) and each.distribution)
        installed = (step.edit.name for step in recipe.edits if isinstance(step.edit, PackageEdit))
        carry.packages = [*owners, *installed, *(each.package for each in recipe.requires)]
        if outcome in (Outcome.APPLIED, Outcome.PRESENT):
            carry.old_after = old.with_variables(recipe.env)
        if (reason := why_retired(there, new.environment)) and not _has_only_moved(carry, there, outcome):
            _as_a_whole(carry, there, Carried.UPSTREAM, reason)
        elif carry.is_declared_fixed:
            _as_a_whole(carry, recipe, Carried.UPSTREAM, f"{FORM} says so")
            carry.is_merged = True
            carry.old_after = carry.old_after.run(recipe.edits if outcome is Outcome.APPLIED else ()).after
        elif (reason := why_absent(there, new.environment)) and outcome is Outcome.APPLIED:
            if not recipe.document.optional:
                hint = "Check --onto, or leave that recipe out. Nothing was written."
                raise CheckError(f"{recipe.name} has nothing to fix on the new base: {reason}", hint)
            carry.report.detail = f"it is optional, and is skipped: {reason}"
        elif outcome is not Outcome.APPLIED and not (outcome is Outcome.PRESENT and any(_overridden(carry))):
            self._without_merging(carry, there, outcome)
        elif there.when == recipe.when or not self._takes_own_form(carry, there):
            self._merge(carry)
            if _is_past_its_form(carry) and carry.decided is None and _adds_to(carry.new_after, there):
                carry.problem = carry.problem or "an edit that the old base's form left out fits again"
        if not carry.is_merged and outcome is Outcome.APPLIED:
            carry.old_after = carry.old_after.run(recipe.edits).after
        if waited := next((self._unsettled[x] for x in sorted(carry.files) if x in self._unsettled), None):
            carry.is_open, carry.report.detail = True, f"it waits for {waited}, which changes the same file"
        if carry.is_open or carry.problem:
            self._unsettled |= dict.fromkeys(carry.files - self._unsettled.keys(), recipe.name)
        return carry

    def _without_merging(self, carry: Carry, there: Recipe, outcome: Outcome) -> None:
        """It changes nothing on the old base, so there is nothing to merge."""
        trial = carry.new.with_variables(carry.env_for(there)).run(there.edits)
        unmet = unmet_requirements(there, carry.new.environment)
        if not (trial.failures or unmet):
            carry.new_after, carry.files = trial.after, set(trial.changed)
            verdict = Carried.MERGED if trial.changed else Carried.UNCHANGED
            _as_a_whole(carry, there, verdict, f"it is {outcome} on the old base", trial)
            if outcome is Outcome.RETIRED and (problem := next(_overridden(carry, is_known=False), "")):
                carry.is_merged, carry.edits = True, list(zip(there.document.edits, there.edits, strict=True))
                carry.problem = problem if carry.decided is None else ""
        elif outcome is Outcome.SKIPPED:
            carry.report.detail = "it is optional, and is skipped on both bases"
        else:
            carry.is_merged = True
            carry.edits = self._resolved_alone(carry)
            if not carry.edits:
                why = unmet[0][1].message if unmet else trial.failures[0].message
                carry.problem = f"the old base had this fix already, and the new one does not show it: {why}"

    def _resolved_alone(self, carry: Carry) -> list[Edit]:
        wanted = self._conflicts.resolutions(carry.recipe.name, carry.new)
        edits, carry.new_after = carry.writer.edits_for(carry.new, wanted, set())
        carry.files = set(wanted)
        return edits

    @staticmethod
    def _takes_own_form(carry: Carry, there: Recipe) -> bool:
        """Only one that was made for this very base. On a later one it may match and be wrong."""
        environment = carry.new.environment
        ranges = (each for each in there.when if isinstance(each, PackageRange))
        if any(why_not(replace(x, specifier=x.specifier.replace(">=", "==")), environment) for x in ranges):
            return False
        trial = carry.new.with_variables(there.env).run(there.edits)
        is_wrong = any(why_not(each, trial.after.environment) for each in there.asserts)
        if trial.failures or is_wrong or unmet_requirements(there, environment):
            return False
        if _is_past_its_form(carry) and (
            there.env != carry.recipe.env or _adds_to(trial.after, carry.recipe)
        ):
            return False
        carry.new_after, carry.files = trial.after, set(trial.changed)
        _as_a_whole(carry, there, Carried.MERGED, "the recipe has a form for the new base already", trial)
        return True

    def _merge(self, carry: Carry) -> None:
        recipe = carry.recipe
        own = list(zip(recipe.document.edits, recipe.edits, strict=True))
        # A package that it installs is the base of its other edits, on either side.
        installs, edits = ([edit for edit in own if bool(edit[1].files) is side] for side in (False, True))
        sides = carry.old.with_variables(recipe.env), carry.new.with_variables(carry.env_for(recipe))
        old, new = (_with_packages(tree, recipe, installs) for tree in sides)
        carry.problem = "" if carry.decided is not None else next(_overridden(carry), "")
        on_old, on_new = (tree.run(step for _, step in edits) for tree in (old, new))
        carry.is_merged, carry.old_after = True, on_old.after
        carry.packages = [*(x.package for x in on_old.files.values() if x.package), *carry.packages]

        names = {name: _name_on(new, name, on_old) for name in on_old.files}
        fixed = {names[name]: content for name, content in on_old.changed.items()}
        labels, further = Labels(self._new_name, recipe.name), self._further(carry, edits, on_old, new)
        merge = merge_files(fixed, old.release, new.release, labels, is_python, further)
        if moved := _further_where_moved(edits, merge.changes, new):
            merge = merge_files(fixed, old.release, new.release, labels, is_python, further | moved)
        resolved = self._settle(carry, merge, new, fixed)
        wanted = merge.files | resolved

        kept = kept_edits(edits, on_old, on_new, wanted, resolved)
        made = as_it_is = on_new if kept == edits else new.run(step for _, step in kept)
        if (following := list(_following(edits, new, on_new, merge.changes))) != edits:
            followed = new.run(step for _, step in following)
            again = kept_edits(following, on_old, followed, wanted, resolved)
            if all(each in again or each in edits for each in following):
                kept, made = again, followed if again == following else new.run(step for _, step in again)
        rest = {file: content for file, content in wanted.items() if file not in made.files}
        by_text = {names.get(x, x) for _, step in edits if not is_structural(step) for x in step.files}
        structural = {each.target.file for each in merge.changes if each.file not in by_text}
        added, tree = carry.writer.edits_for(made.after, rest, set() if carry.is_open else structural)
        asked = _modes(on_old, old, new, names, merge)
        modes = list(carry.writer.modes(tree, asked))
        carry.new_after = tree.run(step for _, step in modes).after
        carry.edits = own if kept == edits and not (added or modes) else [*installs, *kept, *added, *modes]
        carry.changes, carry.files = merge.changes, {*wanted, *made.changed}

        _give_verdicts(carry, as_it_is, resolved, structural)
        carry.report.changes = [self._report(recipe.name, each, resolved) for each in merge.changes]
        carry.report.changes += _other_changes(edits, installs, recipe)
        for file in (x for x in asked if x not in wanted and not any(step.covers(x) for _, step in kept)):
            if not tree.mode_of(file) and carry.decided is None:
                carry.problem = f"it sets the mode of {file}, which the new base does not have"
            elif file not in on_old.files:
                detail = "it gets the mode of the file that has moved here"
                carry.report.changes.append(ChangeReport(file=file, verdict=Carried.MERGED, detail=detail))
        if mismatch := next((each for each in on_new.failures if each.outcome is Outcome.MISMATCH), None):
            carry.report.detail = f"only the old base's places are carried, and now {mismatch.message}"

    @staticmethod
    def _further(carry: Carry, edits: Sequence[Edit], on_old: Trial, new: Tree) -> dict[str, bytes | None]:
        """What edits ask of the new base that the old one's files cannot show."""
        idle = [all(each.outcome is Outcome.PRESENT for each in reports) for reports in on_old.reports]
        chosen = [
            (step, is_idle)
            for (_, step), is_idle in zip(edits, idle, strict=True)
            if is_idle or is_open_ended(step)
        ]
        trial = new.run(step for step, _ in chosen)
        for (_, is_idle), reports in zip(chosen, trial.reports, strict=True):
            failure = next((each for each in reports if not each.outcome.ok), None)
            if is_idle and failure and carry.decided is None:
                carry.problem = (
                    f"the old base had one edit already, and the new one does not show it: {failure.message}"
                )
        # A later edit may put back a file that a glob removes.
        stays = {name for name, each in on_old.files.items() if each.after is not None}
        return {x: content for x, content in trial.changed.items() if content is not None or x not in stays}

    def _settle(
        self, carry: Carry, merge: Merge, new: Tree, fixed: dict[str, bytes | None]
    ) -> dict[str, bytes | None]:
        """What a person has resolved. The other conflicts are written out."""
        name, resolved = carry.recipe.name, dict[str, bytes | None]()
        removed = {each.target.file for each in merge.changes if fixed.get(each.file, b"") is None}
        for file, content in self._conflicts.resolutions(name, new).items():
            before = new.release.read(file)
            is_gone = not content.strip() and (before is None or file in removed)
            resolved[file] = None if is_gone else content
            if is_python(file, content):
                self._check_resolved(carry, file, before, content)
        for file, content in merge.conflicts.items():
            if file not in resolved:
                carry.is_open = True
                if file not in self._unsettled:
                    before = new.release.read(file)
                    conflict = Conflict(sha256_or_none(before), marker_lines(before, fixed.get(file)))
                    self._conflicts.add(name, file, content, conflict)
        for change in merge.changes:
            if change.verdict is Carried.CONFLICT and change.target.file in resolved:
                change.verdict = Carried.RESOLVED
        return resolved

    def _check_resolved(self, carry: Carry, file: str, before: bytes | None, content: bytes) -> None:
        allowed = {each.finding for each in carry.recipe.document.allow}
        for finding in review(before, content, file).findings:
            if finding.key not in allowed and not (finding.key and "allow" in (carry.decided or ())):
                path, form = (self._conflicts.path_of(carry.recipe.name, each) for each in (file, FORM))
                hint = f" If it does work, `allow` the finding `{finding.key}` in {form}." * bool(finding.key)
                raise CheckError(f"{path}: {finding.message}", f"Mend it.{hint} Nothing was changed.")

    def _report(self, recipe: str, change: Placed, resolved: dict[str, bytes | None]) -> ChangeReport:
        target = change.target
        report = ChangeReport(file=change.file, line=change.line, scope=change.scope, verdict=change.verdict)
        report.new_file, report.detail = target.file, change.detail
        if change.verdict is Carried.CONFLICT and target.file not in self._unsettled:
            report.conflict_file = str(self._conflicts.path_of(recipe, target.file))
        elif change.verdict is Carried.RESOLVED:
            report.diff = unified_diff(target.content, resolved[target.file], target.file)
        elif change.verdict in (Carried.UNCHANGED, Carried.MERGED):
            report.diff = unified_diff(target.content, change.result, target.file)
        return report


def _is_past_its_form(carry: Carry) -> bool:
    """The old base's form is for that version alone, so a later base would get an earlier form."""
    for each in (x for x in carry.recipe.when if isinstance(x, PackageRange) and x.specifier[:2] == "=="):
        old, new = carry.old.version_of(each.package), carry.new.version_of(each.package)
        if old and new and new > old:
            return True
    return False


def _adds_to(tree: Tree, form: Recipe) -> bool:
    trial = tree.run(form.edits)
    return any(each.outcome is Outcome.APPLIED for reports in trial.reports for each in reports)


def _with_packages(tree: Tree, recipe: Recipe, installs: Sequence[Edit]) -> Tree:
    trial = tree.run(step for _, step in installs)
    for failure in trial.failures:
        raise CheckError(
            f"{recipe.name} fails on the new base: {failure.message}", f"{failure.hint} Nothing was written."
        )
    return trial.after


def new_places(changes: Sequence[Placed], file: object, scope: str) -> Iterator[tuple[str, str]]:
    """The files and scopes to which the changed code of this one has moved."""
    for change in changes:
        if change.file == file and change.is_moved and f"{change.scope}.".startswith(scope and f"{scope}."):
            depth = change.scope.count(".") - scope.count(".")
            yield change.target.file, scope and change.new_scope.rsplit(".", depth)[0]


def still_there(condition: Condition, changes: Sequence[Placed], new: Tree) -> Keys | None:
    """A `lacks` at the place that its code has moved to, if the new base has the pattern there."""
    if isinstance(condition, FileAssertion) and (assertion := condition.assertion).lacks:
        for file, scope in new_places(changes, condition.file, assertion.where.scope or ""):
            moved = replace(assertion, where=replace(assertion.where, scope=scope or None))
            if not why_not(FileAssertion(file, replace(moved, lacks=False), ""), new.environment):
                return FileAssertion(file, moved, "").canonical
    return None


def _has_only_moved(carry: Carry, there: Recipe, outcome: Outcome) -> bool:
    """Whether `fixed_when` holds because the faulty code is in another place now."""
    conditions = [each for each in there.fixed_when if "lacks" in each.canonical]
    if not conditions or outcome is not Outcome.APPLIED or there.when != carry.recipe.when:
        return False
    fixed = carry.old_after.run(each for each in there.edits if each.files).changed
    merge = merge_files(fixed, carry.old.release, carry.new.release, Labels("", ""), is_python)
    return any(still_there(each, merge.changes, carry.new) for each in conditions)


def _further_where_moved(
    edits: Sequence[Edit], changes: Sequence[Placed], new: Tree
) -> dict[str, bytes | None]:
    """An edit for every place in a definition or a file still means that once the whole has moved."""
    steps = [
        make_step(structs.replace(section, file=file, scope=scope or None))
        for section, step in edits
        if is_open_ended(step) and not step.spread and (section.scope or not new.mode_of(step.files[0]))
        for file, scope in dict.fromkeys(new_places(changes, step.files[0], section.scope or ""))
    ]
    widened = [_widened(each, changes, new) for each in edits if is_open_ended(each[1])]
    steps += [each[1] for each in widened if each not in edits]
    start = new.run(each[1] for each in widened if steps and each in edits).after
    return start.run(steps).changed


def _widened(edit: Edit, changes: Sequence[Placed], new: Tree) -> Edit:
    """A glob or list for every place, with the files beyond it to which its code has moved."""
    section, step = edit
    homes = {x.target.file for x in changes if x.is_moved and step.covers(x.file)}
    outside = sorted(glob.escape(x) for x in homes if not step.covers(x))
    if not (outside and step.spread and is_open_ended(step)):
        return edit
    keeps = step.spread.keeps
    names = [x for x in step.files if new.mode_of(x) or any(map(keeps, matching_files(new.environment, x)))]
    exclude = section.exclude if any(map(is_glob, names)) else None
    section = structs.replace(section, file=names + outside, exclude=exclude)
    return section, make_step(section)


def _following(edits: Sequence[Edit], new: Tree, on_new: Trial, changes: Sequence[Placed]) -> Iterator[Edit]:
    """An edit for every place goes where its code has moved, to take those of later bases too."""
    # The other edits of its file, such as an import, stay or go with it.
    files = [section.file for section, step in edits if is_open_ended(step) and not step.spread]
    for (section, step), reports in zip(edits, on_new.reports, strict=True):
        is_lost = section.file in files and not all(each.outcome.ok for each in reports)
        places = set(new_places(changes, step.files[0], section.scope or "") if is_lost else ())
        if len(places) == 1:
            ((file, scope),) = places
            aimed = structs.replace(section, file=file, scope=scope or None)
            yield aimed, make_step(aimed)
        else:
            yield _widened((section, step), changes, new)


def _overridden(carry: Carry, is_known: bool = True) -> Iterator[str]:
    """What the recipe would take back of upstream's, other than code.

    `is_known` if it is in force on the old base, which then shows what it is meant to replace.
    """
    for name, value in carry.recipe.env.items():
        was, now = carry.old.launch.env.get(name) if is_known else None, carry.new.launch.env.get(name)
        if now not in (was, value) and (was, now) != (value, None):
            yield f"it sets {name}, which upstream has {'removed' if now is None else 'changed'}"
    for edit in (step.edit for step in carry.recipe.edits):
        if isinstance(edit, PackageEdit) and edit.version:
            old, new = carry.old.version_of(edit.name), carry.new.version_of(edit.name)
            if new and new > Version(edit.version) and not (is_known and old and old > Version(edit.version)):
                yield f"it installs {edit}, and the new base has {new}, which is later"


def _modes(on_old: Trial, old: Tree, new: Tree, names: dict[str, str], merge: Merge) -> dict[str, int]:
    """Those that the recipe sets, each for the file's new name."""
    homes = {each.file: each.target.file for each in merge.changes if new.release.read(each.file) is None}
    modes = {name: mode for name in on_old.files if (mode := on_old.after.mode_of(name))}
    asked = [x for x in modes if on_old.files[x].mode or modes[x] != (old.mode_of(x) or 0o644)]
    follower = Follower(old.release, new.release)
    for name in (names[x] for x in asked if names[x] not in homes and not new.mode_of(names[x])):
        homes[name] = home.file if (home := follower.new_home(name)) else name
    return {homes.get(names[name], names[name]): modes[name] for name in asked}


def _give_verdicts(
    carry: Carry, made: Trial, resolved: dict[str, bytes | None], structural: set[str]
) -> None:
    """`made` is what the recipe's own edits still make."""
    for change in carry.changes:
        file = change.target.file
        is_left_out = change.verdict is Carried.RESOLVED and change.is_left_out_of(resolved[file])
        if change.verdict is Carried.UPSTREAM or is_left_out:
            carry.dropped += [change] * (file not in made.files or not made.changed)
        elif file in made.files and change.verdict is Carried.MERGED and change.line:
            change.verdict, change.detail = Carried.UNCHANGED, ""
        elif file not in made.files and file in structural and change.verdict is Carried.UNCHANGED:
            change.verdict, change.detail = Carried.MERGED, "its edit had to be written anew"


def _name_on(new: Tree, name: str, on_old: Trial) -> str:
    """An absolute path may name a folder, such as Python's own, that the new base calls otherwise."""
    place, planned = new.release.locate(name), on_old.files[name]
    if isinstance(place, Ambiguous):
        finding = why_not_found(name, place)
        raise CheckError(f"on the new base, {finding.message}", finding.hint)
    if name.startswith("/") and planned.module and new.release.read(name) is None:
        depth = planned.module.count(".") + 1 + name.endswith("/__init__.py")
        return "/".join(name.split("/")[-depth:])
    return name


def _as_a_whole(
    carry: Carry, form: Recipe, verdict: Carried, detail: str, trial: Trial | None = None
) -> None:
    carry.report.verdict, carry.report.detail = verdict, detail
    for file in trial.files if trial else form.edited_files:
        diff = unified_diff(trial.files[file].before, trial.files[file].after, file) if trial else ""
        carry.report.changes.append(ChangeReport(file=file, verdict=verdict, new_file=file, diff=diff))


def _other_changes(edits: Sequence[Edit], installs: Sequence[Edit], recipe: Recipe) -> list[ChangeReport]:
    """Those that change no file's content."""
    steps = [step for _, step in installs] + [step for _, step in edits if isinstance(step.edit, SetMode)]
    details = [", ".join(f"{x}: {y}" for x, y in step.canonical.items() if x != "sha256") for step in steps]
    details += [f"env: {name}" for name in recipe.env]
    return [ChangeReport(file="", verdict=Carried.UNCHANGED, detail=each) for each in details]
