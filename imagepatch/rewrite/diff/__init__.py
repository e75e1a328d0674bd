"""Unified diffs: parsing, applying and writing them."""
