"""Auditing many images: each distinct one is read once, and several at a time."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial

from msgspec import structs

from imagepatch.audit import DeployedFiles, Examination, Scope, evidence_of, evidence_of_pulled, identity_of
from imagepatch.errors import CheckError, ImagepatchError, SurroundingsError, UsageError
from imagepatch.fleet import Gap, Startup
from imagepatch.formats import AuditReport, AuditRow, ErrorReport, Identity, ImageReport, not_run
from imagepatch.image import Image, ImageFiles, Reference, Source, Stores, parse_location
from imagepatch.recipe import Recipe
from imagepatch.support import in_parallel
from imagepatch.workflows.targets import platform_label

WORKERS = 4


def audit_images(
    stores: Stores, scope: Scope, required: Sequence[Recipe], platform: str, report: AuditReport
) -> None:
    """An image that cannot be read is one failed row, and the rest go on."""
    report.required, report.skipped = [recipe.name for recipe in required], scope.skipped
    auditor = _Auditor(stores, scope, required, platform)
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
    doubts = {each.name: each.problem for each in scope.services if each.image and each.problem}
    for row in report.images:
        found = dict.fromkeys(doubts[name] for name in row.services if name in doubts)
        row.checks = [*row.checks, *(not_run("nothing else runs", doubt) for doubt in found)]
    _conclude(report.images, bool(required))


def _rows_of_images(scope: Scope) -> list[AuditRow]:
    """One for each spelling. Those that lead to one image are merged once it is open."""
    rows: dict[object, AuditRow] = {}
    for image in scope.images:
        parse_location(image)  # A fault in it is the call's, and not a row's.
        rows[image, None, False] = AuditRow(image=ImageReport([image]))
    for service in scope.services:
        row = AuditRow(image=ImageReport([service.image] if service.image else []), services=[service.name])
        key: object = service.name
        if service.image is not None:
            row.platform, key = service.platform, (service.image, service.platform, service.may_be_built)
        elif service.gap is Gap.UNRESOLVED:
            hint = "Set the variable, in the environment or in .env, or leave the service out with --skip."
            _give_up(row, SurroundingsError(f"there is no image to read: {service.problem}", hint))
        else:
            _leave_unaudited(row, service.problem)
        _merge(rows.setdefault(key, row), row)
    return list(rows.values())


def _leave_unaudited(row: AuditRow, problem: str) -> None:
    hint = "Name an image that can be pulled, audit it with --running, or leave it out with --skip."
    row.not_run, row.unreadable, row.error = True, False, ErrorReport(f"not audited: {problem}", hint)
    row.checks = [not_run("the service's image", problem)]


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
        # CI retries on exit 3, which must not hide an image that was read and failed.
        is_open = unreadable and all(row.unreadable or row.not_run for row in failed)
        raise (SurroundingsError if is_open else CheckError)(message, "The report says why for each.")
    if all(row.not_run for row in rows):
        raise UsageError("there is nothing to audit", "No image or running container is left to look at.")


class _Auditor:
    def __init__(self, stores: Stores, scope: Scope, required: Sequence[Recipe], platform: str) -> None:
        self._stores = stores
        self._named_images = set(scope.images)
        self._services = {service.name: service for service in scope.services}
        self._required = required
        self._platform = platform
        self._layer_locks: dict[str, threading.Lock] = {}
        self._layers_read: set[str] = set()

    def open(self, row: AuditRow) -> Source | None:
        with _guarded(row):
            return None if row.error else self._stores.open(row.reference, row.platform or self._platform)
        if row.error and row.unreadable and any(self._services[name].may_be_built for name in row.services):
            _leave_unaudited(row, f"Compose builds it, as it cannot be pulled: {row.error.message}")
        return None

    def image_rows(self, named: AuditRow, source: Source) -> list[AuditRow]:
        """One for each platform, and more where the ways that services start it give different results."""
        assert named.image
        startups: dict[Startup, list[str]] = (
            {Startup(): []} if self._named_images & {*named.image.references} else {}
        )
        for name in named.services:
            startups.setdefault(self._services[name].startup, []).append(name)
        rows = []
        for image in source.images:
            platform = platform_label(source, image)
            digest = image.digest if platform else source.digest
            pinned = [str(source.origin.pinned(digest))] if source.origin and digest else []
            described = ImageReport(named.image.references, digest, image.config_digest, pinned)
            blank = partial(AuditRow, image=described, platform=platform or named.platform)
            rows += self._deployed_rows(blank, source, image, startups)
        return rows

    def _deployed_rows(
        self, blank: Callable[[], AuditRow], source: Source, image: Image, startups: dict[Startup, list[str]]
    ) -> list[AuditRow]:
        rows: list[AuditRow] = []
        unread = blank()
        with _guarded(unread):
            files = self._files(source, image)
            examination = Examination(files, self._required)
            evidence = cache(partial(evidence_of, self._stores, source, image))
        for startup, services in startups.items():
            row = structs.replace(unread) if unread.error else blank()
            with _guarded(row):
                if not unread.error:
                    served = DeployedFiles.of(files, startup)
                    examination.judge(row, served, evidence)
                    row.identity = identity_of(source, image) if row.vulnerabilities else None
            alike = next((each for each in rows if structs.replace(each, services=[]) == row), None)
            rows += [] if alike else [row]
            (alike or row).services = [*(alike or row).services, *services]
        return rows

    def container_rows(self, scope: Scope, image_id: str) -> list[AuditRow]:
        """Of one image. Each has a row of its own, because mounts and commands differ."""

        @cache
        def examined(platform: str) -> tuple[ImageFiles, Examination]:
            source = self._stores.open(f"docker-daemon:{image_id}", platform)
            files = self._files(source, source.images[0])
            return files, Examination(files, self._required)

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
                row.identity = self._identity_of(origin, files.image) if row.vulnerabilities else None
        return rows

    def _identity_of(self, origin: Reference | None, image: Image) -> Identity:
        """Of an image in the engine. Only its registry can say whether it was pulled as one of an index."""
        with suppress(ImagepatchError):
            source = self._stores.open(f"docker://{origin}", image.platform) if origin else None
            if source and source.images[0].diff_ids == image.diff_ids:
                return identity_of(source, source.images[0])
        return Identity("image", image.config_digest)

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
