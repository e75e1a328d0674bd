"""A finished plan, and what follows from it: the record, the layer's content, the failure to show."""

from dataclasses import dataclass, field

from msgspec import UNSET

from imagepatch import __version__
from imagepatch.errors import CheckError, escaped
from imagepatch.formats import (
    Allowed,
    Check,
    EditReport,
    Outcome,
    RecipeReport,
    Record,
    RecordedBase,
    RecordedBuild,
    RecordedFile,
    RecordedRecipe,
)
from imagepatch.plan.workspace import PlannedFile, PlannedPackage, Workspace
from imagepatch.python_env import Environment, with_implied_changes
from imagepatch.recipe import Recipe, Remove
from imagepatch.support import Change, Overlay, real_path, sha256_or_none

MAX_FAILURES_SHOWN = 10
_OF_ANOTHER_BASE = (Outcome.DRIFTED, Outcome.MISMATCH, Outcome.INAPPLICABLE)
_REBASE = "If the recipe fits another base, `imagepatch rebase` can carry it from there to this one."


def recipe_report(recipe: Recipe, outcome: Outcome) -> RecipeReport:
    summary, links = recipe.document.summary.strip(), recipe.document.links
    return RecipeReport(
        name=recipe.name,
        outcome=outcome,
        summary=summary,
        links=links,
        hash=recipe.hash,
        form=" and ".join(map(str, recipe.when)),
        env=recipe.env,
        warnings=[*recipe.warnings],
    )


@dataclass(eq=False)
class PlannedRecipe:
    recipe: Recipe
    """In the form that this tree gets."""
    report: RecipeReport
    as_loaded: Recipe
    """With all its forms."""
    files: list[PlannedFile] = field(default_factory=list)
    """Empty unless the outcome is `applied` or `present`."""
    packages: list[PlannedPackage] = field(default_factory=list)
    is_by_record: bool = False
    """`present` on the record's word alone."""
    retired: bool = False
    """By its own `fixed_when`, and not through those that it includes."""
    failures: list[EditReport] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)
    allowed: list[Allowed] = field(default_factory=list)
    differed: dict[str, str] = field(default_factory=dict)
    """For each of its files that somebody had changed already, the hash in the wheel's RECORD."""

    @property
    def in_force(self) -> bool:
        return self.report.outcome in (Outcome.APPLIED, Outcome.PRESENT)

    def record_entry(self) -> RecordedRecipe:
        report, recipe = self.report, self.recipe
        return RecordedRecipe(
            name=report.name,
            summary=report.summary,
            links=report.links,
            fixes=list(recipe.fixes) or UNSET,
            hash=report.hash,
            outcome=report.outcome,
            python=recipe.python,
            packages=report.packages,
            env=recipe.env if recipe.env and self.in_force else UNSET,
            edits=[step.canonical for step in recipe.edits],
            asserts=[assertion.canonical for assertion in recipe.asserts],
            allow=self.allowed if self.allowed and self.in_force else UNSET,
            installs=[package.entry for package in self.packages] or UNSET,
            files=[
                RecordedFile(
                    file.file,
                    file.path,
                    file.unread_digest or sha256_or_none(file.before),
                    sha256_or_none(file.after),
                    file.package,
                    self.differed.get(file.path, UNSET),
                    mode=f"{file.mode:04o}" if file.mode and file.after is not None else UNSET,
                )
                for file in self.files
            ],
            diff=report.diff,
        )


@dataclass
class Plan:
    workspace: Workspace
    earlier: Record
    record_path: str
    recipes: list[PlannedRecipe] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    changes: dict[str, Change] = field(default_factory=dict)
    """The edited files alone. See `has_changes`."""
    stale_bytecode: list[str] = field(default_factory=list)
    """Bytecode that would run instead of a source that is already fixed. `changes` deletes it."""

    @property
    def ok(self) -> bool:
        return all(planned.report.outcome.ok for planned in self.recipes)

    @property
    def env(self) -> dict[str, str]:
        """The variables that get a new value."""
        wanted = {x: y for planned in self.recipes if planned.in_force for x, y in planned.recipe.env.items()}
        return dict(sorted(wanted.items() - self.workspace.base_launch.env.items()))

    @property
    def has_changes(self) -> bool:
        return self.ok and bool(self.changes or self.env)

    @property
    def reports(self) -> list[RecipeReport]:
        return [planned.report for planned in self.recipes]

    def new_record(self, base: RecordedBase | None) -> Record:
        recipes = [planned.record_entry() for planned in self.recipes]
        return Record(
            builds=[*self.earlier.builds, RecordedBuild(imagepatch=__version__, base=base, recipes=recipes)]
        )

    def all_changes(self, record: Record) -> dict[str, Change]:
        """The edits with their bytecode deletions and RECORD rows, and the record."""
        base = Overlay(self.workspace.files.base)
        for package in (package for planned in self.recipes for package in planned.packages):
            base.changes |= package.changes
        # A package brings its own RECORD, which then follows the edits to its files.
        edits = {
            path: change
            for path, change in (self.workspace.files.changes | self.changes).items()
            if (change is not base.changes[path] if path in base.changes else path in self.changes)
        }
        changes = dict(self.changes)
        names = [file.file for planned in self.recipes for file in planned.files]
        removed = [
            file.path
            for planned in self.recipes
            for file in planned.files
            if any(isinstance(step.edit, Remove) and step.covers(file.file) for step in planned.recipe.edits)
        ]
        for python in dict.fromkeys(planned.recipe.python for planned in self.recipes if planned.in_force):
            changes |= with_implied_changes(
                Environment(base, self.workspace.launch, python), edits, names, removed
            )
        return changes | {real_path(base, self.record_path): Change(record.encode())}

    def error(self, consequence: str = "") -> CheckError:
        """Every failure with its evidence. `consequence` closes the hint, as in "Nothing was built."."""
        failures = [each for one in self.recipes if not one.report.outcome.ok for each in one.failures]
        *others, last = failures[:MAX_FAILURES_SHOWN]
        blocks = [f"{describe(failure)}\n  {failure.hint}".rstrip() for failure in others]
        more = len(failures) - MAX_FAILURES_SHOWN
        closing = [
            last.hint,
            f"{more} more edits failed; --json lists them." if more > 0 else "",
            _REBASE if any(each.outcome in _OF_ANOTHER_BASE for each in failures) else "",
            consequence,
        ]
        return CheckError("\n".join([*blocks, describe(last)]), " ".join(filter(None, closing)))


def describe(failure: EditReport) -> str:
    lines = [f"{failure.source}  {failure.outcome}: {failure.message}"]
    if failure.file.startswith("/"):
        lines.append("  " + escaped(", ".join(filter(None, (failure.package, failure.file)))))
    for excerpt in failure.excerpts:
        for offset, text in enumerate(excerpt.text.rstrip("\r\n").split("\n")):
            label = "" if offset else excerpt.label
            lines.append(f"  {label:<8}{excerpt.line + offset:>5} | {text.rstrip()}")
    return "\n".join(lines)
