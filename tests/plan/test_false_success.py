"""Ways in which a plan could look fine while the old code serves."""

import importlib.util

import pytest

from imagepatch.recipe.load import load_recipes
from imagepatch.workflows.steps.prove import recipes_to_prove
from tests.plan.trees import EDIT, SITE, A, built, outcomes, plan, recipe, tree

SOURCE = "LIMIT = 1\n\n\ndef f(x):\n    x.check()\n    return x.old()\n"
FIXED = SOURCE.replace("old", "new")
UNDO = {**EDIT, "replace": "x.new()", "with": "x.old()"}
OTHER = {"file": "lib/a.py", "replace": "LIMIT = 1", "with": "LIMIT = 2"}
INSERT = {"file": "lib/a.py", "insert": "x.lock(1)", "after": "x.check()"}
PYTHON = {"/usr/bin/python3": "", "/usr/lib/python3.12/os.py": ""}


@pytest.mark.parametrize(
    ("source", "first", "later"),
    [
        (SOURCE, recipe(), [UNDO]),
        (SOURCE, recipe(), [UNDO, OTHER]),
        (FIXED, recipe(), [UNDO, OTHER]),
        (FIXED, recipe(fixed_when={"has": "x.new()"}), [UNDO]),
        (SOURCE, recipe(EDIT, OTHER), [UNDO]),
        (SOURCE, recipe(), [{**EDIT, "replace": "x.check()", "with": "x.check(x.old())"}]),
        (SOURCE, recipe(INSERT), [{"file": "lib/a.py", "delete": "x.lock(1)"}, OTHER]),
    ],
)
def test_a_fix_that_a_later_recipe_undoes_is_rejected(source, first, later):
    planned = plan(tree(source), first, recipe(*later, name="later"))
    assert ([each.outcome for each in planned.reports], planned.changes) == (["rejected", "applied"], {})
    assert "later recipe" in planned.error().message + planned.error().hint


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (EDIT, {**EDIT, "replace": "x.new()", "with": "x.newer()"}),
        ({**EDIT, "in": "f"}, {**OTHER, "with": "LIMIT = lambda x: x.old()"}),
        (INSERT, {**EDIT, "replace": "x.lock(1)", "with": "x.lock(2)"}),
        (
            {**EDIT, "replace": "x.old($$$A)", "with": "x.old($$$A, k=1)"},
            {**EDIT, "replace": "k=1", "with": "k=2"},
        ),
    ],
)
def test_a_later_recipe_may_build_on_a_fix(first, later):
    recipes = recipe(first), recipe(later, name="later")
    assert outcomes(tree(SOURCE), *recipes) == ["applied", "applied"]
    assert outcomes(built(tree(SOURCE), *recipes), *recipes) == ["present", "present"]


def test_a_later_recipe_may_build_on_an_upstream_fix():
    later = recipe({**UNDO, "with": "x.newer()"}, name="later")
    assert outcomes(tree(FIXED), recipe(fixed_when={"has": "x.new()"}), later) == ["retired", "applied"]


def test_the_record_does_not_vouch_for_a_fix_undone_among_other_changes():
    undone = built(built(tree(SOURCE), recipe()), recipe(UNDO, OTHER, name="later"))
    assert built(undone, recipe())[A] == FIXED.replace("= 1", "= 2").encode()


def test_an_insertion_that_a_later_build_removes_is_made_again():
    removal = recipe({"file": "lib/a.py", "delete": "x.lock(1)"}, OTHER, name="later")
    undone = built(built(tree(SOURCE), recipe(INSERT)), removal)
    assert outcomes(undone, recipe(INSERT)) == ["applied"]
    assert outcomes(built(undone, recipe(INSERT)), recipe(INSERT)) == ["present"]


def test_the_record_still_vouches_for_a_swap_after_other_changes():
    steps = [("x.a", "x.spare"), ("x.b", "x.a"), ("x.spare", "x.b")]
    swap = recipe(*({**EDIT, "replace": old, "with": new} for old, new in steps))
    source = "LIMIT = 1\ndef f(x):\n    first = x.a\n    second = x.b\n"
    assert outcomes(built(built(tree(source), swap), recipe(OTHER, name="later")), swap) == ["present"]


def test_bytecode_that_hides_an_upstream_fix_is_deleted():
    compiled = f"{SITE}/lib/__pycache__/a.cpython-312.pyc"
    unchecked = importlib.util.MAGIC_NUMBER + b"\1\0\0\0" + importlib.util.source_hash(SOURCE.encode())
    planned = plan(tree(FIXED) | {compiled: unchecked}, recipe(fixed_when={"has": "x.new()"}))
    assert (planned.reports[0].outcome, list(planned.changes)) == ("retired", [compiled])


@pytest.mark.parametrize(
    "diff",
    [
        "--- /dev/null\n+++ b/src/lib/b.py\n@@ -0,0 +1 @@\n+B = 1\n",
        "--- a/src/lib/__init__.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-B = 1\n",
    ],
)
def test_a_diff_that_only_adds_or_deletes_needs_the_right_strip(tmp_path, diff):
    (tmp_path / "fix.diff").write_text(diff)
    files = tree(**{f"{SITE}/lib/__init__.py": "B = 1\n"})
    assert "`strip: 2`" in plan(files, recipe({"patch": "fix.diff"}, beside=tmp_path)).error().hint
    assert outcomes(files, recipe({"patch": "fix.diff", "strip": 2}, beside=tmp_path)) == ["applied"]


def test_a_diff_may_add_a_whole_package(tmp_path):
    (tmp_path / "fix.diff").write_text("--- /dev/null\n+++ b/plugin/__init__.py\n@@ -0,0 +1 @@\n+B = 1\n")
    assert outcomes(tree(), recipe({"patch": "fix.diff"}, beside=tmp_path)) == ["applied"]


def test_python_without_the_suffix_gets_the_safety_net():
    edit = {**EDIT, "file": "/app/settings", "with": "unknown.new()"}
    assert outcomes(tree(**{"/app/settings": SOURCE}), recipe(edit)) == ["rejected"]


@pytest.mark.parametrize(("package", "file"), [("other-name", "mod/__init__.py"), ("mod", "mod.py")])
def test_the_version_of_a_hidden_copy_retires_nothing(package, file):
    metadata = f"{SITE}/{package.replace('-', '_')}-2.0.dist-info/RECORD"
    files = tree(**PYTHON, **{metadata: f"{file},,\n", f"{SITE}/{file}": FIXED})
    fix = recipe({**EDIT, "file": file}, fixed_when={"package": package, "version": ">=2"})
    assert outcomes(files, fix) == ["retired"]
    assert outcomes(files | {f"/usr/lib/python3.12/{file}": SOURCE.encode()}, fix) == ["applied"]


def test_the_interpreter_is_asked_about_an_absolute_path_that_does_not_serve():
    serving = "/usr/lib/python3.12/lib"
    files = tree(**PYTHON, **{f"{serving}/__init__.py": "", f"{serving}/a.py": SOURCE})

    def modules(*edits):
        return [file.module for file in recipes_to_prove(plan(files, recipe(*edits)), [])[0].files]

    assert modules({**EDIT, "file": A}) == ["lib.a"]
    assert modules({**EDIT, "file": A}, EDIT) == [None, "lib.a"]


def test_a_skipped_recipe_replaces_no_smoke_run(tmp_path):
    smoke = "smoke: {command: [serve], port: 80, requests: [{name: ok, path: /}]}\n"
    edit = "edits: [{file: lib/a.py, replace: x.%s(), with: x.other()}]\n"
    (tmp_path / "inner.yaml").write_text("name: inner\n" + edit.replace("%s", "old") + smoke)
    outer = "name: outer\noptional: true\ninclude: inner.yaml\n" + edit.replace("%s", "gone") + smoke
    (tmp_path / "outer.yaml").write_text(outer.replace("x.other", "x.another"))
    (patched,) = recipes_to_prove(plan(tree(), *load_recipes([str(tmp_path / "outer.yaml")])), [])
    assert (patched.name, patched.smoke.port) == ("inner", "80")
