"""Real engines: the machine's own, and private ones with the containerd store and with Podman."""

import os
import shutil
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import docker
import pytest

from tests.support.programs import need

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
    if os.geteuid() != 0:
        pytest.skip("a private engine needs root")
    folder = Path(tempfile.mkdtemp(prefix="engine-", dir="/tmp"))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def serving(command, socket, **options):
    """Run a daemon until the block ends. Its mounts are in a namespace of its own, and go with it."""
    log = socket.with_suffix(".log")
    with log.open("w") as output:
        words = [need("unshare"), "--mount", *map(str, command)]
        daemon = subprocess.Popen(words, stdout=output, stderr=output, **options)
    try:
        deadline = time.monotonic() + 120
        while not socket.exists():
            assert daemon.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield f"unix://{socket}"
    finally:
        daemon.terminate()
        daemon.wait()


@pytest.fixture(scope="session")
def containerd_host():
    """DOCKER_HOST for a newer Docker with the containerd store. It has no bridge, and no rules of its own."""
    if not (NEWER_DOCKER / "usr/sbin/dockerd").exists():
        pytest.skip(f"no Docker with the containerd store in {NEWER_DOCKER}: run .ci/install-engines")
    env = {**os.environ, "PATH": f"{NEWER_DOCKER}/usr/sbin:{NEWER_DOCKER}/usr/bin:{os.environ['PATH']}"}
    with private_folder() as folder:
        (folder / "daemon.json").write_text('{"features": {"containerd-snapshotter": true}}')
        command = [
            NEWER_DOCKER / "usr/sbin/dockerd",
            f"--config-file={folder}/daemon.json",
            f"--data-root={folder}/data",
            f"--exec-root={folder}/exec",
            f"--pidfile={folder}/pid",
            f"--host=unix://{folder}/docker.sock",
            f"--containerd-namespace={folder.name.replace('_', '0')}",
            "--iptables=false",
            "--ip6tables=false",
            "--ip-forward=false",
        ]
        # With --bridge=none dockerd deletes docker0, which belongs to the machine's own engine. A bridge
        # of its own is harmless, and lets it reach registries on loopback.
        with private_bridge() as bridge, serving([*command, bridge], folder / "docker.sock", env=env) as host:
            yield host


@pytest.fixture(scope="session")
def podman_host():
    """DOCKER_HOST for Podman's socket, with a store of its own."""
    podman = need("podman")
    with private_folder() as folder:
        (folder / "registries.conf").write_text('[[registry]]\nlocation = "127.0.0.1"\ninsecure = true\n')
        (folder / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]\n'
            '[engine]\nevents_logger = "file"\ncgroup_manager = "cgroupfs"\n'
        )
        env = {
            **os.environ,
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_REGISTRIES_CONF": str(folder / "registries.conf"),
        }
        store = [f"--root={folder}/data", f"--runroot={folder}/run", f"--tmpdir={folder}/tmp"]
        service = ["system", "service", "--time=0", f"unix://{folder}/podman.sock"]
        with serving([podman, *store, *service], folder / "podman.sock", env=env) as host:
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
