"""Patch the Python inside a pinned container image, add one small layer, and prove the fix."""

__version__ = "0.1.0"
