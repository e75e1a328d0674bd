"""`imagepatch new` as a user runs it."""

import pytest
import yaml

from imagepatch.rewrite.diff.unified import unified_diff
from tests.support.images import layer, write_layout
from tests.support.programs import imagepatch, report_of

SITE = "usr/local/lib/python3.12/dist-packages"
BEFORE = "import io\n\n\ndef load(image):\n    return io.BytesIO(image.numpy(a=1, b=2))  # é\n"
AFTER = BEFORE.replace("image.numpy", "image.cpu().numpy")


@pytest.fixture
def image(tmp_path):
    files = {"lib/__init__.py": "", "lib/io.py": BEFORE, "lib-0.2.dev6+g1.dist-info/METADATA": "Name: lib\n"}
    return write_layout(
        tmp_path / "base", [layer({f"{SITE}/{name}": text.encode() for name, text in files.items()})]
    )


def new(image, folder, *arguments, **options):
    done = imagepatch("new", "--image", image, *arguments, cwd=folder, **options)
    (folder / "fix.yaml").write_text(done.stdout)
    return done


def test_from_a_tag_to_a_built_image(image, registry, tmp_path):
    pinned = registry.push(image)
    (tmp_path / "io.py").write_text(AFTER)
    recipe = yaml.safe_load(
        new(pinned.partition("@")[0], tmp_path, "--file", "lib/io.py", "--edited", "io.py").stdout
    )
    assert (recipe["name"], recipe["image"], recipe["requires"]) == ("fix-io", pinned, {"lib": ">=0.2.dev0"})
    checks = report_of("test", "fix.yaml", cwd=tmp_path)["checks"]
    assert [check["result"] for check in checks] == ["passed", "passed"]
    imagepatch("build", "-r", "fix.yaml", "--verify", "static", "--output", "oci:out", cwd=tmp_path)
    assert imagepatch("cat", "--image", "oci:out", "lib/io.py", cwd=tmp_path).stdout == AFTER


def test_a_diff_on_stdin_that_needs_a_file_beside_the_recipe(image, tmp_path):
    diff = unified_diff(BEFORE.encode(), BEFORE.replace("a=1, b=2", "b=2, a=1").encode(), "src/lib/io.py")
    done = new(image, tmp_path, "--diff", "-", "--name", "order", "--summary", "Why: #1", input=diff)
    (written,) = tmp_path.glob("order-*.diff")
    assert f"Fell back to a diff, {written.name}" in done.stderr
    (recipe,) = report_of("plan", "-r", "fix.yaml", cwd=tmp_path)["images"][0]["recipes"]
    assert (recipe["outcome"], recipe["summary"]) == ("applied", "Why: #1")


def test_a_traceback(image, tmp_path):
    log = f'ERROR 04-01 10:00:00   File "/{SITE}/lib/io.py", line 5, in load\n'
    log += "ERROR 04-01 10:00:01 TypeError: no\n"
    (tmp_path / "server.log").write_text(log, encoding="utf-16")
    done = new(image, tmp_path, "--traceback", "server.log")
    assert "lib/io.py:5 in load" in done.stderr
    assert yaml.safe_load(done.stdout)["edits"][0]["in"] == "load"


@pytest.mark.parametrize(
    ("arguments", "exits", "said"),
    [
        ([], 2, "exactly one"),
        (["--edited", "-"], 2, "needs --file"),
        (["--diff", "missing.diff"], 2, "cannot read missing.diff"),
        (["--diff", "-"], 2, "no unified diff"),
        (["--traceback", "-"], 2, "no Python traceback"),
        (["--file", "lib/io.py", "--edited", "-", "--name", "../x"], 2, "recipe's name"),
        (["--file", "lib/oi.py", "--edited", "-"], 1, "no lib/oi.py"),
    ],
)
def test_a_failure_prints_no_recipe(image, tmp_path, arguments, exits, said):
    done = new(image, tmp_path, *arguments, input=AFTER, exits=exits)
    assert done.stdout == ""
    assert said in done.stderr


def test_a_diff_of_two_files_with_one_name_finds_its_strip(tmp_path):
    files = {"lib/__init__.py": "", "lib/a/utils.py": "x = f(1)\n", "lib/b/utils.py": "y = g(1)\n"}
    image = write_layout(tmp_path / "base", [{f"{SITE}/{name}": text for name, text in files.items()}])
    diff = "".join(
        f"--- a/python/{name}\n+++ b/python/{name}\n@@ -1 +1 @@\n-{text}+{text.replace('1', '2')}"
        for name, text in files.items()
        if text
    )
    recipe = yaml.safe_load(new(image, tmp_path, "--diff", "-", input=diff).stdout)
    assert [edit["file"] for edit in recipe["edits"]] == ["lib/a/utils.py", "lib/b/utils.py"]
