import base64
import json

import pytest

from imagepatch.errors import SurroundingsError
from imagepatch.image.reference import parse_reference
from imagepatch.image.stores.registry.credentials import find_credentials


def write(path, logins=(), **more):
    auths = {key: {"auth": base64.b64encode(f"u:{logins[key]}".encode()).decode()} for key in logins}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"auths": auths, **more}))


def password_for(name):
    found = find_credentials(parse_reference(name))
    return found and found.password


@pytest.mark.parametrize(
    ("key", "name", "matches"),
    [
        ("https://index.docker.io/v1/", "python", True),
        ("docker.io/team", "team/x", True),
        ("https://r.invalid/v2/", "r.invalid/x", True),
        ("r.invalid/team/x", "r.invalid/team/x", True),
        ("r.invalid/team", "r.invalid/teammate/x", False),
        ("r.invalid", "r.invalid:5000/x", False),
        ("r.invalid", "r.invalid.other.invalid/x", False),
        ("https://index.docker.io/v1/", "r.invalid/x", False),
    ],
)
def test_which_repositories_a_key_covers(home, key, name, matches):
    write(home / ".docker/config.json", {key: "a:b"})
    assert password_for(name) == ("a:b" if matches else None)


def test_the_longest_namespace_wins(home):
    write(home / "run/containers/auth.json", {"r.invalid": "host", "r.invalid/team": "team"})
    assert [password_for("r.invalid/team/x"), password_for("r.invalid/x")] == ["team", "host"]


def test_the_order_of_sources(home, monkeypatch):
    for name in (".config/containers/auth.json", "run/containers/auth.json", ".docker/config.json"):
        write(home / name, {"r.invalid": name})
        assert password_for("r.invalid/x") == name
    inline = json.dumps({"auths": {"r.invalid": {"username": "u", "password": "DOCKER_AUTH_CONFIG"}}})
    write(home / "moved/config.json", {"r.invalid": "DOCKER_CONFIG"})
    write(home / "named", {"r.invalid": "REGISTRY_AUTH_FILE"})
    settings = {
        "DOCKER_CONFIG": home / "moved",
        "DOCKER_AUTH_CONFIG": inline,
        "REGISTRY_AUTH_FILE": home / "named",
    }
    for variable, value in settings.items():
        monkeypatch.setenv(variable, str(value))
        assert password_for("r.invalid/x") == variable


def test_a_helper_comes_before_the_file(home, helper):
    helper(
        """case $server in
        https://index.docker.io/v1/) echo '{"Username": "u", "Secret": "hub"}';;
        token.invalid) echo '{"Username": "<token>", "Secret": "identity"}';;
        *) echo 'credentials not found in native keychain'; exit 1;;
        esac"""
    )
    write(home / ".docker/config.json", {"docker.io": "file", "r.invalid": "file"}, credsStore="test")
    assert [password_for("python"), password_for("r.invalid/x")] == ["hub", "file"]
    assert find_credentials(parse_reference("token.invalid/x")).identity_token == "identity"
    assert "hub" not in repr(find_credentials(parse_reference("python")))


@pytest.mark.parametrize("typed", ["docker.io", "index.docker.io", "registry-1.docker.io"])
def test_a_hub_login_is_found_under_any_of_its_names(home, helper, typed):
    found = """echo '{"Username": "u", "Secret": "hub"}'"""
    helper(
        f"[ $server = {typed} ] && {found} && exit; echo 'credentials not found in native keychain'; exit 1"
    )
    write(home / ".docker/config.json", credsStore="test")
    assert password_for("python") == "hub"


@pytest.mark.parametrize("script", ["echo hush; exit 1", "echo hush", "echo '[\"hush\"]'"])
def test_a_failing_helper_is_named_but_not_quoted(home, helper, script):
    helper(script)
    write(home / ".docker/config.json", credHelpers={"r.invalid": "test"})
    with pytest.raises(SurroundingsError, match="docker-credential-test get` failed") as raised:
        password_for("r.invalid/x")
    assert "hush" not in raised.value.message


@pytest.mark.parametrize(
    "text", ["{", "[1]", '{"auths": [1]}', '{"auths": {"r.invalid": {"auth": "aHVzaA"}}}']
)
def test_a_broken_file_matters_only_when_no_other_has_the_login(home, text):
    (home / ".docker/config.json").write_text(text)
    with pytest.raises(SurroundingsError, match=r"config\.json is not a valid credentials file"):
        password_for("r.invalid/x")
    write(home / "run/containers/auth.json", {"r.invalid": "podman"})
    assert password_for("r.invalid/x") == "podman"
