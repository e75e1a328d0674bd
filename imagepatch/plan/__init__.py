"""What recipes would do to a file tree. Nothing here writes."""
