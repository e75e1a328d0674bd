"""Where a diff's files go, and which are left out."""

import pytest

from imagepatch.errors import UsageError
from imagepatch.plan.planner import plan_recipes
from imagepatch.python_env.launch import Launch
from imagepatch.support.memory_files import MemoryFiles
from tests.plan.test_patches import git_diff
from tests.plan.trees import SITE, recipe

PYTHON = {
    "/usr/bin/python3.12": "",
    "/usr/lib/python3.12/os.py": "",
    "/usr/lib/python3.12/test/__init__.py": "",
}
PACKAGE = {"pkg/__init__.py": "", "pkg/m.py": "M = 1\n", "pkg/bare/k.cuh": "int a;\n"}
FIXED = {**PACKAGE, "pkg/m.py": "M = 2\n"}
CHANGES = {
    "edits and adds": {**FIXED, "pkg/n.py": "N = 1\n"},
    "adds": {**PACKAGE, "pkg/n.py": "N = 1\n", "pkg/bare/deep/o.py": "O = 1\n"},
    "renames": {**PACKAGE, "pkg/m.py": None, "pkg/n.py": "M = 1\n"},
    "deletes": {**PACKAGE, "pkg/m.py": None},
    "edits a kernel": {**PACKAGE, "pkg/bare/k.cuh": "int b;\n"},
}


def under(folder, files):
    return {f"{folder}{name}": content for name, content in files.items() if content is not None}


INSTALLED = under(f"{SITE}/", PACKAGE)
CHECKOUT = under("/src/python/", PACKAGE)
EDITABLE = {**CHECKOUT, f"{SITE}/pkg.pth": "/src/python\n"}


def planned(folder, files, edit, cwd="/src"):
    tree = MemoryFiles({path: content.encode() for path, content in (PYTHON | files).items()})
    launch = Launch({}, ("/usr/bin/python3.12", "-m", "pkg"), (), cwd)
    return plan_recipes([recipe(edit, beside=folder)], tree, launch)


def patched(folder, files, before, after, cwd="/src", **keys):
    git_diff(folder, before, after)
    return planned(folder, files, {"patch": "fix.diff", **keys}, cwd)


def result(files, plan):
    assert plan.ok, plan.error().message
    return under("", files | {path: c.content and c.content.decode() for path, c in plan.changes.items()})


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("files", "prefix", "cwd", "home"),
    [(EDITABLE, "python/", "/src", "/src/python/"), (INSTALLED, f"{SITE[1:]}/", "/", f"{SITE}/")],
)
def test_files_go_beside_those_of_their_package(tmp_path, change, files, prefix, cwd, home):
    plan = patched(tmp_path, files, under(prefix, PACKAGE), under(prefix, CHANGES[change]), cwd)
    after = result(files, plan)
    assert {path: after[path] for path in after if "/pkg/" in path} == under(home, CHANGES[change])
    assert planned(tmp_path, after, {"patch": "fix.diff"}, cwd).reports[0].outcome == "present"


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    ("prefix", "given", "right"), [("python/", 1, 2), ("", 2, 1), (f"{SITE[1:]}/", 1, 5)]
)
def test_a_wrong_strip_is_refused_and_the_right_one_named(tmp_path, change, prefix, given, right):
    before, after = under(prefix, PACKAGE), under(prefix, CHANGES[change])
    error = patched(tmp_path, INSTALLED, before, after, strip=given).error()
    assert f"`strip: {right}`" in error.hint
    assert "optional" not in error.hint, "the package is there, so the recipe must not count as inapplicable"
    plan = planned(tmp_path, INSTALLED, {"patch": "fix.diff", "strip": right})
    assert result(INSTALLED, plan) == under(f"{SITE}/", CHANGES[change])


@pytest.mark.parametrize("change", CHANGES)
def test_a_checkout_that_does_not_serve_is_not_patched(tmp_path, change):
    plan = patched(
        tmp_path, INSTALLED | CHECKOUT, under("python/", PACKAGE), under("python/", CHANGES[change])
    )
    assert plan.reports[0].outcome == "ambiguous"


def test_a_written_file_goes_where_it_is_imported(tmp_path):
    edit = {"file": "python/pkg/n.py", "write": "N = 1\n"}
    assert list(planned(tmp_path, EDITABLE, edit).changes) == ["/src/python/pkg/n.py"]
    assert "the path is pkg/n.py" in planned(tmp_path, INSTALLED, edit).error().message


def test_new_files_follow_a_script_in_the_working_directory(tmp_path):
    after = {"serve.py": "A = 2\n", "util.py": "B = 1\n", "conf/x.json": "{}\n"}
    files = {"/src/serve.py": "A = 1\n"}
    assert result(files, patched(tmp_path, files, {"serve.py": "A = 1\n"}, after)) == under("/src/", after)


def test_a_new_package_is_installed_but_a_stray_file_is_not(tmp_path):
    after = {**FIXED, "plugin/__init__.py": "A = 1\n", "plugin/b.py": "B = 1\n"}
    assert result(INSTALLED, patched(tmp_path, INSTALLED, PACKAGE, after)) == under(f"{SITE}/", after)
    stray = patched(tmp_path, INSTALLED, PACKAGE, {**FIXED, "other/n.py": "N = 1\n"})
    assert "other/n.py is in no installed package" in stray.error().message


ASIDES = {"tests/__init__.py": "#\n", "test/srt/test_m.py": "T = 1\n", "docs/m.png": "\0", "NEWS.md": "x\n"}


@pytest.mark.parametrize(("prefix", "strip"), [("", 1), ("python/", 2)])
def test_tests_and_docs_are_left_out_and_named(tmp_path, prefix, strip):
    before = under(prefix, PACKAGE) | {"examples/e.py": "E = 1\n"}
    plan = patched(tmp_path, INSTALLED, before, under(prefix, FIXED) | ASIDES, strip=strip)
    assert list(plan.changes) == [f"{SITE}/pkg/m.py"]
    assert all(name in plan.reports[0].warnings[0] for name in (*ASIDES, "examples/e.py"))
    alone = patched(tmp_path, INSTALLED, before, before | ASIDES, strip=strip)
    assert "nothing is left of the diff" in alone.error().message


def test_an_example_that_the_image_has_is_patched_and_so_is_what_only_names(tmp_path):
    before = {"examples/chat.jinja": "a\n", "tests/t.py": "T = 1\n"}
    after, files = {"examples/chat.jinja": "b\n", "tests/t.py": "T = 2\n"}, under("/src/", before)
    assert list(patched(tmp_path, files, before, after).changes) == ["/src/examples/chat.jinja"]
    assert list(patched(tmp_path, files, before, after, only="tests/*").changes) == ["/src/tests/t.py"]


@pytest.mark.parametrize(
    ("name", "said"), [("csrc/k.cu", "no installed package ships"), ("python/pkg/c.pyx", "c.abi3.so")]
)
def test_source_that_was_compiled_with_the_image_is_refused(tmp_path, name, said):
    files = EDITABLE | {f"/src/{name}": "a\n", "/src/python/pkg/c.abi3.so": ""}
    with pytest.raises(UsageError, match=said):
        patched(tmp_path, files, {name: "a\n"}, {name: "b\n"})


def test_modes_are_in_the_changes_and_in_the_reported_diff(tmp_path):
    git_diff(
        tmp_path, PACKAGE, {**FIXED, "pkg/run.sh": "echo\n"}, ["pkg/run.sh", "pkg/m.py", "pkg/bare/k.cuh"]
    )
    plan = planned(tmp_path, INSTALLED, {"patch": "fix.diff"})
    assert [change.mode for change in plan.changes.values()] == [0o755] * 3
    assert plan.reports[0].diff.count("old mode 100644\nnew mode 100755\n") == 2
    assert "new file mode 100755\n" in plan.reports[0].diff
    not_executable = planned(tmp_path, INSTALLED | {f"{SITE}/pkg/run.sh": "echo\n"}, {"patch": "fix.diff"})
    assert not_executable.changes[f"{SITE}/pkg/run.sh"].mode == 0o755
