"""Podman's own API takes CDI names in every release. Its Docker API garbles or ignores them in most."""

from typing import Any

from imagepatch.image.stores.engine import Engine

_NETWORK_MODES = ("default", "bridge", "host", "none", "private", "container", "path", "slirp4netns", "pasta")


def create_with_cdi(engine: Engine, name: str, config: dict[str, Any]) -> None:
    """Create the container that `config` describes in Docker's terms."""
    host = config["HostConfig"]
    devices = [":".join(device.values()) for device in host.get("Devices", ())]
    spec = {
        "name": name,
        "image": config["Image"],
        "entrypoint": config["Entrypoint"],
        "env": dict(entry.split("=", 1) for entry in config["Env"]),
        "work_dir": config.get("WorkingDir"),
        "stdin": config.get("OpenStdin"),
        "init": host.get("Init"),
        "shm_size": host.get("ShmSize"),
        "ipcns": _namespace(host.get("IpcMode", "default")),
        "netns": _namespace(host["NetworkMode"]),
        "devices": [{"path": each} for each in (*devices, *host["DeviceRequests"][0]["DeviceIDs"])],
        "volumes": [{"Dest": target, "IsAnonymous": True} for target in config.get("Volumes", ())],
        "mounts": [],
    }
    if spec["netns"]["nsmode"] not in _NETWORK_MODES:
        spec |= {"netns": _namespace("bridge"), "Networks": {host["NetworkMode"]: {}}}
    for bind in host.get("Binds", ()):
        source, target, *flags = bind.split(":")
        options = flags[0].split(",") if flags else []
        if source.startswith("/"):
            mount = {"type": "bind", "source": source, "destination": target, "options": ["rbind", *options]}
            spec["mounts"].append(mount)
        else:
            spec["volumes"].append({"Name": source, "Dest": target, "Options": options})
    with engine.request("POST", "/containers/create", libpod=True, json=spec):
        pass


def _namespace(mode: str) -> dict[str, str]:
    kind, _, value = mode.partition(":")
    return {"nsmode": "path" if kind == "ns" else kind, "value": value}
