"""`${NAME:-default}` and its kin, as recipes and Compose files write them."""

import re
from collections.abc import Callable
from typing import NamedTuple


class Unresolved(Exception):
    """The text is malformed, or would have nothing where a value is meant."""


class Unset(Unresolved):
    def __init__(self, name: str) -> None:
        super().__init__(f"the variable {name} is not set")
        self.name = name


class Dialect(NamedTuple):
    marks: str
    """A pattern for `${`, for an escape with its meaning in the group `plain`, and for any `bare` name."""
    braces: str
    """A pattern for what is looked at in search of a closing `}`. Only `${` opens another."""
    reference: str
    """A pattern for what the braces hold: a `name`, and perhaps an `operator` and a `word`."""
    max_nesting: int
    max_length: int | None = None


def expand(text: str, value_of: Callable[[str], str | None], dialect: Dialect) -> str:
    """A word that is not used is not expanded."""

    def value(reference: str) -> str:
        parts = re.fullmatch(dialect.reference, reference, re.DOTALL)
        if not parts:
            raise Unresolved(f"`${{{reference}}}` is no variable")
        found, operator = value_of(parts["name"]), parts["operator"] or ""
        is_set = bool(found) if operator.startswith(":") else found is not None
        if operator.endswith("+" if is_set else "-"):
            return expand(parts["word"], value_of, dialect)
        if is_set or operator.endswith("+"):
            return found or ""
        raise Unset(parts["name"])

    result, position = "", 0
    while match := re.compile(dialect.marks).search(text, position):
        result += text[position : match.start()]
        position = match.end()
        if match.lastgroup:
            result += match["plain"] or value(match["bare"])
        else:
            end = _closing_brace(text, position, dialect)
            result += value(text[position:end])
            position = end + 1
        if dialect.max_length and len(result) > dialect.max_length:
            raise Unresolved(f"its variables expand to over {dialect.max_length} characters")
    return result + text[position:]


def _closing_brace(text: str, start: int, dialect: Dialect) -> int:
    depth = 1
    for brace in re.compile(dialect.braces).finditer(text, start):
        depth += {"${": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.start()
        if depth > dialect.max_nesting:
            raise Unresolved(f"its variables nest over {dialect.max_nesting} deep")
    raise Unresolved("a `${` is never closed")
