"""The edits that turn one file's bytes into others, as plain values. Cheap to import."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

from imagepatch.errors import UsageError

T = TypeVar("T")
Count = int | Literal["all"]


class EditError(UsageError):
    """An edit that could not work on any file. `key` is the recipe key at fault, such as "with"."""

    def __init__(self, key: str, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.key = key


@dataclass(frozen=True)
class Where:
    """A recipe's `in` and `inside`."""

    scope: str | None = None
    inside: str | None = None


ANYWHERE = Where()


@dataclass(frozen=True)
class Replace:
    pattern: str
    replacement: str
    where: Where = ANYWHERE
    count: Count = 1


@dataclass(frozen=True)
class Delete:
    pattern: str
    where: Where = ANYWHERE
    count: Count = 1


@dataclass(frozen=True)
class Insert:
    code: str
    position: Literal["before", "after", "start", "end"]
    anchor: str | None = None
    where: Where = ANYWHERE
    count: Count = 1
    neighbours: "tuple[StructuralEdit, ...]" = field(default=(), repr=False)
    """The run's edits to the same file, whose code may come to stand between this and its place."""


@dataclass(frozen=True)
class AddImport:
    statement: str


@dataclass(frozen=True)
class Codemod:
    """A user's libcst transformer: the class `name` in `code`, which was read from `filename`."""

    filename: str
    name: str
    code: bytes


@dataclass(frozen=True)
class ReplaceText:
    old: str
    new: str
    count: Count = 1


@dataclass(frozen=True)
class Assertion:
    """That `pattern` occurs (`count` times, or else at least once), or with `lacks` that it does not."""

    pattern: str
    lacks: bool = False
    where: Where = ANYWHERE
    count: int | None = None


StructuralEdit = Replace | Delete | Insert | AddImport
SourceEdit = StructuralEdit | Codemod | ReplaceText


def among(edit: T, others: Iterable[object]) -> T:
    """The edit, knowing of the others that go to its file."""
    if not isinstance(edit, Insert):
        return edit
    adding = (each for each in others if isinstance(each, Insert | AddImport | Replace))
    alone = (replace(x, neighbours=()) if isinstance(x, Insert) and x.neighbours else x for x in adding)
    return replace(edit, neighbours=tuple(alone))
