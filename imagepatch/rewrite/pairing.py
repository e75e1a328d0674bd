"""Decides which old node each node of new code continues, so that it keeps that node's bytes."""

from collections.abc import Sequence

from imagepatch.rewrite.lists import outer_span
from imagepatch.rewrite.nodes import LIST_SLOTS, Node, clauses
from imagepatch.rewrite.patterns import keeps_body
from imagepatch.rewrite.precedence import are_peers

_MOST_PAIRS = 100_000
_PUNCTUATED = frozenset(
    {
        "Assign",
        "AnnAssign",
        "AugAssign",
        "Return",
        "Header",
        "Parameter",
        "Entry",
        "List",
        "Tuple",
        "Set",
        "Dict",
    }
)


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
        """With no child in common, a node still keeps another's punctuation, and comments their place."""
        one_for_one = len(news) == len(olds)
        news = [node for node in news if node in self._fresh]
        for new, old in zip(news, [node for node in olds if node in self._free], strict=False):
            is_alike = old.kind == "Keyword" or (one_for_one and _has_same_punctuation(new, old))
            if _fits(new, old) and (is_alike or old.source.comments(old.start, old.end)):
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


def _has_same_punctuation(new: Node, old: Node) -> bool:
    """But for parentheses around a child, which the new child would have no use for."""
    children = list(old.children())
    if (
        old.kind not in _PUNCTUATED
        or old.bare != new.origin.bare
        or len(children) != len(list(new.children()))
    ):
        return False
    return all(outer_span(old, slot, x) == (x.start, x.end) for slot, each in old.slots.items() for x in each)


def _has_comments(node: Node) -> bool:
    """Code that the recipe comments on is written from the recipe's text. A header's body never is."""
    if keeps_body(node.origin):
        return False
    source = node.source
    start, end = node.start, node.end
    is_line = not node.is_expression and node.kind != "Header"
    if is_line and source.starts_line(start) and source.ends_line(end):
        start, end = source.previous_end(start), source.next_token(end)
    comments = set(source.comments(start, end))
    for clause in (clauses(node.origin) or [node.origin]) if comments else ():
        for statement in clause.slots.get("body", ()):
            if statement.kind != "Run":  # it is written with its own comments, wherever it goes
                above = source.line_end(source.previous_end(statement.start))
                comments -= set(source.comments(above, source.statement_end(statement.end)))
    return bool(comments)
