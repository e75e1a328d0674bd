"""What the transformers of the four structural edits share."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import libcst as cst

from imagepatch.rewrite.codemods.layout.basics import (
    CodeTransformer,
    Cst,
    Item,
    aligned,
    code_of,
    comments,
    own_lines,
    trailing,
)
from imagepatch.rewrite.codemods.layout.chains import with_operands
from imagepatch.rewrite.codemods.layout.commas import CommaList
from imagepatch.rewrite.codemods.layout.fstrings import with_fitting_fields
from imagepatch.rewrite.codemods.layout.lines import (
    Joined,
    as_first_clause,
    assembled,
    block_of,
    is_simple,
    vacancy,
    with_above,
    with_block,
    with_statements,
)
from imagepatch.rewrite.codemods.layout.parentheses import Provisional, grouping, regrouped
from imagepatch.rewrite.codemods.links import Links
from imagepatch.rewrite.match.change import Change, holders, legal_order
from imagepatch.rewrite.syntax.view import (
    LIST_SLOTS,
    Node,
    Nodes,
    Part,
    clauses,
    kind,
    label,
    lineage,
    parent,
    slots,
)


class EditTransformer(CodeTransformer):
    """Leaves the nodes from the inside out. On leaving the one that holds a change, it calls `make`.

    `results` has what each node of the file has become so far. A subclass alters that, or fills `added`,
    and the holder's list is then laid out anew.
    """

    def __init__(self, links: Links, changes: Sequence[Change], indent_unit: str) -> None:
        self.links, self.indent_unit = links, indent_unit
        self.results: dict[Node, list[Item]] = {}
        self.added: dict[tuple[Node, str, Node | None], list[Item]] = {}
        """By holder, slot, and the node that they go before."""
        self.deleted_comments: set[cst.Comment] = set()
        self._notes: dict[Node, list[cst.Comment]] = {}
        self._holders = holders(changes)
        self._touched = self._holders.union(*(change.removed for change in changes))
        self._changes: dict[Node, list[Change]] = {}
        self._moving: set[Node] = set()
        self._continued = {old for change in changes for old in change.continued.values()}
        for change in changes:
            self._changes.setdefault(change.parent, []).append(change)
            for hole in change.holes:
                self._moving.update(change.match.holes[str(label(hole))])
        self._trees: dict[Cst, list[Node]] = {}
        for tree, node in reversed(links.items()):
            self._trees.setdefault(node, []).append(tree)

    def make(self, change: Change) -> None:
        raise NotImplementedError

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        node = updated_node
        for tree in self._trees.get(original_node, ()):
            nodes = self._changed(tree, node) if tree in self._holders else [node]
            # A list that loses or gains items hears of it by `results`.
            node = (
                nodes[0] if tree in self._holders and len(nodes) == 1 and kind(tree) != "Compound" else node
            )
            if isinstance(tree, Part) and kind(tree) == "Clause" and tree is clauses(parent(tree))[0]:
                nodes = [as_first_clause(node)]
            self.results[tree] = [Item(tree, each, tree) for each in nodes]
        return node

    def _changed(self, tree: Node, node: Cst) -> list[Cst]:
        changes = self._changes.get(tree, [])
        before = {
            old: self.results[old][0].node for x in changes if x.slot not in LIST_SLOTS for old in x.removed
        }
        for change in changes:
            self.make(change)
        node = substituted(node, {was: self.placed(self.results[old][0], old) for old, was in before.items()})
        for slot, olds in slots(tree).items():
            is_edited = any(change.slot == slot for change in changes)
            olds = tuple(old for old in olds if old in self.links)
            is_resized = slot in ("body", "parts") or any(len(self.results[old]) != 1 for old in olds)
            if slot in LIST_SLOTS and (is_edited or is_resized):
                if slot == "body":
                    self._keep_comments(olds)
                row = [x for old in olds for x in self.added.get((tree, slot, old), []) + self.results[old]]
                row += self.added.get((tree, slot, None), [])
                nodes = self.with_row(node, slot, olds, row, olds)
                if len(nodes) != 1:
                    return nodes
                node = nodes[0]
        return [with_fitting_fields(self.links[tree], node) if kind(tree) == "JoinedStr" else node]

    def with_row(self, holder: Cst, slot: str, olds: Nodes, row: list[Item], arguments: Nodes) -> list[Cst]:
        """What a holder comes to with `row` in place of `olds`. Keywords keep their order in `arguments`."""
        if slot == "body":
            return [with_block(holder, with_statements(block_of(holder), [item.node for item in row]))]
        if slot == "parts":
            return assembled([item.node for item in row], holder)
        if slot == "names" and not row:
            return [vacancy(holder)]
        order = legal_order(slot, [item.tree for item in row], [item.origin for item in row], arguments)
        steps = [
            (old is not None, item and item._replace(node=self.placed(item, old)))
            for old, item in aligned(olds, [row[index] for index in order])
        ]
        if slot == "operands":
            return list(filter(None, [with_operands(holder, steps)]))
        if is_simple(holder):
            return [holder.with_changes(body=[CommaList(holder.body[0], self.indent_unit).changed(steps)])]
        return [CommaList(holder, self.indent_unit).changed(steps)]

    def placed(self, item: Item, position: Node | None) -> Cst:
        """An item's node, with the parentheses that it has in the position of an old node.

        Those that the old node did not need stay in the position. The others go where the node goes.
        """
        pairs = grouping(item.node) if isinstance(item.node, cst.BaseExpression) else ()
        if item.tree is position:
            return regrouped(item.node, pairs)
        if item.tree in self._moving and not self._takes_parentheses(item.tree):
            pairs = ()
        if position and position in self.links and not self._takes_parentheses(position):
            old = self.links[position]
            pairs = (grouping(old) if isinstance(old, cst.BaseExpression) else ()) or pairs
        return regrouped(item.node, pairs)

    def _takes_parentheses(self, tree: Node) -> bool:
        if tree not in self._moving or not isinstance(self.links.get(tree), cst.BaseExpression):
            return False
        pairs = grouping(self.links[tree])
        is_receiver = kind(parent(tree)) == "Attribute" and parent(tree) in self._continued  # as in `(a).b`
        return bool(pairs) and (isinstance(pairs[0][0], Provisional) or is_receiver)

    def note(self, change: Change, found: Sequence[cst.Comment]) -> None:
        """The recipe's comments, for the statement to take if they find no place in the new code."""
        start = change.removed[0] if change.removed else change.parent
        statement = next(
            (x for x in lineage(start) if kind(x) != "Module" and x in slots(parent(x)).get("body", ())), None
        )
        if found and statement:
            self._notes.setdefault(statement, []).extend(found)

    def _keep_comments(self, statements: Nodes) -> None:
        """A comment that has lost its place goes to the end of its statement, or above it."""
        owed: list[cst.Comment] = []
        for old in reversed(statements):
            if old not in self._touched:
                continue
            owed[:0] = [each for each in comments(self.links[old]) if each not in self.deleted_comments]
            if not (items := self.results[old]):  # it went into the statement before
                continue
            known = {comment.value for comment in owed}
            owed += {x.value: x for x in self._notes.get(old, ()) if x.value not in known}.values()
            have = (
                Counter(comment.value for item in items for comment in comments(item.node))
                if owed
                else Counter()
            )
            lost = []
            for comment in owed:
                have[comment.value] -= 1
                lost += [comment] * (have[comment.value] < 0)
            if lost:
                items[0] = items[0]._replace(node=_with_comments(items[0].node, lost))
            owed = []


def _with_comments(node: Cst, lost: list[cst.Comment]) -> Cst:
    ending = node.trailing_whitespace if is_simple(node) else None
    has_room = ending and not ending.comment and not isinstance(ending, Joined)
    if len(lost) == 1 and has_room and "\n" not in code_of(node.body[0]):
        return node.with_changes(trailing_whitespace=trailing(lost[0]))
    return with_above(node.with_changes(leading_lines=own_lines(lost)), node.leading_lines)


class _Substitute(CodeTransformer):
    def __init__(self, becomes: dict[Cst, Cst]) -> None:
        self.becomes = becomes

    def on_visit(self, node: cst.CSTNode) -> bool:
        is_done = node in self.becomes and not isinstance(node, cst.CompFor)
        return not is_done and not isinstance(node, cst.BaseSuite)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        new = self.becomes.get(original_node, updated_node)
        # libcst nests the loops of a comprehension, and `ast` lists them.
        return (
            new.with_changes(inner_for_in=updated_node.inner_for_in) if isinstance(new, cst.CompFor) else new
        )


def substituted(node: Cst, becomes: dict[Cst, Cst]) -> Cst:
    """A node with others in place of some within it. Blocks are not looked into."""
    return _Substitute(becomes).run(node) if becomes else node
