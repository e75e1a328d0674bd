"""The added layer, config and manifest."""

import gzip
import io
import json
import os
import subprocess
import sys
import tarfile

import pytest

from imagepatch.errors import CheckError
from imagepatch.image.derived_image import derive
from imagepatch.image.layers.tar_writer import stored_gzip
from imagepatch.image.manifests import image_manifest, validated_image
from imagepatch.image.model import Descriptor
from imagepatch.support.files import Change
from tests.support.images import MEDIA_TYPES, Member, digest_of, folder, hardlink, layer, symlink
from tests.support.layers import blob_of, descriptor_of, files_of, image_of, unpack
from tests.support.programs import run

BASE = {
    "app": folder(0o2750, uid=1000, gid=3_000_000, mtime=5, pax_headers={"SCHILY.xattr.user.team": "ml"}),
    "app/m.py": Member(b"x = 1\n", mode=0o640, uid=1000, gid=50, pax_headers={"SCHILY.xattr.user.a": "b"}),
    "app/__pycache__/m.pyc": "old",
    "app/twin.py": hardlink("app/m.py"),
    "lib": symlink("app"),
}
CHANGES = {
    "/app/m.py": Change(b"x = 2\n"),
    "/app/__pycache__/m.pyc": Change(None),
    "/app/new/" + "é" * 80: Change(b"#!/bin/sh\n", 0o755),
}


def derived_from(base, changes=CHANGES, labels=None):
    return derive(base, files_of(base), changes, labels or {}, "why")


def members_of(image):
    with tarfile.open(fileobj=io.BytesIO(blob_of(image, image.layers[-1]))) as archive:
        return archive.getmembers()


def test_the_layer_holds_the_changes_and_their_folders_as_the_base_has_them():
    members = members_of(derived_from(image_of(BASE)))
    assert [(member.name, member.mode, member.uid, member.gid) for member in members] == [
        ("app", 0o2750, 1000, 3_000_000),
        ("app/__pycache__", 0o755, 0, 0),
        ("app/__pycache__/.wh.m.pyc", 0o600, 0, 0),
        ("app/m.py", 0o640, 1000, 50),
        ("app/new", 0o755, 0, 0),
        ("app/new/" + "é" * 80, 0o755, 0, 0),
    ]
    assert (members[0].mtime, members[0].pax_headers["SCHILY.xattr.user.team"]) == (5, "ml")
    assert members[3].pax_headers == {"SCHILY.xattr.user.a": "b"}


def test_the_layers_bytes_are_pinned_and_do_not_depend_on_the_order_of_changes():
    for changes in (CHANGES, dict(reversed(CHANGES.items()))):
        image = derived_from(image_of(BASE), changes)
        assert (
            image.layers[-1].digest
            == "sha256:6e5e96dd81a947b6d9a1900999d0f4871c6af6e0d66870cc452b926db31082ba"
        )
        assert image.diff_ids[-1] == digest_of(gzip.decompress(blob_of(image, image.layers[-1])))


def test_gnu_tar_reads_the_layer_without_a_warning(tmp_path):
    image = derived_from(image_of(BASE))
    (tmp_path / "layer.gz").write_bytes(blob_of(image, image.layers[-1]))
    listed = run("sh", "-c", "gzip -t layer.gz 2>&1 && tar --xattrs -tf layer.gz 2>&1", cwd=tmp_path)
    assert len(listed.splitlines()) == len(members_of(image))


@pytest.mark.parametrize("size", [0, 1, 65534, 65535, 65536, 2 * 65535])
def test_stored_gzip_at_the_edges_of_its_blocks(size):
    content = os.urandom(size)
    assert gzip.decompress(b"".join(stored_gzip([content[:7], content[7:]]))) == content


@pytest.mark.parametrize("length", [*range(88, 103), *range(985, 995)])
def test_names_at_the_edges_of_the_header_and_of_pax_lengths(length):
    path = "/".join(["d" * 99] * 10)[:length].rstrip("/")
    assert members_of(derived_from(image_of(), {f"/{path}": Change(b"")}))[-1].name == path


def test_bytecode_that_stays_behind_does_not_win_over_a_patch_of_the_same_size(tmp_path):
    def value_in(root):
        options = ["-X", f"pycache_prefix={tmp_path}/bytecode", "-c", "import m; print(m.x)"]
        env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        return subprocess.check_output([sys.executable, *options], cwd=root, env=env, text=True).strip()

    base = image_of({"m.py": "x = 1\n"})
    images = [base, *(derived_from(base, {"/m.py": Change(b"x = %d\n" % value)}) for value in (2, 3))]
    for value, image in enumerate(images, 1):
        assert value_in(unpack(image, tmp_path / "image")) == str(value)
        (tmp_path / "image").rename(tmp_path / f"used-{value}")
        assert list(tmp_path.glob("bytecode/**/m.*.pyc"))


def test_another_name_of_a_hard_linked_file_keeps_the_old_bytes():
    files = files_of(derived_from(image_of(BASE)))
    assert (files.read("/app/m.py"), files.read("/app/twin.py")) == (b"x = 2\n", b"x = 1\n")


def test_a_folders_overlay_mark_is_not_copied():
    base = image_of({"app": folder(pax_headers={"SCHILY.xattr.trusted.overlay.opaque": "y"})})
    assert members_of(derived_from(base, {"/app/x": Change(b"")}))[0].pax_headers == {}


@pytest.mark.parametrize(
    ("changes", "names"),
    [
        ({"/absent/x": Change(None)}, []),
        ({"/app": Change(None), "/app/m.py": Change(None)}, [".wh.app"]),
        ({"/lib": Change(None), "/lib/x": Change(b"")}, ["lib", "lib/x"]),
    ],
)
def test_no_needless_whiteout_is_written(changes, names):
    assert [member.name for member in members_of(derived_from(image_of(BASE), changes))] == names


@pytest.mark.parametrize(
    "path",
    ["/lib/m.py", "/app/m.py/x", "/app", "/", "/app/.wh.m.py", "/app/../x", "x", "/a\0", "/" + "n" * 256],
)
def test_a_path_that_would_damage_the_image_is_refused(path):
    with pytest.raises(CheckError, match="a layer cannot hold"):
        derived_from(image_of(BASE), {path: Change(b"")})


@pytest.mark.parametrize("family", MEDIA_TYPES)
def test_only_rootfs_history_and_labels_change(family):
    config = {
        "created": "2024-01-01T00:00:00Z",
        "config": {"Labels": {"team": "ml", "imagepatch.x": "old"}, "Healthcheck": {"Interval": 2**62}},
        "history": [{"created_by": "é", "empty_layer": True}, {"created_by": "ADD"}],
        "vendor.field": [None, 1.5],
    }
    base = image_of(BASE, family=family, config=config, manifest={"annotations": {"a": "b"}, "vendor": 1})
    image = derived_from(base, labels={"imagepatch.x": "new"})
    validated_image(
        image_manifest(image.raw_manifest),
        blob_of(image, Descriptor.from_json(image.manifest["config"])),
        None,
    )

    expected = json.loads(base.raw_config)
    expected["rootfs"]["diff_ids"].append(image.diff_ids[-1])
    expected["config"]["Labels"]["imagepatch.x"] = "new"
    expected["history"].append(
        {"created": config["created"], "created_by": "imagepatch build", "comment": "why"}
    )
    assert image.config == expected
    _, config_type, layer_type = MEDIA_TYPES[family]
    assert image.manifest == {
        **base.manifest,
        "config": descriptor_of(config_type, image.raw_config),
        "layers": [*base.manifest["layers"], descriptor_of(layer_type, blob_of(image, image.layers[-1]))],
    }


@pytest.mark.parametrize("history", [None, [], [{"created_by": "one of two"}], [{"empty_layer": True}]])
def test_a_short_history_is_padded(history):
    image = derived_from(
        image_of(BASE, {}, config={"history": history, "config": None}), labels={"imagepatch.x": "1"}
    )
    described = [step for step in image.config["history"] if not step.get("empty_layer")]
    assert len(described) == 3
    assert described[-1]["comment"] == "why"


def test_a_foreign_layer_keeps_its_descriptor_and_an_inlined_config_goes():
    plain = image_of(layer(BASE), family="docker")
    foreign = {
        "mediaType": "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip",
        "urls": ["https://x.invalid"],
    }
    layers = [plain.manifest["layers"][0] | foreign]
    config = plain.manifest["config"] | {"data": "e30="}
    image = derived_from(
        image_of(layer(BASE), family="docker", manifest={"layers": layers, "config": config})
    )
    assert image.manifest["layers"][:1] == layers
    assert "data" not in image.manifest["config"]
