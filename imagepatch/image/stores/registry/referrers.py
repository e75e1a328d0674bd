"""Artifacts that refer to an image: through the referrers API, or an index under the tag `sha256-<hex>`."""

import json
import re
from functools import partial
from typing import Any
from urllib.parse import urlencode

from imagepatch.errors import SurroundingsError
from imagepatch.image.model import MAX_MANIFEST_BYTES, OCI_INDEX, Descriptor
from imagepatch.image.reference import DIGEST
from imagepatch.image.stores.registry.manifests import check_size, fetch_manifest, store_manifest
from imagepatch.image.stores.registry.retries import MANY, AttemptError, corrupt
from imagepatch.image.stores.registry.session import Session
from imagepatch.image.stores.registry.transport import Request

MAX_PAGES = 100
# The specification says 404. Registries older than it also give the others.
NO_API = frozenset({400, 404, 405, 406, 501})

_NEXT_PAGE = re.compile(r'<([^<>]*)>[^<]*?\brel="?next\b')


def list_referrers(session: Session, digest: str, artifact_type: str) -> list[Descriptor]:
    entries = _entries_from_api(session, digest, artifact_type)
    if entries is None:
        index = _parse_index(fetch_manifest(session, _fallback_tag(digest), missing_is_empty=True))
        entries = index["manifests"] if index else []
    # A registry is free to ignore the filter.
    found = (_descriptor(entry) for entry in entries if entry.get("artifactType") == artifact_type)
    return list(dict.fromkeys(filter(None, found)))


def add_to_fallback_index(session: Session, digest: str, entry: dict[str, Any]) -> None:
    """A tag cannot be updated atomically, so read it back and try again if another writer came between."""
    tag = _fallback_tag(digest)

    def read_index() -> dict[str, Any]:
        raw = fetch_manifest(session, tag, missing_is_empty=True)
        index = _parse_index(raw) if raw else {"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": []}
        if index is None:
            raise AttemptError(f"the tag {tag} holds something other than an index", "Remove that tag.")
        return index

    def is_listed(index: dict[str, Any]) -> bool:
        return any(listed.get("digest") == entry["digest"] for listed in index["manifests"])

    def attempt() -> None:
        index = read_index()
        if is_listed(index):
            return
        raw = json.dumps({**index, "manifests": [*index["manifests"], entry]}).encode()
        store_manifest(session, Descriptor.of(index.get("mediaType", OCI_INDEX), raw), raw, tag)
        if not is_listed(read_index()):
            raise AttemptError(f"another writer replaced the tag {tag}", "Try again.", MANY)

    session.retries(f"attach to {session.reference.name}@{digest}").run(attempt)


def _entries_from_api(session: Session, digest: str, artifact_type: str) -> list[dict[str, Any]] | None:
    entries: list[dict[str, Any]] = []

    def read_page(url: str, is_first: bool) -> str | None:
        """The next page's URL, empty after the last, or None where there is no such API."""
        request = Request("GET", url, {"Accept": OCI_INDEX})
        expected = {200, *NO_API} if is_first else {200}
        response = session.exchange(request, session.pull, expected, MAX_MANIFEST_BYTES)
        # A web interface in front of a registry may answer any unknown path with its own page.
        if response.status != 200 or (is_first and "html" in response.headers.get("Content-Type", "")):
            return None
        check_size(response.content)
        index = _parse_index(response.content)
        if index is None:
            raise corrupt(f"{response.origin.host} sent something other than an index")
        entries.extend(index["manifests"])
        link = _NEXT_PAGE.search(response.headers.get("Link", ""))
        return session.transport.resolve(response, link[1]) if link else ""

    name = f"{session.reference.name}@{digest}"
    url = f"referrers/{digest}?{urlencode({'artifactType': artifact_type})}"
    for page in range(MAX_PAGES):
        following = session.retries(f"list the referrers of {name}").run(partial(read_page, url, page == 0))
        if not following:
            return None if following is None else entries
        url = following
    raise SurroundingsError(f"{name} has over {MAX_PAGES} pages of referrers", "Delete the old ones.")


def _fallback_tag(digest: str) -> str:
    return digest.replace(":", "-")


def _parse_index(raw: bytes) -> dict[str, Any] | None:
    try:
        index = json.loads(raw)
        entries = index["manifests"] or []  # Go writes an empty list as null.
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        return None
    return {**index, "manifests": entries}


def _descriptor(entry: dict[str, Any]) -> Descriptor | None:
    match entry:
        case {"mediaType": str(media_type), "digest": str(digest), "size": int(size)} if DIGEST.fullmatch(
            digest
        ):
            return Descriptor(media_type, digest, size)
    return None
