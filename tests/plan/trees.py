"""Small file trees with one installed package, and plans on them."""

import json

from imagepatch.plan.planner import plan_recipes
from imagepatch.python_env.launch import Launch
from imagepatch.recipe.load import parse_recipe
from imagepatch.support.memory_files import MemoryFiles

SITE = "/usr/lib/python3.12/site-packages"
A = f"{SITE}/lib/a.py"
EDIT = {"file": "lib/a.py", "replace": "x.old()", "with": "x.new()"}


def tree(source="def f(x):\n    return x.old()\n", version="1.0", **others):
    files = {
        A: source,
        f"{SITE}/lib/__init__.py": "",
        f"{SITE}/lib-{version}.dist-info/METADATA": f"Name: lib\nVersion: {version}\n",
        **others,
    }
    return {path: content.encode() for path, content in files.items()}


def recipe(*edits, name="fix", beside=".", **keys):
    return parse_recipe(json.dumps({"name": name, "edits": edits or [EDIT], **keys}), f"{beside}/{name}.yaml")


def plan(files, *recipes):
    return plan_recipes(recipes, MemoryFiles(files), Launch())


def outcomes(files, *recipes):
    return [report.outcome for report in plan(files, *recipes).reports]


def built(files, *recipes):
    """The tree after a build, with its record."""
    planned = plan(files, *recipes)
    assert planned.ok, planned.error().message
    changes = {path: change.content for path, change in planned.all_changes(planned.new_record(None)).items()}
    return {path: content for path, content in (files | changes).items() if content is not None}
