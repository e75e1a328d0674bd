"""`imagepatch apply`."""

from pathlib import Path
from typing import Annotated

from imagepatch.cli import options
from imagepatch.cli.options import option
from imagepatch.errors import UsageError


def command(
    recipe: options.Recipes,
    root: Annotated[str | None, option("--root", "DIR", "An unpacked image. Nothing in it is run.")] = None,
    python: Annotated[
        str | None, option("--python", "EXE", "The interpreter to patch for. Default: python3 on PATH.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Patch an environment or an unpacked root in place.

    All recipes apply or none, and a second run changes nothing. Probes and smoke runs need an image, so
    they are reported as not run.

    \b
    Examples:
      imagepatch apply -r gemma4.yaml
      imagepatch apply -r fixes/ --python /opt/venv/bin/python
      imagepatch apply -r fix.yaml --root bundle/rootfs
    """
    from imagepatch.cli.reporting import summarised

    with summarised(as_json) as (report, progress):
        from imagepatch.recipe import load_recipes
        from imagepatch.workflows.apply import apply_in_place, environment_of, unpacked_root

        if root is not None and python is not None:
            hint = "Give one. Under --root, a recipe's `python` key names the interpreter."
            raise UsageError("--root and --python exclude each other", hint)
        # An unset shell variable must not send the patch to another place.
        if "" in (root, python):
            raise UsageError(f"{'--root' if root == '' else '--python'} is empty", "Give it a path.")
        recipes = load_recipes(recipe)
        tree = unpacked_root(Path(root)) if root else environment_of(python, recipes)
        apply_in_place(tree, recipes, progress, report)
