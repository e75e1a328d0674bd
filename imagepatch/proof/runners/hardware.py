"""How this engine hands GPUs and devices to a container, found out by trying."""

import io
import os
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from docker.types import DeviceRequest

from imagepatch.errors import SurroundingsError
from imagepatch.image.stores.engine import Engine, engine_errors, remove_tag, temporary_tag
from imagepatch.proof.container_log import new_output
from imagepatch.proof.runners.containers import CannotStart, running
from imagepatch.proof.variables import Variables
from imagepatch.recipe import Gpus, Hardware
from imagepatch.support import signals_put_off

GPU_HINT = (
    "Name an engine with GPUs in DOCKER_HOST, or install the NVIDIA Container Toolkit there. "
    "`--verify cpu` leaves out the proofs that need a GPU, and reports them as not-run."
)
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
    if is_podman:
        # It accepts device requests and may ignore them, but it reads CDI names among the devices.
        return [{"Devices": [*paths, *({"PathOnHost": name} for name in all_names)]}]

    def by_cdi(wanted: list[str]) -> list[DeviceRequest]:
        return [DeviceRequest(driver="cdi", device_ids=wanted)] if wanted else []

    ways = [by_cdi(all_names)]
    if gpus and not any("=" in each for each in gpus.ids):
        count = 0 if gpus.ids else gpus.number or -1
        request = DeviceRequest(count=count, device_ids=list(gpus.ids), capabilities=[["gpu"]])
        ways.insert(0, [request, *by_cdi(names)])
    return [{"Devices": paths, "DeviceRequests": requests} for requests in ways]


def _device(text: str) -> dict[str, str]:
    parts = text.split(":")
    permissions = "rwm" if parts[-1].startswith("/") else parts.pop()
    return {"PathOnHost": parts[0], "PathInContainer": parts[-1], "CgroupPermissions": permissions}


def find_access(engine: Engine, hardware: Hardware, variables: Variables) -> dict[str, Any]:
    """Host settings that the engine honours. It needs no image, so it can run before the long work.

    `docker info` does not tell whether device requests work. A start gets as far as looking for the
    program only when the hardware was granted, so an empty image is enough.
    """
    if hardware == Hardware():
        return {}
    refusals = []
    with _empty_image(engine) as image, new_output(variables) as output:
        for way in ways_to_ask(hardware, engine.is_podman):
            options = {"command": [_ABSENT_PROGRAM], "host_config": {**way, "NetworkMode": "none"}}
            try:
                with running(engine, image, "", output, None, **options):
                    return way
            except CannotStart as refusal:
                if _ABSENT_PROGRAM in str(refusal):
                    return way
                refusals.append(variables.mask(str(refusal)))
    cause = "; through CDI: ".join(refusals)
    if hardware.gpus_needed:
        raise SurroundingsError(f"A proof needs a GPU, and the engine gives none: {cause}", GPU_HINT)
    raise SurroundingsError(
        f"A proof needs devices that the engine does not give: {cause}",
        "`devices` are those of the engine's host. `--verify static` leaves out the container proofs.",
    )


@contextmanager
def _empty_image(engine: Engine) -> Iterator[str]:
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        # NVIDIA's hook writes into these. The random name keeps runs from sharing an image.
        for name in ("etc", "tmp", "usr", "usr/bin", "usr/lib", "var", "var/cache", os.urandom(8).hex()):
            folder = tarfile.TarInfo(name)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(folder)
    trial = temporary_tag()
    try:
        with signals_put_off(), engine_errors("finding out whether it has GPUs"):
            engine.api.import_image_from_data(content.getvalue(), repository=trial.name, tag=trial.tag)
        yield str(trial)
    finally:
        with suppress(SurroundingsError):
            remove_tag(engine, str(trial))
