import json
from dataclasses import replace

import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.image import attach, list_referrers
from imagepatch.image.model import OCI_MANIFEST, Descriptor
from imagepatch.image.platforms import make_index
from tests.support.fault_proxy import Answer, first
from tests.support.programs import run

KIND = "application/vnd.in-toto+json"


@pytest.fixture
def repository(client, proxy, image, target):
    client.publish(image, proxy, target)
    return client.at(proxy, target)


def digests(repository, image):
    return [found.digest for found in list_referrers(repository, image.digest, KIND)]


def test_the_tag_fallback_keeps_every_referrer_once(repository, image, target):
    assert digests(repository, image) == []
    other = attach(repository, image.descriptor, "application/other", b"other", {})
    one, two, again = (attach(repository, image.descriptor, KIND, text, {}) for text in (b"1", b"2", b"1"))
    assert digests(repository, image) == [one, two] == [again, two]

    index = json.loads(run("crane", "manifest", f"{target.name}:{image.digest.replace(':', '-')}"))
    assert [entry["digest"] for entry in index["manifests"]] == [other, one, two]
    manifest = json.loads(run("crane", "manifest", f"{target.name}@{two}"))
    assert manifest["subject"] == image.descriptor.to_json()
    assert run("crane", "blob", f"{target.name}@{manifest['layers'][0]['digest']}") == "2"


def test_a_lost_update_of_the_tag_is_done_again(repository, proxy, image):
    proxy.fault = first(1, lambda call: call.body and "sha256-" in call.path, lambda *_: Answer(201))
    attached = attach(repository, image.descriptor, KIND, b"1", {})
    assert digests(repository, image) == [attached]


def test_a_fallback_tag_that_holds_an_image_is_left_alone(repository, image):
    tag = image.digest.replace(":", "-")
    repository.put_manifest(image.descriptor, image.raw_manifest, tag)
    with pytest.raises(SurroundingsError, match="the image itself"):
        attach(repository, image.descriptor, KIND, b"1", {})
    assert repository.get_manifest(tag) == image.raw_manifest


@pytest.mark.parametrize("is_index", [False, True])
def test_a_registry_that_reads_the_tag_as_a_digest_is_told_apart(repository, proxy, image, is_index):
    subject, raw = make_index([image]) if is_index else (image.descriptor, image.raw_manifest)
    repository.put_manifest(subject, raw)
    proxy.fault = lambda call, forward: forward(replace(call, path=call.path.replace("sha256-", "sha256:")))
    with pytest.raises(SurroundingsError, match=r"this registry cannot.*the image itself") as raised:
        attach(repository, subject, KIND, b"1", {})
    assert raised.value.hint.startswith("Leave out --attest")
    assert not any(call.method == "PUT" and "sha256-" in call.path for call in proxy.calls)


def test_a_promise_to_list_a_referrer_is_not_trusted(repository, proxy, image):
    def promising(call, forward):
        answer = forward(call)
        answer.headers["OCI-Subject"] = image.digest
        return answer

    proxy.fault = promising
    assert [attach(repository, image.descriptor, KIND, b"1", {})] == digests(repository, image)
    proxy.fault = lambda call, _: "/referrers/" in call.path and Answer(body=b'{"manifests": []}')
    with pytest.raises(SurroundingsError, match="does not list it"):
        attach(repository, image.descriptor, KIND, b"2", {})


def test_the_api_is_paged_and_filtered_and_needs_no_tag(repository, proxy, registry, image, target):
    entries = [{"artifactType": KIND, "digest": "../x"}]

    def with_api(call, forward):
        if "/referrers/" in call.path:
            page = int(call.query.get("page", [0])[0])
            link = {"Link": f'<?page={page + 1}>; rel="next"'} if page + 1 < len(entries) else {}
            return Answer(200, link, json.dumps({"manifests": [entries[page]]}).encode())
        answer = forward(call)
        if b'"subject"' in call.body:
            kind = json.loads(call.body)["artifactType"]
            entries.append({**Descriptor.of(OCI_MANIFEST, call.body).to_json(), "artifactType": kind})
            answer.headers["OCI-Subject"] = image.digest
        return answer

    proxy.fault = with_api
    attached = [attach(repository, image.descriptor, kind, b"1", {}) for kind in ("application/other", KIND)]
    assert digests(repository, image) == attached[1:]
    assert registry.tags(target.name) == [target.tag]


@pytest.mark.parametrize("answer", [Answer(500), Answer(403), Answer(body=b"[]")])
def test_a_failing_api_is_not_taken_for_no_referrers(repository, proxy, image, answer):
    proxy.fault = lambda call, _: "/referrers/" in call.path and answer
    with pytest.raises(SurroundingsError, match="cannot list the referrers"):
        digests(repository, image)
