"""Reading Python with the stdlib's `ast`."""
