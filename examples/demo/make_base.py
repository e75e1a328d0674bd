"""Assemble a small OCI image that holds the real transformers 5.5.0, with no engine or registry.

Usage: make_base.py FOLDER
"""

import gzip
import hashlib
import io
import json
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

REQUIREMENT = "transformers==5.5.0"
SITE_PACKAGES = "usr/local/lib/python3.12/dist-packages"
OCI = "application/vnd.oci.image"


def wheel_as_layer() -> bytes:
    layer = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps"]
        if subprocess.run(
            [*pip, "--only-binary=:all:", "--dest", folder, REQUIREMENT], check=False
        ).returncode:
            sys.exit(f"pip could not download {REQUIREMENT}. Check the network and pip's index settings.")
        with (
            zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel,
            tarfile.open(None, "w", layer) as tar,
        ):
            for file in wheel.infolist():
                member = tarfile.TarInfo(f"{SITE_PACKAGES}/{file.filename}")
                member.size = file.file_size
                tar.addfile(member, wheel.open(file))
    return layer.getvalue()


def store(layout: Path, media_type: str, content: bytes) -> dict[str, object]:
    digest = hashlib.sha256(content).hexdigest()
    (layout / "blobs/sha256" / digest).write_bytes(content)
    return {"mediaType": f"{OCI}.{media_type}", "digest": f"sha256:{digest}", "size": len(content)}


def main(layout: Path) -> None:
    layer = wheel_as_layer()
    (layout / "blobs/sha256").mkdir(parents=True, exist_ok=True)
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
    config = {"architecture": "amd64", "os": "linux", "config": {}, "rootfs": rootfs}
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": store(layout, "config.v1+json", json.dumps(config).encode()),
        "layers": [store(layout, "layer.v1.tar+gzip", gzip.compress(layer, 1, mtime=0))],
    }
    descriptor = store(layout, "manifest.v1+json", json.dumps(manifest).encode())
    descriptor["annotations"] = {"org.opencontainers.image.ref.name": "base"}
    (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [descriptor]}))
    (layout / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')


if __name__ == "__main__":
    main(Path(sys.argv[1]))
