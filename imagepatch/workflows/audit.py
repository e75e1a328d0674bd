"""Auditing many images: each distinct one is read once, and several at a time."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial

from imagepatch.audit import Examination, Gap, Scope, ServedFiles, evidence_of, evidence_of_pulled
from imagepatch.errors import CheckError, ImagepatchError, SurroundingsError, UsageError
from imagepatch.formats import AuditReport, AuditRow, ErrorReport, ImageReport, not_run
from imagepatch.image import Image, ImageFiles, InRegistry, Source, Stores, parse_location
from imagepatch.python_env import Launch
from imagepatch.recipe import Recipe
from imagepatch.support import in_parallel
from imagepatch.workflows.targets import platform_label

WORKERS = 4


def audit_images(
    stores: Stores, scope: Scope, required: Sequence[Recipe], platform: str, report: AuditReport
) -> None:
    """An image that cannot be read is one failed row, and the rest go on."""
    report.required, report.skipped = [recipe.name for recipe in required], scope.skipped
    auditor = _Auditor(stores, required, platform)
    rows = _rows_of_images(scope)
    sources = in_parallel(lambda row, _: auditor.open(row), rows, 2 * WORKERS)
    distinct: dict[object, AuditRow] = {}
    jobs: list[Callable[[], list[AuditRow]]] = []
    for row, source in zip(rows, sources, strict=True):
        if source is None:
            jobs.append(partial(list, [row]))
            continue
        first = distinct.setdefault(
            (source.repository, source.digest, *(i.digest for i in source.images)), row
        )
        _merge(first, row)
        if first is row:
            jobs.append(partial(auditor.image_rows, row, source))
    for image_id in dict.fromkeys(container.image_id for container in scope.containers):
        jobs.append(partial(auditor.container_rows, scope, image_id))
    report.images = [row for done in in_parallel(lambda job, _: job(), jobs, WORKERS) for row in done]
    _conclude(report.images, bool(required))


def _rows_of_images(scope: Scope) -> list[AuditRow]:
    """One for each place, however it is spelled."""
    rows: dict[object, AuditRow] = {}
    for image in scope.images:
        row = AuditRow(image=ImageReport([image]))
        _merge(rows.setdefault((_identity(image), None), row), row)
    for service in scope.services:
        row = AuditRow(image=ImageReport([service.image] if service.image else []), services=[service.name])
        key: object = service
        if service.image is not None:
            row.platform = service.platform
            with _guarded(row):
                key = _identity(service.image), service.platform
        elif service.gap is Gap.UNRESOLVED:
            hint = "Set the variable, in the environment or in .env, or leave the service out with --skip."
            _give_up(row, SurroundingsError(f"there is no image to read: {service.problem}", hint))
        else:
            hint = "Give it an `image`, audit it with --running, or leave it out with --skip."
            row.not_run, row.error = True, ErrorReport(f"not audited: {service.problem}", hint)
            row.checks = [not_run("the service's image", service.problem)]
        _merge(rows.setdefault(key, row), row)
    return list(rows.values())


def _identity(location: str) -> object:
    place = parse_location(location)
    if isinstance(place, InRegistry):
        return place.reference.full_name, place.reference.tag_or_digest
    return str(place)


def _merge(row: AuditRow, other: AuditRow) -> None:
    assert row.image
    assert other.image
    row.services = list(dict.fromkeys([*row.services, *other.services]))
    row.image.references = list(dict.fromkeys([*row.image.references, *other.image.references]))


@contextmanager
def _guarded(row: AuditRow) -> Iterator[None]:
    try:
        yield
    except ImagepatchError as error:
        _give_up(row, error)
    except Exception as error:
        # One strange image must not cost the report on all the others.
        _give_up(row, SurroundingsError(f"the audit of this image broke off: {error!r}", "Please report it."))


def _give_up(row: AuditRow, error: ImagepatchError) -> None:
    row.ok, row.unreadable = False, not isinstance(error, CheckError)
    row.error = ErrorReport(error.message, error.hint)


def _conclude(rows: Sequence[AuditRow], fixes_are_required: bool) -> None:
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


class _Auditor:
    def __init__(self, stores: Stores, required: Sequence[Recipe], platform: str) -> None:
        self._stores = stores
        self._required = required
        self._platform = platform
        self._layer_locks: dict[str, threading.Lock] = {}
        self._layers_read: set[str] = set()

    def open(self, row: AuditRow) -> Source | None:
        with _guarded(row):
            return None if row.error else self._stores.open(row.reference, row.platform or self._platform)
        return None

    def image_rows(self, named: AuditRow, source: Source) -> list[AuditRow]:
        """One, or one for each platform."""
        assert named.image
        rows = []
        for image in source.images:
            platform = platform_label(source, image)
            digest = image.digest if platform else source.digest
            pinned = [str(source.origin.pinned(digest))] if source.origin and digest else []
            described = ImageReport(named.image.references, digest, image.config_digest, pinned)
            row = AuditRow(image=described, services=named.services, platform=platform or named.platform)
            rows.append(row)
            with _guarded(row):
                files = self._files(source, image)
                served = ServedFiles(files, Launch.from_config(image.config), files)
                evidence = partial(evidence_of, self._stores, source, image)
                Examination(self._stores, files, self._required).judge(row, served, evidence)
        return rows

    def container_rows(self, scope: Scope, image_id: str) -> list[AuditRow]:
        """Of one image. Each has a row of its own, because mounts and commands differ."""

        @cache
        def examined(platform: str) -> tuple[ImageFiles, Examination]:
            source = self._stores.open(f"docker-daemon:{image_id}", platform)
            files = self._files(source, source.images[0])
            return files, Examination(self._stores, files, self._required)

        evidence = cache(lambda origin, files: evidence_of_pulled(self._stores, origin, files.image))
        rows = []
        for container in (each for each in scope.containers if each.image_id == image_id):
            image = ImageReport([container.image_name], id=container.image_id)
            row = AuditRow(image=image, services=container.services, container=container.id)
            rows.append(row)
            with _guarded(row):
                platform, origin = container.platform_and_origin()
                image.digest = origin.digest if origin else None
                files, examination = examined(platform)
                examination.judge(row, container.served_files(files), partial(evidence, origin, files))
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
            files = self._stores.files(source, image)
            self._layers_read.update(layers)
        return files
