"""Each edit's own change is found, whether it is made now, is in the record, or was there already."""

import pytest

from imagepatch.workflows.steps.edit_origins import origins
from tests.plan.trees import SITE, A, built, plan, recipe, tree

FILE = {"file": "lib/a.py"}
SOURCE = "def f(x):\n    x.a()\n    return x.old()\n"
CODEMOD = """import libcst
class Fix(libcst.CSTTransformer):
    def leave_Name(self, old, new):
        return new.with_changes(value="new") if new.value == "old" else new
"""
DIFF = "--- a/lib/a.py\n+++ b/lib/a.py\n@@ -1,3 +1,3 @@\n"
DIFF += " def f(x):\n-    x.a()\n+    x.b()\n     return x.old()\n"
LATER = {**FILE, "import": "import sys"}


def versions(files, *recipes):
    planned = plan(files, *recipes)
    return [found for _, _, found in origins(planned, planned.recipes[0])]


@pytest.mark.parametrize(
    ("edit", "can_be_undone"),
    [
        ({**FILE, "replace": "$X.old()", "with": "$X.new()"}, True),
        ({**FILE, "insert": "x.b()", "after": "x.a()"}, True),
        ({**FILE, "text": "x.a", "with": "x.b"}, True),
        ({"patch": "fix.diff"}, True),
        ({**FILE, "codemod": "fix.py:Fix"}, False),
    ],
)
def test_a_present_edit_has_the_change_that_made_it(tmp_path, edit, can_be_undone):
    (tmp_path / "fix.py").write_text(CODEMOD)
    (tmp_path / "fix.diff").write_text(DIFF)
    fix = recipe(edit, beside=tmp_path)
    patched = built(tree(SOURCE), fix)
    change = [[(SOURCE.encode(), patched[A])]]
    assert versions(tree(SOURCE), fix) == change
    assert versions(built(patched, recipe(LATER, name="later")), fix) == change
    if can_be_undone:
        assert versions(tree(patched[A].decode()), fix) == change


def test_the_records_one_diff_is_shared_out_among_the_edits(tmp_path):
    (tmp_path / "new.py").write_text("A = 1\n")
    fix = recipe({**FILE, "delete": "x.a()"}, {"file": "lib/b.py", "copy": "new.py"}, LATER, beside=tmp_path)
    patched, deleted = built(tree(SOURCE), fix), SOURCE.replace("    x.a()\n", "").encode()
    expected = [[(SOURCE.encode(), deleted)], [(b"", patched[f"{SITE}/lib/b.py"])], [(deleted, patched[A])]]
    assert versions(tree(SOURCE), fix) == versions(patched, fix) == expected
