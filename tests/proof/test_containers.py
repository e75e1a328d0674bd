"""Each way that a proof passes or must fail, through the command line and in real containers."""

import json
import re
import signal
import socket
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from imagepatch.proof.checklist import IMPORTS, SERVER_IMPORTS
from tests.proof.shop import (
    BUG,
    BUGGY,
    PRICES,
    PROBE,
    SERVE,
    TOTAL,
    check_named,
    eventually,
    package,
    results,
    smoke,
    write_files,
    write_recipe,
)
from tests.support.images import write_layout
from tests.support.programs import imagepatch, report_of
from tests.support.python_images import SITE_PACKAGES, python_layer

READY, STAYS = "the server becomes ready", "the server stays ready"
# No machine has this one, so these tests hold where there are GPUs too.
ABSENT_GPU = ["GPU-00000000-0000-0000-0000-000000000000"]


def events(shop, since):
    found = shop.engine.api.events(
        since, time.time(), {"label": shop.label, "type": "container"}, decode=True
    )
    try:
        return [event["Action"] for event in found]
    finally:
        found.close()


def test_a_right_fix_passes_and_recipes_share_one_start_before_the_base(shop, tmp_path, unique_tag):
    (tmp_path / "big.bin").write_bytes(bytes(3 << 20))
    upload = {
        "name": "upload",
        "path": "/echo",
        "json": {"$file": "big.bin"},
        "expect": {"json": {"size": 4194343}},
    }
    first = write_recipe(tmp_path, probes=[PROBE], smoke=smoke(TOTAL))
    notes = [{"file": "shop/notes.txt", "text": "closed", "with": "open"}]
    second = write_recipe(tmp_path, name="notes", edits=notes, smoke=smoke(upload, port="${SHOP_PORT:-8000}"))
    since = time.time()

    report = shop.run("build", *shop.arguments(first, second), "-t", unique_tag)

    names = (
        IMPORTS,
        SERVER_IMPORTS,
        "adds",
        "adds (baseline)",
        READY,
        "total",
        "total (baseline)",
        "upload",
        STAYS,
    )
    assert results(report) == dict.fromkeys(names, "passed")
    assert "stood in" not in json.dumps(report)
    logs = {name: Path(check_named(report, name)["log"]).read_text() for name in names[2:4] + names[5:7]}
    assert [name for name, log in logs.items() if BUG in log] == ["adds (baseline)", "total (baseline)"]
    assert "listening on" in logs["total"]
    assert unique_tag in shop.tags()
    lives = [action for action in events(shop, since) if action in ("start", "die")]
    assert lives == ["start", "die"] * (len(lives) // 2), "two containers ran at once"
    # The interpreter, the changed code, the probe twice, the server's settings, and each image's server.
    assert len(lives) == 2 * 7


def test_a_wrong_fix_fails_with_the_log_kept_and_nothing_tagged(shop, tmp_path):
    junit = tmp_path / "junit.xml"
    report = shop.build(tmp_path, "--junit", junit, fix="sum(list(items))", smoke=smoke(TOTAL), exits=1)
    check = check_named(report, "total")
    assert check["result"] == "failed"
    assert "expected status 200, got 500" in check["detail"]
    assert BUG in check["detail"]
    assert Path(check["log"]).read_text().startswith("listening on 8000\nTraceback")
    assert results(report)["total (baseline)"] == "not-run"
    assert report["image"] is None
    assert BUG in ElementTree.parse(junit).find(".//testcase[@name='total']/failure").text


def test_a_wrong_body_fails_and_so_does_a_server_that_dies_afterwards(shop, tmp_path):
    requests = smoke(TOTAL, {"name": "last", "path": "/die"})
    report = shop.build(tmp_path, fix="len(items)", smoke=requests, exits=1)
    assert "expected 3 at order.0.total, got 2" in check_named(report, "total")["detail"]
    assert (results(report)["last"], results(report)[STAYS]) == ("passed", "failed")
    assert "exited with code 7" in check_named(report, STAYS)["detail"]
    assert "out of luck" in check_named(report, STAYS)["detail"]


def test_baselines_of_requests_prove_something_only_when_the_base_fails_as_told(shop, tmp_path):
    requests = smoke(
        {"name": "kills", "path": "/fragile", "base_fails": "the engine is dead"},
        {**TOTAL, "name": "after a restart"},
        {**TOTAL, "name": "logged at the start", "base_fails": "listening on"},
        {"name": "harmless", "path": "/health", "base_fails": BUG},
    )
    report = shop.build(tmp_path, smoke=requests, exits=1)
    for name in ("kills", "after a restart"):
        assert results(report)[name] == results(report)[f"{name} (baseline)"] == "passed"
    for name, verdict in (("logged at the start", "fails for another reason"), ("harmless", "passes too")):
        assert results(report)[name] == results(report)[f"{name} (baseline)"] == "failed"
        assert verdict in check_named(report, f"{name} (baseline)")["detail"]
    assert BUG in Path(check_named(report, "logged at the start (baseline)")["log"]).read_text()


def test_each_way_for_a_probe_to_fail_and_the_smoke_run_is_spared(shop, tmp_path):
    probes = [
        {"name": "exits", "code": "import os; print('user', os.getuid()); raise SystemExit(5)"},
        {"name": "hangs", "code": "import time; time.sleep(600)", "timeout": "500ms"},
        {"name": "harmless", "code": "pass", "base_fails": BUG},
        {**PROBE, "code": PROBE["code"] + ", 'a wrong total'", "base_fails": "a wrong total"},
    ]
    report = shop.build(tmp_path, probes=probes, smoke=smoke(TOTAL), exits=1)
    assert check_named(report, "exits")["detail"] == "exit code 5\noutput:\n  user 1000"
    assert check_named(report, "hangs")["detail"] == "timed out after 0.5 s"
    assert "the base passes too" in check_named(report, "harmless")["detail"]
    assert "another reason" in check_named(report, "adds")["detail"]
    assert [results(report)[probe["name"]] for probe in probes] == ["failed"] * 4
    assert check_named(report, "total")["detail"] == "an earlier proof failed"


def test_a_mount_over_the_patched_file_fails_before_the_server_starts(shop, tmp_path):
    write_files({"prices.py": BUGGY}, tmp_path)
    report = shop.build(
        tmp_path, smoke=smoke({"path": "/health"}, volumes=[f"./prices.py:{PRICES}:ro"]), exits=1
    )
    assert [results(report)[name] for name in (IMPORTS, SERVER_IMPORTS, READY)] == [
        "passed",
        "failed",
        "not-run",
    ]
    assert f"a mount shadows the patch: {PRICES}" in check_named(report, SERVER_IMPORTS)["detail"]


def test_a_copy_that_only_the_start_up_script_puts_first_fails(shop, tmp_path):
    write_files(package("source"), tmp_path)
    command = ["sh", "-c", f"export PYTHONPATH=/mnt; {' '.join(SERVE)}; true"]
    settings = smoke({"path": "/health"}, command=command, volumes=[f"{tmp_path}/source:/mnt"])
    report = shop.build(tmp_path, smoke=settings, exits=1)
    assert "shop.prices is imported from /mnt/shop/prices.py" in check_named(report, SERVER_IMPORTS)["detail"]


def test_a_port_that_is_taken_is_the_surroundings_fault(shop, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        report = shop.build(tmp_path, smoke=smoke(TOTAL, network="host", port=port), exits=3)
    assert f"Port {port} answers before the server has started" in report["error"]["message"]
    assert results(report)["total"] == "not-run"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (
            "python3 -c 'print(\"no weights\"); exit(3)'",
            "exited with code 3 before it was ready\n.*\n  no weights",
        ),
        ("sleep 600", "not ready within 1 s .*refused"),
        ("absent-program", "exited with code 127 before it was ready\n.*\n.*absent-program"),
    ],
    ids=["exits", "hangs", "absent"],
)
def test_a_server_that_never_becomes_ready_fails(shop, tmp_path, command, cause):
    report = shop.build(tmp_path, smoke=smoke(TOTAL, command=command, ready={"timeout": "1s"}), exits=1)
    assert (results(report)[READY], results(report)["total"]) == ("failed", "not-run")
    assert re.search(cause, check_named(report, READY)["detail"])


def test_no_gpu_stops_the_build_before_a_layer_is_read(shop, tmp_path):
    report = shop.build(tmp_path, probes=[{**PROBE, "gpus": ABSENT_GPU}], exits=3)
    assert "needs a GPU" in report["error"]["message"]
    assert "--verify cpu" in report["error"]["hint"]
    assert report["recipes"] == []


@pytest.mark.parametrize("command", ["build", "verify"])
def test_no_gpu_is_reported_before_an_image_of_the_engine_is_opened(engine, tmp_path, command):
    recipe = write_recipe(tmp_path, probes=[{**PROBE, "gpus": ABSENT_GPU}])
    image = ["--image"] * (command == "build") + ["docker-daemon:localhost/absent:1"]
    assert "needs a GPU" in report_of(command, *image, "-r", recipe, exits=3)["error"]["message"]


def test_a_device_that_is_no_gpu_is_found_out_inside_the_container(shop, tmp_path):
    report = shop.build(tmp_path, probes=[{**PROBE, "devices": ["/dev/null:/dev/nvidiactl"]}], exits=3)
    assert "needs 1 GPU, but in the container it has 0" in report["error"]["message"]


def test_what_is_left_out_is_not_run_and_its_variables_are_not_needed(shop, tmp_path):
    on_gpu = {"name": "on a GPU", "code": "pass", "gpu": True, "base_fails": "cuda"}
    settings = smoke(TOTAL, gpus="all", env={"TOKEN": "${SHOP_UNSET}"})
    report = shop.build(tmp_path, "--verify", "cpu", "--no-baseline", probes=[PROBE, on_gpu], smoke=settings)
    assert {name for name, result in results(report).items() if result != "not-run"} == {IMPORTS, "adds"}
    assert "--no-baseline" in check_named(report, "adds (baseline)")["detail"]
    assert "--verify cpu" in check_named(report, "total")["detail"]


def test_an_unset_variable_stops_the_build_before_a_layer_is_read(shop, tmp_path):
    report = shop.build(tmp_path, smoke=smoke(TOTAL, env={"TOKEN": "${SHOP_UNSET}"}), exits=2)
    assert re.search(r"fix.yaml:\d+: `env` needs the variable SHOP_UNSET", report["error"]["message"])
    assert "--verify" in report["error"]["hint"]
    assert report["recipes"] == []


def test_a_foreign_platform_stops_the_run_unless_all_were_asked_for(engine, tmp_path):
    base = write_layout(tmp_path / "base", [package(SITE_PACKAGES)], architecture="s390x")
    recipe = write_recipe(tmp_path, probes=[PROBE])
    build = ["build", "-r", recipe, "--image", base, "--output", f"oci:{tmp_path}/out"]
    for command in (build, ["verify", base, "-r", recipe]):
        report = report_of(*command, "--platform", "linux/s390x", exits=3)
        assert "--verify static" in report["error"]["hint"]
        assert report["recipes"] == []
    assert not (tmp_path / "out").exists()
    report = report_of(*build, "--platform", "all")
    assert set(results(report).values()) == {"not-run"}
    assert "the image is for linux/s390x" in check_named(report, "adds")["detail"]


def test_a_probe_keeps_its_assertions_under_optimisation_and_can_spawn_workers(shop, tmp_path):
    spawns = (
        "import multiprocessing\ndef work(): raise SystemExit(4)\nif __name__ == '__main__':\n"
        "    worker = multiprocessing.get_context('spawn').Process(target=work)\n"
        "    worker.start(); worker.join(); raise SystemExit(worker.exitcode != 4)"
    )
    probes = [
        {"name": "asserts", "code": "assert 1 == 2", "env": {"PYTHONOPTIMIZE": "1"}},
        {"name": "spawns", "code": spawns},
    ]
    report = shop.build(tmp_path, probes=probes, exits=1)
    assert "AssertionError" in check_named(report, "asserts")["detail"]
    assert results(report)["spawns"] == "passed", check_named(report, "spawns")


def test_secrets_reach_the_server_and_nothing_else(shop, tmp_path):
    leak = {"name": "leak", "path": "/leak", "headers": {"Authorization": "Bearer ${SHOP_TOKEN}"}}
    recipe = write_recipe(tmp_path, smoke=smoke(leak, env={"TOKEN": "${SHOP_TOKEN}"}))
    env = {"SHOP_TOKEN": 'hunter2"sesame', "IMAGEPATCH_LOGS": str(tmp_path / "logs")}
    done = imagepatch(
        "build", *shop.arguments(recipe), "--json", "--junit", tmp_path / "j.xml", env=env, exits=1
    )
    (log,) = (tmp_path / "logs").rglob("*.log")
    assert "bad key Bearer ${SHOP_TOKEN}" in check_named(json.loads(done.stdout), "leak")["detail"]
    assert "the token is ${SHOP_TOKEN}" in log.read_text()
    assert not re.search("hunter2|sesame", done.stdout + done.stderr + (tmp_path / "j.xml").read_text())


def loading_server(shop, command):
    def find():
        running = (each for each in shop.containers(status="running") if each["Command"] == command)
        details = (shop.engine.api.inspect_container(each["Id"]) for each in running)
        return next((each for each in details if len(each["ExecIDs"] or ()) > 1), None)

    return eventually(find)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_container_volume_or_tag(shop, tmp_path, number):
    before = shop.tags()
    with shop.building(write_recipe(tmp_path, smoke=smoke(TOTAL, command="sleep 600"))) as process:
        (volume,) = loading_server(shop, "sleep 600")["Mounts"]
        process.send_signal(number)
        report = json.loads(process.communicate()[0])
    assert process.returncode == 128 + number
    assert results(report)["total"] == "not-run"
    assert (shop.containers(), shop.tags()) == ([], before)
    assert not shop.engine.api.volumes({"name": volume["Name"]})["Volumes"]


def test_after_sigkill_the_server_stops_itself_and_the_next_run_removes_it(shop, tmp_path):
    before = shop.tags()
    recipe = write_recipe(tmp_path, smoke=smoke(TOTAL, ready={"path": "/never"}))
    with shop.building(recipe) as process:
        loading_server(shop, " ".join(SERVE))
        process.kill()
    eventually(lambda: not shop.containers(status="running"))
    shop.build(tmp_path, smoke=smoke(TOTAL, env=["A=${SHOP_UNSET}"]), exits=2)
    assert shop.tags() == before


@pytest.mark.parametrize("any_engine", ["containerd", "podman"], indirect=True)
def test_other_engines_prove_it_too(any_engine, unique_tag, tmp_path):
    base = write_layout(tmp_path / "base", [python_layer(), package(SITE_PACKAGES)])
    recipe = write_recipe(tmp_path, probes=[{**PROBE, "network": "none"}], smoke=smoke(TOTAL, network="none"))
    report = report_of("build", "-r", recipe, "--image", base, "-t", unique_tag)
    assert set(results(report).values()) == {"passed"}
    recipe = write_recipe(tmp_path, probes=[{**PROBE, "gpus": ABSENT_GPU}])
    assert "needs a GPU" in report_of("build", "-r", recipe, "--image", base, exits=3)["error"]["message"]
    assert any_engine.api.containers(all=True) == []


def test_a_server_that_kills_its_parent_ends_at_once_with_or_without_the_engines_init(any_engine, tmp_path):
    worker = "import os; print('the worker gives up'); os.kill(os.getppid(), 9)"
    server = (
        f"import subprocess, sys, time; subprocess.run([sys.executable, '-c', {worker!r}]); time.sleep(600)"
    )
    base = write_layout(tmp_path / "base", [python_layer(), package(SITE_PACKAGES)])
    recipe = write_recipe(tmp_path, smoke=smoke(TOTAL, command=["python3", "-c", server], network="none"))
    detail = check_named(report_of("build", "-r", recipe, "--image", base, exits=1), READY)["detail"]
    assert "exited with code 137 before it was ready" in detail
    assert "the worker gives up" in detail


def test_without_an_init_the_server_is_the_first_process(shop, tmp_path):
    command = ["sh", "-c", f"[ $$ = 1 ] && exec {' '.join(SERVE)}"]
    report = shop.build(tmp_path, "--no-baseline", smoke=smoke(TOTAL, command=command, init=False))
    assert results(report)["total"] == "passed"


def test_a_server_that_drops_its_privileges_and_changes_folder_is_still_looked_into(engine, tmp_path):
    # `python -m` puts the folder that it starts in first, and that one holds an unpatched copy.
    start = "import os, sys; os.setgid(7); os.setuid(7); os.chdir('/old'); os.execve(sys.executable, {}, {})"
    command = ["python3", "-c", start.format(["/usr/local/bin/python3", *SERVE[1:]], {"PWD": "/old"})]
    old = {**package("old"), "old/shop/__init__.py": "import os; os.chdir('/')"}
    base = write_layout(tmp_path / "base", [python_layer(), package(SITE_PACKAGES), old])
    recipe = write_recipe(tmp_path, smoke=smoke({"path": "/health"}, command=command))
    report = report_of("build", "-r", recipe, "--image", base, exits=1)
    assert "imported from /old/shop/prices.py" in check_named(report, SERVER_IMPORTS)["detail"]
