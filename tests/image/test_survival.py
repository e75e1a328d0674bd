"""Signals, a full disk and concurrent builds leave no moved tag, half an output or a poisoned cache."""

import json
import os
import re
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress

import docker
import pytest

from imagepatch.image.stores.engine.leftovers import TEMPORARY, temporary_tag
from tests.support.bases import (
    AFTER,
    BALLAST_BYTES,
    build,
    build_arguments,
    output_of,
    skopeo_copy,
    unpacked_app,
    write_base,
    write_recipe,
)
from tests.support.engines import engine_tags, remote
from tests.support.forwarding import Forwarder
from tests.support.images import layer, write_layout
from tests.support.programs import IMAGEPATCH, need, need_root, run

pytestmark = pytest.mark.slow


def start(*arguments, env=None):
    return subprocess.Popen(
        [*IMAGEPATCH, *map(str, build_arguments(*arguments)), "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env={**os.environ, **(env or {})},
        # A shell ignores SIGINT in its background jobs, and their children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def stop_at(wire, request, number, *arguments, env=None):
    """Hold the first traffic that matches, signal the build, and demand the exit status that goes with it."""
    reached, ended = threading.Event(), threading.Event()

    def hold(chunk):
        if not reached.is_set() and re.search(request, chunk):
            reached.set()
            ended.wait()
            raise ConnectionResetError

    wire.on_send = wire.on_receive = hold
    with start(*arguments, env=env) as process:
        try:
            while not reached.wait(0.05):
                assert process.poll() is None, process.communicate()
            process.send_signal(number)
            stdout, stderr = process.communicate(timeout=120)
        finally:
            process.kill()
            ended.set()
    if number == signal.SIGKILL:
        assert process.returncode == -number
    else:
        assert (process.returncode, json.loads(stdout)["ok"]) == (128 + number, False)
        assert "Traceback" not in stderr


@pytest.mark.parametrize(
    ("name", "form"), [("SIGINT", "oci"), ("SIGTERM", "docker-archive"), ("SIGKILL", "oci")]
)
def test_a_signal_at_each_stage(engine, registry, recipe, tmp_path, name, form):
    number = signal.Signals[name]
    pinned, repository = registry.push(write_base(tmp_path / "base")), registry.repository()
    top = json.loads(run("crane", "manifest", pinned))["layers"][-1]["digest"].encode()
    folder = tmp_path / "outputs"
    folder.mkdir()

    with (
        Forwarder(("127.0.0.1", int(registry.host.split(":")[1]))) as wire,
        remote(engine) as (env, engine_wire),
    ):
        base, tag = (
            name.replace(registry.host, f"127.0.0.1:{wire.port}") for name in (pinned, f"{repository}:x")
        )
        arguments = (recipe, f"docker://{base}", "--push", "--load", "-t", tag, "-o", f"{form}:{folder}/out")
        for line, request in [
            (wire, rb"GET \S+/blobs/" + top),  # listing a layer
            (wire, rb"PUT \S+/blobs/uploads/"),  # uploading
            (wire, rb"PUT \S+/manifests/sha256"),  # the manifest, by digest
            (wire, rb"GET \S+/blobs/" + top),  # writing the output, with the cache now warm
            (engine_wire, rb"manifest\.json"),  # loading the engine
            (wire, rb"PUT \S+/manifests/x "),  # all content is in place
        ]:
            stop_at(line, request, number, *arguments, env=env)
            assert registry.tags(repository) == engine_tags(engine, tag) == []
            left = [path.name for path in folder.iterdir()]
            assert "out" not in left if number == signal.SIGKILL else left == []

        temporary = set(re.findall(rf"{TEMPORARY}:\w+", engine_wire.sent.decode("latin-1")))
        try:
            assert number == signal.SIGKILL or not temporary & set(engine_tags(engine))
            image = build(*arguments)["image"]
            assert output_of(engine, tag) == AFTER
        finally:
            for made in (tag, *temporary):
                with suppress(docker.errors.NotFound):
                    engine.api.remove_image(made)
        cold = {"IMAGEPATCH_CACHE": str(tmp_path / "cold")}
        assert (
            build(*arguments[:2], "-o", f"oci:{tmp_path}/again", env=cold)["image"]["digest"]
            == image["digest"]
        )
    assert [path.name for path in folder.iterdir()] == ["out"]
    assert unpacked_app(f"{form}:{folder}/out", tmp_path) == AFTER


@pytest.mark.parametrize("is_untagged", [False, True], ids=["with its tag", "its tag already gone"])
def test_an_image_that_another_run_is_removing_is_loaded_again(
    engine, unique_tag, recipe, tmp_path, is_untagged
):
    base = write_base(tmp_path / "base")
    image_id = build(recipe, base, "-o", f"oci:{tmp_path}/out")["image"]["id"]
    name = "" if is_untagged else f":{temporary_tag()}"
    skopeo_copy(f"oci:{tmp_path}/out", f"docker-archive:{tmp_path}/a.tar{name}")
    engine.images.load((tmp_path / "a.tar").read_bytes())
    last_look = rb"GET \S+/images/%b/json" % image_id.encode() if is_untagged else rb"POST \S+/tag\?"

    with remote(engine) as (env, wire):

        def remove_at_the_next_use(chunk):
            earlier = wire.sent[: wire.sent.rfind(chunk)]
            if re.search(last_look, earlier) and re.search(rb"/images/(sha256|localhost)", chunk):
                wire.on_send = lambda _: None
                engine.api.remove_image(image_id, force=True)

        wire.on_send = remove_at_the_next_use
        build(recipe, base, "-t", unique_tag, env=env)
    assert b"/images/load" in wire.sent
    assert output_of(engine, unique_tag) == AFTER


def test_a_signal_ends_a_build_that_waits_for_the_rest_of_a_layer_from_the_engine(
    engine, unique_tag, tmp_path
):
    stalling = layer({"first": os.urandom(4 * BALLAST_BYTES), "second": "the stream stalls here " * 9})
    skopeo_copy(write_layout(tmp_path / "base", [stalling]), f"docker-archive:{tmp_path}/a.tar:{unique_tag}")
    engine.images.load((tmp_path / "a.tar").read_bytes())
    with remote(engine) as (env, wire):
        arguments = (write_recipe(tmp_path), f"docker-daemon:{unique_tag}")
        stop_at(wire, b"the stream stalls here", signal.SIGTERM, *arguments, env=env)


@pytest.mark.parametrize(
    "call", [rb"POST \S+/images/load", rb"POST \S+/containers/create"], ids=["load", "create"]
)
def test_what_the_engine_makes_just_after_a_signal_is_removed(engine, unique_tag, recipe, tmp_path, call):
    skopeo_copy(write_base(tmp_path / "base"), f"docker-archive:{tmp_path}/a.tar:{unique_tag}")
    engine.images.load((tmp_path / "a.tar").read_bytes())
    last_bytes = b"\r\n0\r\n\r\n" if b"load" in call else b"}"
    process_asked_again = threading.Event()
    if b"create" in call:  # A container is made only to read a file that the cache does not keep.
        recipe = tmp_path / "binary.yaml"
        recipe.write_text("name: binary\nedits: [{file: /ballast, text: a, with: b}]\n")

    with remote(engine) as (env, wire), start(recipe, f"docker-daemon:{unique_tag}", env=env) as process:

        def signal_before_the_call_is_whole(_):
            if re.search(call, wire.sent) and wire.sent.endswith(last_bytes):
                wire.on_send = lambda _: process_asked_again.set()
                process.terminate()
                process_asked_again.wait(60)

        wire.on_send = signal_before_the_call_is_whole
        process.communicate()
    assert process.returncode == 128 + signal.SIGTERM
    assert not set(re.findall(rf"{TEMPORARY}:\w+", wire.sent.decode("latin-1"))) & set(engine_tags(engine))
    assert engine.containers.list(all=True, filters={"ancestor": unique_tag}) == []


@contextmanager
def small_disk(folder, size):
    """The real thing, seen only from a mount namespace of its own and through that namespace's process."""
    need_root()
    folder.mkdir()
    script = 'mount -t tmpfs -o "size=$1" tmpfs "$2" && echo mounted && exec cat'
    command = [need("unshare"), "--mount", "sh", "-c", script, "-", str(size), folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield [need("nsenter"), f"--target={holder.pid}", "--mount"]


def build_in(namespace, *arguments, env=None):
    command = [*namespace, *IMAGEPATCH, *map(str, build_arguments(*arguments)), "--json"]
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **(env or {})}, check=False
    )
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize("form", ["oci", "docker-archive"])
def test_a_full_disk_under_the_output_keeps_the_old_one_and_moves_no_tag(registry, recipe, tmp_path, form):
    disk, repository = tmp_path / "disk", registry.repository()
    output = ("-o", f"{form}:{disk}/out")
    with small_disk(disk, 8 * BALLAST_BYTES) as inside:
        assert build_in(inside, recipe, write_base(tmp_path / "small"), *output)[0] == 0
        listing = [*inside, "find", disk, "-type", "f", "-exec", "sha256sum", "{}", "+", "-o", "-print"]
        before = run(*listing)
        large = write_base(tmp_path / "large", ballast_bytes=8 * BALLAST_BYTES)
        status, report = build_in(inside, recipe, large, *output, "--push", "-t", repository)
        assert (status, report["error"]["message"]) == (
            3,
            f"Cannot write {disk}/out: No space left on device\nNo tag had moved.",
        )
        assert run(*listing) == before
    assert registry.tags(repository) == []


@pytest.mark.parametrize("pages", [1, 4])
def test_a_full_disk_under_the_cache_costs_only_time(registry, recipe, tmp_path, pages):
    arguments = (
        recipe,
        f"docker://{registry.push(write_base(tmp_path / 'base'))}",
        "-o",
        f"oci:{tmp_path}/out",
    )
    image = build(*arguments)["image"]
    env = {"IMAGEPATCH_CACHE": str(tmp_path / "disk")}
    with small_disk(tmp_path / "disk", pages * 4096) as inside:
        assert build_in(inside, *arguments, env=env)[1]["image"] == image
        run(*inside, "mount", "-o", "remount,size=16m", tmp_path / "disk")
        assert build_in(inside, *arguments, env=env)[1]["image"] == image


def test_eight_builds_share_a_cache_a_layout_and_an_engine(engine, unique_tag, registry, recipe, tmp_path):
    pinned = registry.push(write_base(tmp_path / "base"))
    options = [("--load", "-t", f"{unique_tag}{n}", "-o", f"oci:{tmp_path}/out:{n}") for n in range(8)]
    builds = [start(recipe, pinned, *each) for each in options]
    reports = [json.loads(process.communicate()[0]) for process in builds]

    assert [report.get("error") for report in reports] == [None] * 8
    digests = {report["image"]["digest"] for report in reports}
    assert digests == {build(recipe, pinned, "-o", f"oci:{tmp_path}/after")["image"]["digest"]}
    assert sorted(run("umoci", "ls", "--layout", tmp_path / "out").split()) == list("01234567")
    assert unpacked_app(f"oci:{tmp_path}/out:7", tmp_path) == AFTER
    assert sorted(engine.images.get(f"{unique_tag}0").tags) == [f"{unique_tag}{n}" for n in range(8)]
    assert list(tmp_path.rglob(".imagepatch-*")) == []
