"""Every expected failure, with its exit code, its cause and the next step."""

import re
from collections.abc import Iterable

# Controls, C1 escapes, line separators, direction overrides, and surrogates from undecodable names.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """One line, with anything that a terminal would obey spelled out."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class ImagepatchError(Exception):
    """`message` gives the cause and `hint` the next step. Both are plain text, never markup."""

    exit_code = 3

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class CheckError(ImagepatchError):
    """A check said no."""

    exit_code = 1


class UsageError(ImagepatchError):
    """The call or a recipe is wrong. It takes one line, so a line break is of the text that it quotes."""

    exit_code = 2

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(escaped(message), escaped(hint))


class SurroundingsError(ImagepatchError):
    """A registry, the engine, a GPU or the disk failed, or an image is corrupt."""

    exit_code = 3


class Interrupted(KeyboardInterrupt):
    """Raised in the main thread on SIGINT or SIGTERM, so that `finally` blocks clean up after both."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.exit_code = 128 + signal_number
        self.message = f"stopped by signal {signal_number}"
        self.hint = ""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence with a trailing space that names the closest known word, or nothing."""
    import difflib

    close = difflib.get_close_matches(word, list(known), n=1)
    return f"Did you mean `{close[0]}`? " if close else ""
