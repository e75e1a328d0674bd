"""Diffs as the real git writes them, across several files."""

import pytest

from imagepatch.errors import UsageError
from imagepatch.formats.record import RECORD_PATH
from tests.plan.trees import SITE, built, outcomes, plan, recipe
from tests.support.programs import run


def numbered(name):
    return "".join(f"{name}_{number} = {number}\n" for number in range(30))


BEFORE = {
    "lib/__init__.py": "",
    "lib/changed.py": numbered("changed"),
    "lib/deleted.py": numbered("deleted"),
    "lib/old name.py": numbered("moved"),
    "lib/renamed.txt": "same\r\nbytes",
    "lib/run.sh": "echo\n",
}
AFTER = {
    "lib/__init__.py": "",
    "lib/changed.py": numbered("changed").replace("= 7\n", "= 70\n"),
    "lib/copied.py": numbered("changed").replace("= 20\n", "= 200\n"),
    "lib/new/__init__.py": "",
    "lib/new/é.py": "NEW = 1",
    "lib/new name.py": numbered("moved").replace("= 3\n", "= 30\n"),
    "lib/other.txt": "same\r\nbytes",
    "lib/run.sh": "echo\n",
}


def installed(files):
    return {f"{SITE}/{name}": content.encode() for name, content in files.items()}


def git_diff(folder, before, after, executable=()):
    repository = folder / "repository"
    git = ["git", "-C", repository, "-c", "core.autocrlf=false"]
    run("git", "init", "-q", repository)
    trees = []
    for files in (before, after):
        run(*git, "rm", "-rqf", "--ignore-unmatch", ".")
        for name, content in files.items():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            (repository / name).write_bytes(content.encode())
            (repository / name).chmod(0o755 if files is after and name in executable else 0o644)
        run(*git, "add", "-A")
        trees.append(run(*git, "write-tree").strip())
    run(*git, "diff", "-M", "-C", f"--output={folder}/fix.diff", *trees)


def without_record(files):
    return {path: content for path, content in files.items() if path != RECORD_PATH}


def test_every_kind_of_file_change_applies_once(tmp_path):
    git_diff(tmp_path, BEFORE, AFTER, executable=["lib/run.sh"])
    fix = recipe({"patch": "fix.diff"}, beside=tmp_path)
    assert plan(installed(BEFORE), fix).changes[f"{SITE}/lib/run.sh"].mode == 0o755
    patched = built(installed(BEFORE), fix)
    assert without_record(patched) == installed(AFTER)
    assert outcomes(patched, fix) == ["present"]


def test_a_diff_is_present_without_a_record_and_reverses(tmp_path):
    git_diff(tmp_path, BEFORE, AFTER)
    assert outcomes(installed(AFTER), recipe({"patch": "fix.diff"}, beside=tmp_path)) == ["present"]
    with pytest.raises(UsageError, match="copy, which cannot be reversed"):
        recipe({"patch": "fix.diff", "reverse": True}, beside=tmp_path)
    after = {name: content for name, content in AFTER.items() if name != "lib/copied.py"}
    git_diff(tmp_path, BEFORE, after)
    undo = recipe({"patch": "fix.diff", "reverse": True}, beside=tmp_path)
    assert without_record(built(installed(after), undo)) == installed(BEFORE)


@pytest.mark.parametrize("name", ["lib/changed.py", "lib/deleted.py", "lib/new/é.py", "lib/other.txt"])
def test_one_drifted_file_stops_the_whole_diff(tmp_path, name):
    git_diff(tmp_path, BEFORE, AFTER)
    planned = plan(installed(BEFORE | {name: "OTHER = 1\n"}), recipe({"patch": "fix.diff"}, beside=tmp_path))
    assert (planned.reports[0].outcome, planned.changes) == ("drifted", {})


def test_compiled_source_is_refused_until_only_leaves_it_out(tmp_path):
    before = {"python/lib/a.py": "A = 1\n", "python/csrc/k.cu": "a\n"}
    git_diff(tmp_path, before, {"python/lib/a.py": "A = 2\n", "python/csrc/k.cu": "b\n"})
    edit = {"patch": "fix.diff", "strip": 2}
    with pytest.raises(UsageError, match=r"k\.cu"):
        plan(installed({"lib/a.py": "A = 1\n"}), recipe(edit, beside=tmp_path))
    with pytest.raises(UsageError, match="selects no file"):
        recipe({**edit, "only": ["vllm/*"]}, beside=tmp_path)
    narrowed = recipe({**edit, "only": ["lib/**/*.py"]}, beside=tmp_path)
    assert built(installed({"lib/a.py": "A = 1\n"}), narrowed)[f"{SITE}/lib/a.py"] == b"A = 2\n"
