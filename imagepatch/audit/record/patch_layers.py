"""Whether each layer that a build added holds what its record declares, and nothing else."""

import posixpath
from collections.abc import Iterator
from functools import cached_property

from imagepatch.audit.record.installs import with_packages
from imagepatch.audit.record.loading import load_record
from imagepatch.errors import CheckError, UsageError
from imagepatch.formats import (
    RECORD_PATH,
    Check,
    Record,
    UnusableRecordError,
    file_diffs,
    not_run,
    static_check,
    without_modes,
)
from imagepatch.image import ImageFiles
from imagepatch.plan import content_before
from imagepatch.python_env import Environment, Launch, bytecode_of, with_implied_changes
from imagepatch.support import (
    MAX_FILE_BYTES,
    Change,
    Entry,
    Kind,
    Overlay,
    digest_at,
    parents,
    read_if_file,
    real_path,
    sha256_or_none,
)

_BYTECODE = (".pyc", ".pyo")


def layer_checks(files: ImageFiles, record: Record) -> Iterator[Check]:
    """Walk down through every layer that wrote the record."""
    view = files
    while record.builds:
        index = view.layer_of(real_path(view, RECORD_PATH))
        name = f"layer {index + 1} holds only what the record declares"
        if index == 0:
            yield not_run(name, "the image was flattened, so the patch is no layer of its own")
            return
        below = files.first_layers(index)
        try:
            earlier = load_record(below)
        except UnusableRecordError as error:
            yield static_check(name, [f"below it, {error.message}\n{error.hint}".strip()])
            return
        added = record.builds[len(earlier.builds) :]
        if record.builds[: len(earlier.builds)] != earlier.builds:
            yield static_check(name, ["it rewrites what the record said of earlier builds"])
        elif len(added) == 1 and added[0].base:
            layer = _PatchLayer(files.first_layers(index + 1), below, record)
            yield static_check(name, layer.problems())
        elif any(build.base for build in added):
            yield static_check(name, [f"it adds {len(added)} builds to the record, and a build adds one"])
        elif added:
            yield not_run(name, "`imagepatch apply` ran in a step that may do other things")
        view, record = below, earlier


class _PatchLayer:
    def __init__(self, files: ImageFiles, below: ImageFiles, record: Record) -> None:
        self._files = files
        self._below = below
        self._record = record
        self._build = build = record.builds[-1]
        self._own = files.layer_entries(len(files.image.layers) - 1)
        self._names = [file.file for recipe in build.recipes for file in recipe.files]
        self._paths = {file.path for recipe in build.recipes for file in recipe.files}
        self._modes = {x.path: int(x.mode, 8) for recipe in build.recipes for x in recipe.files if x.mode}
        # A diff can change a mode without the record naming it.
        patches = (recipe for recipe in build.recipes if any("patch" in edit for edit in recipe.edits))
        self._patched = {file.path for recipe in patches for file in recipe.files}

    def problems(self) -> list[str]:
        try:
            return list(self._false_claims()) or [*self._undeclared_entries(), *self._undeclared_deletions()]
        except (CheckError, UsageError) as error:
            return [error.message]

    @cached_property
    def _start(self) -> Overlay:
        """What the edits began with."""
        return with_packages(
            self._record, self._files, self._below, Launch.from_config(self._files.image.config)
        )

    @cached_property
    def _environments(self) -> list[Environment]:
        launch = Launch.from_config(self._files.image.config)
        pythons = dict.fromkeys(recipe.python for recipe in self._build.recipes if recipe.files)
        return [Environment(self._start, launch, python) for python in pythons]

    def _false_claims(self) -> Iterator[str]:
        """Undo each recipe by its recorded diff: that must lead from the layer's bytes to the base's."""
        installed, unknown = self._start.changes, set()
        contents = {path: self._files.read_if_small(path) for path in self._paths}
        for recipe in reversed(self._build.recipes):
            for file in recipe.files:
                if file.path not in unknown and sha256_or_none(contents[file.path]) != file.after:
                    yield f"{file.path} does not have the content that the record gives for {recipe.name}"
                    return
            changed = [file for file in recipe.files if file.before != file.after]
            diffs = file_diffs(without_modes(recipe.diff))
            if len(diffs) != len(changed):
                yield f"the recorded diff of {recipe.name} is not of the files that it changed"
                return
            for file, diff in zip(changed, diffs, strict=True):
                old = self._below.stat(file.path) if file.after is None else None
                if old and old.size > MAX_FILE_BYTES and digest_at(self._below, file.path) == file.before:
                    continue  # Too large to read, so its hash must do.
                try:
                    contents[file.path] = content_before(file, diff, contents[file.path], self._below)
                except ValueError:
                    if file.path in installed and "\n@@ " not in diff:
                        unknown.add(file.path)  # Binary, and in no layer as installed. The hashes bind it.
                        continue
                    yield f"the recorded diff of {recipe.name} is not the change made to {file.path}"
                    return
        for path, content in sorted(contents.items()):
            if path in installed:
                if path not in unknown and sha256_or_none(content) != installed[path].digest:
                    yield f"{path} as installed is not what the record says was patched"
                continue
            if self._below.stat(path) is None and self._files.stat(path) is None:
                continue  # An exported Dockerfile deletes files in a step of its own.
            # The cache is keyed by content, so when the claim is true no base layer is fetched to show it.
            self._files.cache.put_blob(content or b"")
            if self._below.read_if_small(path) != content:
                yield f"{path} in the base is not what the record says was patched"

    @cached_property
    def _implied(self) -> dict[str, Change]:
        """The declared changes, with their bytecode deletions and RECORD rows."""
        touched = (p for p in self._paths if p in self._own.entries or self._files.stat(p) is None)
        changes = {path: Change(self._files.read_if_small(path)) for path in touched}
        implied = dict(changes)
        for environment in self._environments:
            implied |= dict.fromkeys(bytecode_of(environment, self._paths, self._names), Change(None))
            implied |= with_implied_changes(environment, changes, self._names)
        return implied

    def _undeclared_entries(self) -> Iterator[str]:
        record_path = real_path(self._files, RECORD_PATH)
        members = (*self._implied, *self._start.changes, *self._own.whiteouts, record_path)
        folders = {"/", *(folder for path in members for folder in parents(path))}
        for path, entry in sorted(self._own.entries.items()):
            implied = self._implied.get(path, Change(None)).content
            if entry.kind is Kind.FOLDER:
                is_declared = path in folders
            elif entry.kind is Kind.FILE and (path in self._paths or path == record_path):
                is_declared = True
            elif path in self._start.changes and implied is None:
                is_declared = digest_at(self._files, path) == self._start.changes[path].digest
            else:
                is_declared = implied is not None and _same_rows(read_if_file(self._files, path), implied)
            if not is_declared or entry.kind not in (Kind.FILE, Kind.FOLDER):
                yield f"it {'changes' if self._below.stat(path) else 'adds'} {path}, which is not declared"
            elif not self._keeps_attributes(path, entry):
                yield f"it gives {path} an owner, mode or attribute that is not declared"

    def _keeps_attributes(self, path: str, entry: Entry) -> bool:
        old = self._start.stat(path)
        free_bits = 0o111 if path in self._patched else 0
        if old is None or old.kind is not entry.kind:
            if old and self._implied.get(path) is None:
                return False
            old = Entry(entry.kind, 0o755 if entry.kind is Kind.FOLDER else 0o644)
            free_bits = 0o777 if free_bits else 0  # A renamed file brings its mode along.
        mode = self._modes.get(path, old.mode)
        return (
            (entry.uid, entry.gid) == (old.uid, old.gid)
            and not (entry.mode ^ mode) & ~free_bits
            and set(entry.xattrs) <= set(old.xattrs)
        )

    def _undeclared_deletions(self) -> Iterator[str]:
        # Where bytecode lies depends on variables that a later step may have changed.
        stems = tuple(posixpath.basename(path).removesuffix("py") for path in self._paths)
        for path in sorted(self._own.whiteouts):
            is_bytecode = path.endswith(_BYTECODE) and posixpath.basename(path).startswith(stems)
            is_cache = is_bytecode and ".cpython-" in posixpath.basename(path)
            if Change(None) not in (self._implied.get(path), self._start.changes.get(path)) and not is_cache:
                yield f"it deletes {path}, which is not declared"
        for folder in sorted(self._own.opaque_folders):
            if self._below.list(folder):
                yield f"it empties {folder}, which is not declared"


def _same_rows(found: bytes | None, implied: bytes) -> bool:
    """Of two RECORD files. Rows for bytecode may have gone with it."""
    rows, expected = (found or b"").splitlines(), implied.splitlines()
    gone = {row for row in set(expected) - set(rows) if row.partition(b",")[0].endswith(b".pyc")}
    return rows == [row for row in expected if row not in gone]
