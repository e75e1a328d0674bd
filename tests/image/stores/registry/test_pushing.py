import io
from contextlib import nullcontext
from dataclasses import replace

import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.image.model import Descriptor
from imagepatch.image.stores.registry import blobs
from tests.support.fault_proxy import Answer, first, serving


def writes_blob(call):
    return call.writes_blob


def test_blobs_are_mounted_within_a_registry_and_not_sent_twice(
    new_client, proxy, base, image, target, pulled_digest
):
    source = base._replace(registry=proxy.host)
    new_client().publish(image, proxy, target, source)
    assert pulled_digest(target) == base.digest
    assert sorted(call.method for call in proxy.calls) == ["GET", *["HEAD"] * 3, *["POST"] * 3, "PUT", "PUT"]
    proxy.calls.clear()
    new_client().publish(image, proxy, target, source)
    assert sorted(call.method for call in proxy.calls) == ["GET", *["HEAD"] * 3, "PUT", "PUT"]


def test_a_base_is_streamed_across_registries(client, proxy, registry, base, image, target, pulled_digest):
    client.at(proxy, target).push_image(image, base)
    assert not any("mount" in call.query for call in proxy.calls)
    assert registry.tags(target.name) == []
    assert pulled_digest(target._replace(tag=None, digest=base.digest)) == base.digest


@pytest.mark.parametrize("status", [202, 400, 401, 403, 404, 405, 500])
def test_a_refused_mount_becomes_an_upload(client, proxy, base, image, target, pulled_digest, status):
    def refuse(call, forward):
        if "mount" in call.query:
            return (
                forward(replace(call, path=call.path.partition("?")[0])) if status == 202 else Answer(status)
            )
        return None

    proxy.fault = refuse
    client.publish(image, proxy, target, base._replace(registry=proxy.host))
    assert pulled_digest(target) == base.digest
    opened = [call for call in proxy.calls if call.method == "POST" and not call.query]
    assert len(opened) == (0 if status == 202 else 3)


def test_a_relative_location_keeps_its_query(client, proxy, base, image, target, pulled_digest):
    def relative(call, forward):
        answer = forward(call)
        if call.method == "POST":
            answer.headers["Location"] = answer.headers["Location"].rpartition("/")[2]
        return answer

    proxy.fault = relative
    client.publish(image, proxy, target)
    assert pulled_digest(target) == base.digest
    assert all(set(call.query) == {"_state", "digest"} for call in proxy.calls if call.writes_blob)


UPLOAD_FAULTS = {
    "cut": lambda call, forward: Answer().cut(-1, "reset"),
    "answer lost": lambda call, forward: forward(call).cut(-1),
    "busy": lambda call, forward: Answer(503),
    "forgotten": lambda call, forward: Answer(404),
    "garbled": lambda call, forward: forward(replace(call, body=call.body[::-1])),
    "redirected": lambda call, forward: Answer(307, {"Location": call.path}),
}


@pytest.mark.parametrize("fault", UPLOAD_FAULTS)
def test_a_failed_upload_is_done_again(client, proxy, base, image, target, pulled_digest, fault):
    proxy.fault = first(2, writes_blob, UPLOAD_FAULTS[fault])
    client.publish(image, proxy, target)
    assert pulled_digest(target) == base.digest
    assert sum(map(writes_blob, proxy.calls)) == (3 if fault == "answer lost" else 5)


class Source:
    """Gives each content in turn."""

    def __init__(self, *contents):
        self.contents = list(contents)

    def open_blob(self, _):
        return nullcontext(io.BytesIO(self.contents.pop(0)))


@pytest.mark.parametrize("wrong", [b"wrong", b"righ", b"right and more", b""])
def test_a_corrupt_source_is_reopened_and_never_sent_whole(client, proxy, target, wrong):
    blob = Descriptor.of("", b"right")
    with pytest.raises(SurroundingsError, match="do not match their digest"):
        client.at(proxy, target).push_blobs([blob], Source(wrong, wrong, wrong))
    client.at(proxy, target).push_blobs([blob], Source(wrong, b"right"))
    assert [call.body for call in proxy.calls if call.writes_blob] == [b"right"]


def test_a_refused_large_layer_mentions_limits(client, proxy, image, target, monkeypatch):
    monkeypatch.setattr(blobs, "LARGE_BLOB_BYTES", 1 << 20)
    proxy.fault = lambda call, _: len(call.body) > 1 << 20 and Answer(413)
    with pytest.raises(SurroundingsError, match="413") as raised:
        client.publish(image, proxy, target)
    assert "10 GB" in raised.value.hint


def test_a_registry_that_rewrites_a_manifest_fails_the_push(client, proxy, registry, image, target):
    rewritten = Answer(201, {"Docker-Content-Digest": "sha256:" + "0" * 64})
    proxy.fault = lambda call, _: "/manifests/" in call.path and rewritten
    with pytest.raises(SurroundingsError, match="stored it as sha256:000"):
        client.publish(image, proxy, target)
    assert registry.tags(target.name) == []


def test_an_upload_to_another_host_carries_no_credentials(client, proxy, target, login):
    login(proxy.host)
    with serving(lambda _: Answer(201)) as storage:

        def answer(call, _):
            if not call.headers["Authorization"]:
                return Answer(401, {"WWW-Authenticate": 'Basic realm="x"'})
            return call.method == "POST" and Answer(202, {"Location": f"{storage.url}/up"})

        proxy.fault = answer
        client.at(proxy, target).push_blobs([Descriptor.of("", b"right")], Source(b"right"))
    assert [(call.body, call.headers["Authorization"]) for call in storage.calls] == [(b"right", None)]
