"""`rebase` from end to end: the verdicts, the forms, and what the new recipes do on each base."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from tests.packages import rig
from tests.support.folders import snapshot
from tests.support.images import write_layout
from tests.support.programs import run

OLD = """\
import os


class Decoder:
    def load(self, path):
        return os.fspath(path)

    def decode(self, image, scale):
        size = len(image) * scale
        array = image.numpy()
        return array, size
"""
FIXED = OLD.replace("image.numpy()", "image.cpu().numpy()")
RECIPE = """\
# Why: tensors on the GPU.
name: fix
edits:
  - file: pkg/core.py
    in: Decoder.decode  # only here
    replace: $X.numpy()
    with: $X.cpu().numpy()
asserts:
  - {in: Decoder.decode, has: image.cpu()}
probes:
  - {name: works, script: probes/works.py}
smoke:
  requests: [{path: /v1, json: {image: {$file: cat.png}}}]
"""
REWORKED = OLD.replace("array = image.numpy()", "array = image.numpy().copy()")
MOVED = {
    "core": OLD[: OLD.index("\n    def decode")].replace(
        "class Decoder", "from pkg.mixin import Mixin\n\n\nclass Decoder(Mixin)"
    ),
    "mixin": "class Mixin:\n" + OLD[OLD.index("    def decode") :],
}


@pytest.fixture(params=["structural", "diff"])
def kind(request, bench):
    """The same fix, written either way."""
    recipe = RECIPE
    if request.param == "diff":
        bench.write({"a/pkg/core.py": OLD, "b/pkg/core.py": FIXED})
        bench.write({"fix.diff": run("sh", "-c", "diff -u a/pkg/core.py b/pkg/core.py || true")})
        recipe = re.sub(r"(?s)  - file.*?(?=asserts)", "  - patch: fix.diff\n", RECIPE)
    bench.write({"fix.yaml": recipe, "probes/works.py": "pass\n", "cat.png": "cat"})
    return request.param


def take(side, path):
    """Resolve every conflict of a file for one side."""
    pattern = r"(?ms)^<{7} .*?\n(.*?)^={7}\n(.*?)^>{7} .*?\n"
    Path(path).write_text(re.sub(pattern, {"upstream": r"\1", "fix": r"\2"}[side], Path(path).read_text()))


def test_a_fix_that_still_fits_gains_only_the_new_image(bench, kind):
    old, new = bench.base("1.0", core=OLD), bench.base("2.0", core="# new\n" + OLD)
    report = bench.rebase(old, new)
    assert bench.verdicts(report) == ["unchanged"]
    assert Path("next/fix.yaml").read_text() == Path("fix.yaml").read_text() + f"image: {report['onto']}\n"
    assert Path("next/probes/works.py").exists()
    assert Path("next/cat.png").exists()
    assert bench.build("next", new)[1] == {"pkg/core.py": "# new\n" + FIXED}


def test_a_moved_method_is_followed_and_the_whole_fleet_is_still_audited(bench, kind):
    old, new = bench.base("1.0", core=OLD), bench.base("2.0", **MOVED)
    built_before, _ = bench.build("fix.yaml", old)
    assert (
        "imagepatch rebase"
        in bench.run("build", "-r", "fix.yaml", "--image", new, "--output", "oci:no", exits=1).stderr
    )
    report = bench.rebase(old, new)
    (change,) = report["rebased"][0]["changes"]
    assert (change["verdict"], change["new_file"]) == ("merged", "pkg/mixin.py")
    assert "+        array = image.cpu().numpy()" in change["diff"]
    text = Path("next/fix.yaml").read_text()
    assert text.startswith(Path("fix.yaml").read_text())
    (form,) = yaml.safe_load(text)["forms"]
    assert ("patch" in form["edits"][0]) == (kind == "diff")
    assert form["asserts"] == [{"file": "pkg/mixin.py", "in": "Mixin.decode", "has": "image.cpu()"}]
    built, files = bench.build("next", new)
    assert files == {"pkg/mixin.py": MOVED["mixin"].replace("image.numpy", "image.cpu().numpy")}
    for image in (built_before, built):
        bench.audit(image)
    for image in (old, new):
        assert "missing" in bench.audit(image, exits=1).stdout
    assert bench.build("next", old)[1] == {"pkg/core.py": FIXED}
    bench.run("test", "next")


@pytest.mark.parametrize("version", ["2.0", "1.0"])
def test_upstream_has_it_only_while_its_code_does(bench, kind, version):
    old, new = bench.base("1.0", core=OLD), bench.base(version, core=FIXED)
    assert bench.verdicts(bench.rebase(old, new)) == ["upstream"]
    assert "fixed_when" in Path("next/fix.yaml").read_text()
    assert bench.outcomes("next", new) == ["retired"]
    bench.audit(new)
    bench.audit(old, exits=1)
    lost_again = bench.base("3.0", core=OLD)
    bench.audit(lost_again, exits=1)
    assert bench.outcomes("next", lost_again) == ["applied"]


@pytest.mark.parametrize("release", ["2.0", "1.0"])
def test_a_fix_of_which_upstream_has_a_part(bench, release):
    def code(a, b):
        return f"def f():\n    return {a}\n" + "\n\nX = 0\n" * 3 + f"\n\ndef g():\n    return {b}\n"

    bench.write({"a/pkg/core.py": code(1, 1), "b/pkg/core.py": code(2, 2)})
    bench.write({"fix.diff": run("sh", "-c", "diff -u a/pkg/core.py b/pkg/core.py || true")})
    bench.write({"fix.yaml": "name: fix\nedits: [{patch: fix.diff}]\n"})
    old, new = bench.base("1.0", core=code(1, 1)), bench.base(release, core=code(2, 1))
    assert bench.verdicts(bench.rebase(old, new)) == ["upstream", "unchanged"]
    assert bench.build("next", new)[1] == {"pkg/core.py": code(2, 2)}
    bench.audit(bench.build("next", old)[0])
    for version in ("1.0", "2.0", "3.0"):
        bench.audit(bench.base(version, core=code(1, 2)), exits=1)
    bench.audit(bench.base("3.0", core=code(2, 2)))


def test_a_conflict_stops_everything_until_it_is_resolved(bench, kind):
    old, new = bench.base("1.0", core=OLD), bench.base("2.0", core=REWORKED)
    report = bench.rebase(old, new, exits=1)
    (change,) = report["rebased"][0]["changes"]
    assert (change["verdict"], change["conflict_file"]) == ("conflict", "next/conflicts/fix/pkg/core.py")
    conflict = Path(change["conflict_file"])
    assert (
        "\n        array = image.numpy().copy()\n=======\n        array = image.cpu().numpy()\n>>>>>>> "
        in conflict.read_text()
    )
    for call in (
        ["plan", "-r", "next"],
        ["build", "-r", "next"],
        ["test", "next"],
        ["audit", new, "--require", "next"],
    ):
        assert "unresolved conflicts" in bench.run(*call, exits=2).stderr

    resolved = REWORKED.replace("image.numpy", "image.cpu().numpy")
    mistakes = {
        conflict.read_text(): "conflict markers are left",
        resolved + "=======\n": "conflict markers are left",
        resolved + "def (\n": "does not compile",
        "\0".join(resolved): "as UTF-16 does",
        resolved.replace("image.cpu", "imge.cpu"): "`imge` would be undefined",
    }
    for text, cause in mistakes.items():
        conflict.write_text(text)
        before = snapshot(Path("next"))
        assert cause in bench.run("rebase", "--continue", "next", exits=1).stderr
        assert snapshot(Path("next")) == before

    conflict.write_bytes(b"\xef\xbb\xbf" + resolved.replace("\n", "\r\n").encode())
    assert bench.verdicts(bench.report("rebase", "--continue", "next")) == ["resolved"]
    assert not Path("next/conflicts").exists()
    assert bench.build("next", new)[1] == {"pkg/core.py": resolved}
    assert bench.build("next", old)[1] == {"pkg/core.py": FIXED}
    assert "no rebase to continue" in bench.run("rebase", "--continue", "next", exits=2).stderr


def test_a_conflict_resolved_for_upstream_retires_the_fix(bench, kind):
    own_fix = OLD.replace("image.numpy()", "image.numpy(force=True)")
    old, new = bench.base("1.0", core=OLD), bench.base("2.0", core=own_fix)
    bench.rebase(old, new, exits=1)
    take("upstream", "next/conflicts/fix/pkg/core.py")
    bench.run("rebase", "--continue", "next")
    assert bench.outcomes("next", new) == ["retired"]
    bench.audit(bench.base("3.0", core=OLD), exits=1)


def test_a_third_base_and_the_way_back(bench, kind):
    renamed = OLD.replace("Decoder", "Reader")
    bases = [bench.base("2.0", core=OLD), bench.base("3.0", **MOVED), bench.base("4.0", core=renamed)]
    bases += [
        bench.base("1.0", core=OLD.replace("Decoder", "Early")),
        bench.base("1.5", core=OLD.replace("Decoder", "Later")),
    ]
    bench.rebase(bases[0], bases[1], output="0")
    for number, base in enumerate([*bases[2:], bases[0]]):
        bench.rebase(None, base, number, output=number + 1)
    for base in bases:
        assert "image.cpu().numpy()" in "".join(bench.build("4", base)[1].values())
        bench.audit(base, "4", exits=1)


def test_a_stack_keeps_its_order_and_waits_for_its_conflicts(bench):
    def recipe(name, old, new):
        return json.dumps({"name": name, "edits": [{"file": "pkg/core.py", "replace": old, "with": new}]})

    bench.write({"z.yaml": recipe("first", "image.numpy()", "image.cpu().numpy()")})
    bench.write({"a.yaml": recipe("second", "image.cpu()", "image.detach().cpu()")})
    bench.write({"m.yaml": recipe("apart", "A = 1", "A = 2").replace("core", "other")})
    old, new = bench.base("1.0", core=OLD, other="A = 1\n"), bench.base("2.0", core=REWORKED, other="A = 1\n")
    report = bench.rebase(old, new, "z.yaml", "a.yaml", "m.yaml", exits=1)
    assert "waits for first" in report["rebased"][1]["detail"]
    assert bench.outcomes("next/3-apart.yaml", new) == ["applied"]
    take("fix", "next/conflicts/first/pkg/core.py")
    assert bench.verdicts(bench.report("rebase", "--continue", "next")) == [
        "resolved",
        "unchanged",
        "unchanged",
    ]
    assert "array = image.detach().cpu().numpy()\n" in bench.build("next", new)[1]["pkg/core.py"]


def test_the_folder_stands_by_itself(bench):
    codemod = (
        "import libcst\n\n\nclass Two(libcst.CSTTransformer):\n"
        "    def leave_Integer(self, old, new):\n        return libcst.Integer('2')\n"
    )
    sources = {
        "team/all.yaml": "name: all\ninclude:\n  - parts  # ours\n  - ../other/fix.yaml\n"
        "smoke: {extends: gemma4}\n",
        "team/parts/a.yaml": "name: a\nedits: [{file: pkg/a.txt, copy: data.txt}]\n",
        "team/parts/b.yaml": "name: b\nedits: [{file: pkg/other.py, codemod: '../../two.py:Two'}]\n",
        "team/parts/data.txt": "team",
        "other/fix.yaml": "name: c\nedits: [{file: pkg/c.txt, copy: data.txt}, "
        "{file: pkg/more, copy: tree}]\n",
        "other/data.txt": "other",
        "other/tree/x.txt": "x",
        "two.py": codemod,
    }
    bench.write({f"source/{name}": text for name, text in sources.items()})
    old, new = bench.base("1.0", other="A = 1\n"), bench.base("2.0", other="A = 1\nB = 7\n")
    built, _ = bench.build("source/team/all.yaml", old)
    bench.rebase(old, new, "source/team/all.yaml")
    shutil.rmtree("source")
    Path("next").rename("elsewhere")
    assert "# ours" in Path("elsewhere/all.yaml").read_text()
    wanted = {
        "pkg/a.txt": "team",
        "pkg/c.txt": "other",
        "pkg/more/x.txt": "x",
        "pkg/other.py": "A = 2\nB = 2\n",
    }
    assert bench.build("elsewhere", new)[1] == wanted
    assert "left out" not in bench.run("plan", "-r", "elsewhere").output
    bench.audit(built, "elsewhere")


def test_a_glob_takes_new_places_and_keeps_out_of_a_resolved_file(bench):
    edit = {"file": "pkg/**/*.py", "replace": "$X.numpy()", "with": "$X.cpu().numpy()", "count": "all"}
    bench.write({"fix.yaml": json.dumps({"name": "fix", "env": {"FAST": "0"}, "edits": [edit]})})
    added = "\n\ndef more(y):\n    return y.numpy()\n"
    old = bench.base("1.0", core=OLD, other=OLD)
    new = bench.base("2.0", core=REWORKED + added, other=OLD, third=added)
    bench.rebase(old, new, exits=1)
    take("fix", "next/conflicts/fix/pkg/core.py")
    bench.run("rebase", "--continue", "next")
    image, files = bench.build("next", new)
    fixed = added.replace("y.numpy", "y.cpu().numpy")
    assert files == {"pkg/core.py": FIXED + fixed, "pkg/other.py": FIXED, "pkg/third.py": fixed}
    assert json.loads(Path("next/fix.yaml").read_text())["forms"][0]["edits"][0]["exclude"] == ["pkg/core.py"]
    bench.audit(image)


def test_an_installed_wheel_is_carried_until_it_would_be_a_downgrade(bench, tmp_path):
    rig.recipe(tmp_path, rig.install(rig.wheel(tmp_path)), rig.FIX)
    old, new, latest = (rig.base(tmp_path, rig.installed(version=x), tag=x) for x in ("1.0", "1.5", "3.0"))
    assert bench.verdicts(bench.rebase(old, new)) == ["unchanged", "unchanged"]
    assert bench.build("next", new)[1]["demo/core.py"] == "x = 3\n"
    assert (
        "3.0, which is later"
        in bench.rebase(None, latest, "next", output="last", exits=1)["rebased"][0]["detail"]
    )
    take("upstream", "last/conflicts/fix/FORM.yaml")
    bench.run("rebase", "--continue", "last")
    assert bench.outcomes("last", latest) + bench.outcomes("last", old) == ["retired", "applied"]


@pytest.mark.parametrize(
    "resolved", [FIXED, REWORKED.replace("image.n", "image.cpu().n")], ids=["fix", "both"]
)
def test_bases_that_differ_only_in_the_fixed_line_and_have_no_version(bench, resolved):
    def base(name, code):
        return write_layout(Path(name), [{"app/serve.py": code, "app/other.py": "A = 1\n"}])

    bench.write({"fix.yaml": "name: fix\nedits: [{file: /app/serve.py, text: numpy(), with: cpu().numpy()}]"})
    old, new = base("old", OLD), base("new", REWORKED)
    bench.rebase(old, new, exits=1)
    Path("next/conflicts/fix/app/serve.py").write_text(resolved)
    bench.run("rebase", "--continue", "next")
    for image in (old, new):
        bench.audit(bench.build("next", image)[0])
        bench.audit(image, exits=1)


@pytest.mark.parametrize("new", [MOVED, {"core": FIXED}], ids=["moved", "upstream"])
def test_two_bases_of_one_version_in_a_registry(bench, kind, registry, new):
    old, onto = (registry.push(bench.base("1.0", **files)) for files in ({"core": OLD}, new))
    earlier, _ = bench.build("fix.yaml", old)
    bench.rebase(old, onto.partition("@")[0])
    assert yaml.safe_load(Path("next/fix.yaml").read_text())["image"] == onto
    bench.audit(earlier)
    bench.audit(old, exits=1)
    bench.audit(onto, exits=int(new is MOVED))
    assert bench.outcomes("next", onto) == ["applied" if new is MOVED else "retired"]


def test_whole_files_and_modes(bench):
    edits = [
        {"file": "pkg/gone.py", "remove": True},
        {"file": "pkg/run.sh", "mode": "0755"},
        {"file": "pkg/run.sh", "text": "slow", "with": "fast"},
        {"file": "pkg/new.py", "write": "NEW = 1\n"},
    ]
    bench.write({"fix.yaml": json.dumps({"name": "fix", "edits": edits})})
    script = "#!/bin/sh\nset -e\nexec serve --mode slow\n"
    old = bench.base("1.0", gone="A = 1\n", files={"pkg/run.sh": script})
    new = bench.base("2.0", gone="A = 2\n", new="THEIRS = 1\n", files={"pkg/bin/run.sh": script})
    assert sorted(bench.verdicts(bench.rebase(old, new, exits=1))) == [
        "conflict",
        "conflict",
        "merged",
        "unchanged",
    ]
    for name in ("gone", "new"):
        take("fix", f"next/conflicts/fix/pkg/{name}.py")
    report = bench.report("rebase", "--continue", "next")
    assert "new mode 100755" in report["recipes"][0]["diff"]
    wanted = {
        "pkg/.wh.gone.py": "",
        "pkg/bin/run.sh": script.replace("slow", "fast"),
        "pkg/new.py": "NEW = 1\n",
    }
    assert bench.build("next", new)[1] == wanted


def test_an_assertion_that_no_longer_holds_is_never_dropped_in_silence(bench, kind):
    Path("fix.yaml").write_text(Path("fix.yaml").read_text().replace("has: image.cpu()", "has: len(image)"))
    old, new = bench.base("1.0", core=OLD), bench.base("2.0", core=OLD.replace("len(image)", "image.size"))
    assert "the assertion fails" in bench.rebase(old, new, exits=1)["rebased"][0]["detail"]
    form = Path("next/conflicts/fix/FORM.yaml")
    take("fix", form)
    assert "the assertion fails" in bench.run("rebase", "--continue", "next", exits=1).stdout
    form.write_text(form.read_text().replace("len(image)", "image.size"))
    bench.run("rebase", "--continue", "next")
    assert bench.outcomes("next", new) == bench.outcomes("next", old) == ["applied"]


def test_a_retired_fix_whose_code_changes_again_asks_a_person(bench, kind):
    bases = [bench.base("1.0", core=OLD), bench.base("2.0", core=FIXED)]
    third = bench.base("3.0", core=OLD.replace("image.numpy()", "to_array(image)") + "to_array = list\n")
    bench.rebase(*bases, output="first")
    bench.rebase(None, third, "first", exits=1)
    take("upstream", "next/conflicts/fix/FORM.yaml")
    bench.run("rebase", "--continue", "next")
    assert bench.outcomes("next", third) == ["retired"]
    bench.audit(bench.base("4.0", core=OLD), exits=1)


@pytest.mark.parametrize("optional", ["false", "true", "inapplicable"])
def test_requires_is_widened_for_the_new_base_alone(bench, kind, optional):
    Path("fix.yaml").write_text(
        Path("fix.yaml").read_text() + f"requires: {{pkg: '<2'}}\noptional: {optional}\n"
    )
    new = bench.base("2.0", core=OLD)
    bench.rebase(bench.base("1.0", core=OLD), new)
    assert bench.outcomes("next", new) == ["applied"]


SPELLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "open block": lambda text: (text + "summary: |\n  no last line break").encode(),
    "indented": lambda text: ("---\n" + re.sub(r"(?m)^", "  ", text) + "\n...\n").encode(),
    "json": lambda text: json.dumps(yaml.safe_load(text), indent=1).encode(),
    "empty forms": lambda text: (text + "forms:\nimage: 'oci:x' # pinned\n").encode(),
    "inline forms": lambda text: ("forms: [{when: {package: pkg, version: '<1'}}]\n" + text).encode(),
    "forms first": lambda text: ("forms:\n- when: {package: pkg, version: '<1'}\n\n" + text).encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_recipe_as_people_save_it(bench, spelling):
    bench.write({"probes/works.py": "", "cat.png": ""})
    Path("fix.yaml").write_bytes(SPELLINGS[spelling](RECIPE))
    old, new = bench.base("1.0", core=OLD), bench.base("2.0", core=REWORKED)
    bench.rebase(old, new, exits=1)
    take("fix", "next/conflicts/fix/pkg/core.py")
    bench.run("rebase", "--continue", "next")
    assert bench.build("next", new)[1] == {"pkg/core.py": FIXED}
    before, after = (yaml.safe_load(Path(name).read_bytes()) for name in ("fix.yaml", "next/fix.yaml"))
    assert before | {key: after[key] for key in ("forms", "image")} == after


def test_refusals_write_nothing(bench, kind):
    old, new = bench.base("1.0", core=OLD), bench.base("2.0", **MOVED)
    assert "do not fit the old base" in bench.rebase(new, old, exits=1)["error"]["message"]
    assert (
        "was built with fix"
        in bench.rebase(bench.build("fix.yaml", old)[0], new, exits=1)["error"]["message"]
    )
    assert "--onto" in bench.run("rebase", "-r", "fix.yaml", "--output", "next", exits=2).stderr
    assert not list(Path().glob("next")) + list(Path().glob(".imagepatch*"))
    bench.write({"next/notes.txt": "mine"})
    assert "is there already" in bench.rebase(old, new, exits=2)["error"]["message"]
    Path("next/notes.txt").unlink()
    bench.rebase(old, new)


def test_a_method_that_another_package_has_given_the_base_class(bench):
    core = "from lib import Base\n\n\nclass A(Base):\n    n = 1\n"
    bench.write({"a/pkg/core.py": core, "b/pkg/core.py": f"{core}\n    def close(self): ...\n"})
    diff = run("sh", "-c", "diff -u a/pkg/core.py b/pkg/core.py || true")
    bench.write({"fix.diff": diff, "fix.yaml": "name: fix\nedits:\n  - patch: fix.diff\n"})
    old, other, same = (
        bench.base(version, core=core, files={"lib/__init__.py": f"class Base:\n    def {name}(self): ...\n"})
        for version, name in (("1", "open"), ("2", "flush"), ("3", "close"))
    )
    assert bench.verdicts(bench.rebase(old, other, output="carried")) == ["unchanged"]
    (change,) = bench.rebase(old, same, exits=1)["rebased"][0]["changes"]
    assert change["detail"] == "upstream has a new binding of `close` in a base class"
