"""Whether the files are as the record says that a recipe, and those after it, left them."""

from itertools import pairwise

from imagepatch.formats import Record, RecordedFile, RecordedRecipe
from imagepatch.python_env import Environment, Found, Missing
from imagepatch.recipe import Recipe
from imagepatch.support import sha256


def why_not_intact(
    record: Record, entry: RecordedRecipe, file: RecordedFile, environment: Environment
) -> str | None:
    """None when `file` still resolves to its recorded path, with the latest recorded content."""
    versions = record.versions(entry, file)
    if any(later.before != earlier.after for earlier, later in pairwise(versions)):
        return f"{file.path} was changed outside the record before a later build"
    place = environment.locate(file.file)
    if isinstance(place, Missing):
        return None if versions[-1].after is None else f"{file.path} is gone: {place.reason}"
    if not isinstance(place, Found):
        return f"it is unclear which {file.file} serves: {', '.join(place.copies)}"
    if place.path != file.path:
        return f"{place.path} shadows {file.path}"
    found = sha256(environment.files.read(place.path))
    if found == versions[-1].after:
        return None
    if found == file.before:
        return f"{file.path} is back as it was before the fix"
    return f"{file.path} has other content than the record gives"


def intact_entry(record: Record, recipe: Recipe, environment: Environment) -> RecordedRecipe | None:
    """The entry that applied this recipe, if it names all the recipe's files and each of them is intact."""
    entry = record.last_applied(recipe.hash)
    if not recipe.edits or entry is None:
        return None
    paths = {file.path for file in entry.files}
    for name in set(recipe.edited_files) - {file.file for file in entry.files}:
        place = environment.locate(name)
        if not isinstance(place, Found) or place.path not in paths:
            return None
    return None if any(why_not_intact(record, entry, file, environment) for file in entry.files) else entry
