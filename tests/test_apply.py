"""`imagepatch apply`, on real venvs and on unpacked roots."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import uv

from tests.python_env.trees import SITE, VENV_SITE, package
from tests.support.folders import snapshot, write_tree
from tests.support.programs import IMAGEPATCH, imagepatch, need, need_root, report_of, run
from tests.support.wheels import wheel

pytestmark = pytest.mark.slow

RECIPE = """
name: fix
edits:
  - {file: demo/core.py, replace: x = 1, with: x = 2}
  - {file: demo/new/extra.py, write: y = 1}
probes:
  - {name: imports, code: import demo}
"""
SIX_RECIPE = """
name: six
requires: {six: '>=1.16'}
edits:
  - {file: six.py, replace: __version__ = "1.16.0", with: __version__ = "1.16.X"}
"""
SHOW_VERSION = "import six; print(six.__version__)"


@pytest.fixture
def recipe(tmp_path):
    return write_tree(tmp_path, {"fix.yaml": RECIPE}) / "fix.yaml"


@pytest.fixture
def root(tmp_path):
    return write_tree(tmp_path / "root", package(SITE, core="x = 1\n"))


@pytest.fixture
def make_venv(tmp_path):
    """With six, hard-linked from uv's cache."""

    def make(name):
        run(sys.executable, "-m", "venv", "--without-pip", tmp_path / name)
        python = tmp_path / name / "bin/python3"
        options = ("--link-mode=hardlink", "--no-index", "--cache-dir", tmp_path / "uv")
        run(uv.find_uv_bin(), "pip", "install", "-q", "-p", python, *options, wheel("six==1.16.0"))
        return python

    write_tree(tmp_path, {"six.yaml": SIX_RECIPE})
    return make


def results(report):
    return {(check["kind"], check["result"]) for check in report["checks"]}


def test_a_venv_is_patched_and_its_hard_linked_twin_is_not(make_venv, tmp_path):
    python, twin = make_venv("venv"), make_venv("twin")
    six = next(tmp_path.glob("venv/lib/*/site-packages/six.py"))
    assert six.stat().st_nlink > 1
    run(python, "-m", "compileall", "-q", "--invalidation-mode", "unchecked-hash", six)
    report = report_of("apply", "-r", tmp_path / "six.yaml", env={"PATH": str(python.parent)})
    assert results(report) == {("static", "passed"), ("interpreter", "passed"), ("smoke", "not-run")}
    assert [run(each, "-Bc", SHOW_VERSION) for each in (python, twin)] == ["1.16.X\n", "1.16.0\n"]
    record = json.loads((tmp_path / "venv/.imagepatch/record.json").read_text())
    assert record["builds"][0]["recipes"][0]["files"][0]["path"] == str(six)
    patched = snapshot(tmp_path / "venv")
    again = report_of("apply", "-r", tmp_path / "six.yaml", "--python", python)
    assert (again["recipes"][0]["outcome"], snapshot(tmp_path / "venv")) == ("present", patched)


def test_a_patch_that_the_interpreter_would_not_run_is_undone(make_venv, tmp_path):
    python = make_venv("venv")
    site = next(tmp_path.glob("venv/lib/*/site-packages"))
    write_tree(site, {"swap.pth": "import sys, types; sys.modules['six'] = types.ModuleType('six')"})
    before = snapshot(tmp_path / "venv")
    report = report_of("apply", "-r", tmp_path / "six.yaml", "--python", python, exits=1)
    assert ("interpreter", "failed") in results(report)
    assert snapshot(tmp_path / "venv") == before


def test_a_root_keeps_owners_and_modes_and_runs_nothing(root, recipe, tmp_path):
    need_root()
    core = root / SITE[1:] / "demo/core.py"
    for path in (core, core.parent):
        os.chown(path, 1000, 1001)
    core.chmod(0o440)
    python = (
        write_tree(root, {"usr/local/bin/python3": f"#!/bin/sh\n: > {tmp_path}/ran"})
        / "usr/local/bin/python3"
    )
    python.chmod(0o755)
    report = report_of("apply", "-r", recipe, "--root", root)
    assert results(report) - {("static", "passed")} == {
        (kind, "not-run") for kind in ("interpreter", "probe", "smoke")
    }
    assert (core.read_text(), core.stat().st_mode & 0o777, core.stat().st_gid) == ("x = 2\n", 0o440, 1001)
    assert (core.parent / "new/extra.py").stat().st_uid == 1000
    assert f'"{SITE}/demo/core.py"' in (root / ".imagepatch/record.json").read_text()
    assert not (tmp_path / "ran").exists()


def test_symlinks_stay_inside_the_root(root, recipe, tmp_path):
    outside = write_tree(tmp_path / "outside", {"core.py": "x = 1\n"})
    inside = write_tree(root, {f"{outside}/core.py": "x = 1\n"}) / str(outside)[1:]
    core = root / SITE[1:] / "demo/core.py"
    core.unlink()
    core.symlink_to(outside / "core.py")
    (root / ".imagepatch").symlink_to("../outside")
    before = snapshot(outside)
    imagepatch("apply", "-r", recipe, "--root", root)
    assert (snapshot(outside), (inside / "core.py").read_text()) == (before, "x = 2\n")


def test_one_failing_recipe_stops_all(root, recipe, tmp_path):
    write_tree(tmp_path, {"bad.yaml": "name: bad\nedits: [{file: demo/core.py, delete: z = 1}]"})
    before = snapshot(root)
    report = report_of("apply", "-r", recipe, "-r", tmp_path / "bad.yaml", "--root", root, exits=1)
    assert (report["recipes"][1]["outcome"], snapshot(root)) == ("drifted", before)


def test_two_copies_in_a_root_are_ambiguous(root, recipe):
    write_tree(root, package(VENV_SITE, core="x = 1\n"))
    assert report_of("apply", "-r", recipe, "--root", root, exits=1)["recipes"][0]["outcome"] == "ambiguous"


def test_concurrent_runs_apply_once(root, recipe):
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda _: report_of("apply", "-r", recipe, "--root", root), range(4)))
    assert sorted(report["recipes"][0]["outcome"] for report in reports) == ["applied", *["present"] * 3]
    assert len(json.loads((root / ".imagepatch/record.json").read_text())["builds"]) == 1


@pytest.mark.parametrize(
    ("mounted", "message"),
    [("", "read-only"), (f"{SITE}/demo", "read-only"), (f"{SITE}/demo/core.py", "a mount covers it")],
)
def test_a_read_only_mount_is_explained_and_is_fine_once_patched(root, recipe, mounted, message):
    need_root()

    def under_mount():
        script = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@"'
        command = [need("unshare"), "--mount", "sh", "-c", script, f"{root}{mounted}", *IMAGEPATCH]
        return subprocess.run(
            [*command, "apply", "-r", recipe, "--root", root], capture_output=True, text=True, check=False
        )

    before = snapshot(root)
    refused = under_mount()
    assert (refused.returncode, snapshot(root)) == (3, before), refused.stderr
    assert message in refused.stderr
    imagepatch("apply", "-r", recipe, "--root", root)
    assert under_mount().returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--root", "gone"], "not a folder"),
        (["--root", ""], "is empty"),
        (["--python", "gone"], "no program"),
        (["--python", "true"], "did not answer as Python"),
        (["--root", ".", "--python", "python3"], "exclude each other"),
    ],
)
def test_a_wrong_call(recipe, tmp_path, arguments, message):
    assert message in report_of("apply", "-r", recipe, *arguments, exits=2, cwd=tmp_path)["error"]["message"]


def test_an_absolute_path_to_a_copy_that_does_not_serve_fails(make_venv, tmp_path):
    python, _ = make_venv("venv"), make_venv("unused")
    six = next(tmp_path.glob("unused/lib/*/site-packages/six.py"))
    before = six.read_bytes()
    write_tree(tmp_path, {"absolute.yaml": SIX_RECIPE.replace("file: six.py", f"file: {six}")})
    report = report_of("apply", "-r", tmp_path / "absolute.yaml", "--python", python, exits=1)
    assert ("interpreter", "failed") in results(report)
    assert six.read_bytes() == before


def test_a_server_of_another_python_is_not_passed_over(make_venv, tmp_path):
    python, serving = make_venv("venv"), make_venv("serving")
    script = write_tree(python.parent, {"vllm": f"#!{serving}\n"}) / "vllm"
    script.chmod(0o755)
    call, env = ("apply", "-r", tmp_path / "six.yaml"), {"PATH": str(python.parent)}
    assert str(serving) in report_of(*call, env=env, exits=2)["error"]["message"]
    script.write_text(f"#!{python}\n")
    assert report_of(*call, env=env)["recipes"][0]["outcome"] == "applied"


def test_a_demand_that_each_edit_runs_is_shown_as_not_run(recipe, root):
    recipe.write_text(f"{RECIPE}must_run: true\n")
    assert ("ran", "not-run") in results(report_of("apply", "-r", recipe, "--root", root))
