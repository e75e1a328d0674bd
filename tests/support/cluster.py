"""A real Kubernetes cluster of one node, which leaves the machine's engine and network as they are.

`python -m tests.support.cluster` keeps one running until it is interrupted.
"""

import json
import os
import secrets
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.cluster_node import NODE, kubeconfig
from tests.support.engines import NEWER_DOCKER, private_folder, serving
from tests.support.forwarding import Forwarder
from tests.support.images import Member, write_layout
from tests.support.programs import ROOT, run
from tests.support.registry import running_registry

PROGRAMS = Path(os.environ.get("IMAGEPATCH_TEST_KUBERNETES", "/opt/imagepatch-ci/kubernetes"), "bin")
GPU = "nvidia.com/gpu"
GPUS = 2
PAUSE = "#include <signal.h>\n#include <unistd.h>\nint main() { signal(SIGCHLD, SIG_IGN); for (;;) pause(); }"


class Cluster:
    """`kubectl` acts as the administrator. The node pulls from `registry` by the name that it has here."""

    def __init__(self, folder, registry, port):
        self.folder = folder
        self.registry = registry
        self.port = port
        self.admin = self.kubeconfig((folder / "token").read_text())

    def kubeconfig(self, token, namespace="default", port=None):
        """`port` is that of a forwarder in front of the API server."""
        path = self.folder / f"{uuid.uuid4().hex}.kubeconfig"
        path.write_text(kubeconfig(self.folder, port or self.port, token, namespace))
        return path

    def environment(self, config):
        return {
            "KUBECONFIG": str(config),
            "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
            "KUBECACHEDIR": f"{self.folder}/cache",
        }

    def command(self, arguments):
        return [
            PROGRAMS / "kubectl",
            f"--kubeconfig={self.admin}",
            f"--cache-dir={self.folder}/cache",
            *arguments,
        ]

    def kubectl(self, *arguments, **options):
        return run(*self.command(arguments), **options)

    def wait_until_works(self, *arguments):
        deadline = time.monotonic() + 300
        while (done := subprocess.run(self.command(arguments), capture_output=True, text=True)).returncode:
            ended = self.folder / "ended"
            assert not ended.exists(), (self.folder / f"{ended.read_text()}.log").read_text()[-3000:]
            assert time.monotonic() < deadline, done.stderr
            time.sleep(1)


def _pause_image(folder, registry):
    run("gcc", "-static", "-x", "c", "-o", folder / "pause", "-", input=PAUSE)
    files = {"pause": Member((folder / "pause").read_bytes(), mode=0o755)}
    return registry.push(write_layout(folder / "pause-image", [files], {"Entrypoint": ["/pause"]}))


@contextmanager
def running_cluster(registry):
    for needed in (PROGRAMS / "kubelet", NEWER_DOCKER / "usr/bin/containerd", Path("/usr/lib/cni/ptp")):
        if not needed.exists():
            pytest.skip(f"{needed} is not installed: .ci/run installs it")
    env = os.environ | {
        "PATH": f"{PROGRAMS}:{NEWER_DOCKER}/usr/bin:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
    }
    with private_folder() as folder:
        (folder / "token").write_text(secrets.token_hex())
        node = [sys.executable, "-m", "tests.support.cluster_node", folder, _pause_image(folder, registry)]
        api = folder / "api.sock"
        with serving(node, api, registry, env | {"HOME": str(folder)}), Forwarder(str(api)) as way_in:
            cluster = Cluster(folder, registry, way_in.port)
            cluster.wait_until_works("wait", "--for=condition=Ready", "--timeout=10s", f"node/{NODE}")
            cluster.wait_until_works("get", "serviceaccount", "default")
            gpus = {"status": {"capacity": {GPU: GPUS}, "allocatable": {GPU: GPUS}}}
            cluster.kubectl("patch", "node", NODE, "--subresource=status", "--patch", json.dumps(gpus))
            yield cluster


@pytest.fixture(scope="session")
def cluster(registry):
    with running_cluster(registry) as running:
        yield running


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with private_folder() as store, running_registry(store) as served, running_cluster(served) as one:
        print(f"KUBECONFIG={one.admin}\nREGISTRY={served.host}", flush=True)
        signal.pause()
