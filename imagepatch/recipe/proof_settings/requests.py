"""A recipe's requests, made ready for proof/in_container/client.py."""

import base64
import io
import json
import math
import mimetypes
from dataclasses import dataclass
from typing import Any

from imagepatch.errors import did_you_mean
from imagepatch.recipe.proof_settings import values
from imagepatch.recipe.proof_settings.sections import Expect, Request, Smoke
from imagepatch.recipe.proof_settings.values import SettingReader

DEFAULT_TIMEOUT = 300.0
MAX_AT_ONCE = 1000
_IMAGE_DEFAULTS = {"width": "64", "height": "64", "format": "png", "color": "#4080c0"}


@dataclass(frozen=True)
class Exchange:
    """Requests that are sent at once, for a number of rounds."""

    members: list[dict[str, Any]]
    rounds: int
    base_fails: str | None

    @property
    def longest_seconds(self) -> float:
        return float(self.rounds * max(member["timeout"] for member in self.members))


def read_exchanges(smoke: Smoke, settings: SettingReader) -> list[Exchange]:
    if not smoke.requests:
        raise smoke.origin.error("requests", "`requests` is empty", "Add one, or take some with `extends`.")
    return [read_exchange(request, settings) for request in smoke.requests]


def read_exchange(request: Request, settings: SettingReader) -> Exchange:
    members = [_member(member, request, settings) for member in request.together or [request]]
    if settings.is_run and sum(member["copies"] for member in members) > MAX_AT_ONCE:
        hint = "Put `repeat` beside `together` to send rounds, one after another."
        raise request.origin.error("together", f"more than {MAX_AT_ONCE} requests at once", hint)
    return Exchange(members, settings.optional(request, "repeat"), settings.optional(request, "base_fails"))


def _member(request: Request, group: Request, settings: SettingReader) -> dict[str, Any]:
    """A member of `together` takes what it does not set from its group."""

    def owner(key: str) -> Request:
        return group if getattr(request, key) is None else request

    if request is not group and (request.together or request.base_fails is not None):
        key = "together" if request.together else "base_fails"
        raise request.origin.error(key, f"`{key}` cannot stand within `together`", "Move it one level up.")
    if owner("path").path is None:
        raise request.origin.error(None, "a request needs `path` or `together`", "Add `path: /...`.")
    document = _json(owner("json"), owner("json").json, settings)
    headers = {} if document is None else {"content-type": "application/json"}
    for section in (group, request):
        for name, value in section.headers.items():
            name = settings.read(section, "headers", name, values.header_name)
            headers[name.lower()] = settings.read(section, "headers", value, values.header_value, name)
    expect = owner("expect").expect or Expect()
    contains = [expect.contains] if isinstance(expect.contains, str) else expect.contains
    method = settings.optional(owner("method"), "method") or ("GET" if document is None else "POST")
    return {
        "title": request.title,
        "method": method.upper(),
        "path": settings.optional(owner("path"), "path"),
        "headers": headers,
        "body": None if document is None else base64.b64encode(json.dumps(document).encode()).decode(),
        "timeout": settings.optional(owner("timeout"), "timeout") or DEFAULT_TIMEOUT,
        "copies": 1 if request is group else settings.optional(request, "repeat"),
        "expect": {
            "status": settings.optional(expect, "status"),
            "contains": [settings.read(expect, "contains", text) for text in contains],
            "json": _json(expect, expect.json, settings),
        },
    }


def _json(section: Request | Expect, value: Any, settings: SettingReader, key: str = "") -> Any:
    if isinstance(value, str):
        return settings.read(section, "json", value, label=key)
    if isinstance(value, list):
        return [_json(section, item, settings, key) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise section.origin.error("json", f"JSON has no value like {value!r}", "Quote it to send text.")
    if not isinstance(value, dict):
        return value
    if isinstance(section, Expect) or not value.keys() & {"$image", "$file"}:
        return {_json(section, key, settings): _json(section, value[key], settings, key) for key in value}
    if len(value) > 1:
        hint = "The whole mapping becomes a data URL, so it can hold nothing else."
        raise section.origin.error("json", "`$image` or `$file` must be its mapping's only key", hint)
    if "$image" in value:
        return _image_url(section, value["$image"], settings)
    if not isinstance(value["$file"], str):
        raise section.origin.error("json", "`$file` takes a path", "Write {$file: cat.jpg}.")
    content = settings.file(section, "json", value["$file"])
    media_type = settings.is_run and mimetypes.guess_type(settings.read(section, "json", value["$file"]))[0]
    return _data_url(media_type or "application/octet-stream", content)


def _image_url(request: Request, written: Any, settings: SettingReader) -> str:
    if not isinstance(written, dict | None):
        raise request.origin.error("json", "`$image` takes a mapping", "Write {$image: {width: 64}}.")
    texts = dict(_IMAGE_DEFAULTS)
    for key, value in (written or {}).items():
        if key not in texts:
            hint = did_you_mean(key, texts) + f"It takes {', '.join(texts)}."
            raise request.origin.error("json", f"`$image` has no setting `{key}`", hint)
        texts[key] = f"rgb({', '.join(map(str, value))})" if isinstance(value, list) else str(value)
    width, height = (
        settings.read(request, "json", texts[key], values.image_side) for key in ("width", "height")
    )
    kind = settings.read(request, "json", texts["format"], values.image_format)
    color = settings.read(request, "json", texts["color"], _color if settings.is_run else values.text)
    if not settings.is_run:
        return ""
    from PIL import Image

    output = io.BytesIO()
    try:
        Image.new("RGB", (width, height), color).save(output, kind)
    except (OSError, ValueError) as error:
        raise request.origin.error("json", f"cannot make the image: {error}", "Try PNG.") from None
    return _data_url(f"image/{kind}", output.getvalue())


def _color(text: str) -> Any:
    from PIL import ImageColor

    try:
        return ImageColor.getcolor(text, "RGB")
    except ValueError:
        raise ValueError("a colour such as red, '#ff8000' or [255, 128, 0]") from None


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
