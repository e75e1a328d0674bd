"""Very deep and very long code gets the right result or a refusal that says why."""

import pytest

from tests.rewrite.engine import run

pytestmark = pytest.mark.slow

RENAME = {"replace": "old()", "with": "abs()"}
SHAPES = {
    "sum": lambda n: "x = old()" + " + 1" * n,
    "calls": lambda n: "x = old()" + ".f()" * n,
    "elifs": lambda n: "if 0: pass\n" + "elif 1: pass\n" * n + "else: old()",
    "lists": lambda n: "x = " + "[" * n + "old()" + "]" * n,
    "minus": lambda n: "x = " + "-" * n + "old()",
    "lambdas": lambda n: "x = " + "lambda: " * n + "old()",
    "blocks": lambda n: (
        "".join(" " * i + "if 1:\n" for i in range(min(n, 500))) + " " * min(n, 500) + "old()"
    ),
    "f-strings": lambda n: "x = " + "f'{" * n + "old()" + "}'" * n,
    "newer lists": lambda n: "type X = " + "[" * n + "old()" + "]" * n,
    "newer sum": lambda n: "type X = old()" + " + 1" * n,
    "newer lambdas": lambda n: "type X = " + "lambda: " * n + "old()",
    "newer lambda lists": lambda n: "type X = " + "lambda a, b: " * n + "old()",
    "newer wide list": lambda n: "type X = [" + "1, " * n + "old()]",
    "newer minus": lambda n: "type X = " + "-" * n + "old()",
}


@pytest.mark.parametrize("size", [12, 90, 400, 2500, pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", SHAPES)
def test_deep_code(shape, size):
    before = SHAPES[shape](size) + "\n"
    result = run([RENAME], before.encode())
    if size <= 12 or (size <= 400 and shape in ("sum", "calls", "elifs")) or shape == "newer wide list":
        assert result.outcome == "applied", result.finding
    if result.outcome == "applied":
        assert result.source.decode() == before.replace("old", "abs")
    else:
        assert result.outcome == "rejected"
        assert any(word in result.finding.message for word in ("deep", "nested", "indentation"))


@pytest.mark.parametrize(
    "before",
    [
        "x = [" + "old(), " * 3000 + "]\n",
        "old()  # comment\n" * 3000,
        "x = " + " or ".join(["old()"] * 3000) + "\n",
        "x = '" + "a" * 2_000_000 + "'; old()\n",
    ],
    ids=["list", "statements", "chain", "line"],
)
def test_long_code(before):
    result = run([RENAME | {"count": "all"}], before.encode())
    assert result.source.decode() == before.replace("old", "abs")


def test_many_anchors_in_one_block():
    result = run([{"insert": "abs()", "after": "old()", "count": "all"}], b"old()\n" * 2000)
    assert result.source == b"old()\nabs()\n" * 2000


def test_backtracking_is_bounded():
    holes = ", ".join(f"$$$A{number}, 1" for number in range(12))
    result = run([{"delete": f"[{holes}, 2]"}], b"[" + b"1, " * 200 + b"]")
    assert result.outcome == "rejected"
    assert "too many ways" in result.finding.message
