"""The report of `imagepatch diff`."""

from typing import Literal

from msgspec import Struct

from imagepatch.formats.report import Report

Difference = Literal["changed", "missing", "added"]


class ChangedFile(Struct):
    path: str
    change: Difference
    package: str = ""
    detail: str = ""
    diff: str = ""
    """From the clean copy to the image's."""


class ExplainedFile(Struct):
    path: str
    recipes: list[str]


class Uncovered(Struct):
    """What was not checked. It fails nothing."""

    kind: Literal["editable", "no-record", "no-hash", "loose", "shebang", "import-path", "not-compared"]
    package: str
    detail: str
    paths: list[str] = []


class DiffReport(Report, kw_only=True):
    """`base` is what `--against` names, and `checks` are those of the image's record."""

    packages: int = 0
    hashed: int = 0
    files: list[ChangedFile] = []
    explained: list[ExplainedFile] = []
    uncovered: list[Uncovered] = []
    recipe: str | None = None
    """Where `--output` wrote it."""
    notes: list[str] = []
    """What that recipe leaves out, or lets through the safety net."""
