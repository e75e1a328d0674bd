"""Whether images hold the fixes that they claim, or that a caller requires."""
