"""docker-registry with TLS from a private authority, and with basic or token authentication."""

import base64
import json
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

from tests.support.fault_proxy import Answer, serving
from tests.support.programs import need, run
from tests.support.registry import running_registry

USER = "builder"
PASSWORD = "s3cret:pässword"
BASIC = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
IDENTITY_TOKEN = "identity-5ecret"
SERVICE = "test-registry"


class Certificates(NamedTuple):
    authority: Path
    certificate: Path
    """For 127.0.0.1 and registry.invalid. It also serves as a client's, and signs tokens."""
    key: Path


def make_certificates(folder):
    made = Certificates(folder / "ca.crt", folder / "leaf.cert", folder / "leaf.key")
    new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    usage = ["-addext", "keyUsage=keyCertSign"]  # Python 3.13 and later demand it
    run(*new, *usage, "-subj", "/CN=Test authority", "-keyout", folder / "ca.key", "-out", made.authority)
    run(
        *new,
        *("-subj", "/CN=leaf", "-keyout", made.key, "-out", made.certificate),
        *("-CA", made.authority, "-CAkey", folder / "ca.key"),
        *("-addext", "basicConstraints=CA:FALSE"),
        *("-addext", "subjectAltName=IP:127.0.0.1,DNS:registry.invalid"),
    )
    return made


def _unpadded(content):
    return base64.urlsafe_b64encode(content).rstrip(b"=").decode()


class Tokens:
    """A token server. Only the user may push, or pull from `private*`. Nobody may push to `locked*`."""

    def __init__(self, certificates):
        self._certificates = certificates
        self.issued = []

    def __call__(self, call):
        if call.method == "POST":
            form = parse_qs(call.body.decode())
            is_user = form["grant_type"] == ["refresh_token"] and form["refresh_token"] == [IDENTITY_TOKEN]
            is_anonymous, scopes, key = False, form["scope"][0].split(), "access_token"
        else:
            is_user = call.headers["Authorization"] == f"Basic {BASIC}"
            is_anonymous, scopes, key = (
                "Authorization" not in call.headers,
                call.query.get("scope", []),
                "token",
            )
        if not (is_user or is_anonymous):
            return Answer(401, body=b'{"details": "incorrect username or password"}')
        access = []
        for kind, name, asked in (scope.split(":") for scope in scopes):
            allowed = {"pull"} if is_user or not name.startswith("private") else set()
            allowed |= {"push"} if is_user and not name.startswith("locked") else set()
            access.append({"type": kind, "name": name, "actions": sorted(allowed & set(asked.split(",")))})
        return Answer(body=json.dumps({key: self.sign(access), "expires_in": 300}).encode())

    def sign(self, access, lifetime=300):
        chain = ["".join(self._certificates.certificate.read_text().splitlines()[1:-1])]
        claims = {"iss": SERVICE, "aud": SERVICE, "sub": USER, "jti": uuid.uuid4().hex, "access": access}
        parts = [{"typ": "JWT", "alg": "RS256", "x5c": chain}, {**claims, "exp": int(time.time()) + lifetime}]
        signed = ".".join(_unpadded(json.dumps(part).encode()) for part in parts)
        command = [need("openssl"), "dgst", "-sha256", "-sign", self._certificates.key]
        self.issued.append(
            token := f"{signed}.{_unpadded(subprocess.check_output(command, input=signed.encode()))}"
        )
        return token


@contextmanager
def secured_registry(folder, certificates, kind, storage):
    """`kind` is open, basic, token or client-certificate. Give it a plain registry's storage to fill it."""
    tls = {"certificate": str(certificates.certificate), "key": str(certificates.key)}
    tokens = Tokens(certificates)
    with serving(tokens, certificates) as token_server:
        auth = None
        if kind == "basic":
            (folder / "htpasswd").write_text(run("htpasswd", "-nbB", "-C", "4", USER, PASSWORD))
            auth = {"htpasswd": {"realm": SERVICE, "path": str(folder / "htpasswd")}}
        elif kind == "token":
            names = {"realm": f"{token_server.url}/token", "service": SERVICE, "issuer": SERVICE}
            auth = {"token": {**names, "rootcertbundle": str(certificates.authority)}}
        elif kind == "client-certificate":
            tls["clientcas"] = [str(certificates.authority)]
        options = {"storage": storage, "tls": tls, "auth": auth, "authority": certificates.authority}
        with running_registry(folder, **options) as registry:
            registry.tokens, registry.token_server = tokens, token_server
            yield registry
