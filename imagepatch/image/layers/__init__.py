"""Reading, listing, merging and writing layers."""
