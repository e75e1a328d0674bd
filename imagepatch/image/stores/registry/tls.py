"""Which certificate authorities are trusted for a host, and which client certificate it is shown."""

import os
import ssl
from contextlib import suppress
from pathlib import Path

import certifi

from imagepatch.errors import SurroundingsError
from imagepatch.image.reference import DOCKER_HUB, DOCKER_HUB_API
from imagepatch.image.stores.registry.credentials import docker_folder, user_config_folder

BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def tls_context(host: str, verify: bool) -> ssl.SSLContext:
    """`host` is HOST, or HOST:PORT when the port is not 443, as a `certs.d` folder is named."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Like Docker, accept an intermediate or the server's own certificate as the root of trust.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    files = _certificate_files(host)
    if verify:
        for bundle in [*_bundles(), *(path for path in files if path.suffix == ".crt")]:
            _trust(context, bundle)
    else:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate := next((path for path in files if path.suffix == ".cert"), None):
        key = certificate.with_suffix(".key")
        try:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise SurroundingsError(
                f"cannot load the client certificate {certificate}: {error.strerror}",
                f"It must be PEM, with its unencrypted key in {key}.",
            ) from None
    return context


def _bundles() -> list[Path]:
    system = ssl.get_default_verify_paths()
    # Some builds of Python, such as python.org's for macOS, know no system store.
    bundles: list[str | None] = [system.cafile or certifi.where(), system.capath]
    bundles += [os.environ.get(name) for name in BUNDLE_VARIABLES]
    return [Path(bundle) for bundle in dict.fromkeys(bundles) if bundle]


def _trust(context: ssl.SSLContext, bundle: Path) -> None:
    try:
        if bundle.is_dir():
            context.load_verify_locations(capath=bundle)
        else:
            context.load_verify_locations(cafile=bundle)
    except OSError as error:
        raise SurroundingsError(
            f"cannot load certificate authorities from {bundle}: {error.strerror}",
            f"It must hold PEM certificates. Repair it, or check {', '.join(BUNDLE_VARIABLES)}.",
        ) from None


def _certificate_files(host: str) -> list[Path]:
    own = user_config_folder()
    files: list[Path] = []
    for root in (docker_folder(), own / "docker", own / "containers", "/etc/docker", "/etc/containers"):
        for name in (host, DOCKER_HUB if host == DOCKER_HUB_API else f"{host}:443"):
            with suppress(OSError):  # Most are absent, and /etc/docker is often for root alone.
                files += sorted(Path(root, "certs.d", name).iterdir())
    return files
