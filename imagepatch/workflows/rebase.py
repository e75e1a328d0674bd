"""Recipes for one base, carried to another. The output folder changes only once all the work is done."""

import filecmp
import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from imagepatch.author import ConflictFolder, State, Tree, gather, rebase_folder
from imagepatch.errors import CheckError, ImagepatchError, UsageError
from imagepatch.formats import RebaseReport
from imagepatch.image import Stores
from imagepatch.recipe import SUFFIXES, Recipe
from imagepatch.support import disk_errors, signals_put_off, staging_folder
from imagepatch.workflows.targets import open_target


def rebase_recipes(
    stores: Stores,
    recipes: Sequence[Recipe],
    old: str,
    new: str,
    platform: str,
    output: Path,
    report: RebaseReport,
) -> None:
    if os.path.lexists(output) and (not output.is_dir() or any(output.iterdir())):
        hint = "Give --output a new or empty folder. To finish an earlier rebase, use --continue."
        raise UsageError(f"{output} is there already, and nothing in it is overwritten", hint)
    with _staged(output, report) as folder:
        for note in gather(recipes, folder):
            stores.progress.note(note)
        _rebase(stores, folder, ConflictFolder(folder, State(old, new, platform)), report)
    _stop_at_conflicts(output, report)


def continue_rebase(
    stores: Stores, output: Path, old: str | None, new: str | None, report: RebaseReport
) -> None:
    state = State.read(output)
    state.old, state.new = old or state.old, new or state.new
    with _staged(output, report) as folder:
        conflicts = ConflictFolder(folder, state)
        conflicts.reopen()
        _rebase(stores, folder, conflicts, report)
    _stop_at_conflicts(output, report)


def _rebase(stores: Stores, folder: Path, conflicts: ConflictFolder, report: RebaseReport) -> None:
    state = conflicts.state
    old, new = (open_target(stores, location, state.platform) for location in (state.old, state.new))
    report.base, report.onto = old.base, new.base.reference
    state.old, state.new = _from_anywhere(old.base.reference), _from_anywhere(new.base.reference)
    trees = Tree(old.files, old.launch), Tree(new.files, new.launch)
    rebase_folder(folder, conflicts, *trees, report, stores.progress)


def _from_anywhere(location: str) -> str:
    """`--continue` may be run in another working directory."""
    transport, _, rest = location.partition(":")
    is_relative = transport in ("oci", "docker-archive") and not rest.startswith("/")
    return f"{transport}:{Path.cwd()}/{rest}" if is_relative and ":" not in str(Path.cwd()) else location


def _stop_at_conflicts(output: Path, report: RebaseReport) -> None:
    changes = (change for recipe in report.rebased for change in recipe.changes)
    if files := dict.fromkeys(each.conflict_file for each in changes if each.conflict_file):
        listing = "".join(f"\n  {each}" for each in files)
        command = f"imagepatch rebase --continue {shlex.quote(str(output))}"
        hint = f"Edit these files until no marker is left. Then run `{command}`."
        raise CheckError(f"{output} does not build until its conflicts are resolved:{listing}", hint)


@contextmanager
def _staged(output: Path, report: RebaseReport) -> Iterator[Path]:
    """A copy of the output to work in. Messages name the output itself."""
    real = output.resolve()
    with disk_errors(output), staging_folder(real.parent) as stage:
        folder = stage / "recipes"
        shutil.copytree(real, folder, symlinks=True) if real.exists() else folder.mkdir()
        earlier = _files_in(folder)
        try:
            yield folder
        except ImagepatchError as error:
            error.message, error.hint = (
                x.replace(str(folder), str(output)) for x in (error.message, error.hint)
            )
            raise
        staged, final = (msgspec.json.encode(str(each))[1:-1] for each in (folder, output))
        renamed = msgspec.json.decode(msgspec.json.encode(report).replace(staged, final), type=RebaseReport)
        report.rebased, report.recipes, report.checks = renamed.rebased, renamed.recipes, renamed.checks
        with signals_put_off():
            _put_in_place(folder, real, earlier)
        report.output = str(output)


def _files_in(folder: Path) -> set[Path]:
    return {each.relative_to(folder) for each in folder.rglob("*") if each.is_symlink() or not each.is_dir()}


def _put_in_place(folder: Path, output: Path, earlier: set[Path]) -> None:
    if not output.exists():
        folder.rename(output)
        return
    names = _files_in(folder)
    # The recipes go last, so that they never name a file that is not there yet.
    for name in sorted(names, key=lambda each: each.suffix in SUFFIXES):
        if name not in earlier or not (
            (folder / name).is_symlink() or filecmp.cmp(folder / name, output / name, False)
        ):
            (output / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).replace(output / name)
    for name in earlier - names:
        (output / name).unlink()
        with suppress(OSError):
            os.removedirs((output / name).parent)
