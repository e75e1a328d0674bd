"""The `delete` edit."""

from imagepatch.rewrite.codemods.layout.basics import Cst, Item, comments, own_lines
from imagepatch.rewrite.codemods.layout.lines import vacancy
from imagepatch.rewrite.codemods.transformer import EditTransformer
from imagepatch.rewrite.match.change import Change
from imagepatch.rewrite.syntax.view import kind

# The fields of a node whose comments lie beside its code rather than within it.
_BESIDE = ("leading_lines", "trailing_whitespace", "comma", "whitespace_after_arg", "whitespace_after_param")
_OTHER_PARTS = ("decorators", "lines_after_decorators", "handlers", "orelse", "finalbody")


class DeleteTransformer(EditTransformer):
    """Takes each match out of its list. Only the comments within the deleted code go with it."""

    def make(self, change: Change) -> None:
        for old in change.removed:
            node = self.results[old][0].node if self.results[old] else self.links[old]
            others = _OTHER_PARTS if kind(old) == "Clause" else ("lpar", "rpar")
            self.deleted_comments.update(comments(self.links[old], skip=(*_BESIDE, *others)))
            left: list[Cst] = []
            if change.slot == "body":
                left = [vacancy(node)]
            elif change.slot == "parts":
                beside = comments(node.trailing_whitespace) if kind(old) == "Decorator" else []
                left = [*node.leading_lines, *own_lines(beside)]
            self.results[old] = [Item(old, each) for each in left]
