"""A file that is parsed with the help of an earlier version, against a whole parse by `ast`."""

import ast
import random
import re

from imagepatch.rewrite import read, review
from imagepatch.rewrite.syntax.document import Document

METHODS = "".join(f"    @d\n    async def m{n}(self, a='é'):\n        return (a,\n{n})\n\n" for n in range(4))
FUNCTIONS = "".join(f"def f{n}(a):\n    b = a\n    return g(b, k={n})\n" for n in range(4))
FILE = f"def d(): pass\ndef g(): pass\nclass A:\n  class B:\n{METHODS}{FUNCTIONS}"
LINES = ['"""\n', "    x = 1\n", "        x = 1\n", "if x:\n", "class C:\n", "\\\n", "(\n", "\r", "@e\n", ""]


def dumped(parse, text):
    try:
        return re.sub(r", \w+=None", "", ast.dump(parse(text), include_attributes=True))
    except SyntaxError as error:
        return error.msg, error.lineno


def test_any_change_gives_the_tree_or_the_error_of_a_whole_parse():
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
