"""Compose's variables: where their values come from, and how they expand."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path

from dotenv.parser import parse_stream

from imagepatch.audit.fleet.documents import read_fleet_text
from imagepatch.errors import UsageError
from imagepatch.support import Dialect, Unresolved, expand

_COMPOSE = Dialect(
    marks=r"\$(?:(?P<plain>\$)|(?P<bare>[A-Za-z_]\w*)|\{)",
    braces=r"\$\{|\}",
    reference=r"(?P<name>[A-Za-z_]\w*)(?:(?P<operator>:?[-+?])(?P<word>.*))?",
    max_nesting=20,
    max_length=4096,
)

Variables = Mapping[str, str | Unresolved]


def with_env_files(outer: Variables, paths: Iterable[Path]) -> Variables:
    """The outer values win over any file's, and a later file's over an earlier one's."""
    found: dict[str, str | Unresolved] = {}
    for path in paths:
        for binding in parse_stream(io.StringIO(read_fleet_text(path))):
            if binding.error:
                # Compose also takes `NAME: value`.
                binding = next(parse_stream(io.StringIO(binding.original.string.replace(":", "=", 1))))
            if binding.error:
                raise UsageError(
                    f"{path} has a line that is not NAME=VALUE", "Mend it, or make it a comment."
                )
            if binding.key and binding.value is not None:
                try:
                    found[binding.key] = interpolate(binding.value, {**found, **outer})
                except Unresolved as reason:
                    # It matters only if an image's name uses it.
                    found[binding.key] = reason
    return {**found, **outer}


def interpolate(text: str, variables: Variables) -> str:
    def value_of(name: str) -> str | None:
        value = variables.get(name)
        if isinstance(value, Unresolved):
            raise Unresolved(str(value))
        return value

    return expand(text, value_of, _COMPOSE)
