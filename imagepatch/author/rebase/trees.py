"""A base as the recipes so far have left it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from packaging.version import Version

from imagepatch.author.rebase.releases import ServedRelease
from imagepatch.formats import EditReport
from imagepatch.plan import PlannedFile, run_steps
from imagepatch.python_env import Environment, Found, Launch
from imagepatch.recipe import Step
from imagepatch.support import Change, Changes, Files, Overlay


@dataclass(frozen=True, eq=False)
class Tree:
    base: Files
    launch: Launch
    python: str | None = None
    changes: Changes = field(default_factory=dict)

    @cached_property
    def files(self) -> Overlay:
        files = Overlay(self.base)
        files.changes = dict(self.changes)
        return files

    @cached_property
    def environment(self) -> Environment:
        return Environment(self.files, self.launch, self.python)

    @cached_property
    def release(self) -> ServedRelease:
        return ServedRelease(self.environment)

    def seen_by(self, python: str | None) -> "Tree":
        return self if python == self.python else replace(self, python=python)

    def with_variables(self, env: Mapping[str, str]) -> "Tree":
        return replace(self, launch=replace(self.launch, env={**self.launch.env, **env})) if env else self

    def with_changes(self, changes: Changes) -> "Tree":
        merged = dict(self.changes)
        for path, change in changes.items():
            merged[path] = replace(change, mode=change.mode or merged.get(path, Change(None)).mode)
        return replace(self, changes=merged)

    def mode_of(self, file: str) -> int | None:
        place = self.release.locate(file)
        entry = self.files.stat(place.path) if isinstance(place, Found) else None
        return entry.mode if entry else None

    def version_of(self, package: str) -> Version | None:
        """Without its local part, which no range can name."""
        try:
            (found,) = self.environment.distributions(package)
            return Version(Version(found.version).public)
        except ValueError:
            return None

    def run(self, steps: Iterable[Step]) -> "Trial":
        """A step that fails does not stop the others."""
        numbered = [replace(step, source=str(number)) for number, step in enumerate(steps)]
        if not numbered:
            return Trial(self)
        reports, planned, changes = run_steps(numbered, self.files, self.launch, self.python)
        by_step = [[each for each in reports if each.source == step.source] for step in numbered]
        return Trial(self.with_changes(changes), by_step, {each.file: each for each in planned})


@dataclass(frozen=True)
class Trial:
    after: Tree
    reports: list[list[EditReport]] = field(default_factory=list)
    """Of each step."""
    files: dict[str, PlannedFile] = field(default_factory=dict)

    @property
    def failures(self) -> list[EditReport]:
        return [each for reports in self.reports for each in reports if not each.outcome.ok]

    @property
    def changed(self) -> dict[str, bytes | None]:
        return {name: each.after for name, each in self.files.items() if each.after != each.before}
