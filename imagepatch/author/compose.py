"""From wanted files to a recipe that is confirmed to make them."""

import glob
import posixpath
import tempfile
from collections.abc import Sequence
from pathlib import Path

from imagepatch.author.draft import Draft, Heading, Keys, keys_of
from imagepatch.author.infer.example import most_example_lines, python_example, text_example
from imagepatch.author.infer.python_edits import NotStructuralError, derive_edits
from imagepatch.author.infer.rehearsal import rehearse
from imagepatch.author.infer.text_edits import derive_text_edits
from imagepatch.author.wanted_files import WantedFile, WantedFiles
from imagepatch.errors import CheckError, UsageError
from imagepatch.formats import Record
from imagepatch.plan import check_recipes, is_python, plan_recipes
from imagepatch.python_env import Launch
from imagepatch.recipe import MAX_RECIPE_BYTES, load_recipes
from imagepatch.rewrite import RefusalError, StructuralEdit, apply_edit, diff_bytes, read, review, same_tree
from imagepatch.support import SILENT, Files, Progress, read_if_file, sha256

MOST_INLINE_BYTES = MAX_RECIPE_BYTES // 8
_UNREVIEWED = "The image that this recipe was taken from has it. Not reviewed."
_NOTHING_WRITTEN = "No recipe was written."


def compose(
    wanted: WantedFiles, heading: Heading, files: Files, launch: Launch, progress: Progress = SILENT
) -> Draft:
    edited = ((x.before, x.after, x.path) for x in wanted.files if not x.needs_diff)
    rehearse(
        [(old, new, path) for old, new, path in edited if old and new and is_python(path, old)], progress
    )
    changing = [
        each for each in wanted.files if each.needs_diff or each.mode or not _is_met(each, each.before)
    ]
    if not changing:
        raise _nothing_to_do(wanted)
    draft = Draft(heading, changing[0].file, notes=list(wanted.notes))
    for target in wanted.files:
        if target not in changing:
            reason = (
                "the image has its change"
                if target.before == target.after
                else "only comments or layout change"
            )
            draft.notes.append(f"Left out, as {reason}: {target.file}")
    if wanted.only_by_diff:
        name = draft.side_file(wanted.diff, ".diff")
        draft.edits.append({"patch": name, "strip": wanted.strip, "only": wanted.only_by_diff})
        draft.notes.append(f"Fell back to a diff, {name}, to delete or move files or change their mode.")
    for target in changing:
        draft.require(target.distribution)
        if target.after is None and not target.needs_diff:
            draft.edits.append({"file": glob.escape(target.file), "remove": True})
        elif not target.needs_diff and target.before != target.after:
            with progress.task(f"Finding edits for {target.file}"):
                _add_edits(draft, target)
        if target.mode:
            draft.edits.append({"file": glob.escape(target.file), "mode": f"{target.mode:04o}"})
    if len(changing) == 1:
        for example in draft.examples:
            del example["file"]
    if len(draft.text().encode()) > MAX_RECIPE_BYTES:
        raise UsageError(
            "the change is too large for one recipe", "Use the diff itself, with a `patch` edit."
        )
    with progress.task("Confirming the recipe"):
        _confirm(draft, changing, files, launch)
    return draft


def _is_met(target: WantedFile, content: bytes | None) -> bool:
    if target.is_exact or content is None or target.after is None or not is_python(target.path, content):
        return content == target.after
    return same_tree(content, target.after)


def _nothing_to_do(wanted: WantedFiles) -> CheckError:
    names = ", ".join(target.file for target in wanted.files[:5])
    if all(target.before == target.after for target in wanted.files):
        hint = "Check that the change was saved, and that this is the image that lacks it."
        return CheckError(f"nothing to change: {names} is like that in the image already", hint)
    return CheckError(
        f"nothing to change: only comments or layout differ in {names}", "They do not alter what runs."
    )


def _add_edits(draft: Draft, target: WantedFile) -> None:
    before, after = target.before, target.after
    assert after is not None
    most_lines = most_example_lines(is_first=not draft.examples)
    made_by: Sequence[StructuralEdit] = ()
    if before is not None and is_python(target.path, before):
        try:
            derivation = derive_edits(before, after, target.path)
            if target.is_exact and _result(derivation.edits, before, target.path) != after:
                raise NotStructuralError("edits would not give its comments and layout")
        except NotStructuralError as reason:
            _check_syntax(target.file, before, after)
            strip = 0 if target.file.startswith("/") else 1
            name = draft.side_file(diff_bytes(before, after, target.file, strip), ".diff")
            draft.edits.append({"patch": name} if strip else {"patch": name, "strip": strip})
            draft.notes.append(f"Fell back to a diff, {name}, for {target.file}: {reason}.")
        else:
            made_by = derivation.edits
            draft.edits += (keys_of(target.file, edit) for edit in derivation.edits)
            _add_example(draft, target.file, python_example(before, after, target.path, most_lines))
    elif before is not None and (edits := derive_text_edits(before, after)):
        draft.edits += (keys_of(target.file, edit) for edit in edits)
        _add_example(draft, target.file, text_example(before, edits, target.path))
    else:
        overwrites = {} if before is None else {"overwrites": sha256(before)}
        draft.edits.append({"file": target.file, **overwrites, **_whole_content(draft, target.file, after)})
    if target.is_exact and is_python(target.path, after):
        for finding in (each for each in review(before, after, target.path, made_by).findings if each.key):
            draft.allow.append({"finding": finding.key, "file": target.file, "reason": _UNREVIEWED})
            draft.notes.append(f"Review this, which `allow` lets through: {target.file}: {finding.message}")


def _result(edits: Sequence[StructuralEdit], content: bytes, path: str) -> bytes:
    for edit in edits:
        content = apply_edit(edit, content, path).source
    return content


def _check_syntax(file: str, before: bytes, after: bytes) -> None:
    """A slip in the edited file is the user's to mend. A file that never parsed is left to a diff."""
    for content in (before, after):
        try:
            read(content)
        except RefusalError:
            return
        except SyntaxError as error:
            if content is before:
                return
            message = f"the changed {file} is not valid Python: {error.msg} (line {error.lineno})"
            raise UsageError(message, f"Mend it and run this again. {_NOTHING_WRITTEN}") from None


def _whole_content(draft: Draft, file: str, content: bytes) -> Keys:
    text = content.decode(errors="replace")
    if text.encode() == content and "\0" not in text and len(content) <= MOST_INLINE_BYTES:
        return {"write": text}
    return {"copy": draft.side_file(content, posixpath.splitext(file)[1])}


def _add_example(draft: Draft, file: str, example: tuple[str, str] | None) -> None:
    if example and (not draft.examples or example[1].count("\n") <= most_example_lines(is_first=False)):
        draft.examples.append({"file": file, "before": example[0], "after": example[1]})


def _confirm(draft: Draft, wanted: list[WantedFile], files: Files, launch: Launch) -> None:
    """The very text that will be printed goes through the loader, the planner and its own examples."""
    with tempfile.TemporaryDirectory(prefix="imagepatch-new-") as folder:
        for name, content in draft.side_files.items():
            Path(folder, name).write_bytes(content)
        path = Path(folder, "new.yaml")
        path.write_bytes(draft.text().encode())
        try:
            plan = plan_recipes(load_recipes([str(path)]), files, launch, record=Record(builds=[]))
            if not plan.ok:
                way_on = "For an `allow`, write a recipe with the diff as a `patch` edit."
                raise plan.error(f"{_NOTHING_WRITTEN} {way_on}")
            check_recipes([str(path)], [])
        except (CheckError, UsageError) as error:
            raise type(error)(error.message.replace(f"{folder}/", ""), error.hint) from None
    for target in wanted:
        if not _is_met(target, read_if_file(plan.workspace.files, target.path)):
            hint = f"Please report it, and meanwhile use a `patch` edit. {_NOTHING_WRITTEN}"
            raise CheckError(f"the edits that were found do not reproduce {target.file}", hint)
