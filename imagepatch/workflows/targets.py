"""Opening an image, or wheels, as the files and launch settings that the planner reads."""

from collections.abc import Iterator
from dataclasses import dataclass

from imagepatch.errors import CheckError, UsageError
from imagepatch.formats import BaseReport
from imagepatch.image import Image, Source, Stores
from imagepatch.python_env import Environment, Found, Launch, fetch_wheels
from imagepatch.support import Files

WHEELS_PREFIX = "pypi:"


@dataclass(frozen=True)
class Target:
    files: Files
    launch: Launch
    base: BaseReport
    platform: str | None = None
    """Set only where the location gave several."""


def platform_label(source: Source, image: Image) -> str | None:
    """Reports name a platform only where there are several to tell apart."""
    return image.platform if len(source.images) > 1 else None


def open_targets(stores: Stores, location: str, platform: str) -> Iterator[Target]:
    """One target, or one for each platform under `--platform all`."""
    if location.startswith(WHEELS_PREFIX):
        files, launch = fetch_wheels(
            location.removeprefix(WHEELS_PREFIX), stores.cache.wheels, stores.progress
        )
        yield Target(files, launch, BaseReport(location))
        return
    source = stores.open(location, platform)
    for image in source.images:
        yield Target(
            stores.files(source, image),
            Launch.from_config(image.config),
            BaseReport(source.reference, source.digest),
            platform_label(source, image),
        )


def open_target(stores: Stores, location: str, platform: str) -> Target:
    if platform == "all":
        raise UsageError("this command reads one platform", "Name it, as in --platform linux/arm64.")
    return next(open_targets(stores, location, platform))


def read_serving_copy(target: Target, file: str, python: str | None = None) -> tuple[str, bytes]:
    """The real path and the bytes of the copy of `file` that serves."""
    place = Environment(target.files, target.launch, python).locate(file)
    if not isinstance(place, Found):
        from imagepatch.plan import why_not_found  # `cat` needs nothing else of recipes and rewriting

        hint = "Check the path; choose among several interpreters with --python, or give an absolute path."
        finding = why_not_found(file, place, hint)
        raise CheckError(finding.message, finding.hint)
    return place.path, target.files.read(place.path)
