"""One `install` or `uninstall`, carried out on the workspace."""

from collections.abc import Callable, Iterator

from imagepatch.errors import CheckError, escaped
from imagepatch.formats import EditReport, Outcome, RecordedFile, RecordedPackage
from imagepatch.image import Cache
from imagepatch.plan.edit_reports import edit_report
from imagepatch.plan.packages.recorded import (
    Digests,
    as_installed,
    contents_hash,
    entry_modules,
    last_install,
    modules_named,
    modules_of,
    own_files,
    why_hidden,
    why_left,
)
from imagepatch.plan.workspace import PlannedPackage, RecipeFiles, Workspace
from imagepatch.python_env import Ambiguous, Found, Missing, bytecode_beside, is_free, listed_files
from imagepatch.python_env.packages import (
    InstallTarget,
    Wheel,
    copies_of,
    download_wheel,
    open_wheel,
    removing,
    target_for,
    wheel_at_hand,
)
from imagepatch.recipe import PackageEdit
from imagepatch.rewrite import Finding
from imagepatch.support import Change, Kind, Overlay, digest_at, real_path

LEFT_HINT = "No metadata says that it is the package's. Remove it, or take its folder off the import path."
ORDER_HINT = "Put `install` and `uninstall` before the edits of that package's files."
Replay = Callable[[Workspace], object]
"""Makes the recipe's other edits."""


class PackageEditor:
    def __init__(self, files: RecipeFiles, wanted: PackageEdit, replay: Replay) -> None:
        self._recipe_files, self._wanted, self._replay = files, wanted, replay
        self._workspace, self._environment = files.workspace, files.environment
        self._files = self._workspace.files
        self._found = self._environment.distributions(wanted.name)
        versions = list(dict.fromkeys(each.version for each in self._found))
        entry = RecordedPackage(
            name=wanted.name,
            before=versions,
            after=wanted.version,
            sha256=wanted.sha256,
            outcome=Outcome.APPLIED,
        )
        self._planned = PlannedPackage(entry, edit_report(wanted.name, Outcome.APPLIED))

    def run(self) -> EditReport:
        planned, report = self._planned, self._planned.report
        try:
            self._install() if self._wanted.version else self._uninstall()
        except CheckError as error:
            self._fail(Outcome.REJECTED, error.message, error.hint)
        planned.entry.outcome = report.outcome
        described = planned.entry.as_edit()
        report.file, report.package, report.change = described.file, described.package, described.change
        if report.outcome.ok:
            self._recipe_files.packages.append(planned)
        return report

    def _fail(self, outcome: Outcome, message: str, hint: str) -> None:
        report = self._planned.report
        report.outcome, report.message, report.hint = outcome, message, hint

    def _uninstall(self) -> None:
        planned, name = self._planned, self._wanted.name
        copies = planned.entry.removed = copies_of(self._environment, name)
        for metadata in copies:
            planned.modules += entry_modules(modules_of(listed_files(self._files, metadata), metadata))
        planned.modules = list(dict.fromkeys([*planned.modules, *modules_named(name)]))
        if copies:
            self._make(removing(self._environment, name, copies))
            return
        planned.report.outcome = Outcome.PRESENT
        if not any(last_install(record, name) for record in self._workspace.records):
            planned.report.message = "it is not installed, and no record shows that it ever was"
            for place in map(self._environment.locate, planned.modules):
                if isinstance(place, Found) and place.distribution:
                    owner = escaped(place.distribution.name)
                    planned.report.message += f". `import {place.module}` still works: that is {owner}'s"
        if leftover := why_left(self._environment, planned.modules):
            self._fail(Outcome.REJECTED, leftover, LEFT_HINT)

    def _install(self) -> None:
        wanted, planned = self._wanted, self._planned
        target = target_for(self._environment, wanted.name)
        if isinstance(target, Missing):
            return self._fail(Outcome.DRIFTED, target.reason, "Check that this is the right image.")
        if isinstance(target, Ambiguous):
            sites = "".join(f"\n  site      {escaped(path)}" for path in target.copies)
            hint = "Name the interpreter that serves with `python:`."
            return self._fail(
                Outcome.AMBIGUOUS, f"it is unclear where {wanted} goes: {target.reason}{sites}", hint
            )
        reason = self._why_needed(target)
        if reason is None:
            planned.report.outcome = Outcome.PRESENT
        elif self._workspace.is_trial:
            planned.report.message = reason
        else:
            self._replace(target, self._wheel(target))
        return None

    def _why_needed(self, target: InstallTarget) -> str | None:
        """The wheel is fetched only where this version is installed, and no record says from which wheel."""
        wanted, planned, found = self._wanted, self._planned, self._found
        if not wanted.is_met_by(planned.entry.before):
            versions = escaped(" or ".join(planned.entry.before))
            return f"this has {wanted.name} {versions}" if found else "it is not installed"
        metadata = real_path(self._files, found[0].path)
        vouched = self._vouched(metadata)
        digests = vouched or own_files(self._files, metadata)
        if not vouched or wanted.wheel or wheel_at_hand(wanted.sha256, Cache().wheels):
            wheel = self._wheel(target)
            planned.entry.wheel = wheel.file_name
            if reason := self._why_other(wheel.changes(target), digests, metadata):
                return reason
        else:
            planned.report.hint = (
                f"the wheel of {wanted} was not fetched, so the record vouches for its files"
            )
            planned.not_run.append(planned.report.hint)
        planned.modules = entry_modules(modules_of(digests, metadata))
        if reason := why_hidden(self._environment, digests, metadata):
            return reason
        planned.entry.path = metadata
        planned.entry.contents = "" if vouched else contents_hash(digests)
        return None

    def _vouched(self, metadata: str) -> Digests | None:
        entry = self._planned.entry
        for record in self._workspace.records:
            last = last_install(record, entry.name)
            is_same = last and (last.sha256, last.path) == (entry.sha256, metadata)
            if last and is_same and (digests := as_installed(record, last, self._files)):
                entry.wheel = last.wheel
                if self._workspace.is_trial:
                    entry.before = last.before
                return digests
        return None

    def _why_other(self, fresh: dict[str, Change], digests: Digests, metadata: str) -> str | None:
        """Each installer writes its own scripts and notes. The recipe's edits may explain the rest."""
        wheel = {path: change.digest for path, change in fresh.items() if change.packed}
        written = fresh.keys() - wheel.keys()
        if lost := [
            path for path in written if not path.startswith(f"{metadata}/") and not digests.get(path)
        ]:
            return escaped(f"{min(lost)} is missing")
        listed = (path for path in digests if path not in written and not path.startswith(f"{metadata}/"))
        paths = {*wheel, *(path for path in listed if "/bin/pip" not in path)}  # pip gives itself a pip3.12
        differing = sorted(path for path in paths if wheel.get(path) != digests.get(path))
        if differing:
            trial = Workspace(self._files, self._workspace.launch)
            trial.restore({path: fresh.get(path, Change(None)) for path in differing}, trial.launch)
            self._replay(trial)
            differing = [path for path in differing if digest_at(trial.files, path) != digests.get(path)]
        return escaped(f"{differing[0]} is not that of the wheel") if differing else None

    def _wheel(self, target: InstallTarget) -> Wheel:
        wanted, cache = self._wanted, Cache().wheels
        path = wanted.wheel or wheel_at_hand(wanted.sha256, cache)
        path = path or download_wheel(str(wanted), wanted.sha256, target, cache, self._workspace.progress)
        wheel = open_wheel(path, wanted.sha256)
        if wheel.name != wanted.name or not wanted.is_met_by([str(wheel.release)]):
            raise CheckError(
                f"that hash is of {wheel.file_name}, not of {wanted}", "Give the version as the wheel has it."
            )
        return wheel

    def _replace(self, target: InstallTarget, wheel: Wheel) -> None:
        planned, entry, files = self._planned, self._planned.entry, self._files
        planned.findings = list(self._misfits(target, wheel))
        entry.removed = copies_of(self._environment, entry.name, target)
        changes = removing(self._environment, entry.name, entry.removed)
        fresh = wheel.changes(target)
        cleared = Overlay(files)
        cleared.changes = changes
        for path, change in fresh.items():
            there = files.stat(path)
            if (there and there.kind is Kind.FOLDER) or not (cleared.stat(path) or is_free(cleared, path)):
                message = f"{escaped(path)} cannot be written: a folder is there, or a file in its way"
                raise CheckError(message, "Remove that in the base.")
            if cleared.stat(path) and (old := digest_at(cleared, path)) != change.digest:
                entry.overwrote.append(RecordedFile(path, path, old, change.digest))
        self._make(
            changes | dict.fromkeys(sorted(bytecode_beside(self._environment, fresh)), Change(None)) | fresh
        )
        entry.wheel, entry.path = wheel.file_name, real_path(files, f"{target.site}/{wheel.dist_info_dir}")
        digests = own_files(files, entry.path)
        entry.contents = contents_hash(digests)
        planned.modules = entry_modules(modules_of(digests, entry.path))
        if hidden := why_hidden(self._recipe_files.environment, digests, entry.path):
            raise CheckError(hidden, "Remove that copy first, or take its folder off the import path.")

    def _misfits(self, target: InstallTarget, wheel: Wheel) -> Iterator[Finding]:
        if not self._environment.launch.has_programs:
            self._planned.not_run.append(
                f"bare wheels have no Python to hold the tags of {wheel.name} against"
            )
            return
        hint = "Choose a wheel that is built for the image."
        if not target.fits(wheel.tags):
            tags = "-".join(wheel.file_name.removesuffix(".whl").split("-")[-3:])
            message = f"the tags of {wheel.file_name} do not fit the image's {target}"
            yield Finding(escaped(message), hint, key=f"{wheel.name} has tags {tags}")
        key = f"{wheel.name} requires Python {wheel.requires_python}"
        if wheel.requires_python and not target.version:
            self._planned.not_run.append(escaped(f"{key}, and the image's version is unknown"))
        elif not target.admits(wheel.requires_python):
            yield Finding(escaped(f"{key}, and the image has {target.python}"), hint, key=key)

    def _make(self, changes: dict[str, Change]) -> None:
        if lost := sorted(changes.keys() & self._recipe_files.by_path.keys()):
            raise CheckError(f"it would discard this recipe's edit of {escaped(lost[0])}", ORDER_HINT)
        self._planned.changes = changes
        self._workspace.restore(self._files.changes | changes, self._workspace.launch)
