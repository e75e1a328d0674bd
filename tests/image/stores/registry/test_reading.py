import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.image.model import Descriptor
from imagepatch.image.stores.registry.retries import Patience
from imagepatch.image.stores.registry.transport import seconds_to_wait
from tests.support.fault_proxy import Answer, first, serving
from tests.support.images import digest_of


def reads_blob(call):
    return call.reads_blob


def reads_manifest(call):
    return "/manifests/" in call.path


def test_a_pinned_image_is_read_again_with_no_request_and_no_http_library(client, proxy, base):
    image = client.image(proxy, base._replace(digest=None))
    assert image.digest == base.digest
    assert len(proxy.calls) == 3
    script = f"""
import sys, pathlib
from imagepatch.image.stores.registry.repository import *
cache = Cache(pathlib.Path({str(client.cache.root)!r}))
repository = Registries([], cache).repository({base._replace(registry=proxy.host)!r})
repository.get_manifest({base.digest!r})
repository.get_small_blob({Descriptor.from_json(image.manifest["config"])!r})
assert not {{"urllib3", "requests", "docker"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert len(proxy.calls) == 3


def test_a_missing_image_is_named(client, registry, base):
    with pytest.raises(SurroundingsError, match=r"base-\w+:absent: .* 404 Not Found \(MANIFEST_UNKNOWN"):
        client.repository(base).get_manifest("absent")


@pytest.mark.parametrize("ending", ["close", "reset", "stall"])
def test_a_download_resumes_after_any_number_of_cuts(new_client, proxy, base, image, ending):
    def cut(call, forward):
        answer = forward(call)
        return answer.cut(200_000, ending) if call.reads_blob and len(answer.body) > 200_000 else answer

    proxy.fault = first(2, reads_blob, cut) if ending == "stall" else cut
    client = new_client(silence=1 if ending == "stall" else 30)
    assert digest_of(client.read(proxy, base, image.layers[0])) == image.layers[0].digest
    assert any(call.headers["Range"] for call in proxy.calls)


def test_a_server_that_ignores_range_still_gives_the_right_bytes(client, proxy, base, image):
    cut = first(1, reads_blob, lambda call, forward: forward(call).cut(1_500_000))

    def ignore_range(call, forward):
        del call.headers["Range"]
        return cut(call, forward)

    proxy.fault = ignore_range
    assert digest_of(client.read(proxy, base, image.layers[0])) == image.layers[0].digest


def test_a_resume_at_the_wrong_offset_is_refused(client, proxy, base, image):
    def shift(call, forward):
        if call.headers["Range"]:
            call.headers.replace_header("Range", "bytes=7-")
            return forward(call)
        return forward(call).cut(1000) if call.reads_blob else None

    proxy.fault = shift
    with pytest.raises(SurroundingsError, match="did not resume at byte 1,000"):
        client.read(proxy, base, image.layers[0])


def test_a_blob_of_another_length_is_refused(client, proxy, base, image):
    proxy.fault = lambda call, forward: replace(forward(call), body=b"short") if call.reads_blob else None
    with pytest.raises(SurroundingsError, match="has 5 bytes where the manifest says"):
        client.read(proxy, base, image.layers[0])


def test_a_resume_asks_the_registry_for_a_new_signed_url(client, proxy, base, image, registry):
    content = registry.blob_path(image.layers[0].digest).read_bytes()

    def storage_answer(call):
        if call.query["signature"] == ["hush1"]:
            return Answer(body=content).cut(1000)
        if call.query["signature"] == ["hush2"]:
            return Answer(403, body=b"<Error>hush2 has expired</Error>")
        return Answer(206, {"Content-Range": f"bytes 1000-{len(content) - 1}/*"}, content[1000:])

    with serving(storage_answer) as storage:
        proxy.fault = lambda call, _: (
            call.reads_blob
            and Answer(307, {"Location": f"{storage.url}/b?signature=hush{len(storage.calls) + 1}"})
        )
        assert client.read(proxy, base, image.layers[0]) == content
    assert [call.headers["Range"] for call in storage.calls] == [None, "bytes=1000-", "bytes=1000-"]
    assert "403" in client.progress.lines[0]
    assert "hush" not in client.progress.lines[0]


@pytest.mark.parametrize(
    ("answer", "tries", "words"),
    [
        (Answer(503), 7, "503 Service Unavailable .tried 7 times"),
        (Answer(429, {"Retry-After": "0"}), 7, "429"),
        (Answer(429, {"Retry-After": "3600"}), 1, "asks for a pause of 3600 s"),
        (Answer().cut(-1), 7, "connection to .* broke"),
        (Answer(418, body=b'{"errors": [{"message": "a\\u001b[2J\\nb"}]}'), 1, r"\(a \[2J b\)"),
        (Answer(307, {"Location": "/v2/x/manifests/again"}), 11, "more than 10 times"),
        (Answer(307), 1, "missing or malformed address"),
        (Answer(307, {"Location": "ftp://registry.invalid/x"}), 1, "missing or malformed address"),
        (Answer(307, {"Location": "http://registry.invalid/x"}), 1, "over plain HTTP"),
        (Answer(body=b" " * (5 << 20)), 1, "limit of 4 MiB"),
        (
            Answer(200, {"Content-Type": "application/vnd.docker.distribution.manifest.v1+prettyjws"}),
            1,
            "schema 1",
        ),
    ],
)
def test_lasting_faults_end_in_a_clear_error(client, proxy, base, answer, tries, words):
    proxy.fault = lambda call, _: reads_manifest(call) and answer
    with pytest.raises(SurroundingsError, match=words) as raised:
        client.image(proxy, base)
    assert raised.value.hint
    assert sum(map(reads_manifest, proxy.calls)) == tries


def test_retry_after_sets_the_pause(client, proxy, base):
    proxy.fault = first(1, reads_manifest, lambda *_: Answer(429, {"Retry-After": "1"}))
    assert client.image(proxy, base).digest == base.digest
    assert "trying again in 1.0 s" in client.progress.lines[0]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("7", 7),
        ("Mon, 01 Jan 2024 00:00:30 GMT", 30),
        ("Sun, 31 Dec 2023 00:00:00 GMT", 0),
        ("soon", 0),
        ("-1", 0),
    ],
)
def test_retry_after_is_seconds_or_a_date(value, seconds):
    assert seconds_to_wait({"Retry-After": value, "Date": "Mon, 01 Jan 2024 00:00:00 GMT"}) == seconds


@pytest.mark.parametrize("pinned", [True, False])
@pytest.mark.parametrize("victim", [reads_manifest, reads_blob])
def test_corrupt_content_is_asked_for_again_and_never_cached(client, proxy, base, image, victim, pinned):
    reference = base if pinned else base._replace(digest=None)
    proxy.fault = first(5, victim, lambda call, forward: forward(call).flipped())
    with pytest.raises(SurroundingsError, match="not match its digest"):
        client.image(proxy, reference)
    assert len(client.cache.entries()) == (victim is reads_blob)
    assert client.image(proxy, reference).raw_config == image.raw_config


@pytest.mark.parametrize(
    ("blob", "words"),
    [
        (Descriptor("", "sha256:../../x", 1), "names content as"),
        (Descriptor("", digest_of(b""), 1 << 30), "16 MiB"),
    ],
)
def test_a_bad_descriptor_is_refused_with_no_request(client, proxy, base, blob, words):
    with pytest.raises(SurroundingsError, match=words):
        client.at(proxy, base).get_small_blob(blob)
    assert not proxy.calls


def test_a_silent_registry_times_out(new_client, proxy, base):
    proxy.fault = lambda *_: Answer().cut(-1, "stall")
    with pytest.raises(SurroundingsError, match="timed out"):
        new_client(silence=0.1).image(proxy, base)


def test_a_stopped_registry_is_unreachable(client, base):
    with serving(None) as stopped:
        pass
    with pytest.raises(SurroundingsError, match="is unreachable: Connection refused"):
        client.image(stopped, base)


@pytest.mark.parametrize("answer", [Answer().cut(-1, "stall"), Answer(429, {"Retry-After": "100"})])
def test_closing_wakes_a_waiting_thread(new_client, proxy, base, image, answer):
    client, asked = new_client(silence=100), threading.Event()
    proxy.fault = lambda call, _: call.reads_blob and (asked.set() or answer)
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(client.read, proxy, base, image.layers[0])
        assert asked.wait(30)
        client.close()
        assert isinstance(reading.exception(30), SurroundingsError)


def test_a_foreign_layer_is_read_from_its_url_and_not_pushed(client, registry, image, target):
    blob = Descriptor.of("application/vnd.oci.image.layer.nondistributable.v1.tar", b"theirs")
    with serving(lambda _: Answer(body=b"theirs")) as owner:
        layers = [*image.manifest["layers"], {**blob.to_json(), "urls": [f"{owner.url}/layer"]}]
        foreign = replace(image, raw_manifest=json.dumps({**image.manifest, "layers": layers}).encode())
        client.publish(foreign, registry, target)
        assert not registry.blob_path(blob.digest).exists()
        assert client.image(registry, target).digest == foreign.digest
        assert client.read(registry, target, blob) == b"theirs"


@pytest.mark.parametrize("text", ["soon", "0", "nan", "-3"])
def test_a_bad_timeout_is_a_usage_error(monkeypatch, text):
    monkeypatch.setenv("IMAGEPATCH_REGISTRY_TIMEOUT", text)
    with pytest.raises(UsageError, match="IMAGEPATCH_REGISTRY_TIMEOUT"):
        Patience.from_environment()
