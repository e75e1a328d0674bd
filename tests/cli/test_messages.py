"""A likely slip is named with its next step, and quoted text never starts a line."""

import json

import pytest

from tests.support.bases import BEFORE, CONFIG, build, write_base, write_recipe
from tests.support.images import SITE, symlink, write_layout
from tests.support.programs import imagepatch, report_of

EDIT = {"file": "app.py", "replace": "VALUE = 1", "with": "VALUE = 2"}
FORGED = "x\nFORGED"


def recipe_with(**keys):
    return json.dumps({"name": "fix", "edits": [EDIT]} | keys)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_base(tmp_path_factory.mktemp("base"), ballast_bytes=1)


@pytest.mark.parametrize(
    ("call", "content", "exits", "words"),
    [
        ("plan f.yaml", "", 2, "`--recipe f.yaml`"),
        ("build -r f.yaml oci:base", "", 2, "`--image oci:base`"),
        ("audit f.yaml", "", 2, "--from f.yaml"),
        ("cat --image BASE vllm.envs", "", 1, "give its path: vllm/envs.py"),
        (
            "test f.yaml",
            recipe_with(edits=[EDIT | {"with": "VALUE = 1"}]),
            2,
            "Write the fixed code in `with`",
        ),
        ("test f.yaml", recipe_with(edits=[{"file": "a.py", "delete": True}]), 2, "the code to remove"),
        ("test f.yaml", recipe_with(edits=[EDIT | {"delete": True}]), 2, "the code to remove"),
        ("audit --from f.yaml", "[Unit]\r\n[Container]\r\nImage=oci:a\r\n", 2, "`imagepatch audit oci:a`"),
    ],
)
def test_a_slip_gets_its_next_step(tmp_path, base, call, content, exits, words):
    (tmp_path / "f.yaml").write_text(content)
    shown = imagepatch(*call.replace("BASE", base).split(), exits=exits, cwd=tmp_path).stderr
    assert words in shown
    assert "quotes" not in shown


@pytest.mark.parametrize(
    ("keys", "exits"),
    [
        ({"name": FORGED}, 2),
        ({FORGED: 1}, 2),
        ({"edits": [EDIT | {"file": FORGED}]}, 2),
        ({"edits": [{"file": "a", "copy": FORGED}]}, 2),
        ({"edits": [EDIT | {"replace": "DRIFTED = 1"}]}, 1),
        ({"python": FORGED}, 2),
        ({"requires": {FORGED: ">1"}}, 2),
    ],
)
def test_a_line_break_in_a_recipe_or_its_path_is_spelled_out(tmp_path, base, keys, exits):
    (recipe := tmp_path / f"{FORGED}.yaml").write_text(recipe_with(**keys))
    done = imagepatch("plan", "-r", recipe, "--image", base, exits=exits)
    assert "\nFORGED" not in done.stderr + done.stdout
    assert r"x\nFORGED" in done.stderr


@pytest.mark.parametrize(("name", "exits"), [("\udcff.py", 1), (FORGED, 1), ("é ü.py", 0)])
def test_a_link_to_an_odd_name_is_refused_or_audits(tmp_path, name, exits):
    members = {f"{SITE}/app.py": symlink(name), f"{SITE}/{name}": BEFORE}
    base, recipe = write_layout(tmp_path / "base", [members], CONFIG), write_recipe(tmp_path)
    report = build(recipe, base, "-o", f"oci:{tmp_path}/out", exits=exits)
    if exits:
        assert "which is not printable UTF-8" in report["error"]["message"]
        assert "\nFORGED" not in imagepatch("cat", "--image", base, "app.py").stderr
    else:
        report_of("audit", f"oci:{tmp_path}/out", "--require", recipe)


@pytest.mark.parametrize("command", ["plan -r {recipe} --image {image}", "audit --require {recipe} {image}"])
def test_a_name_from_the_image_starts_no_line(command, tmp_path):
    files = {f"{SITE}/pkg/__init__.py": "", f"{SITE}/pkg/{FORGED}/app.py": BEFORE}
    image, recipe = write_layout(tmp_path / "base", [files]), write_recipe(tmp_path, file="pkg/app.py")
    result = imagepatch(*command.format(recipe=recipe, image=image).split(), exits=1)
    assert "x\\nFORGED/app.py" in result.stdout
    assert not any(line.strip().startswith("FORGED") for line in (result.stdout + result.stderr).split("\n"))
