"""Environments that pip, uv and conda made give no alarm until somebody changes them."""

import sys
import tarfile

import pytest
import uv

from tests.audit.variants import Variant, write_recipe
from tests.diff.rig import built, changes, report, shown, uncovered
from tests.support.images import write_layout
from tests.support.programs import run
from tests.support.wheels import made_once, wheel

pytestmark = pytest.mark.slow

# Binaries, launchers, plain scripts and a namespace that two packages share.
WHEELS = (
    "markupsafe==3.0.2",
    "docutils==0.20.1",
    "pygments==2.18.0",
    "protobuf==5.29.3",
    "googleapis-common-protos==1.66.0",
    "jmespath==1.0.1",
    "six==1.17.0",
)
FIX = {"file": "six.py", "text": '__version__ = "1.17.0"', "with": '__version__ = "1.17.0.post1"'}


def with_pip(folder):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        folder / "bin/python",
        "install",
        "-q",
        "--no-index",
        "--no-deps",
        *map(wheel, WHEELS),
    )
    return folder


def with_uv(folder):
    options = ("-q", "--offline", "--no-cache", "--python")
    run(uv.find_uv_bin(), "venv", *options, sys.executable, folder)
    run(uv.find_uv_bin(), "pip", "install", *options, folder, "--no-deps", *map(wheel, WHEELS))
    return folder


def with_conda(_):
    packages = ("python=3.12", "pip", "markupsafe", "pyyaml", "pygments", "six=1.17.0")
    return (
        made_once(
            "diff-conda",
            lambda to: run("micromamba", "create", "-qy", "-p", to / "env", "-c", "conda-forge", *packages),
        )
        / "env"
    )


def as_image(environment, layout):
    """At /opt/env, which is not where it was made."""
    with tarfile.open(tar := layout.with_suffix(".tar"), "w") as archive:
        for pattern in (
            "bin/*",
            "conda-meta",
            "pyvenv.cfg",
            "lib/python3.1?/site-packages",
            "lib/python3.1?/os.py",
        ):
            for path in environment.glob(pattern):
                archive.add(path, f"opt/env/{path.relative_to(environment)}")
    return write_layout(layout, [tar.read_bytes()], {"Env": ["PATH=/opt/env/bin"]})


@pytest.mark.parametrize("make", [with_pip, with_uv, with_conda])
def test_only_real_changes_are_listed(make, tmp_path):
    environment = make(tmp_path / "env")
    location = as_image(environment, tmp_path / "images")
    assert report("diff", location)["hashed"] > 500
    site = f"opt/env/{next(environment.glob('lib/python3.1?/site-packages')).relative_to(environment)}"
    scripts = (
        path
        for path in environment.glob("bin/*")
        if path.is_file() and not path.is_symlink() and make is not with_conda
    )
    moved = Variant.of(location).then(
        {
            f"opt/env/bin/{path.name}": path.read_bytes().replace(bytes(environment), b"/opt/env")
            for path in scripts
        }
    )
    report("diff", moved.save("moved"))
    recipe = write_recipe(tmp_path, edits=[FIX])
    assert "already differed" not in shown("plan", "-r", recipe, "--image", location).stdout
    patched = built(location, recipe)
    assert [each["path"] for each in report("diff", patched)["explained"]] == [f"/{site}/six.py"]
    edited = (
        Variant.of(patched)
        .then({f"{site}/pygments/util.py": "", f"{site}/pygments/new.py": ""})
        .save("edited")
    )
    for options in ([], ["--against", location]):
        assert changes(edited, *options) == {
            f"/{site}/pygments/util.py": "changed",
            f"/{site}/pygments/new.py": "added",
        }


@pytest.mark.parametrize("sources", ["", "src/"])
def test_an_editable_install_that_setuptools_made(tmp_path, sources):
    """It leads to a flat project through a finder, and to a `src` folder through a path."""
    project, environment = tmp_path / "project", tmp_path / "env"
    module = project / f"{sources}demo/__init__.py"
    module.parent.mkdir(parents=True)
    module.write_text("LIMIT = 1\n")
    (project / "pyproject.toml").write_text('[project]\nname = "demo"\nversion = "1.0"\n')
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "-q", "-e", project)
    checkout = {str(path)[1:]: path.read_bytes() for path in project.rglob("*") if path.is_file()}
    clean = Variant.of(as_image(environment, tmp_path / "images")).then(checkout)
    base, edited = clean.save("clean"), clean.then({str(module)[1:]: "LIMIT = 2\n"}).save("edited")
    assert ("editable", str(project)) in uncovered(report("diff", edited))
    recipe = tmp_path / "fix.yaml"
    assert changes(edited, "--against", base, "--output", recipe) == {str(module): "changed"}
    assert not report("diff", built(base, recipe), "--against", edited)["files"]
