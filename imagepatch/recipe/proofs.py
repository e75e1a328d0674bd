"""The `probes` and `smoke` sections as written: settings stay text until their variables are expanded."""

from typing import Any

from imagepatch.recipe.section import Section


class Probe(Section, kw_only=True):
    """Python to run in the image. Exit 0 passes."""

    name: str
    script: str | None = None
    code: str | None = None
    gpu: bool = False
    base_fails: str | None = None


class Expect(Section, kw_only=True):
    status: str = "200"
    contains: str | list[str] = []
    json: dict[str, Any] = {}


class Request(Section, kw_only=True):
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


class Ready(Section, kw_only=True):
    path: str = "/health"
    timeout: str = "10m"


class Smoke(Section, kw_only=True):
    """A real server to start in the image, and the requests that it must answer."""

    command: str | list[str] | None = None
    entrypoint: str | list[str] | None = None
    port: str = "8000"
    gpus: str | list[str] | None = None
    env: dict[str, str] | list[str] = {}
    volumes: list[str] = []
    devices: list[str] = []
    shm_size: str | None = None
    ipc: str | None = None
    network: str | None = None
    ready: Ready | None = None
    requests: list[Request]


def check_proofs(probes: list[Probe], smoke: Smoke | None) -> None:
    """Refuse, at load time, settings that could not run whatever their variables hold."""
    for probe in probes:
        if (probe.script is None) == (probe.code is None):
            raise probe.origin.error(None, "a probe needs either `script` or `code`", "Give exactly one.")
    if smoke and not smoke.requests:
        raise smoke.origin.error("requests", "`requests` is empty", "A smoke run needs a request to prove.")
