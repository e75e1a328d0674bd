"""The `probes` and `smoke` sections as written: settings stay text until their variables are expanded."""

from typing import Any

from imagepatch.recipe.section import Section


class ContainerSection(Section, kw_only=True):
    """What a probe's or a server's container is given, spelled as in Compose."""

    gpus: str | list[str] | None = None
    env: dict[str, str | None] | list[str] = {}
    volumes: list[str] = []
    devices: list[str] = []
    shm_size: str | None = None
    ipc: str | None = None
    network: str | None = None


class Probe(ContainerSection, kw_only=True):
    """Python to run in the image. Exit 0 passes."""

    name: str
    script: str | None = None
    code: str | None = None
    gpu: bool = False
    timeout: str = "10m"
    base_fails: str | None = None


class Expect(Section, kw_only=True):
    """What a reply must be: its status, text that it contains, and values by dotted path."""

    status: str = "200"
    contains: str | list[str] = []
    json: dict[str, Any] = {}


class Request(Section, kw_only=True):
    """One HTTP request, or with `together` several at once."""

    name: str | None = None
    path: str | None = None
    method: str | None = None
    headers: dict[str, str] = {}
    json: Any = None
    timeout: str | None = None
    expect: Expect | None = None
    base_fails: str | None = None
    together: "list[Request]" = []
    repeat: str = "1"

    @property
    def title(self) -> str:
        if self.name or self.together:
            return self.name or " with ".join(member.title for member in self.together)
        return f"{self.method or ('GET' if self.json is None else 'POST')} {self.path or ''}".strip()


class Ready(Section, kw_only=True):
    """The path that answers 2xx once the server can serve, and how long to wait for that."""

    path: str = "/health"
    timeout: str = "10m"


class Smoke(ContainerSection, kw_only=True):
    """A real server to start in the image, and the requests that it must answer."""

    extends: str | None = None
    command: str | list[str] | None = None
    entrypoint: str | list[str] | None = None
    init: bool = True
    port: str = "8000"
    ready: Ready | None = None
    requests: list[Request] = []
