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
from imagepatch.plan.workspace import PlannedFile, Workspace
from imagepatch.python_env import Environment, with_implied_changes
from imagepatch.recipe import Recipe
from imagepatch.support import Change, real_path, sha256_or_none

MAX_FAILURES_SHOWN = 10


def recipe_report(recipe: Recipe, outcome: Outcome) -> RecipeReport:
    summary, links = recipe.document.summary.strip(), recipe.document.links
    return RecipeReport(
        name=recipe.name,
        outcome=outcome,
        summary=summary,
        links=links,
        hash=recipe.hash,
        warnings=[*recipe.warnings],
    )


@dataclass(eq=False)
class PlannedRecipe:
    recipe: Recipe
    report: RecipeReport
    files: list[PlannedFile] = field(default_factory=list)
    """Empty unless the outcome is `applied` or `present`."""
    is_by_record: bool = False
    """`present` on the record's word alone."""
    retired: bool = False
    """By its own `fixed_when`, and not through those that it includes."""
    failures: list[EditReport] = field(default_factory=list)
    not_run: list[str] = field(default_factory=list)
    allowed: list[Allowed] = field(default_factory=list)

    @property
    def in_force(self) -> bool:
        return self.report.outcome in (Outcome.APPLIED, Outcome.PRESENT)

    def record_entry(self) -> RecordedRecipe:
        report, recipe = self.report, self.recipe
        return RecordedRecipe(
            name=report.name,
            summary=report.summary,
            links=report.links,
            hash=report.hash,
            outcome=report.outcome,
            python=recipe.python,
            packages=report.packages,
            edits=[step.canonical for step in recipe.edits],
            asserts=[assertion.canonical for assertion in recipe.asserts],
            allow=self.allowed if self.allowed and self.in_force else UNSET,
            files=[
                RecordedFile(
                    file.file,
                    file.path,
                    sha256_or_none(file.before),
                    sha256_or_none(file.after),
                    file.package,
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
    """The edited files alone. Empty when nothing needs changing."""
    stale_bytecode: list[str] = field(default_factory=list)
    """Bytecode that would run instead of a source that is already fixed. `changes` deletes it."""

    @property
    def ok(self) -> bool:
        return all(planned.report.outcome.ok for planned in self.recipes)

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
        base = self.workspace.files.base
        changes = dict(self.changes)
        names = [file.file for planned in self.recipes for file in planned.files]
        for python in dict.fromkeys(planned.recipe.python for planned in self.recipes if planned.in_force):
            changes |= with_implied_changes(
                Environment(base, self.workspace.launch, python), self.changes, names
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
