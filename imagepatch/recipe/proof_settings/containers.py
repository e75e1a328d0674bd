"""The settings of containers with their variables expanded. Equal values can share one container."""

import os
import re
from dataclasses import dataclass
from itertools import pairwise

from imagepatch.recipe.proof_settings import values
from imagepatch.recipe.proof_settings.extends import env_entries
from imagepatch.recipe.proof_settings.sections import ContainerSection, Probe, Ready, Smoke
from imagepatch.recipe.proof_settings.values import Gpus, SettingReader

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
    init: bool = True

    @property
    def shares_network(self) -> bool:
        return (self.network or "").partition(":")[0] in ("host", "container", "ns")


@dataclass(frozen=True)
class ProbeSettings:
    source: str
    runtime: Runtime
    timeout: float
    base_fails: str | None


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


def read_hardware(section: ContainerSection, settings: SettingReader) -> Hardware:
    devices = tuple(settings.read(section, "devices", device) for device in section.devices)
    if isinstance(section.gpus, list):
        ids = [each for item in section.gpus for each in settings.read(section, "gpus", item, values.gpu_ids)]
        hardware = Hardware(Gpus(ids=tuple(dict.fromkeys(ids))) if ids else None, devices)
    else:
        hardware = Hardware(settings.optional(section, "gpus"), devices)
    if isinstance(section, Probe) and section.gpu and not hardware.gpus_needed:
        return Hardware(Gpus(1), devices)
    return hardware


def read_runtime(section: ContainerSection, settings: SettingReader) -> Runtime:
    return Runtime(
        read_hardware(section, settings),
        env=tuple(sorted(_read_env(section, settings).items())),
        volumes=tuple(_read_volume(section, each, settings) for each in section.volumes),
        shm_size=settings.optional(section, "shm_size"),
        ipc=settings.optional(section, "ipc") or None,
        network=settings.optional(section, "network") or None,
        init=not isinstance(section, Smoke) or section.init,
    )


def _read_env(section: ContainerSection, settings: SettingReader) -> dict[str, str]:
    """Only a value that is written empty is passed empty: a server takes an empty token for a wrong one."""
    env = {}
    for name in section.env if isinstance(section.env, dict) else ():
        settings.read(section, "env", name, values.env_name)
    for label, entry in env_entries(section.env).items():
        name, equals, value = settings.read(section, "env", entry or "", label=label).partition("=")
        if not equals:
            value = settings.value_of(name, "")
        if value or (entry or "").endswith("="):
            env[name] = value
    return env


def _read_volume(section: ContainerSection, written: str, settings: SettingReader) -> str:
    volume: str = settings.read(section, "volumes", written)
    if not (settings.is_run and volume.startswith((".", "~"))):
        return volume
    if not settings.engine_is_local:
        raise section.origin.error(
            "volumes",
            f"`{written}` is relative to this machine, and the engine runs on another",
            "Give an absolute path on the engine's host, or a volume's name.",
        )
    source, _, target = volume.partition(":")
    return f"{section.origin.of('volumes').beside(os.path.expanduser(source)).resolve()}:{target}"  # noqa: PTH111


def read_readiness(smoke: Smoke, settings: SettingReader) -> Readiness:
    ready = smoke.ready or Ready()
    return Readiness(settings.optional(ready, "path"), settings.optional(ready, "timeout"))


def read_server(smoke: Smoke, settings: SettingReader) -> Server:
    def words(key: str) -> tuple[str, ...] | None:
        written = getattr(smoke, key)
        if isinstance(written, str):
            return tuple(settings.read(smoke, key, written, values.words))
        if written is None:
            return None
        # The flag before a word tells whether it is a secret.
        return tuple(settings.read(smoke, key, word, label=flag) for flag, word in pairwise(["", *written]))

    return Server(
        read_runtime(smoke, settings),
        words("entrypoint"),
        words("command"),
        settings.optional(smoke, "port"),
        read_readiness(smoke, settings),
    )


def read_probe(probe: Probe, settings: SettingReader) -> ProbeSettings:
    if (probe.script is None) == (probe.code is None):
        raise probe.origin.error(None, "a probe needs either `script` or `code`", "Give exactly one.")
    source = probe.code or ""
    if probe.script is not None:
        source = settings.file(probe, "script", probe.script).decode("utf-8", "surrogateescape")
    if not source.strip():
        key, what = ("script", probe.script) if probe.script else ("code", "`code`")
        raise probe.origin.error(key, f"{what} is empty", "A probe with no code cannot fail.")
    return ProbeSettings(
        source,
        read_runtime(probe, settings),
        settings.optional(probe, "timeout"),
        settings.optional(probe, "base_fails"),
    )
