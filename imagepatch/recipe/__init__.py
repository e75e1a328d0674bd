"""Recipes: their model, loading from YAML, the schema and the bundled catalogue."""
