"""What a fix does to a file, as changes that are each whole in the syntax tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from imagepatch.rewrite.merge.effects import is_declaration
from imagepatch.rewrite.merge.pairing import in_order, likeness_or_renaming
from imagepatch.rewrite.merge.statements import Statement


@dataclass(frozen=True, eq=False)
class Rewording:
    """A statement's own text changes, or the comments above it. Its body has changes of its own."""

    old: Statement
    new: Statement


@dataclass(frozen=True, eq=False)
class Splice:
    """In the body of `parent`, from `index` on, whole statements make way for others."""

    parent: Statement
    index: int
    removed: Sequence[Statement]
    added: Sequence[Statement]


Change = Rewording | Splice


def changes_in(old: Statement, new: Statement, pairs: dict[Statement, Statement]) -> Iterator[Change]:
    """In the bodies of two versions of a statement. `pairs` gains what each one that stays becomes."""
    i = j = 0
    for a, b in in_order(old.children, new.children, likeness_or_renaming):
        yield from _splices(old, i, old.children[i : a.index], new.children[j : b.index])
        pairs[a] = b
        if (a.lead, a.text.strip()) != (b.lead, b.text.strip()):
            yield Rewording(a, b)
        if a.whole_text != b.whole_text:
            yield from changes_in(a, b, pairs)
        i, j = a.index + 1, b.index + 1
    yield from _splices(old, i, old.children[i:], new.children[j:])


def _splices(
    old: Statement, index: int, removed: Sequence[Statement], added: Sequence[Statement]
) -> Iterator[Splice]:
    """Declarations are judged one by one, since upstream may have taken only some."""
    if not removed and old.scope.keyword != "def" and all(map(is_declaration, added)):
        yield from (Splice(old, index, [], [each]) for each in added)
    elif not added and all(map(is_declaration, removed)):
        yield from (Splice(old, each.index, [each], []) for each in removed)
    elif removed or added:
        yield Splice(old, index, removed, added)
