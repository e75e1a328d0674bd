"""The `replace` edit."""

import libcst as cst

from imagepatch.rewrite.codemods.layout.basics import Cst, Item, comments
from imagepatch.rewrite.codemods.layout.lines import Joined, is_simple, vacancy, with_above, with_ending_of
from imagepatch.rewrite.codemods.new_code import NewCode
from imagepatch.rewrite.codemods.transformer import EditTransformer
from imagepatch.rewrite.match.change import Change
from imagepatch.rewrite.syntax.view import LINE_SLOTS


class ReplaceTransformer(EditTransformer):
    """Puts the recipe's code in place of each match."""

    def make(self, change: Change) -> None:
        first, last = change.removed[0], change.removed[-1]
        items = NewCode(self, change).items()
        if change.slot in LINE_SLOTS:
            items = items or [Item(first, vacancy(self.links[last]).with_changes(leading_lines=()))]
            above = self.results[first][0].node.leading_lines
            items[0] = items[0]._replace(node=with_above(items[0].node, above))
            if _can_end_like(items, self.links[last]):
                items[-1] = items[-1]._replace(node=with_ending_of(items[-1].node, self.links[last]))
        self.results |= {old: [] for old in change.removed} | {first: items}


def _can_end_like(items: list[Item], old: Cst) -> bool:
    """Whether the new code takes over what followed the old on its line: a comment, or more statements."""
    new = items[-1].node
    if not (is_simple(old) and is_simple(new)):
        return False
    if isinstance(old.trailing_whitespace, Joined):
        return len(items) == 1
    comment: cst.Comment | None = old.trailing_whitespace.comment
    is_taken = comment and any(comment in comments(item.node) for item in items)
    return not is_taken and not new.trailing_whitespace.comment
