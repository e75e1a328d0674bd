"""From wished-for files to a recipe that is confirmed to make them."""

import posixpath
import tempfile
from pathlib import Path

from imagepatch.author.derive import NotStructuralError, derive_edits
from imagepatch.author.draft import Draft, Heading, Keys, keys_of
from imagepatch.author.example import python_example, text_example
from imagepatch.author.literal import derive_text_edits
from imagepatch.author.wishes import FileWish, Wishes
from imagepatch.errors import CheckError, UsageError
from imagepatch.formats import Record
from imagepatch.plan import check_recipes, is_python, plan_recipes
from imagepatch.python_env import Launch
from imagepatch.recipe import MAX_RECIPE_BYTES, load_recipes
from imagepatch.rewrite import RefusalError, diff_bytes, read, same_tree
from imagepatch.support import SILENT, Files, Progress, read_if_file, sha256

MOST_INLINE_BYTES = MAX_RECIPE_BYTES // 8
MOST_LINES_OF_A_FURTHER_EXAMPLE = 60
_NOTHING_WRITTEN = "No recipe was written."


def compose(
    wishes: Wishes, heading: Heading, files: Files, launch: Launch, progress: Progress = SILENT
) -> Draft:
    changing = [wish for wish in wishes.files if wish.needs_diff or not _is_met(wish, wish.before)]
    if not changing:
        raise _nothing_to_do(wishes)
    draft = Draft(heading, changing[0].file, notes=list(wishes.notes))
    for wish in wishes.files:
        if wish not in changing:
            reason = (
                "the image has its change" if wish.before == wish.after else "only comments or layout change"
            )
            draft.notes.append(f"Left out, as {reason}: {wish.file}")
    if wishes.only_by_diff:
        name = draft.side_file(wishes.diff, ".diff")
        draft.edits.append({"patch": name, "strip": wishes.strip, "only": wishes.only_by_diff})
        draft.notes.append(f"Fell back to a diff, {name}, to delete or move files or change their mode.")
    for wish in changing:
        draft.require(wish.distribution)
        if not wish.needs_diff:
            with progress.task(f"Finding edits for {wish.file}"):
                _add_edits(draft, wish)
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


def _is_met(wish: FileWish, content: bytes | None) -> bool:
    if content is None or wish.after is None or not is_python(wish.path, content):
        return content == wish.after
    return same_tree(content, wish.after)


def _nothing_to_do(wishes: Wishes) -> CheckError:
    names = ", ".join(wish.file for wish in wishes.files[:5])
    if all(wish.before == wish.after for wish in wishes.files):
        hint = "Check that the change was saved, and that this is the image that lacks it."
        return CheckError(f"nothing to change: {names} is like that in the image already", hint)
    return CheckError(
        f"nothing to change: only comments or layout differ in {names}", "They do not alter what runs."
    )


def _add_edits(draft: Draft, wish: FileWish) -> None:
    before, after = wish.before, wish.after
    assert after is not None
    if before is not None and is_python(wish.path, before):
        _check_syntax(wish.file, before, after)
        try:
            derivation = derive_edits(before, after, wish.path)
        except NotStructuralError as reason:
            strip = 0 if wish.file.startswith("/") else 1
            name = draft.side_file(diff_bytes(before, after, wish.file, strip), ".diff")
            draft.edits.append({"patch": name} if strip else {"patch": name, "strip": strip})
            draft.notes.append(f"Fell back to a diff, {name}, for {wish.file}: {reason}.")
        else:
            draft.edits += (keys_of(wish.file, edit) for edit in derivation.edits)
            _add_example(draft, wish.file, python_example(before, derivation, wish.path))
    elif before is not None and (edits := derive_text_edits(before, after)):
        draft.edits += (keys_of(wish.file, edit) for edit in edits)
        _add_example(draft, wish.file, text_example(before, edits, wish.path))
    else:
        overwrites = {} if before is None else {"overwrites": sha256(before)}
        draft.edits.append({"file": wish.file, **overwrites, **_whole_content(draft, wish.file, after)})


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
    if example and (not draft.examples or example[1].count("\n") <= MOST_LINES_OF_A_FURTHER_EXAMPLE):
        draft.examples.append({"file": file, "before": example[0], "after": example[1]})


def _confirm(draft: Draft, wishes: list[FileWish], files: Files, launch: Launch) -> None:
    """The very text that will be printed goes through the loader, the planner and its own examples."""
    with tempfile.TemporaryDirectory(prefix="imagepatch-new-") as folder:
        for name, content in draft.side_files.items():
            Path(folder, name).write_bytes(content)
        path = Path(folder, "new.yaml")
        path.write_bytes(draft.text().encode())
        try:
            plan = plan_recipes(load_recipes([str(path)]), files, launch, record=Record(builds=[]))
            if not plan.ok:
                raise plan.error(_NOTHING_WRITTEN)
            check_recipes([str(path)], [])
        except (CheckError, UsageError) as error:
            raise type(error)(error.message.replace(f"{folder}/", ""), error.hint) from None
    for wish in wishes:
        if not _is_met(wish, read_if_file(plan.workspace.files, wish.path)):
            hint = f"Please report it, and meanwhile use a `patch` edit. {_NOTHING_WRITTEN}"
            raise CheckError(f"the edits that were found do not reproduce {wish.file}", hint)
