import pytest
from hypothesis import given
from hypothesis import strategies as st

from imagepatch.rewrite.edits import EditError, ReplaceText
from imagepatch.rewrite.text import check_text, replace_text


def run(old, new, source, count=1):
    return replace_text(ReplaceText(old, new, count), source, "a.json")


@pytest.mark.parametrize(
    ("old", "new", "count", "before", "after", "again"),
    [
        ("1", "2", 1, b"a: 1\n", b"a: 2\n", "present"),
        ("a", "a, b", 1, b"[a]", b"[a, b]", "present"),
        ("a, b", "a", 1, b"[a, b]", b"[a]", "present"),
        ("x", "y", 2, b"x x", b"y y", "present"),
        ("x", "y", "all", b"x x x", b"y y y", "drifted"),
        ("x\n", "", 1, b"a\nx\nb\n", b"a\nb\n", "drifted"),
        ("a", "a!", 1, b"a! a", b"a! a!", "drifted"),
        ("a\nb", "a\nc\nb", 1, b"a\r\nb\r\n", b"a\r\nc\r\nb\r\n", "present"),
        ("b", "b\nc", 1, b"a\r\nb", b"a\r\nb\r\nc", "present"),
        ("\nb", "\nc", 1, b"a\r\nb\r\n", b"a\r\nc\r\n", "present"),
        (".*", "\\1 $& é", 1, b"\xff .* \x00", b"\xff \\1 $& \xc3\xa9 \x00", "present"),
    ],
)
def test_first_and_second_run(old, new, count, before, after, again):
    first = run(old, new, before, count)
    assert (first.outcome, first.source) == ("applied", after)
    second = run(old, new, after, count)
    assert (second.outcome, second.source) == (again, after)


def test_a_wrong_count_shows_each_place():
    result = run("x", "y", b"x\n-\nx = 2\n")
    assert result.outcome == "mismatch"
    assert [(shown.line, shown.text) for shown in result.finding.excerpts] == [(1, "x"), (3, "x = 2")]
    assert "count: 2" in result.finding.hint


def test_overlapping_places_are_not_guessed():
    assert run("aa", "b", b"aaa").outcome == "mismatch"


def test_a_result_that_forms_the_text_anew_is_rejected():
    result = run("ab", "", b"aabb")
    assert (result.outcome, result.source) == ("rejected", b"aabb")


def test_drift_shows_the_nearest_line():
    result = run('"max_tokens": 4096', '"max_tokens": 8192', b'{\n  "a": 1,\n  "max_tokens": 2048,\n}\n')
    assert result.outcome == "drifted"
    assert [(shown.line, shown.text) for shown in result.finding.excerpts] == [(3, '  "max_tokens": 2048,')]


@pytest.mark.parametrize(("old", "hint"), [("a b\n", "`|-`"), ("a  b", "other spacing")])
def test_drift_names_a_yaml_mistake(old, hint):
    assert hint in run(old, "z", b"a b c\n").finding.hint


@pytest.mark.parametrize(("old", "new", "key"), [("", "a", "text"), ("a", "a", "with")])
def test_an_edit_that_cannot_work_is_refused(old, new, key):
    with pytest.raises(EditError) as error:
        check_text(ReplaceText(old, new))
    assert error.value.key == key


@given(st.text("ab\n", min_size=1, max_size=3), st.text("ab\n", max_size=4), st.text("ab\n", max_size=12))
def test_no_edit_applies_twice(old, new, source):
    if old != new:
        first = run(old, new, source.encode(), "all")
        assert run(old, new, first.source, "all").source == first.source
        if first.outcome == "applied" and old not in new:
            assert first.source.decode() == source.replace(old, new)


def test_places_that_fill_a_run_exactly_are_not_in_doubt():
    edit = ReplaceText("  ", "\t", "all")
    assert replace_text(edit, b"    x", "f").source == b"\t\tx"
    assert replace_text(edit, b"   x", "f").outcome == "mismatch"
