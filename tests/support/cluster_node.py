"""The programs of one Kubernetes node. `cluster.py` runs this within namespaces of its own."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.support.forwarding import Forwarder

NODE = "node"
ADDRESS = "10.99.0.1"
API_PORT = 6443
# The kubelet writes these for the whole machine, unless it reads them as they are here.
KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}


def kubeconfig(folder, port, token, namespace="default"):
    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority": f"{folder}/certs/apiserver.crt",
        "tls-server-name": "kubernetes",
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [
            {"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}
        ],
        "current-context": "test",
    }
    return json.dumps(config)


def _run(*command):
    subprocess.run(command, check=True, capture_output=True)


def _keep_off_the_machine(folder):
    for fixed_path in ("/var/lib", "/var/log"):
        _run("mount", "-t", "tmpfs", "tmpfs", fixed_path)
    for name, value in KERNEL_SETTINGS.items():
        stand_in = folder / name.replace("/", ".")
        stand_in.write_text(f"{value}\n")
        if Path("/proc/sys", name).exists():
            _run("mount", "--bind", stand_in, f"/proc/sys/{name}")
    _run("mount", "--make-rshared", "/")
    _run("ip", "address", "add", f"{ADDRESS}/32", "dev", "lo")


def _containerd(folder, pause_image):
    (folder / "cni").mkdir()
    network = {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.99.1.0/24"}}
    (folder / "cni/pods.conflist").write_text(
        json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [network]})
    )
    (folder / "containerd.toml").write_text(f"""
version = 2
root = "{folder}/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "{folder}/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause_image}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni" }}
""")
    return ["containerd", f"--config={folder}/containerd.toml"]


def _api_server(folder, token):
    key = folder / "accounts.key"
    _run("openssl", "genrsa", "-out", key, "2048")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    return [
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        "--watch-cache=false",  # it needs a later etcd than conda-forge has
        f"--cert-dir={folder}/certs",
        f"--secure-port={API_PORT}",
        f"--advertise-address={ADDRESS}",
        "--service-cluster-ip-range=10.99.2.0/24",
        f"--token-auth-file={folder}/tokens.csv",
        "--authorization-mode=RBAC",
        # Such policies stand in for the webhooks of Kueue and the like.
        "--feature-gates=MutatingAdmissionPolicy=true",
        "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
    ]


def _kubelet(folder, client):
    config = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # With a cgroup for each pod, two nodes on one machine would remove each other's pods.
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "protectKernelDefaults": True,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
        "failSwapOn": False,
        "resolvConf": "",
        "podLogsDir": f"{folder}/logs",
        "volumePluginDir": f"{folder}/volume-plugins",
        "evictionHard": {"memory.available": "100Mi"},
        "imageGCHighThresholdPercent": 100,
    }
    (folder / "kubelet.json").write_text(json.dumps(config))
    options = [f"--root-dir={folder}/kubelet", f"--hostname-override={NODE}", f"--node-ip={ADDRESS}"]
    return ["kubelet", client, f"--config={folder}/kubelet.json", *options]


def main(folder, pause_image):
    """Returns when one of the programs has ended."""
    running = {}

    def start(command):
        with (folder / f"{command[0]}.log").open("w") as log:
            running[subprocess.Popen(command, stdout=log, stderr=log).pid] = command[0]

    _keep_off_the_machine(folder)
    token = (folder / "token").read_text()
    (folder / "node.kubeconfig").write_text(kubeconfig(folder, API_PORT, token))
    client = f"--kubeconfig={folder}/node.kubeconfig"
    start(["etcd", f"--data-dir={folder}/etcd", "--unsafe-no-fsync"])
    start(_containerd(folder, pause_image))
    start(_api_server(folder, token))
    way_in = socket.create_server(str(folder / "api.sock"), family=socket.AF_UNIX)
    with Forwarder(("127.0.0.1", API_PORT), way_in):
        # The others would give up on an API server that is slow to start.
        while subprocess.run(["kubectl", client, "get", "--raw=/readyz"], capture_output=True).returncode:
            time.sleep(1)
        alone = [client, "--leader-elect=false", "--secure-port=0"]
        start(["kube-controller-manager", *alone, f"--root-ca-file={folder}/certs/apiserver.crt"])
        start(["kube-scheduler", *alone])
        start(_kubelet(folder, client))
        (folder / "ended").write_text(running[os.wait()[0]])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
