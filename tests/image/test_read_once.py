"""After one pass, no command fetches layer bytes for a text file. Proxies count what really passes."""

import importlib.util
import io
import re
import socket
import struct
import sys
import tarfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import docker
import pytest

from imagepatch.cli.render import progress as shown
from imagepatch.image import Stores, parse_reference
from imagepatch.image.stores import registry_trial
from imagepatch.image.stores.engine import store as engine_store
from imagepatch.image.stores.source import verified_chunks
from imagepatch.support import SILENT, Progress, Task, sha256
from tests.support.bases import (
    APP,
    BALLAST_BYTES,
    BEFORE,
    CONFIG,
    base_layers,
    build,
    write_base,
    write_recipe,
)
from tests.support.engines import remote
from tests.support.fault_proxy import Answer, fault_proxy
from tests.support.forwarding import Forwarder
from tests.support.images import SITE, write_layout
from tests.support.programs import imagepatch
from tests.support.python_images import SITE_PACKAGES, python_layer

SAVE = re.compile(rb"GET /v[\d.]+/images/\S+/get ")


def blobs_asked(proxy):
    return [call.path.rpartition("/")[2] for call in proxy.calls if call.reads_blob]


@pytest.mark.slow
def test_no_command_fetches_a_blob_after_the_first(registry, tmp_path):
    bytecode = importlib.util.MAGIC_NUMBER + struct.pack("<3I", 0, 1, 1) + bytes(50)
    package = {f"{name}.py": "VALUE = 1\n" for name in ("__init__", "a", "b", "c", "d")}
    package |= {"chat.jinja": "{{ x }}", f"__pycache__/d.{sys.implementation.cache_tag}.pyc": bytecode}
    layers = [python_layer(), {f"{SITE_PACKAGES}/app/{name}": text for name, text in package.items()}]
    pinned = registry.push(write_layout(tmp_path / "base", layers, {"Cmd": ["python3"]}))
    (tmp_path / "edited.py").write_text("VALUE = 2\n")
    (tmp_path / "there.yaml").write_text(
        "name: t\nedits: [{file: app/d.py, replace: VALUE = 0, with: VALUE = 1}]"
    )

    with fault_proxy(registry) as proxy:
        image = "docker://" + pinned.replace(registry.host, proxy.host)
        imagepatch("cat", "--image", image, "app/__init__.py")
        first = blobs_asked(proxy)
        assert imagepatch("cat", "--image", image, "app/chat.jinja").stdout == "{{ x }}"
        imagepatch("new", "--image", image, "--file", "app/a.py", "--edited", "edited.py", cwd=tmp_path)
        imagepatch("plan", "--image", image, "-r", write_recipe(tmp_path, "b", "app/b.py"))
        build(write_recipe(tmp_path, "c", "app/c.py"), image, "--push", "-t", f"{proxy.host}/read-once:fixed")
        imagepatch("audit", image, "--require", tmp_path / "there.yaml")
        assert len(set(first)) == len(first) == len(layers) + 1
        assert blobs_asked(proxy) == first


def test_a_cache_that_the_first_release_wrote_is_quietly_rebuilt(tmp_path):
    """The sample is a layout, and the cache that `cat app/asked.py` left at commit 29fb79d."""
    with tarfile.open(Path(__file__).with_name("released_cache.tar.gz")) as sample:
        sample.extractall(tmp_path, filter="data")
    cat, env = ["cat", "--image", f"oci:{tmp_path}/base"], {"IMAGEPATCH_CACHE": str(tmp_path / "cache")}
    first, second = (imagepatch(*cat, f"app/{name}.py", env=env) for name in ("asked", "other"))
    assert (first.stdout, second.stdout) == ("x = 1\n", "y = 1\n")
    assert re.fullmatch(rf"reading 1 of 1 layers \(.*\)\n/{SITE}/app/asked.py\n", first.stderr)
    assert second.stderr == f"/{SITE}/app/other.py\n"
    imagepatch("cache", "prune", env=env)
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == []


class Said(Progress):
    def __init__(self):
        self.notes, self.titles = [], []

    def note(self, text):
        self.notes.append(text)

    @contextmanager
    def task(self, title, total_bytes=None):
        self.titles.append(title)
        yield Task()


@contextmanager
def pulled(client, pinned):
    name = pinned.replace(":base@", "@")
    assert '"error"' not in client.api.pull(*name.split("@"))
    try:
        yield name
    finally:
        with suppress(docker.errors.NotFound):
            client.api.remove_image(name, force=True)


@contextmanager
def watched(client, monkeypatch):
    with remote(client) as (env, wire), monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", env["DOCKER_HOST"])
        yield wire


@pytest.fixture
def slow_engine(monkeypatch):
    """So that a tiny image is worth a look at its registry."""
    monkeypatch.setattr(engine_store, "_COPIED_BYTES", BALLAST_BYTES // 20)
    monkeypatch.setattr(engine_store, "_STREAMED_BYTES", BALLAST_BYTES // 20)


def read_app(location, progress=SILENT):
    with Stores(progress) as stores:
        source = stores.open(location)
        assert stores.files(source, source.images[0]).read(APP) == BEFORE.encode()
        return source.images[0].raw_manifest, source.images[0].raw_config, source.digest


@pytest.mark.usefixtures("slow_engine")
def test_a_quick_registry_spares_the_save_and_gives_the_same_image(
    any_engine, registry, tmp_path, monkeypatch
):
    with (
        pulled(any_engine, registry.push(write_base(tmp_path / "base", family="docker"))) as name,
        watched(any_engine, monkeypatch) as wire,
    ):
        read_app(name)
        assert not SAVE.search(wire.sent)
        monkeypatch.setenv("IMAGEPATCH_CACHE", str(tmp_path / "second"))
        by_registry = read_app(f"docker-daemon:{name}")
        assert len(SAVE.findall(wire.sent)) == (any_engine.kind == "containerd")

        with Stores(SILENT) as stores:  # Publishing elsewhere needs the engine's own layers.
            source = stores.open(f"docker-daemon:{name}")
            for layer in source.in_reading_order(source.images[0].layers):
                assert sha256(b"".join(verified_chunks(source.store, layer, Task()))) == layer.digest
        monkeypatch.setenv("IMAGEPATCH_CACHE", str(tmp_path / "third"))
        monkeypatch.setattr(registry_trial, "QUICK_ENOUGH_SECONDS", 1000)
        assert read_app(f"docker-daemon:{name}") == by_registry


@pytest.mark.slow
def test_a_silent_registry_leaves_the_next_one_its_turn(registry, tmp_path):
    pinned = registry.push(write_base(tmp_path / "base"))
    with socket.create_server(("127.0.0.1", 0)) as silent, Stores(SILENT) as stores:
        base = stores.open(f"oci:{tmp_path}/base").images[0]
        pins = [parse_reference(pinned.replace(registry.host, f"127.0.0.1:{silent.getsockname()[1]}"))]
        trial = registry_trial.RegistryTrial((), stores.cache, SILENT)
        assert trial.listed(pins, base.platform, base.diff_ids, 20) is None
        found = trial.listed([*pins, parse_reference(pinned)], base.platform, base.diff_ids, 20)
        assert found.config_digest == base.config_digest


FAULTS = {
    "stalls": lambda call, forward: forward(call).cut(1000, "stall"),
    "refuses": lambda call, forward: Answer(403),
    "is corrupt": lambda call, forward: forward(call).flipped(),
}


@pytest.mark.usefixtures("slow_engine")
@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_registry_that_fails_is_left_for_the_engine_without_a_word(
    fault, engine, registry, tmp_path, monkeypatch
):
    pinned, said = registry.push(write_base(tmp_path / "base")), Said()
    monkeypatch.setenv("IMAGEPATCH_REGISTRY_TIMEOUT", "86400")
    with (
        fault_proxy(registry) as proxy,
        Forwarder(("127.0.0.1", int(registry.host.partition(":")[2]))) as switch,
        pulled(engine, pinned.replace(registry.host, f"127.0.0.1:{switch.port}")) as name,
        watched(engine, monkeypatch) as wire,
    ):
        switch.target = ("127.0.0.1", proxy.server_port)
        proxy.fault = lambda call, forward: len(forward(call).body) > 9999 and fault(call, forward)
        read_app(f"docker-daemon:{name}", said)
        asked = blobs_asked(proxy)
        read_app(f"docker-daemon:{name}", said)
        assert blobs_asked(proxy) == asked != []
        assert len(SAVE.findall(wire.sent)) == 1
        assert b"/archive" not in wire.sent
    assert said.notes == []
    assert "waiting for the engine to prepare the image" in said.titles


def test_a_repin_in_the_engine_scans_only_its_new_layer(engine, registry, tmp_path, monkeypatch):
    layers, scanned = base_layers(), []
    add = engine_store.LayerCache.add_unnamed
    monkeypatch.setattr(engine_store.LayerCache, "add_unnamed", lambda *all_: scanned.append(1) or add(*all_))
    for number, (top, count) in enumerate([("old", 3), ("new", 1)]):
        scanned.clear()
        base = write_layout(tmp_path / str(number), [*layers, {"top": top}], CONFIG)
        with pulled(engine, registry.push(base)) as name:
            read_app(f"docker-daemon:{name}")
        assert len(scanned) == count


def test_a_log_says_what_is_awaited_although_nothing_arrives(monkeypatch):
    monkeypatch.setattr(shown, "SECONDS_BETWEEN_LINES", 0.01)
    monkeypatch.setattr("sys.stderr", log := io.StringIO())
    with shown.shown_progress() as progress, progress.task("reading", 5000) as task:
        for step, expected in (
            (lambda: task.status("the engine copies"), "s: the engine copies\n"),
            (lambda: task.advance(2000), "s: 2.0 kB of 5.0 kB; the engine copies\n"),
        ):
            step()
            deadline = time.monotonic() + 30
            while expected not in log.getvalue():
                assert time.monotonic() < deadline, log.getvalue()
                time.sleep(0.01)
