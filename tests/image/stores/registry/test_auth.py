import json
import traceback

import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.image.reference import parse_reference
from imagepatch.image.stores.registry.session import parse_challenge
from tests.support.fault_proxy import Answer, fault_proxy, first, serving
from tests.support.images import digest_of
from tests.support.secured_registry import BASIC, IDENTITY_TOKEN, PASSWORD, USER

pytestmark = pytest.mark.usefixtures("trusted")


@pytest.mark.parametrize(
    ("kind", "entry"), [("basic", None), ("token", None), ("token", {"identitytoken": IDENTITY_TOKEN})]
)
def test_a_login_reads_mounts_and_pushes(
    client, secured, registry, login, base_layout, target, pulled_digest, kind, entry
):
    server = secured(kind)
    private = parse_reference(registry.push(base_layout, registry.repository("private")))
    login(server.host, entry)
    client.at(server, target).check_push_access()
    client.publish(client.image(server, private), server, target, private._replace(registry=server.host))
    assert pulled_digest(target) == private.digest
    ours = [request for request in server.requests() if target.repository in request.path]
    assert [request.status for request in ours if "mount=" in request.path] == [201] * 3
    assert not [request for request in ours if request.status == 401 and request.method != "DELETE"]


def test_a_public_image_needs_no_login_even_with_a_missing_helper(client, secured, base, home):
    (home / ".docker/config.json").write_text('{"credsStore": "absent"}')
    assert client.image(secured("token"), base).digest == base.digest
    with pytest.raises(SurroundingsError, match="401") as raised:
        client.at(secured("token"), base).check_push_access()
    assert "docker-credential-absent is not on PATH" in raised.value.hint


def test_a_stored_bearer_token_is_sent_as_it_is(client, secured, login, base):
    server = secured("token")
    token = server.tokens.sign([{"type": "repository", "name": base.repository, "actions": ["pull"]}])
    login(server.host, {"registrytoken": token})
    assert client.image(server, base).digest == base.digest
    assert server.tokens.issued[-1] == token


def test_netrc_is_not_read(client, secured, base, home):
    (home / ".netrc").write_text(f"default login {USER} password {PASSWORD}\n")
    with pytest.raises(SurroundingsError, match="401") as raised:
        client.image(secured("basic"), base)
    assert f"docker login {secured('basic').host}" in raised.value.hint


@pytest.mark.parametrize("kind", ["basic", "token"])
def test_a_wrong_password_names_its_file(client, secured, base, login, kind):
    login(secured(kind).host, {"username": USER, "password": "mistaken"})
    with pytest.raises(SurroundingsError, match="401") as raised:
        client.image(secured(kind), base)
    assert ".docker/config.json" in raised.value.hint


def test_the_right_to_push_is_tried_and_not_assumed(client, secured, login, target):
    login(secured("token").host)
    with pytest.raises(SurroundingsError, match=r"cannot push to .*/locked: .* 401"):
        client.at(secured("token"), target._replace(repository="locked")).check_push_access()


def test_a_token_that_expires_mid_transfer_is_renewed(
    client, secured, certificates, login, base, target, pulled_digest
):
    server = secured("token")
    expired = server.tokens.sign([], lifetime=-1000)

    def expire(call, forward):
        call.headers.replace_header("Authorization", f"Bearer {expired}")
        return forward(call)

    faults = [
        first(2, lambda call: call.headers["Range"], expire),
        first(2, lambda call: call.writes_blob and len(call.body) > 1 << 20, expire),
        first(1, lambda call: call.reads_blob, lambda call, forward: forward(call).cut(100)),
    ]
    with fault_proxy(server, certificates) as proxy:
        proxy.fault = lambda *both: next(filter(None, (fault(*both) for fault in faults)), None)
        login(proxy.host)
        client.publish(client.image(proxy, base), proxy, target)
    assert pulled_digest(target) == base.digest
    assert sum(call.headers["Authorization"] == f"Bearer {expired}" for call in proxy.calls) == 4


def test_the_realm_given_for_an_expired_token_is_not_believed(client, secured, certificates, login, base):
    with fault_proxy(secured("token"), certificates) as proxy, serving(lambda _: Answer(500)) as other:
        refusal = Answer(401, {"WWW-Authenticate": f'Bearer realm="{other.url}/auth"'})
        proxy.fault = first(1, lambda call: call.reads_blob, lambda *_: refusal)
        login(proxy.host)
        assert client.image(proxy, base).digest == base.digest
    assert not other.calls


def test_a_repository_may_have_a_realm_of_its_own(client, proxy, base):
    def answer(call, _):
        if call.path.startswith("/token/"):
            return Answer(body=json.dumps({"token": call.path.partition("?")[0]}).encode())
        realm = "/token/root" if call.path == "/v2/" else "/token/repository"
        challenge = Answer(401, {"WWW-Authenticate": f'Bearer realm="{proxy.url}{realm}"'})
        return call.headers["Authorization"] != f"Bearer {realm}" and challenge

    proxy.fault = answer
    assert client.image(proxy, base).digest == base.digest


@pytest.mark.parametrize("challenges", [True, False])
def test_a_bare_403_asks_the_helper_again(client, proxy, base, home, helper, challenges):
    helper('echo >> asked; echo "{\\"Username\\": \\"AWS\\", \\"Secret\\": \\"key$(wc -l < asked)\\"}"')
    (home / ".docker/config.json").write_text(json.dumps({"credHelpers": {proxy.host: "test"}}))

    def like_ecr(call, _):
        if challenges and not call.headers["Authorization"]:
            return Answer(401, {"WWW-Authenticate": 'Basic realm="ecr"'})
        return call.headers["Authorization"] != "Basic QVdTOmtleTI=" and Answer(403)

    proxy.fault = like_ecr
    assert client.image(proxy, base).digest == base.digest
    assert (home / "asked").read_text() == "\n\n"


@pytest.mark.parametrize("kind", ["basic", "token"])
def test_no_credential_follows_a_redirect(client, secured, certificates, registry, login, base, image, kind):
    layer = image.layers[1]
    content = Answer(body=registry.blob_path(layer.digest).read_bytes())
    with (
        fault_proxy(secured(kind), certificates) as proxy,
        serving(lambda _: content, certificates) as storage,
    ):
        proxy.fault = lambda call, _: (
            call.reads_blob and Answer(307, {"Location": f"{storage.url}/x?sig=hush"})
        )
        login(proxy.host)
        assert digest_of(client.read(proxy, base, layer)) == layer.digest
        storage.answer = lambda _: Answer(401, {"WWW-Authenticate": f'Bearer realm="{storage.url}/token"'})
        with pytest.raises(SurroundingsError, match=f"{storage.host} answered 401") as raised:
            client.read(proxy, base, layer)
    assert proxy.calls[-1].headers["Authorization"]
    assert [(call.path, call.headers["Authorization"]) for call in storage.calls] == [
        ("/x?sig=hush", None)
    ] * 2
    assert "hush" not in "".join(traceback.format_exception(raised.value))


def test_an_identity_token_does_not_follow_a_redirect(client, proxy, login, base):
    login(proxy.host, {"identitytoken": IDENTITY_TOKEN})
    with serving(lambda _: Answer(500)) as other:
        challenge = Answer(401, {"WWW-Authenticate": f'Bearer realm="{proxy.url}/token"'})
        proxy.fault = lambda call, _: Answer(307, {"Location": other.url}) if call.body else challenge
        with pytest.raises(SurroundingsError, match="redirects a login to another host"):
            client.image(proxy, base)
    assert not other.calls


@pytest.mark.parametrize("kind", ["basic", "token"])
def test_secrets_that_a_server_echoes_are_masked(client, secured, certificates, login, base, kind):
    def echo(call, _):
        words = f"{call.headers['Authorization']} {PASSWORD} /x?sig=hush"
        return call.reads_blob and Answer(500, body=json.dumps({"errors": [{"message": words}]}).encode())

    with fault_proxy(secured(kind), certificates) as proxy:
        proxy.fault = echo
        login(proxy.host)
        with pytest.raises(SurroundingsError) as raised:
            client.image(proxy, base)
    for line in [raised.value.message, *client.progress.lines]:
        assert " *** *** /x?***)" in line
        assert BASIC not in line


@pytest.mark.parametrize("body", [b"<html>", b"[]", b"{}", b'{"token": 1}', b'{"token": "a\\r\\nb"}'])
def test_a_useless_token_is_a_clear_error(client, proxy, base, body):
    challenge = Answer(401, {"WWW-Authenticate": f'Bearer realm="{proxy.url}/token"'})
    proxy.fault = lambda call, _: Answer(body=body) if call.path.startswith("/token") else challenge
    with pytest.raises(SurroundingsError, match="gave no usable token"):
        client.image(proxy, base)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (['Bearer realm="r",scope="a:b:pull,push"'], ("bearer", {"realm": "r", "scope": "a:b:pull,push"})),
        (['Basic realm="x", bearer Realm=https://r/t'], ("bearer", {"realm": "https://r/t"})),
        (["Negotiate", r'BASIC realm="say \"hi\""'], ("basic", {"realm": 'say "hi"'})),
        (["Bearer", "Negotiate"], None),
    ],
)
def test_challenges(headers, expected):
    assert parse_challenge(headers) == expected
