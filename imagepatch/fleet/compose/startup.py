"""How Compose starts a service: its command, variables and mounts."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from imagepatch.errors import UsageError
from imagepatch.fleet.compose.variables import Variables, as_far_as_known, from_env_files
from imagepatch.fleet.files.documents import Documents, below, entries, is_null, items, text
from imagepatch.fleet.service import Mount, Startup
from imagepatch.recipe import Mapping, Node, Sequence

Settings = dict[str, list[tuple[Path, Node]]]
"""Each key's values in the order that they merge, with the folder that their paths start from."""


def last(settings: Settings, key: str) -> Node | None:
    return settings[key][-1][1] if settings.get(key) else None


def compose_startup(
    documents: Documents, settings: Settings, others: dict[str, Settings], variables: Variables
) -> Startup:
    def value(key: str) -> str | None:
        return _value(last(settings, key), variables) or None

    env: dict[str, str | None] = {}
    unread = []
    for folder, node in settings.get("env_file", ()):
        for path in (folder / _value(below(each, "path") or each, variables) for each in items(node)):
            try:
                found = from_env_files(documents, [path], variables)
                env |= {
                    key: each.value if isinstance(each.value, str) else None for key, each in found.items()
                }
            except UsageError:
                # It often holds secrets, and so is only on the host.
                unread.append(str(path))
    own = dict(pair for _, node in settings.get("environment", ()) for pair in _environment(node, variables))
    documents.rest.update(filter(None, own.values()))
    sources = [_value(each, variables) for each in all_of(settings, "volumes_from")]
    lenders = (others.get(each.partition(":")[0], {}) for each in sources)
    mounts = [mount for each in (settings, *lenders) for mount in _mounts(each, variables)]
    mounts += (Mount(f"each volume of {each}") for each in sources if each.partition(":")[0] not in others)
    start = [each for key in ("entrypoint", "command") for each in items(last(settings, key))]
    # `docker compose watch` copies files in, which hides the image's own as a mount does.
    watches = [each for _, node in settings.get("develop", ()) for each in items(below(node, "watch"))]
    mounts += (Mount(_value(target, variables)) for each in watches if (target := below(each, "target")))
    steps = (*all_of(settings, "post_start"), *(below(each, "exec") for each in watches))
    hooks = (items(below(step, "command")) for step in steps)
    return Startup(
        _words(last(settings, "entrypoint"), variables),
        _words(last(settings, "command"), variables),
        value("working_dir"),
        value("user"),
        tuple((env | own).items()),
        tuple(unread),
        tuple(mounts),
        tuple(" ".join(map(text, script)) for script in (start, *hooks) if script),
    )


def all_of(settings: Settings, key: str) -> list[Node]:
    return [each for _, node in settings.get(key, ()) for each in items(node)]


def _value(node: Node | None, variables: Variables) -> str:
    return as_far_as_known(text(node), variables)


def _words(node: Node | None, variables: Variables) -> tuple[str, ...] | None:
    if isinstance(node, Sequence):
        return tuple(_value(item, variables) for item in node.items)
    try:
        return None if is_null(node) else tuple(shlex.split(_value(node, variables)))
    except ValueError:
        return "sh", "-c", _value(node, variables)


def _environment(node: Node, variables: Variables) -> Iterator[tuple[str, str | None]]:
    """A name with no value takes the one in Compose's own environment."""
    pairs = (key if is_null(each) else f"{key}={text(each)}" for key, each in entries(node).items())
    for pair in pairs if isinstance(node, Mapping) else map(text, items(node)):
        name, equals, value = as_far_as_known(pair, variables).partition("=")
        value = value if equals else as_far_as_known(f"${name}", variables)
        yield name, None if re.fullmatch(r"\$\w+", value) else value


def _mounts(settings: Settings, variables: Variables) -> Iterator[Mount]:
    value = partial(_value, variables=variables)
    for volume in all_of(settings, "volumes"):
        # On Windows the source may start with a drive.
        parts = re.sub(r"^[A-Za-z]:(?=\\|/.*:/)", "", value(volume)).split(":")
        yield Mount(value(below(volume, "target")) or parts[:2][-1], value(below(volume, "type")) != "tmpfs")
    for tmpfs in all_of(settings, "tmpfs"):
        yield Mount(value(tmpfs).partition(":")[0], may_hold_packages=False)
    for key, folder in (("configs", "/"), ("secrets", "/run/secrets")):
        for each in all_of(settings, key):
            yield Mount(posixpath.join(folder, value(below(each, "target") or below(each, "source") or each)))
