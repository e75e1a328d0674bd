"""One fix with a form for each base."""

import pytest

from imagepatch.errors import CheckError, UsageError
from imagepatch.plan import check_recipes
from tests.audit.variants import FIX, PYTHON, QUIET, patch, shop, write_base, write_recipe
from tests.plan.trees import EDIT, A, built, outcomes, plan, recipe, tree
from tests.support.images import SITE, write_layout
from tests.support.programs import report_of

FROM_2 = {"package": "lib", "version": ">=2"}
NEWER = {"when": FROM_2, "edits": [EDIT | {"with": "x.newer()"}]}
NEWEST = {"when": {"package": "lib", "version": ">=3"}, "edits": [EDIT | {"with": "x.newest()"}]}


@pytest.mark.parametrize(
    ("version", "call", "form"), [("1.0", "new", ""), ("2.5", "newer", "lib>=2"), ("3.0", "newest", "lib>=3")]
)
def test_a_base_gets_the_last_form_that_is_for_it(version, call, form):
    fix = recipe(forms=[NEWER, NEWEST])
    patched = built(tree(version=version), fix)
    assert patched[A] == f"def f(x):\n    return x.{call}()\n".encode()
    (again,) = plan(patched, fix).reports
    assert (again.outcome, again.form) == ("present", form)


def test_a_form_that_drifts_does_not_fall_back_on_edits_that_match():
    elsewhere = {"when": FROM_2, "edits": [EDIT | {"replace": "x.other()"}]}
    assert outcomes(tree(version="2.0"), recipe(forms=[elsewhere])) == ["drifted"]
    assert outcomes(tree(version="2.0"), recipe()) == ["applied"]


def test_a_form_changes_no_other_hash_and_hashes_as_the_recipe_that_it_stands_for():
    top, form = recipe(forms=[NEWER]).all_forms
    assert top.hash == recipe().hash
    assert form.hash == recipe(*NEWER["edits"]).hash != top.hash


def test_a_form_inherits_the_keys_that_it_leaves_out():
    only_1 = {"requires": {"lib": "<2"}}
    assert outcomes(tree(version="2.0"), recipe(**only_1, forms=[NEWER])) == ["inapplicable"]
    assert outcomes(tree(version="2.0"), recipe(**only_1, forms=[NEWER | {"requires": {}}])) == ["applied"]
    retiring = recipe(forms=[{"when": FROM_2, "fixed_when": {"has": "x.upstream()"}}])
    assert outcomes(tree("x.upstream()\n", "2.0"), retiring) == ["retired"]
    assert outcomes(tree("x.upstream()\n", "1.0"), retiring) == ["drifted"]
    assert outcomes(tree(version="2.0"), retiring) == ["applied"]


def test_a_file_tells_two_bases_of_one_version_apart():
    fix = recipe(forms=[NEWER | {"when": {"has": "NIGHTLY = True"}}])
    assert b"x.newer()" in built(tree("NIGHTLY = True\nx.old()\n"), fix)[A]
    assert b"x.new()" in built(tree("x.old()\n"), fix)[A]


@pytest.mark.parametrize("when", [{"has": "x.old()"}, {"has": "x.new()"}])
def test_edits_that_change_which_form_is_chosen_are_rejected(when):
    (report,) = plan(tree(), recipe(forms=[NEWER | {"when": when}])).reports
    assert report.outcome == "rejected"
    assert "calls for another form" in report.detail


def test_an_unclear_version_chooses_no_form():
    stale = {"/opt/venv/lib/python3.12/site-packages/lib-2.0.dist-info/METADATA": "Name: lib\nVersion: 2.0\n"}
    (report,) = plan(tree(**stale), recipe(forms=[NEWER])).reports
    assert report.outcome == "ambiguous"
    assert "unclear which version serves" in report.detail


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"edits": [EDIT]}, "lacks `when`"),
        ({"when": []}, "`when` is empty"),
        ({"when": FROM_2, "edits": []}, "has no `edits`"),
        ({"when": FROM_2, "name": "other"}, "unknown key `name`"),
    ],
)
def test_a_faulty_form_is_refused(form, cause):
    with pytest.raises(UsageError, match=cause):
        recipe(forms=[form])


def test_examples_test_the_form_that_they_stand_in(tmp_path):
    def check(after):
        form = NEWER | {"examples": [{"before": "x.old()", "after": after}]}
        examples = [{"before": "x.old()", "after": "x.new()"}]
        checks = []
        check_recipes([str(write_recipe(tmp_path, edits=[EDIT], examples=examples, forms=[form]))], checks)
        return [check.result for check in checks]

    assert check("x.newer()") == ["passed"] * 3
    with pytest.raises(CheckError, match="example at"):
        check("x.new()")


def test_an_audit_takes_each_base_in_its_own_form(tmp_path):
    old_base = write_base(tmp_path)
    old_patched = patch(old_base, write_recipe(tmp_path, edits=[FIX, QUIET]), "patched")
    files = shop("def total(things):\n    return sum(things)\n")
    files = {path.replace("shop-1.0", "shop-2.0"): content for path, content in files.items()}
    files[f"{SITE}/shop-2.0.dist-info/METADATA"] = "Name: shop\nVersion: 2.0\n"
    new_base = write_layout(tmp_path / "new", [PYTHON, files])
    edit = FIX | {"replace": "sum(things)", "with": "sum(map(int, things))"}
    form = {"when": {"package": "shop", "version": ">=2"}, "edits": [edit]}
    both = write_recipe(tmp_path, edits=[FIX, QUIET], forms=[form])

    def audited(image, exits=0):
        return report_of("audit", image, "--require", both, exits=exits)["images"][0]["recipes"][0]["outcome"]

    assert audited(old_patched) == "claimed"
    assert audited(patch(new_base, both, "patched")) == "present"
    assert audited(old_base, exits=1) == audited(new_base, exits=1) == "missing"
