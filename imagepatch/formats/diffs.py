"""A recipe's diff as records and reports hold it: git's format, one file after another."""

import re
from collections.abc import Iterable


def quoted_path(name: str) -> bytes:
    raw = name.encode(errors="surrogateescape")
    escaped = b"".join(b"\\%03o" % byte if byte < 32 or byte in b'"\\\x7f' else bytes([byte]) for byte in raw)
    return raw if escaped == raw else b'"%s"' % escaped


def without_modes(diff: str) -> str:
    """Only the changes of content, which is all that a record's hashes speak for."""
    diff = re.sub(r"(?m)^(?:old|new) mode \d+\n", "", diff)
    diff = re.sub(r"(?m)^(new|deleted) file mode \d+$", r"\1 file mode 100644", diff)
    return "".join(part for part in file_diffs(diff) if part.count("\n") != 1)


def file_diffs(diff: str) -> list[str]:
    return [part for part in re.split(r"(?m)^(?=diff --git )", diff) if part]


def diff_of(diff: str, paths: Iterable[str]) -> str:
    """The part that is about these files."""
    names = (b" ".join(quoted_path(f"{side}/{path.lstrip('/')}") for side in "ab") for path in paths)
    headers = tuple(f"diff --git {each.decode(errors='backslashreplace')}\n" for each in names)
    return "".join(part for part in file_diffs(diff) if part.startswith(headers))
