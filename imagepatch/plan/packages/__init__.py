"""The edits that install or remove a package: making them, and what must hold afterwards."""
