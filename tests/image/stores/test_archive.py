"""Reading OCI layouts and every kind of saved archive."""

import gzip
import json
import lzma
import random
import tarfile
from functools import partial

import pytest
import zstandard

from imagepatch.errors import ImagepatchError, SurroundingsError, UsageError
from imagepatch.image.destinations import Destinations, publish
from imagepatch.image.model import OCI_INDEX, OCI_MANIFEST
from imagepatch.image.stores import tarball
from imagepatch.image.stores.all_stores import Stores
from imagepatch.support.progress import SILENT
from tests.support.bases import (
    APP,
    BEFORE,
    base_layers,
    skopeo_copy,
    tar_of,
    unpacked_app,
    write_base,
    write_recipe,
)
from tests.support.images import (
    add_blob,
    add_image,
    digest_of,
    hardlink,
    layer,
    symlink,
    tag_in_layout,
    write_layout,
)
from tests.support.programs import report_of, run


def read(location, path=APP, platform="linux/amd64"):
    with Stores(SILENT) as stores:
        source = stores.open(location, platform)
        return stores.files(source, source.images[0]).read(path).decode()


def old_archive(tars, members, paths):
    config = {"os": "linux", "architecture": "amd64", "rootfs": {"type": "layers", "diff_ids": []}}
    config["rootfs"]["diff_ids"] = [digest_of(tar) for tar in tars]
    manifest = [{"Config": "config.json", "RepoTags": ["app:1"], "Layers": paths}]
    return layer({**members, "config.json": json.dumps(config), "manifest.json": json.dumps(manifest)})


@pytest.mark.parametrize(
    "compress", [bytes, gzip.compress, zstandard.compress, partial(lzma.compress, preset=0)]
)
@pytest.mark.parametrize("made_by", ["skopeo", "crane", "tar"])
def test_archives_of_other_programs_are_read_and_copied(tmp_path, registry, made_by, compress):
    base, path = write_base(tmp_path / "base", ballast_bytes=1), tmp_path / "saved.tar"
    if made_by == "skopeo":
        skopeo_copy(base, f"docker-archive:{path}")
    elif made_by == "crane":
        run("crane", "pull", registry.push(base), path)
    else:
        tar_of(tmp_path / "base", path)
    path.write_bytes(compress(path.read_bytes()))

    assert read(f"docker-archive:{path}") == BEFORE
    with Stores(SILENT) as stores:
        source = stores.open(f"docker-archive:{path}")
        assert (source.digest is not None) == (made_by == "tar")
        publish(stores, source, source.images, Destinations([], False, False, f"oci:{tmp_path}/out", ""))
    if compress is bytes:
        assert unpacked_app(f"oci:{tmp_path}/out", tmp_path) == BEFORE


@pytest.mark.parametrize("link", [symlink("../a/layer.tar"), hardlink("a/layer.tar")])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_repeated_layer_may_be_a_link(tmp_path, link, compress):
    first, second = layer({"file": "first"}), layer({"file": "second"})
    members = {"a/layer.tar": first, "b/layer.tar": second, "c/layer.tar": link}
    archive = old_archive([first, second, first], members, list(members))
    (tmp_path / "saved.tar").write_bytes(compress(archive))
    assert read(f"docker-archive:{tmp_path}/saved.tar", "/file") == "first"


def test_a_compressed_archive_takes_a_fixed_number_of_passes(tmp_path, registry, monkeypatch):
    tars = [layer({f"file{number}": "x" * 600 * number}) for number in range(12)]
    members = {f"{number}/layer.tar": tar for number, tar in enumerate(tars)}
    (tmp_path / "a.tgz").write_bytes(
        gzip.compress(old_archive(tars, dict(sorted(members.items())), list(members)))
    )
    passes = []
    decompressor = tarball._decompressor
    monkeypatch.setattr(tarball, "_decompressor", lambda *both: passes.append(1) or decompressor(*both))
    with Stores(SILENT) as stores:
        source = stores.open(f"docker-archive:{tmp_path}/a.tgz")
        assert len(stores.files(source, source.images[0]).list("/")) == 12
        publish(stores, source, source.images, Destinations([registry.repository()], True, False, None, ""))
    assert len(passes) == 3  # the table of contents, the listings, the upload


def test_a_saved_index_is_nested_and_lacks_other_platforms(tmp_path, registry):
    folder = tmp_path / "saved"
    held = {
        **add_image(folder, base_layers(ballast_bytes=1)),
        "platform": {"os": "linux", "architecture": "amd64"},
    }
    absent = {"mediaType": OCI_MANIFEST, "digest": digest_of(b"arm"), "size": 3}
    absent["platform"] = {"os": "linux", "architecture": "arm64"}
    index = add_blob(
        folder, OCI_INDEX, json.dumps({"schemaVersion": 2, "manifests": [absent, held]}).encode()
    )
    tag_in_layout(folder, index, "one")
    tag_in_layout(folder, index, "two")
    location = f"docker-archive:{tar_of(folder, tmp_path / 'saved.tar')}"

    assert read(location) == BEFORE
    with pytest.raises(SurroundingsError, match="holds no manifest for --platform linux/arm64"):
        read(location, platform="linux/arm64")
    with Stores(SILENT) as stores:
        source = stores.open(location)
        published = publish(
            stores, source, source.images, Destinations([], False, False, f"oci:{tmp_path}/o", "")
        )
    assert (source.digest, published.digest) == (index["digest"], held["digest"])
    promotion = ["--verify", "static", "--tag", registry.repository(), "--push"]
    refused = report_of("verify", location, "-r", write_recipe(tmp_path), *promotion, exits=2)
    assert "lacks parts of its index, so its digest cannot be promoted" in refused["error"]["message"]


def test_one_of_several_images_must_be_named(tmp_path):
    for name in ("first", "second"):
        write_layout(tmp_path / "both", [{"file": name}], tag=f"app:{name}")
    tar_of(tmp_path / "both", tmp_path / "both.tar")
    for location in (f"oci:{tmp_path}/both", f"docker-archive:{tmp_path}/both.tar"):
        assert read(f"{location}:app:second", "/file") == "second"
        with pytest.raises(UsageError, match="several images") as refusal:
            read(location)
        assert "app:first, app:second" in refusal.value.hint
        with pytest.raises(SurroundingsError, match="`app:third` is not in"):
            read(f"{location}:app:third")


@pytest.mark.parametrize(
    ("index", "problem"),
    [
        ("[", "not JSON"),
        ("[]", "not an OCI index"),
        ('{"manifests": []}', "holds no image"),
        ('{"manifests": [{"digest": "sha256:../../index.json", "size": 1}]}', "not a sha256 digest"),
        (json.dumps({"manifests": [{"digest": digest_of(b""), "size": 0}]}), "it lacks blobs/"),
        pytest.param(" " * (5 << 20), "over the limit of 4 MiB", id="huge"),
    ],
)
def test_a_broken_layout_is_named_as_such(tmp_path, index, problem):
    (tmp_path / "index.json").write_text(index)
    with pytest.raises(SurroundingsError, match=problem):
        read(f"oci:{tmp_path}")


def test_a_layer_that_is_not_what_the_config_says_is_refused(tmp_path):
    archive = old_archive(
        [layer({"file": "honest"})], {"layer.tar": layer({"file": "forged"})}, ["layer.tar"]
    )
    for content in (archive, gzip.compress(archive)):
        (tmp_path / "a.tar").write_bytes(content)
        with pytest.raises(SurroundingsError, match="another digest"):
            read(f"docker-archive:{tmp_path}/a.tar", "/file")


def test_links_lead_nowhere_outside_an_archive(tmp_path):
    tar = layer({"file": "outside"})
    (tmp_path / "outside.tar").write_bytes(tar)
    for target in (f"{tmp_path}/outside.tar", "../outside.tar", "layer.tar"):
        (tmp_path / "a.tar").write_bytes(old_archive([tar], {"layer.tar": symlink(target)}, ["layer.tar"]))
        with pytest.raises(SurroundingsError, match=r"it lacks layer\.tar"):
            read(f"docker-archive:{tmp_path}/a.tar", "/file")


def test_a_huge_extended_header_is_refused_unread(tmp_path):
    header = tarfile.TarInfo("pax")
    header.type, header.size = tarfile.XHDTYPE, 1 << 32
    (tmp_path / "a.tar").write_bytes(header.tobuf(tarfile.USTAR_FORMAT) + bytes(2 << 20))
    with pytest.raises(SurroundingsError, match=r"too large|no tar archive"):
        read(f"docker-archive:{tmp_path}/a.tar")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_a_damaged_archive_gives_the_right_file_or_an_error(tmp_path, monkeypatch, compress):
    tar = layer({"file": "right"})
    whole = compress(old_archive([tar], {"a/layer.tar": tar}, ["a/layer.tar"]).rstrip(b"\0") + bytes(1024))
    dice = random.Random(1)
    refused = 0
    for turn in range(150):
        place = dice.choice([at for at, byte in enumerate(whole) if byte])
        damaged = whole[:place] + (dice.randbytes(1) + whole[place + 1 :] if turn % 3 else b"")
        (tmp_path / "a.tar").write_bytes(damaged)
        monkeypatch.setenv("IMAGEPATCH_CACHE", str(tmp_path / str(turn)))
        try:
            assert read(f"docker-archive:{tmp_path}/a.tar", "/file") == "right"
        except ImagepatchError:
            refused += 1
    assert refused > 100
