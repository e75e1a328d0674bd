"""The services in the files and folders that `--from` names."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from imagepatch.errors import UsageError
from imagepatch.fleet.compose.services import DEFAULT_NAMES, compose_services
from imagepatch.fleet.compose.variables import from_env_files
from imagepatch.fleet.files.documents import STDIN, Documents, below, entries, items, text
from imagepatch.fleet.kubernetes.kustomize import FILE_NAMES, Kustomization
from imagepatch.fleet.kubernetes.resources import resources_in
from imagepatch.fleet.kubernetes.workloads import kubernetes_services
from imagepatch.fleet.names import with_own_names
from imagepatch.fleet.service import Gap, Service, unnamed
from imagepatch.recipe import Node, load_recipes

_MAY_DEPLOY = re.compile(r"(?i)image|kind|services|include|resources|bases|components")
_COMPOSE_KEY = re.compile(r"version|name|include|services|networks|volumes|secrets|configs|models|x-.*")
_FILE_NAME = re.compile(r"(?i).*\.(ya?ml(\.[\w.-]+)?|json|container)|Kustomization")
# Spare copies, samples, and what is no longer YAML.
_NOT_DEPLOYED = re.compile(
    r"(?i)\.ya?ml\.(.*\.)?(bak|backup|old|orig|rej|save|tmp|sw.|rpm\w+|dpkg-\w+|\d|example|sample|dist|disabled"
    r"|gpg|enc|age|sig|gz|xz|zst|zip|md|patch|diff)[\d._-]*$"
)


class Fleet(NamedTuple):
    services: list[Service]
    """Each has a name of its own."""
    listed: list[Service]
    """As `read` gives them, under those names: a service is here once for each way to reach it."""
    documents: Documents
    read: Callable[[Documents], list[Service]]
    folders: list[Path]
    """Those of the paths that were given."""


def read_fleet(paths: Sequence[Path], env_files: Sequence[Path] = (), merge: bool = False) -> Fleet:
    documents, files = Documents(), {}
    for path in paths:
        is_folder = path != STDIN and path.is_dir()
        found = list(_files_in(path, set())) if is_folder else [path]
        if not found:
            raise _no_services(path)
        for each in found:
            if not is_folder or documents.name(each) not in files:
                files[documents.name(each)] = _File(each, is_folder)
    from_env_files(documents, env_files, {})  # A fault in one is not that of a file in a folder.
    read = partial(_read, list(files.values()), env_files, merge)
    listed = with_own_names(read(documents))
    if paths and not listed:
        raise _no_services(", ".join(map(str, paths)))
    services: dict[str, Service] = {}
    for service in listed:
        # What only adds to a service has its name, and may come before it.
        if service.name not in services or services[service.name].gap is Gap.FRAGMENT:
            services[service.name] = service
    folders = [(each if each.is_dir() else each.parent).resolve() for each in paths]
    return Fleet(list(services.values()), listed, documents, read, folders)


def _no_services(path: Path | str) -> UsageError:
    hint = "Give --from the files that you deploy, or what `helm template` prints."
    return UsageError(f"{path} has no Compose service and no Kubernetes container", hint)


class _File(NamedTuple):
    path: Path
    is_from_folder: bool


def _files_in(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())
    try:
        found = sorted(
            folder.iterdir(), key=lambda path: (path.is_dir(), path.stem not in DEFAULT_NAMES, path)
        )
    except OSError as error:
        raise UsageError(f"cannot read {folder}: {error.strerror}", "Check its permissions.") from None
    passed_over = ("node_modules", "templates") if folder / "Chart.yaml" in found else ("node_modules",)
    for path in (each for each in found if not each.name.startswith(".") and each.name not in passed_over):
        if path.is_dir():
            yield from () if path.resolve() in seen else _files_in(path, seen)
        elif _is_read(path.name) and (path.is_file() or path.is_symlink()):
            yield path


def _is_read(name: str) -> bool:
    return bool(_FILE_NAME.fullmatch(name)) and not _NOT_DEPLOYED.search(name)


class _Reading(NamedTuple):
    services: list[Service]
    rest: Counter[str]
    parts: set[str]
    error: UsageError | None = None


def _read(files: list[_File], env_files: Sequence[Path], merge: bool, documents: Documents) -> list[Service]:
    composes = [file for file in files if _is_compose(documents, file.path)]
    if (merge or env_files) and not composes:
        raise UsageError(
            "--merge and --env-file are for Compose files, and --from names none", "Leave them out."
        )
    if merge and any(file.is_from_folder for file in composes):
        raise UsageError("--merge needs an order, and a folder has none", "Give --from each Compose file.")

    def services_of(file: _File) -> Iterable[Service]:
        if file not in composes:
            return _other_services(documents, file)
        if merge:
            paths = [each.path for each in composes]
            return compose_services(documents, paths, env_files, ()) if file == composes[0] else ()
        later = composes[composes.index(file) + 1 :]
        over = [each for each in composes if _may_lie_over(documents, each, file, each in later)]
        named = [each.path for each in over if not each.is_from_folder]
        perhaps = [[each.path] for each in over] + [named] * (len(named) > 1)
        return compose_services(documents, [file.path], env_files, perhaps)

    readings = {}
    for file in files:
        documents.rest, documents.parts = Counter(), set()
        try:
            readings[file] = _Reading(list(services_of(file)), documents.rest, documents.parts)
        except UsageError as error:
            unread = unnamed(documents.name(file.path), error.message)
            matters = _MAY_DEPLOY.search(documents.texts.get(unread.name, "services"))
            readings[file] = _Reading([unread] if matters else [], Counter(), set(), error)
    parts = {part for reading in readings.values() for part in reading.parts}
    documents.rest = Counter()
    services: list[Service] = []
    for file, reading in readings.items():
        name = documents.name(file.path)
        # On its own, a part would lack the variables, patches or images that the whole gives it.
        if name not in parts or (file in composes and not file.is_from_folder):
            if reading.error and not file.is_from_folder:
                raise reading.error
            documents.rest.update(reading.rest)
            own = (x for x in reading.services if x.gap != Gap.FRAGMENT or f"{name}:{x.name}" not in parts)
            services += (each._replace(file=name) for each in own)
    return services


def _keys(documents: Documents, path: Path) -> set[str]:
    try:
        return {key for node in documents.nodes(path) for key in entries(node)}
    except UsageError:
        return set()


def _is_compose(documents: Documents, path: Path) -> bool:
    keys = _keys(documents, path)
    is_other = "kind" in keys or re.match("(?!.*compose).*values", path.name) or _is_recipe(documents, path)
    if is_other or not keys & {"services", "include"}:
        return False
    # A chart's values may have `services` too, and images where Compose would not look.
    fields = (pair for node in documents.nodes(path) for pair in entries(node).items())
    foreign = (_has_image(key, node) for key, node in fields if not _COMPOSE_KEY.fullmatch(key))
    return "compose" in path.name or not any(foreign)


def _has_image(key: str, node: Node) -> bool:
    inner = (pair for each in items(node) for pair in entries(each).items())
    return "image" in key.lower() or any(_has_image(*pair) for pair in inner)


def _is_recipe(documents: Documents, path: Path) -> bool:
    """A recipe has an `image` or an `include` too, and often lies in the same folder."""
    keys = _keys(documents, path)
    if "name" not in keys or keys & {"services", "kind"} or documents.name(path) in documents.piped:
        return False
    try:
        return "edits" in keys or bool(load_recipes([str(path)]))
    except UsageError:
        return False


def _may_lie_over(documents: Documents, other: _File, base: _File, is_later: bool) -> bool:
    """Without --merge nothing says so, but a file that leans on another's services or .env suggests it."""
    if other == base or other.path.stem in DEFAULT_NAMES:
        return False
    old, new = (entries(below(documents.nodes(each.path)[0], "services")) for each in (base, other))
    whole = {"image", "build", "extends"}
    shared = [entries(new[name]) for name in new if entries(old.get(name)).keys() & whole]
    is_below = other.path.resolve().is_relative_to(base.path.parent.resolve())
    if is_later and is_below and base.path.stem in DEFAULT_NAMES:
        has_env, has_own = (each.path.with_name(".env").is_file() for each in (base, other))
        return bool(shared) or (has_env and not has_own)
    return (is_below or not other.is_from_folder) and any(not each.keys() & whole for each in shared)


def _other_services(documents: Documents, file: _File) -> list[Service]:
    path, nodes, name = file.path, documents.nodes(file.path), documents.name(file.path)
    to_audit = f"{path.parent} | imagepatch audit --from -"
    if path.name == "Chart.yaml":
        return [unnamed(name, f"only Helm can render a chart: `helm template {to_audit}`")]
    if path.name in FILE_NAMES or any("kustomize.config." in text(below(x, "apiVersion")) for x in nodes):
        kustomization = Kustomization(documents)
        services = list(kubernetes_services(documents, kustomization.resources(path)))
        if rest := ", ".join(dict.fromkeys(kustomization.unfollowed)):
            services.append(unnamed(name, f"only kustomize can follow {rest}: `kustomize build {to_audit}`"))
        return services
    resources = [] if _is_recipe(documents, path) else list(resources_in(nodes))
    are_values = not file.is_from_folder or path.match("*values*.y*ml")
    services = list(kubernetes_services(documents, resources, path.stem, are_values))
    if not (services or file.is_from_folder or "apiVersion" in _keys(documents, path)):
        raise _no_services(name)
    return services
