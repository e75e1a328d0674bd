"""An audit as an OpenVEX 0.2 document, with products named as Trivy and Grype name an image."""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from urllib.parse import quote

from imagepatch import __version__
from imagepatch.formats.audit_report import AuditReport, Identity, Vulnerability
from imagepatch.formats.cyclonedx import Json
from imagepatch.support import sha256

_WORST_FIRST = ("affected", "under_investigation", "fixed")


def as_openvex(report: AuditReport) -> Json:
    """Of several rows for one image the worst counts, as when a mount hides a fix from one container."""
    found: dict[tuple[str, str], list[Vulnerability]] = defaultdict(list)
    identities: dict[str, list[Identity]] = defaultdict(list)
    for row in report.images:
        if row.identity:
            identities[row.identity.digest].append(row.identity)
            for each in row.vulnerabilities:
                found[each.id, row.identity.digest].append(each)
    worst = {key: min(all_, key=lambda each: _WORST_FIRST.index(each.status)) for key, all_ in found.items()}
    statements = []
    for (name, digest), stated in worst.items():
        alike = {
            other for (same, other), each in worst.items() if (same, each.status) == (name, stated.status)
        }
        products = dict(pair for identity in identities[digest] for pair in _products(identity, alike))
        statements.append(_statement(stated, products))
    content = {
        "author": "imagepatch",
        "timestamp": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "statements": statements,
    }
    return {
        "@context": "https://openvex.dev/ns/v0.2.0",
        "@id": f"urn:imagepatch:vex:{sha256(json.dumps(content).encode())}",
        "version": 1,
        "tooling": f"imagepatch {__version__}",
        **content,
    }


def _products(image: Identity, alike: set[str]) -> Iterator[tuple[str, Json]]:
    """A scanner knows an image by the digest that it pulled, which may be an index of several.

    There is no `repository_url`: the two spell it differently, and it would have to match. Grype also
    matches a bare hash, under any name. Only Trivy says which architecture of an index it took.
    """

    def product(digest: str, qualifier: str = "") -> tuple[str, Json]:
        hashes = {} if qualifier else {"hashes": {"sha-256": digest.removeprefix("sha256:")}}
        return f"pkg:oci/{quote(image.name, safe='')}@{quote(digest, safe='')}{qualifier}", hashes

    yield product(image.digest)
    architecture = image.architectures.get(image.digest)
    unlike = {each for digest, each in image.architectures.items() if digest not in alike}
    if image.index and not unlike:
        yield product(image.index)
    elif image.index and architecture and unlike.isdisjoint((architecture, "")):
        yield product(image.index, f"?arch={quote(architecture, safe='')}")


def _package_url(package: str) -> str:
    return "pkg:pypi/" + "@".join(quote(part, safe="") for part in package.split(" ", 1))


def _statement(stated: Vulnerability, products: dict[str, Json]) -> Json:
    parts = (
        {"subcomponents": [{"@id": _package_url(each)} for each in stated.packages]}
        if stated.status == "fixed"
        else {}
    )
    action = "Build the image again with the recipe." if stated.status == "affected" else None
    return {
        "vulnerability": {"name": stated.id},
        "products": [{"@id": purl, **hashes, **parts} for purl, hashes in products.items()],
        "status": stated.status,
        "status_notes": stated.detail or f"Fixed by {', '.join(stated.recipes)}.",
        **({"action_statement": action} if action else {}),
    }
