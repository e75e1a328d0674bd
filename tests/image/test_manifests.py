"""Manifests, configs and indexes."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from imagepatch.errors import ImagepatchError, SurroundingsError, UsageError
from imagepatch.image.derived_image import derive
from imagepatch.image.manifests import Index, parse_manifest, validated_image
from imagepatch.image.model import DOCKER_INDEX, MAX_MANIFEST_BYTES, OCI_INDEX, OCI_MANIFEST
from imagepatch.image.platforms import check_platform, make_index, select_platforms
from imagepatch.support.files import Change
from tests.support.images import digest_of
from tests.support.layers import descriptor_of, files_of, image_of

GOOD = image_of({"a": "a"})
LAYER = GOOD.manifest["layers"][0]


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"schemaVersion": 1}, "schema 1"),
        ({"schemaVersion": "2"}, "schemaVersion"),
        ({"manifests": []}, "both"),
        ({"mediaType": OCI_INDEX}, "not of type"),
        ({"layers": {}}, r"Expected `array.*\$\.layers`"),
        ({"layers": [LAYER, LAYER]}, "1 diff IDs for 2 layers"),
        ({"layers": [LAYER | {"digest": "sha256:../../etc/passwd"}]}, r"sha256:.*layers\[0\]\.digest"),
        ({"layers": [LAYER | {"digest": LAYER["digest"] + "\n"}]}, r"sha256:.*layers\[0\]\.digest"),
        ({"layers": [LAYER | {"size": -1}]}, r">= 0.*layers\[0\]\.size"),
        ({"layers": [LAYER | {"mediaType": LAYER["mediaType"] + "+encrypted"}]}, "no readable tar"),
        (
            {"config": GOOD.manifest["config"] | {"mediaType": "application/vnd.cncf.helm.config.v1+json"}},
            "artifact",
        ),
        ({"config": GOOD.manifest["config"] | {"digest": digest_of(b"")}}, "its digest is not"),
        ({"config": GOOD.manifest["config"] | {"size": 1}}, "its size is not"),
        ({"annotations": {"a": "x" * MAX_MANIFEST_BYTES}}, "limit of 4 MiB"),
    ],
)
def test_a_bad_manifest_is_refused(manifest, message):
    with pytest.raises(SurroundingsError, match=message):
        image_of({"a": "a"}, manifest=manifest)


@pytest.mark.parametrize(
    ("config", "field"),
    [
        ({"rootfs": {"diff_ids": ["md5:0"]}}, "diff_ids"),
        ({"history": ["step"]}, "history"),
        ({"architecture": 64}, "architecture"),
        ({"config": {"Labels": {"a": None}}}, "Labels"),
        ({"config": {"Cmd": "serve"}}, "Cmd"),
        ({"config": {"WorkingDir": ["/"]}}, "WorkingDir"),
    ],
)
def test_a_bad_config_is_refused_by_its_field(config, field):
    with pytest.raises(SurroundingsError, match=f"config is corrupt: .*{field}"):
        image_of({"a": "a"}, config=config)


def test_a_config_may_leave_its_settings_empty_and_hold_any_text():
    settings = {"Env": None, "Entrypoint": "", "Cmd": [], "User": "", "Labels": {"\udc80": "\udc80"}}
    assert image_of({"a": "a"}, config={"config": settings, "history": None}).config["config"] == settings


@pytest.mark.parametrize("raw", [b"", b"[]", b"<html>", b"\xff", b"[" * 100_000, b"1" * 10_000])
def test_what_is_no_json_object_is_refused(raw):
    with pytest.raises(SurroundingsError, match="not a JSON object"):
        parse_manifest(raw)


def test_an_image_with_no_layers_as_go_writes_it():
    image = image_of(manifest={"layers": None}, config={"rootfs": {"type": "layers", "diff_ids": None}})
    assert files_of(derive(image, files_of(image), {"/a": Change(b"a")}, {}, "")).list("/") == ["a"]


KEYS = st.sampled_from(
    [
        "config",
        "rootfs",
        "diff_ids",
        "history",
        "Labels",
        "Env",
        "os",
        "variant",
        "layers",
        "mediaType",
        "created",
    ]
)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 2, "", "x", OCI_MANIFEST]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from(["config", "manifest"]), KEYS, VALUES)
def test_whatever_passes_validation_can_be_derived_from(document, key, value):
    try:
        image = image_of({"a": "a"}, **{document: {key: value}})
        check_platform(image, "linux/amd64")
    except ImagepatchError:
        return
    derived = derive(image, files_of(GOOD), {"/a": Change(b"b")}, {"imagepatch.x": "1"}, "")
    assert len(validated_image(parse_manifest(derived.raw_manifest), derived.raw_config, None).layers) == 2


class Store(dict):
    def entry(self, content, platform=None, media_type=OCI_MANIFEST, **fields):
        self[digest_of(content)] = content
        if platform:
            fields["platform"] = dict(
                zip(("os", "architecture", "variant"), platform.split("/"), strict=False)
            )
        return descriptor_of(media_type, content, **fields)

    def select(self, entries, platform):
        return select_platforms(
            parse_manifest(index_of(entries)), platform, lambda descriptor: self.get(descriptor.digest)
        )


def index_of(entries):
    return json.dumps({"schemaVersion": 2, "manifests": entries}).encode()


@pytest.fixture
def offered():
    store = Store()
    return store, [
        store.entry(b"attestation", "unknown/unknown"),
        store.entry(
            b"signature", "linux/amd64", annotations={"vnd.docker.reference.type": "attestation-manifest"}
        ),
        store.entry(b"sbom", artifactType="application/spdx+json"),
        store.entry(b"v3", "linux/amd64/v3"),
        store.entry(b"amd", "linux/amd64"),
        store.entry(index_of([store.entry(b"arm", "linux/arm64/v8")]), media_type=OCI_INDEX),
    ]


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("linux/amd64", [b"amd"]),
        ("linux/amd64/v3", [b"v3"]),
        ("linux/arm64", [b"arm"]),
        ("linux/aarch64/v8", [b"arm"]),
        ("all", [b"v3", b"amd", b"arm"]),
    ],
)
def test_a_platform_is_picked_through_nested_indexes_and_past_attestations(offered, platform, expected):
    store, entries = offered
    assert store.select(entries, platform) == expected


def test_a_missing_platform_names_those_on_offer(offered):
    store, entries = offered
    with pytest.raises(UsageError, match="offers: linux/amd64/v3, linux/amd64, linux/arm64/v8"):
        store.select(entries, "linux/s390x")


def test_a_saved_archive_may_omit_other_platforms(offered):
    store, entries = offered
    del store[digest_of(b"arm")]
    assert store.select(entries, "all") == [b"v3", b"amd"]
    with pytest.raises(SurroundingsError, match="holds no manifest"):
        store.select(entries, "linux/arm64")


def test_an_entry_without_a_platform_is_the_last_resort():
    store = Store()
    assert store.select([store.entry(b"arm", "linux/arm64"), store.entry(b"any")], "linux/amd64") == [b"any"]


def test_a_fetched_manifest_must_have_its_digest(offered):
    store, entries = offered
    store[digest_of(b"amd")] = b"bad"
    with pytest.raises(SurroundingsError, match="its digest is not"):
        store.select(entries, "linux/amd64")


def test_indexes_nested_too_deeply_are_refused():
    store = Store()
    entry = store.entry(b"amd", "linux/amd64")
    for _ in range(20):
        entry = store.entry(index_of([entry] * 50), media_type=OCI_INDEX)
    with pytest.raises(SurroundingsError, match="nests more than"):
        store.select([entry], "all")


def test_a_single_image_must_be_for_the_platform():
    arm = image_of(config={"architecture": "arm64"})
    for platform in ("linux/arm64/v8", "all"):
        check_platform(arm, platform)
    with pytest.raises(UsageError, match="is for linux/arm64, not linux/amd64"):
        check_platform(arm, "linux/amd64")
    with pytest.raises(UsageError, match="Windows"):
        check_platform(image_of(config={"os": "windows"}), "all")


@pytest.mark.parametrize(("family", "media_type"), [("oci", OCI_INDEX), ("docker", DOCKER_INDEX)])
def test_an_index_keeps_its_images_family(family, media_type):
    images = [
        image_of(family=family),
        image_of(family=family, config={"architecture": "arm", "variant": "v6"}),
    ]
    descriptor, raw = make_index(images)
    assert descriptor == (media_type, digest_of(raw), len(raw))
    assert isinstance(index := parse_manifest(raw), Index)
    assert not isinstance(parse_manifest(images[0].raw_manifest), Index)
    manifests = {image.digest: image.raw_manifest for image in images}
    assert select_platforms(index, "linux/arm/v6", lambda entry: manifests[entry.digest]) == [
        images[1].raw_manifest
    ]
