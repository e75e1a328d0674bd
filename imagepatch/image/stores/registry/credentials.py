"""The logins that `docker login` and `podman login` have stored, in their files or their helpers."""

import base64
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imagepatch.errors import SurroundingsError
from imagepatch.image.reference import DOCKER_HUB, DOCKER_HUB_NAMES, Reference

DOCKER_HUB_KEY = "https://index.docker.io/v1/"


@dataclass(frozen=True, repr=False)
class Credentials:
    source: str
    username: str = ""
    password: str = ""
    identity_token: str = ""
    """Exchanged for bearer tokens."""
    registry_token: str = ""
    """A bearer token already."""

    @property
    def basic(self) -> str:
        pair = f"{self.username}:{self.password or self.identity_token}"
        return base64.b64encode(pair.encode(errors="replace")).decode()

    @property
    def secrets(self) -> set[str]:
        return {self.password, self.identity_token, self.registry_token, self.basic} - {""}


def docker_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or _home() / ".docker")


def user_config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or _home() / ".config")


def _home() -> Path:
    # Path.home raises for a user with no passwd entry, which is common in CI containers.
    return Path(os.path.expanduser("~"))  # noqa: PTH111


def find_credentials(reference: Reference) -> Credentials | None:
    """The first login for a repository. A broken file or helper raises only when no other has one."""
    problem = None
    for source in _sources():
        try:
            if found := _look_in(source, reference):
                return found
        except SurroundingsError as error:
            problem = problem or error
    if problem:
        raise problem
    return None


def _sources() -> Iterator[Path | str]:
    """Files, and the name of a variable that holds such a file's text."""
    if named := os.environ.get("REGISTRY_AUTH_FILE"):
        yield Path(named)
    yield "DOCKER_AUTH_CONFIG"
    yield docker_folder() / "config.json"
    if runtime := os.environ.get("XDG_RUNTIME_DIR"):
        yield Path(runtime, "containers/auth.json")
    else:
        yield Path(f"/run/containers/{os.getuid()}/auth.json")
    yield user_config_folder() / "containers/auth.json"


def _look_in(source: Path | str, reference: Reference) -> Credentials | None:
    try:
        text = source.read_text("utf-8-sig") if isinstance(source, Path) else os.environ.get(source, "")
        config = json.loads(text.strip() or "{}")
        helpers = {_name_in(key): name for key, name in (config.get("credHelpers") or {}).items()}
        helper = helpers.get(reference.registry, config.get("credsStore"))
        if helper and (found := _ask_helper(helper, reference.registry)):
            return found
        # docker.auth is not used here: it gives Podman's login for `host/one-team` to the whole host.
        entries = [(_name_in(key), entry) for key, entry in (config.get("auths") or {}).items()]
        for name, entry in sorted(entries, key=lambda pair: -len(pair[0])):
            if f"{reference.full_name}/".startswith(f"{name}/") and (found := _parse(entry, str(source))):
                return found
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise SurroundingsError(f"cannot read {source}: {error.strerror}") from None
    except (ValueError, TypeError, AttributeError, RecursionError):
        # The parser's own message could quote a secret.
        raise SurroundingsError(f"{source} is not a valid credentials file") from None
    return None


def _name_in(key: str) -> str:
    """Docker's keys may be URLs, whose path means nothing. Podman's may name a namespace."""
    _, is_url, rest = key.lower().rpartition("://")
    host, _, namespace = rest.partition("/")
    host = DOCKER_HUB if host in DOCKER_HUB_NAMES else host
    namespace = namespace.strip("/")
    return host if is_url or namespace in ("", "v1", "v2") else f"{host}/{namespace}"


def _parse(entry: dict[str, Any], source: str) -> Credentials | None:
    username, password = entry.get("username"), entry.get("password")
    if entry.get("auth"):
        username, password = base64.b64decode(entry["auth"] + "==").decode().strip("\0").split(":", 1)
    secrets = [password, entry.get("identitytoken"), entry.get("registrytoken")]
    if not any(secrets):
        return None
    return Credentials(source, *(str(value or "") for value in (username, *secrets)))


def _ask_helper(name: str, registry: str) -> Credentials | None:
    program = f"docker-credential-{name}"
    if not shutil.which(program):
        raise SurroundingsError(f"the credential helper {program} is not on PATH")

    # Docker's client takes 0.2 s to import.
    from docker.auth import TOKEN_USERNAME
    from docker.credentials import CredentialsNotFound, Store, StoreError

    # Docker files a Hub login under the first name, or else under the one that was typed, as Podman does.
    for server in (DOCKER_HUB_KEY, *sorted(DOCKER_HUB_NAMES)) if registry == DOCKER_HUB else (registry,):
        try:
            answer = Store(name).get(server)  # type: ignore[no-untyped-call]
            username, secret = str(answer["Username"]), str(answer["Secret"])
        except CredentialsNotFound:
            continue
        except (StoreError, ValueError, KeyError, TypeError):
            # What a helper prints on stdout could be a secret. Its stderr has reached the user already.
            raise SurroundingsError(f"`echo {server} | {program} get` failed") from None
        if username == TOKEN_USERNAME:
            return Credentials(program, identity_token=secret)
        return Credentials(program, username, secret)
    return None
