"""`[REGISTRY/]REPOSITORY[:TAG][@DIGEST]`, read by Docker's rules."""

import ipaddress
import re
from typing import NamedTuple

from imagepatch.errors import UsageError

DOCKER_HUB = "docker.io"
DOCKER_HUB_API = "registry-1.docker.io"
DOCKER_HUB_NAMES = frozenset({DOCKER_HUB, "index.docker.io", DOCKER_HUB_API})
MAX_NAME_LENGTH = 255

DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
TAG = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}")

_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_HOST = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[(?P<ipv6>[0-9a-f:]+)\])(?::(?P<port>[0-9]{{1,5}}))?")
_COMPONENT = re.compile(r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*")
_FORM = "Write [REGISTRY/]REPOSITORY[:TAG][@sha256:DIGEST], such as ghcr.io/team/server:1.2."


class Reference(NamedTuple):
    registry: str
    repository: str
    tag: str | None = None
    digest: str | None = None

    @property
    def name(self) -> str:
        """The repository as people write it: `python`, `vllm/vllm-openai`, `ghcr.io/team/server`."""
        if self.registry == DOCKER_HUB:
            short = self.repository.removeprefix("library/")
            for candidate in (short, self.repository):
                if _split_name(candidate) == (DOCKER_HUB, self.repository) and not _is_image_id(candidate):
                    return candidate
        return self.full_name

    @property
    def full_name(self) -> str:
        return f"{self.registry}/{self.repository}"

    @property
    def api_host(self) -> str:
        return DOCKER_HUB_API if self.registry == DOCKER_HUB else self.registry

    @property
    def tag_or_digest(self) -> str:
        """What to ask a registry for. With both, the digest wins."""
        return self.digest or self.tag or "latest"

    def tagged(self) -> "Reference":
        return self._replace(tag=self.tag or "latest")

    def pinned(self, digest: str) -> "Reference":
        return self._replace(digest=digest)

    def __str__(self) -> str:
        return self.name + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")


def parse_reference(text: str) -> Reference:
    """A missing tag stays None, so that a caller can tell `x` from `x:latest`."""
    name, at, digest = text.partition("@")
    if at and "/" in text and not digest.startswith("sha256:"):
        # This may be `user:password@host/x`, so the text is not repeated.
        raise UsageError(
            "an image reference has something other than a sha256 digest after `@`",
            f"{_FORM} Credentials go through `docker login`, never in a reference.",
        )
    if at and not DIGEST.fullmatch(digest):
        problem = "a digest is `sha256:` and 64 lower-case hex digits"
        raise _invalid(text if digest.startswith("sha256:") else f"…@{text.rpartition('@')[2]}", problem)
    if "://" in name:
        raise _invalid(text, "it is a URL; leave out the scheme")

    tag = None
    if ":" in name.rpartition("/")[2]:
        name, _, tag = name.rpartition(":")
        if not TAG.fullmatch(tag):
            raise _invalid(text, "a tag is 1 to 128 letters, digits, `_`, `.` or `-`, not led by `.` or `-`")
    if _is_image_id(name) or (name == "sha256" and _is_image_id(tag or "")):
        raise _invalid(text, "it is an image ID or a bare digest, with no repository")

    registry, repository = _split_name(name)
    if len(f"{registry}/{repository}") > MAX_NAME_LENGTH:
        raise _invalid(text, f"with its registry, the name is longer than {MAX_NAME_LENGTH} characters")
    if not is_host(registry) or not name.isascii():
        raise _invalid(text, "a registry is HOST or HOST:PORT, and all of the name is ASCII")
    if not all(_COMPONENT.fullmatch(component) for component in repository.split("/")):
        raise _invalid(text, "a repository is lower-case letters and digits, joined by `/`, `.`, `_` or `-`")
    return Reference(registry, repository, tag, digest or None)


def is_host(text: str) -> bool:
    """Whether this is a lower-case `HOST` or `HOST:PORT`."""
    match = _HOST.fullmatch(text) if len(text) <= MAX_NAME_LENGTH else None
    if not match or not 0 < int(match["port"] or 443) < 65536:
        return False
    try:
        ipaddress.IPv6Address(match["ipv6"] or "::1")
    except ValueError:
        return False
    return True


def _split_name(name: str) -> tuple[str, str]:
    first, slash, rest = name.partition("/")
    names_a_host = slash and (first == "localhost" or "." in first or ":" in first)
    registry, repository = (first.lower(), rest) if names_a_host else (DOCKER_HUB, name)
    if registry in DOCKER_HUB_NAMES:
        return DOCKER_HUB, repository if "/" in repository else f"library/{repository}"
    return registry, repository


def _is_image_id(text: str) -> bool:
    return bool(DIGEST.fullmatch(f"sha256:{text}"))


def _invalid(text: str, problem: str) -> UsageError:
    shown = text if len(text) <= 400 else text[:400] + "…"
    return UsageError(f"{shown!r} is not an image reference: {problem}", _FORM)
