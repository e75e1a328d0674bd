"""Real engines: the machine's own, and private ones with the containerd store and with Podman."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import docker
import pytest

from tests.support.forwarding import Forwarder
from tests.support.programs import need, need_root

NEWER_DOCKER = Path(os.environ.get("IMAGEPATCH_TEST_ENGINES", "/opt/imagepatch-ci/engines"))


def connect(host=None):
    return docker.DockerClient(host, timeout=300) if host else docker.from_env(timeout=300)


@pytest.fixture(scope="session")
def engine():
    """A client of the machine's own engine."""
    try:
        client = connect()
    except docker.errors.DockerException:
        pytest.skip("no Docker engine answers")
    with closing(client):
        yield client


@contextmanager
def private_folder():
    """Short, because a socket's path has at most 107 bytes."""
    need_root()
    folder = Path(tempfile.mkdtemp(prefix="engine-", dir="/tmp"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


# The first process of the daemon's namespaces. It hands back a socket that listens there, and ends, taking
# every other process with it, when the tests hang up.
ENTER_NAMESPACES = """
import os, socket, subprocess, sys, threading
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
tests = socket.socket(fileno=int(sys.argv[1]))
listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
socket.send_fds(tests, [b"."], [listener.fileno()])
threading.Thread(target=lambda: (tests.recv(1), os._exit(0)), daemon=True).start()
daemon = subprocess.Popen(sys.argv[3:])
while os.wait()[0] != daemon.pid:
    pass
"""


@contextmanager
def serving(command, address, registry, env):
    """Run a daemon with a network, mounts and processes of its own, in which the registry keeps its address.

    On the machine's network, a dockerd with no bridge would delete the machine's own docker0.
    """
    need("ip")
    port = int(registry.host.rpartition(":")[2])
    log = address.with_suffix(".log")
    ours, theirs = socket.socketpair()
    with log.open("w") as output, theirs:
        enter = [
            need("unshare"),
            "--net",
            "--pid",
            "--fork",
            "--mount-proc",
            sys.executable,
            "-c",
            ENTER_NAMESPACES,
        ]
        words = [str(word) for word in (*enter, theirs.fileno(), port, *command)]
        daemon = subprocess.Popen(words, stdout=output, stderr=output, pass_fds=[theirs.fileno()], env=env)
    try:
        _, descriptors, _, _ = socket.recv_fds(ours, 1, 1)
        deadline = time.monotonic() + 120
        while not address.exists():
            assert daemon.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        with Forwarder(("127.0.0.1", port), socket.socket(fileno=descriptors[0])):
            yield f"unix://{address}"
    finally:
        ours.close()
        daemon.wait()


@contextmanager
def private_docker(registry, newer, prefix=(), **settings):
    """DOCKER_HOST for the machine's Docker, or for a newer one. `prefix` is a command that starts it."""
    if newer and not (NEWER_DOCKER / "usr/sbin/dockerd").exists():
        pytest.skip(f"no Docker with the containerd store in {NEWER_DOCKER}: run .ci/install-engines")
    path = f"{NEWER_DOCKER}/usr/sbin:{NEWER_DOCKER}/usr/bin:" * newer + os.environ["PATH"]
    env = {**os.environ, "PATH": path}
    with private_folder() as folder:
        (folder / "daemon.json").write_text(json.dumps(settings))
        command = [
            *prefix,
            NEWER_DOCKER / "usr/sbin/dockerd" if newer else need("dockerd"),
            f"--config-file={folder}/daemon.json",
            f"--data-root={folder}/data",
            f"--exec-root={folder}/exec",
            f"--pidfile={folder}/pid",
            f"--host=unix://{folder}/docker.sock",
            "--bridge=none",
            "--iptables=false",
        ]
        with serving(command, folder / "docker.sock", registry, env) as host:
            yield host


@contextmanager
def private_podman(registry, prefix=(), init="/absent"):
    """DOCKER_HOST for Podman's socket, with a store of its own. It has no init unless one is named."""
    podman = need("podman")
    with private_folder() as folder:
        (folder / "registries.conf").write_text(
            f'[[registry]]\nlocation = "{registry.host}"\ninsecure = true\n'
        )
        (folder / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n'
            '[engine]\nevents_logger = "file"\ncgroup_manager = "cgroupfs"\nlock_type = "file"\n'
            f'init_path = "{init}"\n'
        )
        env = {
            **os.environ,
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(folder / "registries.conf"),
        }
        store = [f"--root={folder}/data", f"--runroot={folder}/run", f"--tmpdir={folder}/tmp"]
        service = ["system", "service", "--time=0", f"unix://{folder}/podman.sock"]
        with serving([*prefix, podman, *store, *service], folder / "podman.sock", registry, env) as host:
            yield host


@pytest.fixture(scope="session")
def containerd_host(registry):
    with private_docker(registry, newer=True, features={"containerd-snapshotter": True}) as host:
        yield host


@pytest.fixture(scope="session")
def podman_host(registry):
    with private_podman(registry) as host:
        yield host


@pytest.fixture(params=["classic", "containerd", "podman"])
def any_engine(request, monkeypatch):
    """A client of each engine in turn, which DOCKER_HOST names. `.kind` says which it is."""
    if request.param == "classic":
        request.getfixturevalue("engine")
    else:
        monkeypatch.setenv("DOCKER_HOST", request.getfixturevalue(f"{request.param}_host"))
    with closing(connect()) as client:
        client.kind = request.param
        yield client


@pytest.fixture
def unique_tag(request):
    """`localhost/NAME:patched`. Every tag that starts with `localhost/NAME` is removed afterwards."""
    client = request.getfixturevalue("any_engine" if "any_engine" in request.fixturenames else "engine")
    repository = f"localhost/test-{uuid.uuid4().hex[:12]}"
    yield f"{repository}:patched"
    for tag in engine_tags(client, repository):
        with suppress(docker.errors.NotFound):
            client.api.remove_image(tag, force=True)


def engine_tags(client, prefix=""):
    tags = (tag for image in client.api.images() for tag in image["RepoTags"] or ())
    return sorted(tag for tag in tags if tag.startswith(prefix))


@contextmanager
def remote(client):
    """The environment that reaches a client's engine over TCP, and the forwarder that sees the traffic."""
    with Forwarder(client.api.adapters["http+docker://"].socket_path) as wire:
        yield {"DOCKER_HOST": f"tcp://127.0.0.1:{wire.port}"}, wire
