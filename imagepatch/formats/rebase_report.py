"""What `rebase` says of each change that a fix makes."""

from enum import StrEnum

from msgspec import Struct

from imagepatch.formats.report import Report


class Carried(StrEnum):
    UNCHANGED = "unchanged"
    MERGED = "merged"
    UPSTREAM = "upstream"
    CONFLICT = "conflict"
    RESOLVED = "resolved"
    """A conflict that a person has settled."""


class ChangeReport(Struct, kw_only=True):
    file: str
    line: int | None = None
    """In the old base's file."""
    scope: str = ""
    verdict: Carried
    detail: str = ""
    new_file: str = ""
    diff: str = ""
    """What it changes on the new base."""
    conflict_file: str | None = None


class RebasedRecipe(Struct, kw_only=True):
    name: str
    path: str = ""
    verdict: Carried = Carried.UNCHANGED
    detail: str = ""
    form: str = ""
    """The `when` of the form that was added, if one was."""
    changes: list[ChangeReport] = []


class RebaseReport(Report, kw_only=True):
    """`base` is the old base. `recipes` and `checks` are the plan of the finished recipes on the new one."""

    onto: str | None = None
    output: str | None = None
    rebased: list[RebasedRecipe] = []
