"""The interpreter proof's scripts, run by real interpreters on real folders."""

import ast
import json
import os
import py_compile
import subprocess
import sys
from pathlib import Path

import pytest

from imagepatch.proof import in_container as inside
from imagepatch.proof.calls import call_of, source_of
from imagepatch.support.files import sha256
from tests.proof.shop import BUGGY, FIXED, package, serving_here, write_files

PYTHON = os.environ.get("IMAGEPATCH_TEST_PYTHON", sys.executable)
HOOK = """
import importlib.machinery, sys
class Loader(importlib.machinery.SourceFileLoader):
    def source_to_code(self, data, path, *_):
        return compile(data.replace(%r, b"items"), path, "exec")
class Finder:
    def find_spec(self, name, path, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if name == "shop.prices":
            spec.loader = Loader(name, spec.origin)
            return spec
sys.meta_path.insert(0, Finder())
"""


def call(function, folder, env=(), **arguments):
    done = subprocess.run(
        [PYTHON, "-SBc", source_of("bootstrap")],
        input=json.dumps(call_of(function, **arguments)) + "\n",
        env={"PATH": f"{Path(PYTHON).parent}:{os.defpath}", **dict(env)},
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])["answer"], done.stderr


class Tree:
    """`site` holds the patched shop and is on the import path; `work` is the working directory."""

    def __init__(self, root):
        self.root = root
        self.prices = root / "site/shop/prices.py"
        self.write(package("site", FIXED))
        (root / "work").mkdir()

    def write(self, files):
        write_files(files, self.root)

    def problems(self, path=None, module="shop.prices", content=FIXED, words=(), port=None):
        digest = None if content is None else sha256(content.encode())
        files = [{"path": str(path or self.prices), "module": module, "sha256": digest}]
        answer, _ = call(
            "launch.relay",
            self.root / "work",
            {"PYTHONPATH": str(self.root / "site")},
            python=PYTHON,
            words=list(map(str, words)),
            port=port,
            bootstrap=source_of("bootstrap"),
            call=call_of("resolve.check_imports", files=files),
        )
        return "\n".join(answer["problems"])


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


def test_a_patched_module_passes_without_running_its_package_or_writing_bytecode(tree):
    tree.write({"site/shop/__init__.py": "print(__path__)\nraise SystemExit('needs a GPU')\n"})
    assert tree.problems() == ""
    assert not list(tree.root.rglob("*.pyc"))


def test_other_bytes_fail(tree):
    tree.prices.write_text(BUGGY)
    assert "does not hold the patched bytes" in tree.problems()


@pytest.mark.parametrize(
    ("words", "shadow"),
    [
        ([], "work"),
        (["python3", "-um", "shop.server"], "work"),
        (["python3", "-W", "ignore", "-X", "dev", "../app/main.py"], "app"),
        (["../app/main.py", "-m"], "app"),
    ],
)
def test_the_first_import_path_follows_the_launch(tree, words, shadow):
    tree.write({"app/main.py": f"#!{PYTHON}\n", **package({"work": "app", "app": "work"}[shadow])})
    (tree.root / "app/main.py").chmod(0o755)
    assert tree.problems(words=words) == ""
    tree.write(package(shadow))
    assert f"imported from {tree.root}/{shadow}/shop/prices.py" in tree.problems(words=words)


def test_the_interpreters_flags_count(tree):
    assert "not on the import path" in tree.problems(words=["python3", "-uE", "-m", "shop.server"])


def test_the_serving_process_decides_over_the_settings(tree):
    with serving_here(tree.root / "elsewhere", BUGGY) as port:
        assert f"imported from {tree.root}/elsewhere/shop/prices.py" in tree.problems(port=port)


def test_a_module_in_the_working_directory_cannot_replace_the_checks_own(tree):
    tree.write({f"work/{name}.py": "raise SystemExit(1)" for name in ("json", "hashlib", "subprocess")})
    assert tree.problems() == ""


@pytest.mark.parametrize("mode", ["TIMESTAMP", "UNCHECKED_HASH"])
def test_stale_bytecode_fails_and_fresh_bytecode_passes(tree, mode):
    def compile_as(text):
        tree.prices.write_text(text)
        os.utime(tree.prices, (1, 1))
        code = (
            f"import py_compile as p; p.compile('prices.py', invalidation_mode=p.PycInvalidationMode.{mode})"
        )
        subprocess.run([PYTHON, "-c", code], cwd=tree.prices.parent, check=True)
        tree.prices.write_text(wanted)
        os.utime(tree.prices, (1, 1))

    wanted = "def f(x):\n    return x in {'a', 'b'}, 1e999 - 1e999, 1\n"
    compile_as(wanted)
    assert tree.problems(content=wanted) == ""
    compile_as(wanted.replace(", 1\n", ", 2\n"))
    assert "stale bytecode" in tree.problems(content=wanted)


def test_an_extension_or_a_package_of_the_same_name_wins(tree):
    tree.write({"site/shop/prices.so": ""})
    assert "compiled file" in tree.problems()
    tree.write({"site/shop/prices/__init__.py": ""})
    assert "prices/__init__.py: it does not hold" in tree.problems()


def test_a_module_hides_a_package(tree):
    tree.write({"work/shop.py": ""})
    assert "which is no package" in tree.problems()


def test_nested_namespace_packages_are_followed(tree):
    tree.write({"site/a/b/c/d.py": FIXED})
    assert tree.problems(tree.root / "site/a/b/c/d.py", "a.b.c.d") == ""


@pytest.mark.parametrize("installer", ["site/sitecustomize.py", "site/shop/__init__.py"])
def test_an_import_hook_passes_only_if_it_keeps_the_code(tree, installer):
    tree.write({installer: HOOK % b"no such text"})
    assert tree.problems() == ""
    tree.write({installer: HOOK % b"map(int, items)"})
    assert "an import hook" in tree.problems()


def test_a_package_that_moves_its_own_path_is_run(tree):
    tree.write({"site/shop/__init__.py": f"__path__.insert(0, '{tree.root}/old/shop')\n"})
    assert tree.problems() == ""
    tree.write(package("old"))
    assert "old/shop/prices.py: it does not hold" in tree.problems()


def test_a_module_replaced_at_start_up_fails(tree):
    tree.write(
        {"site/sitecustomize.py": "import sys; print('hi'); sys.modules['shop.prices'] = type(sys)('x')"}
    )
    assert "replaced while the interpreter starts" in tree.problems()


def test_source_that_does_not_compile_fails(tree):
    tree.prices.write_text("f(a=1, a=2)\n")
    assert "does not compile on Python 3." in tree.problems(content="f(a=1, a=2)\n")


def test_a_data_file_is_shadowed_with_its_package(tree):
    notes = tree.root / "site/shop/notes.txt"
    notes.write_text("open\n")
    assert tree.problems(notes, None, "open\n") == ""
    tree.write(package("work"))
    assert "work/shop/notes.txt: it does not hold" in tree.problems(notes, None, "open\n")


def test_a_deleted_module_must_be_gone(tree):
    assert "but it is there" in tree.problems(content=None)
    py_compile.compile(tree.prices, tree.prices.with_suffix(".pyc"))
    tree.prices.unlink()
    assert "still imports from" in tree.problems(content=None)
    tree.prices.with_suffix(".pyc").unlink()
    assert tree.problems(content=None) == ""


def test_a_probe_can_spawn_workers_and_gives_its_exit_code(tree):
    source = (
        "import multiprocessing\nfrom shop import prices\n"
        "def work(): print('total', prices.total('12'))\n"
        "if __name__ == '__main__':\n"
        "    worker = multiprocessing.get_context('spawn').Process(target=work)\n"
        "    worker.start(); worker.join(); raise SystemExit(4)\n"
    )
    (code, _), output = call("launch.run_probe", tree.root / "site", python=PYTHON, words=[], source=source)
    assert (code, output) == (4, "total 3\n")


@pytest.mark.parametrize(
    "script", sorted(Path(inside.__file__).parent.glob("*.py")), ids=lambda path: path.stem
)
def test_scripts_need_only_the_syntax_of_python_3_8_and_the_standard_library(script):
    nodes = list(ast.walk(ast.parse(script.read_text(), feature_version=(3, 8))))
    imported = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    imported += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names
