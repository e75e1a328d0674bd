"""pip as the judge: what it would leave, what it makes of the result, and its index."""

import sys
import zipfile

import pytest

from tests.packages.rig import (
    NEW,
    base,
    build,
    cli,
    files_of,
    install,
    installed,
    outcomes,
    pinned,
    recipe,
    refusal,
    wheel,
)
from tests.support import wheels
from tests.support.bases import skopeo_copy
from tests.support.images import SITE, digest_of, write_layout
from tests.support.programs import imagepatch, report_of, run
from tests.support.python_images import SITE_PACKAGES, python_layer
from tests.test_export import files_of as files_in_engine

pytestmark = pytest.mark.slow

EVERY_PART = NEW | {
    "demo-2.0.data/scripts/run": "#!python\nprint('run')\n",
    "demo-2.0.data/data/share/demo/a.txt": "a",
    "demo-2.0.data/headers/demo.h": "",
    "demo-2.0.data/platlib/demo_native.py": "",
}


def contents(venv):
    """Without what each installer spells in its own way."""
    own = ("RECORD", "INSTALLER", "direct_url.json", "tool", "pygmentize")
    return {
        str(path.relative_to(venv)): path.is_file()
        and (path.stat().st_mode, path.name in own or path.read_bytes().replace(bytes(venv), b""))
        for path in venv.rglob("*")
        if not {"__pycache__", ".imagepatch", "direct_url.json", "pyvenv.cfg"} & set(path.parts)
        and not path.name.lower().startswith("activate")
    }


def test_apply_leaves_what_pip_leaves(tmp_path):
    old = [
        wheel(tmp_path, version="1.0", files={"demo/old/gone.py": ""}, scripts="old = demo:main"),
        wheels.wheel("pygments==2.11.2"),
    ]
    new = [
        wheel(tmp_path, files=EVERY_PART, scripts="tool = demo.new:main"),
        wheels.wheel("pygments==2.19.1"),
    ]
    fix = recipe(tmp_path, *({"install": str(each)} for each in new))
    ours, theirs = tmp_path / "ours", tmp_path / "pips"

    def pip(venv, *arguments):
        return run(sys.executable, "-m", "pip", "--python", venv / "bin/python", *arguments)

    for venv in (ours, theirs):
        run(sys.executable, "-m", "venv", "--without-pip", venv)
        pip(venv, "install", "--no-index", *old)
    pip(theirs, "install", "--no-index", *new)
    for outcome in ("applied", "present"):
        assert outcomes(report_of("apply", "-r", fix, "--python", ours / "bin/python")) == [outcome]
    assert outcomes(report_of("apply", "-r", fix, "--python", theirs / "bin/python")) == ["present"]
    assert contents(ours) == contents(theirs)
    assert (run(ours / "bin/tool"), run(ours / "bin/run")) == ("two\n", "run\n")
    pip(ours, "uninstall", "-y", "demo", "pygments")
    imagepatch(
        "apply",
        "-r",
        recipe(tmp_path, {"uninstall": "demo"}, {"uninstall": "pygments"}),
        "--python",
        theirs / "bin/python",
    )
    assert {path: each for path, each in contents(ours).items() if each} == {
        path: each for path, each in contents(theirs).items() if each
    }
    assert not list(theirs.glob("lib/*/site-packages/*"))


def test_in_a_container_it_runs_and_pip_agrees_and_an_export_is_the_same(engine, unique_tag, tmp_path):
    site = wheels.wheel_files("pip==25.0.1", SITE_PACKAGES) | wheels.wheel_files(
        "pygments==2.11.2", SITE_PACKAGES
    )
    site |= installed(site=SITE_PACKAGES) | installed(
        "unwanted", files={"unwanted/__init__.py": ""}, site=SITE_PACKAGES
    )
    image = write_layout(tmp_path / "base", [python_layer(), site], {"Cmd": ["python3"]})
    demo = wheel(
        tmp_path, "demo", "2.0", NEW, "Requires-Dist: pygments>=2.19", scripts="tool = demo.new:main"
    )
    pygments = {
        "install": "pygments==2.19.1",
        "sha256": digest_of(wheels.wheel("pygments==2.19.1").read_bytes()),
    }
    edit = {"file": "demo/new.py", "replace": "'two'", "with": "'three'"}
    probe = {"name": "prints", "code": "import demo.new; demo.new.main()"}
    fix = recipe(
        tmp_path, install(demo), edit, pygments, {"uninstall": "unwanted"}, probes=[probe], must_run=True
    )
    report = report_of("build", "-r", fix, "--image", image, "-t", unique_tag)
    passed = {check["kind"] for check in report["checks"] if check["result"] == "passed"}
    assert passed == {"static", "interpreter", "probe", "ran"}
    report_of("verify", "-r", fix, f"docker-daemon:{unique_tag}", "--no-baseline")
    script = (
        "tool && pygmentize -V && python3 -m pip check && python3 -m pip uninstall -qy demo pygments"
        f" && cd /{SITE_PACKAGES} && echo * /usr/local/bin/t*"
    )
    output = run("docker", "run", "--rm", "--network=none", unique_tag, "sh", "-c", script).splitlines()
    assert output[0] == "three"
    assert output[1].startswith("Pygments version 2.19.1")
    assert output[2:] == ["No broken requirements found.", "pip pip-25.0.1.dist-info /usr/local/bin/t*"]

    imagepatch("export", "-r", fix, "--image", image, "--output", tmp_path / "context")
    skopeo_copy(image, f"docker-daemon:{unique_tag}-base")
    options = ["--force-rm", "-t", f"{unique_tag}-docker", "--build-arg", f"BASE={unique_tag}-base"]
    run("docker", "build", *options, tmp_path / "context")
    assert files_in_engine(engine, f"{unique_tag}-docker") == files_in_engine(engine, unique_tag)
    audited = report_of("audit", f"docker-daemon:{unique_tag}-docker", "--require", fix)["images"][0]
    assert (audited["record"], outcomes(audited)) == ("passed", ["present"])


def test_the_index_gives_the_wheel_with_that_hash_whatever_this_machine_is(tmp_path, monkeypatch):
    (index := tmp_path / "index").mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    tags = ("cp312-cp312-manylinux2014_x86_64", "cp312-cp312-manylinux2014_aarch64", "py3-none-any")
    own, arm, pure = (wheel(index, files={"demo.py": repr(tag)}, tag=tag) for tag in tags)
    image = base(tmp_path)
    for each in (own, pure):
        built = build(image, recipe(tmp_path, pinned(each)))
        assert files_of(built["at"]).read(f"/{SITE}/demo.py") == zipfile.Path(each, "demo.py").read_bytes()
    assert "do not fit the image's Python 3.12.4 on x86_64 with glibc 2.31" in refusal(
        image, recipe(tmp_path, pinned(arm))
    )
    assert "no wheel of demo==2.0 with the hash" in refusal(
        image, recipe(tmp_path, pinned(own) | {"sha256": "0" * 64})
    )
    fix = recipe(tmp_path, pinned(own))
    own.unlink()
    assert outcomes(cli("plan", "-r", fix, "--image", image)) == ["applied"]
