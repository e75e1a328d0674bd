"""Which statement of one version of a file is which of another."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from imagepatch.rewrite.diff.lines import differences
from imagepatch.rewrite.merge.effects import declared
from imagepatch.rewrite.merge.statements import DOCSTRING, Statement, words_of

ALIKE = 0.5
NEARLY_THE_SAME = 0.8
# A body this short, such as `return True`, is the same by chance.
FEW_WORDS = 4
MAX_COMPARED_PAIRS = 40_000
_REDEFINING = re.compile(r"@(?:\w+\.)*(overload|setter|deleter|register\(.*)")

Pair = tuple[Statement, Statement]
Score = Callable[[Statement, Statement], float]


def overlap(these: Counter[str], those: Counter[str]) -> float:
    return 2 * (these & those).total() / (these.total() + those.total() or 1)


def likeness(old: Statement, new: Statement) -> float:
    """From 0 to 1. Definitions go by their names, and so have none."""
    kinds = {each.keyword.replace("elif", "if") for each in (old, new)}
    if old.name or new.name or len(kinds) > 1 or bool(old.children) != bool(new.children):
        return 0
    if old.keyword == "import":
        return float(old.key.partition(" import ")[0] == new.key.partition(" import ")[0])
    whole = overlap(old.words, new.words)
    if old.children:
        heads = (words_of(each.text) - Counter([each.keyword]) for each in (old, new))
        return (1 + whole) / 2 if old.key == new.key else (overlap(*heads) + 2 * whole) / 3
    if declared(old) != declared(new):
        return whole if whole >= NEARLY_THE_SAME else 0
    is_same_role = declared(old) or (old.key.startswith("return") and new.key.startswith("return"))
    return (1 + whole) / 2 if is_same_role else whole


def likeness_or_renaming(old: Statement, new: Statement) -> float:
    """A definition is renamed if its name goes, and just one new name has nearly the same body."""
    if not (old.name and new.name):
        return likeness(old, new)
    return float(_same_body(old, new.siblings) == [new] and _same_body(new, old.siblings) == [old])


def _same_body(definition: Statement, others: Sequence[Statement]) -> list[Statement]:
    """Those under a name that its own version of the block lacks."""
    names, words = {each.name for each in definition.siblings}, _body_words(definition)
    found = (x for x in others if x.keyword == definition.keyword and x.name not in names)
    return [
        x for x in found if words.total() > FEW_WORDS and overlap(words, _body_words(x)) >= NEARLY_THE_SAME
    ]


def _body_words(definition: Statement) -> Counter[str]:
    return sum((each.words for each in definition.children if each.key != DOCSTRING), Counter())


def in_order(old: Sequence[Statement], new: Sequence[Statement], score: Score = likeness) -> Iterator[Pair]:
    """The statements of two blocks that are the same, or else most alike, without any changing places."""
    identities = ([identity(each) for each in side] for side in (old, new))
    i = j = 0
    for gap in differences(*identities):
        yield from zip(old[i : gap.old_start], new[j : gap.new_start], strict=True)
        yield from _most_alike(old[gap.old_start : gap.old_end], new[gap.new_start : gap.new_end], score)
        i, j = gap.old_end, gap.new_end
    yield from zip(old[i:], new[j:], strict=True)


def identity(statement: Statement) -> str:
    """A definition stays itself whatever its body becomes."""
    if not statement.name:
        return statement.whole_key
    return " ".join([*_REDEFINING.findall(statement.text), statement.keyword, statement.name])


def _most_alike(old: Sequence[Statement], new: Sequence[Statement], score: Score) -> list[Pair]:
    if len(old) * len(new) > MAX_COMPARED_PAIRS:
        return []
    scores = sorted((-score(a, b), i, j) for i, a in enumerate(old) for j, b in enumerate(new))
    chosen: list[tuple[int, int]] = []
    for negated, i, j in scores:
        if -negated >= ALIKE and all((i - k) * (j - m) > 0 for k, m in chosen):
            chosen.append((i, j))
    return [(old[i], new[j]) for i, j in sorted(chosen)]


def partners_within(old: Statement, new: Statement) -> dict[Statement, Statement]:
    """For two versions of one scope. Code is also followed out of its order, and into or out of a block."""
    partners: dict[Statement, Statement] = {}

    def pair(pairs: Iterable[Pair]) -> None:
        for a, b in pairs:
            if a not in partners and b not in taken:
                partners[a] = b
                taken.add(b)
                pair(() if a.name else in_order(a.children, b.children))

    taken: set[Statement] = set()
    pair(in_order(old.children, new.children))
    ways: list[Callable[[Statement], str]] = [identity, _own_code, _assigned]
    for way in ways:
        groups: dict[str, tuple[list[Statement], list[Statement]]] = defaultdict(lambda: ([], []))
        for side, scope in enumerate((old, new)):
            for each in scope.walk(into_definitions=False):
                groups[way(each)][side].append(each)
        for key, (these, those) in groups.items():
            if key and len(these) == len(those) == 1:
                if way is identity:
                    _unpair_changed(partners, taken, these[0], those[0])
                pair([(these[0], those[0])])
    return partners


def _own_code(statement: Statement) -> str:
    return "" if statement.name else statement.key


def _assigned(statement: Statement) -> str:
    return "" if statement.name or statement.keyword else " ".join(sorted(declared(statement)))


def _unpair_changed(
    partners: dict[Statement, Statement], taken: set[Statement], old: Statement, new: Statement
) -> None:
    """The one statement that is the same on both sides beats any that is merely alike."""
    if partners.get(old) is not new and not old.children:
        for each in [a for a, b in partners.items() if a is old or b is new]:
            taken.discard(partners.pop(each))
