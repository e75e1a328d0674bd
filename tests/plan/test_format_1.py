"""Images in the field hold files like those in format_1/, so those are never regenerated."""

from pathlib import Path

from imagepatch.formats import diff_of, read_record
from imagepatch.formats.record import RECORD_PATH
from imagepatch.plan import content_before
from imagepatch.recipe.load import load_recipes
from imagepatch.support import MemoryFiles
from tests.plan.trees import SITE, plan, tree

FROZEN = Path(__file__).with_name("format_1")


def test_the_record_opens_whole_and_still_vouches_for_its_recipe():
    record = (FROZEN / "record.json").read_text()
    files = tree("def f(x):\n    return x.new()\n", **{f"{SITE}/lib/b.py": "B = 1\n", RECORD_PATH: record})
    planned = plan(files, *load_recipes([str(FROZEN / "recipe.yaml")]))
    assert planned.recipes[0].is_by_record
    assert planned.earlier.encode().decode() == record


def test_a_diff_that_would_be_refused_today_is_still_vouched_for():
    """It chose between twins by a line number, installed its tests, and recorded no modes."""
    method = "    def {}(self, x, load):\n        x = load(x)\n        y = x.{}()\n        return y\n"
    source = "class A:\n" + method.format("a", "old") + method.format("b", "new")
    contents = {
        "lib/a.py": source,
        "lib/__init__.py": "",
        "lib/run.sh": "echo\n",
        "tests/test_a.py": "T = 1\n",
    }
    files = {
        f"/usr/local/lib/python3.12/site-packages/{name}": text.encode() for name, text in contents.items()
    }
    files[RECORD_PATH] = (FROZEN / "diff/record.json").read_bytes()
    assert plan(files, *load_recipes([str(FROZEN / "diff/recipe.yaml")])).recipes[0].is_by_record
    (entry,) = read_record(MemoryFiles(files), RECORD_PATH).recipes()
    before = [
        content_before(f, diff_of(entry.diff, [f.path]), files[f.path], MemoryFiles({})) for f in entry.files
    ]
    assert before == [source.replace("new", "old").encode(), None, b"", None]
