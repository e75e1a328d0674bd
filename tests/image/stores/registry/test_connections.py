"""`registry.invalid` stands for a remote registry. Only the tests' own proxy ever takes that name."""

import shutil
from types import SimpleNamespace

import pytest

from imagepatch.errors import SurroundingsError, UsageError
from imagepatch.image.stores.registry.connections import Origin, proxy_for
from tests.support.fault_proxy import Answer, fault_proxy, serving

REMOTE = SimpleNamespace(host="registry.invalid:5000")


def test_an_unknown_authority_is_refused_even_on_loopback(new_client, secured, base):
    server = secured("open")
    with pytest.raises(SurroundingsError, match=r"certificate of .* is not trusted") as raised:
        new_client().image(server, base)
    assert "SSL_CERT_FILE" in raised.value.hint
    assert new_client(insecure=[server.host]).image(server, base).digest == base.digest


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_an_authority_named_by_a_variable(new_client, secured, certificates, base, monkeypatch, variable):
    monkeypatch.setenv(variable, "/absent.pem")
    with pytest.raises(SurroundingsError, match=r"authorities from /absent\.pem"):
        new_client().image(secured("open"), base)
    monkeypatch.setenv(variable, str(certificates.authority))
    assert new_client().image(secured("open"), base).digest == base.digest


@pytest.mark.parametrize("root", [".docker", ".config/containers"])
def test_an_authority_and_a_client_certificate_in_certs_d(
    new_client, secured, certificates, base, home, root
):
    server = secured("client-certificate")
    folder = home / root / "certs.d" / server.host
    folder.mkdir(parents=True)
    shutil.copy(certificates.authority, folder)
    with pytest.raises(SurroundingsError, match="wants a client certificate"):
        new_client().image(server, base)
    shutil.copy(certificates.certificate, folder)
    with pytest.raises(SurroundingsError, match="cannot load the client certificate"):
        new_client().image(server, base)
    shutil.copy(certificates.key, folder)
    assert new_client().image(server, base).digest == base.digest


@pytest.fixture
def web_proxy(monkeypatch, home, proxy):
    def answer(call):
        if call.headers["Proxy-Authorization"] != "Basic bWU6aHVzaEA=":
            return Answer(407)
        return Answer() if call.method == "CONNECT" else proxy.forward(call)

    with serving(answer) as server:
        for name in ("HTTPS_PROXY", "HTTP_PROXY"):
            monkeypatch.setenv(name, f"http://me:hush%40@{server.host}")
        yield server


def test_tls_through_a_proxy(new_client, web_proxy, secured, trusted, login, base, monkeypatch):
    web_proxy.tunnel_to = int(secured("basic").host.partition(":")[2])
    login(REMOTE.host)
    assert new_client().image(REMOTE, base).digest == base.digest
    assert {(call.method, call.path) for call in web_proxy.calls} == {("CONNECT", REMOTE.host)}
    with pytest.raises(SurroundingsError, match="not trusted: Hostname mismatch"):
        new_client().image(SimpleNamespace(host="other.invalid"), base)
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:hushed@{web_proxy.host}")
    with pytest.raises(SurroundingsError, match=r"the proxy for \S+ answered 407") as raised:
        new_client().image(REMOTE, base)
    assert "hush" not in raised.value.message + raised.value.hint


def test_plain_http_needs_the_flag_away_from_loopback(new_client, web_proxy, registry, base):
    web_proxy.tunnel_to = int(registry.host.partition(":")[2])
    with pytest.raises(SurroundingsError, match="TLS with") as raised:
        new_client(insecure=["registry.invalid:5001"]).image(REMOTE, base)
    assert f"--insecure-registry {REMOTE.host}" in raised.value.hint
    assert {call.method for call in web_proxy.calls} == {"CONNECT"}
    assert new_client(insecure=[REMOTE.host]).image(REMOTE, base).digest == base.digest


def test_loopback_is_never_proxied(client, web_proxy, registry, base):
    assert client.image(registry, base).digest == base.digest
    assert not web_proxy.calls


def test_a_registry_that_takes_itself_for_plain_http_stays_on_tls(
    client, secured, certificates, trusted, image, target, pulled_digest
):
    def downgrade(call, forward):
        answer = forward(call)
        answer.headers["Location"] = answer.headers.get("Location", "").replace("https:", "http:")
        return answer

    with fault_proxy(secured("open"), certificates) as proxy:
        proxy.fault = downgrade
        client.publish(image, proxy, target)
    assert pulled_digest(target) == image.digest


def test_the_flag_takes_a_host(new_client):
    with pytest.raises(UsageError, match="HOST or HOST:PORT"):
        new_client(insecure=["registry.invalid/team"])


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_proxied"),
    [
        (".corp.invalid", "r.corp.invalid", False),
        (".corp.invalid", "r.invalid", True),
        ("r.invalid:5000", "r.invalid:5000", False),
        ("192.0.2.0/24", "192.0.2.7:5000", False),
        ("*", "r.invalid", False),
    ],
)
def test_no_proxy(monkeypatch, no_proxy, host, is_proxied):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert bool(proxy_for(Origin.of(f"https://{host}"))) is is_proxied
