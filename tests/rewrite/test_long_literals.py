"""Most of a long literal is kept from libcst, which must make no difference to the result."""

import random

import libcst

from imagepatch.rewrite import remembered
from imagepatch.rewrite.codemods import outline
from tests.rewrite.engine import run

GAPS = [",\n    ", ",\n    ", ", ", ",  # é, (\n    ", ",\n\n    # above\n    ", ",\r\n    "]
SHAPES = {
    "[]": ["{}", "({})", "*[{}]", "'é' * {}"],
    "()": ["{}", "({}, 'a')"],
    "{}": ["{}: 0", "({}): (0)", "**dict(a={})"],
}


def test_the_result_is_that_of_an_edit_to_the_whole_literal(monkeypatch):
    chance = random.Random(1)
    for _ in range(30):
        brackets, forms = chance.choice(list(SHAPES.items()))
        gaps, at = chance.sample(GAPS, chance.randint(1, 2)), chance.choice([0, 1, 4, 15, 27, 29])
        items = [chance.choice(forms[:1] if n == at else forms).format(n + 1) for n in range(30)]
        text = "".join(item + chance.choice(gaps) for item in items)
        before = f"X = {brackets[0]}\n    {text}\n{brackets[1]}\n".encode()
        new = forms[0].format(99)
        edit = chance.choice(
            [
                {"replace": items[at], "with": new},
                {"insert": new, chance.choice(["before", "after"]): items[at]},
                {"insert": new, "in": "X", "at": chance.choice(["start", "end"])},
                {"delete": items[at]},
            ]
        )
        results = []
        for most in (10, 100):
            monkeypatch.setattr(outline, "_LONG_LIST", most)
            remembered.forget()
            results.append(run([edit], before))
        assert results[0].outcome == "applied", results[0].finding
        assert results[0].source == results[1].source


def test_libcst_gets_a_few_items_of_thousands_and_no_long_string(monkeypatch):
    given, parse = [], libcst.parse_module
    monkeypatch.setattr(libcst, "parse_module", lambda text: given.append(text) or parse(text))
    before = "X = [\n" + "".join(f"  {n},\n" for n in range(2000)) + "], (\n" + "'a'\n" * 3100 + ")\n"
    result = run([{"replace": "1000", "with": "-1"}], before.encode())
    assert result.source.decode() == before.replace("1000", "-1")
    assert 0 < max(map(len, given)) < 300
