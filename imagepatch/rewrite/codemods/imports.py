"""The `import` edit."""

from imagepatch.rewrite.codemods.insert import InsertTransformer


class ImportTransformer(InsertTransformer):
    """Inserts the statements that the module lacks, each on a line of its own, after its leading imports.

    libcst's own `AddImportsVisitor` would merge them into other imports and sort those, which changes lines
    that the recipe does not name. It also takes a second to import.
    """
