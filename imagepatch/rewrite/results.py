"""What an edit or a check of one file comes to. Cheap to import."""

from dataclasses import dataclass
from enum import StrEnum


class Outcome(StrEnum):
    APPLIED = "applied"
    PRESENT = "present"
    DRIFTED = "drifted"
    MISMATCH = "mismatch"
    AMBIGUOUS = "ambiguous"
    REJECTED = "rejected"
    # Of whole recipes only.
    RETIRED = "retired"
    SKIPPED = "skipped"
    INAPPLICABLE = "inapplicable"
    # Of audited recipes only.
    MISSING = "missing"
    CLAIMED = "claimed"

    @property
    def ok(self) -> bool:
        return self in (Outcome.APPLIED, Outcome.PRESENT, Outcome.RETIRED, Outcome.SKIPPED)


@dataclass(frozen=True)
class Excerpt:
    """Source lines to show, from `line` on, under a short label such as "nearest" or "found"."""

    label: str
    line: int
    text: str


@dataclass(frozen=True)
class Finding:
    """Why something does not hold, and what to do about it."""

    message: str
    hint: str = ""
    excerpts: tuple[Excerpt, ...] = ()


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


@dataclass(frozen=True)
class Review:
    """The safety net's verdict on a file after a recipe's last edit."""

    findings: tuple[Finding, ...] = ()
    not_run: tuple[str, ...] = ()
