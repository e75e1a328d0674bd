"""What must change along with a file: its bytecode goes, and its RECORD row follows it."""

import posixpath
from collections.abc import Iterable, Sequence

from imagepatch.python_env.bytecode import bytecode_of
from imagepatch.python_env.environment import Environment
from imagepatch.python_env.lookup import SITE_FOLDER_NAMES, names_in
from imagepatch.python_env.metadata.wheel_record import WheelRecord
from imagepatch.support import Change, Changes, parents


def with_implied_changes(
    environment: Environment, changes: Changes, names: Sequence[str] = (), removed: Sequence[str] = ()
) -> dict[str, Change]:
    """`environment` is of the tree before the changes. `names` are the files as recipes name them.

    The bytecode of the paths in `removed` will never come back, so its rows go too.
    """
    files = environment.files
    result = dict.fromkeys(sorted(bytecode_of(environment, changes, names)), Change(None))
    result |= changes
    records = _records(environment, changes)
    before = [record.content for record in records]
    for path, change in sorted(result.items()):
        if change.content is not None and not files.stat(path):
            _add_row(records, path, change.content)
        else:
            for record in records:
                record.update(path, change.content)
    for record in records if removed else ():
        record.forget_bytecode({path for path in removed if changes.get(path) == Change(None)})
    for record, content in zip(records, before, strict=True):
        if record.path and record.content != content:
            result[record.path] = Change(record.content)
    return result


def dist_infos_near(environment: Environment, paths: Iterable[str]) -> list[str]:
    """Those beside the files. A script, which lies outside every site folder, may be in any of them."""
    files = environment.files
    folders: set[str] = set()
    for path in paths:
        site = next((folder for folder in parents(path) if folder.endswith(SITE_FOLDER_NAMES)), None)
        folders.update([site] if site else environment.import_folders)
    return [
        posixpath.join(folder, name)
        for folder in sorted(folders)
        for name in names_in(files, folder)
        if name.endswith(".dist-info")
    ]


def _records(environment: Environment, changes: Changes) -> list[WheelRecord]:
    records = [WheelRecord(environment.files, each) for each in dist_infos_near(environment, changes)]
    for record in records:
        if record.path and record.path in changes:
            record.content = changes[record.path].content or b""
    return [record for record in records if record.content]


def _add_row(records: list[WheelRecord], path: str, content: bytes) -> None:
    """A new file joins the one distribution that owns its nearest folder, so that uninstalling removes it."""
    if listing := [record for record in records if record.lists(path)]:
        for record in listing:
            record.update(path, content)
        return
    for folder in parents(path):
        owners = [one for one in records if folder.startswith(f"{one.folder}/") and one.lists_under(folder)]
        if len(owners) == 1:
            owners[0].add(path, content)
        if owners:
            return
