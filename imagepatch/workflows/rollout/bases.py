"""From an image in the files to the base that its fixes go on: itself, its recorded base, or a newer one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

from imagepatch.audit import Examination
from imagepatch.errors import CheckError, SurroundingsError, UsageError
from imagepatch.formats import Outcome, Record, RecordedBuild, Result, read_record
from imagepatch.image import Image, Reference, Source, Stores, parse_reference
from imagepatch.workflows.rollout.names import base_tag

_START_AGAIN = "Name its base with --move IMAGE=BASE, or leave the service out with --skip."


def open_image(stores: Stores, location: str, platform: str) -> Source:
    """One platform stays a plain manifest, as `build` makes it."""
    try:
        source = stores.open(location, platform)
    except UsageError:
        if platform != "all":
            raise
        source = _linux_images(stores, location)
    if source.origin and "@" not in location:
        source = replace(source, origin=source.origin.tagged())
    return replace(source, platform=source.images[0].platform) if len(source.images) == 1 else source


def _linux_images(stores: Stores, location: str) -> Source:
    """The indexes of common sidecars list Windows images too, which cannot be opened."""
    source = stores.open(location)
    listed = (str(entry.platform) for entry in (source.index and source.index.manifests) or ())
    platforms = dict.fromkeys(each for each in listed if each.startswith("linux/"))
    images = [stores.open(source.reference, each).images[0] for each in platforms]
    return replace(source, images=images or source.images, platform="all")


def applied_in(record: Record) -> list[str]:
    return list(dict.fromkeys(each.name for each in record.recipes() if each.outcome is Outcome.APPLIED))


def is_in_registry(stores: Stores, reference: Reference) -> bool:
    repository = stores.registries.repository(reference)
    return bool(repository.fetch_manifest(reference.tag_or_digest, missing_is_empty=True))


def without_patches(stores: Stores, source: Source, warnings: list[str]) -> Source:
    """The source itself, unless imagepatch's layers can come off with nothing else lost."""
    bases = [_recorded_base(stores, source, image, warnings) for image in source.images]
    first = next(filter(None, bases), None)
    if first is None:
        return source
    if any(base and base.repository != first.repository for base in bases):
        raise CheckError(f"the platforms of {source.reference} have unrelated bases", _START_AGAIN)
    images = [base.images[0] if base else own for base, own in zip(bases, source.images, strict=True)]
    reference = ", ".join(base.reference for base in bases if base)
    return _as_published(stores, replace(first.joined(images), reference=reference))


def _recorded_base(stores: Stores, source: Source, image: Image, warnings: list[str]) -> Source | None:
    files = stores.files(source, image)
    checks = Examination(files, ()).record_checks
    if flaws := [check.detail for check in checks if check.result is Result.FAILED]:
        raise CheckError("\n".join([f"the record of {source.reference} is not true:", *flaws]), _START_AGAIN)
    record = read_record(files)
    history = reversed(image.config.get("history") or ())
    on_top = len(list(takewhile(lambda step: step.get("created_by") == "imagepatch build", history)))
    obstacle = "other steps came after the patch"
    for count in range(min(on_top, len(record.builds)), 0, -1):
        recorded = record.builds[-count].base
        if not (recorded and recorded.repository and recorded.digest):
            obstacle = "its base came from no registry"
            continue
        name = parse_reference(recorded.reference)._replace(tag=base_tag(source.origin))
        try:
            base = open_image(stores, str(name), image.platform)
        except SurroundingsError as error:
            cause = f"the recorded base of {source.reference} cannot be read: {error.message}"
            raise SurroundingsError(cause, f"{error.hint} {_START_AGAIN}".strip()) from error
        if base.images[0].diff_ids != image.diff_ids[:-count]:
            obstacle = "it has layers that are neither its base's nor the patch"
        elif _settings(base.images[0], record.builds[-count:]) != _settings(image, ()):
            obstacle = "its settings were changed after the patch"
        else:
            record, obstacle = Record(builds=record.builds[:-count]), f"under the last patch, {obstacle}"
            break
    else:
        base = None
    if kept := applied_in(record):
        warnings.append(
            f"it is not built again from its first base, because {obstacle}. "
            f"So {', '.join(kept)} cannot be withdrawn or replaced, and --move does not reach that base"
        )
    return base


def _settings(image: Image, builds: Sequence[RecordedBuild]) -> dict[str, Any]:
    """What a container would start with after these builds, less the labels that a build sets."""
    settings = dict(image.config.get("config") or {})
    settings["Env"] = dict(str(entry).partition("=")[::2] for entry in settings.get("Env") or ())
    for recipe in (recipe for build in builds for recipe in build.recipes):
        settings["Env"] |= recipe.env or {}
    own = ("imagepatch.", "org.opencontainers.image.base.")
    settings["Labels"] = {k: v for k, v in (settings.get("Labels") or {}).items() if not k.startswith(own)}
    return settings


def _as_published(stores: Stores, base: Source) -> Source:
    """A record names one platform's manifest. The base's tag gives the index, unless it has moved."""
    if base.origin and base.origin.tag and is_in_registry(stores, tag := base.origin._replace(digest=None)):
        with suppress(UsageError):
            tagged = open_image(stores, str(tag), base.platform)
            if [each.digest for each in tagged.images] == [each.digest for each in base.images]:
                return tagged
    return base


@dataclass
class _Move:
    text: str
    old: Reference
    new: Reference
    is_used: bool = False


class Moves:
    """The `--move [OLD=]NEW` flags of one run."""

    def __init__(self, stores: Stores, texts: Sequence[str]) -> None:
        self._stores = stores
        self._moves = []
        for text in dict.fromkeys(texts):
            old, equals, new = text.rpartition("=")
            try:
                target = parse_reference(new)
                start = parse_reference(old) if equals else target._replace(tag=None, digest=None)
            except UsageError as error:
                raise UsageError(f"--move takes NEW or OLD=NEW, and {error.message}", error.hint) from None
            self._moves.append(_Move(text, start, target))

    def destination(self, source: Source, platform: str) -> Source | None:
        found = [move for move in self._moves if self._names(move.old, source)]
        for move in found:
            move.is_used = True
        if len({move.new for move in found}) > 1:
            flags = " and ".join(f"--move {move.text}" for move in found)
            raise UsageError(f"{flags} both match {source.reference}", "Give each OLD with its tag.")
        return open_image(self._stores, str(found[0].new), platform) if found else None

    def check_all_used(self, bases: Sequence[Source]) -> None:
        for move in self._moves:
            # Running a move again is no mistake, where a mistyped tag is one.
            is_done = move.old.full_name == move.new.full_name and any(
                self._names(move.new, base) and is_in_registry(self._stores, move.old) for base in bases
            )
            if not move.is_used and not is_done:
                known = ", ".join(dict.fromkeys(base.reference for base in bases))
                hint = f"Write OLD as one of these, with or without its tag and digest: {known}."
                raise UsageError(f"--move {move.text} matches no service's base", hint)

    def _names(self, name: Reference, source: Source) -> bool:
        origin = source.origin
        if origin is None or origin.full_name != name.full_name:
            return False
        if name.digest == source.digest or (not name.digest and name.tag in (None, origin.tag)):
            return True
        if is_in_registry(self._stores, name):
            with suppress(UsageError):
                image = source.images[0]
                return self._stores.open(str(name), image.platform).images[0].digest == image.digest
        return False
