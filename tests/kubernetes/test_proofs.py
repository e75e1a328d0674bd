"""Proofs as Jobs on a real node, under the manual's Role."""

import json
import re
from base64 import b64encode
from pathlib import Path

import pytest

from imagepatch.proof.checklist import IMPORTS
from tests.kubernetes.site import TEMPLATE, most_at_once, pod, resource
from tests.proof.shop import BUGGY, PRICES, PROBE, SERVE, TOTAL, check_named, results, smoke, write_recipe
from tests.support.cluster import GPU
from tests.support.programs import imagepatch, report_of, run

READY, STAYS = "the server becomes ready", "the server stays ready"
RESTRICTED = {
    "runAsNonRoot": True,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


@pytest.fixture
def on_engine(engine, site):
    """Builds the last recipe of `site` on the engine."""

    def build(*flags, exits=0):
        places = ("--image", site.base, "--output", f"oci:{site.folder}/by-engine")
        return report_of("build", "-r", site.folder / "fix.yaml", *places, *flags, exits=exits)

    return build


def verdicts(report):
    checks = [{**check, "log": bool(check["log"])} for check in report["checks"]]
    return checks, report["recipes"], report["error"]


def test_a_right_fix_gets_the_engines_report_from_restricted_pods_side_by_side(site, on_engine):
    site.kubectl("label", "namespace", site.namespace, "pod-security.kubernetes.io/enforce=restricted")
    template = pod({"securityContext": RESTRICTED})

    with site.watching("jobs") as jobs, site.watching("pods") as pods:
        report = site.build(
            "--must-run", "--parallel=3", template=template, probes=[PROBE], smoke=smoke(TOTAL)
        )

    assert set(results(report).values()) == {"passed"}
    assert verdicts(report) == verdicts(on_engine("--must-run"))
    assert most_at_once(jobs) == most_at_once(pods) == 3
    images = {each["object"]["spec"]["containers"][0]["image"] for each in pods}
    assert images == {f"{site.repository}@{report['image']['digest']}", site.base.replace(":base@", "@")}


def test_a_wrong_fix_gets_the_engines_report_though_its_baseline_had_started(site, on_engine):
    requests = smoke(TOTAL, {"name": "last", "path": "/die"})
    with site.watching("pods") as pods:
        report = site.build(fix="len(items)", smoke=requests, exits=1)

    assert results(report)["total (baseline)"] == "not-run"
    assert any(site.base.endswith(each["object"]["spec"]["containers"][0]["image"][-64:]) for each in pods)
    assert "exited with code 7" in check_named(report, STAYS)["detail"]
    assert "out of luck" in check_named(report, STAYS)["detail"]
    assert report["recipes"][0]["edits"][0]["ran"] is True
    assert verdicts(report) == verdicts(on_engine(exits=1))


def test_settings_arrive_and_secrets_are_in_no_job_no_command_line_and_no_log(site):
    secrets = {"MINE": "from-the-caller", "KEY": "on-the-command-line", "SITES": "from-a-secret"}
    secrets["SITE_TOKEN"] = "in-the-template"
    site.apply(resource("Secret", "site", stringData={"value": secrets["SITES"]}))
    code = f"""
import os
size = os.statvfs("/dev/shm")
assert size.f_blocks * size.f_frsize == 96 << 20
assert os.environ["PLAIN"] == "$(HOME) $$ $" and os.environ["BOTH"] == "recipe"
assert os.readlink("/proc/self/ns/ipc") == {run("readlink", "/proc/self/ns/ipc").strip()!r}
assert os.path.ismount("/weights") and os.path.ismount("/scratch")
env = os.environ
print("known:", env["TOKEN"], env["SITES"], env["API_KEY"][::-1], env["SITE_TOKEN"])
"""
    env = {"TOKEN": "${MINE}", "PLAIN": "$(HOME) $$ $", "BOTH": "recipe", "API_KEY": "written-out"}
    settings = {"gpus": "all", "shm_size": "96m", "ipc": "host", "volumes": ["weights:/weights", "/scratch"]}
    command = ["sh", "-c", f"echo $0 $TOKEN; exec {' '.join(SERVE)}", "--api-key=${KEY}"]
    from_secret = {"name": "SITES", "valueFrom": {"secretKeyRef": {"name": "site", "key": "value"}}}
    container = {"env": [from_secret, {"name": "BOTH", "value": "site"}], "resources": {"limits": {GPU: 2}}}
    container["env"].append({"name": "SITE_TOKEN", "value": secrets["SITE_TOKEN"]})
    calls = site.folder / "kubectl.calls"
    wrapper = site.folder / "kubectl"
    wrapper.write_text(f'#!/bin/sh\necho "$@" >> {calls}\nPATH=${{PATH#*:}} exec kubectl "$@"\n')
    wrapper.chmod(0o755)

    with site.watching("jobs") as jobs:
        report = site.build(
            "--no-recorder",
            template=pod(container, volumes=[{"name": "weights", "emptyDir": {}}]),
            probes=[{"name": "settings", "code": code, "env": env, **settings}],
            smoke=smoke({"path": "/total"}, command=command, env=env),
            env={"MINE": secrets["MINE"], "KEY": secrets["KEY"], "PATH": f"{site.folder}:{site.env['PATH']}"},
        )

    logs = "".join(Path(check["log"]).read_text() for check in report["checks"] if check["log"])
    assert "known: ${MINE} ${SITES} tuo-nettirw ${SITE_TOKEN}" in logs
    assert "--api-key=${KEY} ${MINE}" in logs
    stored = json.dumps(jobs) + calls.read_text() + logs + json.dumps(report)
    for secret in (*secrets.values(), "written-out"):
        assert secret not in stored
        assert b64encode(secret.encode()).decode() not in stored
    specs = [each["object"]["spec"]["template"]["spec"] for each in jobs if each["type"] == "ADDED"]
    limits = [spec["containers"][0]["resources"].get("limits", {}).get(GPU) for spec in specs]
    assert sorted(limits, key=bool) == [None, None, None, "2"]


def test_every_value_of_a_whole_secret_is_masked_whatever_its_name(site):
    values = {"LICENCE": "a-licence", "STORE": "s3://user:a-password@store", "WORKERS": "4"}
    site.apply(resource("Secret", "site", stringData=values))
    template = pod({"envFrom": [{"secretRef": {"name": "site"}}], "env": [{"name": "ZONE", "value": "west"}]})
    shown = "'{LICENCE} {WORKERS} {ZONE} {HOME}'.format(**env), env['STORE'][10:20]"
    code = f"from os import environ as env\nprint({shown})"
    report = site.build("--no-recorder", template=template, probes=[{"name": "shows", "code": code}])
    assert Path(check_named(report, "shows")["log"]).read_text() == "${LICENCE} 4 west / ${STORE}\n"


@pytest.mark.parametrize(
    ("container", "exits"),
    [
        ({"env": [{"name": "MODE", "value": "fast"}]}, 2),
        ({"envFrom": [{"configMapRef": {"name": "site"}}]}, 2),
        ({"env": [{"name": "MODE", "value": "safe"}]}, 0),
    ],
    ids=["env", "envFrom", "the same"],
)
def test_a_template_cannot_undo_a_variable_that_a_recipe_sets(site, container, exits):
    site.apply(resource("ConfigMap", "site", data={"MODE": "fast"}))
    recipe = write_recipe(site.folder, env={"MODE": "safe"})
    places = ("--image", site.base, "--tag", f"{site.repository}:fixed", "--push")
    report = site.run("build", "-r", recipe, *places, *site.on_cluster(pod(container)), exits=exits)
    assert site.tags() == ([] if exits else ["fixed"])
    assert not exits or "a recipe sets MODE, but the pod gives it another value" in report["error"]["message"]


def test_a_probe_that_leaves_a_process_behind_ends_as_on_an_engine(site, on_engine):
    code = f"import subprocess\nsubprocess.Popen(['sleep', '600'])\n{PROBE['code']}"
    report = site.build("--no-recorder", probes=[PROBE | {"code": code, "timeout": "60s"}])
    assert verdicts(report) == verdicts(on_engine("--no-recorder"))


def test_a_gpu_proof_is_never_shown_as_having_had_a_gpu_that_it_lacked(site):
    # The base passes too if it is given the recipe's variable.
    code = "import os\nprint('mode:', os.getenv('MODE'))\nassert os.getenv('MODE')"
    recipe = {
        "env": {"MODE": "safe"},
        "probes": [{**PROBE, "code": code, "base_fails": "mode: None", "gpu": True}],
    }
    named = pod({"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "GPU-8f6b"}]})

    error = site.build("--no-recorder", template=named, exits=3, **recipe)["error"]
    summary = imagepatch(*site.arguments("--no-recorder", **recipe), env=site.env).stdout

    assert "A proof needs 1 GPU" in error["message"]
    assert "runtimeClassName" in error["hint"]
    warned = re.findall(r"passed .* fix +(.*)\n +warning: this ran with no GPU", summary)
    assert warned == ["adds", "adds (baseline)"]


def test_verify_promotes_an_image_from_a_layout_whose_base_dies_of_the_bug(site, shop_layout):
    request = {"name": "kills", "path": "/fragile", "base_fails": "the engine is dead"}
    first = ["sh", "-c", f"test $$ = 1 && exec {' '.join(SERVE)}"]
    recipe = write_recipe(site.folder, smoke=smoke(request, command=first, init=False))
    patched = f"oci:{site.folder}/patched"
    built = report_of("build", "-r", recipe, "--image", shop_layout, "--output", patched, "--verify=static")
    candidates = site.cluster.registry.repository()
    promotion = ("--tag", f"{site.repository}:prod", "--push", "--candidates", candidates)

    report = site.run("verify", patched, "-r", recipe, "--base", shop_layout, *promotion, *site.on_cluster())

    assert results(report)["kills (baseline)"] == "passed"
    assert report["image"]["digest"] == built["image"]["digest"]
    assert (site.tags(), site.cluster.registry.tags(candidates)) == (["prod"], [])


def test_a_server_that_is_killed_for_memory_says_so(site):
    hungry = ["python3", "-c", "print('loading'); weights = b'x' * (1 << 30)"]
    template = pod({"resources": {"limits": {"memory": "128Mi"}}})
    report = site.build(
        "--no-recorder", template=template, smoke=smoke({"path": "/"}, command=hungry), exits=1
    )
    assert "exited with code 137, out of memory" in check_named(report, READY)["detail"]
    assert "loading" in check_named(report, READY)["detail"]


@pytest.mark.parametrize(
    ("code", "is_hungry"),
    [("weights = b'x' * (1 << 30)", True), ("import os; os.kill(os.getpid(), 9)", False)],
)
def test_a_killed_probe_says_whether_it_was_for_memory(site, code, is_hungry):
    template = pod({"resources": {"limits": {"memory": "128Mi"}}})
    kills_all = is_hungry and Path("/sys/fs/cgroup/cgroup.controllers").exists()
    probes = [{"name": "loads", "code": code}]
    report = site.build("--no-recorder", template=template, probes=probes, exits=3 if kills_all else 1)
    said = report["error"]["message"] if kills_all else check_named(report, "loads")["detail"]
    assert said.endswith(", out of memory" if is_hungry else "killed by signal 9")


def test_a_mount_of_the_template_that_hides_the_fix_fails(site):
    site.apply(resource("ConfigMap", "old", data={"prices.py": BUGGY}))
    mount = {"name": "old", "mountPath": PRICES, "subPath": "prices.py"}
    template = pod({"volumeMounts": [mount]}, volumes=[{"name": "old", "configMap": {"name": "old"}}])
    report = site.build(template=template, exits=1)
    assert f"{PRICES}: it does not hold the patched bytes" in check_named(report, IMPORTS)["detail"]


def test_a_sidecar_that_answers_in_the_servers_place_is_noticed(site):
    # It starts to listen only beside the server, so the look before the server's start finds nothing.
    late = f"until test -e /shared/go; do sleep 0.2; done; exec {' '.join(SERVE)}"
    shared = {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}
    sidecar = {"name": "proxy", "image": site.base, "command": ["sh", "-c", late], "restartPolicy": "Always"}
    template = pod(shared, initContainers=[sidecar | shared], volumes=[{"name": "shared", "emptyDir": {}}])
    server = smoke({"path": "/echo"}, command=["sh", "-c", ": > /shared/go; sleep 600"])
    report = site.build("--no-recorder", template=template, smoke=server, exits=3)
    assert "Port 8000 was taken by a process outside the container" in report["error"]["message"]


def test_the_cluster_takes_the_manuals_template_and_refuses_one_with_a_slip(site):
    with site.watching("jobs") as jobs:
        report = site.build("--queue-timeout=1ms", template=TEMPLATE, exits=3)
    # Which it is depends on whether the scheduler has seen the pod yet.
    assert re.search('did not start within|claim "weights" not found', report["error"]["message"])
    assert jobs[0]["object"]["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "gpu"

    report = site.build(template=pod(toleration=[]), exits=2)
    assert 'unknown field "spec.template.spec.toleration"' in report["error"]["message"]
