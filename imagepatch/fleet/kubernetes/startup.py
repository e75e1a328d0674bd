"""How Kubernetes starts a container: its command, variables and mounts."""

import posixpath
import re

from imagepatch.fleet.files.documents import below, entries, items, text
from imagepatch.fleet.service import Mount, Startup
from imagepatch.recipe import Node, Sequence

Fields = dict[str, Node]
# Operators and charts have their own words for a container's `env`, `envFrom` and `mountPath`.
_ENV = re.compile(r"(?i)\w*env(ironment)?(s|_?var(iable)?s)?")
_ENV_FROM = re.compile(r"(?i)\w*envFrom\w*")
_MOUNT_TARGETS = ("mountPath", "mountPoint")


def pod_startup(
    container: Fields, outer: tuple[Fields, ...], pod: Fields, config_maps: dict[str, Fields]
) -> Startup:
    """The container's own variables win over those of the levels around it."""
    settings = [pair for level in (*outer, container) for pair in level.items()]
    env: dict[str, str | None] = {}
    unread = []

    def value(node: Node | None) -> str:
        return re.sub(r"\$\((\w+)\)", lambda found: env.get(found[1]) or found[0], text(node))[: 1 << 20]

    for source in (each for key, node in settings if _ENV_FROM.fullmatch(key) for each in items(node)):
        name = text(below(source, "configMapRef", "name"))
        env |= {
            text(below(source, "prefix")) + key: text(each) for key, each in config_maps.get(name, {}).items()
        }
        other = text(below(source, "secretRef", "name") or below(source, "name") or source)
        unread += [name or other] * (name not in config_maps)
    for listed in (node for key, node in settings if _ENV.fullmatch(key)):
        env |= {name: text(each) for name, each in entries(listed).items()}
        for each in map(entries, listed.items if isinstance(listed, Sequence) else ()):
            key = entries(below(each.get("valueFrom"), "configMapKeyRef"))
            node = each.get("value") or config_maps.get(text(key.get("name")), {}).get(text(key.get("key")))
            env[text(each.get("name"))] = None if "valueFrom" in each and node is None else value(node)
    volumes = {text(below(each, "name")): entries(each) for each in items(pod.get("volumes"))}
    mounts = []
    for mount, word in ((x, word) for _, node in settings for x in items(node) for word in _MOUNT_TARGETS):
        if not (target := text(below(mount, word))) or text(below(mount, "enabled")) == "false":
            continue
        volume = volumes.get(text(below(mount, "name")), {})
        is_flat = any(kind in volume and not below(volume[kind], "items") for kind in ("configMap", "secret"))
        is_empty = "emptyDir" in volume and not items(pod.get("initContainers"))
        mounts.append(Mount(posixpath.join("/", target), may_hold_packages=not (is_flat or is_empty)))
    command, args = items(container.get("command")), items(container.get("args"))
    hook = items(below(container.get("lifecycle"), "postStart", "exec", "command"))
    users = (text(below(each.get("securityContext"), "runAsUser")) for each in (container, pod))
    return Startup(
        tuple(map(value, command)) or None,
        tuple(map(value, args)) or None,
        text(container.get("workingDir")) or None,
        next(filter(None, users), None),
        tuple(env.items()),
        tuple(unread),
        tuple(mounts),
        tuple(" ".join(map(text, script)) for script in (command + args, hook) if script),
    )
