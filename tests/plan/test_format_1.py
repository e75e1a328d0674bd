"""Images in the field hold files like those in format_1/, so those two are never regenerated."""

from pathlib import Path

from imagepatch.formats.record import RECORD_PATH
from imagepatch.recipe.load import load_recipes
from tests.plan.trees import SITE, plan, tree

FROZEN = Path(__file__).with_name("format_1")


def test_the_record_opens_whole_and_still_vouches_for_its_recipe():
    record = (FROZEN / "record.json").read_text()
    files = tree("def f(x):\n    return x.new()\n", **{f"{SITE}/lib/b.py": "B = 1\n", RECORD_PATH: record})
    planned = plan(files, *load_recipes([str(FROZEN / "recipe.yaml")]))
    assert planned.recipes[0].is_by_record
    assert planned.earlier.encode().decode() == record
