"""A recipe's requests, made ready for in_container/client.py."""

import base64
import io
import json
import mimetypes
from dataclasses import dataclass
from typing import Any

from imagepatch.proof.settings import read_named_file
from imagepatch.proof.variables import Variables
from imagepatch.recipe import IMAGE_READERS, Expect, Request, image_settings
from imagepatch.recipe import proof_values as values

DEFAULT_TIMEOUT = 300.0
MAX_AT_ONCE = 1000


@dataclass(frozen=True)
class Exchange:
    """Requests that are sent at once, for a number of rounds."""

    members: list[dict[str, Any]]
    rounds: int
    base_fails: str | None

    @property
    def longest_seconds(self) -> float:
        return float(self.rounds * max(member["timeout"] for member in self.members))


def read_exchange(request: Request, variables: Variables) -> Exchange:
    members = [_member(member, request, variables) for member in request.together or [request]]
    if sum(member["copies"] for member in members) > MAX_AT_ONCE:
        hint = "Put `repeat` beside `together` to send rounds, one after another."
        raise request.origin.error("together", f"more than {MAX_AT_ONCE} requests at once", hint)
    return Exchange(members, variables.optional(request, "repeat"), variables.optional(request, "base_fails"))


def _member(request: Request, group: Request, variables: Variables) -> dict[str, Any]:
    """A member of `together` takes what it does not set from its group."""

    def owner(key: str) -> Request:
        return group if getattr(request, key) is None else request

    document = _json(owner("json"), owner("json").json, variables)
    headers = {} if document is None else {"content-type": "application/json"}
    for section in (group, request):
        for name, value in section.headers.items():
            headers[name.lower()] = variables.read(section, "headers", value, values.header_value)
    expect = owner("expect").expect or Expect()
    contains = [expect.contains] if isinstance(expect.contains, str) else expect.contains
    method = variables.optional(owner("method"), "method") or ("GET" if document is None else "POST")
    return {
        "title": request.title,
        "method": method.upper(),
        "path": variables.optional(owner("path"), "path"),
        "headers": headers,
        "body": None if document is None else base64.b64encode(json.dumps(document).encode()).decode(),
        "timeout": variables.optional(owner("timeout"), "timeout") or DEFAULT_TIMEOUT,
        "copies": 1 if request is group else variables.optional(request, "repeat"),
        "expect": {
            "status": variables.optional(expect, "status"),
            "contains": [variables.read(expect, "contains", text) for text in contains],
            "json": _json(expect, expect.json, variables),
        },
    }


def _json(section: Request | Expect, value: Any, variables: Variables) -> Any:
    if isinstance(value, str):
        return variables.read(section, "json", value)
    if isinstance(value, list | tuple):
        return [_json(section, item, variables) for item in value]
    if not isinstance(value, dict):
        # YAML reads 2024-01-01 as a date.
        return value.isoformat() if hasattr(value, "isoformat") else value
    if isinstance(section, Request) and "$image" in value:
        return _image_url(section, value["$image"], variables)
    if isinstance(section, Request) and "$file" in value:
        media_type = mimetypes.guess_type(variables.read(section, "json", value["$file"]))[0]
        content = read_named_file(section, "json", value["$file"], variables)
        return _data_url(media_type or "application/octet-stream", content)
    return {_json(section, key, variables): _json(section, item, variables) for key, item in value.items()}


def _image_url(request: Request, written: Any, variables: Variables) -> str:
    from PIL import Image, ImageColor

    def color(text: str) -> Any:
        try:
            return ImageColor.getcolor(text, "RGB")
        except ValueError:
            raise ValueError("a colour such as red, '#ff8000' or [255, 128, 0]") from None

    readers = {**IMAGE_READERS, "color": color}
    settings = {
        key: variables.read(request, "json", text, readers[key])
        for key, text in image_settings(request, written).items()
    }
    output = io.BytesIO()
    image = Image.new("RGB", (settings["width"], settings["height"]), settings["color"])
    try:
        image.save(output, settings["format"])
    except (OSError, ValueError) as error:
        raise request.origin.error("json", f"cannot make the image: {error}", "Try PNG.") from None
    return _data_url(f"image/{settings['format']}", output.getvalue())


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
