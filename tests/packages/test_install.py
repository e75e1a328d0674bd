"""What `install` and `uninstall` leave in an image."""

import gc
import hashlib
import json

import pytest

from imagepatch.python_env.packages import Wheel
from tests.packages.rig import (
    FIX,
    LIBC,
    NEW,
    OLD,
    PYTHON,
    base,
    build,
    cli,
    files_of,
    install,
    installed,
    outcomes,
    recipe,
    refusal,
    wheel,
)
from tests.support.images import SITE, Member, symlink

S = f"/{SITE}"
UNINSTALL = {"uninstall": "Demo"}


def test_the_old_version_goes_whole_but_for_what_another_package_shares(tmp_path):
    old = OLD | {
        "space/__init__.py": "",
        "space/mine.py": "",
        "../../../bin/old-tool": "",
        "../../../../../etc/x": "",
    }
    listed = {path: content for path, content in installed(files=old).items() if ".." not in path}
    others = {
        "usr/local/bin/old-tool": "",
        "etc/x": "",
        f"{SITE}/demo/__pycache__/core.cpython-312.pyc": bytes(32),
        f"{SITE}/demo/old/__pycache__/orphan.cpython-311.pyc": bytes(32),
    }
    image = base(tmp_path, listed | others | installed("other", files={"space/__init__.py": ""}))
    files = NEW | {
        "demo-2.0.data/scripts/run": "#!python\nrun()\n",
        "demo-2.0.data/data/share/a": "a",
        "demo/__pycache__/core.cpython-312.pyc": "planted",
    }
    fix = recipe(tmp_path, install(wheel(tmp_path, files=files, scripts="tool = demo.new:main")))
    report = build(image, fix)
    found = files_of(report["at"])
    assert found.list(S) == ["demo", "demo-2.0.dist-info", "other-1.0.dist-info", "space"]
    assert found.list(f"{S}/demo") == ["__init__.py", "core.py", "new.py"]
    assert found.list(f"{S}/space") == ["__init__.py"]
    assert found.list("/usr/local/bin") == ["python3", "run", "tool"]
    assert found.stat("/etc/x")
    assert found.read("/usr/local/bin/run") == b"#!/usr/local/bin/python3\nrun()\n"
    assert found.stat("/usr/local/bin/tool").mode == 0o755
    assert b"\n../../../share/a,sha256=" in b"\n" + found.read(f"{S}/demo-2.0.dist-info/RECORD")
    change = report["recipes"][0]["edits"][0]["change"]
    assert (change["before"], change["after"], report["recipes"][0]["diff"]) == (["1.0"], "2.0", "")
    assert build(image, fix, tag="again")["image"]["digest"] == report["image"]["digest"]
    assert cli("audit", report["at"])["record"] == "passed"


def test_later_edits_patch_it_and_a_second_build_changes_nothing(tmp_path):
    edits = [FIX, {"file": "demo/added.py", "write": "y = 1\n"}, {"file": "demo/new.py", "remove": True}]
    first = recipe(tmp_path, install(wheel(tmp_path)), *edits, requires={"demo": "<2"})
    later = recipe(tmp_path, {**FIX, "replace": "x = 3", "with": "x = 3 + 1"}, name="later")
    built = build(build(base(tmp_path, installed()), first)["at"], later, tag="later")
    assert files_of(built["at"]).read(f"{S}/demo/core.py") == b"x = 3 + 1\n"
    again = build(built["at"], first, later, tag="again")
    assert (outcomes(again), again["image"]["digest"]) == (["present"] * 2, built["image"]["digest"])
    assert cli("diff", built["at"])["ok"]
    only = recipe(tmp_path, {"install": "demo-2.0-py3-none-any.whl"}, name="only")
    assert outcomes(build(built["at"], only, tag="again")) == ["present"]
    assert cli("audit", built["at"], "--require", only)["record"] == "passed"
    assert outcomes(cli("verify", "-r", only, built["at"], "--verify", "static")) == ["present"]


@pytest.mark.parametrize("keys", [{"env": {"SAFE": "1"}}, {"edits": [{**FIX, "replace": "x = 0"}]}])
def test_a_recipe_is_not_retired_by_a_version_that_the_build_replaces(tmp_path, keys):
    image = base(tmp_path, installed())
    fix = recipe(tmp_path, fixed_when={"package": "demo", "version": ">=1"}, **keys)
    down, up = (recipe(tmp_path, install(wheel(tmp_path, version=x)), name=f"to-{x}") for x in ("0.5", "2.0"))
    assert "no longer holds that demo>=1" in refusal(image, fix, down)
    retired = build(image, fix, up)["at"]
    assert outcomes(cli("audit", retired)) == ["retired", "applied"]
    assert outcomes(cli("audit", build(retired, down, tag="later")["at"]))[0] == "claimed"


def test_an_edit_before_the_install_would_be_lost(tmp_path):
    image, new = base(tmp_path, installed()), install(wheel(tmp_path))
    edit = {**FIX, "replace": "x = 1"}
    assert "discard this recipe's edit" in refusal(image, recipe(tmp_path, edit, new))
    early, upgrade = recipe(tmp_path, edit, name="early"), recipe(tmp_path, new)
    assert "by early" in refusal(image, early, upgrade)
    report = build(build(image, early)["at"], upgrade, tag="later")
    assert "the earlier fix early" in report["recipes"][0]["warnings"][0]


@pytest.mark.parametrize(("core", "outcome"), [("x = 3\n", "present"), ("x = 3\nimport evil\n", "applied")])
def test_without_a_record_the_files_must_be_the_wheels_with_the_edits(tmp_path, core, outcome):
    image = base(tmp_path, installed(version="2.0", files=NEW) | {f"{SITE}/demo/core.py": core})
    keys = {"requires": {"demo": "<2"}, "fixed_when": {"package": "demo", "version": ">=2"}}
    fix = recipe(tmp_path, install(wheel(tmp_path)), FIX, **keys)
    assert outcomes(build(image, fix)) == [outcome]
    audited = cli("audit", image, "--require", fix, exits=outcome == "applied")
    assert outcomes(audited) == ["missing" if outcome == "applied" else "present"]


def test_conditions_on_the_replaced_package_speak_of_the_base(tmp_path):
    new = install(wheel(tmp_path))
    fix = recipe(tmp_path, new, fixed_when={"package": "demo", "version": ">=2"})
    assert outcomes(build(base(tmp_path, installed(version="3.0"), tag="newer"), fix)) == ["retired"]
    form = {"when": {"package": "demo", "version": "<2"}, "edits": [new]}
    fix = recipe(tmp_path, FIX, forms=[form])
    built = build(base(tmp_path, installed()), fix)["at"]
    assert outcomes(build(built, fix, tag="again")) == ["present"]
    assert outcomes(cli("audit", built, "--require", fix)) == ["present"]


def test_a_recipe_skipped_for_the_old_version_must_follow_the_install(tmp_path):
    image, upgrade = base(tmp_path, installed()), recipe(tmp_path, install(wheel(tmp_path)), name="upgrade")
    fix = recipe(tmp_path, FIX, requires={"demo": ">=2"}, optional="inapplicable")
    assert "Put this recipe after" in refusal(image, fix, upgrade)
    assert outcomes(build(image, upgrade, fix)) == ["applied"] * 2


@pytest.mark.parametrize(
    ("tag", "header", "finding"),
    [
        ("cp312-cp312-manylinux_2_31_x86_64", "Requires-Python: >=3.12.4", None),
        ("cp39-abi3-manylinux2014_x86_64.manylinux_2_40_x86_64", "", None),
        ("cp311-cp311-manylinux2014_x86_64", "", "demo has tags cp311-cp311-manylinux2014_x86_64"),
        ("cp312-cp312t-linux_x86_64", "", "demo has tags cp312-cp312t-linux_x86_64"),
        ("cp313-abi3-linux_x86_64", "", "demo has tags cp313-abi3-linux_x86_64"),
        ("py3-none-manylinux_2_32_x86_64", "", "demo has tags py3-none-manylinux_2_32_x86_64"),
        ("py3-none-manylinux2014_aarch64", "", "demo has tags py3-none-manylinux2014_aarch64"),
        ("py3-none-musllinux_1_2_x86_64", "", "demo has tags py3-none-musllinux_1_2_x86_64"),
        ("py3-none-any", "Requires-Python: >=3.12.5", "demo requires Python >=3.12.5"),
        ("py3-none-any", "Requires-Dist: Lib>=2", "demo requires lib>=2"),
        ("py3-none-any", "Requires-Dist: gone; python_version=='3.12'", "demo requires gone"),
        (
            "py3-none-any",
            "Requires-Dist: gone; python_version<'3.12' or extra=='x' or platform_machine=='aarch64'",
            None,
        ),
    ],
)
def test_a_wheel_must_fit_unless_allowed(tmp_path, tag, header, finding):
    image = base(tmp_path, installed("lib", files={}))
    edit = install(wheel(tmp_path, "demo", "2.0", NEW, header, tag=tag))
    if finding:
        assert f"finding: {json.dumps(finding)}\n    reason" in refusal(image, recipe(tmp_path, edit))
    report = build(
        image, recipe(tmp_path, edit, allow=[{"finding": finding, "reason": "known"}] if finding else [])
    )
    assert any(check["detail"] == "allowed: known" for check in report["checks"]) == bool(finding)


def test_the_machine_and_c_library_are_the_images(tmp_path):
    alpine = {path: each for path, each in PYTHON.items() if path != LIBC} | {"lib/ld-musl-aarch64.so.1": ""}
    image = base(tmp_path, python=alpine, architecture="arm64")
    for tag, exits in (
        ("musllinux_1_2_aarch64", 0),
        ("manylinux2014_aarch64", 1),
        ("musllinux_1_2_x86_64", 1),
    ):
        fix = recipe(tmp_path, install(wheel(tmp_path, tag=f"py3-none-{tag}")))
        cli("plan", "-r", fix, "--image", image, "--platform", "linux/arm64", exits=exits)


def test_requirements_count_at_the_end_and_only_if_newly_unmet(tmp_path):
    app = installed("app", "1.0", {"app.py": ""}, "Requires-Dist: demo<2", "Requires-Dist: absent")
    image, first = base(tmp_path, installed() | app), recipe(tmp_path, install(wheel(tmp_path)))
    assert "app requires demo<2, and demo would be 2.0" in refusal(image, first)
    assert "app requires demo<2, and that would not be" in refusal(
        image, recipe(tmp_path, UNINSTALL, name="out")
    )
    newer = wheel(tmp_path, "app", "2.0", {"app.py": ""}, "Requires-Dist: demo>=2", "Requires-Dist: absent")
    built = build(image, first, recipe(tmp_path, install(newer), name="second"))
    assert cli("audit", built["at"])["record"] == "passed"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"then": {"demo/core.py": "x = 9\n"}}, "didn't match RECORD"),
        ({"then": {"demo/extra.py": ""}}, "not mentioned in RECORD"),
        ({"then": {"demo/core.py": None}}, "which it lacks"),
        ({"then": {"demo-2.0.dist-info/RECORD": None}}, "RECORD"),
        ({"files": {"../evil.py": ""}}, "no plain path"),
        ({"files": {"/etc/evil": ""}}, "no plain path"),
        ({"files": {"demo-2.0.data/data/../../etc/evil": ""}}, "no plain path"),
        ({"files": {"demo/.wh.core.py": ""}}, "no plain path"),
        ({"files": {"demo-2.0.data": ""}}, "none of the folders"),
        ({"files": {"demo-2.0.data/other/x": ""}}, "valid .data"),
        ({"scripts": "../../../etc/evil = demo:main"}, "no plain path"),
        ({"scripts": "tool = demo"}, "entry_points.txt"),
    ],
)
def test_an_unsound_wheel_is_refused(tmp_path, options, cause):
    message = refusal(base(tmp_path), recipe(tmp_path, install(wheel(tmp_path, **options))))
    assert "is no sound wheel" in message
    assert cause in message


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([{"install": "demo==2.0"}], "needs `sha256`"),
        ([{"install": "demo[x]>=2", "sha256": "0" * 64}], "neither a wheel"),
        ([{"install": "absent-1-py3-none-any.whl"}], "cannot read"),
        ([{"install": "demo-2.0-py3-none-any.whl", "sha256": "0" * 64}], "another hash"),
        ([{"uninstall": "demo==1"}], "no package name"),
        ([UNINSTALL, {"install": "demo-2.0-py3-none-any.whl"}], "twice"),
    ],
)
def test_a_wrong_edit_is_a_usage_error(tmp_path, edits, cause):
    wheel(tmp_path)
    assert cause in refusal(base(tmp_path), recipe(tmp_path, *edits), exits=2)


SOURCE = {"src/demo/__init__.py": "", "src/demo/core.py": "x = 1\n"}
PREDECESSORS = {
    "editable": installed(files={"__editable__.demo.pth": "/src\n"})
    | SOURCE
    | {"src/demo.egg-info/PKG-INFO": "Version: 1.0\n"},
    "develop": SOURCE
    | {
        "src/demo.egg-info/PKG-INFO": "Version: 1.0\n",
        f"{SITE}/demo.egg-link": "/src\n.",
        f"{SITE}/easy-install.pth": "/src\n",
    },
    "egg-info": {
        f"{SITE}/demo/old.py": "",
        f"{SITE}/demo/__init__.py": "",
        f"{SITE}/demo-1.0-py3.12.egg-info/PKG-INFO": "",
        f"{SITE}/demo-1.0-py3.12.egg-info/installed-files.txt": "../demo/old.py\n../demo/__init__.py\n",
    },
    "distutils": {f"{SITE}/demo/old.py": "", f"{SITE}/demo-1.0.egg-info": "Version: 1.0\n"},
    "egg": {
        f"{SITE}/demo-1.0-py3.12.egg/demo/__init__.py": "",
        f"{SITE}/easy-install.pth": "./demo-1.0-py3.12.egg\n",
    },
    "user": installed(site="root/.local/lib/python3.12/site-packages")
    | {"etc/passwd": "root:x:0:0::/root:/bin/sh\n"},
}


@pytest.mark.parametrize("kind", PREDECESSORS)
def test_each_kind_of_predecessor_goes_and_a_checkout_stays(tmp_path, kind):
    image = base(tmp_path, PREDECESSORS[kind])
    for edit, left in ((install(wheel(tmp_path)), ["demo", "demo-2.0.dist-info"]), (UNINSTALL, [])):
        fix = recipe(tmp_path, edit)
        built = build(image, fix)
        found = files_of(built["at"])
        assert outcomes(built) == ["applied"]
        assert [name for name in found.list(S) if name != "easy-install.pth"] == left
        assert not found.list("/root/.local/lib/python3.12/site-packages")
        assert not found.stat(f"{S}/demo/old.py")
        assert bool(found.stat("/src/demo/core.py")) == (kind in ("editable", "develop"))
        assert outcomes(cli("audit", built["at"], "--require", fix)) == ["present"]


@pytest.mark.parametrize(
    "rival", ["src/demo/__init__.py", f"{SITE}/demo/core.cpython-312-x86_64-linux-gnu.so"]
)
def test_a_copy_that_would_serve_instead_is_refused(tmp_path, rival):
    image = base(tmp_path, installed() | {rival: ""}, config={"Env": ["PYTHONPATH=/src"]})
    assert f"Python imports /{rival} in place of" in refusal(
        image, recipe(tmp_path, install(wheel(tmp_path)))
    )


def test_a_compiled_module_is_not_hidden_by_its_own_source_but_by_another(tmp_path):
    files = {"fast.abi3.so": "", "demo/__init__.py": "", "demo/__init__.abi3.so": ""}
    fix, config = recipe(tmp_path, install(wheel(tmp_path, files=files))), {"Env": ["PYTHONPATH=/src"]}
    assert outcomes(build(base(tmp_path, config=config), fix)) == ["applied"]
    assert "imports /src/fast.py" in refusal(
        base(tmp_path, {"src/fast.py": ""}, config=config, tag="hidden"), fix
    )


def test_uninstalling_must_leave_nothing_to_import(tmp_path):
    image = base(tmp_path, installed() | SOURCE, config={"Env": ["PYTHONPATH=/src"]})
    assert "still imports /src/demo/__init__.py" in refusal(image, recipe(tmp_path, UNINSTALL))
    report = build(base(tmp_path, installed("other", files={}), tag="bare"), recipe(tmp_path, UNINSTALL))
    assert "it is not installed" in report["recipes"][0]["edits"][0]["message"]


def test_debians_own_copy_stays_behind_the_new_one(tmp_path):
    debian = {
        "usr/bin/python3": symlink("python3.12"),
        "usr/bin/python3.12": Member(b"\x7fELF", mode=0o755),
        "usr/lib/python3.12/os.py": "",
    }
    image = base(tmp_path, installed(site="usr/lib/python3/dist-packages"), python=debian)
    built = build(image, recipe(tmp_path, install(wheel(tmp_path, scripts="tool = demo.new:main")), FIX))
    found = files_of(built["at"])
    assert found.read("/usr/local/lib/python3.12/dist-packages/demo/core.py") == b"x = 3\n"
    assert found.read("/usr/lib/python3/dist-packages/demo/core.py") == b"x = 1\n"
    assert found.read("/usr/local/bin/tool").startswith(b"#!/usr/bin/python3\n")
    assert cli("audit", built["at"])["record"] == "passed"


def test_the_venv_that_serves_gets_it(tmp_path):
    venv = {
        "opt/v/pyvenv.cfg": "home = /usr/local/bin\ninclude-system-site-packages = false\n",
        "opt/v/bin/python": symlink("/usr/local/bin/python3"),
        "opt/v/lib64": symlink("lib"),
    }
    site = "opt/v/lib/python3.12/site-packages"
    image = base(
        tmp_path,
        venv | installed() | installed(site=site),
        config={"Entrypoint": ["/opt/v/bin/python", "-m", "demo"]},
    )
    found = files_of(
        build(image, recipe(tmp_path, install(wheel(tmp_path, scripts="tool = demo.new:main"))))["at"]
    )
    assert (found.read(f"/{site}/demo/core.py"), found.read(f"{S}/demo/core.py")) == (b"x = 2\n", b"x = 1\n")
    assert found.read("/opt/v/bin/tool").startswith(b"#!/opt/v/bin/python\n")


def test_two_wheels_may_both_bring_a_file(tmp_path):
    wheels = [wheel(tmp_path, name, "1", {f"{name}.py": "", "README": name}) for name in "ab"]
    fix = recipe(tmp_path, *map(install, wheels))
    built = build(base(tmp_path), fix)
    assert "b overwrites" in built["recipes"][0]["warnings"][0]
    assert outcomes(cli("audit", built["at"], "--require", fix)) == ["present"]


def test_an_import_name_in_place_of_the_package_is_pointed_out(tmp_path):
    image = base(tmp_path, installed("pydemo"))
    for name in ("demo", "other"):
        (edit,) = build(image, recipe(tmp_path, {"uninstall": name}))["recipes"][0]["edits"]
        assert ("`import demo` still works: that is pydemo's" in edit["message"]) == (name == "demo")


def test_a_wheel_that_is_collected_in_a_cycle_closes_its_file_without_a_warning(tmp_path, recwarn):
    path = wheel(tmp_path)
    opened = Wheel(path, f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}")
    file, cycle = opened._archive.fp, [opened]
    cycle.append(cycle)
    del opened
    gc.collect()  # which puts the file ahead of its archive in the collector's order
    del file, cycle
    gc.collect()
    assert not [each for each in recwarn if path.name in str(each.message)]
