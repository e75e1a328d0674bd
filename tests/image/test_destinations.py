"""Publishing to registries, layouts and archives, with skopeo, umoci and crane as the judges."""

import json
import shutil

import pytest

from imagepatch.errors import UsageError
from imagepatch.image.destinations import Destinations
from imagepatch.image.model import OCI_INDEX, OCI_MANIFEST
from imagepatch.image.reference import parse_reference
from imagepatch.image.stores.all_stores import Stores
from imagepatch.support.progress import SILENT
from tests.support.bases import (
    AFTER,
    APP,
    BEFORE,
    base_layers,
    build,
    build_arguments,
    skopeo_copy,
    unpacked_app,
    write_base,
)
from tests.support.images import add_blob, digest_of, tag_in_layout, write_index
from tests.support.programs import imagepatch, report_of, run

pytestmark = pytest.mark.slow


def buildkit_index(folder, app, arm_app=None):
    """Two platforms and an attestation, as BuildKit lists them."""
    apps = {"linux/amd64": app, "linux/arm64": arm_app or app, "unknown/unknown": app}
    return write_index(folder, {platform: base_layers(each, 1) for platform, each in apps.items()})


def raw_digest(location):
    return digest_of(run("skopeo", "inspect", "--raw", "--tls-verify=false", location).encode())


def test_every_destination_gets_the_same_image_and_base_blobs_are_mounted(registry, recipe, tmp_path):
    pinned = registry.push(write_base(tmp_path / "base"))
    first, second = registry.repository(), registry.repository()
    tags = [f"{first}:a", f"{first}:b", f"{second}:latest"]
    since = len(registry.requests())
    options = ["--push", "-t", tags[0], "-t", tags[1], "-t", second, "-o", f"oci:{tmp_path}/new/out:fixed"]
    image = build(recipe, pinned, *options)["image"]

    uploads = [
        each for each in registry.requests()[since:] if each.method == "PUT" and "/uploads/" in each.path
    ]
    assert len(uploads) == 2  # the new layer and the config, once
    assert image["references"] == [*tags, f"oci:{tmp_path}/new/out:fixed"]
    assert {run("crane", "digest", tag).strip() for tag in tags} == {image["digest"]}
    assert raw_digest(f"oci:{tmp_path}/new/out:fixed") == image["digest"]
    run("crane", "validate", "--remote", tags[2])
    assert unpacked_app(f"oci:{tmp_path}/new/out:fixed", tmp_path) == AFTER

    archive = tmp_path / "out.tar"
    assert build(recipe, pinned, "-o", f"docker-archive:{archive}")["image"]["digest"] == image["digest"]
    run("crane", "validate", "--tarball", archive)
    assert unpacked_app(f"docker-archive:{archive}", tmp_path) == AFTER
    assert raw_digest(f"oci-archive:{archive}") == image["digest"]


def test_an_unpinned_tag_is_refused_with_the_form_to_paste(registry, recipe, tmp_path):
    pinned = registry.push(write_base(tmp_path / "base"))
    tag, digest = pinned.split("@")
    assert f" {pinned} " in build(recipe, tag, exits=2)["error"]["hint"]
    report = build(recipe, tag, "--allow-unpinned", "-o", f"oci:{tmp_path}/out")
    assert report["base"] == {"reference": pinned, "digest": digest}
    assert report["image"] == build(recipe, pinned, "-o", f"oci:{tmp_path}/out")["image"]


def test_all_platforms_become_an_index(registry, recipe, tmp_path):
    pinned, tag = registry.push(buildkit_index(tmp_path / "base", BEFORE)), f"{registry.repository()}:all"
    image = build(recipe, pinned, "--platform", "all", "--push", "-t", tag, "-o", f"oci:{tmp_path}/out")[
        "image"
    ]

    assert raw_digest(f"docker://{tag}") == raw_digest(f"oci:{tmp_path}/out:all") == image["digest"]
    entries = json.loads(run("crane", "manifest", tag))["manifests"]
    assert [entry["platform"]["architecture"] for entry in entries] == ["amd64", "arm64"]
    arm = skopeo_copy(f"oci:{tmp_path}/out:all", f"oci:{tmp_path}/arm:x", "--override-arch=arm64")
    assert unpacked_app(arm, tmp_path) == AFTER
    one = build(recipe, pinned, "--platform", "linux/arm64", "-o", f"oci:{tmp_path}/one")["image"]
    assert one["digest"] == entries[1]["digest"]


@pytest.mark.parametrize("write", [write_base, buildkit_index])
def test_a_base_that_needs_nothing_keeps_its_digest(registry, recipe, tmp_path, write):
    pinned, tag = registry.push(write(tmp_path / "base", AFTER)), f"{registry.repository()}:same"
    image = build(recipe, pinned, "--push", "-t", tag, "-o", f"oci:{tmp_path}/out")["image"]
    assert image["digest"] == raw_digest(f"docker://{tag}") == pinned.split("@")[1]
    assert registry.push(f"oci:{tmp_path}/out").split("@")[1] == image["digest"]


@pytest.mark.parametrize("arm_app", [BEFORE, "DRIFTED = 1\n"])
def test_an_index_is_not_published_whole_while_another_platform_lacks_the_fix(recipe, tmp_path, arm_app):
    base = buildkit_index(tmp_path / "base", AFTER, arm_app)
    image = build(recipe, base, "-o", f"oci:{tmp_path}/out")["image"]
    amd64 = json.loads(run("skopeo", "inspect", "--raw", base))["manifests"][0]
    assert image["digest"] == raw_digest(f"oci:{tmp_path}/out") == amd64["digest"]


def test_an_index_that_is_listed_as_an_image_is_refused(recipe, tmp_path):
    inner = add_blob(tmp_path, OCI_MANIFEST, b'{"schemaVersion": 2, "manifests": []}')
    outer = json.dumps({"schemaVersion": 2, "manifests": [inner]}).encode()
    base = tag_in_layout(tmp_path, add_blob(tmp_path, OCI_INDEX, outer), "base")
    error = build(recipe, base, "-o", f"oci:{tmp_path}/out", exits=3)["error"]
    assert "an index where an image was expected" in error["message"]


def test_a_layout_keeps_its_other_images(recipe, tmp_path):
    base = write_base(tmp_path / "both")
    write_base(tmp_path / "both", "OLD = 1\n", tag="fixed")
    build(recipe, base, "-o", f"oci:{tmp_path}/both:fixed")
    assert sorted(run("umoci", "ls", "--layout", tmp_path / "both").split()) == ["base", "fixed"]
    assert (unpacked_app(base, tmp_path), unpacked_app(f"oci:{tmp_path}/both:fixed", tmp_path)) == (
        BEFORE,
        AFTER,
    )
    assert sorted(path.name for path in (tmp_path / "both").iterdir()) == [
        "blobs",
        "index.json",
        "oci-layout",
    ]


@pytest.mark.parametrize("output", ["oci:{}/mine", "oci:{}/mine/index.json", "docker-archive:{}/mine"])
def test_what_is_not_an_output_is_left_alone(recipe, tmp_path, output):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/index.json").write_text("precious")
    build(recipe, write_base(tmp_path / "base"), "-o", output.format(tmp_path), exits=2)
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["precious"]


@pytest.mark.parametrize(
    ("tags", "push", "load", "output", "platform", "problem"),
    [
        ([], True, False, None, "linux/amd64", "--push needs"),
        (["Upper/Case"], False, False, None, "linux/amd64", "not an image reference"),
        ([f"app@{digest_of(b'')}"], False, False, None, "linux/amd64", "has a digest"),
        ([], False, False, "out", "linux/amd64", "names no format"),
        ([], False, False, None, "all", "makes an index"),
        (["app"], True, True, None, "all", "makes an index"),
        ([], False, False, "docker-archive:a.tar", "all", "makes an index"),
    ],
)
def test_destinations_that_cannot_work_are_refused(tags, push, load, output, platform, problem):
    with pytest.raises(UsageError, match=problem):
        Destinations(tags, push, load, output, "fix").check(platform)


@pytest.mark.parametrize("name", ["Fix", "a..b", "_x_", "---", "é", "x" * 300])
def test_any_recipe_name_gives_a_valid_default_tag(tmp_path, name):
    with Stores(SILENT) as stores:
        [image] = stores.open(write_base(tmp_path, ballast_bytes=1)).images
    [tag] = Destinations([], False, False, None, name).names_for(image)
    assert parse_reference(str(tag)) == tag


def test_no_tag_moves_while_another_destination_lacks_content(registry, recipe, tmp_path):
    pinned, repository = registry.push(write_base(tmp_path / "base")), registry.repository()
    build(recipe, pinned, "-o", f"oci:{tmp_path}/warm")
    manifest = json.loads(run("crane", "manifest", pinned))
    stored = registry.blob_path(manifest["layers"][1]["digest"])
    stored.write_bytes(stored.read_bytes()[:-1] + b"?")
    shutil.rmtree(tmp_path / "warm")

    # The push only mounts that blob, and succeeds. The layout has to read it.
    build(recipe, pinned, "--push", "-t", repository, "-o", f"oci:{tmp_path}/out", exits=3)
    assert registry.tags(repository) == []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["base", "fix.yaml"]


@pytest.mark.parametrize("damaged", [0, -1], ids=["base", "new"])
def test_a_damaged_blob_in_the_output_is_written_again(recipe, tmp_path, damaged):
    base, output = write_base(tmp_path / "base"), f"oci:{tmp_path}/out:x"
    build(recipe, base, "-o", output)
    digest = json.loads(run("skopeo", "inspect", "--raw", output))["layers"][damaged]["digest"]
    for path in (tmp_path / "out/blobs" / digest.replace(":", "/"), tmp_path / "out/oci-layout"):
        path.write_bytes(bytes(path.stat().st_size))
    build(recipe, base, "-o", output)
    run("umoci", "ls", "--layout", tmp_path / "out")
    assert unpacked_app(output, tmp_path) == AFTER


@pytest.mark.parametrize("app", [BEFORE, AFTER])
def test_docker_media_types_are_kept_except_for_a_layout(registry, recipe, tmp_path, app):
    base, tag = write_base(tmp_path / "base", app, family="docker"), f"{registry.repository()}:x"
    pushed = build(recipe, base, "--push", "-t", tag)["image"]
    assert "vnd.oci" not in run("crane", "manifest", tag)
    image = build(recipe, base, "--push", "-t", tag, "-o", f"oci:{tmp_path}/out")["image"]
    assert "vnd.docker" not in run("crane", "manifest", tag)
    assert image["digest"] == raw_digest(f"oci:{tmp_path}/out:x") == raw_digest(f"docker://{tag}")
    assert image["id"] == pushed["id"]
    run("umoci", "raw", "unpack", "--rootless", "--image", f"{tmp_path}/out:x", tmp_path / "root")
    assert (tmp_path / "root" / APP[1:]).read_text() == AFTER
    report_of("audit", f"oci:{tmp_path}/out:x", "--require", recipe)


def test_inherited_base_annotations_name_the_base(registry, recipe, tmp_path):
    key, tag = "org.opencontainers.image.base", f"{registry.repository()}:x"
    pinned = registry.push(write_base(tmp_path / "base"))
    said = [f"--{kind}={key}.name=grandparent:1" for kind in ("annotation", "label")]
    base = run("crane", "mutate", pinned, *said, "--annotation=team=ml", "-t", pinned.split("@")[0]).strip()
    build(recipe, base, "--push", "-t", tag)
    expected = {f"{key}.name": base, f"{key}.digest": base.split("@")[1]}
    assert json.loads(run("crane", "manifest", tag))["annotations"] == expected | {"team": "ml"}
    assert json.loads(run("crane", "config", tag))["config"]["Labels"].items() >= expected.items()
    report_of("audit", tag, "--require", recipe)


@pytest.mark.parametrize(("size", "is_warned"), [(11 * 10**9, True), (9 * 10**9, False)])
def test_a_huge_layer_is_warned_of_before_any_is_read(registry, recipe, tmp_path, size, is_warned):
    manifest = json.loads(run("skopeo", "inspect", "--raw", write_base(tmp_path)))
    manifest["layers"][0]["size"] = size
    base = tag_in_layout(tmp_path, add_blob(tmp_path, OCI_MANIFEST, json.dumps(manifest).encode()), "huge")
    done = imagepatch(*build_arguments(recipe, base, "--push", "-t", registry.repository()), exits=3)
    assert done.stderr.startswith("warning: a layer of 11.0 GB") == is_warned
