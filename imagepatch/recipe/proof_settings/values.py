"""How the text of a probe or smoke setting is read. Each reader raises ValueError with what it expected."""

import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from imagepatch.recipe.section import Section
from imagepatch.support import Dialect, Unresolved, Unset, byte_count, expand

MAX_REPEAT = 10_000
MAX_IMAGE_SIDE = 16_384
IMAGE_FORMATS = ("jpeg", "png", "webp", "gif", "bmp", "tiff")

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h)"
_TOKEN = r"[!#$%&'*+.^_`|~0-9A-Za-z-]+"
_VARIABLES = Dialect(
    marks=r"\$(?:(?P<plain>\$\{)|\{)",
    braces=r"\$?\$\{|\}",
    reference=r"(?P<name>[A-Za-z_][A-Za-z0-9_]*)(?:(?P<operator>:-)(?P<word>.*))?",
    max_nesting=200,
)


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(expected)
        return text

    return read


def _whole_number(low: int, high: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text) or not low <= int(text) <= high:
            raise ValueError(f"a whole number from {low} to {high}")
        return int(text)

    return read


def duration(text: str) -> float:
    spelled = text + "s" if text[-1:].isdigit() else text
    if re.fullmatch(f"(?:{_DURATION_PART})+", spelled):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, spelled))
        if 0 < seconds <= 48 * 3600:
            return seconds
    raise ValueError("a duration such as 90s, 20m or 1h30m, of at most 48h")


def words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise ValueError("words with balanced quotes, or a list") from None


class Gpus(NamedTuple):
    """Those with these ids, or else a number of them, where None is all."""

    number: int | None = None
    ids: tuple[str, ...] = ()

    @property
    def at_least(self) -> int:
        return len(self.ids) or self.number or 1


def gpu_ids(text: str) -> list[str]:
    ids = [part.strip() for part in text.split(",")]
    if not all(re.fullmatch(r"[0-9]+(:[0-9]+)?|(GPU|MIG)-\S+|\S+/\S+=\S+", part) for part in ids):
        raise ValueError("`all`, a number, or a list of GPU ids: indexes, UUIDs or CDI names")
    return ids


def gpus(text: str) -> Gpus | None:
    if text in ("", "0", "none"):
        return None
    if text == "all":
        return Gpus()
    if re.fullmatch(r"[0-9]{1,4}", text):
        return Gpus(int(text))
    return Gpus(ids=tuple(gpu_ids(text)))


def image_format(text: str) -> str:
    name = text.lower().replace("jpg", "jpeg")
    if name not in IMAGE_FORMATS:
        raise ValueError("one of " + ", ".join(IMAGE_FORMATS))
    return name


port = _whole_number(1, 65535)
status = _whole_number(100, 599)
repeat = _whole_number(1, MAX_REPEAT)
image_side = _whole_number(1, MAX_IMAGE_SIDE)
text = _matching(r"(?s).*\S.*", "some text")
url_path = _matching(r"/.*", "a path that starts with /")
method = _matching(r"[A-Za-z]+", "an HTTP method such as GET")
header_name = _matching(_TOKEN, "the name of an HTTP header")
header_value = _matching(r"[^\r\n\0]*", "a header value of one line")
env_name = _matching(r"[^=\s\0]+", "the name of a variable")
env_entry = _matching(r"(?s)[^=\s\0]+(=.*)?", "NAME=VALUE, or NAME to pass on your own")
volume = _matching(r"([^:\0]+:)?/[^:\0]*(:[A-Za-z,]+)?", "SOURCE:/TARGET[:ro], or /TARGET")
device = _matching(r"/[^:]+(:/[^:]+)?(:[rwm]+)?|\S+/\S+=\S+", "/dev/NAME[:/dev/NAME][:rwm], or a CDI name")

READERS: Mapping[str, Callable[[str], Any]] = {
    "base_fails": text,
    "contains": text,
    "devices": device,
    "env": env_entry,
    "gpus": gpus,
    "method": method,
    "path": url_path,
    "port": port,
    "repeat": repeat,
    "script": text,
    "shm_size": byte_count,
    "status": status,
    "timeout": duration,
    "volumes": volume,
}
"""By key: what a setting of that name, or each item of its list, must be."""


class SettingReader:
    """Reads the texts of settings as a recipe loads. A run reads them with a subclass that knows more."""

    is_run = False
    """Until then variables and files are not known, and something valid stands in for them."""
    engine_is_local = True

    def value_of(self, name: str, place: str) -> str | None:
        """`place` is the text that the variable is used in, after the name of what it sets."""
        return ""

    def read(
        self,
        section: Section,
        key: str,
        written: str,
        reader: Callable[[str], Any] | None = None,
        label: str = "",
    ) -> Any:
        """An error shows only what was written, which holds no secret."""
        reader = reader or READERS.get(key, str)
        origin = section.origin.of(label if key == "env" else key)
        text = written
        try:
            text = expand(written, lambda name: self.value_of(name, f"{label} {written}"), _VARIABLES)
            if not self.is_run and "${" in written:
                for stand_in in ("100", "/a", "png"):
                    with suppress(ValueError):
                        return reader(stand_in)
            return reader(text)
        except Unset as unset:
            raise origin.error(
                key,
                f"`{key}` needs the variable {unset.name}, which is not set",
                f"Set it, or give a default with ${{{unset.name}:-default}}. "
                "`--verify static` leaves out the proofs that need it.",
            ) from None
        except Unresolved as error:
            hint = f"Expected ${{NAME}} or ${{NAME:-default}}, but {error}. Write $${{ for a plain ${{."
        except ValueError as error:
            hint = f"Expected {error}."
        what = f"`{written}`" if written == text else f"the value of `{written}`"
        raise origin.error(key, f"`{key}` cannot be {what}", hint)

    def optional(self, section: Section, key: str) -> Any:
        written = getattr(section, key)
        return None if written is None else self.read(section, key, written)

    def file(self, section: Section, key: str, written: str) -> bytes:
        """One of the caller's files, which lie relative to the recipe."""
        path = self.read(section, key, written)
        try:
            return section.origin.beside(path).read_bytes() if self.is_run else b"pass"
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            hint = "The path is relative to the recipe, on this machine."
            raise section.origin.error(key, f"cannot read {written}: {cause}", hint) from None
