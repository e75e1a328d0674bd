"""Where each change of a fix goes in the new release's Python file, or why it cannot go there."""

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from imagepatch.formats import Carried
from imagepatch.rewrite.edits import Assertion
from imagepatch.rewrite.merge.bindings import named
from imagepatch.rewrite.merge.changes import Change, Rewording, Splice, changes_in
from imagepatch.rewrite.merge.effects import (
    are_independent,
    declared,
    declared_by,
    is_declaration,
    may_leave,
    uses,
    written,
)
from imagepatch.rewrite.merge.items import merged_statement
from imagepatch.rewrite.merge.lines import merged_lines
from imagepatch.rewrite.merge.moves import MOSTLY_THE_SAME, Follower, Version
from imagepatch.rewrite.merge.pairing import identity, likeness
from imagepatch.rewrite.merge.signs import signs_of
from imagepatch.rewrite.merge.statements import Statement, keys, shifted, text_at
from imagepatch.rewrite.syntax.names import last_name, positional_parameters

CHANGED = "upstream changed this code too"
GONE = "upstream removed or rewrote this code"
TWINS = "upstream has another number of copies of this code"


@dataclass(eq=False)
class Placed:
    """One change, as the text that takes the place of a stretch of the new release's file."""

    verdict: Carried
    target: Version
    start: int
    end: int
    text: str
    detail: str = ""
    file: str = ""
    line: int | None = None
    scope: str = ""
    new_scope: str = ""
    block: Statement | None = None
    """The new release's statement that it changes, or goes into."""
    is_moved: bool = False
    is_cosmetic: bool = False
    is_absorbed: bool = False
    """Another change, or a conflict beside it, has its text."""
    added: Sequence[Statement] = ()
    replaced: Sequence[Statement] = ()
    """The old release's statements whose own text makes way for it."""
    signs: list[Assertion] = field(default_factory=list)
    """What may tell the new release's code here from the old one's, best first."""

    def is_left_out_of(self, resolved: bytes | None) -> bool:
        """Whether a person has kept upstream's side of this conflict, and not the fix's."""
        text, upstream = Version("", resolved).text, self.target.text[self.start : self.end]
        has_fix = bool(self.text) and self.text in text and self.text not in upstream
        return resolved == self.target.content or (upstream in text and not has_fix)

    @property
    def result(self) -> bytes:
        """The new release's file with this change alone."""
        return self.target.encode(self.target.text[: self.start] + self.text + self.target.text[self.end :])


@dataclass
class _Stretch:
    """What each version has between two statements that all three share."""

    block: Statement
    first: int
    upstream: Sequence[Statement]
    old: Sequence[Statement]
    fixed: Sequence[Statement]


class Placer:
    def __init__(self, follower: Follower, old: Version, fixed: Version) -> None:
        self._follower, self._partner, self._old = follower, follower.partner, old
        self._fixed = {follower.root(old): fixed.root}
        self._changes = list(changes_in(old.root, fixed.root, self._fixed))

    def place_all(self) -> Iterator[Placed]:
        for change in self._changes:
            if isinstance(change, Rewording):
                yield from self._comments(change)
                if change.old.key == change.new.key:
                    continue
                placed, near = self._reword(change), change.old
                removed, placed.added, placed.replaced = [near], [change.new], [near]
            else:
                placed = self._splice(change)
                near = (change.parent.children[change.index :] or change.parent.children or [change.parent])[
                    0
                ]
                removed, placed.added = list(change.removed), change.added
                placed.replaced = [x for each in removed for x in (each, *each.walk())]
            scope = change.parent.scope if isinstance(change, Splice) else (near.parent or near).scope
            placed.file, placed.line = self._old.file, self._old.line_at(near.start)
            placed.scope = near.path if removed else scope.path
            if placed.verdict is Carried.MERGED and (reason := next(self._still_needed(removed), None)):
                placed.verdict, placed.detail = Carried.CONFLICT, reason
            if placed.verdict is Carried.MERGED:
                self._compare_surroundings(placed, change, near)
            elif new_scope := self._partner(scope):
                placed.signs += signs_of(removed, new_scope.path, isinstance(change, Splice), lacks=True)
            yield placed

    def _still_needed(self, removed: Sequence[Statement]) -> Iterator[str]:
        """The fix can have mended only the old release's uses of a definition that it removes or renames."""
        for each in (x for x in removed if x.name):
            kept = declared_by(self._fixed[(each.parent or each).scope].walk(into_definitions=False))
            if each.name not in kept and (file := self._follower.new_user_of(each)):
                yield f"it takes away `{each.name}`, which has a new use in {file}"

    def _compare_surroundings(self, placed: Placed, change: Change, near: Statement) -> None:
        old_scope = change.parent.scope if isinstance(change, Splice) else near.scope
        assert placed.block
        scope, same = placed.block.scope, self._partner(old_scope)
        placed.new_scope = scope.path
        if same and scope is not same and old_scope.keyword == "def":
            # In a function that was cut out of the old one, `return` and locals reach less far.
            removed = change.removed if isinstance(change, Splice) else [near]
            names = (written(placed.added) - written(removed)) & set(same.words)
            names |= {
                x for x in _handed_otherwise(same, scope) if uses(placed.added, {x}) > uses(removed, {x})
            }
            if names or may_leave(placed.added, (ast.Return, ast.Yield)):
                placed.verdict, placed.detail = Carried.CONFLICT, f"upstream moved this code to {scope.path}"
                return
        old_loop = _loop_of(change.parent if isinstance(change, Splice) else near)
        if (
            old_loop
            and _loop_of(placed.block) is not self._partner(old_loop)
            and may_leave(placed.added, (ast.Break, ast.Continue))
        ):
            placed.verdict, placed.detail = Carried.CONFLICT, "upstream has put this code into another loop"
            return
        placed.is_moved = placed.target.file != placed.file or placed.new_scope != old_scope.path
        if placed.is_moved:
            placed.detail = f"moved to {' '.join(filter(None, (placed.target.file, placed.new_scope)))}"
            return
        text = placed.target.text
        above, below = text[: placed.start].splitlines(True)[-2:], text[placed.end :].splitlines(True)[:2]
        if "".join([*above, text[placed.start : placed.end], *below]) in self._old.text:
            placed.verdict = Carried.UNCHANGED
        else:
            placed.detail = placed.detail or "upstream changed the code around it"

    def _comments(self, change: Rewording) -> Iterator[Placed]:
        """Comments and layout never make a conflict: where both changed them, upstream's stay."""
        old, fixed = change.old, change.new
        if not (new := self._follower.in_place(old)):
            return
        parts = [("lead", new.top), ("text", new.start)][: 1 + (old.key == fixed.key)]
        for part, start in parts:
            base, ours = (shifted(getattr(each, part), each.indent, new.indent) for each in (old, fixed))
            theirs = getattr(new, part)
            text = merged_lines(base, ours, theirs) if part == "lead" else ours if base == theirs else None
            if text not in (None, theirs):
                target = self._follower.version_of(new)
                yield Placed(
                    Carried.UNCHANGED, target, start, start + len(theirs), text or "", is_cosmetic=True
                )

    def _reword(self, change: Rewording) -> Placed:
        old, fixed, new = change.old, change.new, self._partner(change.old)
        assert old.parent
        if not new:
            return self._splice(Splice(old.parent, old.index, [old], [fixed]))
        text = merged_statement(old, fixed, new)
        ours = shifted(fixed.text, fixed.indent, new.indent)
        placed = Placed(
            Carried.MERGED, self._follower.version_of(new), new.start, new.start + len(new.text), ours
        )
        placed.block = new
        placed.signs = signs_of([new], new.parent.path if new.parent else "", whole=False)
        if not self._is_sure(old) and not self._has_as_many(old, fixed):
            placed.verdict, placed.detail = Carried.CONFLICT, TWINS
        elif new.key == fixed.key or (text == new.text and new.key != old.key):
            placed.verdict = Carried.UPSTREAM
        elif text is None:
            placed.verdict, placed.detail = Carried.CONFLICT, CHANGED
        else:
            placed.text = text
            placed.detail = "upstream changed other parts of the statement" * (new.key != old.key)
        return placed

    def _is_sure(self, old: Statement, is_changed: bool = True) -> bool:
        return self._follower.is_sure(old, is_changed) and all(
            self._follower.is_sure(each) for each in old.ancestors() if each.name and self._partner(each)
        )

    def _has_as_many(self, old: Statement, *fixed: Statement) -> bool:
        """Whether upstream has as many copies of each of these statements as the fixed file has."""
        scope = (old.parent or old).scope
        new = self._partner(scope)
        counts = self._fixed[scope].counts
        return bool(new) and all(new and new.counts[x.key] == counts[x.key] for x in (old, *fixed))

    def _splice(self, change: Splice) -> Placed:
        removed, added = change.removed, change.added
        partners = [each for each in map(self._partner, removed) if each]
        stretch = self._stretch(change.parent, change.index, change.index + len(removed))
        is_found = stretch.block is self._partner(change.parent) or not self._lost(change.parent, stretch)
        if is_found and (upstream := self._upstream_has(change, stretch)):
            return upstream
        if removed and keys(partners) == keys(removed) and _are_adjacent(partners):
            staying = {x.whole_key for each in added for x in each.walk()}
            if not any(self._is_sure(each, each.whole_key not in staying) for each in removed):
                return self._conflict(stretch, TWINS)
            follower = partners[-1].siblings[partners[-1].index + 1 :][:1]
            own = [
                self._partner(x) for x in change.parent.children[removed[-1].index + 1 :][:1] if x.continues
            ]
            if not (follower and follower[0].continues and follower != own):
                return self._replacing(partners, added)
        if not removed and (below := self._cut_out_with_neighbours(change)):
            return self._insert(change, _Stretch(below.scope, below.index, [], [], added))
        if removed or not is_found:
            return self._conflict(stretch, CHANGED if partners else GONE)
        return self._insert(change, stretch)

    def _cut_out_with_neighbours(self, change: Splice) -> Statement | None:
        """For an insertion above the last `return`: its copy in a new function that ends the same way."""
        ending = change.parent.children[change.index - 1 :] if change.index else []
        if change.parent.keyword != "def" or len(ending) != 2 or not may_leave(ending[1:], (ast.Return,)):
            return None
        new, caller = self._partner(ending[0]), self._partner(change.parent)
        if not (new and caller) or new.parent is caller or keys(new.siblings[new.index :]) != keys(ending):
            return None
        calls = [x for x in caller.children if _hands_on(x, new.scope.name, ending[1])]
        if len(calls) != 1 or new.parent is not new.scope:
            return None
        exits = (x for x in new.scope.walk(False) if not x.children and may_leave([x], (ast.Return,)))
        if not Counter(x.key for x in exits) <= change.parent.counts:
            return None  # a new way out would pass the fix by
        # Where the caller goes on, only more of the statement above is sure to belong before that.
        goes_on = keys(caller.children[calls[0].index + 1 :]) not in ([], keys(ending[1:]))
        is_more = all(likeness(ending[0], each) >= MOSTLY_THE_SAME for each in change.added)
        return new.siblings[-1] if is_more or not goes_on else None

    @staticmethod
    def _lost(parent: Statement, stretch: _Stretch) -> bool:
        return any(each in parent.ancestors() for each in stretch.old) or not stretch.block.root.children

    def _replacing(self, statements: Sequence[Statement], added: Sequence[Statement]) -> Placed:
        first = statements[0]
        target = self._follower.version_of(first)
        text = text_at(added, first.indent)
        return Placed(Carried.MERGED, target, first.top, statements[-1].end, text, block=first.parent)

    def _upstream_has(self, change: Splice, stretch: _Stretch) -> Placed | None:
        removed, added, there = change.removed, change.added, keys(stretch.upstream)
        if not all(map(self._has_as_many, removed)):
            return None
        found: Sequence[Statement] = []
        if not added:
            # Something else in its place is a rewrite, unless it is one of many declarations.
            is_bare = there == keys(stretch.fixed) or not there
            names = declared_by(stretch.block.children)
            if any(map(self._partner, removed)) and there != keys(stretch.fixed):
                return None
            if any(self._follower.has_gone_elsewhere(x) for x in removed if not self._partner(x)):
                return None
            if not is_bare and not all(is_declaration(x) and not declared(x) & names for x in removed):
                return None
        elif starts := [at for at in range(len(there)) if there[at : at + len(added)] == keys(added)]:
            found = stretch.upstream[starts[0] : starts[0] + len(added)]
            if len(starts) <= keys(stretch.old).count(added[0].whole_key) and there != keys(stretch.fixed):
                return None
        elif len(added) == 1 and not removed and stretch.block.scope.keyword != "def":
            found = [each for each in stretch.block.children if _provides(each, added[0])][:1]
            if added[0].name and added[0].whole_key in keys(change.parent.children):
                return None  # The old release had that copy too.
        if added and not found:
            return None
        placed = self._at(stretch.block, stretch.first, "", Carried.UPSTREAM)
        placed.signs = signs_of(found, stretch.block.path, whole=True)
        return placed

    def _insert(self, change: Splice, stretch: _Stretch) -> Placed:
        block, added, between = stretch.block, change.added, list(stretch.upstream)
        siblings = change.parent.children
        anchors = siblings[max(change.index - 1, 0) : change.index + 1]
        is_local = block.scope.keyword == "def"
        kept = [each for each in [*anchors, change.parent][:2] if is_local and self._partner(each)]
        if kept and not any(self._is_sure(x, False) for x in kept):
            return self._conflict(stretch, TWINS)
        if not all(self._hides_the_same(each, change, stretch) for each in _in_their_scope(added)):
            return self._conflict(stretch, "it defines again what upstream has changed")
        if rival := self._rival(change, block):
            if len(added) > 1 or rival.parent is not block:
                return self._conflict(stretch, "upstream has added some of the same code")
            placed = self._replacing([rival], added)
            placed.verdict, placed.detail = Carried.CONFLICT, "upstream has added its own version of this"
            placed.signs = signs_of([rival], block.path, whole=False)
            return placed
        clauses = [] if added[0].continues else list(takewhile(lambda each: each.continues, between))
        between = between[len(clauses) :]
        above = [each for each in stretch.old if each.index < change.index]
        below = stretch.old[len(above) :]
        if bool(above) != bool(below) and _is_rewrite(between, (above[::-1] or below), added):
            index = stretch.first + len(clauses) + len(between) * bool(above)
            return self._at(block, index, text_at(added, _indent_in(block, added[0])), Carried.MERGED)
        if between and not are_independent(added, between):
            return self._conflict(stretch, "upstream has put other code at the same place")
        moved = [each for each in stretch.old if self._partner(each)]
        if is_local and stretch.old and (_guards(added, moved) or not _are_unrelated(added, stretch.old)):
            return self._conflict(stretch, "upstream removed or moved the code beside it")
        follows_anchor = change.index > 0 and siblings[change.index - 1] not in stretch.old
        ahead = takewhile(lambda each: not each.name and each.keyword != "import", between)
        is_last = is_local or not follows_anchor
        index = stretch.first + len(clauses) + len(between if is_last else list(ahead))
        return self._at(block, index, text_at(added, _indent_in(block, added[0])), Carried.MERGED)

    def _hides_the_same(self, added: Statement, change: Splice, stretch: _Stretch) -> bool:
        """A second binding of a name replaces its definition, so upstream's change to that would be lost."""
        above = _definitions(change.parent.children[: change.index])
        hidden = (x for x in above if x.name in declared(added))
        for old in (x for x in hidden if not added.name or identity(x) == identity(added)):
            new = self._partner(old)
            if (
                new not in _definitions(stretch.block.children[: stretch.first])
                or new.whole_key != old.whole_key
            ):
                return False
        return True

    def _rival(self, change: Splice, block: Statement) -> Statement | None:
        """New upstream code that is, or binds, what the fix adds. One would repeat or hide the other."""
        old, fixed = (list(x.walk(False)) for x in (change.parent.scope, self._fixed[change.parent.scope]))
        names = written(change.added) - written(old)
        wanted = {x.whole_key for x in change.added if x.keyword != "import"}
        wanted -= {x.whole_key for x in old if not x.name}
        agreed = {x.whole_key for x in fixed if not x.name} - wanted
        for each in block.scope.walk(into_definitions=False):
            key = "" if each.name else each.whole_key
            if key in wanted or (declared(each) & names and each.keyword != "import" and key not in agreed):
                return each
        return None

    def _stretch(self, parent: Statement, first: int, last: int) -> _Stretch:
        """Around these statements of a body. Where the body's own statement is gone, around that."""
        siblings = parent.children
        follow = self._partner if parent.scope.keyword == "def" else self._follower.in_place
        around = [follow(each) for each in (*siblings[:first][-1:], *siblings[last:][:1])]
        blocks = {each.parent if each and not each.name else None for each in around}
        is_wrapped = len(around) == 2 and len(blocks) == 1 and None not in blocks
        block = blocks.pop() if is_wrapped and parent.scope.keyword == "def" else self._partner(parent)
        if not block and parent.parent:
            return self._stretch(parent.parent, parent.index, parent.index + 1)
        block = block or self._follower.root(self._follower.new(self._old.file))

        def anchor(statements: Sequence[Statement], after: int) -> Statement | None:
            shared = ((each, follow(each)) for each in statements if each in self._fixed)
            return next((a for a, b in shared if b and b.parent is block and b.index >= after), None)

        def indexes(old: Statement) -> list[int]:
            return [each.index for each in (old, self._fixed[old], follow(old)) if each]

        above = anchor(siblings[:first][::-1], 0)
        starts = [index + 1 for index in indexes(above)] if above else [0] * 3
        below = anchor(siblings[last:], starts[2])
        ends: Sequence[int | None] = indexes(below) if below else [None] * 3
        bodies = siblings, self._fixed[parent].children, block.children
        old, fixed, upstream = (body[a:b] for body, a, b in zip(bodies, starts, ends, strict=True))
        return _Stretch(block, starts[2], upstream, old, fixed)

    def _at(self, block: Statement, index: int, text: str, verdict: Carried) -> Placed:
        offset = block.children[index - 1].end if index else block.start + len(block.text)
        return Placed(verdict, self._follower.version_of(block), offset, offset, text, block=block)

    def _conflict(self, stretch: _Stretch, detail: str) -> Placed:
        """Either side of it is whole statements, so that taking one leaves valid code."""
        block, fixed, upstream = stretch.block, stretch.fixed, stretch.upstream
        if block.scope.keyword != "def":
            # Among definitions, the neighbours that only one side has are no part of it.
            fixed = [each for each in fixed if each.whole_text not in {x.whole_text for x in stretch.old}]
            names = declared_by([*stretch.old, *fixed])
            rivals = [each.index for each in upstream if not each.name or each.name in names]
            upstream = block.children[rivals[0] : rivals[-1] + 1] if rivals else []
        text = text_at(fixed, _indent_in(block, fixed[0])) if fixed else ""
        placed = self._at(block, upstream[0].index if upstream else stretch.first, text, Carried.CONFLICT)
        placed.end, placed.detail = upstream[-1].end if upstream else placed.end, detail
        placed.signs = signs_of(upstream, block.path, whole=False)
        return placed


def _hands_on(statement: Statement, function: str, ending: Statement) -> bool:
    """Whether it just calls this function, for the result that `ending` returns."""
    match statement.tree.body if statement.tree else None:
        case [ast.Return(ast.Call() as call) | ast.Assign(value=ast.Call() as call)]:
            is_result = all(ending.key == f"return {name}" for name in declared(statement))
            return is_result and last_name(call) == function
    return False


def _handed_otherwise(caller: Statement, function: Statement) -> Iterator[str]:
    """The function's parameters that get something else than the caller has under the same name."""
    if not (head := function.function):
        return
    names = positional_parameters(head)
    nodes = [x for each in caller.walk() for x in each.nodes()]
    own = {x.id for x in nodes if isinstance(x, ast.Name)}
    for call in (x for x in nodes if isinstance(x, ast.Call) and last_name(x.func) == function.name):
        given = [*zip(names, call.args, strict=False), *((x.arg, x.value) for x in call.keywords)]
        yield from (name for name, value in given if name in own and ast.unparse(value) != name)


def _definitions(statements: Sequence[Statement]) -> list[Statement]:
    return [each for each in _in_their_scope(statements) if each.name]


def _in_their_scope(statements: Sequence[Statement]) -> list[Statement]:
    """Also those under an `if` or `try`."""
    return [x for each in statements for x in ([each] if each.name else [each, *each.walk(False)])]


def _loop_of(statement: Statement) -> Statement | None:
    return next((each for each in statement.ancestors() if each.keyword in ("for", "while")), None)


def _are_adjacent(statements: Sequence[Statement]) -> bool:
    first = statements[0]
    return first.siblings[first.index : first.index + len(statements)] == list(statements)


def _are_unrelated(added: Sequence[Statement], gone: Sequence[Statement]) -> bool:
    """New code that guards, feeds or follows up its neighbour must not stay behind without it."""
    return are_independent(added, gone) or (
        all(map(is_declaration, gone)) and not uses(added, written(gone)) and not uses(gone, written(added))
    )


def _guards(added: Sequence[Statement], others: Sequence[Statement]) -> bool:
    """Whether it tests or acts on a value that they read, as `x.sync()` does for `y = x.value`."""
    names = {name for each in others for name in named(each)} - {"self", "cls"}
    return not all(map(is_declaration, added)) and uses(added, names)


def _is_rewrite(found: Sequence[Statement], gone: Sequence[Statement], added: Sequence[Statement]) -> bool:
    """Whether upstream's code stands in for the neighbours on one side, of which the nearest is first."""
    words = sum((each.words for each in found), Counter())
    is_alike = (gone[0].words & words).total() >= MOSTLY_THE_SAME * gone[0].words.total()
    is_aside = all(map(declared, added)) and not uses([*gone, *found], written(added))
    if not found or may_leave(found) != may_leave(gone) or added[0].continues:
        return False
    return (is_alike or is_aside) and not uses(added, written(gone) - (written(found) if is_alike else set()))


def _provides(statement: Statement, wanted: Statement) -> bool:
    if not declared(wanted) or not declared(wanted) <= declared(statement):
        return False
    if statement.keyword == wanted.keyword == "import" and " as " not in statement.key + wanted.key:
        return statement.key.partition(" import ")[0] == wanted.key.partition(" import ")[0]
    return statement.whole_key == wanted.whole_key


def _indent_in(block: Statement, added: Statement) -> str:
    return block.children[0].indent if block.children else added.indent
