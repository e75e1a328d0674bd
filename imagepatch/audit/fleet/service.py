"""One thing that a deployment runs."""

from typing import NamedTuple


class Service(NamedTuple):
    name: str
    image: str | None
    problem: str = ""
    """Why there is no image to read."""
