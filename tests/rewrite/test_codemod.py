import pytest

from imagepatch.rewrite.codemods import user as codemod
from imagepatch.rewrite.codemods.user import check_codemod, run_codemod
from imagepatch.rewrite.edits import Codemod, EditError

pytestmark = pytest.mark.slow

RENAME = "return new.with_changes(value='b') if new.value == 'a' else new"


def run(body, source):
    code = "import libcst, os, sys\nclass Fix(libcst.CSTTransformer):\n  def leave_Name(self, old, new):\n"
    code += f"    {body}\n"
    return run_codemod(Codemod("fix.py", "Fix", code.encode()), source, "/lib/m.py")


def test_a_transformer_changes_its_nodes_and_no_other_byte(capfd):
    source = b"\xef\xbb\xbftry:\r\n  x = a\r\nexcept E :\r\n  pass\r\n\x0c\r\ny = a"
    result = run(f"print('seen'); os.write(1, b'raw'); {RENAME}", source)
    assert (result.outcome, result.lines) == ("applied", (2, 6))
    assert result.source == source.replace(b"= a", b"= b")
    printed = capfd.readouterr()
    assert printed.out == ""
    assert "seen" in printed.err


def test_a_command_gets_its_metadata_and_its_imports():
    code = b"""
from libcst.codemod import VisitorBasedCodemodCommand
from libcst.codemod.visitors import AddImportsVisitor
from libcst.metadata import QualifiedNameProvider

class Fix(VisitorBasedCodemodCommand):
    METADATA_DEPENDENCIES = (QualifiedNameProvider,)

    def leave_Call(self, old, new):
        if not QualifiedNameProvider.has_name(self, old.func, "os.getcwd"):
            return new
        AddImportsVisitor.add_needed_import(self.context, "paths", "cwd")
        return new.with_changes(func=new.func.with_changes(value="cwd"))
"""
    result = run_codemod(Codemod("fix.py", "Fix", code), b"from os import getcwd as g\n\nx = g()\n", "/m.py")
    assert result.source == b"from os import getcwd as g\nfrom paths import cwd\n\nx = cwd()\n"


def test_changing_nothing_is_drift_even_where_libcst_would_alter_the_file():
    source = b"try:\n  x\nexcept E :\n  pass\n"
    result = run(RENAME, source)
    assert (result.outcome, result.source) == ("drifted", source)


@pytest.mark.parametrize(
    ("body", "source", "said"),
    [
        ("return new.with_changes(value=new.value + '_')", b"a\n", "changes its own output again"),
        ("return libcst.Integer(str(abs(hash('a'))))", b"a\n", "two different results"),
        ("raise KeyError('k')", b"a\n", "raised KeyError at its line 4: 'k'"),
        ("sys.exit(0)", b"a\n", "raised SystemExit"),
        ("os.kill(os.getpid(), 9)", b"a\n", "signal 9"),
        ("return new.with_changes(value='if')", b"a\n", "invalid Python"),
        (RENAME, b"def (:\n", "does not parse"),
        (RENAME, b"try:\n  x\nexcept a :\n  pass\n", "line 3"),
    ],
)
def test_a_faulty_codemod_is_rejected_with_the_cause(body, source, said):
    result = run(body, source)
    assert (result.outcome, result.source) == ("rejected", source)
    assert said in result.finding.message


def test_long_chains_are_rewritten():
    source = b"x = " + b" + ".join([b"a"] * 600) + b"\n"
    assert run(RENAME, source).source == source.replace(b"a", b"b")


def test_an_endless_codemod_is_stopped(monkeypatch):
    monkeypatch.setattr(codemod, "TIME_LIMIT_SECONDS", 0.5)
    assert "did not finish" in run("import time; time.sleep(99)", b"a\n").finding.message


@pytest.mark.parametrize(
    ("code", "said"), [(b"class (", "not valid Python"), (b"raise SystemExit\nclass Fixx: ...", "`Fixx`")]
)
def test_the_static_check_runs_nothing(code, said):
    with pytest.raises(EditError) as error:
        check_codemod(Codemod("fix.py", "Fix", code))
    assert said in error.value.message + error.value.hint
