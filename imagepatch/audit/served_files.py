"""An image's or a container's files, as its Python will find them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from imagepatch.formats import AuditRow, Check, not_run
from imagepatch.image import ImageFiles
from imagepatch.python_env import Environment, Found, Launch, bytecode_of, stale_bytecode
from imagepatch.support import Files, Kind, content_at, real_path


@dataclass
class ServedFiles:
    files: Files
    launch: Launch
    image_files: ImageFiles
    """The same as `files`, except for a container."""

    def __post_init__(self) -> None:
        self.environment = cache(partial(Environment, self.files, self.launch))

    def bypasses(self, names: Sequence[str], python: str | None, edited: Sequence[str]) -> Iterator[str]:
        """What Python would run in place of these files, whatever they hold. `edited` are the recipe's."""
        yield from self.mounted_over(names, (), python)
        environment = self.environment(python)
        for name, place in self._found(names, python):
            if place.shadowed_by and not environment.rivals(name):
                yield f"Python imports {place.shadowed_by} instead of {place.path}"
            for rival in environment.likelier_rivals(name):
                fixed = (each.path for _, each in self._found(edited, python))
                if rival not in fixed and content_at(self.files, rival) != content_at(self.files, place.path):
                    yield f"{rival} is likelier to serve than {place.path}. Make the recipe edit both"
            stale = stale_bytecode(environment, place.path, [name])
            if self.files is not self.image_files and self._is_from_image(place.path):
                # Only the image tells times and layers.
                in_image = stale_bytecode(Environment(self.image_files, self.launch), place.path, [name])
                stale += filter(self._is_from_image, in_image)
            for compiled in stale:
                yield f"Python would run the stale bytecode {compiled} instead of {place.path}"

    def doubts(self, recipe: str, names: Iterable[str], python: str | None) -> Iterator[Check]:
        """What the files cannot show about a fix that they hold."""
        image = self.image_files
        for name, place in self._found(names, python):
            if rivals := self.environment(python).rivals(name):
                reason = f"the recipe gives this path, but {' or '.join(rivals)} may serve instead"
                yield not_run(f"{place.path} is the copy that serves", reason, recipe)
            if not self._is_from_image(place.path):
                reason = (
                    "the file comes from a mount or was changed in the container, perhaps after its import"
                )
                yield not_run(f"the server loaded {place.path} as it is now", reason, recipe)
                continue
            for compiled in sorted(bytecode_of(self.environment(python), [place.path], [name])):
                if image.stat(compiled) and image.layer_of(compiled) > image.layer_of(place.path):
                    reason = (
                        "a later layer added it, and an audit runs no Python of the image to compare them"
                    )
                    yield not_run(f"{compiled} was compiled from the fixed source", reason, recipe)

    def mounted_over(
        self, names: Iterable[str], packages: Iterable[str], python: str | None
    ) -> Iterator[str]:
        """The mounts that may hide these files or whole packages, where what they hold cannot be read."""
        yield from ()

    def add_unseen(self, row: AuditRow) -> None:
        """Add what these files cannot show to a row that was judged. An image or a container shows all."""

    def newer_than(self, path: str, names: Iterable[str], python: str | None) -> Iterator[str]:
        """Those of the files that came after the image got `path`, in a layer or in the container."""
        image = self.image_files
        if image.stat(path := real_path(image, path)):
            for _, place in self._found(sorted(names), python):
                if self.is_replaced(place.path) or image.layer_of(place.path) > image.layer_of(path):
                    yield place.path

    def is_replaced(self, path: str) -> bool:
        """Whether a container has a file that is not its image's."""
        return path.startswith("/") and bool(self.files.stat(path)) and not self._is_from_image(path)

    def _found(self, names: Iterable[str], python: str | None) -> Iterator[tuple[str, Found]]:
        for name in names:
            if isinstance(place := self.environment(python).locate(name), Found):
                yield name, place

    def _is_from_image(self, path: str) -> bool:
        if self.files is self.image_files:
            return True
        here, there = self.files.stat(path), self.image_files.stat(path)
        return bool(
            here
            and there
            and here.kind is there.kind is Kind.FILE
            and here.size == there.size
            and self.files.read(path) == self.image_files.read(path)
        )
