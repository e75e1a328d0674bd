"""The command line: options in, one call, rendering out."""
