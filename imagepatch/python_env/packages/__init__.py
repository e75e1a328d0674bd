"""Installing and removing whole packages, as changes to a file tree. Only runs that do so import this."""

from imagepatch.python_env.packages.download import download_wheel, wheel_at_hand
from imagepatch.python_env.packages.removal import copies_of, removing
from imagepatch.python_env.packages.requirements import unmet
from imagepatch.python_env.packages.target import InstallTarget, prefix_of, target_for
from imagepatch.python_env.packages.wheel import Wheel, open_wheel

__all__ = [
    "InstallTarget",
    "Wheel",
    "copies_of",
    "download_wheel",
    "open_wheel",
    "prefix_of",
    "removing",
    "target_for",
    "unmet",
    "wheel_at_hand",
]
