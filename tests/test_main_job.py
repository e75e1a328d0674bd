"""The bundled gemma4 recipe on a real Python and the real transformers, judged by outside programs."""

import json
import shutil
import subprocess
import sys
import tarfile

import pytest

from tests.support.bases import output_of, skopeo_copy
from tests.support.engines import engine_tags
from tests.support.images import layer, write_layout
from tests.support.programs import ROOT, imagepatch, report_of, run
from tests.support.python_images import SITE_PACKAGES, python_layer
from tests.support.wheels import wheel_file, wheel_files

pytestmark = pytest.mark.slow

WHEEL = "transformers==5.5.0"
FILE = "transformers/image_processing_backends.py"
PATH = f"/{SITE_PACKAGES}/{FILE}"


def with_line_458(code):
    lines = wheel_file(WHEEL, FILE).splitlines(keepends=True)
    assert lines[457].strip() == b"image = image.numpy()"
    lines[457] = lines[457].replace(b"image.numpy()", code)
    return b"".join(lines)


def base_layout(folder, code=None):
    layers = [python_layer(), layer(wheel_files(WHEEL, SITE_PACKAGES))]
    layers += [{PATH[1:]: with_line_458(code)}] if code else []
    return write_layout(folder, layers, {"Cmd": ["python3", "-c", f"print(open({PATH!r}).read(), end='')"]})


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return base_layout(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="module")
def pinned(layout, registry):
    return registry.push(layout)


def gemma4(image, *options, verify="static"):
    return ["build", "--recipe", "gemma4.yaml", "--image", image, "--verify", verify, *options]


def test_one_line_changes_and_every_judge_agrees(pinned, registry, engine, unique_tag, tmp_path):
    fixed, target = with_line_458(b"image.cpu().numpy()"), f"{registry.repository()}:fixed"
    report = report_of(*gemma4(pinned, "-t", target, "--push"))
    (edit,) = report["recipes"][0]["edits"]
    assert (edit["file"], edit["outcome"], edit["lines"]) == (PATH, "applied", [458])
    assert report["base"]["digest"] == pinned.partition("@")[2]
    seen = json.loads(run("skopeo", "inspect", "--tls-verify=false", f"docker://{target}"))
    assert (seen["Digest"], len(seen["Layers"])) == (report["image"]["digest"], 3)
    assert report["image"]["pinned"] == [f"{target}@{seen['Digest']}"]
    skopeo_copy(f"docker://{target}", f"oci:{tmp_path}/copy:fixed")
    run("umoci", "raw", "unpack", "--rootless", "--image", tmp_path / "copy:fixed", tmp_path / "root")
    assert (tmp_path / "root" / PATH[1:]).read_bytes() == fixed

    report = report_of(*gemma4(pinned, "-t", unique_tag, verify="cpu"))
    assert output_of(engine, unique_tag).encode() == fixed
    results = {(check["kind"], check["result"]) for check in report["checks"]}
    assert results == {
        ("static", "passed"),
        ("interpreter", "passed"),
        ("probe", "not-run"),
        ("smoke", "not-run"),
        ("ran", "not-run"),
    }


def test_the_digest_is_the_same_anywhere(pinned, tmp_path):
    digests = set()
    for number, (zone, umask) in enumerate([("Pacific/Kiritimati", 0o022), ("America/Adak", 0o077)]):
        folder = tmp_path / f"place {number}"
        shutil.copytree(ROOT / "recipes", folder)
        env = {"TZ": zone, "IMAGEPATCH_CACHE": str(folder / "cache"), "PYTHONHASHSEED": str(number)}
        report = report_of(*gemma4(pinned, "--output", "oci:out"), cwd=folder, env=env, umask=umask)
        digests.add(report["image"]["digest"])
        assert json.loads((folder / "out/index.json").read_text())["manifests"][0]["digest"] in digests
    assert len(digests) == 1


def test_a_changed_line_shows_the_nearest_code_and_publishes_nothing(registry, tmp_path):
    base = registry.push(base_layout(tmp_path / "base", b"image.detach().numpy()"))
    repository = registry.repository()
    done = imagepatch(*gemma4(base, "-t", repository, "--push", "--output", f"oci:{tmp_path}/out"), exits=1)
    assert "drifted: no `image.numpy()` in PilBackend.process_image" in done.stderr
    assert f"transformers 5.5.0, {PATH}" in done.stderr
    assert "458 |             image = image.detach().numpy()" in done.stderr
    assert registry.tags(repository) == []
    assert not (tmp_path / "out").exists()


def test_a_base_with_the_fix_is_published_as_it_is(registry, tmp_path):
    base = registry.push(base_layout(tmp_path / "base", b"image.cpu().numpy()"))
    report = report_of(*gemma4(base, "-t", registry.repository(), "--push"))
    assert report["recipes"][0]["outcome"] == "present"
    assert report["image"]["digest"] == base.partition("@")[2]


def test_an_unpinned_tag_prints_the_pinned_form(pinned, tmp_path):
    tag, _, digest = pinned.partition("@")
    arguments = gemma4(tag, "--output", f"oci:{tmp_path}/out")
    assert pinned in imagepatch(*arguments, exits=2).stderr
    assert report_of(*arguments, "--allow-unpinned")["base"]["digest"] == digest


def test_a_due_proof_that_cannot_run_stops_the_build_early(pinned, engine, unique_tag):
    report = report_of(*gemma4(pinned, "-t", unique_tag, verify="all"), exits=3, env={"GPUS": "64"})
    assert "--verify" in report["error"]["message"] + report["error"]["hint"]
    assert (report["recipes"], engine_tags(engine, unique_tag)) == ([], [])


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The working tree as a repository of its own, with a wheel and an sdist built from it."""
    folder = tmp_path_factory.mktemp("checkout")
    names = run("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    for name in names:
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Copy"]):
        run(*git, *arguments)
    run(sys.executable, "-m", "build", "--no-isolation", folder)
    return folder


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_the_installed_package_does_the_main_job(checkout, layout, tmp_path, form):
    package = {"wheel": "*.whl", "sdist": "*.tar.gz"}.get(form)
    package = next(checkout.glob(f"dist/{package}")) if package else f"git+file://{checkout}"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    run(*pip, "install", "-q", "--no-compile", "-c", ROOT / "constraints.txt", package)
    program = tmp_path / "venv/bin/imagepatch"
    assert "+            image = image.cpu().numpy()" in run(
        program, *gemma4(layout, "-o", "oci:out"), cwd=tmp_path
    )
    run(program, "export", "-r", "gemma4", "--image", layout, "--output", "context", cwd=tmp_path)
    with tarfile.open(tmp_path / "context/patch.tar") as archive:
        assert archive.extractfile(PATH[1:]).read() == with_line_458(b"image.cpu().numpy()")


def test_make_demo_needs_no_engine(checkout):
    make = ["make", "demo", f"PYTHON={sys.executable}", "DOCKER_HOST=unix:///nonexistent"]
    assert "+            image = image.cpu().numpy()" in run(*make, cwd=checkout, stdin=subprocess.DEVNULL)
