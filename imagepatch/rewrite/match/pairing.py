"""Decides which old node each node of new code continues, so that it keeps that node's bytes."""

from collections.abc import Sequence

from imagepatch.rewrite.match.matcher import Match
from imagepatch.rewrite.syntax.positions import lines_of, text_of
from imagepatch.rewrite.syntax.view import LIST_SLOTS, Node, Nodes, children, kind, label, slots, walk

_MOST_PAIRS = 100_000
_PUNCTUATED = "Assign AnnAssign AugAssign Return Header Parameter Entry List Tuple Set Dict".split()  # noqa: SIM905


def pair(code: Nodes, match: Match) -> dict[Node, Node]:
    pairing = _Pairing(code, match)
    roots = pairing.filled(code)
    everywhere = len(pairing.fresh) * len(pairing.free) <= _MOST_PAIRS
    pairing.best(*((list(pairing.fresh), list(pairing.free)) if everywhere else (roots, match.nodes)))
    pairing.rest(roots, match.nodes)
    return pairing.pairs


class _Pairing:
    """`fresh` are the unpaired nodes that the new code spells out, and `free` those that the pattern did."""

    def __init__(self, code: Nodes, match: Match) -> None:
        self.fresh = dict.fromkeys(node for node in walk(code) if kind(node) not in ("Hole", "Run"))
        self.free = dict.fromkeys(match.literals)
        self.pairs: dict[Node, Node] = {}
        self._holes = match.holes
        self._scores: dict[tuple[Node, Node], int] = {}

    def filled(self, nodes: Nodes) -> list[Node]:
        runs = (self._holes[str(label(x))] if kind(x) in ("Hole", "Run") else (x,) for x in nodes)
        return [node for run in runs for node in run]

    def best(self, news: Sequence[Node], olds: Sequence[Node]) -> None:
        news, olds = [x for x in news if x in self.fresh], [x for x in olds if x in self.free]
        if len(news) * len(olds) <= _MOST_PAIRS:
            scored = [(score, new, old) for new in news for old in olds if (score := self._score(new, old))]
            for _, new, old in sorted(scored, key=lambda each: -each[0]):
                self._join(new, old)

    def rest(self, news: Sequence[Node], olds: Sequence[Node]) -> None:
        """With no child in common, a node still keeps another's punctuation, and comments their place."""
        unpaired = [x for x in news if x in self.fresh], [x for x in olds if x in self.free]
        for new, old in zip(*unpaired, strict=False):
            sizes = [len(self.filled(tuple(children(new)))), len(news)], [len(children(old)), len(olds)]
            is_alike = kind(old) == "Keyword" or (kind(old) in _PUNCTUATED and sizes[0] == sizes[1])
            if _fits(new, old) and (is_alike or (len(set(lines_of((old,)))) > 1 and "#" in text_of(old))):
                self._join(new, old)

    def _join(self, new: Node, old: Node) -> None:
        if new in self.fresh and old in self.free:
            del self.fresh[new], self.free[old]
            self.pairs[new] = old
            for slot, items in slots(new).items():
                self.best(self.filled(items), slots(old)[slot])
                self.rest(self.filled(items), slots(old)[slot])

    def _score(self, new: Node, old: Node) -> int:
        """How much of the old node the new one has in the same position."""
        if new not in self.fresh or old not in self.free or not _fits(new, old):
            return 0
        if (new, old) not in self._scores:
            total = (
                0 if any(map(self.filled, slots(new).values())) else 3
            )  # a name outweighs a hole beside it
            for slot, items in slots(new).items():
                olds = slots(old)[slot]
                members, free = set(olds), [node for node in olds if node in self.free]
                for index, child in enumerate(self.filled(items)):
                    rivals = free if slot in LIST_SLOTS else olds[index : index + 1]
                    best = max((self._score(child, rival) for rival in rivals), default=0)
                    total += 2 if child in members else best
            self._scores[new, old] = total
        return self._scores[new, old]


def _fits(new: Node, old: Node) -> bool:
    """Whether the old node can be changed into the new one, child by child."""
    if kind(new) != kind(old) or slots(new).keys() != slots(old).keys():
        return False
    has_one_operator = kind(new) in ("BinOp", "Compare") and len(children(new)) == 2
    if label(new) != label(old) and kind(new) != "Header" and not has_one_operator:
        return False
    return all(
        slot in LIST_SLOTS or slot == "returns" or len(nodes) == len(slots(old)[slot])
        for slot, nodes in slots(new).items()
    )
