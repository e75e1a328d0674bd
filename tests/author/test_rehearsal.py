"""Other processes may work on a change's files, and the results are those that this one would find."""

import ctypes
import gc
import multiprocessing
import sys

import pytest

from imagepatch.author import compose
from imagepatch.author.infer import python_edits, rehearsal
from imagepatch.author.infer.example import most_example_lines
from imagepatch.rewrite import editing, remembered
from imagepatch.support import SILENT
from tests.author.trees import drafted, image_of

FILES = [(b"def f():\n    return %d\n" % n, b"def f():\n    return abs(%d)\n" % n, "m.py") for n in range(4)]


@pytest.fixture(autouse=True)
def _any_change_is_large(monkeypatch):
    monkeypatch.setattr(rehearsal, "LEAST_HUNKS", 0)
    monkeypatch.setattr(rehearsal, "core_count", lambda: 2)
    remembered.forget()
    usual = gc.get_threshold()
    yield
    gc.set_threshold(*usual)


def test_what_another_process_found_is_recalled_here(monkeypatch, tmp_path):
    (tmp_path / "signal.py").write_text("raise SystemExit('a copy that is being edited')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    expected = [python_edits.derive_edits(*file).edits for file in FILES]
    remembered.forget()
    monkeypatch.setattr(rehearsal, "_work", lambda jobs, taken: None)
    rehearsal.rehearse(FILES, SILENT)
    monkeypatch.setattr(python_edits, "_Deriver", None)
    assert [python_edits.derive_edits(*file).edits for file in FILES] == expected
    assert not multiprocessing.active_children()


def test_confirming_the_recipe_only_recalls_what_was_rehearsed(monkeypatch):
    before = b"def f(a):\n    g(a)\n    return a\n"
    after = b"import os\ndef f(a):\n    os.sync()\n    g(a)\n    print(a)\n    return abs(a)\n"

    def rehearse(files, _):
        rehearsal._work([(files[0], most_example_lines(is_first=True))], ctypes.c_long())
        monkeypatch.setattr(editing, "_apply", None)

    monkeypatch.setattr(compose, "rehearse", rehearse)
    draft = drafted("pkg/m.py", image_of({"pkg/m.py": before}), after)
    assert sum("insert" in edit for edit in draft.edits) == 2
    assert draft.examples


def test_a_file_that_cannot_be_done_is_left_to_the_caller():
    broken = (b"a = 1\n", b"a = (\n", "m.py")
    rehearsal.rehearse([broken, FILES[0]], SILENT)
    with pytest.raises(python_edits.NotStructuralError, match="does not parse"):
        python_edits.derive_edits(*broken)
