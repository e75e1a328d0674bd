"""The `probes` and `smoke` sections as written: settings stay text until their variables are expanded."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from imagepatch.errors import did_you_mean
from imagepatch.recipe import proof_values as values
from imagepatch.recipe.section import Section

IMAGE_DEFAULTS = {"width": "64", "height": "64", "format": "png", "color": "#4080c0"}
IMAGE_READERS: dict[str, Callable[[str], Any]] = {
    "width": values.image_side,
    "height": values.image_side,
    "format": values.image_format,
    "color": values.text,
}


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
    port: str = "8000"
    ready: Ready | None = None
    requests: list[Request] = []


def read_setting(section: Section, key: str, written: str, text: str, reader: Callable[[str], Any]) -> Any:
    """Read `text`, the expansion of `written`. An error shows only the latter, which holds no secret."""
    try:
        return reader(text)
    except ValueError as error:
        what = f"`{written}`" if written == text else f"the value of `{written}`"
        raise section.origin.error(key, f"`{key}` cannot be {what}", f"Expected {error}.") from None


def image_settings(request: Request, settings: Any) -> dict[str, str]:
    """The settings of a `$image`, as text and with the defaults."""
    if not isinstance(settings, dict | None):
        raise request.origin.error("json", "`$image` takes a mapping", "Write {$image: {width: 64}}.")
    filled = dict(IMAGE_DEFAULTS)
    for key, value in (settings or {}).items():
        if key not in IMAGE_DEFAULTS:
            hint = did_you_mean(str(key), IMAGE_DEFAULTS) + f"It takes {', '.join(IMAGE_DEFAULTS)}."
            raise request.origin.error("json", f"`$image` has no setting `{key}`", hint)
        filled[key] = f"rgb({', '.join(map(str, value))})" if isinstance(value, list) else str(value)
    return filled


def check_proofs(probes: list[Probe], smoke: Smoke | None) -> None:
    """Refuse, at load time, settings that could not run whatever their variables hold."""
    for probe in probes:
        if (probe.script is None) == (probe.code is None):
            raise probe.origin.error(None, "a probe needs either `script` or `code`", "Give exactly one.")
        if probe.code is not None and not probe.code.strip():
            raise probe.origin.error("code", "`code` is empty", "A probe with no code cannot fail.")
        _check_settings(probe)
    if smoke is None:
        return
    if not smoke.requests:
        raise smoke.origin.error("requests", "`requests` is empty", "Add one, or take some with `extends`.")
    _check_settings(smoke)
    if smoke.ready:
        _check_settings(smoke.ready)
    for request in smoke.requests:
        _check_request(request, None)


def _check_request(request: Request, group: Request | None) -> None:
    if group and (request.together or request.base_fails is not None):
        key = "together" if request.together else "base_fails"
        raise request.origin.error(key, f"`{key}` cannot stand within `together`", "Move it one level up.")
    if not (request.together or request.path or (group and group.path)):
        raise request.origin.error(None, "a request needs `path` or `together`", "Add `path: /...`.")
    _check_settings(request)
    _check_json(request, request.json)
    if request.expect:
        _check_settings(request.expect)
        _check_json(request.expect, request.expect.json)
    for member in request.together:
        _check_request(member, request)


def _check_settings(section: Section) -> None:
    for key in section.__struct_fields__:
        if key not in ("name", "code", "json", "extends"):
            for written, reader in _texts_with_readers(key, getattr(section, key)):
                _check_text(section, key, written, reader)


def _texts_with_readers(key: str, value: object) -> Iterator[tuple[str, Callable[[str], Any]]]:
    reader = values.READERS.get(key, str)
    if isinstance(value, str):
        yield value, values.words if key in ("command", "entrypoint") else reader
    elif isinstance(value, list):
        item_reader = values.gpu_ids if key == "gpus" else reader
        yield from ((item, item_reader) for item in value if isinstance(item, str))
    elif isinstance(value, dict):
        for name, item in value.items():
            yield name, values.env_name if key == "env" else values.header_name
            yield item or "", str if key == "env" else values.header_value


def _check_text(section: Section, key: str, written: str, reader: Callable[[str], Any]) -> None:
    def read(text: str) -> Any:
        return values.expand(text, lambda name, has_default: "") if "${" in text else reader(text)

    read_setting(section, key, written, written, read)


def _check_json(section: Request | Expect, value: Any) -> None:
    if isinstance(value, str):
        _check_text(section, "json", value, str)
    elif isinstance(value, list):
        for item in value:
            _check_json(section, item)
    elif isinstance(value, dict):
        if isinstance(section, Request) and ("$image" in value or "$file" in value):
            _check_data_url(section, value)
        for item in (*value, *value.values()):
            _check_json(section, item)
    elif isinstance(value, bytes | set) or (isinstance(value, float) and not math.isfinite(value)):
        raise section.origin.error("json", f"JSON has no value like {value!r}", "Quote it to send text.")


def _check_data_url(request: Request, value: dict[str, Any]) -> None:
    if len(value) > 1:
        hint = "The whole mapping becomes a data URL, so it can hold nothing else."
        raise request.origin.error("json", "`$image` or `$file` must be its mapping's only key", hint)
    if "$image" in value:
        for key, written in image_settings(request, value["$image"]).items():
            _check_text(request, "json", written, IMAGE_READERS[key])
    elif not isinstance(value["$file"], str):
        raise request.origin.error("json", "`$file` takes a path", "Write {$file: cat.jpg}.")
