"""`allow` lets one finding of the safety net through, with a reason that stays on record."""

import json
import textwrap

import pytest
import yaml

from imagepatch.audit.record.claims import check_claims
from imagepatch.audit.served_files import ServedFiles
from imagepatch.errors import UsageError
from imagepatch.formats import RECORD_PATH, read_record
from imagepatch.plan import check_recipes
from imagepatch.python_env import Launch
from imagepatch.recipe import recipe_schema
from imagepatch.support import MemoryFiles
from tests.plan.trees import SITE, A, built, outcomes, plan, recipe, tree

SOURCE = "import os\n\n\ndef f():\n    return os.sep\n"
DROP = {"file": "lib/a.py", "delete": "import os"}
ENTRY = {"finding": "undefined os in f", "file": "lib/a.py", "reason": "Nothing calls f."}
TWICE = {"file": "lib/a.py", "in": "A", "insert": "def f(self):\n    return 2", "at": "end"}


def printed_entries(planned):
    hint = planned.error("Nothing was built.").hint
    return yaml.safe_load(textwrap.dedent("allow:" + hint.partition("allow:")[2].rpartition("\n")[0]))[
        "allow"
    ]


@pytest.mark.parametrize(
    ("source", "edit", "finding"),
    [
        (SOURCE, DROP, "undefined os in f"),
        ("class A:\n    def f(self):\n        return 1\n", TWICE, "repeated f in A"),
        ("D = {'a: \"#': 1}\n", {"file": "lib/a.py", "in": "D", "insert": "'a: \"#': 2", "at": "end"}, None),
    ],
)
def test_the_printed_entry_works_once_it_has_a_reason(source, edit, finding):
    (entry,) = printed_entries(plan(tree(source), recipe(edit)))
    assert finding in (entry["finding"], None)
    with pytest.raises(UsageError, match="`reason` must be a few words on why"):
        recipe(edit, allow=[entry])
    assert outcomes(tree(source), recipe(edit, allow=[entry | {"reason": "Known."}])) == ["applied"]


def test_an_entry_covers_no_other_finding():
    planned = plan(tree(SOURCE + "\n\ndef g():\n    return os.name\n"), recipe(DROP, allow=[ENTRY]))
    assert [entry["finding"] for entry in printed_entries(planned)] == ["undefined os in g"]


def test_code_that_does_not_compile_cannot_be_allowed():
    edit = {"file": "lib/a.py", "text": "os.sep", "with": "("}
    planned = plan(tree(SOURCE), recipe(edit, allow=[ENTRY | {"finding": ""}]))
    assert "does not compile" in planned.error().message
    assert "allow" not in planned.error().hint


def test_a_stale_entry_is_rejected():
    planned = plan(tree("import os\nx = 1\n"), recipe(DROP, allow=[ENTRY]))
    assert planned.reports[0].outcome == "rejected"
    assert "is stale" in planned.error().hint


def test_an_entry_needs_a_reason_and_an_edited_file():
    with pytest.raises(UsageError, match="lacks `reason`"):
        recipe(DROP, allow=[{"finding": "undefined os in f", "file": "lib/a.py"}])
    with pytest.raises(UsageError, match=r"no edit of this recipe changes lib/b\.py"):
        recipe(DROP, allow=[ENTRY | {"file": "lib/b.py"}])
    assert set(recipe_schema()["$defs"]["Allow"]["required"]) == ENTRY.keys() - {"file"}


def test_the_report_and_the_record_show_it_also_on_a_second_run():
    fix = recipe(DROP, allow=[ENTRY])
    fixed = built(tree(SOURCE), fix)
    assert json.loads(fixed[RECORD_PATH])["builds"][0]["recipes"][0]["allow"] == [ENTRY]
    for files in (tree(SOURCE), fixed):
        (check,) = (each for each in plan(files, fix).checks if "undefined os in f" in each.name)
        assert (check.result, check.detail) == ("not-run", "allowed: Nothing calls f.")


def test_an_audit_shows_it():
    files = MemoryFiles(built(tree(SOURCE), recipe(DROP, allow=[ENTRY])))
    _, checks = check_claims(read_record(files), RECORD_PATH, ServedFiles(files, Launch(), files))
    assert "allowed: Nothing calls f." in [check.detail for check in checks]


def test_it_is_no_part_of_the_hash_or_of_other_records():
    assert recipe(DROP, allow=[ENTRY]).hash == recipe(DROP).hash
    assert b"allow" not in built(tree(), recipe())[RECORD_PATH]


def test_an_example_may_have_the_finding_or_not(tmp_path):
    examples = [{"before": SOURCE, "outcome": "applied"}, {"before": "import os\nx = 1", "after": "x = 1"}]
    document = {"name": "fix", "edits": [DROP], "allow": [ENTRY], "examples": examples}
    (tmp_path / "fix.yaml").write_text(json.dumps(document))
    checks = []
    check_recipes([str(tmp_path / "fix.yaml")], checks)
    assert [check.result for check in checks] == ["passed"] * 3


@pytest.mark.parametrize(("old", "new"), [("a.py", "a/__init__.py"), ("a/__init__.py", "a.py")])
@pytest.mark.parametrize("is_rename", [True, False])
def test_a_module_becomes_a_package_or_back_with_no_allowance(tmp_path, old, new, is_rename):
    renamed = f"diff --git a/lib/{old} b/lib/{new}\nrename from lib/{old}\nrename to lib/{new}\n"
    gone = f"--- a/lib/{old}\n+++ /dev/null\n@@ -1 +0,0 @@\n-x = 1\n"
    added = f"--- /dev/null\n+++ b/lib/{new}\n@@ -0,0 +1 @@\n+x = 1\n"
    (tmp_path / "fix.diff").write_text(renamed if is_rename else added + gone)
    files = tree("x = 1\n")
    files[f"{SITE}/lib/{old}"] = files.pop(A)
    fix = recipe({"patch": "fix.diff"}, beside=tmp_path)

    fixed = built(files, fix)

    assert (fixed[f"{SITE}/lib/{new}"], f"{SITE}/lib/{old}" in fixed) == (b"x = 1\n", False)
    assert outcomes(fixed, fix) == ["present"]
    assert plan(fixed, fix).recipes[0].is_by_record
    del fixed[RECORD_PATH]
    assert outcomes(fixed, fix) == ["present"]
