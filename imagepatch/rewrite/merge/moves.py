"""Finding an old release's code in a new one, also where it went to another class or file."""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Protocol

from imagepatch.rewrite.merge.effects import declared
from imagepatch.rewrite.merge.pairing import (
    ALIKE,
    NEARLY_THE_SAME,
    identity,
    likeness,
    overlap,
    partners_within,
)
from imagepatch.rewrite.merge.statements import Statement, outline, words_of
from imagepatch.support import parents

# A function that keeps its name and less than this of its body may have become a wrapper.
MERE_NAMESAKE = 0.4
MOSTLY_THE_SAME = 0.65
MANY_WORDS = 100
MOST_LINES_SOUGHT = 5
_DEFINED = re.compile(r"(?:def|class) (\w+)[(:]")


class Release(Protocol):
    """Files by the names that recipes give them."""

    def read(self, file: str) -> bytes | None: ...

    def has_folder(self, name: str) -> bool: ...

    def search(self, beside: str, *texts: str) -> Iterable[str]:
        """The files of the same package and kind that have any of these."""


class Version:
    """One version of a file, as text with plain line ends."""

    def __init__(self, file: str, content: bytes | None) -> None:
        self.file, self.content = file, content
        body = (content or b"").removeprefix(codecs.BOM_UTF8)
        self._start = (content or b"").removesuffix(body)
        self._ending = b"\r\n" if body.count(b"\r\n") == body.count(b"\n") > 0 else b"\n"
        self._is_open = bool(body) and not body.endswith(b"\n")
        self.text = body.replace(self._ending, b"\n").decode(errors="surrogateescape") + "\n" * self._is_open

    @cached_property
    def root(self) -> Statement:
        return outline(self.text)

    def encode(self, text: str) -> bytes:
        """Other text, saved as this file is."""
        is_open = self._is_open and text.endswith(self.text[self.text.rfind("\n", 0, -1) + 1 :])
        body = text.removesuffix("\n" * is_open).encode(errors="surrogateescape")
        return self._start + body.replace(b"\n", self._ending)

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


class Follower:
    def __init__(self, old: Release, new: Release) -> None:
        self._old, self._new = old, new
        self._versions: dict[Statement, Version] = {}
        self.old = cache(lambda file: Version(file, old.read(file)))
        self.new = cache(lambda file: Version(file, new.read(file)))
        self.partner = cache(self._partner)
        self.new_home = cache(self._new_home)
        self._definers = cache(self._files_by_definition)
        self._package_definers = cache(lambda file: self._definers(tuple(old.search(file, "def "))))
        self._helpers_of = cache(self._new_helpers_of)
        self._within = cache(partners_within)

    def root(self, version: Version) -> Statement:
        self._versions[version.root] = version
        return version.root

    def version_of(self, statement: Statement) -> Version:
        return self._versions[statement.root]

    def is_defined(self, beside: str, name: str, definition: str) -> bool:
        """Whether a file of the new release has gained this pattern, as a new base class would."""
        files = (each for each in self._gainers(beside, [name]) if re.search(definition, self.new(each).text))
        return any(not re.search(definition, self.old(each).text) for each in files)

    def new_user_of(self, old: Statement) -> str | None:
        """A file with a use of this definition that it did not have."""
        file, owner = self.version_of(old).file, (old.parent or old).scope
        if owner.keyword == "def":
            return None
        # Of a name that other files define too, only a use near its owner counts.
        definers = self._old.search(file, f"{old.keyword} {old.name}(", f"{old.keyword} {old.name}:")
        is_common = any(each != file for each in definers)
        home = owner.name or PurePosixPath(file.removesuffix("/__init__.py")).stem
        for each in self._new.search(file, old.name):
            is_near = (
                not is_common or each == file or re.search(rf"\b{re.escape(home)}\b", self.new(each).text)
            )
            if is_near and _uses(self.new(each), old.name, owner) - _uses(self.old(each), old.name, owner):
                return each
        return None

    def new_files_with(self, file: str, name: str) -> list[Version]:
        return [self.new(each) for each in dict.fromkeys((file, *self._new.search(file, name)))]

    def only_function(self, file: str, name: str) -> Statement | None:
        """What a call of this name runs, if the old file, or else its package, has just one."""
        homes = self._definers((file,)).get(name) or self._package_definers(file).get(name, [])
        found = [x for x in self.root(self.old(homes[0])).walk() if x.name == name] if len(homes) == 1 else []
        if [x.keyword for x in found] == ["class"]:
            found = [x for x in found[0].children if x.name == "__init__"]
        return found[0] if len(found) == 1 else None

    def _files_by_definition(self, files: tuple[str, ...]) -> dict[str, list[str]]:
        found = defaultdict(list)
        for file in files:
            for name in _DEFINED.findall(self.old(file).text):
                found[name].append(file)
        return found

    def lost_folder(self, file: str) -> str | None:
        """One around it that only the old release has. Nothing would look for the file there."""
        return next(
            (x for x in parents(file) if self._old.has_folder(x) and not self._new.has_folder(x)), None
        )

    def _new_home(self, file: str) -> Version | None:
        """The file itself, or the one new file that is most of it."""
        if self.new(file).content is not None:
            return self.new(file)
        lines = _lines(self.old(file))
        longest = _longest(self.old(file).text)
        names = (name for name in self._new.search(file, *longest) if self._old.read(name) is None)
        alike = [self.new(name) for name in names if overlap(lines, _lines(self.new(name))) >= ALIKE]
        return alike[0] if len(alike) == 1 else None

    def _partner(self, old: Statement) -> Statement | None:
        """What became of a statement."""
        if not old.parent:
            home = self.new_home(self.version_of(old).file)
            return self.root(home) if home else None
        scope = old.parent.scope
        new_scope, same_place = self.partner(scope), self.in_place(old)
        if same_place and (old.keyword != "def" or _alike(old, same_place) >= MERE_NAMESAKE):
            return same_place
        if old.name or (scope.keyword != "def" and old.keyword != "import" and len(declared(old)) == 1):
            return self._moved(old, new_scope, same_place) or same_place
        helpers = self._helpers_of(new_scope) if new_scope and scope.keyword == "def" else []
        found = [x for each in helpers if (x := self._within(scope, each).get(old)) and x.key == old.key]
        return found[0] if len(found) == 1 else None

    def in_place(self, old: Statement) -> Statement | None:
        """Its partner within the same scope, which takes no search."""
        scope = (old.parent or old).scope
        new_scope = self.partner(scope)
        return self._within(scope, new_scope).get(old) if new_scope else None

    def _new_helpers_of(self, function: Statement) -> list[Statement]:
        """The new functions that it calls, which may have been cut out of it."""
        arrivals = self._arrivals(self.version_of(function).file)
        return [x for x in arrivals if x.keyword == "def" and x is not function and x.name in function.words]

    def _moved(self, old: Statement, scope: Statement | None, wrapper: Statement | None) -> Statement | None:
        """The one definition that is new where it stands, and has the old one's name or else its body."""
        found = [each for each in self._namesakes(old) or self._renamed(old) if each is not wrapper]
        if len(found) != 1 or (wrapper and not _always_calls(wrapper, found[0].name)):
            return None
        # A class that lost a method may now inherit it, and then a namesake elsewhere is only a look-alike.
        if scope and scope.keyword == "class" and "(" in scope.key.rpartition("class ")[2]:
            return found[0] if found[0].path.partition(".")[0] in self.version_of(scope).text else None
        return found[0]

    def _namesakes(self, old: Statement) -> list[Statement]:
        file, (name,) = self.version_of(old).file, declared(old)
        sought = [f"{old.keyword} {name}"] if old.name else [f"{name} =", f"{name}:"]
        return [
            x
            for each in self._gainers(file, sought)
            for x in self._arrivals(each, name)
            if _alike(old, x) >= ALIKE
        ]

    def _renamed(self, old: Statement) -> list[Statement]:
        file = self.version_of(old).file
        # Short definitions are alike by chance.
        least = NEARLY_THE_SAME if old.words.total() < MANY_WORDS else MOSTLY_THE_SAME
        arrivals = (x for each in self._gainers(file, _longest(old.whole_text)) for x in self._arrivals(each))
        found = [each for each in arrivals if _alike(old, each) >= least] if old.name else []
        # One that its callers have left behind is only kept for old times' sake.
        was_used = bool(found) and old.root.words[old.name] > 1
        return [each for each in found if not was_used or self._is_used(each)]

    def _is_used(self, new: Statement) -> bool:
        file = self.version_of(new).file
        return new.root.words[new.name] > 1 or any(x != file for x in self._new.search(file, new.name))

    def _gainers(self, file: str, texts: list[str]) -> Iterator[str]:
        """The file, and the others that have any of these more often than they had."""
        yield file
        for each in self._new.search(file, *texts):
            if each != file and any(
                self.new(each).text.count(x) > self.old(each).text.count(x) for x in texts
            ):
                yield each

    def _arrivals(self, file: str, name: str | None = None) -> Iterator[Statement]:
        """What a file declares in the new release, and did not in the old one."""
        known = set(dict(_declarations(self.old(file).root, name)))
        return (each for path, each in _declarations(self.root(self.new(file)), name) if path not in known)

    def is_sure(self, old: Statement, is_changed: bool = True) -> bool:
        """Whether its partner cannot be a twin's. Changed code may have no new twin, left without the fix."""
        new = self.partner(old)
        if not new or not old.parent or not new.parent:
            return bool(new)
        scopes = old.parent.scope, new.parent.scope
        if old.name:
            before, after = (
                sum(identity(x) == identity(one) for x in scope.walk(into_definitions=False) if x.name)
                for one, scope in zip((old, new), scopes, strict=True)
            )
            return before == after
        if is_changed and any(
            _may_stand_in(each, old, new, self.partner(old.parent)) for each in self.look_alikes(old)
        ):
            return False
        before, after = (scope.counts[old.key] for scope in scopes)
        if (after > before and is_changed) or after <= before == 1:
            return after <= before
        steps = [step for step in (-1, 1) if self._is_beside(old, new, step)]
        return new.parent is self.partner(old.parent) and (before == after or len(steps) == 2)

    def look_alikes(self, old: Statement) -> Iterator[Statement]:
        """New statements of its scope that could be this one, reworked."""
        scope = (old.parent or old).scope
        if new_scope := self.partner(scope):
            known = set(self._within(scope, new_scope).values())
            yield from (x for x in new_scope.walk(False) if x not in known and likeness(old, x) >= ALIKE)

    def has_gone_elsewhere(self, old: Statement) -> bool:
        """For one that has no partner: whether it lives on, reworked or in another function or file."""
        if old.name or old.keyword == "import":
            return False
        line = old.text.strip().partition("\n")[0]
        for file in self._gainers(self.version_of(old).file, [line]):
            before, after = (
                Counter(
                    x.path
                    for x in version(file).root.walk()
                    if x.text.lstrip().startswith(line) and x.whole_key == old.whole_key
                )
                for version in (self.old, self.new)
            )
            if after - before:
                return True
        scope = (old.parent or old).scope
        if not (new_scope := self.partner(scope)):
            return False
        # Its kind may be another now, as when an `assert` has become an `if`.
        known = set(self._within(scope, new_scope).values())
        homes = [new_scope, *(self._helpers_of(new_scope) if scope.keyword == "def" else ())]
        fresh = (x for home in homes for x in home.walk(False) if x not in known and not x.name)
        is_reworked = scope.keyword == "def" and any(overlap(old.words, x.words) >= ALIKE for x in fresh)
        return is_reworked or any(self.look_alikes(old))

    def _is_beside(self, old: Statement, new: Statement, step: int) -> bool:
        these, those = (x.siblings[max(x.index + step, 0) : x.index + step + 1] for x in (old, new))
        return [self.in_place(each) for each in these] == those


def _declarations(scope: Statement, name: str | None) -> Iterator[tuple[str, Statement]]:
    """Outside functions, by dotted name: the definitions, or else whatever defines or assigns `name`."""
    for each in scope.walk(into_definitions=False):
        if each.name and name in (None, each.name):
            yield each.path, each
        elif name and each.text.lstrip().startswith(name) and declared(each) == {name}:
            yield f"{each.path}.{name}", each
        if each.keyword == "class":
            yield from _declarations(each, name)


def _uses(version: Version, name: str, owner: Statement) -> Counter[str]:
    """The statements that name it. A subclass that overrides a method counts, as it expects to be called."""
    use = re.compile(rf"[.'\"]{name}\b" if owner.name else rf"(?<!def )(?<!class )\b{name}\b")
    found, heirs = Counter[str](), set[str]()
    for each in version.root.walk():
        if each.keyword == "class" and words_of(each.text).keys() & {owner.name, *heirs}:
            heirs.add(each.name)
    for each in (x for x in version.root.walk() if name in x.text):
        if each.name == name and (each.parent or each).scope.name in heirs - {owner.name}:
            found[each.path] += 1
        elif use.search(each.key):
            found["import" if each.keyword == "import" else each.key] += 1
    return found


def _always_calls(function: Statement, name: str) -> bool:
    """A call in one branch leaves the others without the fix."""
    for each in function.walk(into_definitions=False):
        if name in words_of(each.text):
            blocks = takewhile(lambda x: x is not function, each.ancestors())
            if all(x.keyword in ("", "with", "try") for x in blocks):
                return True
    return False


def _may_stand_in(other: Statement, old: Statement, new: Statement, block: Statement | None) -> bool:
    """Whether a look-alike took the place of code that went into a branch, or binds its name again."""
    if new.scope.keyword != "def":
        return bool(declared(old) & declared(other))
    return new.parent is not block and not (old.children and new.key != old.key)


def _alike(old: Statement, new: Statement) -> float:
    if old.keyword != new.keyword:
        return 0
    return overlap(old.words - Counter([old.name]), new.words - Counter([new.name]))


def _longest(text: str) -> list[str]:
    return sorted(sorted({line.strip() for line in text.split("\n")} - {""}), key=len)[-MOST_LINES_SOUGHT:]


def _lines(version: Version) -> Counter[str]:
    return Counter(filter(None, map(str.strip, version.text.split("\n"))))
