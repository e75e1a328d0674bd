"""A recipe that turns a clean tree's files into those of a tree that somebody changed."""

from collections.abc import Iterable
from dataclasses import replace

from imagepatch.author.compose import compose
from imagepatch.author.draft import Draft, Heading
from imagepatch.author.wanted_files import WantedFiles, wanted_file
from imagepatch.errors import CheckError
from imagepatch.python_env import Environment, Found, Missing
from imagepatch.support import MAX_FILE_BYTES, Entry, Kind, Progress, content_at


def draft_from_copies(
    heading: Heading,
    clean: Environment,
    changed: Environment,
    pairs: Iterable[tuple[str, str, str]],
    progress: Progress,
) -> Draft:
    """A pair is a file's path in the changed tree and in the clean one, followed by its import path."""
    wanted = WantedFiles()
    for path, clean_path, name in pairs:
        is_imported = _path_of(clean, name) == clean_path and (
            path == clean_path or _path_of(changed, name) == path
        )
        entries = [entry for entry in (changed.files.stat(path), clean.files.stat(clean_path)) if entry]
        if not is_imported and path != clean_path:
            wanted.notes.append(f"Left out, as it is not the copy that serves: {path}")
        elif any(entry.kind is not Kind.FILE or entry.size > MAX_FILE_BYTES for entry in entries):
            wanted.notes.append(f"Left out, as it is a link or has over {MAX_FILE_BYTES >> 20} MiB: {path}")
        else:
            after = content_at(changed.files, path)
            target = wanted_file(clean, name if is_imported else path, after, may_be_new=True)
            old = clean.files.stat(clean_path) or Entry(Kind.FILE)
            # Of a wheel's modes, installers keep only whether a file is executable.
            bits = 0o777 if clean.launch.has_programs else 0o100
            mode = entries[0].mode & 0o777 if (entries[0].mode ^ old.mode) & bits else None
            wanted.files.append(replace(target, is_exact=True, mode=mode))
    if not wanted.files:
        raise CheckError(
            "\n".join(["no recipe can make these changes", *wanted.notes]), "Use a Dockerfile step."
        )
    return compose(wanted, heading, clean.files, clean.launch, progress)


def _path_of(environment: Environment, name: str) -> str | None:
    place = environment.locate(name)
    return place.path if isinstance(place, Found) else place.new_path if isinstance(place, Missing) else None
