"""Fetching and storing manifests and indexes, as raw bytes."""

from imagepatch.image.model import (
    DOCKER_INDEX,
    DOCKER_MANIFEST,
    MAX_MANIFEST_BYTES,
    OCI_INDEX,
    OCI_MANIFEST,
    Descriptor,
)
from imagepatch.image.reference import DIGEST
from imagepatch.image.stores.registry.connections import Response
from imagepatch.image.stores.registry.retries import FEW, AttemptError, corrupt
from imagepatch.image.stores.registry.session import Session
from imagepatch.image.stores.registry.transport import Request
from imagepatch.support import sha256

ACCEPT = {"Accept": ", ".join((OCI_INDEX, OCI_MANIFEST, DOCKER_INDEX, DOCKER_MANIFEST))}


def fetch_manifest(session: Session, tag_or_digest: str, missing_is_empty: bool = False) -> bytes:
    """Checked against the digest asked for or, for a tag, the one that the registry states."""
    is_digest = DIGEST.fullmatch(tag_or_digest)

    def attempt() -> bytes:
        request = Request("GET", f"manifests/{tag_or_digest}", ACCEPT)
        expected = {200, 404} if missing_is_empty else {200}
        response = session.exchange(request, session.pull, expected, MAX_MANIFEST_BYTES)
        if response.status == 404:
            return b""
        check_size(response.content)
        if "distribution.manifest.v1" in response.headers.get("Content-Type", ""):
            raise AttemptError(
                "it is in Docker's obsolete schema 1", "Convert it with `skopeo copy --format v2s2`."
            )
        promised = tag_or_digest if is_digest else _stated_digest(response)
        if promised not in (None, sha256(response.content)) or not response.content:
            raise corrupt(f"the manifest from {response.origin.host} does not match its digest")
        return response.content

    name = f"{session.reference.name}{'@' if is_digest else ':'}{tag_or_digest}"
    return session.retries(f"read {name}").run(attempt)


def store_manifest(session: Session, descriptor: Descriptor, raw: bytes, tag: str | None) -> Response:
    def attempt() -> Response:
        check_size(raw)
        headers = {"Content-Type": descriptor.media_type}
        request = Request("PUT", f"manifests/{tag or descriptor.digest}", headers, raw)
        response = session.exchange(request, session.push, {200, 201, 202})
        if _stated_digest(response) not in (None, descriptor.digest):
            raise AttemptError(
                f"{response.origin.host} stored it as {_stated_digest(response)}, not {descriptor.digest}",
                "The registry, or something on the way, rewrites manifests. Do not deploy what it stored.",
                FEW,
            )
        return response

    name = session.reference._replace(tag=tag, digest=None if tag else descriptor.digest)
    return session.retries(f"push {name}").run(attempt)


def check_size(raw: bytes) -> None:
    if len(raw) > MAX_MANIFEST_BYTES:
        raise AttemptError(
            f"it is over the limit of {MAX_MANIFEST_BYTES >> 20} MiB for a manifest or an index",
            "Registries need not accept more. Check that the reference names an image.",
        )


def _stated_digest(response: Response) -> str | None:
    stated = response.headers.get("Docker-Content-Digest", "").strip()
    return stated if DIGEST.fullmatch(stated) else None
