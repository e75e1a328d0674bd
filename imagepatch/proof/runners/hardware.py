"""How this engine hands GPUs and devices to a container, found out by trying."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from docker.types import DeviceRequest
from docker.utils import version_lt

from imagepatch.errors import SurroundingsError
from imagepatch.image import write_tar
from imagepatch.image.stores.engine import Engine, engine_errors, remove_tag, temporary_tag
from imagepatch.proof.container_log import new_log
from imagepatch.proof.runners.containers import running
from imagepatch.proof.runners.runner import CPU_HINT, STATIC_HINT, CannotStart
from imagepatch.proof.variables import Variables
from imagepatch.recipe import Gpus, Hardware
from imagepatch.support import Entry, Kind, signals_put_off

_FIRST_API_WITH_CDI = "1.44"
_ABSENT_PROGRAM = "imagepatch-hardware-trial"


def _cdi_names(gpus: Gpus) -> list[str]:
    ids = gpus.ids or (["all"] if gpus.number is None else map(str, range(gpus.number)))
    return [each if "=" in each else f"nvidia.com/gpu={each}" for each in ids]


def ways_to_ask(hardware: Hardware, is_podman: bool) -> list[dict[str, Any]]:
    """Host settings that ask for the hardware, in the order to try them."""
    gpus = hardware.gpus
    paths = [_device(device) for device in hardware.devices if device.startswith("/")]
    names = [device for device in hardware.devices if not device.startswith("/")]
    all_names = [*names, *(_cdi_names(gpus) if gpus else ())]

    def by_cdi(wanted: list[str]) -> list[DeviceRequest]:
        return [DeviceRequest(driver="cdi", device_ids=wanted)] if wanted else []

    ways = [by_cdi(all_names)]
    # Podman accepts any other request, and may ignore it.
    if gpus and not is_podman and not any("=" in each for each in gpus.ids):
        count = 0 if gpus.ids else gpus.number or -1
        request = DeviceRequest(count=count, device_ids=list(gpus.ids), capabilities=[["gpu"]])
        ways.insert(0, [request, *by_cdi(names)])
    return [{"Devices": paths, "DeviceRequests": requests} for requests in ways]


def _device(text: str) -> dict[str, str]:
    parts = text.split(":")
    permissions = "rwm" if parts[-1].startswith("/") else parts.pop()
    return {"PathOnHost": parts[0], "PathInContainer": parts[-1], "CgroupPermissions": permissions}


def find_access(engine: Engine, variables: Variables, hardware: Hardware) -> dict[str, Any]:
    """Host settings that the engine honours. It needs no image, so it can run before the long work.

    `docker info` does not tell whether device requests work. A start gets as far as looking for the
    program only when the hardware was granted, so an empty image is enough.
    """
    if hardware == Hardware():
        return {}
    refusals = []
    with _empty_image(engine) as image, new_log(variables) as output:
        for way in ways_to_ask(hardware, engine.is_podman):
            config = {"Image": image, "Entrypoint": [_ABSENT_PROGRAM], "OpenStdin": True}
            try:
                with running(engine, "", output, None, config, {**way, "NetworkMode": "none"}):
                    return way
            except CannotStart as refusal:
                if _ABSENT_PROGRAM in str(refusal):
                    return way
                refusals.append(variables.mask(str(refusal)))
    cause, hint = _diagnosis(engine, hardware, refusals)
    if hardware.gpus_needed:
        raise SurroundingsError(
            f"A proof needs a GPU, and the engine gives none: {cause}", f"{hint} {CPU_HINT}"
        )
    raise SurroundingsError(
        f"A proof needs devices that the engine does not give: {cause}", f"{hint} {STATIC_HINT}"
    )


def _diagnosis(engine: Engine, hardware: Hardware, refusals: list[str]) -> tuple[str, str]:
    """The cause and what to do. Only a request for GPUs by number or index has a way besides CDI."""
    cause, first = "; through CDI: ".join(refusals), refusals[0].lower()
    if not re.search(r"\bcdi\b", first):
        if hardware.gpus and ("gpu" in first or "nvidia-container" in first):
            return (
                cause,
                "Name an engine with GPUs in DOCKER_HOST, or install the NVIDIA Container Toolkit there.",
            )
        return cause, "`devices` are those of the engine's host."
    if not engine.is_podman and version_lt(engine.api.api_version, _FIRST_API_WITH_CDI):
        hint = "They need Docker 25 or later, or Podman. Or give `gpus` a number, and `devices` paths."
        return f"Docker {engine.version} cannot take CDI names", hint
    if "device driver" in first:
        return (
            f"CDI is switched off in Docker {engine.version}",
            'Add "features": {"cdi": true} to its daemon.json.',
        )
    return cause, "The engine's host needs a CDI spec with that name, as `nvidia-ctk cdi generate` writes."


@contextmanager
def _empty_image(engine: Engine) -> Iterator[str]:
    # NVIDIA's hook writes into these. The random name keeps runs from sharing an image.
    folders = ("etc", "tmp", "usr", "usr/bin", "usr/lib", "var", "var/cache", os.urandom(8).hex())
    content = write_tar((f"/{name}", Entry(Kind.FOLDER, 0o755), b"") for name in folders)
    trial = temporary_tag()
    try:
        with signals_put_off(), engine_errors("finding out whether it has GPUs"):
            # Podman 4.3 drops a tag that is given apart.
            engine.api.import_image_from_data(content, repository=str(trial))
        yield str(trial)
    finally:
        with suppress(SurroundingsError):
            remove_tag(engine, str(trial))
