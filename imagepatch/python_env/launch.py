"""How a container is started, as far as that decides what its Python imports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
"""What engines use when the image sets no PATH."""


@dataclass(frozen=True)
class Launch:
    env: Mapping[str, str] = field(default_factory=dict)
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    working_dir: str = "/"
    user: str = ""
    is_known: bool = True
    """False for a tree that came without its config: any environment in it may be the one on PATH."""
    has_programs: bool = True
    """False for bare wheels, where a recipe's `python` has no interpreter to choose."""
    architecture: str = ""
    """As an image's config names it."""

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Launch":
        """From an image's whole config document, in which any field may be missing or null."""
        settings = config.get("config") or {}
        variables = (variable.partition("=") for variable in _words(settings.get("Env")))
        return cls(
            env={name: value for name, equals, value in variables if equals},
            entrypoint=_words(settings.get("Entrypoint")),
            command=_words(settings.get("Cmd")),
            working_dir="/" + str(settings.get("WorkingDir") or "").lstrip("/"),
            user=str(settings.get("User") or ""),
            architecture=str(config.get("architecture") or ""),
        )


def _words(value: object) -> tuple[str, ...]:
    if isinstance(value, list | tuple):
        return tuple(map(str, value))
    return (str(value),) if value else ()
