"""Where an image is, in skopeo's spelling."""

import re
from pathlib import Path
from typing import NamedTuple

from imagepatch.errors import UsageError, did_you_mean
from imagepatch.image.reference import Reference, parse_reference

FORMS = "REPO[:TAG]@sha256:…, docker://REPO…, oci:DIR[:TAG], docker-archive:FILE or docker-daemon:NAME"

_IMAGE_ID = re.compile(r"(sha256:)?[0-9a-f]{12,64}")
_LAYOUT_TAG = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._:@+/-]*")
_TRANSPORTS = ("oci", "docker-archive", "docker-daemon")


class InRegistry(NamedTuple):
    reference: Reference
    registry_only: bool = False


class InLayout(NamedTuple):
    path: Path
    tag: str | None = None

    def __str__(self) -> str:
        return f"oci:{self.path}" + (f":{self.tag}" if self.tag else "")


class InArchive(NamedTuple):
    path: Path
    name: str | None = None

    def __str__(self) -> str:
        return f"docker-archive:{self.path}" + (f":{self.name}" if self.name else "")


class InEngine(NamedTuple):
    name: str

    def __str__(self) -> str:
        return f"docker-daemon:{self.name}"


Location = InRegistry | InLayout | InArchive | InEngine


def parse_location(text: str) -> Location:
    if text.startswith("docker://"):
        return InRegistry(parse_reference(text.removeprefix("docker://")), registry_only=True)
    transport, colon, rest = text.partition(":")
    if colon and transport in _TRANSPORTS:
        return _parse_local(transport, rest)
    if colon and transport in ("oci-archive", "dir", "containers-storage", "pypi"):
        raise UsageError(f"`{transport}:` is not a place for an image here", f"Write {FORMS}.")
    try:
        return InRegistry(parse_reference(text))
    except UsageError as error:
        raise UsageError(error.message, _guess(text) + error.hint) from None


def _parse_local(transport: str, rest: str) -> Location:
    path, _, name = rest.partition(":")
    if not path or "\0" in rest:
        raise UsageError(f"`{transport}:` names no image", f"Write {FORMS}.")
    if transport == "docker-daemon":
        if not _IMAGE_ID.fullmatch(rest):
            parse_reference(rest)
        return InEngine(rest)
    if transport == "docker-archive":
        if name:
            parse_reference(name)
        return InArchive(Path(path), name or None)
    if name and not _LAYOUT_TAG.fullmatch(name):
        raise UsageError(
            f"{name!r} is not a tag for an OCI layout",
            "In oci:DIR:TAG the first colon ends DIR, and TAG has letters, digits and `._:@+/-`.",
        )
    return InLayout(Path(path), name or None)


def _guess(text: str) -> str:
    if _IMAGE_ID.fullmatch(text):
        return f"For an image in the engine, write docker-daemon:{text}. "
    if text.startswith(("/", ".", "~")):
        return "For files, write oci:DIR or docker-archive:FILE. "
    return did_you_mean(text.partition(":")[0], _TRANSPORTS) if ":" in text else ""
