"""A small image with a bug, and ways to change an image that use none of the product's code."""

import gzip
import io
import json
import struct
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path

from imagepatch.python_env.metadata.wheel_record import record_hash
from tests.support.bases import build
from tests.support.images import SITE, Member, add_blob, digest_of, layer, tag_in_layout, write_layout
from tests.support.programs import report_of

BUGGY = "def total(items):\n    print(items)\n    return sum(items)\n"
FIXED = BUGGY.replace("sum(items)", "sum(map(int, items))")
PRICES = f"{SITE}/shop/prices.py"
BYTECODE = f"{SITE}/shop/__pycache__/prices.cpython-312.pyc"
ROWS = f"{SITE}/shop-1.0.dist-info/RECORD"
RECORD = ".imagepatch/record.json"
FIX = {"file": "shop/prices.py", "replace": "sum(items)", "with": "sum(map(int, items))"}
QUIET = {"file": "shop/prices.py", "delete": "print(items)"}
# The header of Python 3.12's bytecode that is used without a look at its source.
UNCHECKED = struct.pack("<II", 3531 | 0x0A0D << 16, 1) + bytes(24)
PYTHON = {"usr/local/bin/python3": Member(b"\x7fELF", mode=0o755), "usr/local/lib/python3.12/os.py": ""}


def shop(prices=BUGGY):
    content = prices.encode() if isinstance(prices, str) else prices
    return {
        f"{SITE}/shop/__init__.py": "",
        PRICES: content,
        f"{SITE}/shop/tax.py": "RATE = 1\n",
        f"{SITE}/shop-1.0.dist-info/METADATA": "Name: shop\nVersion: 1.0\n",
        ROWS: f"shop/prices.py,{record_hash(content)},{len(content)}\nshop/tax.py,sha256=abc,9\n",
    }


def write_recipe(folder, name="fix", edits=(FIX,), **keys):
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({"name": name, **({"edits": list(edits)} if edits else {}), **keys}))
    return path


def write_base(folder, prices=BUGGY):
    return write_layout(folder / "images", [PYTHON, shop(prices) | {BYTECODE: bytes(32)}])


def patch(base, recipe, tag):
    location = f"{base.rpartition(':')[0]}:{tag}"
    build(recipe, base, "--output", location)
    return location


@dataclass(frozen=True)
class Variant:
    layout: Path
    config: dict
    tars: list

    @classmethod
    def of(cls, location):
        _, layout, tag = location.split(":")

        def blob(descriptor):
            return Path(layout, "blobs", *descriptor["digest"].split(":")).read_bytes()

        index = json.loads(Path(layout, "index.json").read_text())["manifests"]
        manifest = json.loads(blob(next(e for e in index if tag in e["annotations"].values())))
        tars = [gzip.decompress(blob(each)) for each in manifest["layers"]]
        return cls(Path(layout), json.loads(blob(manifest["config"])), tars)

    @property
    def top(self):
        with tarfile.open(fileobj=io.BytesIO(self.tars[-1])) as archive:
            return {
                info.name: Member(
                    archive.extractfile(info).read() if info.isfile() else b"", info.type, info.mode
                )
                for info in archive
            }

    @property
    def record(self):
        return json.loads(self.top[RECORD].content)

    def then(self, members):
        """With a later layer."""
        history = [*self.config["history"], {"created_by": "RUN later"}]
        return replace(self, tars=[*self.tars, layer(members)], config=self.config | {"history": history})

    def with_top(self, members):
        """With these members in its last layer; None takes one out."""
        merged = {name: member for name, member in (self.top | members).items() if member is not None}
        return replace(self, tars=[*self.tars[:-1], layer(merged)])

    def with_settings(self, **settings):
        return replace(self, config=self.config | {"config": self.config["config"] | settings})

    def with_labels(self, **labels):
        named = {f"imagepatch.{name}": value for name, value in labels.items()}
        return self.with_settings(Labels=self.config["config"]["Labels"] | named)

    def with_record(self, content):
        """The label is kept true, so that only the record itself can give it away."""
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        return self.with_top({RECORD: content}).with_labels(record=digest_of(content))

    def with_entry(self, **keys):
        record = self.record
        record["builds"][-1]["recipes"][-1] |= keys
        return self.with_record(record)

    def save(self, tag):
        kind = "application/vnd.oci.image."
        config = self.config | {"rootfs": {"type": "layers", "diff_ids": list(map(digest_of, self.tars))}}
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{kind}manifest.v1+json",
            "config": add_blob(self.layout, f"{kind}config.v1+json", json.dumps(config).encode()),
            "layers": [
                add_blob(self.layout, f"{kind}layer.v1.tar+gzip", gzip.compress(tar, 1, mtime=0))
                for tar in self.tars
            ],
        }
        index = json.loads((self.layout / "index.json").read_text())
        index["manifests"] = [each for each in index["manifests"] if tag not in each["annotations"].values()]
        (self.layout / "index.json").write_text(json.dumps(index))
        return tag_in_layout(
            self.layout, add_blob(self.layout, manifest["mediaType"], json.dumps(manifest).encode()), tag
        )


def audit_all(variants, *options, exits=1):
    """One run over {name: Variant}, giving {name: row}."""
    locations = {variant.save(name): name for name, variant in variants.items()}
    report = report_of("audit", *locations, *options, exits=exits)
    return {locations[reference]: row for row in report["images"] for reference in row["image"]["references"]}


def outcomes(row):
    return {recipe["name"]: recipe["outcome"] for recipe in row["recipes"]}


def details(row, result="failed"):
    return "\n".join(
        f"{each['name']}: {each['detail']}" for each in row["checks"] if each["result"] == result
    )
