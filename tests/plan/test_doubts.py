"""What a plan cannot be sure of is said, and what is not done is never passed in silence."""

import json

import pytest

from imagepatch.errors import UsageError
from imagepatch.recipe.load import load_recipes
from tests.audit.variants import FIXED as FIXED_PRICES
from tests.audit.variants import patch, write_base, write_recipe
from tests.plan.trees import EDIT, SITE, built, outcomes, plan, recipe, tree
from tests.support.programs import imagepatch

DRIFTING = {**EDIT, "replace": "x.gone()", "with": "x.other()"}
FOREIGN = {**EDIT, "file": "other/a.py"}


@pytest.mark.parametrize(
    ("specifier", "version", "outcome"),
    [
        (">=0.19.0.dev0", "0.18.2rc1.dev73+gdb7a17ecc", "applied"),
        (">=0.19,<0.22", "0.1.dev1+g1234567", "applied"),
        (">=0.5", "0.0.0.dev0", "applied"),
        ("==0.19.*", "0.18.2.dev3", "applied"),
        ("~=0.19.0", "0.19.0rc1", "applied"),
        ("<0.22", "0.22.0.dev5", "applied"),
        (">=0.19,<0.22", "0.23.1.dev5", "inapplicable"),
        ("==0.19.0", "0.20.1.dev5", "inapplicable"),
        (">=0.19", "0.18.2rc1", "inapplicable"),
        (">=0.19", "0.18.2+cu130", "inapplicable"),
    ],
)
def test_the_code_decides_whether_a_build_between_releases_is_in_range(specifier, version, outcome):
    assert outcomes(tree(version=version), recipe(requires={"lib": specifier})) == [outcome]


def test_a_build_that_may_be_too_old_and_lacks_the_code_is_inapplicable():
    assert outcomes(tree(version="0.1.dev1"), recipe(DRIFTING, requires={"lib": ">=1"})) == ["inapplicable"]


@pytest.mark.parametrize(
    ("specifier", "version", "outcome"),
    [
        (">=0.9.0", "0.9.1.dev5", "retired"),
        (">=0.9.0", "0.10.0.dev0", "retired"),
        (">=0.4.9.post5", "0.4.10.dev3", "applied"),
        (">=0.9.0.dev0", "0.9.0.dev12", "applied"),
        (">0.8.5", "0.8.6.dev3", "retired"),
        ("<0.19", "0.18.2rc1.dev73", "applied"),
        ("<0.19", "0.18.2", "retired"),
    ],
)
def test_a_number_that_may_be_wrong_retires_no_fix_that_still_fits(specifier, version, outcome):
    fix = recipe(fixed_when={"package": "lib", "version": specifier})
    assert outcomes(tree(version=version), fix) == [outcome]
    assert outcomes(tree("def f(x):\n    return 1\n", version), fix) == ["retired"]


@pytest.mark.parametrize(
    ("edit", "requires", "strict", "plain"),
    [
        (FOREIGN, {"other": "*"}, "skipped", None),
        (FOREIGN, {}, "skipped", None),
        (DRIFTING, {"lib": ">=2"}, "skipped", None),
        (EDIT, {"lib": ">=2"}, "skipped", "needs the edit"),
        (FOREIGN, {"lib": "*"}, "drifted", "has drifted"),
        (DRIFTING, {}, "drifted", "has drifted"),
        ({**EDIT, "file": "lib/gone.py"}, {}, "drifted", "has drifted"),
    ],
)
def test_what_each_kind_of_optional_skips(edit, requires, strict, plain):
    assert outcomes(tree(), recipe(edit, requires=requires, optional="inapplicable")) == [strict]
    (report,) = plan(tree(), recipe(edit, requires=requires, optional=True)).reports
    assert (report.outcome, [plain in each for each in report.warnings]) == ("skipped", [True] * bool(plain))
    hint = plan(tree(), recipe(edit, requires=requires)).error().hint
    assert ("`optional: inapplicable`" in hint) is (strict == "skipped")
    assert recipe(edit, optional="inapplicable").hash == recipe(edit).hash


def test_a_broken_file_is_rejected_though_another_has_drifted():
    files = tree(**{f"{SITE}/lib/b.py": ""})
    (report,) = plan(files, recipe({**EDIT, "with": "os.new()"}, {**EDIT, "file": "lib/b.py"})).reports
    assert [edit.outcome for edit in report.edits] == ["rejected", "drifted"]
    edits = {**EDIT, "with": "os.new()"}, {**EDIT, "file": "lib/b.py"}
    assert outcomes(files, recipe(*edits, optional=True)) == ["skipped"]


def test_a_checkout_with_no_version_is_not_skipped():
    files = {path: content for path, content in tree().items() if "dist-info" not in path}
    assert "metadata" in plan(files, recipe(requires={"lib": "*"}, optional="inapplicable")).error().hint


def test_a_revised_recipe_that_applies_over_its_earlier_version_warns():
    first, revised = (
        {"file": "lib/a.py", "insert": code, "at": "start", "in": "f"} for code in ("x.a()", "x.b()")
    )
    (report,) = plan(built(tree(), recipe(first)), recipe(revised)).reports
    assert "earlier version of fix" in report.warnings[0]


def test_a_revised_recipe_is_sent_to_the_base_of_its_earlier_version(tmp_path):
    base = write_base(tmp_path)
    image = patch(base, write_recipe(tmp_path), "first")
    (recorded,) = json.loads(imagepatch("audit", image, "--json").stdout)["images"][0]["bases"]
    revised = write_recipe(tmp_path, edits=[{"file": "shop/prices.py", "replace": "sum(items)", "with": "0"}])
    for words in (("plan", "--image", image, "-r"), ("audit", image, "--require")):
        result = imagepatch(*words, revised, exits=1)
        said = result.stdout + result.stderr
        assert ("earlier version of fix" in said, recorded["digest"] in said, "upstream" in said) == (
            True,
            True,
            False,
        )


def test_every_command_shows_what_it_took_for_the_fix_and_what_it_left_out(tmp_path):
    base = write_base(tmp_path, FIXED_PRICES)
    (fixes := tmp_path / "fixes" / "sglang").mkdir(parents=True)
    write_recipe(fixes, "below")
    write_recipe(fixes := fixes.parent)
    for words in (
        ("plan", "--image", base, "-r"),
        ("build", "--image", base, "--output", f"oci:{tmp_path}/out", "--verify", "static", "-r"),
        ("verify", base, "--verify", "static", "-r"),
        ("audit", base, "--require"),
    ):
        result = imagepatch(*words, fixes, "--json")
        summary = result.stderr
        for text in ("no record vouches", "return sum(map(int, items))", "sglang/below.yaml is left out"):
            assert text in result.stdout, words
            assert text in summary, words


def test_a_recorded_fix_needs_no_such_note():
    (report,) = plan(built(tree(), recipe()), recipe()).reports
    assert [(edit.message, edit.excerpts) for edit in report.edits] == [("", [])]


def test_a_folder_names_only_recipes_that_nothing_loaded(tmp_path):
    for folder in ("parts", "old", ".git"):
        (tmp_path / folder).mkdir()
        write_recipe(tmp_path / folder, f"in-{folder}")
    (tmp_path / "old" / "compose.yaml").write_text("services: {}\n")
    write_recipe(tmp_path, "typo").rename(tmp_path / "typo.yaml.txt")
    with pytest.raises(UsageError, match="holds no recipe") as refusal:
        load_recipes([str(tmp_path)])
    assert "in-old.yaml" in refusal.value.hint
    write_recipe(tmp_path, "top", include="parts")
    warnings = [each.split()[0] for one in load_recipes([str(tmp_path)]) for each in one.warnings]
    assert warnings == [f"{tmp_path}/typo.yaml.txt", f"{tmp_path}/old/in-old.yaml"]
