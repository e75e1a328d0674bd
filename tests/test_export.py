import io
import json
import tarfile

import pytest

from tests.support.bases import skopeo_copy, write_base, write_recipe
from tests.support.images import Member, folder, write_layout
from tests.support.programs import imagepatch, report_of, run
from tests.support.python_images import SITE_PACKAGES, VERSION, python_layer

PACKAGE = f"{SITE_PACKAGES}/lib"
BYTECODE = f"{PACKAGE}/__pycache__/a.cpython-{VERSION.replace('.', '')}.pyc"
ODD_NAME = """lib/new folder/$HOME "it's" *.txt"""


def base(layout, source=b"VALUE = 1\n"):
    files = {
        PACKAGE: folder(0o750, uid=1000, gid=50),
        f"{PACKAGE}/__init__.py": "",
        f"{PACKAGE}/a.py": Member(source, mode=0o640, uid=1000, gid=50),
        BYTECODE: b"old",
    }
    return write_layout(layout, [python_layer(), files], {"User": "1000:50", "Cmd": ["python3"]})


@pytest.fixture
def recipe(tmp_path):
    edits = [
        {"file": "lib/a.py", "replace": "VALUE = 1", "with": "VALUE = 2"},
        {"file": ODD_NAME, "write": "x"},
    ]
    (tmp_path / "fix.yaml").write_text(json.dumps({"name": "fix", "summary": "a\nRUN false", "edits": edits}))
    return tmp_path / "fix.yaml"


def files_of(engine, image):
    container = engine.containers.create(image)
    try:
        with tarfile.open(fileobj=io.BytesIO(b"".join(container.export()))) as archive:
            return {
                member.name: (
                    member.mode & 0o7777,
                    member.uid,
                    member.gid,
                    member.isfile() and archive.extractfile(member).read(),
                )
                for member in archive
                if member.name.startswith(("usr", ".imagepatch"))
            }
    finally:
        container.remove(v=True)


def test_docker_build_gives_the_same_files(registry, engine, unique_tag, recipe, tmp_path):
    pinned = registry.push(base(tmp_path / "base"))
    report = report_of("export", "-r", recipe, "--image", pinned, "--output", tmp_path / "context")
    assert {check["result"] for check in report["checks"] if check["kind"] != "static"} == {"not-run"}
    run("docker", "build", "--force-rm", "-t", f"{unique_tag}-docker", tmp_path / "context")
    imagepatch("build", "-r", recipe, "--image", pinned, "-t", unique_tag, "--verify", "static")
    exported = files_of(engine, f"{unique_tag}-docker")
    assert exported == files_of(engine, unique_tag)
    assert exported[f"{PACKAGE}/a.py"] == (0o640, 1000, 50, b"VALUE = 2\n")
    assert BYTECODE not in exported
    ours, theirs = (engine.images.get(tag).attrs["Config"] for tag in (unique_tag, f"{unique_tag}-docker"))
    assert (theirs["User"], theirs["Labels"]) == ("1000:50", ours["Labels"])
    engine.images.get(pinned).tag(unique_tag.partition(":")[0], "base")
    engine.images.remove(pinned.replace(":base@", "@"))


def test_without_a_pin_the_build_checks_its_base(engine, unique_tag, recipe, tmp_path):
    imagepatch("export", "-r", recipe, "--image", base(tmp_path / "base"), "--output", tmp_path / "context")
    for name, source in (("same", b"VALUE = 1\n"), ("other", b"VALUE = 1\nMORE = 1\n")):
        skopeo_copy(base(tmp_path / name, source), f"docker-daemon:{unique_tag}-{name}")
    build = ["docker", "build", "--force-rm", "-t", unique_tag, tmp_path / "context", "--build-arg"]
    run(*build, f"BASE={unique_tag}-same")
    with pytest.raises(AssertionError, match="not the image that this was exported from"):
        run(*build, f"BASE={unique_tag}-other")


def test_only_its_own_files_are_replaced(tmp_path):
    arguments = ["export", "-r", write_recipe(tmp_path), "--image", write_base(tmp_path / "base"), "--output"]
    imagepatch(*arguments, tmp_path / "context")
    imagepatch(*arguments, tmp_path / "context")
    (tmp_path / "Dockerfile").write_text("FROM scratch\n")
    assert "did not write" in imagepatch(*arguments, tmp_path, exits=2).stderr
    assert (tmp_path / "Dockerfile").read_text() == "FROM scratch\n"


def test_drift_writes_nothing(tmp_path):
    drifted = write_base(tmp_path / "base", app="OTHER = 1\n")
    imagepatch(
        "export", "-r", write_recipe(tmp_path), "--image", drifted, "--output", tmp_path / "out", exits=1
    )
    assert not (tmp_path / "out").exists()
