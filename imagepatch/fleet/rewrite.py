"""Giving services other images. An edit counts only once the files have been read again with it."""

import difflib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from imagepatch.errors import UsageError
from imagepatch.fleet.files.edits import Edit, Way, applied
from imagepatch.fleet.files.image_fields import split_image
from imagepatch.fleet.kubernetes.kustomize import FILE_NAMES
from imagepatch.fleet.read import Fleet
from imagepatch.fleet.service import Service
from imagepatch.recipe import decoded
from imagepatch.rewrite import unified_diff

_SECRET = re.compile(r"(?im)^ .*(token|key|secret|pass|pwd|cred|auth|://.*@)")
_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


class FileChange(NamedTuple):
    path: Path
    before: bytes
    after: bytes
    holds_variables: bool = False

    @property
    def diff(self) -> str:
        """It goes to logs and pull requests, so a secret near a changed variable costs the context."""
        is_utf8 = b"\0" not in self.before
        before, after = (each if is_utf8 else decoded(each, self.path).encode() for each in self[1:3])
        path = os.path.relpath(self.path)
        # Under a `diff --git` line, `git apply` in a subfolder passes over the change in silence.
        diff = unified_diff(before, after, path).partition("\n")[2]
        if self.holds_variables and _SECRET.search(diff):
            old, new = (re.findall(r".*\n|.+", each.decode(errors="replace")) for each in (before, after))
            lines = difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", n=0)
            return "".join(x if x.endswith("\n") else f"{x}\n\\ No newline at end of file\n" for x in lines)
        return diff


class Rewrite(NamedTuple):
    files: list[FileChange]
    instructions: dict[str, str]
    """By service, what to set where no file could be changed for it."""


def rewrite_fleet(fleet: Fleet, images: Mapping[str, str]) -> Rewrite:
    """`images` gives a name with its digest, by service name. The rest are left alone. Nothing is written."""
    search = _Search(fleet, images)
    search.run()
    ways = {at: way for at, way in search.chosen.items() if not any(edit.by_hand for edit in way)}
    if not search.holds(ways):
        ways = {}
    texts = applied(_edits(ways), fleet.documents) or {}
    after = fleet.read(fleet.documents.with_texts(texts)) if texts else fleet.listed
    steps: dict[str, list[str]] = defaultdict(list)
    for at, wanted in search.wanted.items():
        if not _is_at(after[at], wanted):
            service, way = fleet.listed[at], search.chosen.get(at)
            steps[service.name] += [edit.says for edit in way] if way else [_advice(service, wanted)]
    sentences = {name: ", and ".join(dict.fromkeys(each)) for name, each in steps.items()}
    return Rewrite(
        [_change(fleet, file, text) for file, text in sorted(texts.items())],
        {name: f"{each[0].upper()}{each[1:]}" for name, each in sentences.items()},
    )


def _edits(ways: Mapping[int, Way]) -> Iterator[Edit]:
    return (edit for way in ways.values() for edit in way)


def _entangled(ways: Mapping[int, Way]) -> list[dict[int, Way]]:
    """Those that edit one place stand or fall together."""
    groups: list[tuple[set[object], dict[int, Way]]] = []
    for at, way in ways.items():
        places: set[object] = {(edit.file, edit.start) for edit in way}
        group = {at: way}
        for other in [each for each in groups if each[0] & places]:
            groups.remove(other)
            places, group = other[0] | places, other[1] | group
        groups.append((places, group))
    return [group for _, group in groups]


def _is_at(service: Service, wanted: str) -> bool:
    """With a digest the tag is only a label, and some places have no room for it, or need one."""
    found = service.image or ""
    return found == wanted or ("@" in wanted and split_image(found)[::2] == split_image(wanted)[::2])


def _advice(service: Service, wanted: str) -> str:
    path = Path(service.file)
    if service.may_be_built:
        return (
            f"remove its `build` in {path}, as Compose cannot build to a digest, and set `image` to {wanted}"
        )
    if path.name in FILE_NAMES:
        return f"give it the image {wanted} by an `images` entry or a patch of its own in {path}"
    return f"give it an image of its own in {path}, as others share the place that names it: {wanted}"


def _change(fleet: Fleet, file: str, text: str) -> FileChange:
    before, old = fleet.documents.contents[file], fleet.documents.texts[file]
    encoding = next(each for each in _ENCODINGS if before.endswith(old.encode(each)))
    path = Path(os.path.realpath(file) if Path(file).is_symlink() else file)
    after = before.removesuffix(old.encode(encoding)) + text.encode(encoding)
    return FileChange(path, before, after, file in fleet.documents.env_files)


class _Search:
    """Services are known by their places in `fleet.listed`, which no edit to an image changes."""

    def __init__(self, fleet: Fleet, images: Mapping[str, str]) -> None:
        self._fleet = fleet
        self.wanted = {
            at: images[each.name]
            for at, each in enumerate(fleet.listed)
            if each.name in images and each.image and not _is_at(each, images[each.name])
        }
        self.chosen: dict[int, Way] = {}

    def run(self) -> None:
        untried = {at: self._ways(self._fleet.listed[at], wanted) for at, wanted in self.wanted.items()}
        while untried:
            proposals = {
                at: way for at in untried if at not in self.chosen and (way := next(untried[at], None))
            }
            untried = {at: untried[at] for at in proposals}
            self._choose(_entangled(proposals))

    def _ways(self, service: Service, wanted: str) -> Iterator[Way]:
        path = Path(service.file)
        for way in filter(None, () if service.may_be_built else service.ways(wanted)):
            if path.name in FILE_NAMES and not all(map(self._is_given, way)):
                # Overlays that were not read may share that base.
                old = split_image(service.image or "")[0]
                says = f"run `kustomize edit set image {old}={wanted}` in {path.parent}"
                way = tuple(edit._replace(says=says, by_hand=True) for edit in way)
            yield way

    def _is_given(self, edit: Edit) -> bool:
        return any(Path(edit.file).resolve().is_relative_to(folder) for folder in self._fleet.folders)

    def _choose(self, groups: list[dict[int, Way]]) -> None:
        """Most fit together, so one reading confirms them all. Halving finds those that do not."""
        ways = self.chosen | {at: way for group in groups for at, way in group.items()}
        if not groups or self.holds(ways):
            self.chosen = ways
        elif len(groups) > 1:
            self._choose(groups[: len(groups) // 2])
            self._choose(groups[len(groups) // 2 :])

    def holds(self, ways: Mapping[int, Way]) -> bool:
        """Whether these services get their images, no other gets a wrong one, and nothing else differs."""
        texts = applied(_edits(ways), self._fleet.documents)
        if texts is None:
            return False
        documents = self._fleet.documents.with_texts(texts)
        try:
            after = self._fleet.read(documents)
        except UsageError:
            return False
        if len(after) != len(self._fleet.listed) or documents.rest != self._fleet.documents.rest:
            return False
        return all(
            (at in self.wanted and _is_at(new, self.wanted[at]) and not old.may_be_built)
            or (at not in ways and (new.image, new.problem) == (old.image, old.problem))
            for at, (old, new) in enumerate(zip(self._fleet.listed, after, strict=True))
        )
