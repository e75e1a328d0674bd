"""One thing that a deployment runs."""

from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from imagepatch.fleet.files.edits import Way

LOOSE_PATCH = "it changes how a service starts, and was read without its kustomization or --merge"


class Gap(Enum):
    """Why a service has no image to read."""

    UNRESOLVED = auto()
    """It names one, through variables that have no value here."""
    NOT_NAMED = auto()
    """It is built on the spot, or something else chooses its image."""
    OTHERS = auto()
    """It stands for whatever a chart runs besides the images that are set for it."""
    FRAGMENT = auto()
    """It says nothing of an image, as in a file that is laid over another."""


class Mount(NamedTuple):
    target: str
    may_hold_packages: bool = True


class Startup(NamedTuple):
    """What a deployment changes about its image. None leaves the image's own."""

    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = None
    working_dir: str | None = None
    user: str | None = None
    env: tuple[tuple[str, str | None], ...] = ()
    """A value is None where the files do not give it."""
    unread_env: tuple[str, ...] = ()
    """Further sources of variables, which are not among the files."""
    mounts: tuple[Mount, ...] = ()
    scripts: tuple[str, ...] = ()
    """The start command and any hooks, as written: the value of a variable may be a secret."""


class Service(NamedTuple):
    name: str
    image: str | None
    gap: Gap | None = None
    problem: str = ""
    """Why it has no image, or else what may run besides that image."""
    platform: str | None = None
    """Set where the file says what the service runs on."""
    file: str = ""
    """The file that it was read from."""
    startup: Startup = Startup()
    may_be_built: bool = False
    """Compose builds the image if it cannot pull it."""
    laid_over: str = ""
    """The files that give this form of the service, if Compose is run with them."""
    ways: Callable[[str], Iterable[Way]] = lambda _: ()
    """What might give it another image, best first."""

    @property
    def names(self) -> list[str]:
        """What `--skip` may call it."""
        return [self.name, self.name.removeprefix(f"{self.file}:")]

    @property
    def facts(self) -> tuple[object, ...]:
        """Equal for two that run the same thing in the same way."""
        return self.image, self.problem, self.platform, self.startup, self.may_be_built


def unnamed(name: str, problem: str, gap: Gap = Gap.NOT_NAMED) -> Service:
    return Service(name, None, gap, problem)
