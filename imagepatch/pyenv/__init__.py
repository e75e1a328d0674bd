"""Which copy of a file an interpreter imports, found without running anything."""
