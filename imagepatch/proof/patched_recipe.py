"""What there is to prove."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Literal

from imagepatch.python_env import Launch
from imagepatch.recipe import Probe, Smoke

Level = Literal["all", "cpu", "static"]
ImageLoader = Callable[[], AbstractContextManager[str]]
"""Makes an image available to the runner, and gives its name there."""


@dataclass(frozen=True)
class PatchedFile:
    path: str
    module: str | None
    sha256: str | None
    """None when the file must be absent."""


@dataclass(frozen=True)
class PatchedRecipe:
    """One recipe, as it went into one image."""

    name: str
    probes: list[Probe]
    smoke: Smoke | None
    smoke_replaced_by: str | None
    applied: bool
    """Whether it changed the base. Only then can the base be expected to fail."""
    files: list[PatchedFile]
    interpreter: str | None
    launch: Launch
    base: ImageLoader | None = None
    """Its own base, in an image that several builds have patched."""
    variables: frozenset[str] = frozenset()
    """Those that recipes set."""

    @property
    def unpatched(self) -> "PatchedRecipe":
        """For a run on the base, which must keep its own values of them."""
        env = {name: value for name, value in self.launch.env.items() if name not in self.variables}
        interpreter = None if "PATH" in self.variables else self.interpreter
        return replace(self, launch=replace(self.launch, env=env), interpreter=interpreter)

    @property
    def python(self) -> str:
        return self.interpreter or "python3"

    @property
    def words(self) -> list[str]:
        return [*self.launch.entrypoint, *self.launch.command]
