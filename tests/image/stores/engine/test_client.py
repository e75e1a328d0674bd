"""Finding the engine, and doing without one."""

import json
import os
import socket
import ssl
import subprocess
import sys
from contextlib import closing

import certifi
import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.image.stores.engine.client import Engine
from tests.support.bases import (
    AFTER,
    build,
    build_arguments,
    output_of,
    skopeo_copy,
    write_base,
    write_recipe,
)
from tests.support.engines import remote
from tests.support.forwarding import Forwarder
from tests.support.programs import need, run


@pytest.fixture
def docker_config(tmp_path, monkeypatch):
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    (tmp_path / "config.json").write_text("{}")


def test_it_tells_the_stores_apart(any_engine):
    with closing(Engine()) as engine:
        kinds = {
            "classic": engine.is_classic,
            "containerd": engine.has_containerd_store,
            "podman": engine.is_podman,
        }
        assert [kind for kind, holds in kinds.items() if holds] == [any_engine.kind]
        assert engine.platform.startswith("linux/")


@pytest.mark.parametrize("chosen_by", ["use", "variable"])
def test_a_context_names_the_engine(engine, docker_config, monkeypatch, chosen_by):
    with remote(engine) as (env, wire):
        run("docker", "context", "create", "far", "--docker", f"host={env['DOCKER_HOST']}")
        if chosen_by == "use":
            run("docker", "context", "use", "far")
        else:
            monkeypatch.setenv("DOCKER_CONTEXT", "far")
        Engine().close()
        assert b"/version" in wire.sent


def test_an_engines_own_authority_is_not_displaced_by_a_ca_bundle(engine, tmp_path, monkeypatch):
    files = ["-keyout", tmp_path / "key.pem", "-out", tmp_path / "cert.pem"]
    subject = ["-subj", "/CN=engine", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *files, *subject)
    (tmp_path / "ca.pem").symlink_to("cert.pem")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    listener = tls.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True)
    with Forwarder(engine.api.adapters["http+docker://"].socket_path, listener) as wire:
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{wire.port}")
        monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
        monkeypatch.setenv("DOCKER_CERT_PATH", str(tmp_path))
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", certifi.where())
        with closing(Engine()) as ours:
            assert ours.version == engine.version()["Version"]


def test_a_build_works_over_the_pipes_of_ssh(engine, unique_tag, recipe, tmp_path):
    """The stand-in for ssh runs here what the real one runs on the other host."""
    (tmp_path / "ssh").write_text(f"#!/bin/sh\nunset DOCKER_HOST\nexec {need('docker')} system dial-stdio\n")
    (tmp_path / "ssh").chmod(0o755)
    skopeo_copy(write_base(tmp_path / "base"), f"docker-archive:{tmp_path}/a.tar:{unique_tag}-base")
    engine.images.load((tmp_path / "a.tar").read_bytes())
    env = {"DOCKER_HOST": "ssh://127.0.0.1", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    build(recipe, f"docker-daemon:{unique_tag}-base", "-t", unique_tag, env=env, timeout=100)
    assert output_of(engine, unique_tag) == AFTER


def test_a_missing_context_is_not_replaced_by_the_local_engine(docker_config, monkeypatch):
    monkeypatch.setenv("DOCKER_CONTEXT", "gone")
    with pytest.raises(SurroundingsError, match="context `gone` does not exist"):
        Engine()


def test_an_absent_engine_stops_only_a_build_that_needs_it(registry, tmp_path):
    recipe, pinned = write_recipe(tmp_path), registry.push(write_base(tmp_path / "base"))
    env = {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}
    error = build(recipe, pinned, env=env, exits=3)["error"]
    assert (
        error["message"] == f"No engine answers at unix://{tmp_path}/absent.sock: No such file or directory"
    )
    build(recipe, pinned, "--push", "-t", registry.repository(), env=env)


def test_a_silent_engine_does_not_hang_a_build_and_a_warm_one_never_asks_it(registry, tmp_path, monkeypatch):
    recipe, pinned = write_recipe(tmp_path), registry.push(write_base(tmp_path / "base"))
    options = ("--push", "-t", registry.repository())
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{silent.getsockname()[1]}")
        cold = build(recipe, pinned, *options)
        command = [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            "imagepatch",
            *build_arguments(recipe, pinned, *options),
        ]
        warm = subprocess.run([*command, "--json"], capture_output=True, text=True, check=True)
    assert json.loads(warm.stdout)["image"] == cold["image"]
    imported = {line.rpartition("|")[2].strip() for line in warm.stderr.splitlines()}
    assert "imagepatch.image.destinations" in imported
    assert "docker" not in imported
