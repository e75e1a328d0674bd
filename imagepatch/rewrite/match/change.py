"""What an edit does at one place, said in `ast` nodes. The codemod and its check both start from this."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from imagepatch.rewrite.match.matcher import Match, is_trailing
from imagepatch.rewrite.match.pairing import pair
from imagepatch.rewrite.syntax.view import Node, Nodes, kind, label, lineage, slots, view, walk


@dataclass(frozen=True)
class Change:
    """Puts `code` in place of a match, or else at `index` in the slot. Its holes come from the match."""

    parent: Node
    slot: str
    code: Nodes
    match: Match
    index: int | None = None
    leads: bool = False
    """Inserted code belongs with the neighbour after it rather than the one before."""

    @property
    def removed(self) -> Nodes:
        return self.match.nodes if self.index is None else ()

    @cached_property
    def holes(self) -> Nodes:
        return tuple(node for node in walk(self.code) if kind(node) in ("Hole", "Run"))

    @cached_property
    def continued(self) -> dict[Node, Node]:
        """For nodes of the new code, the old ones that they carry on, and whose bytes they keep."""
        return pair(self.code, self.match) if self.removed else {}

    def kept_order(self, node: Node) -> Nodes:
        """The arguments whose order a new call keeps: those that the pattern named in another."""
        old = self.continued.get(node)
        return slots(old).get("arguments", ()) if old and self.match.reordered else ()


@dataclass
class Work:
    """The places of one edit in one file. Each is `todo` or `done`, and the outcome follows from them."""

    todo: list[Change] = field(default_factory=list)
    done: list[Nodes] = field(default_factory=list)

    @property
    def places(self) -> list[Nodes]:
        return [change.match.nodes for change in self.todo]


def holders(changes: Sequence[Change]) -> set[Node]:
    """The nodes that have a change within them."""
    found: set[Node] = set()
    for change in changes:
        for node in lineage(change.parent):
            if node in found:
                break
            found.add(node)
    return found


def legal_order(slot: str, items: Sequence[Node], origins: Sequence[Node | None], olds: Nodes) -> list[int]:
    """The indexes of a list's items as Python wants them. Keywords that come from `olds` keep its order."""
    order = list(range(len(items)))
    trailing = [is_trailing(item) for item in items]
    if slot == "parameters":
        order.sort(key=trailing.__getitem__)
        # A `*` or `/` goes with the last parameter that it governed.
        idle = {(0, ("Marker", "/")), (len(order) - 1 - any(trailing), ("Marker", "*"))}
        return [
            index
            for at, index in enumerate(order)
            if (at, (kind(items[index]), label(items[index]))) not in idle
        ]
    if slot != "arguments" or not any(trailing):
        return order
    kinds = [view(item).kind for item in items]
    unpack = kinds.index("Unpack") if "Unpack" in kinds else len(kinds)
    if set(kinds[trailing.index(True) :]) - {"Keyword", "Unpack", "Starred"} or "Starred" in kinds[unpack:]:
        order.sort(key=trailing.__getitem__)
    was: dict[Node | None, int] = {old: index for index, old in enumerate(olds)}
    staying = {index for index in order if trailing[index] and origins[index] in was}
    in_order = iter(sorted(staying, key=lambda index: was[origins[index]]))
    return [next(in_order) if index in staying else index for index in order]
