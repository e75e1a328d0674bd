"""The libcst transformers that write each edit. Only a run that edits imports libcst."""
