"""What fails, and whether the message lets a user mend the recipe."""

import subprocess
import sys

import pytest

from imagepatch.rewrite.check.assertions import check_assertion
from imagepatch.rewrite.editing import apply_edit, validate
from imagepatch.rewrite.edits import AddImport, Assertion, Delete, EditError, Insert, Replace, Where

CPU = Replace("$X.numpy()", "$X.cpu().numpy()")
BACKEND = b'''class PilBackend:
    def process_image(self, image):
        """Calls image.numpy()."""
        kind = get_kind(image, "pil")
        if kind == 1:
            image = image.detach().numpy()
        return image

    def resize(self, image):
        return image.tolist()
'''


@pytest.mark.parametrize(
    ("edit", "key", "says"),
    [
        (Replace("f(", "g"), "replace", "brackets"),
        (Replace("a) + (b", "g"), "replace", "brackets"),
        (Replace("hello world", "g"), "replace", "YAML strips its own quotes"),
        (Replace("f($X)", "g($Y)"), "with", "`$Y`, which nothing binds"),
        (Replace("f($_)", "g($_)"), "with", "`$_`, which nothing binds"),
        (Replace("f($$$X)", "g($X)"), "with", "`$X`, which nothing binds"),
        (Replace("f($X, $$$X)", "g"), "replace", "both `$X` and `$$$X`"),
        (Replace("f($$X)", "g"), "replace", "not a hole"),
        (Replace("f(a$X)", "g"), "replace", "not a hole"),
        (Replace("return $$$X", "pass"), "replace", "items of a list"),
        (Replace("$X", "f($X)"), "replace", "only a hole"),
        (Replace("f('a')", 'f("a",)'), "with", "the same code"),
        (Replace("f()", " "), "with", "use `delete`"),
        (Replace("if a:", "a"), "with", "both must be headers"),
        (Replace("if a:", "elif b:\n    pass"), "with", "both must be headers"),
        (Replace('"k": 1', "return"), "with", "`replace` is a dict entry, but `with` is statements"),
        (Delete("# comment"), "delete", "holds no code"),
        (Delete("a", Where("A::b")), "in", "not a dotted name"),
        (Delete("a", Where(inside="f(")), "inside", "brackets"),
        (Delete("a", count=0), "count", "1 or more"),
        (Delete("-" * 300 + "a"), "delete", "nested"),
        (Delete("[" * 3000 + "]" * 3000), "delete", "nested"),
        (Insert("if a:", "start"), "insert", "no body"),
        (Insert("return", "after", '"k": 1'), "insert", "cannot stand beside a dict entry"),
        (AddImport("a = 1"), "import", "not an import"),
        (Assertion("a b"), "has", "not Python"),
    ],
)
def test_an_edit_that_can_never_work_is_refused_on_loading(edit, key, says):
    with pytest.raises(EditError) as caught:
        validate(edit)
    assert caught.value.key == key
    assert says in f"{caught.value.message} {caught.value.hint}"


@pytest.mark.parametrize(
    ("edit", "message", "hint", "lines"),
    [
        (
            Replace("image.numpy()", "image.cpu().numpy()", Where("PilBackend.process_image")),
            "no `image.numpy()` in PilBackend.process_image",
            "only in a comment, in a string",
            [6],
        ),
        (Delete("kind = get_type(image)"), "no `kind = get_type(image)` in m.py", "Update the pattern", [4]),
        (
            Delete("$X.numpy()", Where("PilBackend.preprocess")),
            "no definition of `PilBackend.preprocess` in m.py",
            "The pattern occurs in `PilBackend.process_image`",
            [2, 6],
        ),
        (Delete("x", Where("resize")), "no definition of `resize`", "Did you mean `PilBackend.resize`?", [9]),
        (
            Replace("$X.tolist()", "list($X)", Where("PilBackend.process_image")),
            "no `$X.tolist()` in PilBackend.process_image",
            "It occurs in `PilBackend.resize`",
            [10],
        ),
        (Replace("pil", "torch"), "no `pil` in m.py", 'The code has `"pil"`. YAML strips', [4]),
        (
            Delete("image", Where(inside="if kind == 2:")),
            "no `if kind == 2:` in m.py, which `inside`",
            "",
            [5],
        ),
        (Delete("image.detach()"), "no `image.detach()` in m.py", "not as something that this edit can", [6]),
        (Replace("image.shape", "image.detach", count=2), "no `image.shape`", "in 1 place,", [6]),
    ],
)
def test_drift_shows_where_to_look(edit, message, hint, lines):
    result = apply_edit(edit, BACKEND, "/site/m.py")
    assert result.outcome == "drifted"
    assert result.finding.message.startswith(message)
    assert hint in result.finding.hint
    assert set(lines) <= {excerpt.line for excerpt in result.finding.excerpts}
    for excerpt in result.finding.excerpts:
        assert excerpt.text.splitlines()[0] == BACKEND.decode().splitlines()[excerpt.line - 1]


def test_a_mismatch_shows_each_place():
    result = apply_edit(CPU, b"a.numpy()\nb.cpu().numpy()\nc.numpy()\n", "m.py")
    assert (result.outcome, result.lines) == ("mismatch", (1, 3))
    assert result.finding.message == "`$X.numpy()` is in 2 places in m.py, but `count` is 1"
    assert [(each.label, each.line) for each in result.finding.excerpts] == [
        ("found", 1),
        ("found", 3),
        ("done", 2),
    ]


@pytest.mark.parametrize(
    ("edit", "source", "outcome"),
    [
        (Replace("$X.numpy()", "$X.cpu().numpy()", count="all"), "a.cpu().numpy()", "drifted"),
        (Replace("f($X)", "$X"), "a", "drifted"),
        (Replace("f($X)", "g($X)"), "g(f(1))", "applied"),
        (Replace("f($X)", "$X and ok"), "f(a) and ok", "applied"),
        (Replace("f($$$A, k=$V)", "f($$$A)"), "f(a)", "present"),
        (Replace("k=1", "k=1, j=2"), "f(j=2, m=0, k=1)", "present"),
        (Replace("if a:", "if b:"), "if c: pass\nelif a: pass", "drifted"),
        (Replace("if a:", "if b:", Where("f")), "if b:\n  def f(): pass", "drifted"),
        (Replace("f(a, b)", "g()"), "f(b, a)", "drifted"),
        (Replace("k=1", "k=2"), "def f(k: int = 1): pass", "drifted"),
        (Replace("a and b", "c"), "b and a", "drifted"),
        (Insert("b()", "after", "a()"), "b()\nc()\na()", "applied"),
        (Insert("b()", "after", "a()"), "if c:\n  b()\na()", "applied"),
        (Insert("b()", "after", "a()"), "b()", "drifted"),
        (Insert("f(2)", "after", "f($_)"), "f(1)\nf(2)", "present"),
        (Insert("b()", "after", "a()"), "a()\na()", "mismatch"),
        (AddImport("from a import b"), "from a import c, b", "present"),
        (AddImport("from a import b"), "from a import b as c", "applied"),
        (AddImport("import a"), "if TYPE_CHECKING:\n  import a", "applied"),
    ],
)
def test_what_counts_as_done(edit, source, outcome):
    assert apply_edit(edit, source.encode(), "m.py").outcome == outcome


@pytest.mark.parametrize(
    ("edit", "source", "says"),
    [
        (Replace("f($A, $B)", "f($B, $A)"), b"f(1, 2)", "would change it again"),
        (Replace("a", "a()"), b"a = 1", "not valid Python"),
        (Replace("x[$I]", "f($I)"), b"x[1:2]", "not valid Python"),
        (Replace("f($X)", "$X + '\\n'"), b'f"{f(a)}"', "before Python 3.12"),
        (Replace("a", "b"), b'f"{a=}"', "prints its own code"),
        (Delete("1"), b"{1}", "`{}` is a dict"),
        (Delete("except E:"), b"try: a\nexcept E: b", "left with only `try`"),
        (Delete("for a in b:"), b"for a in b: c\nelse: d", "left with only `else`"),
        (Insert("return", "end", where=Where("X")), b"X = 1", "no block or collection"),
        (Replace("a", "'\u20ac'"), b"# coding: latin-1\na", "has no '\u20ac'"),
        (CPU, b"print 'a'", "m.py is not valid Python"),
        (CPU, b"a.numpy()\xff", "m.py is not valid Python"),
        (CPU, b"a.numpy()\0", "m.py is not valid Python"),
        (CPU, b"def f[1](): a.numpy()", "m.py is not valid Python"),
    ],
)
def test_what_cannot_be_written_safely_is_rejected(edit, source, says):
    result = apply_edit(edit, source, "m.py")
    assert (result.outcome, result.source) == ("rejected", source)
    assert says in result.finding.message


@pytest.mark.parametrize(
    ("written", "says"),
    [("a.cpu.numpy()  # why\n", "other code than was asked for"), ("a.cpu().numpy()\n", "lose a comment")],
)
def test_a_fault_of_a_codemod_is_caught(monkeypatch, written, says):
    monkeypatch.setattr("imagepatch.rewrite.codemods.builtin.rewritten", lambda *_: written)
    result = apply_edit(CPU, b"a.numpy()  # why\n", "m.py")
    assert result.outcome == "rejected"
    assert says in result.finding.message


@pytest.mark.parametrize(
    ("pattern", "source", "meant"),
    [
        ("def f($$$_):", b"def f(a) -> int: pass", "def f($$$_) -> $_:"),
        ("def f(a):", b"async def f(a): pass", "async def f(a):"),
        ("if a:", b"if z: pass\nelif a: pass", "elif a:"),
        ("except E:", b"try: pass\nexcept E as e: pass", "except E as $_:"),
    ],
)
def test_drift_names_what_a_header_leaves_out(pattern, source, meant):
    assert f"The code has `{meant}`" in apply_edit(Delete(pattern), source, "m.py").finding.hint


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "shift_jis", "utf-8"])
def test_a_declared_encoding_is_kept(encoding):
    text = f"#!/bin/python\r# coding: {encoding}\rs = '\u00a7'; a.numpy()\r"
    result = apply_edit(CPU, text.encode(encoding), "m.py")
    assert (result.source, result.lines) == (text.replace(".numpy", ".cpu().numpy").encode(encoding), (3,))


@pytest.mark.parametrize(
    ("assertion", "says"),
    [
        (Assertion("$X.numpy()"), None),
        (Assertion("return $_", count=2), None),
        (Assertion("image.numpy()", lacks=True), None),
        (Assertion("$X.numpy()", where=Where(inside="if kind == 1:")), None),
        (Assertion("return $_", count=1), "is in 2 places in m.py, and must be in 1"),
        (Assertion("$X.numpy()", lacks=True), "is in 1 place in m.py, and must be in none"),
        (Assertion("image.numpy()"), "no `image.numpy()` in m.py"),
        (Assertion("x", lacks=True, where=Where("Gone")), "no definition of `Gone`"),
        (Assertion("x", lacks=True, where=Where(inside="gone()")), "no `gone()`"),
    ],
)
def test_assertions(assertion, says):
    finding = check_assertion(assertion, BACKEND, "m.py")
    assert finding is None if says is None else says in finding.message


def test_no_assertion_holds_in_a_file_that_is_not_python():
    assert "not valid Python" in check_assertion(Assertion("x", lacks=True), b"{%", "m.py").message


@pytest.mark.parametrize(
    ("source", "printed"),
    [("f(k=1)", "applied True"), ("f(k=2)", "present False"), ("f(j=1)", "drifted False")],
)
def test_only_an_edit_that_changes_a_file_pays_for_importing_libcst(source, printed):
    script = (
        "import sys; from tests.rewrite.engine import run;"
        f"print(run([{{'replace': 'k=1', 'with': 'k=2'}}], b'{source}').outcome, 'libcst' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == printed


def test_loading_recipes_and_the_commands_does_not_import_libcst():
    script = (
        "import glob, sys, imagepatch.cli.main, imagepatch.workflows, imagepatch.audit, imagepatch.author;"
        "from imagepatch.recipe import load_recipes;"
        "print(len(load_recipes(glob.glob('tests/hot_patches/*.yaml'))) > 5, 'libcst' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True False\n"
