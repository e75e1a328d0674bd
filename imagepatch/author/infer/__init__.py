"""Finding the edits that turn one file into another."""
