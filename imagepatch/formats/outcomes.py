"""What an edit or a recipe comes to, in records, reports and audits alike."""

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

    @property
    def fails_audit(self) -> bool:
        return not self.ok and self not in (Outcome.CLAIMED, Outcome.INAPPLICABLE)

    @property
    def has_fix(self) -> bool:
        return self in (Outcome.APPLIED, Outcome.PRESENT, Outcome.CLAIMED)


@dataclass(frozen=True)
class Excerpt:
    """Source lines to show, from `line` on, under a short label such as "nearest" or "found"."""

    label: str
    line: int
    text: str
