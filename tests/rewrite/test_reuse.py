"""A file that is parsed with the help of an earlier version, against a whole parse by `ast`."""

import ast
import random
import re
from dataclasses import replace

import pytest

from imagepatch.rewrite import Replace, Where, apply_edit, read, review
from imagepatch.rewrite.syntax import reuse
from imagepatch.rewrite.syntax.document import Document

METHODS = "".join(f"    @d\n    async def m{n}(self, a='é'):\n        return (a,\n{n})\n\n" for n in range(4))
FUNCTIONS = "".join(f"def f{n}(a):\n    b = a\n    return g(b, k={n})\n" for n in range(4))
TOP = "import os\nd = g = 0; e = (1,\n2)\n"
FILE = f"{TOP}class A:\n  k = 1\n  class B:\n{METHODS}  m = 2\n{FUNCTIONS}if d:\n  pass\n"
LINES = [
    *('"""\n', "    x = 1\n", "        x = 1\n", "if x:\n", "class C:\n", "\\\n", "(\n", "\r", "@e\n", ""),
    *("else: 0\n", "x = 1; \\\n", "y; z;\n", "\fx = 1\n", "if 0: 0\n", "  class D: pass\n", "# c\n", "\tx\n"),
]


def dumped(parse, text):
    try:
        return re.sub(r", \w+=None", "", ast.dump(parse(text), include_attributes=True))
    except SyntaxError as error:
        return error.msg, error.lineno


@pytest.mark.parametrize("long_class", [2, 400])
def test_any_change_gives_the_tree_or_the_error_of_a_whole_parse(monkeypatch, long_class):
    monkeypatch.setattr(reuse, "_LONG_CLASS_LINES", long_class)
    chance, reused = random.Random(1), 0
    for _ in range(400):
        Document(FILE.encode())
        lines, new = FILE.splitlines(keepends=True), chance.choice(LINES)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(lines) + 1)
            lines[at : at + chance.randint(0, 2)] = [new]
        text = "".join(lines)
        expected = dumped(ast.parse, text.replace("\r\n", "\n").replace("\r", "\n"))
        found = dumped(lambda text: Document(text.encode()).tree, text)
        assert found == expected if isinstance(expected, str) else not isinstance(found, str), text
        if isinstance(found, str):
            reused += any(hasattr(node, "parsed") for node in Document(text.encode()).tree.body)
    assert reused > 50


def test_a_fault_that_only_the_compiler_sees_is_found_after_a_sound_change():
    first = FILE.replace("k=1", "k=11").encode()
    assert not review(FILE.encode(), first, "a.py").findings
    assert read(first).is_known_to_compile
    (finding,) = review(first, first.replace(b"k=2", b"k=2, k=3"), "a.py").findings
    assert "keyword argument repeated" in finding.message
    assert not review(first, first.replace(b"k=2", b"k=2, j=3"), "a.py").findings


def test_a_function_is_searched_again_wherever_it_may_hold_a_place():
    edit = Replace("g($X, k=1)", "h($X)", count="all")
    scoped = replace(edit, where=Where("f0"))
    assert apply_edit(scoped, FUNCTIONS.encode(), "m.py").source == FUNCTIONS.encode()
    for above in ("", "x = 1\n"):
        content = (above + FUNCTIONS).encode()
        assert apply_edit(edit, content, "m.py").source == content.replace(b"g(b, k=1)", b"h(b)")
    changed = FUNCTIONS.replace("k=2", "k=1").encode()
    assert apply_edit(edit, changed, "m.py").source == changed.replace(b"g(b, k=1)", b"h(b)")


@pytest.mark.parametrize(
    "spelling",
    [
        *('"ta" "gs"', '"ta" "" u"gs"', '"ta"  # "\n"gs"', '"ta" \\\n"gs"', "'''ta'''r'gs'", '"ta\\\ngs"'),
        *(r'"t\x61gs"', r'"t\141gs"', r'"t\u0061gs"', r'"t\N{LATIN SMALL LETTER A}gs"'),
    ],
)
def test_a_string_is_found_however_it_is_spelled(spelling):
    content = f"def f(a):\n    return g({spelling})\n".encode()
    result = apply_edit(Replace("g('tags')", "h()"), content, "m.py")
    assert ast.unparse(ast.parse(result.source)) == "def f(a):\n    return h()"
    assert apply_edit(Replace("g('tag')", "h()"), content, "m.py").outcome == "drifted"
