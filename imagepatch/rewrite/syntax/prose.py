"""Where a file's comments and strings lie, found without parsing it."""

import re
from functools import lru_cache
from pathlib import PurePosixPath

_LINE_STRING = rb""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'"""
_LONG_STRING = rb'''"""(?:[^"\\]++|\\.|"(?!""))*+"""''' + rb"""|'''(?:[^'\\]++|\\.|'(?!''))*+'''"""
PYTHON_STRING = _LONG_STRING + b"|" + _LINE_STRING
_HASH = rb"(?<!\S)#[^\n]*"
_SYNTAXES = {
    ".py .pyi": (rb"#[^\n]*|^[ \t]*+[rRuU]?(?:" + _LONG_STRING + rb")[ \t]*\r?$", PYTHON_STRING),
    ".c .cc .cpp .cu .cuh .h .hpp .inl .js .ts .proto": (rb"//[^\n]*|/\*.*?(?:\*/|\Z)", _LINE_STRING),
    ".jinja .jinja2 .j2": (rb"\{#.*?(?:#\}|\Z)", rb"(?!)"),
    ".html .xml .md": (rb"<!--.*?(?:-->|\Z)", rb"(?!)"),
    ".ini .cfg": (_HASH + rb"|^[ \t]*+;[^\n]*", rb"(?!)"),
}


@lru_cache(maxsize=2)
def prose_in(content: bytes, path: str) -> list[tuple[int, int, bool]]:
    """The start and end of each, and whether it is a comment. A docstring counts as one."""
    suffix = PurePosixPath(path).suffix
    syntaxes = (each for suffixes, each in _SYNTAXES.items() if suffix in suffixes.split())
    comment, string = next(syntaxes, (_HASH, _LINE_STRING))
    found = re.finditer(b"(" + comment + b")|" + string, content, re.DOTALL | re.MULTILINE)
    return [(match.end() - len(match[0].lstrip()), match.end(), bool(match[1])) for match in found]
