"""Builds that read from or publish to real engines: both of Docker's stores, and Podman."""

import json
import re
import uuid
from contextlib import suppress

import docker
import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.image import Destinations, publish
from imagepatch.image.derived_image import derive
from imagepatch.image.stores.all_stores import Stores
from imagepatch.image.stores.engine.leftovers import TEMPORARY
from imagepatch.support.files import Change
from imagepatch.support.progress import SILENT
from tests.support.bases import (
    AFTER,
    APP,
    BALLAST_BYTES,
    BEFORE,
    CONFIG,
    base_layers,
    build,
    output_of,
    skopeo_copy,
    unpacked_app,
    write_base,
    write_recipe,
)
from tests.support.engines import engine_tags, remote
from tests.support.images import hardlink, layer, write_layout
from tests.support.programs import report_of, run
from tests.support.python_images import SITE_PACKAGES, python_layer


@pytest.fixture
def pull(any_engine):
    """Pulls by digest, so that the image has no tag."""
    pulled = []

    def pull(pinned):
        name = re.sub(r":base@", "@", pinned)
        repository, digest = name.split("@")
        assert '"error"' not in any_engine.api.pull(repository, digest)
        pulled.append(any_engine.images.get(name).id)
        return name

    yield pull
    for image_id in pulled:
        with suppress(docker.errors.NotFound):
            any_engine.api.remove_image(image_id, force=True)


def layer_downloads(registry, pinned, since):
    name = pinned.split("/")[1].split(":")[0]
    requests = registry.requests()[since:]
    return [each for each in requests if f"/{name}/blobs/" in each.path and each.size > BALLAST_BYTES // 4]


def test_a_tag_in_the_engine_is_read_back(any_engine, tmp_path, monkeypatch):
    name = f"short-{uuid.uuid4().hex}:x"
    with Stores(SILENT) as stores:
        source = stores.open(write_base(tmp_path / "base", ballast_bytes=1))
        destinations = Destinations([name], False, True, None, "")
        with stores.in_engine(source, source.images[0]):
            with monkeypatch.context() as patch:
                patch.setattr(stores.engine().api, "tag", lambda *_, **__: True)
                with pytest.raises(
                    SurroundingsError, match=f"Not moved to the new image: {name} in the engine"
                ):
                    publish(stores, source, source.images, destinations)
            assert publish(stores, source, source.images, destinations).id == any_engine.images.get(name).id
    any_engine.api.remove_image(name)


@pytest.mark.parametrize("family", ["oci", "docker"])
def test_a_derived_image_loads_runs_saves_and_pushes(
    any_engine, unique_tag, registry, recipe, tmp_path, family
):
    base = write_base(tmp_path / "base", family=family)
    image = build(recipe, base, "-t", unique_tag)["image"]

    held = any_engine.images.get(unique_tag)
    assert (image["references"], image["id"], held.tags) == ([unique_tag], held.id, [unique_tag])
    assert output_of(any_engine, unique_tag) == AFTER
    if any_engine.kind == "classic":
        assert image["digest"] is None
    elif any_engine.kind == "containerd":
        assert (
            image["digest"] == build(recipe, base, "--push", "-t", registry.repository())["image"]["digest"]
        )
    else:
        assert image["digest"] == held.attrs["RepoDigests"][0].split("@")[1]

    (tmp_path / "saved.tar").write_bytes(b"".join(any_engine.api.get_image(unique_tag)))
    assert unpacked_app(f"docker-archive:{tmp_path}/saved.tar", tmp_path) == AFTER
    assert_pushes(any_engine, unique_tag, registry, tmp_path)


def assert_pushes(client, tag, registry, scratch):
    repository = registry.repository()
    client.api.tag(tag, repository, "pushed")
    try:
        assert '"error"' not in client.api.push(repository, "pushed", auth_config={})
    finally:
        client.api.remove_image(f"{repository}:pushed")
    assert unpacked_app(f"docker://{repository}:pushed", scratch) == AFTER


@pytest.mark.parametrize("family", ["oci", "docker"])
def test_a_remote_engine_that_holds_the_base_is_read_once_and_sent_no_base_layer(
    pull, any_engine, unique_tag, registry, recipe, tmp_path, family
):
    base = write_base(tmp_path / "base", family=family)
    pinned = registry.push(base if family == "oci" else f"oci:{tmp_path}/base")
    by_digest = pull(pinned)
    since = len(registry.requests())

    with remote(any_engine) as (env, wire):
        first = build(recipe, pinned, "-t", unique_tag, env=env)
        build(write_recipe(tmp_path, "other", "other.py", "OTHER"), pinned, "-t", f"{unique_tag}2", env=env)

    assert len(re.findall(rb"GET /v[\d.]+/images/\S+/get ", wire.sent)) == 1
    assert len(wire.sent) < BALLAST_BYTES // 8
    assert layer_downloads(registry, pinned, since) == []
    assert any_engine.containers.list(all=True, filters={"ancestor": by_digest}) == []
    assert output_of(any_engine, unique_tag) == AFTER
    assert output_of(any_engine, by_digest) == BEFORE
    assert_pushes(any_engine, unique_tag, registry, tmp_path)

    from_engine = build(recipe, pinned, "-o", f"oci:{tmp_path}/out")
    cold = {"IMAGEPATCH_CACHE": str(tmp_path / "cold")}
    from_registry = build(recipe, f"docker://{pinned}", "-o", f"oci:{tmp_path}/out", env=cold)
    assert from_engine["image"] == from_registry["image"]
    assert first["base"] == from_registry["base"]


def test_the_engine_stands_in_for_a_registry_that_lost_the_base(
    pull, any_engine, unique_tag, registry, recipe, tmp_path
):
    pinned = registry.push(write_base(tmp_path / "base"))
    by_digest = pull(pinned)
    run("crane", "delete", by_digest)

    assert build(recipe, pinned, "-t", unique_tag)["base"]["digest"] == pinned.split("@")[1]
    assert output_of(any_engine, unique_tag) == AFTER
    build(recipe, f"docker://{pinned}", "-t", unique_tag, exits=3)
    if any_engine.kind == "containerd":
        build(recipe, pinned, "-o", f"oci:{tmp_path}/out")
        assert unpacked_app(f"oci:{tmp_path}/out", tmp_path) == AFTER
    else:
        error = build(recipe, pinned, "-o", f"oci:{tmp_path}/out", exits=3)["error"]
        assert "another digest" in error["hint"]


def test_an_image_of_the_engine_goes_everywhere(any_engine, unique_tag, registry, recipe, tmp_path):
    archive = tmp_path / "base.tar"
    skopeo_copy(write_base(tmp_path / "base"), f"docker-archive:{archive}:{unique_tag}-base")
    any_engine.images.load(archive.read_bytes())
    base, pushed = f"docker-daemon:{unique_tag}-base", f"{registry.repository()}:fixed"

    with remote(any_engine) as (env, wire):
        first = build(recipe, base, "-t", unique_tag, env=env)
        assert build(recipe, base, "-t", unique_tag, env=env)["image"] == first["image"]
        assert wire.sent.count(b"/get HTTP") == 1
        assert len(wire.sent) < BALLAST_BYTES // 8
        build(recipe, base, "-t", pushed, "--push", env=env)
        assert wire.sent.count(b"/get HTTP") == 2
    build(recipe, base, "-o", f"docker-archive:{tmp_path}/out.tar")

    assert output_of(any_engine, unique_tag) == AFTER
    assert unpacked_app(f"docker://{pushed}", tmp_path) == AFTER
    assert unpacked_app(f"docker-archive:{tmp_path}/out.tar", tmp_path) == AFTER
    assert "holds no image" in build(recipe, f"{base}-gone", exits=3)["error"]["message"]


@pytest.mark.parametrize("kept_as", ["digest", "id"])
def test_a_base_without_a_tag_outlives_the_temporary_tags(pull, any_engine, registry, tmp_path, kept_as):
    layers = base_layers()
    base = write_layout(tmp_path / "base", layers, CONFIG)
    if kept_as == "digest":
        location = name = pull(registry.push(base))
    else:
        skopeo_copy(base, f"docker-archive:{tmp_path}/base.tar")
        answer = list(any_engine.api.load_image((tmp_path / "base.tar").read_bytes()))
        name = re.findall(r"sha256:\w{64}", answer[-1]["stream"])[0]
        location = f"docker-daemon:{name}"

    try:
        with Stores(SILENT) as stores:
            source = stores.open(location)
            [image] = source.images
            files = stores.files(source, image)
            derived = derive(image, files, {APP: Change(AFTER.encode())}, {}, "test")
            with stores.in_engine(source, derived) as patched, stores.in_engine(source, image) as unpatched:
                assert (output_of(any_engine, patched), output_of(any_engine, unpatched)) == (AFTER, BEFORE)
                patched_id = any_engine.images.get(patched).id
        assert output_of(any_engine, name) == BEFORE
        assert patched_id not in any_engine.api.images(quiet=True, all=True)
    finally:
        with suppress(docker.errors.NotFound):
            any_engine.api.remove_image(name)


def test_proofs_and_publishing_share_one_load(any_engine, unique_tag, recipe, tmp_path):
    app = {f"{SITE_PACKAGES}/app.py": BEFORE, "unique": uuid.uuid4().hex}
    base = write_layout(tmp_path / "base", [python_layer(), app], {"Cmd": ["python3"]})
    with remote(any_engine) as (env, wire):
        report = report_of("build", "-r", recipe, "--image", base, "-t", unique_tag, env=env)
    assert [check["result"] for check in report["checks"] if check["kind"] == "interpreter"] == ["passed"]
    assert wire.sent.count(b"/images/load") == 1 + (any_engine.kind != "containerd")  # a thin try first
    assert any_engine.images.get(unique_tag).tags == [unique_tag]


def test_an_image_that_cannot_be_unpacked_is_an_error_and_leaves_no_tag(any_engine, tmp_path):
    broken = layer({"link": hardlink("nowhere"), "unique": uuid.uuid4().hex})
    with remote(any_engine) as (env, wire), pytest.MonkeyPatch.context() as patch, Stores(SILENT) as stores:
        patch.setenv("DOCKER_HOST", env["DOCKER_HOST"])
        source = stores.open(write_layout(tmp_path / "base", [broken]))
        with (
            pytest.raises(SurroundingsError, match="did not load"),
            stores.in_engine(source, source.images[0]),
        ):
            pass
    [tag] = set(re.findall(rf"{TEMPORARY}:\w+", wire.sent.decode("latin-1")))
    assert engine_tags(any_engine, tag) == []


def test_zstd_layers_load(any_engine, unique_tag, recipe, tmp_path):
    base = skopeo_copy(
        write_base(tmp_path / "gzip"), f"oci:{tmp_path}/zstd:base", "--dest-compress-format=zstd"
    )
    assert "+zstd" in json.loads(run("skopeo", "inspect", "--raw", base))["layers"][0]["mediaType"]
    build(recipe, base, "-t", unique_tag)
    assert output_of(any_engine, unique_tag) == AFTER


def test_an_archive_loads_under_its_tags(any_engine, unique_tag, recipe, tmp_path):
    build(recipe, write_base(tmp_path / "base"), "-t", unique_tag, "-o", f"docker-archive:{tmp_path}/out.tar")
    assert engine_tags(any_engine, unique_tag) == []
    any_engine.images.load((tmp_path / "out.tar").read_bytes())
    assert output_of(any_engine, unique_tag) == AFTER


def test_a_corrupt_blob_never_reaches_a_tag(engine, unique_tag, recipe, tmp_path):
    base = write_base(tmp_path / "base")
    build(recipe, base, "-o", f"oci:{tmp_path}/warm")
    blob = max((tmp_path / "base/blobs/sha256").iterdir(), key=lambda path: path.stat().st_size)
    blob.write_bytes(blob.read_bytes()[:-1] + b"?")
    assert "is corrupt" in build(recipe, base, "-t", unique_tag, exits=3)["error"]["message"]
    assert engine_tags(engine, unique_tag) == []


def test_the_default_tag_is_the_recipes_name_and_the_config_digest(engine, tmp_path):
    image = build(write_recipe(tmp_path, "My_Fix"), write_base(tmp_path / "base"))["image"]
    try:
        assert image["references"] == [f"localhost/my_fix:{image['id'][7:19]}"]
        assert output_of(engine, image["references"][0]) == AFTER
    finally:
        engine.api.remove_image(image["id"], force=True)


def test_a_base_at_the_layer_limit_is_refused_before_it_is_read(engine, recipe, tmp_path):
    base = write_layout(tmp_path / "base", [{f"file{number}": ""} for number in range(125)])
    for blob in (tmp_path / "base/blobs/sha256").iterdir():
        if not blob.read_bytes().startswith(b"{"):
            blob.unlink()
    assert "126 layers" in build(recipe, base, exits=3)["error"]["message"]
