"""The edits that give a new base its merged files: the recipe's own where they do that, and else new ones."""

import glob
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from imagepatch.author.draft import Keys, keys_of
from imagepatch.author.infer.python_edits import NotStructuralError, derive_edits
from imagepatch.author.rebase.trees import Tree, Trial
from imagepatch.errors import CheckError
from imagepatch.plan import is_python
from imagepatch.recipe import EditSection, Origin, Patch, Step, make_step
from imagepatch.rewrite import StructuralEdit, diff_bytes, differences, same_tree, split_lines
from imagepatch.support import is_glob, sha256

# Finding structural edits is slow, and past a few they are harder to read than a diff.
MOST_STRUCTURAL_CHANGES = 6
Wanted = Mapping[str, bytes | None]
Edit = tuple[EditSection, Step]


def as_keys(section: object) -> Any:
    """A section as YAML has it."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: plain(each)
                for key, each in value.items()
                if not isinstance(each, dict) or key != "origin"
            }
        return [plain(each) for each in value] if isinstance(value, list | tuple) else value

    return plain(msgspec.to_builtins(section))


def is_open_ended(step: Step) -> bool:
    """It means every place that matches, and so also those that a new base adds."""
    keys = step.canonical
    return (
        keys.get("count") == "all"
        or "codemod" in keys
        or (bool(step.spread) and "count" not in vars(step.edit))
    )


def is_met(file: str, content: bytes | None, wanted: bytes | None) -> bool:
    if content is None or wanted is None or not is_python(file, content):
        return content == wanted
    return same_tree(content, wanted)


def kept_edits(
    edits: Sequence[Edit], on_old: Trial, on_new: Trial, wanted: Wanted, exact: Wanted
) -> list[Edit]:
    """Those that make just the wanted files. Edits that share a file stay or go together."""
    made = {name: each.after for name, each in on_new.files.items()}
    before = {name: each.before for name, each in on_new.files.items()}
    wrong = {
        name
        for name in {*wanted, *made}
        if not is_met(name, made.get(name), wanted.get(name, before.get(name)))
    }
    wrong |= {name for name in exact if made.get(name) != exact[name]}
    names = {each.path: name for trial in (on_old, on_new) for name, each in trial.files.items()}
    touched = [
        {names.get(report.file, report.file) for report in (*old, *new)}
        for old, new in zip(on_old.reports, on_new.reports, strict=True)
    ]
    kept = {at: edit for at, edit in enumerate(edits) if all(each.outcome.ok for each in on_new.reports[at])}
    while True:
        wrong = wrong.union(*(files for at, files in enumerate(touched) if at not in kept))
        going = [
            at for at in kept if touched[at] & wrong and not _can_narrow(kept[at][1], touched[at] - wrong)
        ]
        if not going:
            return [_without(edit, touched[at] & wrong) for at, edit in kept.items()]
        kept = {at: edit for at, edit in kept.items() if at not in going}


def _can_narrow(step: Step, remaining: set[str]) -> bool:
    return bool(remaining and step.spread) and is_open_ended(step) and all(map(is_glob, step.files))


def _without(edit: Edit, files: set[str]) -> Edit:
    section, step = edit
    if not files or not step.spread:
        return edit
    narrowed = msgspec.structs.replace(
        section, exclude=[*step.spread.exclude, *map(glob.escape, sorted(files))]
    )
    return narrowed, make_step(narrowed)


class EditWriter:
    def __init__(self, origin: Origin, name: str) -> None:
        self._origin, self._name = Origin(origin.path), name
        self.side_files: list[Path] = []

    def edits_for(self, tree: Tree, wanted: Wanted, structural: set[str]) -> tuple[list[Edit], Tree]:
        """With the tree that they make. A file gets a diff, unless it is to stay `structural`."""
        edits = list(self._edits(tree, wanted, structural))
        trial = tree.run(step for _, step in edits)
        if trial.failures or any(trial.after.release.read(file) != each for file, each in wanted.items()):
            why = "".join(f": {each.message}" for each in trial.failures[:1])
            hint = "Please report it, and meanwhile write that form yourself. Nothing was written."
            raise CheckError(f"no edits were found that give the merged files of {self._name}{why}", hint)
        return edits, trial.after

    def modes(self, tree: Tree, wanted: Mapping[str, int]) -> Iterator[Edit]:
        for file, mode in wanted.items():
            if tree.mode_of(file) not in (None, mode):
                yield self.edit({"file": file, "mode": f"{mode:04o}"})

    def _edits(self, tree: Tree, wanted: Wanted, structural: set[str]) -> Iterator[Edit]:
        diffs: dict[int, dict[str, bytes]] = {}
        for file, after in wanted.items():
            before = tree.release.read(file)
            if before == after:
                continue
            if b"\0" in (before or b"") + (after or b"") or not (before or after):
                yield self.edit(self._whole_file(file, before, after))
            elif (
                file in structural
                and before
                and after
                and (found := self._structural(tree, file, before, after))
            ):
                yield from found
            else:
                strip = int(not file.startswith("/"))
                diffs.setdefault(strip, {})[file] = diff_bytes(before, after, file, strip)
        for strip, parts in diffs.items():
            keys: Keys = {"patch": self._side_file(b"".join(parts.values()), ".diff")} | (
                {} if strip else {"strip": 0}
            )
            section, step = self.edit(keys)
            assert isinstance(step.edit, Patch)
            yield (
                self.edit(keys | {"only": list(map(glob.escape, parts))})
                if step.edit.asides
                else (section, step)
            )

    def edit(self, keys: Mapping[str, Any]) -> Edit:
        section = msgspec.structs.replace(msgspec.convert(keys, EditSection), origin=self._origin)
        return section, make_step(section)

    def _whole_file(self, file: str, before: bytes | None, after: bytes | None) -> Keys:
        if after is None:
            return {"file": file, "remove": True}
        overwrites = {} if before is None else {"overwrites": sha256(before)}
        return {
            "file": file,
            **overwrites,
            "copy": self._side_file(after, posixpath.splitext(file)[1] + ".copy"),
        }

    def _structural(self, tree: Tree, file: str, before: bytes, after: bytes) -> list[Edit]:
        if len(differences(split_lines(before), split_lines(after))) <= MOST_STRUCTURAL_CHANGES:
            with suppress(NotStructuralError):
                found = [self.edit(keys_of(file, each)) for each in derive_edits(before, after, file).edits]
                trial = tree.run(step for _, step in found)
                if not trial.failures and trial.changed == {file: after}:
                    return found
        return []

    def _side_file(self, content: bytes, suffix: str) -> str:
        name = f"{self._name}-{sha256(content)[-8:]}{suffix}"
        if not (path := self._origin.beside(name)).exists():
            path.write_bytes(content)
            self.side_files.append(path)
        return name


def is_structural(step: Step) -> bool:
    return isinstance(step.edit, StructuralEdit)
