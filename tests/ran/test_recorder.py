"""The recorder on real Pythons."""

import json
import py_compile
from pathlib import Path

import pytest
import yaml

from tests.ran.rig import VERSIONS, Rig, python_of
from tests.support.torch_env import torch_prefix

CASES = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_bytes())
EDIT = ("def f(x=0):\n    return x + 1\n", "def f(x=0):\n    return x + 2\n")


@pytest.fixture(params=["own", *(pytest.param(each, marks=pytest.mark.heavy) for each in VERSIONS)])
def rig(request, tmp_path, monkeypatch):
    return Rig(python_of(request.param), tmp_path, monkeypatch)


def test_an_edit_has_run_only_when_its_changed_code_has(rig):
    def do(key):
        steps = (f"exec({case.get(key, '')!r}, vars(__import__({name!r})))" for name, case in CASES.items())
        rig.run("-W", "error", "-c", "\n".join(steps))
        return rig.verdicts()

    rig.install({name: case["sources"] for name, case in CASES.items()})
    assert do("misses") == {name: case["lines"] for name, case in CASES.items()}
    rig.install({name: case["sources"] for name, case in CASES.items()})
    assert do("reaches") == dict.fromkeys(CASES, True)


def test_comments_and_docstrings_are_no_code(rig):
    rig.install({"a": (EDIT[0], 'def f(x=0):  # why\n    """Doc."""\n    return (x +\n 1)\n')})
    rig.run("-c", "import a; a.f()")
    assert rig.verdicts() == {"a": None}
    assert not rig.edits["a"].changes_code


def test_an_edit_for_type_checkers_alone_has_not_run(rig):
    guard = "import typing\nif typing.TYPE_CHECKING:\n    import no\n"
    rig.install({"a": (guard, f"{guard}    import nor\n")})
    rig.run("-c", "import a")
    assert rig.verdicts() == {"a": [4]}


WORKERS = """
import multiprocessing, os, signal, subprocess, sys, threading

def work(name):
    __import__(name).f()
    os.kill(os.getpid(), signal.SIGKILL)

if __name__ == "__main__":
    import fork, threaded
    for method in ("fork", "spawn", "forkserver"):
        worker = multiprocessing.get_context(method).Process(target=work, args=(method,))
        worker.start()
        worker.join()
        assert worker.exitcode == -9
    subprocess.run([sys.executable, "-Ic", "import isolated; isolated.f()"], env={}, cwd="/", check=True)
    subprocess.run([sys.executable, "-c", "import os, daemon; os.closerange(3, 999); daemon.f()"], check=True)
    threading.Thread(target=threaded.f).start()
    import linked
    linked.f()
"""


def test_every_process_and_thread_is_recorded_and_so_is_the_main_script(rig, tmp_path):
    names = ["fork", "spawn", "forkserver", "isolated", "daemon", "threaded", "target"]
    script = (WORKERS.replace("SIGKILL", "SIGTERM").replace("-9", "-15"), WORKERS)
    module = ("", "if __name__ == '__main__':\n    print('as a module')\n")
    rig.install({**dict.fromkeys([*names, "unused"], EDIT), "script": script, "module": module})
    (rig.site / "linked.py").symlink_to("target.py")
    (rig.site / "sitecustomize.py").write_text("print('customized')")
    assert "customized" in rig.run(rig.site / "script.py", cwd=tmp_path)
    assert "as a module" in rig.run("-m", "module")
    assert rig.verdicts() == {**dict.fromkeys([*names, "script", "module"], True), "unused": [2]}


@pytest.mark.parametrize(
    ("ending", "code", "said"), [("exit(7)", 7, ""), ("1 / 0", 1, "line 3, in <module>")]
)
def test_a_main_script_runs_once_and_ends_as_it_would_have(rig, ending, code, said):
    rig.install({"script": ("", f"import atexit\natexit.register(print, 'bye', __name__)\n{ending}\n")})
    output = rig.run(rig.site / "script.py", exits=code)
    assert output.count("bye __main__") == 1
    assert said in output
    assert rig.verdicts() == {"script": True}


def test_sources_caches_and_tracers_are_left_alone(rig):
    rig.install({"a": EDIT})
    code = """
import inspect, json, marshal, sys, a
lines = set()
def trace(frame, event, argument):
    if frame.f_code is a.f.__code__ and event == "line":
        lines.add(frame.f_lineno)
    return trace
sys.settrace(trace)
a.f()
cached = marshal.loads(open(a.__spec__.cached, "rb").read()[16:])
print(json.dumps([inspect.getsource(a.f), list(lines), cached == compile(inspect.getsource(a), "", "exec")]))
"""
    for _ in ("writes the cache", "reads it"):
        assert json.loads(rig.run("-Ec", code)) == [EDIT[1], [2], True]
    assert rig.verdicts() == {"a": True}


def test_code_that_runs_as_python_exits_is_recorded(rig):
    source = "class A:\n    def __del__(self):\n        self.x = {}\nkept = A()\n"
    rig.install({"a": (source.format(1), source.format(2))})
    assert rig.run("-c", "import a") == ""
    assert rig.verdicts() == {"a": True}


def test_the_bytecode_that_numba_reads_is_left_alone(rig):
    (rig.site / "numba.py").write_text("def njit(f):\n    assert not f.__code__.co_names\n")
    rig.install({"a": tuple(f"from numba import njit as fast\n@fast\n{each}" for each in EDIT)})
    rig.run("-c", "import a")
    assert rig.verdicts() == {"a": None}


def test_a_dropped_assertion_has_not_run(rig):
    rig.install({"a": ("", "assert 1\n")})
    rig.run("-Oc", "import a")
    assert rig.verdicts() == {"a": [1]}


@pytest.mark.parametrize(
    "arguments",
    [
        ["-Sc", "import a; a.f()"],
        ["-c", "import subprocess, sys; subprocess.run([sys.executable, '-BS', '-c', 'import a; a.f()'])"],
        ["-c", "exec(open('a.py').read()); f()"],
        ["-c", "exec(compile(open('a.py').read(), 'a.py', 'exec')); f()"],
    ],
)
def test_what_was_not_recorded_is_not_said_not_to_have_run(rig, arguments):
    rig.install({"a": EDIT})
    rig.run(*arguments, cwd=rig.site)
    assert rig.verdicts() == {"a": None}


def test_stale_bytecode_is_not_hidden(tmp_path, monkeypatch):
    rig = Rig(python_of("own"), tmp_path, monkeypatch)
    (rig.site / "a.py").write_text(EDIT[0])
    py_compile.compile(rig.site / "a.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    rig.install({"a": EDIT})
    assert rig.run("-c", "import a; print(a.f())") == "1\n"
    assert rig.verdicts() == {"a": None}


@pytest.mark.heavy
def test_syntax_newer_than_that_of_the_python_running_imagepatch(tmp_path, monkeypatch):
    rig = Rig(python_of(VERSIONS[-1]), tmp_path, monkeypatch)
    source = "type A = {0}\ndef f[T: {0}](x):\n match x:\n  case {0}:\n   return t'{{x}}{0}'\n"
    rig.install({"a": (source.format(1), source.format(2))})
    rig.run("-c", "import a; a.f(1)")
    assert rig.verdicts() == {"a": [5]}
    rig.run("-c", "import a; a.f(2)")
    assert b"unseen" not in rig.log.read_bytes()
    rig.edits["a"].report.lines_not_run = []
    assert rig.verdicts() == {"a": True}


@pytest.mark.heavy
def test_dynamo_compiles_one_graph_and_its_code_is_not_judged(tmp_path, monkeypatch):
    rig = Rig(torch_prefix() / "bin/python", tmp_path, monkeypatch, "--system-site-packages")
    scripted = tuple(f"import torch\n@torch.jit.script\n{each.replace('x=0', 'x')}" for each in EDIT)
    rig.install({"traced": EDIT, "eager": EDIT, "scripted": scripted})
    code = """
import torch, traced, eager, scripted
graphs = []
def backend(graph, inputs):
    graphs.append(graph)
    return graph.forward
x = torch.ones(1)
compiled = torch.compile(lambda x: eager.f(traced.f(x)), fullgraph=True, backend=backend)
assert compiled(x) == 5 and eager.f(x) == 3 and compiled(x) == 5 and scripted.f(x) == 3
assert len(graphs) == 1 and "imagepatch" not in graphs[0].code
"""
    rig.run("-c", code)
    assert rig.verdicts() == {"traced": None, "eager": True, "scripted": None}
    assert "compiled code" in rig.edits["traced"].report.ran_detail
