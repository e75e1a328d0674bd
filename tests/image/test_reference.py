import pytest
from hypothesis import given
from hypothesis import strategies as st

from imagepatch.errors import UsageError
from imagepatch.image.reference import parse_reference

DIGEST = "sha256:" + "ab" * 32


@pytest.mark.parametrize(
    ("text", "parts", "familiar"),
    [
        ("python", ("docker.io", "library/python", None, None), "python"),
        ("index.docker.io/python:3", ("docker.io", "library/python", "3", None), "python:3"),
        (f"lmsysorg/sglang:v1@{DIGEST}", ("docker.io", "lmsysorg/sglang", "v1", DIGEST), None),
        ("library/a/b", ("docker.io", "library/a/b", None, None), None),
        ("docker.io/a.b/c", ("docker.io", "a.b/c", None, None), None),
        ("ghcr.io/x", ("ghcr.io", "x", None, None), None),
        ("localhost/x", ("localhost", "x", None, None), None),
        ("localhost:5000", ("docker.io", "library/localhost", "5000", None), None),
        ("Host:5000/a__b/c--d:V_1", ("host:5000", "a__b/c--d", "V_1", None), "host:5000/a__b/c--d:V_1"),
        (f"[::1]:5000/x@{DIGEST}", ("[::1]:5000", "x", None, DIGEST), None),
    ],
)
def test_parts(text, parts, familiar):
    assert parse_reference(text) == parts
    assert str(parse_reference(text)) == (familiar or text)


def test_hub_has_another_api_host_and_the_digest_wins():
    assert parse_reference("python").api_host == "registry-1.docker.io"
    assert parse_reference("ghcr.io/x").api_host == "ghcr.io"
    assert [parse_reference(text).tag_or_digest for text in ("x", "x:1", f"x:1@{DIGEST}")] == [
        "latest",
        "1",
        DIGEST,
    ]


@pytest.mark.parametrize(
    "text",
    [
        *("", "x:", "x@", "a//b", "a/", "Team/x", "a.b/../x", "x:-1", "x\n", "x:1\n", "a b", "a.b/x?y", "é"),
        *("https://a.b/x", "a.b:99999/x", "[:::]/x", "x@sha256:abc", "x@sha512:" + "a" * 128, DIGEST),
        *("ab" * 32, "a" * 256, "x:" + "1" * 129, "a" * 250),
    ],
)
def test_refusals(text):
    with pytest.raises(UsageError):
        parse_reference(text)


@pytest.mark.parametrize("text", ["me:hush@a.b/x", f"me:hush@a.b/x@{DIGEST}", "https://me:hush@a.b"])
def test_a_password_is_not_repeated(text):
    with pytest.raises(UsageError) as raised:
        parse_reference(text)
    assert "hush" not in raised.value.message


PIECES = ["a", "B", "0", "/", ".", ":", "-", "_", "@", "docker.io", "library", "localhost", "[::1]", DIGEST]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=1), max_size=8).map("".join))
def test_any_text_is_refused_or_survives_a_round_trip(text):
    try:
        reference = parse_reference(text)
    except UsageError:
        return
    assert parse_reference(str(reference)) == reference
