"""The packages that a record says were installed or removed."""

import posixpath
from collections.abc import Iterator
from functools import partial

from imagepatch.audit.served_files import ServedFiles
from imagepatch.errors import CheckError, UsageError, escaped
from imagepatch.formats import EditReport, Outcome, RecipeReport, Record, RecordedPackage, RecordedRecipe
from imagepatch.plan import as_installed, last_install, why_not_as_recorded
from imagepatch.python_env import Environment, Launch, bytecode_beside, metadata_in
from imagepatch.support import Change, Files, Overlay, Packed, content_at


def package_edits(
    record: Record, entry: RecordedRecipe, served: ServedFiles, report: RecipeReport
) -> Iterator[EditReport]:
    for package in entry.installs or ():
        edit, last = package.as_edit(), last_install(record, package.name)
        if last and (last.after, last.sha256) != (package.after, package.sha256):
            edit.outcome = Outcome.RETIRED
            what = f"installed {last.wheel}" if last.after else f"removed {last.name}"
            report.warnings.append(escaped(f"{entry.name} no longer holds in full: a later build {what}"))
        else:
            try:
                edit.message = why_not_as_recorded(record, package, served.environment(entry.python)) or ""
                edit.message = edit.message or next(served.mounted_over((), [package.name], entry.python), "")
            except UsageError as error:
                edit.message = error.message
            edit.outcome = Outcome.MISSING if edit.message else edit.outcome
        yield edit


def with_packages(record: Record, files: Files, below: Files, launch: Launch) -> Overlay:
    """The base with the packages of the record's last build, which made `files`, and without its edits."""
    start = Overlay(below)
    for entry in record.builds[-1].recipes:
        for package in (each for each in entry.installs or () if each.outcome is Outcome.APPLIED):
            start.changes |= _changes(record, package, files, Environment(start, launch, entry.python))
    return start


def _changes(
    record: Record, package: RecordedPackage, files: Files, environment: Environment
) -> dict[str, Change]:
    from imagepatch.python_env.packages import prefix_of, removing

    name, before = package.name, environment.files
    folders = (folder for path in package.removed for folder in (posixpath.dirname(path), path))
    known = {path for folder in folders for path in metadata_in(before, folder).get(name, ())}
    copies = [path for path in package.removed if path in known]
    changes = removing(environment, name, copies)
    if not package.after:
        return changes
    digests = as_installed(record, package, files)
    home = prefix_of(posixpath.dirname(package.path))
    if digests is None or (not all(path.startswith(f"{home}/") for path in digests)):
        raise CheckError(
            escaped(f"the files of {name} are not those that the record gives for {package.wheel}")
        )
    changes |= dict.fromkeys(bytecode_beside(environment, digests), Change(None))
    for path, digest in digests.items():
        entry = files.stat(path)
        content = Packed(entry.size if entry else 0, digest or "", partial(_chunks, files, path))
        changes[path] = (
            Change(b"", 0o755 if entry and entry.mode & 0o111 else 0o644, content) if digest else Change(None)
        )
    return changes | {f"{package.path}/RECORD": Change(content_at(files, f"{package.path}/RECORD"), 0o644)}


def _chunks(files: Files, path: str) -> list[bytes]:
    return [content_at(files, path) or b""]
