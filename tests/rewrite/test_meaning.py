"""What counts as there already, and which rewrites would change their meaning."""

import json

import pytest

from imagepatch.formats import RECORD_PATH
from imagepatch.recipe import side_by_side
from imagepatch.rewrite import review
from tests.plan.trees import A, built, outcomes, plan, recipe, tree
from tests.rewrite.engine import run

HEADERS = "--- a/lib/a.py\n+++ b/lib/a.py\n"
TRY = "try: a\nexcept Exception: b\n"
GETENV = "from os import getenv\n_old = getenv\ndef getenv(k): return _old(k)\n"


def insert(code, **place):
    return {"insert": code} | {key.rstrip("_"): value for key, value in place.items()}


def replace(old, new, kind="replace"):
    return {kind: old, "with": new}


# fmt: off
@pytest.mark.parametrize(("edit", "source", "outcome"), [
    (insert("abs()", after="id()"), "abs()\nmin()\nid()", "applied"),
    (insert("abs()", after="id()"), "id()\nmin()\nabs()", "applied"),
    (insert("abs()", before="id()"), "id()\nabs()", "applied"),
    (insert("abs()", at="start"), "id()\nabs()", "applied"),
    (insert("'Doc.'", at="start"), "'Doc.'\nid()", "present"),
    (insert("except KeyError: b", before="except Exception:"), TRY + "except KeyError: b", "applied"),
    (insert("except KeyError: b", after="except Exception:"), TRY + "except KeyError: b", "rejected"),
    (insert("1", before="2"), "[2, 1]", "applied"),
    (insert("1", before="2"), "{2, 1}", "present"),
    (insert("k=1", after="j=2"), "f(k=1, j=2)", "present"),
    (insert("1: 2", at="end", in_="D"), "D = {1: 2, 3: 4}", "present"),
    (insert("1: 2", at="end", in_="D"), "D = {1: 2, 1: 4}", "rejected"),
    (insert("1: 2", at="end", in_="D"), "D = {1: 2, **E}", "rejected"),
    (insert("def g(): 0", at="end", in_="A"), "class A:\n def g(): 0\n x = 1", "present"),
    (insert("@id", before="def f():"), "@id\n@abs\ndef f(): 0", "present"),
    (replace("f()", "g()"), "def h():\n return\n g()", "rejected"),
    (replace("x.numpy()", "x.cpu().numpy()", "text"), "x.tolist()  # x.cpu().numpy()", "drifted"),
    (replace("x.numpy()", "x.cpu().numpy()", "text"), "x.cpu().numpy()  # not x.numpy()", "present"),
    (replace("f()", "# f()", "text"), "# f()", "present"),
    (replace("slow", "fast", "text"), "mode = 'fast'", "present"),
    (replace("slow", "fast", "text"), "mode = 'breakfast'\n'''\nfast\n'''", "drifted"),
    (replace("TIMEOUT = 5", "TIMEOUT = 60", "text"), "TIMEOUT = 600", "drifted"),
    (replace("TIMEOUT = 5", "TIMEOUT = 60", "text"), "TIMEOUT = 50", "drifted"),
    (replace("TIMEOUT = 5", "TIMEOUT = 60", "text"), "TIMEOUT = 60 * 10", "drifted"),
    (replace("TIMEOUT = 5", "TIMEOUT = 60", "text"), "TIMEOUT = 60  # seconds", "present"),
    (replace("return 1", "return 2", "text"), "def f(a): return 2 if a else 3", "drifted"),
    (replace("A = 1\n", "A = 2\n", "text"), "A = 2\nif A: 0", "present"),
    ({"import": "import json"}, "import json\nimport pickle as json", "drifted"),
    ({"import": "import json"}, "x = 1\njson = None", "rejected"),
    ({"import": "import json"}, "x = json\nimport json", "applied"),
    ({"import": "import json"}, "def f(): json\nimport json\nf()", "present"),
    ({"import": "from os import getenv"}, GETENV, "present"),
])
def test_present_needs_evidence_at_the_place(edit, source, outcome):
    assert run([edit], source.encode() + b"\n").outcome == outcome


@pytest.mark.parametrize(("edit", "bad", "says", "good"), [
    (replace("max($A, $B)", "max($A, key=lambda k: k * $B)"), "max(a, k)", "`k` would be captured",
     "max(a, j)"),
    (replace("f($B)", "def g(k):\n  return $B"), "f(k)", "`k` would be captured", "f(j)"),
    (replace("f($B)", "t = 0\nabs(t, $B)"), "f(t)", "`t` would be captured", "f(j)"),
    (replace("lambda k: $B", "lambda j: $B"), "k = 1\nlambda k: k", "`k` would be captured", "lambda k: 1"),
    (replace("f()", "(n := f())"), "n = 1\nf()", "`n` would be captured", "m = 1\nf()"),
    (replace("4", "LIMIT"), "LIMIT = 1\nmatch a:\n case 4: b", "match every value", "LIMIT = 1\nf(4)"),
    (replace("g()", "math.pi"), "import math\ndef f():\n g()\n import math", "read before",
     "import math\ndef f():\n import math\n g()"),
    (replace("g()", "os.sep"), "def f():\n for _ in a:\n  g()\n  import os", "read before",
     "def f():\n if a: import os\n if a and b: g()"),
    (insert("n = 1", at="start", in_="f"), "n = 0\ndef f(): n", "would become local", "n = 0\ndef f(): 0"),
    ({"delete": "global n"}, "n = 0\ndef f():\n global n\n n = 1", "would become local",
     "n = 0\ndef f():\n global n\n n"),
    (insert("id()", at="end", in_="f"), "def f():\n with a: return 1", "never run", "def f(): return 1"),
    (insert("id()", after="b"), "while 1:\n continue\n b", "never run", "while 1:\n b\n continue"),
    (insert("except OSError: id()", after="except $_:"), TRY, "never run", "try: a\nexcept KeyError: b"),
    (replace("g()", "id()"), "class A:\n def f():\n  g()\n def f(): 0", "never run",
     "class A:\n def f(): 0\n def f():\n  g()"),
    (insert("yield", at="end", in_="f"), "def f(): a", "become a generator", "def f(): yield a"),
    (replace("():\n", "():\n id()\n", "text"), "def f():\n 'Doc.'", "docstring", "def f():\n a"),
])
def test_a_rewrite_keeps_its_meaning_or_is_rejected(edit, bad, says, good):
    result = run([edit], bad.encode() + b"\n")
    assert result.outcome == "rejected"
    assert says in result.finding.message
    assert run([edit], good.encode() + b"\n").outcome == "applied"


@pytest.mark.parametrize(("before", "after"), [
    ("from os import getenv", GETENV),
    ("from a import Float, T", "from a import Float, T\ndef f(x: Float[T, 'batch']): 0"),
    ("a = 1", "def f(x: 'Other'): 0  # noqa: F821"),
    ("a = 1", "a = PythonFinalizationError"),
    ("def f():\n id()", "def f():\n return None\n id()"),
    ("def f(): 0", "def f():\n for i in 1, 2:\n  if i > 1: id(last)\n  last = i"),
    ("def f(): 0", "def f(a):\n if a: b = 1\n if a: id(b)"),
    ("import os\ndef f(): os", "import os\ndef f():\n import os\n os"),
    ("def f(): 0", "def f(a):\n match a:\n  case [b]: return b"),
])
def test_working_code_passes(before, after):
    assert review(before.encode(), after.encode(), "m.py").findings == ()
# fmt: on


def test_the_end_is_before_a_plain_return():
    result = run([insert("id()", at="end", in_="f")], b"def f(a):\n    return a\n")
    assert result.source == b"def f(a):\n    id()\n    return a\n"


def test_inserts_at_one_anchor_stay_present_across_recipes_and_builds():
    first, second = (
        recipe({"file": "lib/a.py", **insert(f"{name}()", after="id()")}, name=name)
        for name in ("min", "max")
    )
    fixed = built(built(tree("id()\n"), first), second)
    assert fixed[A] == b"id()\nmax()\nmin()\n"
    assert outcomes(fixed, first) == ["present"]
    assert plan(tree(fixed[A].decode()), *side_by_side([first, second])).changes == {}


def test_a_flat_source_past_the_limit_is_refused_before_it_is_parsed():
    result = run([replace("f()", "g()")], b"x = 1\n" * (1 << 20))
    assert result.outcome == "rejected"
    assert "limit of 500,000 tokens" in result.finding.message


def test_a_record_does_not_vouch_for_code_that_can_never_run():
    edit = {"file": "lib/a.py", **insert("id()", at="end", in_="f")}
    allow = [{"finding": "unreachable in f", "file": "lib/a.py", "reason": "Known."}]
    files = built(tree("def f():\n    return min()\n"), recipe(edit, allow=allow))
    assert outcomes(files, recipe(edit)) == ["present"]
    record = json.loads(files[RECORD_PATH])
    del record["builds"][0]["recipes"][0]["allow"]  # as the first release wrote it
    assert outcomes(files | {RECORD_PATH: json.dumps(record).encode()}, recipe(edit)) == ["rejected"]


@pytest.mark.parametrize(
    ("below", "outcome"),
    [("return e", "rejected"), ("e = 2\n return e", "applied"), ("return 0", "applied")],
)
@pytest.mark.parametrize(
    "edit",
    [
        replace("id(0)", "try: id(0)\nexcept KeyError as e: print(e)"),
        replace("id(0)", "for e in (1, 2): id(e)"),
        insert("try: id(1)\nexcept KeyError as e: print(e)", after="id(0)"),
    ],
)
def test_a_new_handler_or_loop_must_not_take_a_variable_in_use(edit, below, outcome):
    assert run([edit], f"def f(e):\n id(0)\n {below}\n".encode()).outcome == outcome


@pytest.mark.parametrize("word", ["global", "nonlocal"])
@pytest.mark.parametrize(
    ("edit", "before", "after"),
    [
        (insert("WORD a", before="id(0)"), "id(0)", "WORD a\n  id(0)"),
        (replace("WORD a", "WORD a, b"), "WORD a", "WORD a, b"),
        (replace("WORD $A, b", "WORD $A"), "WORD a, b", "WORD a"),
        (replace("$A = 1", "WORD $A\n$A = 2"), "a = 1", "WORD a\n  a = 2"),
    ],
)
def test_a_name_can_be_declared(word, edit, before, after):
    def source(body):
        return f"def f(a, b):\n def g():\n  {body}\n".replace("WORD", word).encode()

    edit = {key: value.replace("WORD", word) for key, value in edit.items()}
    assert run([edit], source(before)).source == source(after)


@pytest.mark.parametrize("kind", ["replace", "text", "patch"])
@pytest.mark.parametrize(
    ("above", "below", "outcome"),
    [
        ("    return 0\n", "", "rejected"),
        ("    if x:\n        raise KeyError\n    else:\n        return 0\n", "", "rejected"),
        ("", "\n\ndef f(x):\n    return 0\n", "rejected"),
        ("    if x:\n        return 0\n", "", "present"),
        ("", "\n\ng = f\n\n\ndef f(x):\n    return g(x)\n", "present"),
    ],
)
def test_no_kind_of_edit_is_present_in_code_that_can_never_run(tmp_path, kind, above, below, outcome):
    diff = HEADERS + "@@ -2,3 +2,3 @@\n     x.a()\n-    x.old()\n+    x.new()\n     x.b()\n"
    (tmp_path / "fix.diff").write_text(diff)
    edit = (
        {"patch": "fix.diff"}
        if kind == "patch"
        else {"file": "lib/a.py", **replace("x.old()", "x.new()", kind)}
    )
    source = f"def f(x):\n{above}    x.a()\n    x.new()\n    x.b()\n{below}"
    planned = plan(tree(source), recipe(edit, beside=tmp_path))
    assert [each.outcome for each in planned.reports] == [outcome]
    assert outcome == "present" or "can never run" in planned.error().message


def test_a_diff_that_works_is_present_though_a_part_of_it_is_dead(tmp_path):
    diff = HEADERS + "@@ -1,2 +1,5 @@\n def f(x):\n+    x.a()\n+    return 0\n+    x.b()\n     x.c()\n"
    (tmp_path / "fix.diff").write_text(diff)
    source = "def f(x):\n    x.a()\n    return 0\n    x.b()\n    x.c()\n"
    assert outcomes(tree(source), recipe({"patch": "fix.diff"}, beside=tmp_path)) == ["present"]


def test_a_live_import_does_not_vouch_for_a_dead_hunk(tmp_path):
    hunks = (
        "@@ -1,1 +1,2 @@\n+import re\n import os\n@@ -4,2 +5,2 @@\n     x.a()\n-    x.old()\n+    x.new(re)\n"
    )
    (tmp_path / "fix.diff").write_text(HEADERS + hunks)
    fix, source = (
        recipe({"patch": "fix.diff"}, beside=tmp_path),
        "import re\nimport os\ndef f(x):\n    {}\n    x.a()\n    x.new(re)\n",
    )
    assert outcomes(tree(source.format("pass")), fix) == ["present"]
    assert "can never run" in plan(tree(source.format("return")), fix).error().message


def test_the_unchanged_lines_of_a_text_do_not_vouch_for_the_changed_one():
    edit = {"file": "lib/a.py", "text": "return 0\n    x.old()", "with": "return 0\n    x.new()"}
    assert outcomes(tree("def f(x):\n    if x:\n        return 0\n    x.new()\n"), recipe(edit)) == [
        "present"
    ]
    assert (
        "can never run" in plan(tree("def f(x):\n    return 0\n    x.new()\n"), recipe(edit)).error().message
    )
