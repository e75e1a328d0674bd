"""The `insert` and `import` edits."""

from itertools import pairwise

import libcst as cst

from imagepatch.rewrite.codemods.layout.basics import Item, split_above
from imagepatch.rewrite.codemods.layout.lines import Continues
from imagepatch.rewrite.codemods.new_code import NewCode
from imagepatch.rewrite.codemods.transformer import EditTransformer
from imagepatch.rewrite.match.change import Change
from imagepatch.rewrite.syntax.positions import lines_of, source_of
from imagepatch.rewrite.syntax.view import LINE_SLOTS, Node, defines, kind, parent, slots


class InsertTransformer(EditTransformer):
    """Adds the recipe's code to a list. The comments right above a neighbour stay with that neighbour."""

    def make(self, change: Change) -> None:
        assert change.index is not None
        olds = slots(change.parent)[change.slot]
        left = olds[change.index - 1] if change.index else None
        right = olds[change.index] if change.index < len(olds) else None
        items = NewCode(self, change).items()
        if items and change.slot in LINE_SLOTS:
            above = list(items[0].node.leading_lines)
            if right and (change.leads or not left):
                above[:0] = self._make_room_above(right, items[-1])
            elif left:
                above[:0] = _spacing(change.parent, left, items[0].tree)
            items[0] = items[0]._replace(node=items[0].node.with_changes(leading_lines=above))
        self.added.setdefault((change.parent, change.slot, right), []).extend(items)

    def _make_room_above(self, right: Node, last: Item) -> list[cst.EmptyLine]:
        """Takes from a neighbour the lines that are to stand above the new code instead."""
        item = self.results[right][0]
        apart, own = split_above(
            [line for line in item.node.leading_lines if not isinstance(line, Continues)]
        )
        lines = [*_spacing(parent(right), last.tree, right), *own]
        self.results[right][0] = item._replace(node=item.node.with_changes(leading_lines=lines))
        return apart


def _spacing(block: Node, first: Node, second: Node) -> list[cst.EmptyLine]:
    """The blank lines around a definition, as the block has them."""
    count = (2 if kind(block) == "Module" else 1) if defines(first) or defines(second) else 0
    for one, other in pairwise(slots(block).get("body", ()) if count else ()):
        if defines(one) or defines(other):
            between = source_of(block).lines[lines_of((one,))[1] : lines_of((other,))[0] - 1]
            count = min(sum(not line.strip() for line in between), 2)
            break
    return [cst.EmptyLine(indent=False)] * count
