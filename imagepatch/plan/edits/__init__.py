"""Carrying out one edit on the workspace: to one file, to many, or by a diff."""
