"""An edit or assertion whose `file` is a glob or a list: the files that it means, and its places in them."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate

from imagepatch.errors import escaped
from imagepatch.formats import MAX_RECORDED_FILES, EditReport, Excerpt, Outcome
from imagepatch.plan.edit_reports import edit_report, not_found
from imagepatch.plan.workspace import is_python
from imagepatch.python_env import Environment, Found, Missing, matching_files
from imagepatch.recipe import PYTHON_SUFFIXES, Remove, SetMode, Spread, Step
from imagepatch.rewrite import (
    ANYWHERE,
    AddImport,
    Assertion,
    Codemod,
    Count,
    Finding,
    RefusalError,
    ReplaceText,
    Sought,
    places_of,
)
from imagepatch.support import is_excluded, is_glob

MAX_FILES_SHOWN = 20
Places = dict[str, list[int]]
"""Lines by file name."""


class Selection:
    def __init__(self, spread: Spread, environment: Environment) -> None:
        self._spread, self._files = spread, environment.files
        self.copies: dict[str, list[str]] = {}
        """By name, the real paths that may serve."""
        self.listed: set[str] = set()
        """The names that the recipe spells out."""
        self.failures: list[EditReport] = []
        for name in spread.names:
            place = environment.locate(name)
            if isinstance(place, Found):
                self.copies[name] = [place.path]
                self.listed.add(name)
            elif not (is_glob(name) and isinstance(place, Missing)):
                self.failures.append(not_found(name, place))
            elif found := {x: y for x, y in matching_files(environment, name).items() if spread.keeps(x)}:
                self.copies |= found
            else:
                hint = "`*` stays within one folder, and `**` crosses folders. Check `file`."
                self.failures.append(
                    edit_report(name, Outcome.DRIFTED, Finding(f"no file matches {name}", hint))
                )
        # Links, or a glob and a path, may give one file two names.
        first = {tuple(paths): name for name, paths in reversed(self.copies.items())}
        self.copies = {name: paths for name, paths in self.copies.items() if first[tuple(paths)] == name}

    def __str__(self) -> str:
        return (
            f"the {len(self.copies)} file{'s' * (len(self.copies) != 1)} of {', '.join(self._spread.names)}"
        )

    def places(self, edit: object, *, done: bool = False) -> Places:
        """A file that cannot be searched joins `failures`. Without a pattern, a file is one place."""
        found: Places = {}
        for name, path in ((name, path) for name, paths in self.copies.items() for path in paths):
            try:
                lines = self._places_in(edit, name, path, done)
            except RefusalError as refusal:
                hint = f"If the server does not use it, leave it out with `exclude: {escaped(name)}`."
                self.failures.append(
                    edit_report(path, Outcome.REJECTED, Finding(refusal.finding.message, hint))
                )
            else:
                found |= {name: lines} if lines else {}
        return found

    def _places_in(self, edit: object, name: str, path: str, done: bool) -> list[int]:
        entry = self._files.stat(path)
        assert entry
        if isinstance(edit, Remove | SetMode):
            return [1] * ((isinstance(edit, SetMode) and entry.mode == edit.mode) == done)
        is_text_edit, is_listed = isinstance(edit, ReplaceText), name in self.listed
        if isinstance(edit, Assertion) and edit.where == ANYWHERE and b"\0" not in entry.head:
            content = self._files.read(path)
            if not is_python(path, content):
                pieces = content.replace(b"\r\n", b"\n").split(edit.pattern.encode())
                return list(accumulate((piece.count(b"\n") for piece in pieces[:-1]), initial=1))[1:]
        may_be_python = path.endswith(PYTHON_SUFFIXES) or "." not in posixpath.basename(path)
        if not is_listed and (b"\0" in entry.head or not (is_text_edit or may_be_python)):
            return []
        content = self._files.read(path)
        if not is_listed and (b"\0" in content if is_text_edit else not is_python(path, content)):
            return []
        return places_of(edit, content, path, done=done) if isinstance(edit, Sought) else [1] * (not done)

    def miscount(self, count: Count | None, todo: Places, done: Places) -> list[EditReport]:
        """The rule for one file's `count`, over all the files. Empty when it is met."""
        found, places = total(todo or done), f"{total(todo)} place{'s' * (total(todo) != 1)}"
        if len(todo) > MAX_RECORDED_FILES:
            message = f"the edit fits {len(todo):,} files, over the limit of {MAX_RECORDED_FILES:,}"
            return [edit_report(self._spread.names[0], Outcome.REJECTED, Finding(message, "Narrow `file`."))]
        if found and (count in (None, found) or (todo and count == "all")):
            return []
        if todo:
            hint = (
                f"Set `count: {found}` if that is right, or narrow the edit with `in`, `inside` or `exclude`."
            )
            message = f"the edit fits {places} in {self}, but `count` is {count}"
            finding = Finding(message, hint, self.excerpts("found", todo))
        else:
            hint = f"The new form is in {found}, but `count` is {count}, so that proves no fix. " * bool(done)
            hint += "Update the edit, or add `fixed_when` if upstream has fixed this."
            finding = Finding(f"the edit fits no place in {self}", hint, self.excerpts("done", done))
        path = self.copies[next(iter(todo))][0] if todo else self._spread.names[0]
        lines = next(iter(todo.values()), [])
        return [edit_report(path, Outcome.MISMATCH if todo else Outcome.DRIFTED, finding, lines)]

    def excerpts(self, label: str, places: Places) -> tuple[Excerpt, ...]:
        shown = [Excerpt(label, line, escaped(name)) for name, lines in places.items() for line in lines]
        return tuple(shown[:MAX_FILES_SHOWN])


def total(places: Places) -> int:
    return sum(map(len, places.values()))


def follows_others(step: Step, steps: Sequence[Step], environment: Environment) -> bool:
    """An `import` beside another edit of its glob is for the files that the recipe changes."""
    others = (each for each in steps if each.files == step.files and not isinstance(each.edit, AddImport))
    globs = (name for name in step.files if is_glob(name) and isinstance(environment.locate(name), Missing))
    return isinstance(step.edit, AddImport) and any(globs) and any(others)


def idle_exclusions(steps: Sequence[Step], environment: Environment) -> Iterator[str]:
    """A misspelt `exclude` lets the edit at the very files that it was to spare."""
    for step in steps:
        if step.spread and step.spread.exclude:
            names = [name for glob in step.files for name in matching_files(environment, glob)]
            for glob in step.spread.exclude:
                if not any(is_excluded(name, [glob]) for name in names):
                    yield f"{step.source}: `exclude: {glob}` leaves nothing out. Spell it as in `file`."


def work_elsewhere(steps: Sequence[Step], edited: Collection[str], environment: Environment) -> str | None:
    """Why a glob or list is not done with a file outside the real paths `edited`, if it is not."""
    for step in steps:
        if step.spread and not follows_others(step, steps, environment):
            selection = Selection(step.spread, environment)
            selection.copies = {x: y for x, y in selection.copies.items() if not set(y).intersection(edited)}
            selection.failures.clear()
            for name, lines in selection.places(step.edit).items():
                path, glob = escaped(selection.copies[name][0]), ", ".join(step.files)
                if isinstance(step.edit, Codemod):
                    return f"{path} matches {glob}, and the codemod has not seen it"
                return f"{path}:{lines[0]} matches {glob}, and still needs the edit"
            for failure in selection.failures:
                return f"{escaped(failure.file)} may need the edit: {failure.message}"
    return None


def why_not_in_all(assertion: Assertion, selection: Selection) -> Finding | None:
    """`lacks` must hold in each file, and `has` is counted over all of them."""
    places = selection.places(assertion)
    for failure in selection.failures:
        return Finding(failure.message, "Check the assertion's `file`.")
    wanted, found = 0 if assertion.lacks else assertion.count, total(places)
    if found == wanted or (found and wanted is None):
        return None
    message = f"it is in {found} place{'s' * (found != 1)} in {selection}"
    return Finding(message, "Change the edits, or narrow the assertion.", selection.excerpts("found", places))
