"""Compose's variables: where their values come from, and how they expand."""

import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from imagepatch.audit.fleet.documents import read_text
from imagepatch.errors import UsageError

MAX_LENGTH = 4096
MAX_NESTING = 20
_REFERENCE = re.compile(r"\$(?:(?P<dollar>\$)|(?P<bare>[A-Za-z_]\w*)|\{)")
_BRACED = re.compile(r"(?P<name>[A-Za-z_]\w*)(?:(?P<colon>:?)(?P<operator>[-+?])(?P<word>.*))?", re.DOTALL)

Variables = Mapping[str, "str | Unresolved"]


class Unresolved(Exception):
    """Compose would refuse this text, or put nothing where a value is meant."""


def with_env_files(outer: Variables, paths: Iterable[Path]) -> Variables:
    """The outer values win over any file's, and a later file's over an earlier one's."""
    found: dict[str, str | Unresolved] = {}
    for path in paths:
        for binding in parse_stream(io.StringIO(read_text(path))):
            if binding.error:
                # Compose also takes `NAME: value`.
                binding = next(parse_stream(io.StringIO(binding.original.string.replace(":", "=", 1))))
            if binding.error:
                raise UsageError(
                    f"{path} has a line that is not NAME=VALUE", "Mend it, or make it a comment."
                )
            if binding.key and binding.value is not None:
                try:
                    found[binding.key] = expand(binding.value, {**found, **outer})
                except Unresolved as reason:
                    # It matters only if an image's name uses it.
                    found[binding.key] = reason
    return {**found, **outer}


def expand(text: str, variables: Variables) -> str:
    result, position = "", 0
    while match := _REFERENCE.search(text, position):
        result += text[position : match.start()]
        position = match.end()
        if match["dollar"]:
            result += "$"
        elif match["bare"]:
            result += _value(match["bare"], variables)
        else:
            end = _closing_brace(text, position)
            result += _value(text[position:end], variables)
            position = end + 1
        if len(result) > MAX_LENGTH:
            raise Unresolved(f"its variables expand to over {MAX_LENGTH} characters")
    return result + text[position:]


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in re.compile(r"\$\{|\}").finditer(text, start):
        depth += -1 if brace[0] == "}" else 1
        if depth == 0:
            return brace.start()
        if depth > MAX_NESTING:
            raise Unresolved(f"its variables nest over {MAX_NESTING} deep")
    raise Unresolved("a `${` is never closed")


def _value(reference: str, variables: Variables) -> str:
    parts = _BRACED.fullmatch(reference)
    if not parts:
        raise Unresolved(f"`${{{reference}}}` is no variable")
    value = variables.get(parts["name"])
    if isinstance(value, Unresolved):
        raise Unresolved(str(value))
    is_set = bool(value) if parts["colon"] else value is not None
    if parts["operator"] == "+":
        return expand(parts["word"], variables) if is_set else ""
    if is_set:
        return value or ""
    if parts["operator"] == "-":
        return expand(parts["word"], variables)
    raise Unresolved(f"the variable {parts['name']} is not set")
