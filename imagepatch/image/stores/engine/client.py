"""The connection to the engine that DOCKER_HOST or the Docker context names."""

import http.client
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import docker
import docker.errors
import requests
import urllib3
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.utils import kwargs_from_env

from imagepatch.errors import SurroundingsError

CONNECT_SECONDS = 20
# An engine says nothing while it copies or unpacks a multi-gigabyte image.
ANSWER_SECONDS = 3600
ARRIVAL_SECONDS = 6

_FAULTS = (
    docker.errors.DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
    ConnectionError,
    TimeoutError,
)
_CHECK_IT = "Check that `docker info` works here, and look in the engine's log."


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    """Turn the client's exceptions into one error. `doing` reads like "loading the image"."""
    try:
        yield
    except _FAULTS as error:
        raise SurroundingsError(f"The engine failed while {doing}: {_cause(error)}", _CHECK_IT) from error


@contextmanager
def making(
    exists: Callable[[], object], seconds: Callable[[], float] = lambda: ARRIVAL_SECONDS
) -> Iterator[None]:
    """The engine finishes a call that is interrupted here. Wait a moment, or cleaning up comes too early."""
    try:
        yield
    except KeyboardInterrupt:
        deadline = time.monotonic() + seconds()
        while time.monotonic() < deadline:
            # Asking after something half made can fail in any way.
            with suppress(SurroundingsError, *_FAULTS):
                if exists():
                    break
            time.sleep(0.1)
        raise


def _cause(error: BaseException) -> str:
    """The engine's own words, or the system's, out of the exceptions that wrap them."""
    if isinstance(error, docker.errors.APIError) and error.explanation:
        return str(error.explanation)
    inner = error.__cause__ or error.__context__
    if inner and isinstance(error, _FAULTS):
        return _cause(inner)
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


def _endpoint() -> dict[str, Any]:
    """docker-py falls back to the local engine when a context is missing; the docker command refuses."""
    settings = dict(kwargs_from_env())
    if "base_url" in settings:
        return settings
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    context = ContextAPI.get_context(name)
    if context is None:
        raise SurroundingsError(
            f"The Docker context `{name}` does not exist",
            "Pick one from `docker context ls`, or set DOCKER_HOST.",
        )
    return {"base_url": context.Host, "tls": context.TLSConfig or False, **settings}


class _Client(docker.APIClient):
    def merge_environment_settings(self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        """requests would let REQUESTS_CA_BUNDLE replace the engine's own ca.pem."""
        return super().merge_environment_settings(url, proxies, stream, self.verify, cert)


class Engine:
    def __init__(self) -> None:
        address = "its address"
        try:
            endpoint = _endpoint()
            address = _without_user(endpoint["base_url"] or "the default socket")
            self.api = _Client(**endpoint, timeout=CONNECT_SECONDS, use_ssh_client=True)
            self._version: dict[str, Any] = self.api.version()
        except (*_FAULTS, OSError, ValueError) as error:
            raise SurroundingsError(
                f"No engine answers at {address}: {_cause(error)}",
                "Start Docker or Podman's socket, or name one with DOCKER_HOST. "
                "`--verify static` with --push or --output needs no engine.",
            ) from error
        self.api.timeout = ANSWER_SECONDS

    def close(self) -> None:
        self.api.close()

    @property
    def platform(self) -> str:
        return f"{self._version.get('Os')}/{self._version.get('Arch')}"

    @property
    def is_podman(self) -> bool:
        return any("Podman" in part.get("Name", "") for part in self._version.get("Components") or ())

    @cached_property
    def has_containerd_store(self) -> bool:
        """There an image's ID is its manifest's digest; elsewhere it is its config's."""
        if self.is_podman:
            return False
        with engine_errors("describing itself"):
            status = self.api.info().get("DriverStatus") or ()
        return any("io.containerd.snapshotter" in str(row) for row in status)

    @property
    def is_classic(self) -> bool:
        return not self.is_podman and not self.has_containerd_store

    @property
    def reads_zstd(self) -> bool:
        return self.is_podman or docker.utils.version_gte(self.api.api_version, "1.42")

    @property
    def version(self) -> str:
        return str(self._version.get("Version"))

    def inspect(self, name: str) -> dict[str, Any] | None:
        """An image by name, digest or ID; None when the engine does not hold it."""
        with engine_errors(f"looking for {name}"):
            try:
                return dict(self.api.inspect_image(name))  # type: ignore[no-untyped-call]
            except docker.errors.NotFound:
                return None

    def digest_of(self, image_id: str, manifest_digest: str) -> str | None:
        """The digest that the engine keeps an image under. The classic store keeps no manifest."""
        if self.has_containerd_store:
            return image_id
        details = self.inspect(image_id) if self.is_podman else None
        kept = (details or {}).get("RepoDigests") or ()
        return manifest_digest if any(name.endswith(manifest_digest) for name in kept) else None

    @contextmanager
    def request(
        self, method: str, path: str, seconds: float = ANSWER_SECONDS, libpod: bool = False, **options: Any
    ) -> Iterator[requests.Response]:
        """A streamed answer that can be left unread, which docker-py's generators do not allow."""
        api = "v4.0.0/libpod" if libpod else f"v{self.api.api_version}"
        url = f"{self.api.base_url}/{api}{path}"
        headers = {"Accept-Encoding": "identity", "Content-Type": "application/x-tar"}
        with self.api.request(
            method, url, headers=headers, stream=True, timeout=seconds, **options
        ) as answer:
            try:
                answer.raise_for_status()
            except requests.HTTPError as error:
                docker.errors.create_api_error_from_http_exception(error)
            try:
                yield answer
            finally:
                # Closing would wait for any thread that is still reading. The call is new in urllib3 2.3.
                with suppress(AttributeError, OSError, RuntimeError, ValueError):
                    answer.raw.shutdown()


def layers_of(details: dict[str, Any]) -> list[str]:
    """The diff IDs in what `inspect` returns."""
    return list((details.get("RootFS") or {}).get("Layers") or ())


def _without_user(address: str) -> str:
    return address.replace(urlsplit(address).netloc.rpartition("@")[0] + "@", "", 1).removeprefix("http+")
