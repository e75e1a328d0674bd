"""Debian's docker-registry on a loopback port, started by the tests that need it."""

import json
import os
import re
import ssl
import subprocess
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

import pytest

from tests.support.programs import need, run

ACCESS_LINE = re.compile(r'^\S+ - \S+ \[[^]]+\] "(\w+) (\S+) HTTP/[\d.]+" (\d+) (\d+)', re.MULTILINE)


class Request(NamedTuple):
    method: str
    path: str
    status: int
    size: int


class Registry:
    """`push` and `tags` are for a registry that asks for no credentials."""

    def __init__(self, folder, host, scheme, authority=None):
        self.folder = folder
        self.host = host
        self.url = f"{scheme}://{host}"
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=authority and ssl.create_default_context(cafile=authority)),
        )

    def repository(self, prefix="image"):
        """A name that no other test uses."""
        return f"{self.host}/{prefix}-{uuid.uuid4().hex[:12]}"

    def push(self, location, repository=None, tag="base"):
        """Copy an image or a whole index in, byte for byte, and return its pinned reference."""
        repository = repository or self.repository()
        if location.startswith("oci:"):
            # skopeo does not see a manifest of Docker's media types in a layout.
            digest = self._push_layout(location, repository.removeprefix(self.host + "/"), tag)
        else:
            digest_file = self.folder / f"digest-{uuid.uuid4().hex}"
            options = ["-q", "--all", "--dest-tls-verify=false", "--digestfile", digest_file]
            run("skopeo", "--insecure-policy", "copy", *options, location, f"docker://{repository}:{tag}")
            digest = digest_file.read_text().strip()
        return f"{repository}:{tag}@{digest}"

    def _push_layout(self, location, name, tag):
        layout, _, wanted = location.removeprefix("oci:").partition(":")

        def content_of(descriptor):
            return Path(layout, "blobs", *descriptor["digest"].split(":")).read_bytes()

        def put(path, content, media_type):
            status, _, body = self._send("PUT", path, content, {"Content-Type": media_type})
            assert status == 201, body

        def push_manifest(descriptor, target):
            document = json.loads(content_of(descriptor))
            for child in document.get("manifests", []):
                push_manifest(child, child["digest"])
            for blob in [document["config"], *document["layers"]] if "config" in document else []:
                if "urls" not in blob:
                    upload = self._send("POST", f"/v2/{name}/blobs/uploads/")[1]["Location"]
                    put(f"{upload}&digest={blob['digest']}", content_of(blob), "application/octet-stream")
            self.put_manifest(name, target, content_of(descriptor), descriptor["mediaType"])

        top = [
            entry
            for entry in json.loads(Path(layout, "index.json").read_text())["manifests"]
            if not wanted or entry.get("annotations", {}).get("org.opencontainers.image.ref.name") == wanted
        ][-1]
        push_manifest(top, tag)
        return top["digest"]

    def put_manifest(self, name, tag, content, media_type):
        status, _, body = self._send(
            "PUT", f"/v2/{name}/manifests/{tag}", content, {"Content-Type": media_type}
        )
        assert status == 201, body

    def tags(self, repository):
        status, _, body = self._send("GET", f"/v2/{repository.removeprefix(self.host + '/')}/tags/list")
        assert status in (200, 404), body
        return sorted(json.loads(body).get("tags") or [])

    def blob_path(self, digest):
        """Where the registry keeps a blob or a manifest. Every repository shares that one file."""
        hex_digits = digest.removeprefix("sha256:")
        return self.storage / "docker/registry/v2/blobs/sha256" / hex_digits[:2] / hex_digits / "data"

    @property
    def storage(self):
        return self.folder / "storage"

    def requests(self):
        """Every request answered so far, in order."""
        # A request is logged just after its answer, so wait until a later one of our own shows.
        marker = f"/marker-{uuid.uuid4().hex}"
        self._send("GET", marker)
        text = _wait_for(self.folder / "access.log", re.escape(marker)).string
        return [
            Request(method, path, int(status), int(size))
            for method, path, status, size in ACCESS_LINE.findall(text)
            if not path.startswith("/marker-")
        ]

    def _send(self, method, path, body=None, headers=None):
        request = urllib.request.Request(urljoin(self.url, path), body, headers or {}, method=method)
        try:
            with self._opener.open(request, timeout=120) as response:
                return response.status, response.headers, response.read()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.headers, error.read()


def _wait_for(log, pattern):
    deadline = time.monotonic() + 60
    while not (match := re.search(pattern, log.read_text())):
        assert time.monotonic() < deadline, f"no {pattern} in {log}:\n{log.read_text()[-2000:]}"
        time.sleep(0.01)
    return match


@contextmanager
def running_registry(folder, *, storage=None, tls=None, auth=None, authority=None):
    """`tls` and `auth` are those sections of the registry's own configuration."""
    program = need("docker-registry")
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    configuration = {
        "version": "0.1",
        "log": {"level": "info"},
        "storage": {
            "filesystem": {"rootdirectory": str(storage or folder / "storage")},
            "delete": {"enabled": True},
        },
        "http": {"addr": "127.0.0.1:0", "secret": "test", **({"tls": tls} if tls else {})},
        "validation": {"manifests": {"urls": {"allow": ["^https?://"]}}},
        **({"auth": auth} if auth else {}),
    }
    (folder / "config.yml").write_text(json.dumps(configuration))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("REGISTRY_")}
    with (folder / "access.log").open("w") as access_log, (folder / "server.log").open("w") as server_log:
        server = subprocess.Popen(
            [program, "serve", folder / "config.yml"], stdout=access_log, stderr=server_log, env=environment
        )
    try:
        host = _wait_for(folder / "server.log", r"listening on (127\.0\.0\.1:\d+)\D")[1]
        yield Registry(folder, host, "https" if tls else "http", authority)
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    """Plain HTTP and no credentials."""
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running
