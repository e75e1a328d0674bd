"""The image of each service in a Compose file, through `extends`, `include` and variables."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from imagepatch.audit.fleet.documents import entries, items, read_documents, text
from imagepatch.audit.fleet.service import Gap, Service
from imagepatch.audit.fleet.variables import Variables, interpolate, with_env_files
from imagepatch.errors import did_you_mean
from imagepatch.recipe import Mapping, Node, Scalar, collapse_hint, error_at
from imagepatch.support import Unresolved

MAX_DEPTH = 32
_DEFAULT_NAMES = ("compose", "docker-compose")


def compose_services(path: Path, documents: list[Node]) -> list[Service]:
    variables = with_env_files(os.environ, _default_env_file(path.parent))
    reader = _Reader(path, documents)
    services = list(reader.project([path], variables))
    for overrides in _overrides(path, variables):
        merged = _Reader(path, documents).project([path, *overrides], variables)
        label = ", ".join(each.name for each in overrides)
        services += [each._replace(name=f"{each.name} ({label})") for each in merged if each not in services]
    return services


def _overrides(path: Path, variables: Variables) -> Iterator[list[Path]]:
    """What Compose lays over the file when it is run without -f. Nothing here says how it is run."""
    if path.stem in _DEFAULT_NAMES:
        names = (f"{stem}.override{suffix}" for stem in _DEFAULT_NAMES for suffix in (".yaml", ".yml"))
        yield from ([each] for each in map(path.with_name, names) if each.is_file())
    separator = str(variables.get("COMPOSE_PATH_SEPARATOR") or os.pathsep)
    first, *later = (path.parent / name for name in str(variables.get("COMPOSE_FILE", "")).split(separator))
    if later and first.resolve() == path.resolve():
        yield later


def _default_env_file(folder: Path) -> list[Path]:
    return [folder / ".env"] if (folder / ".env").is_file() else []


class _Reader:
    def __init__(self, path: Path, documents: list[Node]) -> None:
        self._documents = cache(lambda other: documents if other == path else read_documents(other))
        self._extendable = cache(self._services_of_file)
        self._included: set[tuple[object, ...]] = set()

    def project(
        self, paths: Sequence[Path], variables: Variables, above: tuple[Path, ...] = ()
    ) -> Iterator[Service]:
        """The services of files that Compose merges in this order."""
        merged: dict[str, dict[str, Node]] = {}
        for path in paths:
            for document in self._documents(path):
                for included in items(entries(document).get("include")):
                    yield from self._include(path, included, variables, (*above, path.resolve()))
                for name, node in self._services(path, document).items():
                    if node.tag == "!reset":
                        merged.pop(name, None)
                    else:
                        earlier = {} if node.tag == "!override" else merged.get(name, {})
                        merged[name] = earlier | self._extended(path, node, variables)
        for name, settings in merged.items():
            yield _service(name, settings, variables)

    def _services(self, path: Path, document: Node) -> dict[str, Node]:
        services = entries(document).get("services")
        if items(services) and not isinstance(services, Mapping):
            raise error_at(
                path, document.line, "`services` is not a mapping", "Write `NAME:` before each service."
            )
        for name, node in entries(services).items():
            if items(node) and not isinstance(node, Mapping) and node.tag != "!reset":
                hint = collapse_hint(node) or "Write its settings below it, such as `image: NAME`."
                raise error_at(path, node.line, f"the service `{name}` is not a mapping", hint)
        return entries(services)

    def _services_of_file(self, path: Path) -> dict[str, Node]:
        return {
            name: node
            for document in self._documents(path)
            for name, node in self._services(path, document).items()
        }

    def _extended(self, path: Path, node: Node, variables: Variables) -> dict[str, Node]:
        settings = entries(node)
        for _ in range(MAX_DEPTH):
            extends = entries(node).get("extends")
            if not items(extends) or extends is None:
                return settings
            name = _setting(path, entries(extends).get("service", extends), variables)
            home = path
            if file := entries(extends).get("file"):
                home = path.parent / _setting(path, file, variables)
            known = self._extendable(home)
            if name not in known:
                hint = f"{did_you_mean(name, known)}Name a service of that file."
                raise error_at(path, extends.line, f"`extends` names `{name}`, which {home} lacks", hint)
            path, node = home, known[name]
            settings = entries(node) | settings
        raise error_at(path, node.line, "`extends` goes round in a circle", "Remove one `extends`.")

    def _include(
        self, path: Path, node: Node, variables: Variables, above: tuple[Path, ...]
    ) -> Iterator[Service]:
        options = entries(node)

        def paths_in(value: Node | None) -> list[Path]:
            return [path.parent / _setting(path, each, variables) for each in items(value)]

        paths = paths_in(node if isinstance(node, Scalar) else options.get("path"))
        if not paths:
            raise error_at(path, node.line, "this `include` names no file", "Give it a `path`.")
        if len(above) > MAX_DEPTH or any(each.resolve() in above for each in paths):
            raise error_at(path, node.line, "`include` goes round in a circle", "Remove one `include`.")
        folder = next(iter(paths_in(options.get("project_directory"))), paths[0].parent)
        inner = with_env_files(variables, paths_in(options.get("env_file")) or _default_env_file(folder))
        identity = (
            *(each.resolve() for each in paths),
            *sorted((key, str(value)) for key, value in inner.items()),
        )
        if identity not in self._included:
            self._included.add(identity)
            yield from self.project(paths, inner, above)


def _service(name: str, settings: dict[str, Node], variables: Variables) -> Service:
    given = {key: text(node) for key, node in settings.items() if node.tag != "!reset"}
    try:
        image = interpolate(given.get("image", ""), variables).strip()
    except Unresolved as reason:
        return Service(name, None, Gap.UNRESOLVED, f"its image is `{given['image']}`, and {reason}")
    if image:
        return Service(name, image, platform=_platform(given.get("platform", ""), variables))
    if "build" in given:
        return Service(name, None, Gap.NOT_NAMED, "it has only `build`")
    if given.get("image"):
        return Service(name, None, Gap.UNRESOLVED, f"its image `{given['image']}` expands to nothing")
    return Service(name, None, Gap.NOT_NAMED if "image" in settings else Gap.FRAGMENT, "it has no `image`")


def _platform(written: str, variables: Variables) -> str | None:
    """Compose takes a system or an architecture alone, and an unset variable for no choice."""
    try:
        platform = interpolate(written, variables).strip()
    except Unresolved:
        return None
    if platform in ("", "linux"):
        return None
    return platform if "/" in platform else f"linux/{platform}"


def _setting(path: Path, node: Node, variables: Variables) -> str:
    try:
        value = interpolate(text(node), variables)
    except Unresolved as reason:
        raise error_at(
            path, node.line, f"cannot read `{text(node)}`: {reason}", "Set it, or put it in .env."
        ) from None
    if not value or "\0" in value:
        raise error_at(
            path, node.line, "a name or a path is missing here", "Compare it with `docker compose config`."
        )
    return value
