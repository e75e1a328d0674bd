"""Small images in memory, and recipes written and planned on them."""

import ast
import tempfile
import warnings
from pathlib import Path

from imagepatch.author.compose import compose
from imagepatch.author.draft import Heading
from imagepatch.author.wanted_files import from_edited
from imagepatch.plan.planner import plan_recipes
from imagepatch.python_env.environment import Environment
from imagepatch.python_env.launch import Launch
from imagepatch.recipe.load import parse_recipe
from imagepatch.support.memory_files import MemoryFiles

SITE = "/usr/lib/python3/site-packages"
LAUNCH = Launch.from_config({})
HEADING = Heading("oci:base")


def image_of(contents):
    return MemoryFiles(
        {name if name.startswith("/") else f"{SITE}/{name}": each for name, each in contents.items()}
    )


def drafted(file, files, after):
    return compose(from_edited(Environment(files, LAUNCH), file, after), HEADING, files, LAUNCH)


def planned(draft, files):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in draft.side_files.items():
            Path(folder, name).write_bytes(content)
        return plan_recipes([parse_recipe(draft.text(), f"{folder}/fix.yaml")], files, LAUNCH)


def same_ast(one, other):
    """By the standard library's judgement, not the engine's."""
    with warnings.catch_warnings(action="ignore"):
        return ast.dump(ast.parse(one)) == ast.dump(ast.parse(other))
