"""Each engine grants a GPU, which is /dev/null under a GPU's name, or says why it cannot."""

import json
import os
import sys
from contextlib import closing

import pytest

from tests.proof.shop import PROBE, TOTAL, package, results, smoke, write_files, write_recipe
from tests.support.engines import connect, engine_tags, private_docker, private_podman
from tests.support.images import write_layout
from tests.support.programs import need, report_of
from tests.support.python_images import SITE_PACKAGES, python_layer

pytestmark = pytest.mark.slow

NODES = [{"path": f"/dev/nvidia{index}", "hostPath": "/dev/null"} for index in range(2)]
SPEC = {
    "cdiVersion": "0.5.0",
    "kind": "nvidia.com/gpu",
    "devices": [
        {"name": name, "containerEdits": {"deviceNodes": nodes}}
        for name, nodes in {"0": NODES[:1], "1": NODES[1:], "all": NODES}.items()
    ],
}
# Docker runs a program of this name before it starts a container that asked for GPUs.
HOOK = f"""#!{sys.executable}
import json, os, stat, sys
state = json.load(sys.stdin)
spec = json.load(open(state["bundle"] + "/config.json"))
wanted = dict(entry.split("=", 1) for entry in spec["process"]["env"])["NVIDIA_VISIBLE_DEVICES"]
for index in wanted.replace("all", "0,1").split(","):
    if index not in ("0", "1"):
        sys.exit("nvidia-container-cli: unknown device " + index)
    node = f"/proc/{{state['pid']}}/root{{spec['root']['path']}}/dev/nvidia{{index}}"
    os.mknod(node, stat.S_IFCHR | 0o666, os.makedev(1, 3))
"""
SEES = "import glob; assert sorted(glob.glob('/dev/nvidia*')) == {}"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_layout(tmp_path_factory.mktemp("base"), [python_layer(), package(SITE_PACKAGES)])


@pytest.fixture(params=["classic", "containerd", "podman"])
def gpu_engine(request, registry, tmp_path, monkeypatch):
    """A private engine. It has a /run of its own, so the machine's engine does not see the spec."""
    write_files({"cdi/test.json": json.dumps(SPEC), "bin/nvidia-container-runtime-hook": HOOK}, tmp_path)
    (tmp_path / "bin/nvidia-container-runtime-hook").chmod(0o755)
    with_spec = ["sh", "-c", 'cp -r "$0" /run/cdi && exec "$@"', tmp_path / "cdi"]
    features = {"containerd-snapshotter": True, "cdi": True}
    with_hook = ["env", f"PATH={tmp_path}/bin:{os.environ['PATH']}"]
    daemon = {
        "classic": private_docker(registry, False, with_hook),
        "containerd": private_docker(registry, True, with_spec, features=features),
        "podman": private_podman(registry, with_spec, init=need("docker-init")),
    }[request.param]
    with daemon as host, closing(connect(host)) as client:
        monkeypatch.setenv("DOCKER_HOST", host)
        client.kind = request.param
        yield client


def test_the_gpus_that_were_asked_for_arrive_with_every_other_setting(gpu_engine, base, tmp_path):
    write_files({"models/weights": "heavy"}, tmp_path)
    checks = """
import os
assert open("/models/weights").read() == os.environ["KIND"] == "heavy"
assert os.statvfs("/models").f_flag & os.ST_RDONLY
assert os.path.ismount("/named") and os.path.ismount("/scratch") and os.path.exists("/dev/extra")
assert os.statvfs("/dev/shm").f_blocks * os.statvfs("/dev/shm").f_frsize == 100 << 20
assert open("/proc/1/cmdline").read().split("\\0")[0].endswith("-init")
assert os.listdir("/sys/class/net") == ["lo"]
"""
    one = {
        "name": "the second",
        "code": SEES.format(["/dev/nvidia1"]) + checks,
        "gpus": ["1"],
        "devices": ["/dev/zero:/dev/extra"],
        "volumes": ["./models:/models:ro", "named:/named", "/scratch"],
        "env": {"KIND": "heavy"},
        "shm_size": "100m",
        "network": "none",
    }
    both = smoke(TOTAL, gpus="2", network="none", ipc="host")
    build = ["build", "--image", base, "-t", "localhost/fixed:1", "-r"]

    report = report_of(*build, write_recipe(tmp_path, probes=[one], smoke=both))
    assert set(results(report).values()) == {"passed"}

    error = report_of(*build, write_recipe(tmp_path, probes=[{**PROBE, "gpus": 3}]), exits=3)["error"]
    assert "needs a GPU" in error["message"]
    assert ("CDI spec" if gpu_engine.kind == "podman" else "Toolkit") in error["hint"]
    assert engine_tags(gpu_engine, "localhost/") == ["localhost/fixed:1"]
    assert gpu_engine.api.containers(all=True) == []
    assert [volume["Name"] for volume in gpu_engine.api.volumes()["Volumes"]] == ["named"]


def test_an_engine_says_why_it_cannot_take_a_cdi_name(any_engine, base, tmp_path):
    before = engine_tags(any_engine, "localhost/imagepatch-temporary:latest")
    recipe = write_recipe(tmp_path, probes=[{**PROBE, "gpus": ["example.com/gpu=0"]}])
    error = report_of("build", "--image", base, "-r", recipe, exits=3)["error"]
    causes = {
        "classic": "cannot take CDI names",
        "containerd": "CDI is switched off",
        "podman": "unresolvable CDI devices example.com/gpu=0",
    }
    is_old = any_engine.kind != "classic" or any_engine.api.api_version < "1.44"
    assert (causes[any_engine.kind] if is_old else "CDI") in error["message"]
    assert "Toolkit" not in error["hint"]
    assert engine_tags(any_engine, "localhost/imagepatch-temporary:latest") == before
