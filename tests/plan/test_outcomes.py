import pytest

from imagepatch.recipe.load import load_recipes
from imagepatch.support.files import sha256
from tests.plan.trees import EDIT, SITE, A, built, outcomes, plan, recipe, tree

DRIFTING = {**EDIT, "replace": "x.gone()", "with": "x.other()"}
FIXED = "def f(x):\n    return x.new()\n"


@pytest.mark.parametrize(
    ("specifier", "version", "outcome"),
    [
        (">=0.19,<0.22", "0.19.1.dev6+g6d4a8e6d2", "applied"),
        ("==0.19.1", "0.19.1+cu130", "applied"),
        (">=0.4", "0.5.0rc0", "applied"),
        ("*", "1.0", "applied"),
        ("<1.10", "1.9", "applied"),
        (">=2", "1.0", "inapplicable"),
    ],
)
def test_requires(specifier, version, outcome):
    assert outcomes(tree(version=version), recipe(requires={"LIB": specifier})) == [outcome]


def test_an_absent_package_is_inapplicable_and_says_so():
    planned = plan(tree(), recipe(requires={"vllm": ">=1"}))
    assert "inapplicable: the recipe requires vllm>=1, and it is not installed" in planned.error().message


def test_fixed_when_comes_before_requires_and_needs_every_condition():
    newer = {"package": "lib", "version": ">=1"}
    assert outcomes(tree(), recipe(requires={"lib": "<1"}, fixed_when=newer)) == ["retired"]
    assert outcomes(tree(), recipe(fixed_when=[newer, {"lacks": "x.old()"}])) == ["applied"]


@pytest.mark.parametrize("where", [{"file": "lib/gone.py"}, {"in": "gone"}])
def test_no_assertion_holds_where_its_file_or_scope_is_missing(where):
    assert outcomes(tree(), recipe(fixed_when={"lacks": "y", **where})) == ["applied"]
    assert outcomes(tree(), recipe(asserts=[{"lacks": "y", **where}])) == ["rejected"]


def test_an_unclear_version_retires_and_skips_nothing():
    other = "/opt/venv/lib/python3.12/site-packages"
    files = tree(**{f"{other}/lib-2.0.dist-info/METADATA": "Name: lib\nVersion: 2.0\n"})
    assert outcomes(files, recipe(fixed_when={"package": "lib", "version": ">=2"})) == ["applied"]
    assert outcomes(files, recipe(requires={"lib": "<2"}, optional=True)) == ["ambiguous"]


def test_an_optional_recipe_is_skipped_whole_and_on_record():
    other = recipe({"file": "lib/b.py", "write": "B = 1\n"}, name="other")
    planned = plan(tree(), recipe(EDIT, DRIFTING, optional=True), other)
    assert list(planned.changes) == [f"{SITE}/lib/b.py"]
    assert [(each.name, each.outcome, len(each.files)) for each in planned.new_record(None).recipes()] == [
        ("fix", "skipped", 0),
        ("other", "applied", 1),
    ]


def test_optional_excuses_no_mismatch():
    assert outcomes(tree(), recipe({**EDIT, "count": 2}, optional=True)) == ["mismatch"]


def test_all_recipes_apply_or_none():
    planned = plan(tree(), recipe(), recipe(DRIFTING, name="second"))
    assert (planned.ok, planned.changes) == (False, {})


def test_each_edit_sees_those_before_it():
    second = {**EDIT, "replace": "x.new()", "with": "x.newer()"}
    assert built(tree(), recipe(EDIT, second))[A] == b"def f(x):\n    return x.newer()\n"


def test_a_later_recipe_cannot_break_an_earlier_assertion():
    undo = recipe({**EDIT, "replace": "x.new()", "with": "x.worse()"}, name="undo")
    planned = plan(tree(), recipe(asserts=[{"has": "x.new()"}]), undo)
    assert [report.outcome for report in planned.reports] == ["rejected", "applied"]
    assert planned.reports[0].edits[0].outcome == "rejected"
    assert "the assertion fails" in planned.error().message


def test_assertions_are_checked_when_the_fix_is_present():
    assert outcomes(tree(FIXED), recipe(asserts=[{"has": "x.new()", "count": 2}])) == ["rejected"]


def test_an_undefined_name_is_judged_after_the_last_edit():
    uses = {**EDIT, "with": "os.getcwd()"}
    assert outcomes(tree(), recipe(uses)) == ["rejected"]
    assert outcomes(tree(), recipe(uses, {"file": "lib/a.py", "import": "import os"})) == ["applied"]


def test_a_text_edit_cannot_break_python():
    assert outcomes(tree(), recipe({"file": "lib/a.py", "text": "x.old()", "with": "x.("})) == ["rejected"]


def test_assertions_on_other_files_are_literal():
    files = tree(**{f"{SITE}/lib/chat.jinja": "{{ a }}\n"})
    edit = {"file": "lib/chat.jinja", "text": "{{ a }}", "with": "{{ b }}"}
    assert outcomes(files, recipe(edit, asserts=[{"has": "{{ b }}"}, {"lacks": "{{ a"}])) == ["applied"]
    assert outcomes(files, recipe(edit, asserts=[{"has": "{{ a }}"}])) == ["rejected"]


def test_write_replaces_only_the_content_that_it_names():
    edit = {"file": "lib/a.py", "write": FIXED}
    assert outcomes(tree(), recipe(edit)) == ["drifted"]
    assert sha256(tree()[A]) in plan(tree(), recipe(edit)).error().hint
    assert outcomes(tree(), recipe({**edit, "overwrites": sha256(b"other")})) == ["drifted"]
    assert outcomes(tree(), recipe({**edit, "overwrites": sha256(tree()[A])})) == ["applied"]
    assert outcomes(tree(FIXED), recipe(edit)) == ["present"]


def test_a_new_file_that_shadows_a_patched_one_is_caught():
    shadow = recipe({"file": f"{SITE}/lib/a/__init__.py", "write": ""}, name="shadow")
    assert outcomes(tree(), recipe(), shadow)[0] == "rejected"


def test_a_moved_file_is_pointed_at():
    planned = plan(tree(), recipe({**EDIT, "file": "lib/sub/a.py"}))
    assert planned.reports[0].outcome == "drifted"
    assert f"moved to? {A}" in planned.error().message


def test_two_copies_are_both_named():
    other = "/opt/venv/lib/python3.12/site-packages/lib"
    planned = plan(tree(**{f"{other}/a.py": "", f"{other}/__init__.py": ""}), recipe())
    assert planned.reports[0].outcome == "ambiguous"
    assert A in planned.error().message
    assert f"{other}/a.py" in planned.error().message


@pytest.mark.parametrize(
    ("files", "outcome"),
    [(tree(), "applied"), (tree(FIXED), "present"), (tree(version="2.0"), "retired"), (tree(""), "drifted")],
)
def test_a_recipe_of_includes_has_their_outcome(tmp_path, files, outcome):
    (tmp_path / "half.yaml").write_text(
        f"name: half\nedits: [{EDIT}]\nfixed_when: {{package: lib, version: '>=2'}}"
    )
    (tmp_path / "whole.yaml").write_text("name: whole\ninclude: [half.yaml]")
    assert outcomes(files, *load_recipes([str(tmp_path / "whole.yaml")])) == [outcome, outcome]


@pytest.mark.parametrize("name", ["lib.sub.mod", "lib.sub.mod.py"])
def test_a_module_name_is_answered_with_its_path(name):
    assert "lib/sub/mod.py" in plan(tree(), recipe({**EDIT, "file": name})).error().hint
