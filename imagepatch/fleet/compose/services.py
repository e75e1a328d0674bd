"""The services of Compose files, through merging, `extends`, `include` and variables."""

import os
import re
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from imagepatch.errors import UsageError, did_you_mean
from imagepatch.fleet.compose.startup import Settings, all_of, compose_startup, last
from imagepatch.fleet.compose.variables import (
    Variable,
    Variables,
    as_far_as_known,
    environment,
    from_env_files,
    interpolate,
    template_ways,
)
from imagepatch.fleet.files.documents import Documents, below, entries, items, leaves, text
from imagepatch.fleet.files.edits import set_value
from imagepatch.fleet.service import Gap, Service, unnamed
from imagepatch.recipe import Mapping, Node, Scalar, collapse_hint, error_at
from imagepatch.support import Unresolved

MAX_DEPTH = 32
DEFAULT_NAMES = ("compose", "docker-compose")
_REPLACING = ("!reset", "!override")
_PROJECT_NAME = "COMPOSE_PROJECT_NAME"


def compose_services(
    documents: Documents, paths: Sequence[Path], env_files: Sequence[Path], perhaps: Sequence[list[Path]]
) -> Iterator[Service]:
    """`perhaps` are lists of files that may be laid over these."""
    shell, folder = environment(documents), paths[0].parent
    named = [Path(name) for name in _value(shell, "COMPOSE_ENV_FILES").split(",") if name]
    is_off = _value(shell, "COMPOSE_DISABLE_ENV_FILE").lower() in ("1", "t", "true")
    home = _started_in(documents, paths[0], shell)
    defaults = dict.fromkeys((*_default_env_file(folder), *_default_env_file(home)))
    chosen = env_files or named or ([] if is_off else list(defaults))
    variables = {**from_env_files(documents, chosen, shell), **shell}
    yield from _Reader(documents).project(paths, folder, variables)
    perhaps = [files for files in perhaps if not documents.parts.issuperset(map(documents.name, files))]
    overrides = list(_overrides(paths[0], home, variables)) if len(paths) == 1 else []
    documents.parts.update(documents.name(each) for files in overrides for each in files)
    for files in (*overrides, *(each for each in perhaps if each not in overrides)):
        label = ", ".join(each.name for each in files)
        # A file that Compose could not merge is not laid over these.
        with suppress(*() if files in overrides else (UsageError,)):
            merged = list(_Reader(documents).project([*paths, *files], folder, variables))
            yield from (service._replace(laid_over=label) for service in merged)


def _value(variables: Variables, name: str) -> str:
    return as_far_as_known(f"${{{name}:-}}", variables)


def _project_name(
    documents: Documents, paths: Sequence[Path], folder: Path, variables: Variables
) -> Variables:
    """Compose sets this variable itself, from the last `name` or else the folder."""
    if _value(variables, _PROJECT_NAME):
        return {}
    names = [text(below(node, "name")) for path in paths for node in documents.nodes(path)]
    try:
        given = interpolate(next(filter(None, reversed(names)), ""), variables)
    except Unresolved as reason:
        return {_PROJECT_NAME: Variable(reason)}
    name = given or Path(os.path.abspath(folder)).name  # noqa: PTH100
    return {_PROJECT_NAME: Variable(re.sub(r"[^a-z0-9_-]", "", name.lower()).lstrip("_-"))}


def _compose_files(folder: Path, variables: Variables) -> list[Path]:
    separator = _value(variables, "COMPOSE_PATH_SEPARATOR") or os.pathsep
    return [folder / name for name in _value(variables, "COMPOSE_FILE").split(separator)]


def _started_in(documents: Documents, path: Path, shell: Variables) -> Path:
    """Where a COMPOSE_FILE leads to the file, Compose reads that folder's .env too, and it wins."""
    for folder in (*path.parents, Path()):
        with suppress(UsageError):
            variables = {**from_env_files(documents, _default_env_file(folder), shell), **shell}
            if documents.name(_compose_files(folder, variables)[0]) == documents.name(path):
                return folder
    return path.parent


def _overrides(path: Path, home: Path, variables: Variables) -> Iterator[list[Path]]:
    """What Compose lays over the file when it is run without -f. Nothing here says how it is run."""
    if path.stem in DEFAULT_NAMES:
        names = (f"{stem}.override{suffix}" for stem in DEFAULT_NAMES for suffix in (".yaml", ".yml"))
        yield from ([each] for each in map(path.with_name, names) if each.is_file())
    for folder in (home, Path()):
        first, *later = _compose_files(folder, variables)
        if later and first.resolve() == path.resolve():
            yield later
            return


def _default_env_file(folder: Path) -> list[Path]:
    return [folder / ".env"] if (folder / ".env").is_file() else []


def _merged(earlier: Settings, later: Settings) -> Settings:
    merged = dict(earlier)
    for key, values in later.items():
        replaces = any(node.tag in _REPLACING for _, node in values)
        merged[key] = values if replaces else [*earlier.get(key, ()), *values]
    return merged


class _Definition(NamedTuple):
    name: str
    settings: Settings
    variables: Variables
    """An included file has variables of its own."""
    for_image: Variables

    def over(self, earlier: "_Definition") -> "_Definition":
        settings, variables = (
            _merged(earlier.settings, self.settings),
            {**earlier.variables, **self.variables},
        )
        return _Definition(
            self.name, settings, variables, (self if "image" in self.settings else earlier).for_image
        )


_Namesakes = dict[str, list[_Definition]]


def _add(namesakes: _Namesakes, definition: _Definition) -> None:
    """A file that is included twice gives the very same ones."""
    known = namesakes.setdefault(definition.name, [])
    known += [definition] * all(each is not definition for each in known)


def _laid_over(later: list[_Definition], earlier: Sequence[_Definition]) -> list[_Definition]:
    if len(later) * len(earlier) > MAX_DEPTH:
        message = f"`include` defines `{later[0].name}` in over {MAX_DEPTH} ways"
        raise UsageError(message, "Give --from what `docker compose config` prints.")
    return [own.over(each) for own in later for each in earlier] or later


class _Reader:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._included: dict[tuple[object, ...], list[_Definition]] = {}

    def project(self, paths: Sequence[Path], folder: Path, variables: Variables) -> Iterator[Service]:
        """The services of files that Compose merges in this order. Their paths start from `folder`."""
        variables = {**variables, **_project_name(self._documents, paths, folder, variables)}
        definitions = self._definitions(paths, folder, variables, ())
        by_name = {each.name: each.settings for each in definitions}
        for name, settings, own, for_image in definitions:
            others: list[Node] = []
            for key, values in settings.items():
                settings[key] = [each for each in values if each[1].tag != "!reset"]
                others += (node for _, node in settings[key] if key != "image" and key[:2] != "x-")
            self._keep(others, own)
            service = self._service(name, settings, for_image)
            yield service._replace(startup=compose_startup(self._documents, settings, by_name, own))
            for label, node in _further_images(settings):
                self._documents.rest.subtract(as_far_as_known(leaf, own) for leaf in leaves(node))
                yield self._service(f"{name}/{label}", {"image": [(folder, node)]}, own)

    def _keep(self, nodes: list[Node], variables: Variables) -> None:
        self._documents.rest.update(as_far_as_known(leaf, variables) for x in nodes for leaf in leaves(x))

    def _definitions(
        self, paths: Sequence[Path], folder: Path, variables: Variables, above: tuple[Path, ...]
    ) -> list[_Definition]:
        # Releases of Compose differ on which of two included namesakes runs, so both stay.
        merged: _Namesakes = {}
        others: list[Node] = []
        for path in paths:
            for document in self._documents.nodes(path):
                others += (
                    node for key, node in entries(document).items() if key != "services" and key[:2] != "x-"
                )
                services = self._services_in(path, document)
                for name in (name for name, node in services.items() if node.tag in _REPLACING):
                    merged.pop(name, None)
                included: _Namesakes = {}
                for entry in items(entries(document).get("include")):
                    for each in self._include(path, folder, entry, variables, (*above, path.resolve())):
                        _add(included, each)
                own = {name: node for name, node in services.items() if node.tag != "!reset"}
                for each in (each for name in included if name not in own for each in included[name]):
                    _add(merged, each)
                for name, node in own.items():
                    later = self._extended(path, folder, name, node, variables, included)
                    merged[name] = _laid_over(later, merged.get(name, ()))
        self._keep(others, variables)
        return [each for namesakes in merged.values() for each in namesakes]

    def _services_in(self, path: Path, document: Node) -> dict[str, Node]:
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

    def _extended(
        self,
        path: Path,
        folder: Path,
        name: str,
        node: Node | None,
        variables: Variables,
        included: _Namesakes,
        depth: int = 0,
    ) -> list[_Definition]:
        """Compose merges what a file includes into it first, and only then follows `extends`."""
        settings: Settings = {key: [(folder, value)] for key, value in entries(node).items()}
        found = _laid_over([_Definition(name, settings, variables, variables)], included.get(name, ()))
        extends = entries(node).get("extends")
        if not items(extends) or extends is None:
            return found
        if depth >= MAX_DEPTH:
            raise error_at(path, extends.line, "`extends` goes round in a circle", "Remove one `extends`.")
        base, home = _setting(path, entries(extends).get("service", extends), variables), path
        if file := entries(extends).get("file"):
            home = folder / _setting(path, file, variables)
            folder, included = home.parent, {}
        known = ChainMap(*(self._services_in(home, each) for each in self._documents.nodes(home)[::-1]))
        if base not in known and base not in included:
            hint = f"{did_you_mean(base, [*known, *included])}Name a service of that file."
            raise error_at(path, extends.line, f"`extends` names `{base}`, which {home} lacks", hint)
        self._documents.parts.add(f"{self._documents.name(home)}:{base}")
        bases = self._extended(home, folder, base, known.get(base), variables, included, depth + 1)
        return _laid_over(found, bases)

    def _include(
        self, path: Path, folder: Path, node: Node, variables: Variables, above: tuple[Path, ...]
    ) -> list[_Definition]:
        options = entries(node)

        def paths_in(value: Node | None) -> list[Path]:
            return [folder / _setting(path, each, variables) for each in items(value)]

        paths = paths_in(node if isinstance(node, Scalar) else options.get("path"))
        if not paths:
            raise error_at(path, node.line, "this `include` names no file", "Give it a `path`.")
        if len(above) > MAX_DEPTH or any(each.resolve() in above for each in paths):
            raise error_at(path, node.line, "`include` goes round in a circle", "Remove one `include`.")
        home = next(iter(paths_in(options.get("project_directory"))), paths[0].parent)
        env_files = paths_in(options.get("env_file")) or _default_env_file(home)
        inner = {**from_env_files(self._documents, env_files, variables), **variables}
        identity = (
            *(each.resolve() for each in paths),
            *sorted((key, str(each.value)) for key, each in inner.items()),
        )
        if identity not in self._included:
            self._documents.parts.update(map(self._documents.name, paths))
            self._included[identity] = self._definitions(paths, home, inner, above)
        return self._included[identity]

    def _service(self, name: str, settings: Settings, variables: Variables) -> Service:
        node, is_built = last(settings, "image"), bool(settings.get("build"))
        try:
            image = interpolate(text(node), variables).strip()
        except Unresolved as reason:
            return Service(name, None, Gap.UNRESOLVED, f"its image is `{text(node)}`, and {reason}")
        policy = as_far_as_known(text(last(settings, "pull_policy")), variables)
        if image and (policy == "build" or (policy == "never" and "@" not in image)):
            return unnamed(name, f"with `pull_policy: {policy}`, it runs its host's own {image}")
        if image and isinstance(node, Scalar):
            platform = _platform(as_far_as_known(text(last(settings, "platform")), variables).strip())
            ways = partial(
                template_ways, text(node), variables, partial(set_value, self._documents, "image", node)
            )
            return Service(name, image, platform=platform, may_be_built=is_built, ways=ways)
        if is_built:
            return Service(name, None, Gap.NOT_NAMED, "it has only `build`", may_be_built=True)
        if text(node):
            return Service(name, None, Gap.UNRESOLVED, f"its image `{text(node)}` expands to nothing")
        return unnamed(name, "it has no `image`", Gap.NOT_NAMED if "image" in settings else Gap.FRAGMENT)


def _further_images(settings: Settings) -> Iterator[tuple[str, Node]]:
    """Those of image volumes, and of the steps that run in containers of their own."""
    for volume in all_of(settings, "volumes"):
        if text(below(volume, "type")) == "image" and (source := below(volume, "source")):
            yield text(below(volume, "target")).strip("/"), source
    for step in all_of(settings, "pre_start"):
        if image := below(step, "image"):
            yield "pre_start", image


def _platform(platform: str) -> str | None:
    """Compose takes a system or an architecture alone, and an unset variable for no choice."""
    if platform in ("", "linux") or "$" in platform:
        return None
    return platform if "/" in platform else f"linux/{platform}"


def _setting(path: Path, node: Node, variables: Variables) -> str:
    try:
        value = interpolate(text(node), variables)
    except Unresolved as reason:
        message = f"cannot read `{text(node)}`: {reason}"
        raise error_at(path, node.line, message, "Set it, or put it in .env.") from None
    if not value or "\0" in value:
        raise error_at(
            path, node.line, "a name or a path is missing here", "Compare it with `docker compose config`."
        )
    return value
