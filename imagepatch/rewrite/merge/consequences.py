"""Changes that merge cleanly, yet lean on something that the new release has taken away or rebound."""

import ast
import copy
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import takewhile

from imagepatch.formats import Carried
from imagepatch.rewrite.check.safety_net import review
from imagepatch.rewrite.merge.bindings import bound, meaning, named, parameters
from imagepatch.rewrite.merge.branches import takers
from imagepatch.rewrite.merge.callees import broken_calls
from imagepatch.rewrite.merge.effects import declared, declared_by
from imagepatch.rewrite.merge.moves import Follower, Version
from imagepatch.rewrite.merge.numbering import aliases, callee_name, calls_reaching, displaced
from imagepatch.rewrite.merge.placing import GONE, Placed
from imagepatch.rewrite.merge.statements import Statement, outline
from imagepatch.rewrite.merge.writing import assembled, without_overlaps
from imagepatch.rewrite.results import Finding

_CARRIED = (Carried.UNCHANGED, Carried.MERGED)


def check_merged(
    placed: Sequence[Placed],
    follower: Follower,
    fixed: Mapping[str, Version],
    whole_files: Mapping[str, bytes | None],
    is_python: Callable[[str, bytes], bool],
) -> list[Placed]:
    """Makes conflicts of them. An import that the fix's code needs is added instead, and returned."""
    checker = _Checker(placed, follower, fixed, whole_files)
    checker.leave_out_imports()
    for check in (checker.lost_by, checker.rebound_by, checker.renumbered_by, checker.defeated_by):
        carried = [each for each in placed if each.verdict in _CARRIED and each.added]
        for each, reason in [(each, next(check(each), "")) for each in carried]:
            if reason:
                each.verdict, each.detail = Carried.CONFLICT, reason
    imports = []
    for target in dict.fromkeys(each.target for each in placed):
        if target.content and is_python(target.file, target.content):
            imports += checker.run_safety_net(target)
    return imports


class _Checker:
    def __init__(
        self,
        placed: Sequence[Placed],
        follower: Follower,
        fixed: Mapping[str, Version],
        whole_files: Mapping[str, bytes | None],
    ) -> None:
        self._placed, self._follower, self._fixed, self._whole_files = placed, follower, fixed, whole_files
        self._merged, self._edits = cache(self._merge), cache(self._carried_to)
        self._once_placed = cache(self._find_once_placed)

    def _carried_to(self, file: str) -> list[Placed]:
        edits = without_overlaps([each for each in self._placed if each.target.file == file])
        return [each for each in edits if each.verdict in _CARRIED]

    def _merge(self, file: str) -> Version:
        new, edits = self._follower.new(file), self._edits(file)
        return Version(file, new.encode(assembled(new, edits))) if edits else new

    def _find_once_placed(self, change: Placed) -> dict[Statement, Statement]:
        """Each statement that it adds, with that statement in the merged file."""
        file = change.target.file
        start = _once_merged(change.start, takewhile(lambda each: each is not change, self._edits(file)))
        there = (x for x in self._merged(file).root.walk() if start <= x.start < start + len(change.text))
        return dict(zip((x for each in change.added for x in (each, *each.walk())), there, strict=False))

    def defeated_by(self, change: Placed) -> Iterator[str]:
        """The fix's branches must keep their cases, and its calls must fit what they call."""
        pairs = self._once_placed(change) if change in self._edits(change.target.file) else {}
        for own in (x for each in change.added for x in (each, *each.walk())):
            merged = pairs.get(own, own)
            for test in takers(own, merged, change.replaced):
                yield f"upstream first tests `{test}`, which may take the cases of the fix's branch"
            yield from broken_calls(own, merged, change.replaced, change.file, self._follower)

    def renumbered_by(self, change: Placed) -> Iterator[str]:
        """An enum member must keep a value of its own, and a new call must reach the same parameters."""
        file, own = change.target.file, next((x for x in change.added if not x.name), change.added[0])
        if (
            not change.block
            or change not in self._edits(file)
            or not (own.name or own.scope.keyword == "class")
        ):
            return
        ours, theirs, merged = own.scope, change.block.scope, self._once_placed(change).get(own, own).scope
        if merged.name != theirs.name:
            return
        for first, second in sorted(aliases(merged) - aliases(ours) - aliases(theirs)):
            yield f"once merged, `{first}` and `{second}` have one value"
        for side, who in ((ours, "the fix"), (theirs, "upstream")):
            if moved := displaced(side, merged):
                name = callee_name(side)
                files = self._fixed.values() if side is ours else self._follower.new_files_with(file, name)
                if self._has_new_call(name, moved[0], list(files)):
                    yield f"once merged, `{moved[1]}` has another position, and {who} passes it by position"

    def _has_new_call(self, name: str, position: int, side: list[Version]) -> bool:
        """One whose argument the merge leaves at this position."""
        calls = calls_reaching(position, name, side)
        calls -= calls_reaching(position, name, (self._follower.old(each.file) for each in side))
        homes = {*(each.file for each in side), *(each.target.file for each in self._placed)}
        kept = calls_reaching(position, name, map(self._merged, homes if calls else ()))
        return any(x[position:][:1] == y[position:][:1] for x in calls for y in kept)

    def rebound_by(self, change: Placed) -> Iterator[str]:
        """Once merged, neither side's new code may see a binding that it did not see on its own side."""
        file, edits = change.target.file, self._edits(change.target.file)
        merged = {each.start: each for each in self._merged(file).root.walk()}
        pairs = self._once_placed(change)
        shared = {"_"}.union(*map(named, change.replaced))
        if (first := change.added[0]) in pairs:
            shared |= _read_above(first, pairs[first])
        for own, now in pairs.items() if change in edits else ():
            for name in sorted(named(own) - shared):
                was = meaning(name, own, change.file, lambda x: self._fixed.get(x) or self._follower.old(x))
                if gained := meaning(name, now, file, self._merged) - was:
                    place = " in a base class" * ("inherited" in gained)
                    yield f"upstream has a new binding of `{name}`{place}"
        had, has = ({"_"}.union(*map(bound, x), *map(parameters, x)) for x in (change.replaced, pairs))
        for name in sorted(has - had - {"self"}):
            for use in self._new_uses(name, change):
                now = merged.get(_once_merged(use.start, edits), use)
                if meaning(name, now, file, self._merged) - meaning(name, use, file, self._follower.new):
                    yield f"it binds `{name}`, which upstream's new code uses"

    def _new_uses(self, name: str, change: Placed) -> list[Statement]:
        """Another copy of a statement that read the name is meant to get what the first one gets."""
        scope = change.block.scope if change.block else change.target.root
        is_local = scope.keyword == "def" and f"global {name}" not in scope.whole_text
        roots = self._follower.old(change.file).root, scope if is_local else scope.root
        old, new = ([x for x in each.walk() if name in x.text and name in named(x)] for each in roots)
        known = {x for x in map(self._follower.partner, old if new else ()) if x}
        copies = {(x.scope, x.key) for x in known if name not in bound(x)}
        return [x for x in new if x not in known and (x.scope, x.key) not in copies]

    def lost_by(self, change: Placed) -> Iterator[str]:
        """What the safety net cannot see: attributes, and the other end of an import."""
        for chain in dict.fromkeys(re.findall(r"(?<![\w.])\w+(?:\.\w+)+", change.text)):
            for dot in re.finditer(r"\.(\w+)", chain):
                if detour := self._detour_to(chain[: dot.start()], dot[1], change):
                    yield f"it uses `{chain[: dot.end()]}`, where upstream now has `{detour}`"
        for name in dict.fromkeys(re.findall(r"\b(?:self|cls)\.(\w+)", change.text)):
            yield from self._lost_attribute(name, change)
        for each in (x for statement in change.added for x in (statement, *statement.walk())):
            if each.keyword == "import" and each.text.strip().partition("\n")[0] in change.text:
                yield from self._lost_imports(each, change)

    def _lost_attribute(self, name: str, change: Placed) -> Iterator[str]:
        definition, target = _definition_of(name), change.target
        if re.search(rf"\b{name}\b", target.text):
            return
        definers = [x for x in self._placed if x.file == change.file and re.search(definition, x.text)]
        if any(
            x.target is target and (not change.is_moved or _class_of(x) == _class_of(change))
            for x in definers
        ):
            return
        if re.search(definition, self._follower.old(change.file).text):
            if not self._follower.is_defined(target.file, name, definition):
                yield f"it uses `{name}`, which upstream has removed"
        elif definers and change.is_moved:
            yield f"its code has moved, and `{name}`, which the fix adds for it, has not"

    def _detour_to(self, owner: str, name: str, change: Placed) -> str:
        """As `self.state.rank` for `self.rank`. If it is defined elsewhere, only its uses show the move."""
        around = change.block.ancestors() if change.block else ()
        code = next((each.whole_text for each in around if each.keyword == "class"), change.target.text)
        start, old = rf"(?<![\w.]){re.escape(owner)}\.", self._follower.old(change.file).text
        # Few chains have a detour, so that is asked before the slower searches.
        detours = re.findall(rf"{start}\w+\.{name}\b", code) if f"{owner}.{name}" in old else []
        direct = rf"{start}{name}\b"
        if not detours or re.search(direct, code) or not re.search(direct, old):
            return ""
        if owner == "self" and re.search(_definition_of(name), code):
            return ""
        return next((each for each in detours if each not in old), "")

    def leave_out_imports(self) -> None:
        """Names that the fix adds to an import that is gone are imported wherever its code needs them."""
        for change in self._placed:
            if change.detail == GONE and change.added and all(x.keyword == "import" for x in change.added):
                names = declared_by(change.added) - declared_by(self._follower.old(change.file).root.children)
                users = [x for each in self._placed if each is not change for x in each.added]
                if names and not change.scope and all(any(name in x.words for x in users) for name in names):
                    change.verdict, change.detail = Carried.MERGED, "the import goes where it is needed"
                    change.is_absorbed, change.text = True, change.target.text[change.start : change.end]

    def _lost_imports(self, statement: Statement, change: Placed) -> Iterator[str]:
        match statement.tree.body if statement.tree else None:
            case [ast.ImportFrom(module, names, level)]:
                wanted = [alias.name for alias in names if alias.name in change.text]
            case [ast.Import([ast.alias(module), *_])]:
                wanted, level = [], 0
            case _:
                return
        for name in ["", *wanted]:
            before = _module_files(change.file, module or "", level, name)
            after = _module_files(change.target.file, module or "", level, name)
            if any(_has(self._follower.old(file).content, word) for file, word in before) and not any(
                _has(self._finished(file), word) for file, word in after
            ):
                dotted = ".".join(filter(None, (module, name)))
                yield f"it imports {dotted}, which upstream has moved or removed"

    def _finished(self, file: str) -> bytes | None:
        content = self._whole_files.get(file, self._follower.new(file).content)
        added = "".join(each.text for each in self._placed if each.target.file == file)
        return None if content is None else content + added.encode(errors="surrogateescape")

    def run_safety_net(self, target: Version) -> list[Placed]:
        own = [each for each in self._placed if each.target is target]
        imports: list[Placed] = []
        findings = self._new_findings(target, own)
        for name in dict.fromkeys(x.key.split()[1] for x in findings if x.key.startswith("undefined ")):
            imports += self._import_of(name, target, own)
        for finding in self._new_findings(target, own + imports) if imports else findings:
            self._blame(finding, own)
        return imports

    def _new_findings(self, target: Version, changes: Sequence[Placed]) -> list[Finding]:
        """Without those that the fix has on the old release too, which its recipe allows."""
        edits = without_overlaps(changes)
        if not any(each.verdict in _CARRIED for each in edits):
            return []
        findings = list(review(target.content, target.encode(assembled(target, edits)), target.file).findings)
        for file in (
            dict.fromkeys(each.file for each in changes if each.file in self._fixed) if findings else ()
        ):
            known = review(self._follower.old(file).content, self._fixed[file].content or b"", file).findings
            findings = [
                x for x in findings if x.key.split()[:2] not in [one.key.split()[:2] for one in known]
            ]
        # With a conflict open, a name may be bound on the fix's side of it.
        sides = [outline(each.text) for each in edits if each.verdict is Carried.CONFLICT]
        names = {name for side in sides for x in side.walk() for name in bound(x) | parameters(x)}
        return [x for x in findings if not (x.key.startswith("undefined ") and x.key.split()[1] in names)]

    def _import_of(self, name: str, target: Version, changes: Sequence[Placed]) -> list[Placed]:
        """As the fixed file had it, after the imports at the top of the file that now has the code."""
        users = [each for each in changes if each.added and re.search(rf"\b{name}\b", each.text)]
        tops = [each for user in users for each in self._fixed[user.file].root.children]
        found = next((each for each in tops if each.keyword == "import" and name in declared(each)), None)
        if not found or not found.tree:
            return []
        node = found.tree.body[0]
        assert isinstance(node, ast.Import | ast.ImportFrom)
        alone = copy.copy(node)
        alone.names = [each for each in node.names if (each.asname or each.name.partition(".")[0]) == name]
        text = ast.unparse(alone) + "\n"
        body = target.root.children
        first = next((each for each in body if each.name), body[-1])
        above = [each for each in body[: first.index] if each.keyword == "import" or each.key[:1] in "'\""]
        offset = above[-1].end if above else body[0].start
        placed = Placed(Carried.MERGED, target, offset, offset, text, f"the fix's code needs `{name}` here")
        placed.file = users[0].file
        return [] if any(self._lost_imports(found, placed)) else [placed]

    @staticmethod
    def _blame(finding: Finding, changes: Sequence[Placed]) -> None:
        carried = [each for each in changes if each.verdict in _CARRIED and not each.is_cosmetic]
        lines = [excerpt.text.strip() for excerpt in finding.excerpts if excerpt.text.strip()]
        at_fault = [each for each in changes if any(line in each.text for line in lines)]
        for each in at_fault or carried:
            if each in carried:
                each.verdict, each.detail = Carried.CONFLICT, f"once merged, {finding.message}"


def _read_above(own: Statement, merged: Statement) -> set[str]:
    """Upstream means an unchanged statement to get any new value, and so does code that follows it up."""
    if not (own.index and merged.index):
        return set()
    was, now = (each.siblings[each.index - 1] for each in (own, merged))
    return named(was) - bound(was) if was.key == now.key and not was.children else set()


def _definition_of(attribute: str) -> str:
    return rf"def {attribute}\(|\.{attribute}\s*(:[^=\n]+)?=(?!=)|\n[ \t]+{attribute}\s*[:=]"


def _once_merged(offset: int, edits: Iterable[Placed]) -> int:
    return offset + sum(len(x.text) - (x.end - x.start) for x in edits if x.end <= offset)


def _class_of(change: Placed) -> str:
    return change.new_scope.partition(".")[0]


def _module_files(importer: str, module: str, level: int, name: str) -> list[tuple[str, str]]:
    """The files that could provide a name, each with the word that it would have to hold."""
    folder = posixpath.normpath(posixpath.join(importer, *[".."] * level)) if level else ""
    path = posixpath.normpath(posixpath.join(folder, *module.split(".")))
    places = [(path, name), (f"{path}/{name}", "")] if name else [(path, "")]
    return [(stem + ending, word) for stem, word in places for ending in (".py", "/__init__.py")]


def _has(content: bytes | None, word: str) -> bool:
    return content is not None and bool(
        not word or re.search(rb"\b%s\b|import \*" % re.escape(word).encode(), content)
    )
