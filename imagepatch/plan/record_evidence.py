"""Whether the record shows that a recipe is still in force."""

from imagepatch.formats import Lineage, Outcome, Record, RecordedFile, RecordedRecipe
from imagepatch.python_env import Environment, Found, Missing
from imagepatch.support import Files, sha256


def last_applied(record: Record, recipe_hash: str) -> RecordedRecipe | None:
    entries = [
        each for each in record.recipes() if each.hash == recipe_hash and each.outcome is Outcome.APPLIED
    ]
    return entries[-1] if entries else None


def why_not_intact(
    record: Record, entry: RecordedRecipe, file: RecordedFile, files: Files, environment: Environment
) -> str | None:
    """None when `file` still resolves to its recorded path, with the latest recorded content."""
    content, lineage = record.latest(entry, file)
    if lineage is Lineage.UNDONE:
        return f"a later recipe put {file.path} back as it was"
    if lineage is Lineage.BROKEN:
        return f"{file.path} was changed outside the record before a later build"
    place = environment.locate(file.file)
    if isinstance(place, Missing):
        return None if content is None else f"{file.path} is gone: {place.reason}"
    if not isinstance(place, Found):
        return f"it is unclear which {file.file} serves: {', '.join(place.copies)}"
    if place.path != file.path:
        return f"{place.path} shadows {file.path}"
    found = sha256(files.read(place.path))
    if found == content:
        return None
    if found == file.before:
        return f"{file.path} is back as it was before the fix"
    return f"{file.path} has other content than the record gives"


def vouches(
    record: Record, entry: RecordedRecipe, named: list[str], files: Files, environment: Environment
) -> bool:
    """`named` are the files of the caller's recipe: an entry that leaves one out vouches for nothing."""
    paths = {file.path for file in entry.files}
    for name in set(named) - {file.file for file in entry.files}:
        place = environment.locate(name)
        if not isinstance(place, Found) or place.path not in paths:
            return False
    return not any(why_not_intact(record, entry, file, files, environment) for file in entry.files)
