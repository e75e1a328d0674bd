"""Artifacts that refer to an image: through the referrers API, or an index under the tag `sha256-<hex>`."""

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import Any
from urllib.parse import urlencode

from imagepatch.errors import SurroundingsError
from imagepatch.image.manifests import encode_index
from imagepatch.image.model import MAX_MANIFEST_BYTES, OCI_INDEX, OCI_MANIFEST, Descriptor, Image
from imagepatch.image.reference import DIGEST
from imagepatch.image.stores.registry.repository import Repository, check_size
from imagepatch.image.stores.registry.retries import MANY, AttemptError, corrupt
from imagepatch.image.stores.source import HeldBlobs
from imagepatch.support import Packed, sha256

EMPTY_CONFIG = b"{}"
EMPTY_CONFIG_TYPE = "application/vnd.oci.empty.v1+json"
MAX_PAGES = 100
# The specification says 404. Registries older than it also give the others.
NO_API = frozenset({400, 404, 405, 406, 501})

_CANNOT_ATTACH = "Leave out --attest and keep the --json report, or use a registry that lists referrers."
_NEXT_PAGE = re.compile(r'<([^<>]*)>[^<]*?\brel="?next\b')


def list_referrers(repository: Repository, digest: str, artifact_type: str) -> list[Descriptor]:
    """The manifests of that type which the registry lists for a subject, in its order. Never cached."""
    entries = _entries_from_api(repository, repository.valid(digest), artifact_type)
    if entries is None:
        index = _parse_index(repository.fetch_manifest(_fallback_tag(digest), missing_is_empty=True))
        entries = index["manifests"] if index else []
    # A registry is free to ignore the filter.
    found = (_descriptor(entry) for entry in entries if entry.get("artifactType") == artifact_type)
    return list(dict.fromkeys(filter(None, found)))


def attach(
    repository: Repository,
    subject: Descriptor,
    artifact_type: str,
    payload: bytes,
    annotations: Mapping[str, str],
) -> str:
    """Store the payload as the one layer of a referrer, and return that manifest's digest."""
    config, layer = Descriptor.of(EMPTY_CONFIG_TYPE, EMPTY_CONFIG), Descriptor.of(artifact_type, payload)
    listed = {"artifactType": artifact_type, **({"annotations": dict(annotations)} if annotations else {})}
    parts = {"config": config.to_json(), "layers": [layer.to_json()], "subject": subject.to_json()}
    raw = json.dumps({"schemaVersion": 2, "mediaType": OCI_MANIFEST, **parts, **listed}).encode()
    referrer = Image(raw, EMPTY_CONFIG, HeldBlobs([Packed.of(payload)], repository))
    repository.push_image(referrer)

    def attempt() -> None:
        """Look for it as a reader would: ECR has promised with `OCI-Subject` to list what it never did."""
        if _entries_from_api(repository, subject.digest, artifact_type) is None:
            _add_to_fallback_index(repository, subject.digest, referrer.descriptor.to_json() | listed)
        # A tag cannot be updated atomically, so another writer may have come between.
        if referrer.descriptor not in list_referrers(repository, subject.digest, artifact_type):
            raise AttemptError("the registry took it, but does not list it", _CANNOT_ATTACH, MANY)

    repository.session.retries(f"attach to {repository.reference.name}@{subject.digest}").run(attempt)
    repository.fetch_manifest(referrer.digest)
    return referrer.digest


def _add_to_fallback_index(repository: Repository, digest: str, entry: dict[str, Any]) -> None:
    tag = _fallback_tag(digest)
    raw = repository.fetch_manifest(tag, missing_is_empty=True) or encode_index([])
    index = _parse_index(raw)
    # GitLab reads this tag as the digest that it spells.
    is_subject = sha256(raw) == digest
    if is_subject or index is None or any("platform" in listed for listed in index["manifests"]):
        held = "the image itself" if is_subject else "something other than an index of referrers"
        raise AttemptError(
            f"this registry cannot list it: it has no referrers API, and the tag {tag} gives {held}",
            _CANNOT_ATTACH,
        )
    if all(listed.get("digest") != entry["digest"] for listed in index["manifests"]):
        raw = json.dumps({**index, "manifests": [*index["manifests"], entry]}).encode()
        repository.put_manifest(Descriptor.of(index.get("mediaType", OCI_INDEX), raw), raw, tag)


def _entries_from_api(repository: Repository, digest: str, artifact_type: str) -> list[dict[str, Any]] | None:
    entries: list[dict[str, Any]] = []

    def read_page(url: str, is_first: bool) -> str | None:
        """The next page's URL, empty after the last, or None where there is no such API."""
        expected, accept = {200, *NO_API} if is_first else {200}, {"Accept": OCI_INDEX}
        response = repository.session.exchange("GET", url, expected, MAX_MANIFEST_BYTES, headers=accept)
        # A web interface in front of a registry may answer any unknown path with its own page.
        if response.status != 200 or (is_first and "html" in response.headers.get("Content-Type", "")):
            return None
        check_size(response.content)
        index = _parse_index(response.content)
        if index is None:
            raise corrupt(f"{response.origin.host} sent something other than an index")
        entries.extend(index["manifests"])
        link = _NEXT_PAGE.search(response.headers.get("Link", ""))
        return repository.session.transport.resolve(response, link[1]) if link else ""

    name = f"{repository.reference.name}@{digest}"
    url = f"referrers/{digest}?{urlencode({'artifactType': artifact_type})}"
    for page in range(MAX_PAGES):
        following = repository.session.retries(f"list the referrers of {name}").run(
            partial(read_page, url, page == 0)
        )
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
        case {"mediaType": str(kind), "digest": str(digest), "size": int(size)} if DIGEST.fullmatch(digest):
            return Descriptor(kind, digest, size)
    return None
