"""One module for each command: its options, its help, and one call to a workflow."""
