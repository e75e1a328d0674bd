"""The base of every mapping in a recipe: it knows where it was written."""

from pathlib import Path

from msgspec import Struct

from imagepatch.errors import UsageError, escaped


class Origin(Struct, frozen=True):
    """Where a mapping stands: its recipe file, its first line, and the line of each key."""

    path: str = ""
    line: int = 1
    key_lines: dict[str, int] = {}
    inherited: "dict[str, Origin]" = {}
    """For each key that `extends` brought, where it was written. A variable of `env` is `env.NAME`."""

    def of(self, key: str) -> "Origin":
        return self.inherited.get(key, self)

    def at(self, key: str | None = None) -> str:
        origin = self.of(key or "")
        return f"{escaped(origin.path)}:{origin.key_lines.get(key or '', origin.line)}"

    def error(self, key: str | None, message: str, hint: str = "") -> UsageError:
        return UsageError(f"{self.at(key)}: {message}", hint)

    def beside(self, name: str) -> Path:
        """A file that the recipe names."""
        return Path(self.path).parent / name


class Section(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    origin: Origin = Origin()
    """Set by the loader; no key of the format."""
