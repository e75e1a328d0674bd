"""Timed comparisons. No test depends on them."""
