"""Container images and the stores that hold them. Knows nothing of Python."""
