"""Runs edits, written as in a recipe, on one file's content."""

from imagepatch.formats.outcomes import Outcome
from imagepatch.rewrite.check.safety_net import review
from imagepatch.rewrite.editing import apply_edit, validate
from imagepatch.rewrite.edits import AddImport, Delete, Insert, Replace, ReplaceText, Where, among
from imagepatch.rewrite.results import EditResult


def edit_of(keys):
    if "import" in keys:
        return AddImport(keys["import"])
    if "text" in keys:
        return ReplaceText(keys["text"], keys["with"], keys.get("count", 1))
    narrowing = Where(keys.get("in"), keys.get("inside")), keys.get("count", 1)
    if "replace" in keys:
        return Replace(keys["replace"], keys["with"], *narrowing)
    if "delete" in keys:
        return Delete(keys["delete"], *narrowing)
    position = keys.get("at") or ("before" if "before" in keys else "after")
    return Insert(keys["insert"], position, keys.get(position), *narrowing)


def run(edits, before):
    """The result of the edits as one recipe: the first failure, else `applied` if any edit was."""
    content = before
    edits = [edit_of(keys) for keys in edits]
    for edit in edits:
        validate(edit)
        result = apply_edit(among(edit, edits), content, "m.py")
        if not result.outcome.ok:
            assert result.source == content
            return result
        content = result.source
    if content == before:
        return result
    verdict = review(before, content, "m.py", edits)
    if verdict.findings:
        return EditResult(Outcome.REJECTED, before, finding=verdict.findings[0])
    return EditResult(Outcome.APPLIED, content, result.lines, not_run=verdict.not_run)
