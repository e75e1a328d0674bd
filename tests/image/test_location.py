from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from imagepatch.errors import UsageError
from imagepatch.image.location import InArchive, InEngine, InLayout, InRegistry, parse_location
from imagepatch.image.reference import Reference

DIGEST = "sha256:" + "a" * 64


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (f"team/app:1@{DIGEST}", InRegistry(Reference("docker.io", "team/app", "1", DIGEST))),
        ("docker://localhost:5000/app", InRegistry(Reference("localhost:5000", "app"), registry_only=True)),
        ("docker:28", InRegistry(Reference("docker.io", "library/docker", "28"))),
        ("oci:some dir", InLayout(Path("some dir"))),
        ("oci:/out:team/app:1", InLayout(Path("/out"), "team/app:1")),
        ("docker-archive:a.tar", InArchive(Path("a.tar"))),
        ("docker-archive:a.tar:app:1", InArchive(Path("a.tar"), "app:1")),
        ("docker-daemon:app:1", InEngine("app:1")),
        (f"docker-daemon:{DIGEST}", InEngine(DIGEST)),
    ],
)
def test_each_spelling(text, place):
    parsed = parse_location(text)
    assert (type(parsed), parsed) == (type(place), place)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("oci:", "oci:DIR"),
        ("oci:out:a b", "first colon"),
        ("oci-archive:a.tar", "docker-archive:FILE"),
        ("./base.tar", "docker-archive:FILE"),
        ("docker-archve:/a.tar", "Did you mean `docker-archive`"),
        (DIGEST, f"docker-daemon:{DIGEST}"),
        ("docker-daemon:../containers", "REPOSITORY"),
    ],
)
def test_a_wrong_one_says_what_to_write(text, advice):
    with pytest.raises(UsageError) as refusal:
        parse_location(text)
    assert advice in refusal.value.hint


@given(st.sampled_from(["oci:", "docker-archive:", "docker-daemon:"]), st.text("ab/:@.\0 A", max_size=12))
def test_a_local_one_is_refused_or_prints_as_itself(transport, rest):
    try:
        place = parse_location(transport + rest)
    except UsageError:
        return
    assert parse_location(str(place)) == place
