"""What one part of a stack can do to another."""

import pytest

from tests.audit.variants import Variant
from tests.packages.rig import (
    OLD,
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
from tests.support.images import SITE

GLOB = {"file": "demo/**/*.py", "replace": "x = 1", "with": "x = 5"}


def warnings(report):
    return " ".join(text for each in report["recipes"] for text in each["warnings"])


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({"file": "demo/core.py", "mode": "0755"}, {"file": "demo/core.py", "mode": "0700"}, "the mode 0700"),
        (GLOB, {"file": "demo/more.py", "write": "x = 1\n"}, "more.py:1 matches demo/**/*.py"),
        (None, {"file": "/app/demo/__init__.py", "write": ""}, "Python imports /app/demo/__init__.py"),
    ],
)
def test_a_build_that_undoes_an_earlier_one_says_so(tmp_path, first, second, cause):
    image = base(tmp_path, installed(), config={"Env": ["PATH=/usr/local/bin", "PYTHONPATH=/app"]})
    fixed = build(image, recipe(tmp_path, first or install(wheel(tmp_path))))["at"]
    harmless = build(fixed, recipe(tmp_path, {"file": "demo/idle.py", "write": ""}, name="two"), tag="kept")
    assert not warnings(harmless)
    undone = build(fixed, recipe(tmp_path, second, name="two"), tag="undone")
    assert "undoes the earlier fix fix" in warnings(undone)
    assert cause in warnings(undone)
    assert outcomes(cli("audit", undone["at"], exits=1))[0] == "missing"


def test_a_recipe_is_not_skipped_for_a_package_that_a_later_one_brings(tmp_path):
    image = base(tmp_path, installed())
    fix = recipe(tmp_path, GLOB | {"file": "other/__init__.py"}, optional="inapplicable")
    (tmp_path / "overlay/other").mkdir(parents=True)
    (tmp_path / "overlay/other/__init__.py").write_text("x = 1\n")
    brings = recipe(tmp_path, {"file": ".", "copy": "overlay"}, name="brings")
    assert "it was skipped, and applies once" in refusal(image, fix, brings)
    assert outcomes(build(image, brings, fix)) == ["applied", "applied"]


@pytest.mark.parametrize("twin", ["core.pyc", "core.abi3.so", "core/__init__.py"])
def test_a_removed_module_must_not_import_in_another_shape(tmp_path, twin):
    fix = recipe(tmp_path, {"file": "demo/core.py", "remove": True})
    removed = Variant.of(build(base(tmp_path, installed()), fix)["at"])
    assert cli("audit", removed.then({f"{SITE}/demo/core.txt": ""}).save("kept"), "--require", fix)["ok"]
    row = cli("audit", removed.then({f"{SITE}/demo/{twin}": ""}).save("back"), exits=1)
    assert f"was removed, but Python imports /{SITE}/demo/{twin}" in row["recipes"][0]["detail"]


@pytest.mark.parametrize("exclude", ["demo/old", "demo/old/", "./demo/old", "**/old", "old"])
def test_an_excluded_folder_is_spared_and_a_misspelt_one_is_named(tmp_path, exclude):
    image = base(tmp_path, installed(files=OLD | {"demo/a.txt": "", "demo/old/b.txt": ""}))
    built = build(image, recipe(tmp_path, {"file": "demo/**/*.txt", "remove": True, "exclude": exclude}))
    files, is_right = files_of(built["at"]), exclude != "old"
    assert not files.stat(f"/{SITE}/demo/a.txt")
    assert bool(files.stat(f"/{SITE}/demo/old/b.txt")) == is_right
    assert ("leaves nothing out" in warnings(built)) != is_right
