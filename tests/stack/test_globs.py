import itertools
import json
from pathlib import Path

import pytest

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.rewrite import places
from imagepatch.support import Glob
from tests.audit.variants import (
    BUGGY,
    FIX,
    FIXED,
    PYTHON,
    Variant,
    audit_all,
    details,
    outcomes,
    patch,
    shop,
    write_recipe,
)
from tests.plan.trees import SITE, built, plan, recipe, tree
from tests.support import images
from tests.support.bases import build
from tests.support.images import symlink, write_layout
from tests.support.programs import imagepatch, report_of
from tests.support.python_images import SITE_PACKAGES, python_layer

OLD = "def f(x):\n    return x.old()\n"
NEW = OLD.replace("old", "new")
ALL = {"file": "lib/**/*.py", "replace": "x.old()", "with": "x.new()", "count": 3}


def library(**others):
    files = {"lib/deep/er/b.py": OLD + "y = x.old()\n", "lib/idle.py": "x = 1\n", "other/c.py": OLD} | others
    return tree(**{f"{SITE}/{name}": content for name, content in files.items()})


def changed(files, *recipes):
    planned = plan(files, *recipes)
    assert planned.ok, planned.error().message
    return {path.removeprefix(f"{SITE}/"): change.content for path, change in planned.changes.items()}


def failure(files, *recipes):
    return plan(files, *recipes).error().message


def test_globs_agree_with_pathlib(tmp_path):
    paths = ["a.py", "ab.txt", "x/a.py", "x/.b.py", "x/y/b.py", "x/y/x/a.py", "y/x/c.py"]
    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    for depth, last in itertools.product(range(4), ["*.py", "?.py", "[ab]*", "[!a].py", "a.py"]):
        for folders in itertools.product(["x", "*", "**"], repeat=depth):
            text = "/".join([*folders, last])
            theirs = {str(path.relative_to(tmp_path)) for path in tmp_path.glob(text) if path.is_file()}
            assert set(filter(Glob(text).matches, paths)) == theirs, text


@pytest.mark.parametrize(
    "file",
    [
        "lib/**/*.py",
        "lib/**",
        "l*/**/[ab].py",
        f"{SITE}/lib/**/*.py",
        ["lib/a.py", "lib/*/*/b.py", "lib/*.py"],
    ],
)
def test_count_is_over_all_files_and_only_changed_ones_are_kept(file):
    files, fix = library(**{"lib/notes.txt": "x.old() ("}), recipe(ALL | {"file": file})
    assert changed(files, fix) == {
        "lib/a.py": NEW.encode(),
        "lib/deep/er/b.py": f"{NEW}y = x.new()\n".encode(),
    }
    assert len(plan(files, fix).recipes[0].record_entry().files) == 2
    again = built(files, fix)
    assert plan(again, fix).reports[0].outcome == "present"
    del again["/.imagepatch/record.json"]
    assert plan(again, fix).reports[0].outcome == "present"


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"count": 2}, "mismatch: the edit fits 3 places in the 4 files of lib/**/*.py, but `count` is 2"),
        ({"file": "lib/**/*.pyx"}, "drifted: no file matches lib/**/*.pyx"),
        ({"file": ["lib/**/*.py", "gone/*.py"]}, "drifted: no file matches gone/*.py"),
        ({"file": ["lib/a.py", "lib/gone.py"], "count": 1}, "drifted: no lib/gone.py"),
        ({"replace": "x.absent()", "count": "all"}, "drifted: the edit fits no place"),
        ({"exclude": "lib/*"}, "drifted: no file matches"),
    ],
)
def test_failures(keys, said):
    assert said in failure(library(), recipe(ALL | keys))


def test_a_file_that_cannot_match_is_not_parsed(monkeypatch):
    parsed, read = [], places.read_or_refuse
    monkeypatch.setattr(places, "read_or_refuse", lambda code, path: parsed.append(path) or read(code, path))
    assert changed(library(**{"lib/py2.py": "print 'x'\n"}), recipe(ALL))
    assert {Path(path).name for path in parsed} == {"a.py", "b.py"}


def test_a_file_that_may_match_must_parse_or_be_excluded():
    files = library(**{"lib/py2.py": "print x.old()\n"})
    assert "py2.py is not valid Python" in failure(files, recipe(ALL))
    assert len(changed(files, recipe(ALL | {"exclude": "lib/py2.py"}))) == 2


def test_old_code_that_a_compiled_twin_hides_is_drift():
    assert "in place of lib/a.py" in failure(library(**{"lib/a.abi3.so": "\0"}), recipe(ALL))


def test_a_file_with_the_very_name_of_a_glob_is_meant_alone():
    files = library(**{"lib/[a].py": OLD})
    assert list(changed(files, recipe(ALL | {"file": "lib/[a].py", "count": 1}))) == ["lib/[a].py"]
    assert list(changed(files, recipe({"file": "lib/[a]*.txt", "write": "x"}))) == ["lib/[a]*.txt"]


def test_text_passes_over_binary_files():
    files = library(**{"lib/a.json": '{"old": 1}', "lib/a.bin": '\0"old"'})
    fix = recipe({"file": "lib/**", "text": '"old"', "with": '"new"'})
    assert changed(files, fix) == {"lib/a.json": b'{"new": 1}'}


def test_an_import_follows_the_other_edits_of_its_glob():
    wrap = ALL | {"with": "copy(x.new())"}
    fix = recipe({"file": ALL["file"], "import": "from copy import copy"}, wrap)
    result = changed(library(), fix)
    assert sorted(result) == ["lib/a.py", "lib/deep/er/b.py"]
    assert all(content.startswith(b"from copy import copy\n") for content in result.values())
    assert plan(built(library(), fix), fix).reports[0].outcome == "present"
    assert len(changed(library(), recipe({"file": ALL["file"], "import": "import copy"}))) == 4


def test_insert_and_delete():
    insert = {"file": "lib/**/*.py", "insert": "x.check()", "at": "start", "in": "f", "count": 2}
    fix = recipe(insert, {"file": "lib/**/*.py", "delete": "y = $_"})
    result = changed(library(), fix)
    assert set(result.values()) == {OLD.replace("    r", "    x.check()\n    r").encode()}
    assert plan(built(library(), fix), fix).reports[0].outcome == "present"


@pytest.mark.parametrize(
    ("assertion", "holds"),
    [
        ({"lacks": "x.old()"}, True),
        ({"has": "x.new()", "count": 3}, True),
        ({"has": "x.new()", "count": 2}, False),
        ({"lacks": "x.old()", "in": "f"}, True),
        ({"lacks": "x.old()", "in": "gone"}, False),
        ({"file": "*/*.py", "lacks": "x.old()"}, False),
        ({"file": "lib/**", "lacks": "x.old()"}, False),
        ({"file": "lib/*.txt", "has": "x.old()", "count": 1}, True),
        ({"file": "gone/*.py", "lacks": "x.old()"}, False),
    ],
)
def test_assertions(assertion, holds):
    assert plan(library(**{"lib/notes.txt": "x.old() ("}), recipe(ALL, asserts=[assertion])).ok is holds


def test_allow_names_one_of_the_files():
    edit = ALL | {"file": "lib/[a-b].py", "with": "x.new(z)", "count": 1}
    assert "undefined z in f" in plan(library(), recipe(edit)).error().hint
    entry = {"finding": "undefined z in f", "file": "lib/a.py", "reason": "injected"}
    assert plan(library(), recipe(edit, allow=[entry])).ok
    with pytest.raises(UsageError, match="no edit of this recipe changes lib/c"):
        recipe(edit, allow=[entry | {"file": "lib/c.py"}])


def test_examples_are_one_file_of_the_glob(tmp_path):
    good = [{"before": OLD, "after": NEW}, {"file": "lib/x/y.py", "before": OLD, "outcome": "mismatch"}]
    imagepatch("test", write_recipe(tmp_path, edits=[ALL], examples=good))
    imagepatch("test", write_recipe(tmp_path, edits=[ALL], examples=[{"before": OLD, "after": OLD}]), exits=1)


def test_a_later_recipe_may_not_bring_the_old_code():
    later = recipe({"file": "lib/late.py", "write": OLD}, name="later")
    assert "late.py:2 matches lib/**/*.py, and still needs the edit" in failure(library(), recipe(ALL), later)
    assert "lib/late.py" in changed(library(), later, recipe(ALL | {"count": 4}))


def test_an_editable_install_behind_a_finder():
    name = "__editable___pkg_1_finder"
    finder = "MAPPING = {'pkg': '/src/pkg'}\nNAMESPACES = {}\ndef install(): pass\n"
    files = {
        f"{SITE}/__editable__.pkg-1.pth": f"import {name}; {name}.install()",
        f"{SITE}/{name}.py": finder,
        "/src/pkg/__init__.py": "",
        "/src/pkg/sub/c.py": OLD,
        "/src/unused/c.py": OLD,
    }
    for file in ("pkg/**/*.py", "**/c.py"):
        assert list(changed(tree(**files), recipe(ALL | {"file": file, "count": 1}))) == ["/src/pkg/sub/c.py"]


def test_no_build_writes_a_record_that_an_audit_would_refuse(monkeypatch):
    monkeypatch.setattr("imagepatch.formats.record.MAX_RECORDED_FILES", 3)
    twice = built(library(), recipe(ALL))
    with pytest.raises(SurroundingsError, match="over the limit of 3"):
        built(twice, recipe(ALL), recipe({"file": "lib/idle.py", "remove": True}, name="other"))


def test_too_many_files_are_refused_before_any_is_edited():
    files = library(**{f"lib/{number}.txt": "" for number in range(5001)})
    assert "over the limit of 5,000" in failure(files, recipe({"file": "lib/*.txt", "remove": True}))


def test_a_glob_leaves_the_record_alone():
    fix = recipe({"file": "/**/*.json", "text": "old", "with": "new"})
    assert plan(built(library(**{"lib/a.json": "old"}), fix), fix).recipes[0].is_by_record


def test_the_serving_copy_through_links(tmp_path):
    copy = {"app/shop/__init__.py": "", "app/shop/prices.py": BUGGY, "data/more.py": BUGGY}
    links = {"app/shop/linked": symlink("/data"), "app/shop/loop": symlink(".")}
    base = write_layout(tmp_path / "images", [PYTHON, shop() | copy | links], {"Env": ["PYTHONPATH=/app"]})
    fix = write_recipe(tmp_path, edits=[FIX | {"file": "shop/**/*.py", "count": 2}])
    top = Variant.of(patch(base, fix, "patched")).top
    assert {name for name in top if name.endswith(".py")} == {"app/shop/prices.py", "data/more.py"}


@pytest.mark.parametrize("count", [2, "all"])
def test_the_audit_sees_a_later_file_with_the_old_code(tmp_path, count):
    folder = f"{images.SITE}/shop"
    base = write_layout(tmp_path / "images", [PYTHON, shop() | {f"{folder}/sub/more.py": BUGGY}])
    fix = write_recipe(tmp_path, edits=[FIX | {"file": "shop/**/*.py", "count": count}])
    location = patch(base, fix, "patched")
    assert build(fix, location, "-o", f"{location}2")["recipes"][0]["outcome"] == "present"
    report_of("verify", location, "-r", fix, "--verify", "static")
    patched = Variant.of(location)
    variants = {
        "patched": patched,
        "harmless": patched.then({f"{folder}/tax.py": "RATE = 2\n", f"{folder}/new.py": "x = 1\n"}),
        "late": patched.then({f"{folder}/sub/late.py": BUGGY}),
    }
    for options in ((), ("--require", fix)):
        rows = audit_all(variants, *options)
        assert {name: row["ok"] for name, row in rows.items()} == {
            "patched": True,
            "harmless": True,
            "late": False,
        }
        assert outcomes(rows["late"]) == {"fix": "missing"}
        assert "late.py:3 matches shop/**/*.py" in details(rows["late"])
    assert not audit_all({"plain": Variant.of(base)}, "--require", fix)["plain"]["ok"]
    document = json.loads(imagepatch("audit", location, "--require", fix, "--format", "cyclonedx").stdout)
    (library,) = document["components"][1:]
    assert library["pedigree"]["patches"][0]["diff"]["text"]["content"].count("+    return sum(map") == 2
    if count == "all":
        mended = Variant.of(patch(variants["late"].save("late"), fix, "mended"))
        assert mended.top[f"{folder}/sub/late.py"].content == FIXED.encode()
        assert audit_all({"mended": mended}, "--require", fix, exits=0)["mended"]["ok"]


def test_must_run_demands_each_changed_file(engine, unique_tag, tmp_path):
    code = "def f(x):\n    return int(x)\n"
    files = {"__init__.py": "", "a.py": code, "b.py": code, "c.py": "LIMIT = 1\n"}
    layer = {f"{SITE_PACKAGES}/lib/{name}": content for name, content in files.items()}
    base = write_layout(tmp_path / "images", [python_layer(), layer], {"Cmd": ["python3"]})
    edits = [
        {"file": "lib/*.py", "replace": "int(x)", "with": "float(x)", "count": 2},
        {"file": "lib/*.py", "replace": "LIMIT = 1", "with": "LIMIT = 2"},
        {"file": "lib/__init__.py", "mode": "0755"},
    ]

    def calling(calls):
        probes = [{"name": "calls", "code": f"from lib import a, b, c; {calls}"}]
        return write_recipe(tmp_path, edits=edits, must_run=True, probes=probes)

    arguments = ["build", "--image", base, "-t", unique_tag, "-r"]
    assert "b.py: line 2 never ran" in imagepatch(*arguments, calling("a.f(1)"), exits=1).stdout
    imagepatch(*arguments, calling("a.f(1); b.f(1)"))
    imagepatch("verify", f"docker-daemon:{unique_tag}", "-r", calling("a.f(1); b.f(1)"), "--must-run")


@pytest.mark.slow
def test_a_codemod_must_change_one_file_and_see_each(tmp_path):
    (tmp_path / "mod.py").write_text(
        "import libcst\n"
        "class Rename(libcst.CSTTransformer):\n"
        "    def leave_Name(self, old, new):\n"
        "        return new.with_changes(value='TAX') if new.value == 'RATE' else new\n"
    )
    base = write_layout(tmp_path / "images", [PYTHON, shop()])
    fix = write_recipe(tmp_path, edits=[{"file": "shop/[pt]*.py", "codemod": "mod.py:Rename"}])
    patched = Variant.of(patch(base, fix, "patched"))
    assert [name for name in patched.top if name.endswith(".py")] == [f"{images.SITE}/shop/tax.py"]
    rows = audit_all({"patched": patched, "late": patched.then({f"{images.SITE}/shop/tip.py": "RATE = 1\n"})})
    assert rows["patched"]["ok"]
    assert "the codemod has not seen it" in details(rows["late"])
    idle = write_recipe(tmp_path, edits=[{"file": "shop/p*.py", "codemod": "mod.py:Rename"}])
    assert "changed nothing" in imagepatch("plan", "-r", idle, "--image", base, exits=1).stderr
