"""Auditing many images: each distinct one is read once, and several at a time."""

import posixpath
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial

from imagepatch.audit import (
    NO_REGISTRY,
    Container,
    Evidence,
    Examination,
    Gap,
    Scope,
    SearchableContainer,
    Serving,
    add_test_results,
    gather,
    platform_and_origin,
    unavailable,
)
from imagepatch.errors import CheckError, ImagepatchError, SurroundingsError, UsageError
from imagepatch.formats import AuditReport, ErrorReport, ImageReport, Result, Row, fails, not_run
from imagepatch.image import Image, ImageFiles, InRegistry, Reference, Source, Stores, parse_location
from imagepatch.python_env import Launch
from imagepatch.recipe import Recipe
from imagepatch.support import in_parallel
from imagepatch.workflows.targets import image_files, named_files, platform_label

WORKERS = 4


def audit_images(
    stores: Stores, scope: Scope, required: Sequence[Recipe], platform: str, report: AuditReport
) -> None:
    """An image that cannot be read is one failed row, and the rest go on."""
    report.required, report.skipped = [recipe.name for recipe in required], scope.skipped
    auditor = _Auditor(stores, required, platform)
    rows = _rows_of_images(scope)
    named = [row for row in rows if not row.error]
    sources = in_parallel(lambda row, _: auditor.open(row), named, 2 * WORKERS)
    distinct: dict[object, tuple[Row, Source]] = {}
    jobs: list[Callable[[], list[Row]]] = []
    for row, source in zip(named, sources, strict=True):
        if source:
            identity = (source.repository, source.digest, *(image.digest for image in source.images))
            first, _ = distinct.setdefault(identity, (row, source))
            _merge(first, row)
    opened = {id(row): source for row, source in distinct.values()}
    for row in rows:
        if id(row) in opened:
            jobs.append(partial(auditor.image_rows, row, opened[id(row)]))
        elif row.error:
            jobs.append(partial(list, [row]))
    for image_id in dict.fromkeys(container.image_id for container in scope.containers):
        jobs.append(partial(auditor.container_rows, [c for c in scope.containers if c.image_id == image_id]))
    report.images = [row for done in in_parallel(lambda job, _: job(), jobs, WORKERS) for row in done]
    _conclude(report.images, bool(required))


def _rows_of_images(scope: Scope) -> list[Row]:
    """One for each place, however it is spelled."""
    rows: dict[object, Row] = {}
    for image in scope.images:
        row = Row(image=ImageReport([image]))
        _merge(rows.setdefault((_place(image), None), row), row)
    for service in scope.services:
        row = Row(image=ImageReport([service.image] if service.image else []), services=[service.name])
        key: object = service
        if service.image is not None:
            row.platform = service.platform
            with _guarded(row):
                key = _place(service.image), service.platform
        elif service.gap is Gap.UNRESOLVED:
            hint = "Set the variable, in the environment or in .env, or leave the service out with --skip."
            _give_up(row, SurroundingsError(f"there is no image to read: {service.problem}", hint))
        else:
            hint = "Give it an `image`, audit it with --running, or leave it out with --skip."
            row.not_run, row.error = True, ErrorReport(f"not audited: {service.problem}", hint)
            row.checks = [not_run("the service's image", service.problem)]
        _merge(rows.setdefault(key, row), row)
    return list(rows.values())


def _place(location: str) -> object:
    place = parse_location(location)
    if isinstance(place, InRegistry):
        return place.reference.full_name, place.reference.tag_or_digest
    return str(place)


def _merge(row: Row, other: Row) -> None:
    assert row.image
    assert other.image
    row.services = list(dict.fromkeys([*row.services, *other.services]))
    row.image.references = list(dict.fromkeys([*row.image.references, *other.image.references]))


@contextmanager
def _guarded(row: Row) -> Iterator[None]:
    try:
        yield
    except ImagepatchError as error:
        _give_up(row, error)
    except Exception as error:
        # One strange image must not cost the report on all the others.
        _give_up(row, SurroundingsError(f"the audit of this image broke off: {error!r}", "Please report it."))


def _give_up(row: Row, error: ImagepatchError) -> None:
    row.ok, row.unreadable, row.error = (
        False,
        not isinstance(error, CheckError),
        ErrorReport(error.message, error.hint),
    )


def _judge(row: Row) -> None:
    failed = [check for check in row.checks if check.result is Result.FAILED]
    row.ok = not failed and not any(map(fails, row.recipes))
    if not row.ok:
        reasons = (": ".join(filter(None, (check.recipe, check.detail or check.name))) for check in failed)
        hint = "Build the image again with its recipes, and deploy the digest that the build prints."
        row.error = ErrorReport("\n".join(reasons), hint)


def _conclude(rows: Sequence[Row], fixes_are_required: bool) -> None:
    """A service that is built on the spot may well start from the image that lacks a required fix."""
    failed = [row for row in rows if not row.ok and (fixes_are_required or not row.not_run)]
    unreadable = [row for row in failed if row.unreadable]
    if failed:
        names = [name for row in failed for name in row.services or [row.reference]]
        more = f" and {len(names) - 12} more" if len(names) > 12 else ""
        counts = {"could not be read": len(unreadable), "with no image": sum(row.not_run for row in failed)}
        unread = "".join(f" ({count} {what})" for what, count in counts.items() if count)
        message = f"{len(failed)} of {len(rows)} failed the audit{unread}: {', '.join(names[:12])}{more}"
        raise (SurroundingsError if unreadable else CheckError)(message, "The report says why for each.")
    if all(row.not_run for row in rows):
        raise UsageError("there is nothing to audit", "No image or running container is left to look at.")


def _with_bytecode(files: set[str]) -> set[str]:
    """Stale bytecode shows in its header, and a file that the first pass did not keep costs a second."""
    sources = (posixpath.split(file.removesuffix(".py")) for file in files if file.endswith(".py"))
    return files | {
        posixpath.join(folder, "__pycache__", f"{stem}.cpython-3{minor}.pyc")
        for folder, stem in sources
        for minor in range(8, 16)
    }


class _Auditor:
    def __init__(self, stores: Stores, required: Sequence[Recipe], platform: str) -> None:
        self._stores = stores
        self._required = required
        self._platform = platform
        self._wanted = _with_bytecode(named_files(required))
        self._layer_locks: dict[str, threading.Lock] = {}
        self._layers_read: set[str] = set()

    def open(self, row: Row) -> Source | None:
        with _guarded(row):
            return self._stores.open(row.reference, row.platform or self._platform)
        return None

    def image_rows(self, named: Row, source: Source) -> list[Row]:
        """One, or one for each platform."""
        assert named.image
        rows = []
        for image in source.images:
            platform = platform_label(source, image)
            digest = image.digest if platform else source.digest
            pinned = [str(source.origin.pinned(digest))] if source.origin and digest else []
            described = ImageReport(named.image.references, digest, image.config_digest, pinned)
            row = Row(image=described, services=named.services, platform=platform or named.platform)
            rows.append(row)
            with _guarded(row):
                files = self._files(source, image)
                serving = Serving(files, Launch.from_config(image.config), files)
                Examination(self._stores, files, self._required).fill(row, serving)
                if row.recipes:
                    add_test_results(row, self._evidence(source, image), serving)
                _judge(row)
        return rows

    def container_rows(self, containers: Sequence[Container]) -> list[Row]:
        """Of one image. Each has a row of its own, because mounts and commands differ."""
        engine = self._stores.engine()

        @cache
        def examined(platform: str) -> tuple[ImageFiles, Examination]:
            source = self._stores.open(f"docker-daemon:{containers[0].image_id}", platform)
            files = self._files(source, source.images[0])
            return files, Examination(self._stores, files, self._required)

        evidence = cache(self._evidence_of_pulled)
        rows = []
        for container in containers:
            image = ImageReport([container.image_name], id=container.image_id)
            row = Row(image=image, services=container.services, container=container.id)
            rows.append(row)
            with _guarded(row):
                platform, origin = platform_and_origin(engine, container)
                image.digest = origin.digest if origin else None
                files, examination = examined(platform)
                serving = Serving(SearchableContainer(engine, container, files), container.launch, files)
                examination.fill(row, serving)
                if row.recipes:
                    add_test_results(row, evidence(origin, files), serving)
                _judge(row)
        return rows

    def _files(self, source: Source, image: Image) -> ImageFiles:
        """A fleet shares its large layers. Whoever reads one holds its lock, and the rest find it cached."""
        layers = sorted({layer.digest for layer in image.layers})
        with ExitStack() as held:
            for digest in layers:
                with ExitStack() as asking:
                    asking.enter_context(self._layer_locks.setdefault(digest, threading.Lock()))
                    if digest not in self._layers_read:
                        held.enter_context(asking.pop_all())
            files = image_files(self._stores, source, image, self._wanted)
            self._layers_read.update(layers)
        return files

    def _evidence(self, source: Source, image: Image) -> Evidence:
        if source.origin is None or source.not_portable:
            return NO_REGISTRY
        return gather(self._stores.registries.repository(source.origin), image)

    def _evidence_of_pulled(self, origin: Reference | None, files: ImageFiles) -> Evidence:
        if origin is None:
            return NO_REGISTRY
        try:
            source = self._stores.open(f"docker://{origin}", files.image.platform)
        except SurroundingsError as error:
            return unavailable(error)
        image = source.images[0]
        return (
            self._evidence(source, image) if image.config_digest == files.image.config_digest else NO_REGISTRY
        )
