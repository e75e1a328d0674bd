"""Reading the folder that a `copy` names."""

import os
from pathlib import Path
from typing import NoReturn

from imagepatch.errors import UsageError
from imagepatch.recipe.local_files import read_bytes
from imagepatch.support import MAX_FILE_BYTES, is_excluded

MAX_FOLDER_FILES = 2_000
_LITTER = {"__pycache__", ".git", ".DS_Store"}
_TOO_MUCH = "Make it a wheel and `install` that, or add it with a Dockerfile step."


def read_folder(folder: Path, exclude: tuple[str, ...]) -> dict[str, tuple[bytes, bool]]:
    """By relative path, each file's bytes and whether it is executable: as much as git keeps of it."""
    found, size = {}, 0
    for parent, folders, names in os.walk(folder, onerror=_unreadable):
        folders[:] = sorted(set(folders) - _LITTER)
        for path in (Path(parent, name) for name in sorted({*names, *folders} - _LITTER)):
            relative = path.relative_to(folder).as_posix()
            if is_excluded(relative, exclude) or (path.is_dir() and not path.is_symlink()):
                continue
            if path.is_symlink() or not path.is_file():
                raise UsageError(f"{path} is no regular file", "Put the file itself there, or `exclude` it.")
            content = read_bytes(path, MAX_FILE_BYTES, _TOO_MUCH)
            found[relative] = content, bool(path.stat().st_mode & 0o100)
            size += len(content)
            if len(found) > MAX_FOLDER_FILES or size > MAX_FILE_BYTES:
                limits = f"{MAX_FOLDER_FILES:,} files and {MAX_FILE_BYTES >> 20} MiB"
                raise UsageError(f"{folder} is too large: it may have at most {limits}", _TOO_MUCH)
    if not found:
        raise UsageError(f"{folder} has no file to copy", "Check the path, and `exclude`.")
    return dict(sorted(found.items()))


def _unreadable(error: OSError) -> NoReturn:
    raise UsageError(f"cannot read {error.filename}: {error.strerror}", "Check its permissions.")
