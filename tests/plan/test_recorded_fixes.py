import json

import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.formats.record import RECORD_PATH
from tests.plan.trees import EDIT, SITE, A, built, outcomes, plan, recipe, tree

SOURCE = "def f(x):\n    x.check()\n    return x.old()\n"
DELETION = {"file": "lib/a.py", "delete": "x.check()"}


@pytest.fixture
def patched():
    return built(tree(SOURCE), recipe(DELETION))


def test_only_the_record_makes_a_deletion_present(patched):
    again = plan(patched, recipe(DELETION, name="renamed"))
    assert (again.reports[0].outcome, again.recipes[0].is_by_record, again.changes) == ("present", True, {})
    del patched[RECORD_PATH]
    assert outcomes(patched, recipe(DELETION)) == ["drifted"]


def test_the_record_comes_before_fixed_when():
    fix = recipe(DELETION, fixed_when={"lacks": "x.check()"})
    assert outcomes(built(tree(SOURCE), fix), fix) == ["present"]


def test_the_record_does_not_vouch_for_another_recipe(patched):
    assert outcomes(patched, recipe({**DELETION, "in": "f"})) == ["drifted"]


def test_a_restored_file_is_patched_again(patched):
    assert outcomes(patched | {A: SOURCE.encode()}, recipe(DELETION)) == ["applied"]


def test_a_later_recipe_on_the_same_file_keeps_the_record_good(patched):
    both = built(patched, recipe(name="later"))
    assert outcomes(both, recipe(DELETION), recipe(name="later")) == ["present", "present"]
    assert len(json.loads(both[RECORD_PATH])["builds"]) == 2


def test_a_build_on_an_undone_fix_does_not_launder_it(patched):
    laundered = built(patched | {A: SOURCE.encode()}, recipe(name="later"))
    assert outcomes(laundered, recipe(DELETION)) == ["applied"]


def test_a_recipe_that_reverts_another_ends_its_vouching():
    undo = recipe({**EDIT, "replace": "x.new()", "with": "x.old()"}, name="undo")
    assert outcomes(built(built(tree(), recipe()), undo), recipe()) == ["applied"]


def test_a_file_that_resolves_elsewhere_is_not_vouched_for(patched):
    moved = {path.replace(SITE, "/opt/site-packages"): content for path, content in patched.items()}
    assert outcomes(moved, recipe(DELETION)) == ["drifted"]


def test_an_entry_without_its_files_vouches_for_nothing(patched):
    record = json.loads(patched[RECORD_PATH])
    record["builds"][0]["recipes"][0]["files"] = []
    forged = patched | {A: SOURCE.encode(), RECORD_PATH: json.dumps(record).encode()}
    assert outcomes(forged, recipe(DELETION)) == ["applied"]


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"{", "malformed"), (b'{"format": 1, "builds": 3}', "malformed"), (b'{"format": 2}', "has format 2")],
)
def test_an_unreadable_record_stops_the_plan(content, words):
    with pytest.raises(SurroundingsError, match=words):
        plan(tree() | {RECORD_PATH: content}, recipe())
