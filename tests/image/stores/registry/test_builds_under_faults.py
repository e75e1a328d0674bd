"""Whole builds against TLS and authentication, through a proxy that draws its faults from a seed."""

import json
import random
import signal
import subprocess
import threading
from contextlib import contextmanager

import pytest

from tests.support.fault_proxy import Answer, fault_proxy, serving
from tests.support.programs import IMAGEPATCH, report_of
from tests.support.secured_registry import BASIC, PASSWORD

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("trusted")]

RECIPE = "name: fix\nedits:\n  - {file: served.py, replace: x = 1, with: x = 2}\n"


@pytest.fixture
def build(tmp_path, base, target):
    recipe = tmp_path / "fix.yaml"
    recipe.write_text(RECIPE)

    def arguments(source, destination):
        image, tag = base._replace(registry=source.host), target._replace(registry=destination.host)
        return [
            "build",
            "-r",
            str(recipe),
            "--image",
            str(image),
            "--verify",
            "static",
            "--push",
            "-t",
            str(tag),
        ]

    return arguments


@pytest.fixture
def calm_digest(registry, tmp_path):
    """The digest with no faults and another cache. The record names the host of the base, so keep that."""

    def digest(arguments):
        elsewhere = [*arguments[:-1], f"{registry.repository()}:calm"]
        return report_of(*elsewhere, env={"IMAGEPATCH_CACHE": str(tmp_path / "calm")})["image"]["digest"]

    return digest


@contextmanager
def stormy(server, certificates, seed):
    draw = random.Random(seed)
    signed = []

    def redirect(answer):
        signed.append(answer)
        return Answer(307, {"Location": f"{storage.url}/{len(signed) - 1}?signature=hush"})

    def fault(call, forward):
        kind = draw.choice(["cut", "drop", "busy", "limit", "expire", "corrupt", "redirect", *[None] * 9])
        if kind in ("busy", "limit"):
            return Answer(503) if kind == "busy" else Answer(429, {"Retry-After": "0"})
        if kind == "expire" and str(call.headers["Authorization"]).startswith("Bearer"):
            call.headers.replace_header("Authorization", f"Bearer {server.tokens.sign([], lifetime=-1000)}")
        answer = forward(call)
        if kind == "drop":
            return answer.cut(-1, "reset")
        if call.method != "GET" or answer.status not in (200, 206):
            return answer
        if kind == "corrupt":
            return answer.flipped()
        if kind == "cut":
            return answer.cut(len(answer.body) // 2)
        return redirect(answer) if call.reads_blob else answer

    with (
        serving(lambda call: signed[int(call.path[1:].partition("?")[0])], certificates) as storage,
        fault_proxy(server, certificates) as proxy,
    ):
        proxy.fault = fault
        yield proxy
    assert not any(call.headers["Authorization"] for call in storage.calls)


@pytest.mark.parametrize(("kind", "seed"), [("basic", 1), ("basic", 2), ("token", 3), ("token", 4)])
def test_the_right_image_or_a_clear_failure(
    build, secured, certificates, registry, login, target, calm_digest, pulled_digest, kind, seed
):
    server = secured(kind)
    with stormy(server, certificates, seed) as proxy:
        login(proxy.host)
        # Odd seeds mount the base, and even ones stream it into another registry.
        arguments = build(proxy, proxy if seed % 2 else registry)
        done = subprocess.run(
            [*IMAGEPATCH, *arguments, "--json"], capture_output=True, text=True, check=False
        )
        for secret in (PASSWORD, BASIC, "hush", *server.tokens.issued):
            assert secret not in done.stdout + done.stderr
        report = json.loads(done.stdout)
        if done.returncode:
            assert done.returncode == 3, done.stderr
            assert report["error"]["hint"]
            assert "has a bug" not in done.stdout + done.stderr
        proxy.fault = lambda *_: None
        # After a failure, the same cache must serve a good build.
        report = report_of(*arguments) if done.returncode else report
        assert report["image"]["digest"] == calm_digest(arguments) == pulled_digest(target)


@pytest.mark.parametrize(
    "damage", [Answer.flipped, lambda answer: Answer(body=answer.body[:-9])], ids=["corrupt", "short"]
)
def test_a_damaged_layer_moves_no_tag_and_is_not_cached(
    build, proxy, registry, image, target, calm_digest, pulled_digest, damage
):
    damaged = image.layers[1].digest
    proxy.fault = lambda call, forward: call.reads_blob and damaged in call.path and damage(forward(call))
    assert damaged[:19] in report_of(*build(proxy, proxy), exits=3)["error"]["message"]
    assert registry.tags(target.name) == []
    proxy.fault = lambda *_: None
    proxy.calls.clear()
    report_of(*build(proxy, proxy))
    assert any(call.reads_blob and damaged in call.path for call in proxy.calls)
    assert pulled_digest(target) == calm_digest(build(proxy, proxy))


def test_a_layer_that_is_damaged_once_is_fetched_again(
    build, proxy, image, target, calm_digest, pulled_digest
):
    damaged = []

    def fault(call, forward):
        if call.reads_blob and image.layers[1].digest in call.path and not damaged:
            damaged.append(call)
            return forward(call).flipped()
        return None

    proxy.fault = fault
    report_of(*build(proxy, proxy))
    assert damaged
    assert pulled_digest(target) == calm_digest(build(proxy, proxy))


@pytest.mark.parametrize("stalled", ["download", "upload"])
def test_an_interrupt_ends_a_stalled_transfer(build, proxy, registry, image, target, monkeypatch, stalled):
    monkeypatch.setenv("IMAGEPATCH_REGISTRY_TIMEOUT", "3600")
    reached = threading.Event()

    def stall(call, _):
        if call.writes_blob if stalled == "upload" else image.layers[1].digest in call.path:
            reached.set()
            return Answer().cut(-1, "stall")
        return None

    proxy.fault = stall
    with subprocess.Popen([*IMAGEPATCH, *build(proxy, proxy)]) as process:
        try:
            assert reached.wait(120)
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 143
        finally:
            process.kill()
    assert registry.tags(target.name) == []
