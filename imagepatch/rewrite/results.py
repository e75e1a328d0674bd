"""What an edit or a check of one file comes to. Cheap to import."""

from dataclasses import dataclass

from imagepatch.formats import Excerpt, Outcome

CHECK_THE_CODE = "Check that the new code can stand in that place, or take in more of the code around it."


@dataclass(frozen=True)
class Finding:
    """Why something does not hold, and what to do about it."""

    message: str
    hint: str = ""
    excerpts: tuple[Excerpt, ...] = ()
    key: str = ""
    """What a recipe's `allow` calls it. Empty where it cannot be allowed."""


class RefusalError(Exception):
    """The work cannot be done safely, and why."""

    def __init__(self, message: str, hint: str = "", excerpts: tuple[Excerpt, ...] = ()) -> None:
        super().__init__(message)
        self.finding = Finding(message, hint, excerpts)


@dataclass(frozen=True)
class EditResult:
    outcome: Outcome
    source: bytes
    """The file afterwards: the input itself unless the outcome is `applied`."""
    lines: tuple[int, ...] = ()
    """The first line of each place that was changed or found done, counted in the input."""
    finding: Finding | None = None
    not_run: tuple[str, ...] = ()
    """Each check that could not be made, with the reason."""
    done_lines: tuple[tuple[int, ...], ...] = ()
    """Where `present`: the new lines of a `text`, or of each hunk of a diff."""


@dataclass(frozen=True)
class Review:
    """The safety net's verdict on a file after a recipe's last edit."""

    findings: tuple[Finding, ...] = ()
    not_run: tuple[str, ...] = ()
