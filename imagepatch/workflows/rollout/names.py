"""What a rollout calls the images that it pushes."""

import re
from collections.abc import Iterable

from imagepatch.errors import UsageError
from imagepatch.image import Reference, parse_reference

_OWN_TAG = re.compile(r"(?:(.+)-)?patched-[0-9a-f]{12}")
_MAX_BASE_TAG = 128 - len("-patched-") - 12


def checked_prefix(text: str) -> str:
    prefix = text.rstrip("/")
    try:
        parse_reference(f"{prefix}/name")
    except UsageError:
        hint = "Write it in lower case and with no tag, such as ghcr.io/team/patched."
        raise UsageError(f"--to takes REGISTRY/PREFIX, not {text.rpartition('@')[2]!r}", hint) from None
    return prefix


def pushed_name(prefix: str, base: Reference | None, digest: str) -> Reference:
    """The tag holds the digest, so it never has to move, and no two images want the same one.

    The repository is one level under the prefix, which is all that some registries allow.
    """
    repository = base.repository.removeprefix("library/").replace("/", "-") if base else "image"
    version = f"{base.tag}-" if base and base.tag and len(base.tag) <= _MAX_BASE_TAG else ""
    return parse_reference(f"{prefix}/{repository}:{version}patched-{digest.removeprefix('sha256:')[:12]}")


def likely_prefix(deployed: Iterable[Reference | None]) -> str:
    """`plan` has no --to, so it takes that of an earlier rollout, or one that no file has."""
    own = (each.full_name for each in deployed if each and _OWN_TAG.fullmatch(each.tag or ""))
    return next(own, "registry.example/prefix/").rpartition("/")[0]


def base_tag(pushed: Reference | None) -> str | None:
    """A record has only the base's digest, which people do not know it by."""
    match = _OWN_TAG.fullmatch(pushed.tag or "") if pushed else None
    return match[1] if match else None
