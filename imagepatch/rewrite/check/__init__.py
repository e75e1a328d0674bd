"""Confirming an edit, and explaining one that fails."""
