import json
import os
import random
from contextlib import ExitStack, closing

import pytest

from imagepatch.image.cache import Cache
from imagepatch.image.model import Descriptor, Image
from imagepatch.image.reference import parse_reference
from imagepatch.image.stores.registry.repository import Registries
from imagepatch.image.stores.registry.retries import Patience
from imagepatch.support.progress import Progress
from tests.support.fault_proxy import fault_proxy
from tests.support.images import SITE, write_layout
from tests.support.programs import run
from tests.support.secured_registry import BASIC, make_certificates, secured_registry


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No logins, authorities or proxies of the machine's."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("DOCKER_", "REGISTRY_", "XDG_CONFIG")):
            monkeypatch.delenv(name)
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    home = tmp_path / "home"
    (home / ".docker").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(home / "run"))
    return home


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def trusted(certificates, monkeypatch, home):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates.authority))


@pytest.fixture(scope="session")
def secured(tmp_path_factory, certificates, registry):
    """`secured(kind)` is a TLS registry with the same content as `registry`."""
    started = {}
    with ExitStack() as stack:

        def get(kind):
            if kind not in started:
                folder = tmp_path_factory.mktemp(kind)
                server = secured_registry(folder, certificates, kind, registry.storage)
                started[kind] = stack.enter_context(server)
            return started[kind]

        yield get


@pytest.fixture
def login(home):
    def write(host, entry=None):
        config = {"auths": {host: entry or {"auth": BASIC}}}
        (home / ".docker/config.json").write_text(json.dumps(config))

    return write


@pytest.fixture
def helper(home, monkeypatch):
    """Installs a shell script as docker-credential-test."""

    def install(script):
        program = home / "docker-credential-test"
        program.write_text(f'#!/bin/sh\ncd "$HOME"; read -r server\n{script}\n')
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")

    return install


@pytest.fixture(scope="session")
def base_layout(tmp_path_factory):
    noise = random.Random(1).randbytes
    layers = [{"big": noise(2_500_000)}, {f"{SITE}/served.py": "x = 1\n", "small": noise(50_000)}]
    return write_layout(tmp_path_factory.mktemp("base"), layers)


@pytest.fixture(scope="session")
def base(registry, base_layout):
    return parse_reference(registry.push(base_layout, registry.repository("base")))


@pytest.fixture
def proxy(registry):
    with fault_proxy(registry) as running:
        yield running


class Notes(Progress):
    def __init__(self):
        self.lines = []

    def note(self, text):
        self.lines.append(text)


class Client(Registries):
    """The real client with short pauses, and the steps that the stores take with it."""

    def at(self, server, reference):
        return self.repository(reference._replace(registry=server.host))

    def image(self, server, reference):
        repository = self.at(server, reference)
        raw = repository.get_manifest(reference.tag_or_digest)
        return Image(
            raw, repository.get_small_blob(Descriptor.from_json(json.loads(raw)["config"])), repository
        )

    def read(self, server, reference, blob):
        with self.at(server, reference).open_blob(blob) as reader:
            return b"".join(iter(lambda: reader.read(1 << 20), b""))

    def publish(self, image, server, target, mount_from=None):
        self.at(server, target).push_image(image, mount_from)
        self.at(server, target).put_manifest(image.descriptor, image.raw_manifest, target.tag)


@pytest.fixture
def new_client(tmp_path_factory):
    with ExitStack() as stack:

        def make(insecure=(), cache=None, **patience):
            cache = cache or Cache(tmp_path_factory.mktemp("cache"))
            quick = Patience(**{"first_pause": 0.001, **patience})
            return stack.enter_context(closing(Client(insecure, cache, Notes(), quick)))

        yield make


@pytest.fixture
def client(new_client):
    return new_client()


@pytest.fixture
def image(new_client, registry, base):
    """The base, read straight from the plain registry."""
    return new_client().image(registry, base)


@pytest.fixture
def target(registry):
    return parse_reference(f"{registry.repository('target')}:fixed")


@pytest.fixture
def pulled_digest(tmp_path_factory):
    """skopeo pulls an image whole, checking every blob, and gives its manifest's digest."""

    def pull(reference):
        folder = tmp_path_factory.mktemp("pulled")
        options = ["-q", "--src-tls-verify=false", "--digestfile", folder / "digest"]
        run("skopeo", "--insecure-policy", "copy", *options, f"docker://{reference}", f"dir:{folder}/image")
        return (folder / "digest").read_text()

    return pull
