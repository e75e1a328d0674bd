"""Decides which old node each node of new code continues, so that it keeps that node's bytes."""

from collections.abc import Sequence

from imagepatch.rewrite.nodes import LIST_SLOTS, Node
from imagepatch.rewrite.precedence import are_peers

_MOST_PAIRS = 100_000


class Pairing:
    """`fresh` are the nodes that the recipe spells out, and `literals` those that its pattern did."""

    def __init__(self, fresh: Sequence[Node], literals: Sequence[Node]) -> None:
        self._fresh = dict.fromkeys(node for node in fresh if not _has_comments(node))
        self._free = dict.fromkeys(literals)
        self._scores: dict[tuple[Node, Node], int] = {}

    def pair(self, roots: Sequence[Node], old_roots: Sequence[Node]) -> None:
        everywhere = len(self._fresh) * len(self._free) <= _MOST_PAIRS
        self._pair_best(
            list(self._fresh) if everywhere else roots, list(self._free) if everywhere else old_roots
        )
        self._pair_rest(roots, old_roots)

    def _pair_best(self, news: Sequence[Node], olds: Sequence[Node]) -> None:
        news, olds = [n for n in news if n in self._fresh], [o for o in olds if o in self._free]
        if len(news) * len(olds) > _MOST_PAIRS:
            return
        scored = [(score, new, old) for new in news for old in olds if (score := self._score(new, old))]
        for _, new, old in sorted(scored, key=lambda each: -each[0]):
            self._join(new, old)

    def _pair_rest(self, news: Sequence[Node], olds: Sequence[Node]) -> None:
        """With nothing in common, a keyword still takes another's place, and comments hold theirs."""
        news = [node for node in news if node in self._fresh]
        for new, old in zip(news, [node for node in olds if node in self._free], strict=False):
            if _fits(new, old) and (old.kind == "Keyword" or old.source.comments(old.start, old.end)):
                self._join(new, old)

    def _join(self, new: Node, old: Node) -> None:
        if new in self._fresh and old in self._free:
            del self._fresh[new], self._free[old]
            new.origin = old
            for slot, children in new.slots.items():
                self._pair_best(children, old.slots[slot])
                self._pair_rest(children, old.slots[slot])

    def _score(self, new: Node, old: Node) -> int:
        """How much of the old node the new one has in the same position."""
        if new.origin is old:
            return 2
        if new not in self._fresh or old not in self._free or not _fits(new, old):
            return 0
        if (new, old) not in self._scores:
            total = 0 if any(new.slots.values()) else 3  # a name outweighs the hole beside it
            for slot, children in new.slots.items():
                olds = old.slots[slot]
                members, free = set(olds), [node for node in olds if node in self._free]
                for index, child in enumerate(children):
                    rivals = free if slot in LIST_SLOTS else olds[index : index + 1]
                    best = max((self._score(child, rival) for rival in rivals), default=0)
                    total += 2 if child.origin in members else best
            self._scores[new, old] = total
        return self._scores[new, old]


def _fits(new: Node, old: Node) -> bool:
    """Whether the old node's text can be changed into the new one's, child by child."""
    if new.kind != old.kind or new.slots.keys() != old.slots.keys():
        return False
    if new.label != old.label and new.kind != "Header" and not are_peers(new, old):
        return False
    return all(
        slot in LIST_SLOTS or slot == "returns" or len(nodes) == len(old.slots[slot])
        for slot, nodes in new.slots.items()
    )


def _has_comments(node: Node) -> bool:
    """Code that the recipe comments on is written from the recipe's text."""
    source = node.source
    start, end = node.start, node.end
    if not node.is_expression and source.starts_line(start) and source.ends_line(end):
        start, end = source.previous_end(start), source.next_token(end)
    return bool(source.comments(start, end))
