"""One thing that a deployment runs."""

from enum import Enum, auto
from typing import NamedTuple


class Gap(Enum):
    """Why a service has no image to read."""

    UNRESOLVED = auto()
    """It names one, through variables that have no value here."""
    NOT_NAMED = auto()
    """It is built on the spot, or something else chooses its image."""
    FRAGMENT = auto()
    """It says nothing of an image, as in a file that is laid over another."""


class Service(NamedTuple):
    name: str
    image: str | None
    gap: Gap | None = None
    problem: str = ""
    platform: str | None = None
    """Set where the file says what the service runs on."""
