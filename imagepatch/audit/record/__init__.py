"""Holding an image against the record that it carries."""
