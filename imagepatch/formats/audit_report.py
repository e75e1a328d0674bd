"""An audit's report: one row for each image or container."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from imagepatch.formats.record import RecordedBase
from imagepatch.formats.report import Check, ImagesReport, Report, Result

START_LEAVES_FILES = "the start command leaves the files as they are"
"""The name of a check whose detail is that command."""


class Attestation(Struct, kw_only=True):
    digest: str
    """Of the referrer's manifest, which is what gets signed."""
    command: str
    created: str
    ok: bool
    signed: bool = False
    """No signature is checked, so this is never true."""


class Vulnerability(Struct):
    id: str
    status: Literal["fixed", "affected", "under_investigation"]
    recipes: list[str] = []
    packages: list[str] = []
    """Each as `NAME VERSION`, in every spelling that a scanner may use."""
    detail: str = ""
    """Why it is not `fixed`."""


class Identity(Struct):
    """What a scanner knows an image by."""

    name: str
    digest: str
    """Of the platform's own manifest. An image that has none gives its ID."""
    index: str | None = None
    architectures: dict[str, str] = {}
    """Of the index's images, by digest."""


class AuditRow(Report, kw_only=True):
    """`image` is what was audited, and `base` what the record's last build started from."""

    services: list[str] = []
    container: str | None = None
    platform: str | None = None
    """Set only where the location gave several, or the fleet file names one."""
    unreadable: bool = False
    not_run: bool = False
    """The service names no image. The row is never ok, and fails the audit only where a fix is required."""
    record: Result | None = None
    """Whether the record is true of the files. None where there is no sign of one."""
    bases: list[RecordedBase] = []
    """Of every recorded build, oldest first."""
    attestations: list[Attestation] = []
    vulnerabilities: list[Vulnerability] = []
    identity: Identity | None = None
    """Set only with `vulnerabilities`."""

    @property
    def reference(self) -> str:
        return self.image.references[0] if self.image and self.image.references else ""

    @property
    def was_read(self) -> bool:
        return not (self.unreadable or self.not_run)


class AuditReport(ImagesReport, kw_only=True):
    required: list[str] = []
    skipped: list[str] = []
    """The services that `--skip` left out."""
    images: list[AuditRow] = field(default_factory=list)  # type: ignore[assignment]


def static_check(name: str, problems: Iterable[str], recipe: str = "") -> Check:
    """Passed when there are no problems. Only the first few are spelled out."""
    found = list(dict.fromkeys(problems))
    shown = [*found[:10], f"and {len(found) - 10} more"] if len(found) > 10 else found
    return Check("static", recipe, name, Result.FAILED if found else Result.PASSED, "\n".join(shown))


def not_run(name: str, reason: str, recipe: str = "") -> Check:
    return Check("static", recipe, name, Result.NOT_RUN, reason)
