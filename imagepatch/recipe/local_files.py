"""Reading a file that the user names, up to a limit."""

import json
from pathlib import Path

from imagepatch.errors import UsageError


def read_bytes(path: Path, limit: int, hint_if_large: str, hint: str = "Check the path.") -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', error)}", hint) from None
    if len(content) > limit:
        raise UsageError(f"{path} is too large: it may have at most {limit >> 20} MiB", hint_if_large)
    return content


def read_text(path: Path, limit: int, hint_if_large: str) -> str:
    return decoded(read_bytes(path, limit, hint_if_large), path)


def decoded(content: bytes, path: Path) -> str:
    """As editors and shells save it: UTF-8, UTF-16 or UTF-32, with a byte order mark or without."""
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        message = f"{path}:{line}: byte 0x{error.object[error.start]:02x} is not valid {error.encoding}"
        raise UsageError(message, "Save the file as UTF-8.") from None
