"""Opening an image, or wheels, as the files and launch settings that the planner reads."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from imagepatch.errors import CheckError, UsageError
from imagepatch.formats import RECORD_PATH, BaseReport
from imagepatch.image import Image, ImageFiles, Source, Stores
from imagepatch.plan import Plan, plan_recipes, why_not_found
from imagepatch.python_env import Environment, Found, Launch, fetch_wheels, is_startup_file
from imagepatch.recipe import Recipe
from imagepatch.support import Files

WHEELS_PREFIX = "pypi:"


@dataclass(frozen=True)
class Target:
    files: Files
    launch: Launch
    base: BaseReport
    platform: str | None = None
    """Set only where the location gave several."""


def named_files(recipes: Iterable[Recipe]) -> set[str]:
    return {file for recipe in recipes for file in recipe.named_files}


def image_files(stores: Stores, source: Source, image: Image, wanted: Collection[str] = ()) -> ImageFiles:
    """`wanted` files are kept during the one pass over the layers, which spares a second."""
    return stores.files(source, image, is_startup_file, wanted={*wanted, RECORD_PATH})


def plan_image(stores: Stores, source: Source, image: Image, recipes: Sequence[Recipe]) -> Plan:
    files = image_files(stores, source, image, named_files(recipes))
    return plan_recipes(recipes, files, Launch.from_config(image.config))


def platform_label(source: Source, image: Image) -> str | None:
    """Reports name a platform only where there are several to tell apart."""
    return image.platform if len(source.images) > 1 else None


def open_targets(
    stores: Stores, location: str, platform: str, wanted: Collection[str] = ()
) -> Iterator[Target]:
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
            image_files(stores, source, image, wanted),
            Launch.from_config(image.config),
            BaseReport(source.reference, source.digest),
            platform_label(source, image),
        )


def open_target(stores: Stores, location: str, platform: str, wanted: Collection[str] = ()) -> Target:
    if platform == "all":
        raise UsageError("this command reads one platform", "Name it, as in --platform linux/arm64.")
    return next(open_targets(stores, location, platform, wanted))


def read_serving_copy(target: Target, file: str, python: str | None = None) -> tuple[str, bytes]:
    """The real path and the bytes of the copy of `file` that serves."""
    place = Environment(target.files, target.launch, python).locate(file)
    if not isinstance(place, Found):
        hint = "Check the path; choose among several interpreters with --python, or give an absolute path."
        raise CheckError(why_not_found(file, place).message, hint)
    return place.path, target.files.read(place.path)
