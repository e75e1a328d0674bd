"""`rebase` of what is no statement: files, folders, modes, variables, conditions and resolutions."""

import json
from pathlib import Path

import pytest
import yaml

from tests.packages import rig
from tests.rebase.test_rebase_command import FIXED, MOVED, OLD, REWORKED, take
from tests.support.images import SITE, write_layout

EDIT = {"file": "pkg/core.py", "replace": "$X.numpy()", "with": "$X.cpu().numpy()"}
SCRIPT = "#!/bin/sh\nexec serve\nwait\n"


def recipe(bench, *edits, name="fix", **keys):
    bench.write({f"{name}.yaml": json.dumps({"name": name, "edits": edits, **keys})})


def test_a_resolution_that_needs_no_form_outlasts_a_later_conflict(bench):
    recipe(bench, EDIT, name="a")
    recipe(bench, {"file": "pkg/core.py", "replace": "array = $X", "with": "array = +$X"}, name="b")
    old, new = bench.base("1.0", core=OLD), bench.base("2.0", core=REWORKED)
    bench.rebase(old, new, "a.yaml", "b.yaml", exits=1)
    first = REWORKED.replace("image.numpy", "image.cpu().numpy")
    second = first.replace("array = ", "array = +")
    Path("next/conflicts/a/pkg/core.py").write_text(first)
    bench.run("rebase", "--continue", "next", exits=1)
    Path("next/conflicts/b/pkg/core.py").write_text(second)
    bench.run("rebase", "--continue", "next")
    assert not Path("next/conflicts").exists()
    assert bench.build("next", new)[1] == {"pkg/core.py": second}


def test_a_fixed_copy_under_a_wrong_path_is_not_ignored(bench):
    recipe(bench, EDIT)
    new = bench.base("2.0", core="", other="def convert(x):\n    return x.numpy()\n")
    bench.rebase(bench.base("1.0", core=OLD), new, exits=1)
    take("upstream", "next/conflicts/fix/pkg/core.py")
    fixed = "def convert(x):\n    return x.cpu().numpy()\n"
    bench.write({"next/conflicts/fix/other.py": fixed, "next/conflicts/fix/pkg/core.py.orig": ""})
    assert "the new base has no other.py" in bench.run("rebase", "--continue", "next", exits=1).stderr
    Path("next/conflicts/fix/other.py").rename("next/conflicts/fix/pkg/other.py")
    bench.run("rebase", "--continue", "next")
    assert bench.build("next", new)[1] == {"pkg/other.py": fixed}


@pytest.mark.parametrize("scope", [{}, {"in": "Decoder"}])
def test_code_that_has_only_moved_is_not_fixed_upstream(bench, scope):
    recipe(bench, EDIT, fixed_when={"file": "pkg/core.py", "lacks": "image.numpy()", **scope})
    old, new = bench.base("1.0", core=OLD), bench.base("2.0", **MOVED)
    assert bench.verdicts(bench.rebase(old, new)) == ["merged"]
    assert list(bench.build("next", new)[1]) == ["pkg/mixin.py"]
    bench.audit(new, exits=1)
    mended = bench.base("2.1", **MOVED | {"mixin": MOVED["mixin"].replace("numpy()", "numpy(force=True)")})
    assert bench.outcomes("next", mended) == ["retired"]
    assert bench.verdicts(bench.rebase(old, mended, output="other")) == ["upstream"]


@pytest.mark.parametrize(
    ("keys", "files"),
    [({"in": "Decoder.decode"}, MOVED), ({}, {"mixin": OLD}), ({"file": "pkg/c*.py", "exclude": "x"}, MOVED)],
    ids=["definition", "file", "glob"],
)
def test_every_place_is_still_every_place_after_a_move(bench, keys, files):
    recipe(bench, EDIT | keys | {"count": "all"})
    mixin = files["mixin"].replace("        size =", "        print(scale.numpy())\n        size =")
    new = bench.base("2.0", **files | {"mixin": mixin})
    bench.rebase(bench.base("1.0", core=OLD), new)
    assert bench.build("next", new)[1] == {"pkg/mixin.py": mixin.replace(".numpy", ".cpu().numpy")}


@pytest.mark.parametrize("where", [{"file": "pkg/run.sh"}, {"file": "pkg/*.sh", "exclude": "x"}])
def test_every_place_of_a_text_file_that_has_moved(bench, where):
    recipe(bench, where | {"text": "serve", "with": "serve -x", "count": "all"})
    longer = f"{SCRIPT}sleep 1\nserve again\n"
    new = bench.base("2.0", files={"pkg/bin/run.sh": longer})
    bench.rebase(bench.base("1.0", files={"pkg/run.sh": SCRIPT}), new)
    assert bench.build("next", new)[1] == {"pkg/bin/run.sh": longer.replace("serve", "serve -x")}


def test_a_glob_removes_the_files_that_the_new_base_adds_but_none_that_is_put_back(bench):
    recipe(bench, {"file": "pkg/x_*.py", "remove": True}, {"file": "pkg/x_own.py", "write": "C = 1\n"})
    same = {"x_a": "A = 1\n", "x_own": "C = 1\n"}
    new = bench.base("2.0", x_b="B = 1\n", **same)
    assert bench.verdicts(bench.rebase(bench.base("1.0", **same), new)) == ["unchanged", "merged"]
    assert [x for x in bench.build("next", new)[1] if ".wh." in x] == ["pkg/.wh.x_a.py", "pkg/.wh.x_b.py"]


def test_a_file_that_the_old_base_had_already_is_written_where_it_is_gone(bench):
    recipe(bench, EDIT, {"file": "pkg/shim.py", "write": "A = 1\n"})
    new = bench.base("2.0", core=OLD)
    bench.rebase(bench.base("1.0", core=OLD, shim="A = 1\n"), new)
    assert bench.build("next", new)[1] == {"pkg/core.py": FIXED, "pkg/shim.py": "A = 1\n"}


def test_a_removed_module_that_has_become_a_package(bench):
    recipe(bench, {"file": "pkg/stats.py", "remove": True})
    old, new = bench.base("1.0", stats="send()\n"), bench.base("2.0", files={"pkg/stats/__init__.py": "a\n"})
    assert bench.verdicts(bench.rebase(old, bench.base("2.0"), output="gone")) == ["upstream"]
    assert "the same import" in bench.rebase(old, new, exits=1)["rebased"][0]["changes"][0]["detail"]
    take("fix", "next/conflicts/fix/pkg/stats/__init__.py")
    bench.run("rebase", "--continue", "next")
    assert bench.build("next", new)[1] == {"pkg/stats/.wh.__init__.py": ""}


def test_an_added_module_for_which_upstream_has_a_package(bench):
    recipe(bench, {"file": "pkg/extra.py", "write": "A = 1\n"})
    new = bench.base("2.0", files={"pkg/extra/__init__.py": "A = 2\n"})
    assert bench.verdicts(bench.rebase(bench.base("1.0"), new, exits=1)) == ["conflict"]
    take("upstream", "next/conflicts/fix/pkg/extra.py")
    bench.run("rebase", "--continue", "next")
    assert bench.outcomes("next", new) == ["retired"]


def test_a_file_is_not_added_to_a_folder_that_has_moved(bench):
    recipe(bench, {"file": "pkg/configs/v2/h100.json", "write": "{}\n"})
    old, same = (bench.base(x, files={"pkg/configs/a100.json": "{}"}) for x in ("1.0", "1.1"))
    assert bench.verdicts(bench.rebase(old, same, output="same")) == ["unchanged"]
    new = bench.base("2.0", files={"pkg/moe/configs/a100.json": "{}"})
    (change,) = bench.rebase(old, new, exits=1)["rebased"][0]["changes"]
    assert change["detail"] == "upstream has moved or removed pkg/configs"
    bench.write({change["conflict_file"]: "", "next/conflicts/fix/pkg/moe/configs/v2/h100.json": "{}\n"})
    bench.run("rebase", "--continue", "next")
    assert bench.build("next", new)[1] == {"pkg/moe/configs/v2/h100.json": "{}\n"}


def test_a_mode_follows_its_file_or_stops(bench):
    recipe(bench, EDIT, {"file": "pkg/run.sh", "mode": "0755"})
    old = bench.base("1.0", core=OLD, files={"pkg/run.sh": SCRIPT})
    report = bench.rebase(old, bench.base("2.0", core=OLD, files={"pkg/bin/run.sh": SCRIPT}), output="moved")
    assert "pkg/bin/run.sh\nold mode 100644\nnew mode 100755" in report["recipes"][0]["diff"]
    assert "merged" in bench.verdicts(report)
    new = bench.base("2.0", core=OLD)
    assert "sets the mode of pkg/run.sh" in bench.rebase(old, new, exits=1)["rebased"][0]["detail"]
    take("fix", "next/conflicts/fix/FORM.yaml")
    bench.run("rebase", "--continue", "next")
    assert bench.build("next", new)[1] == {"pkg/core.py": FIXED}


def test_a_variable_that_upstream_has_changed(bench):
    def base(version, value):
        files = {f"{SITE}/pkg-{version}.dist-info/METADATA": f"Name: pkg\nVersion: {version}\n"}
        files |= {f"{SITE}/pkg/core.py": OLD, f"{SITE}/pkg/__init__.py": ""}
        return write_layout(Path(version), [files], {"Env": [f"LD_LIBRARY_PATH={value}"]})

    recipe(bench, EDIT, env={"LD_LIBRARY_PATH": "/ours:/cuda12"})
    old, new = base("1.0", "/cuda12"), base("2.0", "/cuda13")
    bench.rebase(old, base("1.1", "/cuda12"), output="same")
    assert "which upstream has changed" in bench.rebase(old, new, exits=1)["rebased"][0]["detail"]
    form = Path("next/conflicts/fix/FORM.yaml")
    take("fix", form)
    text = form.read_text()
    form.write_text("env: [a]\n")
    assert "must give each name a text" in bench.run("rebase", "--continue", "next", exits=2).stderr
    form.write_text(text.replace("cuda12", "cuda13"))
    bench.run("rebase", "--continue", "next")
    (written,) = yaml.safe_load(Path("next/fix.yaml").read_text())["forms"]
    assert written["env"] == {"LD_LIBRARY_PATH": "/ours:/cuda13"}
    for image in (old, new):
        bench.audit(bench.build("next", image)[0])


@pytest.mark.parametrize(("side", "outcome"), [("upstream", "retired"), ("fix", "applied")])
def test_a_downgrade_by_an_install_that_the_old_base_had_already(bench, tmp_path, side, outcome):
    rig.recipe(tmp_path, rig.install(rig.wheel(tmp_path)))
    old, new = (rig.base(tmp_path, rig.installed(version=x, files=rig.NEW), tag=x) for x in ("2.0", "3.0"))
    assert bench.outcomes("fix.yaml", old) == ["present"]
    assert "3.0, which is later" in bench.rebase(old, new, exits=1)["rebased"][0]["detail"]
    take(side, "next/conflicts/fix/FORM.yaml")
    bench.run("rebase", "--continue", "next")
    assert bench.outcomes("next", new) == [outcome]


def test_a_folder_for_another_package_is_copied_as_it_is(bench):
    recipe(bench, EDIT)
    recipe(bench, {"file": "other/configs", "copy": "configs"}, name="tuned")
    bench.write({"configs/h100.json": "{}"})
    report = bench.rebase(bench.base("1.0", core=OLD), bench.base("2.0", core=OLD), "fix.yaml", "tuned.yaml")
    assert "for neither base" in report["rebased"][1]["detail"]


def test_a_variable_that_upstream_had_and_has_lost(bench):
    recipe(bench, env={"A": "1"})
    old, new = (write_layout(Path(x), [{"f": ""}], {"Env": [f"{x}=1"]}) for x in "AB")
    bench.rebase(old, new)
    assert bench.outcomes("next", new) == ["applied"]


def test_a_glob_that_upstream_has_done_still_takes_a_later_base(bench):
    recipe(bench, {"file": "pkg/*.py", "replace": "np.float", "with": "float", "count": "all"})
    code = "import np\n\n\ndef f():\n    return np.float\n"
    fixed = code.replace("np.float", "float")
    second, third = bench.base("2.0", core=fixed), bench.base("3.0", core=fixed, other=code)
    assert bench.verdicts(bench.rebase(bench.base("1.0", core=code), second)) == ["upstream"]
    bench.audit(second)
    bench.audit(third, exits=1)
    bench.rebase(second, third, "next", output="last")
    assert bench.build("last", third)[1] == {"pkg/other.py": fixed}


def test_a_second_rebase_does_not_fall_back_on_a_form_that_does_less(bench):
    recipe(bench, {"file": "pkg/*.sh", "mode": "0755"}, {"file": "pkg/stats.py", "remove": True})
    moved = {"pkg/bin/run.sh": SCRIPT, "pkg/b.sh": "b\n"}
    second = bench.base("2.0", files=moved)
    bench.rebase(bench.base("1.0", stats="send()\n", files={"pkg/run.sh": SCRIPT, "pkg/b.sh": "b\n"}), second)
    report = bench.rebase(second, bench.base("3.0", files=moved), "next", output="same")
    assert "pkg/bin/run.sh\nold mode" in report["recipes"][0]["diff"]
    third = bench.base("3.0", stats="send()\n", files=moved)
    assert "fits again" in bench.rebase(second, third, "next", output="last", exits=1)["rebased"][0]["detail"]
    take("fix", "last/conflicts/fix/FORM.yaml")
    bench.run("rebase", "--continue", "last")
    assert "pkg/bin/run.sh" in bench.build("last", third)[1]


@pytest.mark.parametrize(("file", "later"), [("pkg/core.py", "pkg/sub/core.py"), ("pkg/*.py", "pkg/new.py")])
def test_every_place_is_still_every_place_in_a_second_rebase(bench, file, later):
    rename = {"file": "pkg/core.py", "replace": "A = 1", "with": "A = 2"}
    recipe(bench, EDIT | {"file": file, "count": "all"}, *[rename] * ("*" not in file))
    code = f"{OLD}A = 1\n" if "*" not in file else OLD
    moved = {"pkg/sub/core.py": code}
    more = moved | {later: moved.get(later, "") + "print(input().numpy())\n"}
    second, third = bench.base("2.0", files=moved), bench.base("3.0", files=more)
    assert set(bench.verdicts(bench.rebase(bench.base("1.0", core=code), second))) == {"merged"}
    bench.rebase(second, third, "next", output="last")
    wanted = {x: y.replace(".numpy", ".cpu().numpy").replace("A = 1", "A = 2") for x, y in more.items()}
    assert bench.build("last", third)[1] == wanted


@pytest.mark.parametrize(("side", "exits"), [("fix", 0), ("upstream", 1)])
def test_a_second_rebase_does_not_bring_an_old_value_back(bench, tmp_path, side, exits):
    def base(version, value):
        return rig.base(tmp_path, rig.installed(version=version), config={"Env": [f"L={value}"]}, tag=version)

    def resolve(side, folder):
        take(side, form := Path(folder, "conflicts/fix/FORM.yaml"))
        form.write_text(form.read_text().replace("cuda12", "cuda13"))
        bench.run("rebase", "--continue", folder)

    recipe(bench, env={"L": "/ours:/cuda12"}, requires={"demo": ">=1"})
    second, third = base("2.0", "/cuda13"), base("3.0", "/cuda13")
    bench.rebase(base("1.0", "/cuda12"), second, exits=1)
    resolve(side, "next")
    report = bench.rebase(second, third, "next", output="last", exits=exits)
    if exits:
        assert "which upstream has changed" in report["rebased"][0]["detail"]
        resolve("fix", "last")
    assert rig.build(third, "last")["recipes"][0]["env"] == {"L": "/ours:/cuda13"}


def test_a_second_rebase_stops_at_the_downgrade_again(bench, tmp_path):
    rig.recipe(tmp_path, rig.install(rig.wheel(tmp_path)))
    old, second, third, low = (
        rig.base(tmp_path, rig.installed(version=x), tag=x) for x in ("1", "3", "4", "1.5")
    )
    bench.rebase(old, second, exits=1)
    take("upstream", "next/conflicts/fix/FORM.yaml")
    bench.run("rebase", "--continue", "next")
    bench.rebase(second, low, "next", output="lower")
    assert (
        "4, which is later"
        in bench.rebase(second, third, "next", output="last", exits=1)["rebased"][0]["detail"]
    )
    take("upstream", "last/conflicts/fix/FORM.yaml")
    bench.run("rebase", "--continue", "last")
    assert bench.outcomes("last", third) == ["retired"]


def test_a_list_still_takes_every_place_when_one_of_its_files_moves(bench):
    recipe(bench, EDIT | {"file": ["pkg/x*.py", "pkg/core.py"], "count": "all"})
    new = bench.base("2.0", moved=OLD, x="print(input().numpy())\n")
    bench.rebase(bench.base("1.0", core=OLD, x="A = 1\n"), new)
    assert bench.build("next", new)[1] == {
        "pkg/moved.py": FIXED,
        "pkg/x.py": "print(input().cpu().numpy())\n",
    }
