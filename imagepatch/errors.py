"""Every expected failure, with its exit code, its cause and the next step."""

from collections.abc import Iterable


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
    """The call or a recipe is wrong."""

    exit_code = 2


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
