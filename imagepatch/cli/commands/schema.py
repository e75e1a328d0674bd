"""`imagepatch schema`."""


def command() -> None:
    """Print the JSON Schema of a recipe, for editor completion.

    \b
    Example:
      imagepatch schema > recipe.schema.json
    """
    from imagepatch.cli.reporting import print_json, running
    from imagepatch.recipe import recipe_schema

    with running():
        print_json(recipe_schema())
