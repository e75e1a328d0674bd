"""The report: what `--json` prints and what the summary is drawn from."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, structs

from imagepatch.formats.outcomes import Excerpt, Outcome

REPORT_FORMAT = 1


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not-run"


class Check(Struct, frozen=True):
    kind: Literal["static", "interpreter", "probe", "smoke", "ran"]
    recipe: str
    name: str
    result: Result
    detail: str = ""
    log: str | None = None
    """Where the full output of a failed run was kept."""
    platform: str | None = None


class PackageChange(Struct, kw_only=True, omit_defaults=True):
    """What an `install` or `uninstall` does."""

    name: str
    before: list[str]
    """The version that served; several where that was unclear."""
    after: str | None
    wheel: str = ""
    sha256: str = ""

    def __str__(self) -> str:
        before = " or ".join(self.before)
        if not self.after:
            return f"uninstall {self.name} {before}".rstrip()
        return f"install {self.name} {self.after}" + (
            f" over {before}" if before not in ("", self.after) else ""
        )


class EditReport(Struct, kw_only=True):
    file: str
    outcome: Outcome
    lines: list[int] = []
    source: str = ""
    """The edit's place in its recipe, as FILE:LINE."""
    package: str = ""
    change: PackageChange | UnsetType = UNSET
    message: str = ""
    hint: str = ""
    excerpts: list[Excerpt] = []
    ran: bool | None = None
    """Whether all of its changed code ran during the proofs; None where that could not be seen."""
    ran_detail: str = "no probe or smoke run was recorded"
    """Why `ran` is not true."""
    lines_not_run: list[int] = []
    """Counted in the finished file."""

    @property
    def subject(self) -> str:
        return str(self.change or self.file)


class RecipeReport(Struct, kw_only=True):
    name: str
    outcome: Outcome
    edits: list[EditReport] = []
    diff: str = ""
    detail: str = ""
    summary: str = ""
    links: list[str] = []
    hash: str = ""
    form: str = ""
    """The `when` of the form that was used; empty for the recipe's top level."""
    packages: dict[str, str] = {}
    env: dict[str, str] = {}
    """The variables that it sets."""
    warnings: list[str] = []
    """What fails nothing, yet may mean that a fix is lacking."""
    platform: str | None = None


class BaseReport(Struct):
    reference: str
    digest: str | None = None


class ImageReport(Struct):
    references: list[str] = []
    digest: str | None = None
    id: str | None = None
    pinned: list[str] = []
    """Each pushed tag with its digest, as a deployment should name it."""


class ErrorReport(Struct):
    message: str
    hint: str = ""


class Report(Struct, kw_only=True):
    """Filled in as a run goes, so that a failure still shows what was found before it."""

    format: int = REPORT_FORMAT
    ok: bool = False
    base: BaseReport | None = None
    image: ImageReport | None = None
    recipes: list[RecipeReport] = []
    checks: list[Check] = []
    error: ErrorReport | None = None

    def add(self, recipes: Sequence[RecipeReport], checks: Sequence[Check], platform: str | None) -> None:
        """`platform` tells results apart where a run covers several."""
        self.recipes += [structs.replace(recipe, platform=platform) for recipe in recipes]
        self.checks += [structs.replace(check, platform=platform) for check in checks]


class ImagesReport(Struct, kw_only=True):
    """Of a command that takes several images."""

    format: int = REPORT_FORMAT
    ok: bool = False
    images: list[Report] = []
    error: ErrorReport | None = None
