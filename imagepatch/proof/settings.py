"""The settings of containers with their variables expanded. Equal values can share one container."""

import os
import re
from dataclasses import dataclass

from imagepatch.proof.variables import Variables
from imagepatch.recipe import ContainerSection, Gpus, Probe, Ready, Section, Smoke
from imagepatch.recipe import proof_values as values

_GPU_DEVICE = re.compile(r"/dev/(nvidia|kfd|dri|accel|dxg|neuron)|[^/]+/[^/]*gpu[^/]*=")


@dataclass(frozen=True)
class Hardware:
    gpus: Gpus | None = None
    devices: tuple[str, ...] = ()

    @property
    def gpus_needed(self) -> int:
        return self.gpus.at_least if self.gpus else int(any(map(_GPU_DEVICE.search, self.devices)))


@dataclass(frozen=True)
class Runtime:
    hardware: Hardware = Hardware()
    env: tuple[tuple[str, str], ...] = ()
    volumes: tuple[str, ...] = ()
    shm_size: int | None = None
    ipc: str | None = None
    network: str | None = None

    @property
    def shares_network(self) -> bool:
        return (self.network or "").partition(":")[0] in ("host", "container", "ns")


@dataclass(frozen=True)
class Readiness:
    path: str
    timeout: float


@dataclass(frozen=True)
class Server:
    runtime: Runtime
    entrypoint: tuple[str, ...] | None
    command: tuple[str, ...] | None
    port: int
    ready: Readiness

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"


def read_hardware(section: ContainerSection, variables: Variables) -> Hardware:
    devices = tuple(variables.read(section, "devices", device) for device in section.devices)
    if isinstance(section.gpus, list):
        ids = [
            each for item in section.gpus for each in variables.read(section, "gpus", item, values.gpu_ids)
        ]
        hardware = Hardware(Gpus(ids=tuple(dict.fromkeys(ids))) if ids else None, devices)
    else:
        hardware = Hardware(variables.optional(section, "gpus"), devices)
    if isinstance(section, Probe) and section.gpu and not hardware.gpus_needed:
        return Hardware(Gpus(1), devices)
    return hardware


def read_runtime(section: ContainerSection, variables: Variables, engine_is_local: bool) -> Runtime:
    return Runtime(
        read_hardware(section, variables),
        env=tuple(sorted(_read_env(section, variables).items())),
        volumes=tuple(_read_volume(section, each, variables, engine_is_local) for each in section.volumes),
        shm_size=variables.optional(section, "shm_size"),
        ipc=variables.optional(section, "ipc") or None,
        network=variables.optional(section, "network") or None,
    )


def _read_env(section: ContainerSection, variables: Variables) -> dict[str, str]:
    if isinstance(section.env, dict):
        return {name: variables.read(section, "env", value or "", str) for name, value in section.env.items()}
    env = {}
    for entry in section.env:
        name, equals, value = variables.read(section, "env", entry).partition("=")
        if equals:
            env[name] = value
        elif variables.is_set(name):
            env[name] = variables.read(section, "env", f"${{{name}}}", str)
    return env


def _read_volume(section: ContainerSection, written: str, variables: Variables, engine_is_local: bool) -> str:
    volume: str = variables.read(section, "volumes", written)
    if not volume.startswith((".", "~")):
        return volume
    if not engine_is_local:
        raise section.origin.error(
            "volumes",
            f"`{written}` is relative to this machine, and the engine runs on another",
            "Give an absolute path on the engine's host, or a volume's name.",
        )
    source, _, target = volume.partition(":")
    return f"{section.origin.of('volumes').beside(os.path.expanduser(source)).resolve()}:{target}"  # noqa: PTH111


def read_readiness(smoke: Smoke, variables: Variables) -> Readiness:
    ready = smoke.ready or Ready()
    return Readiness(variables.optional(ready, "path"), variables.optional(ready, "timeout"))


def read_server(smoke: Smoke, variables: Variables, engine_is_local: bool) -> Server:
    def words(key: str) -> tuple[str, ...] | None:
        written = getattr(smoke, key)
        if isinstance(written, str):
            return tuple(variables.read(smoke, key, written, values.words))
        return None if written is None else tuple(variables.read(smoke, key, word) for word in written)

    return Server(
        read_runtime(smoke, variables, engine_is_local),
        words("entrypoint"),
        words("command"),
        variables.optional(smoke, "port"),
        read_readiness(smoke, variables),
    )


def read_named_file(section: Section, key: str, written: str, variables: Variables) -> bytes:
    """One of the caller's files, which lie relative to the recipe."""
    try:
        path: str = variables.read(section, key, written, values.text)
        return section.origin.beside(path).read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        hint = "The path is relative to the recipe, on this machine."
        raise section.origin.error(key, f"cannot read {written}: {cause}", hint) from None
