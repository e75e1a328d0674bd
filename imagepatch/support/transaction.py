"""Changes to a folder on this machine that happen wholly or not at all.

Every file is replaced by a rename, so another hard link to it keeps the old bytes. A journal names what is
under way: after a kill, the next run finds it and puts everything back.
"""

import errno
import os
import posixpath
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from imagepatch.errors import SurroundingsError
from imagepatch.support.files import Change, Changes, Entry, Kind, outermost_deletions, parents, real_path
from imagepatch.support.folder_files import FolderFiles
from imagepatch.support.progress import Progress
from imagepatch.support.signals import signals_put_off
from imagepatch.support.staging import opened_folder, replacing, synced

JOURNAL = ".imagepatch-journal"
FINISHED_JOURNAL = f"{JOURNAL}.finished"
NEW_JOURNAL = f"{JOURNAL}.new"


class _Step(Struct):
    path: str
    existed: bool
    after: str | None
    """The hash of the new content; None for a deletion."""


class _Journal(Struct):
    token: Annotated[str, Meta(pattern=r"^[0-9a-f]{16}$")]
    steps: list[_Step]
    new_folders: list[str]
    """Outermost first."""


class Transaction:
    """The journal lies in `home`, a real folder of the tree. The caller holds a lock on it."""

    def __init__(self, files: FolderFiles, home: str, progress: Progress) -> None:
        self._files = files
        self._home = home
        self._progress = progress

    def recover(self) -> None:
        """Undo what a killed run had begun, or tidy up after one that had finished."""
        with _writing(self._files.on_host(self._home)):
            if self._files.stat(posixpath.join(self._home, NEW_JOURNAL)):
                self._in_home(NEW_JOURNAL).unlink()
            if journal := self._read_journal(FINISHED_JOURNAL):
                self._tidy(journal)
            if journal := self._read_journal(JOURNAL):
                self._progress.note("Undoing an earlier `apply` that was cut short")
                self._undo(journal)

    @contextmanager
    def applied(self, changes: Changes) -> Iterator[None]:
        """Make the changes, in their order. They are undone unless the block ends well."""
        if not changes:
            yield
            return
        journal = self._journal_of(changes)
        try:
            self._begin(journal)
            for folder in journal.new_folders:
                self._make_folder(folder)
            for step, new, old in self._staged_steps(journal):
                self._prepare(step, changes[step.path], new, old)
            for step, new, old in self._staged_steps(journal):
                target = self._files.on_host(step.path)
                with _writing(target):
                    target.replace(old) if step.after is None else new.replace(target)
            for parent in {new.parent for _, new, _ in self._staged_steps(journal)}:
                _sync_folder(parent)
            yield
            with _writing(self._in_home(JOURNAL)):
                self._in_home(JOURNAL).replace(self._in_home(FINISHED_JOURNAL))
        finally:
            with signals_put_off():
                if os.path.lexists(self._in_home(FINISHED_JOURNAL)):
                    self._tidy(journal)
                elif os.path.lexists(self._in_home(JOURNAL)):
                    self._undo(journal)

    def _in_home(self, name: str) -> Path:
        return self._files.on_host(self._home) / name

    def _journal_of(self, changes: Changes) -> _Journal:
        steps = []
        new_folders = set()
        deleted = set(outermost_deletions(changes))
        for path, change in changes.items():
            entry = self._files.stat(path)
            if change.content is None and (entry is None or path not in deleted):
                continue
            for part in (path, *parents(path)) if change.content is not None else ():
                found = self._files.stat(part)
                if found is None and part != path:
                    new_folders.add(part)
                elif found and (found.kind is Kind.FOLDER) == (part == path):
                    kind = "a folder" if part == path else "no folder"
                    raise SurroundingsError(
                        f"cannot write {self._files.on_host(path)}: {part} is {kind}", "Nothing was changed."
                    )
            steps.append(_Step(path, bool(entry), change.digest))
        return _Journal(os.urandom(8).hex(), steps, sorted(new_folders))

    def _read_journal(self, name: str) -> _Journal | None:
        path = posixpath.join(self._home, name)
        if not self._files.stat(path):
            return None
        try:
            return msgspec.json.decode(self._files.read(path), type=_Journal)
        except (msgspec.DecodeError, ValueError, FileNotFoundError) as error:
            raise SurroundingsError(
                f"the journal {self._in_home(name)} is malformed: {error}",
                "imagepatch did not write it like this. Reinstall the patched packages, then delete it.",
            ) from None

    def _staged_steps(self, journal: _Journal) -> Iterator[tuple[_Step, Path, Path]]:
        """Each step with the names, beside its file, for the new and the old content."""
        for number, step in enumerate(journal.steps):
            if self._is_inside(step.path):
                stem = f".imagepatch-{journal.token}-{number}"
                folder = self._files.on_host(step.path).parent
                yield step, folder / f"{stem}.new", folder / f"{stem}.old"

    def _is_inside(self, path: str) -> bool:
        """A journal comes from the tree, like any other file there: it may not lead through a symlink."""
        folder, name = posixpath.split(path)
        return name not in ("", ".", "..") and "\0" not in path and real_path(self._files, folder) == folder

    def _begin(self, journal: _Journal) -> None:
        with _writing(self._files.on_host(self._home)):
            with replacing(self._in_home(JOURNAL), self._in_home(NEW_JOURNAL)) as file:
                file.write(msgspec.json.encode(journal))
            _sync_folder(self._files.on_host(self._home))

    def _make_folder(self, path: str) -> None:
        folder = self._files.on_host(path)
        with _writing(folder):
            folder.mkdir()
            folder.chmod(0o755)
            self._inherit_owner(folder)

    def _prepare(self, step: _Step, change: Change, new: Path, old: Path) -> None:
        if change.content is None:
            return
        target = self._files.on_host(step.path)
        entry = self._files.stat(step.path)
        with _writing(target):
            if entry:
                _keep_old(target, old, scratch=new)
            new.touch(0o600, exist_ok=False)
            with synced(new) as file:
                file.writelines(change.chunks())
            if entry:
                self._keep_attributes(target, new, entry)
            else:
                self._inherit_owner(new)
            new.chmod(change.mode or (entry.mode if entry else 0o644))

    def _keep_attributes(self, target: Path, new: Path, entry: Entry) -> None:
        try:
            os.chown(new, entry.uid, entry.gid)
        except PermissionError:
            if not entry.mode & 0o004:
                raise
            self._progress.note(f"{target} becomes this user's: only root could keep its owner {entry.uid}")
        written = int(new.stat().st_mtime)
        shutil.copystat(target, new)
        # Bytecode that no one told us of is trusted when the source keeps its size and its second.
        os.utime(new, (written, written + (written == entry.mtime)))

    @staticmethod
    def _inherit_owner(path: Path) -> None:
        folder = path.parent.stat()
        with suppress(OSError):
            os.chown(path, folder.st_uid, folder.st_gid)

    def _undo(self, journal: _Journal) -> None:
        for step, new, old in reversed(list(self._staged_steps(journal))):
            # A file that something else has changed since the kill, such as pip, is left as it is.
            if self._hash_of(step.path) == step.after:
                if os.path.lexists(old):
                    old.replace(self._files.on_host(step.path))
                elif not step.existed and step.after:
                    self._files.on_host(step.path).unlink()
            _remove(new, old)
        for folder in filter(self._is_inside, reversed(journal.new_folders)):
            with suppress(OSError):
                self._files.on_host(folder).rmdir()
        self._in_home(JOURNAL).unlink()

    def _hash_of(self, path: str) -> str | None:
        entry = self._files.stat(path)
        return entry and (self._files.digest(path) or entry.kind)

    def _tidy(self, journal: _Journal) -> None:
        for _, new, old in self._staged_steps(journal):
            _remove(new, old)
        self._in_home(FINISHED_JOURNAL).unlink()


def _keep_old(target: Path, old: Path, scratch: Path) -> None:
    try:
        os.link(target, old)
    except OSError:
        shutil.copy2(target, scratch)
        with suppress(OSError):
            os.chown(scratch, target.stat().st_uid, target.stat().st_gid)
        scratch.replace(old)


def _remove(*paths: Path) -> None:
    # On a read-only mount, even unlinking a file that is not there is an error.
    for path in filter(os.path.lexists, paths):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def _sync_folder(folder: Path) -> None:
    with suppress(OSError), opened_folder(folder) as descriptor:  # Not every file system can.
        os.fsync(descriptor)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause, next_step = error.strerror, "Run it as a user who may write there."
        if error.errno == errno.EROFS:
            cause = "the file system is read-only"
            next_step = "Run `apply` in a build step, mount it writable, or use `imagepatch build`."
        elif error.errno == errno.EBUSY:
            cause, next_step = "a mount covers it", "Patch the file that is mounted there, or drop the mount."
        elif error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            next_step = "Free some space there, and run it again."
        elif error.errno == errno.EACCES:
            cause = "it is read-only for this user (permission denied)"
        raise SurroundingsError(
            f"cannot write {path}: {cause}", f"{next_step} Nothing was changed."
        ) from error
