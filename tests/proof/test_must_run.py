"""`ran` and `--must-run` through the command, in real containers."""

import json

import pytest

from imagepatch.recipe import load_recipes
from tests.proof.shop import (
    BUGGY,
    FIXED,
    PRICES,
    PROBE,
    TOTAL,
    package,
    results,
    serving_here,
    smoke,
    write_recipe,
)
from tests.support.forwarding import Forwarder
from tests.support.images import symlink, write_layout
from tests.support.programs import IMAGEPATCH, imagepatch, report_of, run
from tests.support.python_images import SITE_PACKAGES, python_layer

CHECK = "each edit ran"
ADDS = {"name": "adds", "code": PROBE["code"]}
IMPORTS = {"name": "imports", "code": "import shop.prices"}
FILE = {"file": "shop/prices.py"}
GUARD = "--- a/shop/prices.py\n+++ b/shop/prices.py\n@@ -1,2 +1,4 @@\n"
GUARD += " def total(items):\n+    if not items:\n+        return 0\n     return sum(map(int, items))\n"
EDITS = [
    {**FILE, "replace": "sum(items)", "with": "sum(map(int, items))"},
    {"patch": "guard.diff"},
    {**FILE, "import": "import os"},
    {**FILE, "text": "return 0", "with": "return 0  # nothing"},
    {"file": "shop/notes.txt", "text": "closed", "with": "open"},
    {"file": "shop/server.py", "delete": "self.reply({}, 500 if STATE['visits'] == 3 else 200)"},
]


def verdicts(report):
    return [edit["lines_not_run"] or edit["ran"] for recipe in report["recipes"] for edit in recipe["edits"]]


def base(folder, prices=BUGGY, config=None):
    return write_layout(folder / "base", [python_layer(), package(SITE_PACKAGES, prices)], config)


def test_build_and_verify_judge_each_edit_in_the_finished_file(shop, tmp_path):
    (tmp_path / "guard.diff").write_text(GUARD)
    (tmp_path / "fix.yaml").write_text(json.dumps({"name": "fix", "edits": EDITS}))
    site = tmp_path / "site.yaml"
    site.write_text(json.dumps({"name": "site", "include": "fix.yaml", "smoke": smoke(TOTAL)}))
    patched, junit = f"oci:{tmp_path}/patched", tmp_path / "junit.xml"
    built = shop.run("build", *shop.arguments(site), "-o", patched, "--junit", junit)
    server = run(*IMAGEPATCH, "cat", "--image", patched, "shop/server.py").splitlines()
    guard = (
        run(*IMAGEPATCH, "cat", "--image", patched, "shop/prices.py")
        .splitlines()
        .index("        return 0  # nothing")
        + 1
    )
    expected = [True, [guard], True, None, None, [server.index('        STATE["visits"] += 1') + 1]]
    assert verdicts(built) == expected
    assert CHECK not in results(built)
    assert f"warning: {PRICES}: line {guard} never ran" in junit.read_text()

    verified = shop.run("verify", patched, "-r", site, "--no-baseline", "--must-run", exits=1)
    assert verdicts(verified) == expected
    assert results(verified)[CHECK] == "failed"

    flags = ["-o", f"oci:{tmp_path}/unrecorded", "--no-recorder", "--no-baseline"]
    unrecorded = shop.run("build", *shop.arguments(site), *flags)
    assert verdicts(unrecorded) == [None] * len(EDITS)
    assert unrecorded["image"]["digest"] == built["image"]["digest"]


def test_an_edit_that_never_ran_is_a_warning_or_with_must_run_stops_the_build(engine, tmp_path):
    arguments = ["build", "--image", base(tmp_path), "-o", f"oci:{tmp_path}/out", "-r"]
    report = report_of(*arguments, write_recipe(tmp_path, must_run=True, probes=[IMPORTS]), exits=1)
    assert (verdicts(report), results(report)[CHECK]) == ([[2]], "failed")
    assert not (tmp_path / "out/index.json").exists()
    said = imagepatch(*arguments, write_recipe(tmp_path, probes=[IMPORTS]))
    assert f"warning: fix {PRICES}: line 2 never ran" in said.stdout + said.stderr


def test_each_engine_records_a_server_that_is_not_root(any_engine, tmp_path):
    recipe = write_recipe(tmp_path, smoke=smoke(TOTAL, network="none"))
    image = base(tmp_path, config={"User": "1000:1000"})
    flags = ["-o", f"oci:{tmp_path}/out", "--must-run", "--no-baseline"]
    report = report_of("build", "-r", recipe, "--image", image, *flags)
    assert (verdicts(report), results(report)[CHECK]) == ([True], "passed")


def test_a_fix_that_was_there_already_is_found_and_no_mount_is_written_to(engine, tmp_path):
    (tmp_path / "mounted").mkdir()
    layers = [python_layer(), package(SITE_PACKAGES, FIXED), {"usr/lib/python3/dist-packages/a.py": ""}]
    probe = {**ADDS, "volumes": ["./mounted:/usr/lib/python3/dist-packages"]}
    recipe = write_recipe(tmp_path, probes=[probe])
    report = report_of("verify", write_layout(tmp_path / "base", layers), "-r", recipe, "--must-run")
    assert (report["recipes"][0]["outcome"], verdicts(report)) == ("present", [True])
    assert list((tmp_path / "mounted").iterdir()) == []


def test_an_editable_install_behind_a_link_is_recorded_on_a_remote_engine(engine, tmp_path):
    editable = {f"{SITE_PACKAGES}/shop.pth": "/app\n", "app": symlink("src")}
    image = write_layout(tmp_path / "base", [python_layer(), package("src") | editable])
    arguments = ["-r", write_recipe(tmp_path, probes=[ADDS]), "--image", image, "-o", f"oci:{tmp_path}/out"]
    with Forwarder(engine.api._custom_adapter.socket_path) as remote:
        report = report_of("build", *arguments, env={"DOCKER_HOST": f"tcp://127.0.0.1:{remote.port}"})
    assert verdicts(report) == [True]


def test_what_the_interpreter_check_imports_does_not_count(shop, tmp_path):
    edits = [{"file": "shop/__init__.py", "import": "import os"}, EDITS[0]]
    other = ["python3", "-m", "http.server", "8000"]
    section = smoke({"path": "/"}, command=other, ready={"path": "/"})
    assert verdicts(shop.build(tmp_path, "-o", f"oci:{tmp_path}/out", edits=edits, smoke=section)) == [
        [1],
        [2],
    ]


@pytest.mark.parametrize(
    ("flags", "result"),
    [
        (["--verify", "static"], "not-run"),
        (["--verify", "static", "--must-run"], "failed"),
        pytest.param(["--verify", "cpu"], "not-run", marks=pytest.mark.slow),
        pytest.param(["--verify", "cpu", "--must-run"], "failed", marks=pytest.mark.slow),
        pytest.param(["--verify", "cpu", "--no-recorder"], "not-run", marks=pytest.mark.slow),
    ],
)
def test_a_recipes_demand_yields_to_a_level_and_the_flag_does_not(tmp_path, flags, result):
    recipe = write_recipe(tmp_path, must_run=True, probes=[{**ADDS, "gpu": True}])
    arguments = ["-r", recipe, "--image", base(tmp_path), "-o", f"oci:{tmp_path}/out", *flags]
    report = report_of("build", *arguments, exits=int(result == "failed"))
    assert (verdicts(report), results(report)[CHECK]) == ([None], result)


def test_the_flag_is_refused_where_nothing_can_be_seen(tmp_path):
    with serving_here(tmp_path) as port:
        for blind in ([f"oci:{tmp_path}", "--no-recorder"], ["--endpoint", f"http://127.0.0.1:{port}"]):
            report = report_of("verify", "-r", write_recipe(tmp_path), "--must-run", *blind, exits=2)
            assert "--must-run" in report["error"]["message"]


def test_must_run_is_no_part_of_the_hash(tmp_path):
    hashes = {load_recipes([str(write_recipe(tmp_path, must_run=each))])[0].hash for each in (True, False)}
    assert len(hashes) == 1
