import pytest

from imagepatch.rewrite.check.safety_net import review, same_tree

TYPING = "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from a import T\n"
TWO = "def f():\n    {}\n    pass\ndef g():\n    return n\n"


@pytest.mark.parametrize(
    ("before", "after", "says"),
    [
        ("f(a=1)", "f(a=1, a=2)", "does not compile: keyword argument repeated"),
        ("pass", "return", "does not compile"),
        ("def f(): a", "def f(): await a", "does not compile"),
        ("def f[T](): g(a=1)", "def f[T](): g(a=1, a=2)", "does not compile"),
        (None, "a", "`a` would be undefined"),
        ("import a\ndef f(): a", "def f(): a", "`a` would be undefined"),
        ("from a import *\nb", "b", "`b` would be undefined"),
        ("__all__ = ['a']\na = 1", "__all__ = ['a']", "`a` would be undefined"),
        ("from b import __all__\n__all__ += ['a']\na = 1", "from b import __all__\n__all__ += ['a']", "`a`"),
        ("a = 1\ndef f():\n  a\n", "a = 1\ndef f():\n  a\n  a = 2\n", "`a` would be undefined"),
        (TWO.format("global n; n = 1"), TWO.format("n = 1"), "`n` would be undefined"),
        (TWO.format("pass"), TWO.format("m"), "`m` would be undefined"),
        (TYPING + "def f(a: 'T'): a", TYPING + "def f(a: 'T'): T(a)", "only under `if TYPE_CHECKING`"),
        (TYPING, TYPING + "def f(a: T): a", "only under `if TYPE_CHECKING`"),
        ("{'a': 1}", "{'a': 1, 'a': 1}", "the key 'a' twice"),
        ("from a import b", "from c import b\nfrom a import b", "the definition of `b` twice"),
        ("{1: 0}", "{1: 0, 1.0: 0}", "the key 1.0 twice"),
        ("{a.b: 1}", "{a.b: 1, a.b: 2}", "the key a.b twice"),
        ("class A:\n def f(): 0", "class A:\n def f(): 0\n def f(): 1", "the definition of `f` twice"),
        ("def f(): f()", "def f(): f()\nclass f: 1", "the definition of `f` twice"),
    ],
)
def test_new_faults_are_found(before, after, says):
    (finding,) = review(before and before.encode(), after.encode(), "m.py").findings
    assert says in finding.message
    assert finding.excerpts


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import a.b", "import a.b, a.c\nimport a"),
        ("a", "b = a\na"),
        ("{1: 0, 1: 0}", "a = {1: 0, 1: 0}"),
        ("", "'\\d' is 1"),
        ("", "class A:\n @property\n def p(s): 0\n @p.setter\n def p(s, v): 0"),
        ("", "if 1:\n def f(): 0\nelse:\n def f(): 1"),
        (TYPING, TYPING + "def f(a: 'T'):\n    b: T = a"),
        ("", "from __future__ import annotations\n" + TYPING + "def f(a: T) -> T: a"),
        ("", TYPING + "else:\n    T = 1\nT"),
    ],
)
def test_old_faults_and_sound_code_pass(before, after):
    verdict = review(before.encode(), after.encode(), "m.py")
    assert (verdict.findings, verdict.not_run) == ((), ())


USER = "class A:\n    def m(self):\n        return os\n"
TWICE = "def f(): 0\n{}def f(): 1\n"


@pytest.mark.parametrize(
    ("before", "after", "keys"),
    [
        (f"import os\n{USER}", f"import os\nimport re\n{USER}", []),
        (f"import os\n{USER}", f"import re\n{USER}", ["undefined os in A.m"]),
        (f"import os\n{USER}", f"import os\n{USER}del os\n", ["undefined os in A.m"]),
        (f"def os(): 0\n{USER}", f"def re(): 0\n{USER}", ["undefined os in A.m"]),
        (USER, f"{USER}    def n(self):\n        return os\n", []),
        (USER, f"{USER}    def m(self):\n        return 1\n", ["repeated m in A"]),
        (USER, f"import A\n{USER}", ["repeated A"]),
        (TWICE.format("old = f\n"), TWICE.format(""), ["repeated f"]),
        ('"a"\ndef f(): 0\n', 'def f(): 0\n"a"\n', ["docstring"]),
        ("def f(): 0\n'a'\n", "def f(): 0\nb = 1\n'a'\n", []),
    ],
)
def test_a_change_outside_functions_is_judged_with_the_code_that_it_bears_on(before, after, keys):
    assert [each.key for each in review(before.encode(), after.encode(), "m.py").findings] == keys


def test_a_name_that_only_a_star_import_could_give_is_not_called_checked():
    verdict = review(b"from a import *\n", b"from a import *\nb\n", "m.py")
    assert (verdict.findings, verdict.not_run) == (
        (),
        ("undefined names: only an `import *` could provide b",),
    )


def test_syntax_newer_than_this_python_is_not_called_compiled():
    after = b"a = 1\nb = t'{a}'\n"
    try:
        compile(after, "m.py", "exec")
        wanted = []
    except SyntaxError:
        wanted = [True]
    verdict = review(b"", after, "m.py")
    assert not verdict.findings
    assert ["line 2" in reason for reason in verdict.not_run] == wanted


def test_same_tree_ignores_layout_and_nothing_else():
    assert same_tree(b"f(a,'b')  # c", b'f(\n a, "b",\n)')
    assert not same_tree(b"f(a=1, b=2)", b"f(b=2, a=1)")
    assert not same_tree(b"def f[T](): 0", b"def f[U](): 0")
    assert not same_tree(b"1", b"True")
    assert not same_tree(b"a", b"a b")


@pytest.mark.parametrize(
    ("above", "keys"),
    [
        ("n = 1", []),
        ("a, (n, b) = c = range(2)", []),
        ("a = [(n := 1) for _ in ()]", []),
        ("a = n", []),  # something other than the file binds it, as gettext binds `_`
        ("a: int = 1  # n", ["undefined n in f"]),
        ("a = [n for n in ()]", ["undefined n in f"]),
        ("n: int", ["undefined n in f"]),
    ],
)
def test_a_change_in_a_function_is_judged_with_the_assignments_above_it(above, keys):
    before, after = (f"{above}\ndef f():\n    return {value}\n".encode() for value in "0n")
    assert [each.key for each in review(before, after, "m.py").findings] == keys
