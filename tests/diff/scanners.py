"""The real Trivy and Grype, each with a database of one made-up vulnerability, and kept off the network."""

import json
import os
import sqlite3
import struct
from contextlib import closing

from tests.support.programs import run

PAGE = 4096


def _leaf(entries, number=0):
    """A bbolt leaf page. A dict is a bucket, stored inline."""
    heads, data = b"", b""
    for index, (key, value) in enumerate(sorted(entries.items())):
        is_bucket = isinstance(value, dict)
        content = bytes(16) + _leaf(value) if is_bucket else value.encode()
        heads += struct.pack(
            "<4I", is_bucket, 16 * (len(entries) - index) + len(data), len(key), len(content)
        )
        data += key.encode() + content
    return struct.pack("<QHHI", number, 2, len(entries), 0) + heads + data


def _bolt(buckets):
    meta = struct.pack("<4I5Q", 0xED0CDAED, 2, PAGE, 0, 3, 0, 2, 4, 1)
    checksum = 0xCBF29CE484222325
    for byte in meta:
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    pages = [struct.pack("<QHHI", number, 4, 0, 0) + meta + struct.pack("<Q", checksum) for number in (0, 1)]
    pages += [struct.pack("<QHHI", 2, 0x10, 0, 0), _leaf(buckets, 3)]
    return b"".join(page.ljust(PAGE, b"\0") for page in pages)


class Scanners:
    def __init__(self, folder, proxy, name, packages):
        """`name` affects every version of the packages. Whatever is not for loopback goes to `proxy`."""
        self._folder = folder
        self._env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "HTTP_PROXY": proxy,
            "HTTPS_PROXY": proxy,
            "GRYPE_DB_CACHE_DIR": str(folder / "grype"),
            "GRYPE_REGISTRY_INSECURE_USE_HTTP": "true",
            **dict.fromkeys(("GRYPE_CHECK_FOR_APP_UPDATE", "GRYPE_DB_AUTO_UPDATE"), "false"),
            **dict.fromkeys(("GRYPE_DB_VALIDATE_AGE", "GRYPE_DB_VALIDATE_BY_HASH_ON_START"), "false"),
        }
        (folder / "trivy/db").mkdir(parents=True)
        advisories = {each: {name: '{"VulnerableVersions": [">=0"]}'} for each in packages}
        buckets = {"pip::made up": advisories, "vulnerability": {name: '{"Severity": "HIGH"}'}}
        (folder / "trivy/db/trivy.db").write_bytes(_bolt(buckets))
        (folder / "trivy/db/metadata.json").write_text('{"Version": 2}')
        self._make_grype_database(name, packages)

    def _make_grype_database(self, name, packages):
        """Importing an empty one makes Grype create its tables."""
        with closing(sqlite3.connect(self._folder / "vulnerability.db")) as empty, empty:
            empty.execute(
                "create table db_metadata"
                " (build_timestamp datetime, model integer, revision integer, addition integer)"
            )
            empty.execute("insert into db_metadata values ('2025-01-01 00:00:00+00:00', 6, 1, 0)")
        run("grype", "db", "import", self._folder / "vulnerability.db", env=self._env)
        ranges = {"ranges": [{"version": {"type": "python", "constraint": ">=0"}}]}
        with closing(sqlite3.connect(self._folder / "grype/6/vulnerability.db")) as database, database:
            insert = database.execute
            insert("insert into providers (id) values ('github')")
            insert("insert into blobs values (1, ?), (2, ?)", (json.dumps({"id": name}), json.dumps(ranges)))
            insert(
                "insert into vulnerability_handles (id, name, status, provider_id, blob_id)"
                " values (1, ?, 'active', 'github', 1)",
                [name],
            )
            for number, package in enumerate(packages, 1):
                insert(
                    "insert into packages (id, ecosystem, name) values (?, 'python', ?)", (number, package)
                )
                insert(
                    "insert into affected_package_handles (vulnerability_id, package_id, blob_id)"
                    " values (1, ?, 2)",
                    [number],
                )

    def trivy(self, image, *options):
        """The packages that it reports as vulnerable."""
        offline = (
            "--skip-db-update",
            "--skip-java-db-update",
            "--skip-vex-repo-update",
            "--skip-version-check",
            "--disable-telemetry",
            "--offline-scan",
        )
        words = (
            "--cache-dir",
            self._folder / "trivy",
            "--image-src=remote",
            "--scanners=vuln",
            "--format=json",
        )
        found = json.loads(run("trivy", "image", *offline, *words, *options, image, env=self._env))
        return sorted(
            each["PkgName"].lower()
            for result in found["Results"]
            for each in result.get("Vulnerabilities", ())
        )

    def grype(self, image, *options):
        found = json.loads(run("grype", f"registry:{image}", "--output=json", *options, env=self._env))
        return sorted(each["artifact"]["name"].lower() for each in found["matches"])
