"""Other places where a file is, or may have gone."""

import posixpath
import re
from difflib import SequenceMatcher

from imagepatch.python_env.lookup import SITE_FOLDER_NAMES, find_named, is_file, is_folder, walk
from imagepatch.support import Files, real_path

MAX_CANDIDATES = 5
NEVER_IMPORTED = re.compile(r"/\.cache/|/pkgs/|/archive-v\d+/|/build/(lib|bdist)[^/]*/")


def other_copies(files: Files, file: str) -> dict[str, bool]:
    """Each real path that some import path could give for `file`, and whether it is in a site folder."""
    top, _, rest = file.partition("/")
    copies = {}
    for path in find_named(files, top):
        root = posixpath.dirname(path)
        copy = f"{path}/{rest}" if rest else path
        vendored = is_file(files, f"{root}/__init__.py")
        if is_file(files, copy) and not vendored and not NEVER_IMPORTED.search(copy):
            copies[real_path(files, copy)] = root.endswith(SITE_FOLDER_NAMES)
    return copies


def moved_to(files: Files, file: str, folders: list[str]) -> list[str]:
    """The files of a package that have the same name, or else nearly the same, closest first."""
    name = _name(file)
    paths = [
        path
        for folder in folders
        if is_folder(files, folder)
        for path in walk(files, real_path(files, folder))
        if posixpath.splitext(path)[1] == posixpath.splitext(file)[1]
    ]
    matcher = SequenceMatcher(b=name)

    def is_close(path: str) -> bool:
        matcher.set_seq1(_name(path))
        return matcher.quick_ratio() >= 0.8 and matcher.ratio() >= 0.8

    candidates = [path for path in paths if _name(path) == name] or list(filter(is_close, paths))
    parts = set(re.split("[/.]", file))
    candidates.sort(key=lambda path: (-len(parts & set(re.split("[/.]", path))), path))
    return candidates[:MAX_CANDIDATES]


def _name(path: str) -> str:
    """A module keeps its name when it becomes a package."""
    return posixpath.basename(posixpath.splitext(path)[0].removesuffix("/__init__"))
