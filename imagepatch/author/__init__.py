"""Writing a recipe from an edited file, a diff or a traceback."""
