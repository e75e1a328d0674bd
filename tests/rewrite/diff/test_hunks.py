"""Hunks on files that are not quite the ones that they were made from."""

import random
from dataclasses import replace

import pytest

from imagepatch.rewrite.diff.hunks import apply_hunks
from imagepatch.rewrite.diff.unified import diff_bytes, parse_diff, unified_diff

BODY = b"    a\n    b\n    c\n    bug\n    d\n    e\n    f\n"
FIXED = BODY.replace(b"bug", b"fix")


def diff_of(before, after, heading=b""):
    return parse_diff(
        unified_diff(before, after, "m.py").encode().replace(b" @@\n", b" @@ %s\n" % heading), 1
    )[0]


def apply(diff, source):
    result = apply_hunks(diff, source, "m.py")
    assert result.outcome == "applied" or result.source == source
    return result


def test_hundreds_of_hunks_each_at_an_offset_of_its_own():
    rng = random.Random(0)
    blocks = [BODY.replace(b"\n", b" %d\n" % number) + b"\n" * 8 for number in range(600)]
    before = b"".join(blocks)
    diff = diff_of(before, before.replace(b"bug", b"fix\n    more"))
    moved = b"".join(b"# new\n" * rng.randrange(9) + block for block in blocks)
    result = apply(diff, moved)
    assert result.source == moved.replace(b"bug", b"fix\n    more")
    assert result.lines == tuple(n for n, line in enumerate(moved.split(b"\n"), 1) if b"bug" in line)
    assert apply(diff, result.source).outcome == "present"


def test_changed_context_is_drift_that_shows_the_nearest_code():
    result = apply(diff_of(BODY, FIXED), b"x\ny\n" + BODY.replace(b" a", b" A"))
    assert result.outcome == "drifted"
    assert (result.finding.excerpts[0].line, result.finding.excerpts[0].text[:5]) == (3, "    A")


def test_a_hunk_that_is_done_does_not_go_on_to_a_twin():
    diff = parse_diff(diff_bytes(BODY + b"-\n" + BODY, FIXED + b"-\n" + BODY, "m.py"), 1)[0]
    assert apply(diff, BODY + b"-\n" + BODY).source == FIXED + b"-\n" + BODY
    assert apply(diff, FIXED + b"-\n" + BODY).outcome == "present"


def test_without_an_index_line_a_line_number_does_not_choose_between_twins():
    """The file may as well have lost or gained a twin above."""
    diff = diff_of(BODY + b"-\n" + BODY, BODY + b"-\n" + FIXED)
    assert "fits 2 places" in apply(diff, BODY + b"-\n" + BODY).finding.message
    assert "fits 2 places" in apply(diff, b"#\n" * 8 + FIXED + b"-\n" + BODY).finding.message


def test_every_failing_hunk_is_reported_with_the_line_that_differs():
    blocks = [BODY.replace(b"\n", b"%d\n" % number) + b"\n" * 8 for number in range(4)]
    before = b"".join(blocks)
    changed = before.replace(b" c0", b" C0").replace(b"bug2", b"other").replace(b"    e3", b"    new\n    e3")
    finding = apply(diff_of(before, before.replace(b"bug", b"fix")), changed).finding
    assert finding.message.split("\n  ") == [
        "hunk 1 of 4 (line 1) of m.py does not fit: it expects '    c0', but line 3 is '    C0'",
        "hunk 3 of 4 (line 31) of m.py does not fit: it expects '    bug2', but line 34 is '    other'",
        "hunk 4 of 4 (line 46) of m.py does not fit: it expects '    e3', but line 51 is '    new'",
    ]
    assert len(finding.excerpts) == 3


def test_hundreds_of_hunks_over_identical_lines():
    hunks = b"".join(b"@@ -%d,3 +%d,3 @@\n x\n-x\n+y\n x\n" % (n, n) for n in range(1, 5000, 10))
    (diff,) = parse_diff(b"--- a/m\n+++ b/m\n" + hunks, 1)
    result = apply(diff, b"x\n" * 5000)
    assert result.source == (b"x\ny\n" + b"x\n" * 8) * 500
    assert apply(diff, result.source).outcome == "present"
    assert "too many lines that repeat" in apply(diff, b"#\n" + b"x\n" * 5000).finding.message


def test_a_twin_that_has_the_fix_does_not_pass_for_the_place():
    diff = diff_of(FIXED + BODY, FIXED + FIXED)
    assert apply(diff, FIXED + BODY).source == FIXED + FIXED
    moved = apply(diff, b"\n" * 6 + FIXED + BODY)
    assert (moved.outcome, moved.lines) == ("drifted", (17,))


def test_twins_that_have_moved_are_not_guessed():
    result = apply(diff_of(BODY, FIXED), b"#\n" + BODY + BODY)
    assert result.outcome == "mismatch"
    assert [shown.line for shown in result.finding.excerpts] == [2, 9]


def test_the_heading_tells_twins_apart():
    one, two = b"def one():\n" + BODY, b"def two():\n" + BODY
    diff = diff_of(one + two, one + two.replace(b"bug", b"fix"), b"def two():")
    moved = b"#\n" * 8 + one
    assert apply(diff, moved + two).source == moved + two.replace(b"bug", b"fix")
    rewritten = apply(diff, one + two.replace(b"bug", b"other"))
    assert rewritten.outcome == "drifted"
    assert "inside `def two():`" in rewritten.finding.message


def test_twins_that_both_change_are_told_apart_by_their_order():
    diff = diff_of(BODY + b"-\n" + BODY, FIXED + b"-\n" + FIXED.replace(b"fix", b"other"))
    assert apply(diff, b"#\n" + BODY + b"-\n" + BODY).source == b"#\n" + FIXED + b"-\n" + BODY.replace(
        b"bug", b"other"
    )


def test_a_diff_that_is_half_done_is_drift():
    other = BODY.upper().replace(b"BUG", b"bug")
    result = apply(
        diff_of(BODY + b"\n" + other, (BODY + b"\n" + other).replace(b"bug", b"fix")), FIXED + b"\n" + other
    )
    assert result.outcome == "drifted"
    assert "1 of the diff's 2 hunks" in result.finding.message


@pytest.mark.parametrize("after", [BODY + b"end\n", b"top\n" + BODY, BODY + BODY, BODY[:-1]])
def test_a_change_at_either_end_is_made_once(after):
    diff = diff_of(BODY, after)
    assert apply(diff, BODY).source == after
    assert apply(diff, after).outcome == "present"


def test_a_hunk_for_the_end_goes_nowhere_else():
    assert "at the file's end" in apply(diff_of(BODY, BODY + b"x\n"), BODY + b"y\n").finding.message


def test_an_insertion_with_no_context_is_not_guessed():
    diff = parse_diff(b"--- a/m\n+++ b/m\n@@ -2,0 +3 @@\n+x\n", 1)[0]
    assert apply(diff, BODY).outcome == "mismatch"


def test_line_endings_change_only_when_the_diff_is_about_them():
    crlf = BODY.replace(b"\n", b"\r\n")
    assert apply(diff_of(BODY, crlf), BODY).source == crlf
    assert apply(diff_of(crlf, crlf.replace(b"bug", b"fix")), BODY).source == FIXED


@pytest.mark.parametrize(("before", "after"), [(None, BODY), (None, b""), (BODY, None)])
def test_a_file_to_create_or_delete_must_hold_nothing_else(before, after):
    assert apply(diff_of(before, after), BODY + b"more\n").outcome == "drifted"


def test_repetitive_files_get_the_right_result_or_none():
    rng, applied = random.Random(0), 0
    for _ in range(400):
        lines = [b"%d\n" % rng.randrange(4) for _ in range(30)]
        before, at = b"".join(lines), rng.randrange(30)
        lines[at : at + rng.randrange(3)] = [b"%d\n" % rng.randrange(4) for _ in range(rng.randrange(3))]
        if (after := b"".join(lines)) != before:
            diff = diff_of(before, after)
            first = apply(diff, before)
            assert not first.outcome.ok or first.source == after, (before, after)
            assert first.outcome != "applied" or apply(diff, after).source == after
            applied += first.outcome == "applied"
    assert applied > 280


def methods(**bodies):
    return b"class A:\n" + b"".join(
        b"    def %s():\n%s\n" % (n.encode(), b"    g\n" + b + b"    h\n") for n, b in bodies.items()
    )


@pytest.mark.parametrize("heading", [b"", b"class A:", b"def b():"])
@pytest.mark.parametrize("sibling", [BODY, FIXED])
@pytest.mark.parametrize("above", [{}, {"z": BODY.upper()}, {"z": b"    z\n"}])
@pytest.mark.parametrize("drifted", [BODY.replace(b"bug", b"other"), BODY.replace(b"bug", b"bug\n    more")])
def test_a_sibling_does_not_stand_in_for_a_method_that_has_drifted(heading, sibling, above, drifted):
    diff = diff_of(methods(a=sibling, b=BODY), methods(a=sibling, b=FIXED), heading)
    diff = replace(diff, old_blob="1234567")
    assert apply(diff, methods(**above, a=sibling, b=drifted)).outcome == "drifted"
    unlike = BODY.upper()
    assert apply(diff, methods(**above, a=unlike, b=BODY)).source == methods(**above, a=unlike, b=FIXED)


def test_what_remains_at_the_hunks_own_line_outweighs_a_sibling_that_fits():
    diff = diff_of(methods(a=BODY, b=BODY), methods(a=BODY, b=FIXED), b"class A:")
    rewritten = b"    a\n    b\n    c\n    return other()\n"
    finding = apply(diff, methods(a=BODY, b=rewritten)).finding
    assert [(shown.label, shown.line) for shown in finding.excerpts] == [("found", 4), ("alike", 15)]


def test_a_heading_holds_when_its_parameters_change_but_not_when_it_is_gone():
    diff = diff_of(methods(a=BODY, b=BODY), methods(a=BODY, b=FIXED), b"def b(x):")
    assert apply(diff, methods(z=BODY, a=BODY, b=BODY)).source == methods(z=BODY, a=BODY, b=FIXED)
    assert "inside `def b(x):`" in apply(diff, methods(a=BODY)).finding.message
