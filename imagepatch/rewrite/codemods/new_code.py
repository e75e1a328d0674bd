"""A recipe's code as libcst nodes, with its holes filled from the file."""

import ast
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import libcst as cst

from imagepatch.rewrite.codemods.layout.basics import CodeTransformer, Cst, Item, comments, is_node
from imagepatch.rewrite.codemods.layout.commas import CommaList
from imagepatch.rewrite.codemods.layout.fstrings import with_fitting_fields
from imagepatch.rewrite.codemods.layout.lines import (
    Joined,
    as_first_clause,
    block_of,
    is_simple,
    with_above,
    with_block,
)
from imagepatch.rewrite.codemods.layout.parentheses import grouping, is_bare, loosened, regrouped
from imagepatch.rewrite.codemods.links import Links, for_editing, link, parse_module
from imagepatch.rewrite.codemods.transformer import EditTransformer, substituted
from imagepatch.rewrite.match.change import Change
from imagepatch.rewrite.syntax.positions import source_of, text_of
from imagepatch.rewrite.syntax.source import indent_of
from imagepatch.rewrite.syntax.view import (
    COMMA_SLOTS,
    DOLLAR,
    LINE_SLOTS,
    LIST_SLOTS,
    Node,
    Nodes,
    clauses,
    header,
    kind,
    label,
    lineage,
    parent,
    slots,
    view,
)

_OWN_LINES = (
    "leading_lines",
    "trailing_whitespace",
    "body",
    "cases",
    "decorators",
    "handlers",
    "orelse",
    "finalbody",
)
_AROUND = ("comma", "whitespace_after_arg", "whitespace_after_param", "whitespace_after_colon", "footer")


class _Restyle(CodeTransformer):
    """Gives a recipe's code the file's indentation, and its strings and comments their `$` back."""

    takes = staticmethod(is_node)

    def __init__(self, own: str, unit: str, margin: str) -> None:
        self.own, self.unit, self.margin = own, unit, margin

    def _indent(self, space: cst.SimpleWhitespace) -> cst.SimpleWhitespace:
        levels = len(space.value) // len(self.own)
        return cst.SimpleWhitespace(
            self.margin + (self.unit * levels if space.value == self.own * levels else space.value)
        )

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        node = updated_node
        sort = type(node)
        if sort in (cst.SimpleString, cst.Comment, cst.FormattedStringText, cst.TemplatedStringText):
            return node.with_changes(value=node.value.replace(DOLLAR, "$"))
        if sort is cst.EmptyLine and not node.comment:
            return cst.EmptyLine(indent=False)
        if sort in (cst.IndentedBlock, cst.Match):
            return node.with_changes(indent=self.unit)
        if sort is cst.ParenthesizedWhitespace:
            lines = [
                x.with_changes(whitespace=self._indent(x.whitespace)) if x.comment else x
                for x in node.empty_lines
            ]
            return node.with_changes(empty_lines=lines, last_line=self._indent(node.last_line))
        if sort in (cst.Element, cst.Arg, cst.Param, cst.ImportAlias):
            # The comma of `($$$X,)` only told the parser that this is a list.
            word = getattr(node, "name", None) or getattr(node, "value", None)
            if (
                isinstance(word, cst.Name)
                and word.value.startswith(DOLLAR * 3)
                and isinstance(node.comma, cst.Comma)
            ):
                return (
                    node.with_changes(comma=cst.MaybeSentinel.DEFAULT)
                    if node.comma.whitespace_after.empty
                    else node
                )
        return node


@lru_cache(maxsize=64)
def _parsed(root: Node, unit: str, margin: str) -> Links:
    source = source_of(root)
    module = parse_module(source.text + "\n")
    indents = filter(None, map(indent_of, source.lines))
    has_block = any(map(clauses, slots(root)["body"])) and "\n" + module.default_indent in source.text
    own = module.default_indent if has_block else min(indents, key=len, default="    ")
    module = for_editing(_Restyle(own, unit, margin).run(module))
    body = [with_above(module.body[0], module.header), *module.body[1:]]
    return link(root, module.with_changes(header=(), body=body))


def _margin(change: Change) -> str:
    """How much further than its statement the line of a change is indented."""
    if change.slot in LINE_SLOTS:
        return ""
    near = change.match.nodes[0]
    line = next(x for x in lineage(near) if kind(parent(x)) in ("Module", "Clause", "Compound"))
    return indent_of(text_of(near)).removeprefix(indent_of(text_of(line)))


class NewCode:
    """Where a new node continues an old one it is made from that, so that it keeps its bytes."""

    def __init__(self, editor: EditTransformer, change: Change) -> None:
        self.editor, self.change = editor, change
        root = [*lineage(change.code[0])][-1]
        self.own = _parsed(root, editor.indent_unit, _margin(change))
        self.module = self.own[root]
        self._with_old_code = {
            outer for node in (*change.holes, *change.continued) for outer in lineage(node)
        }

    def items(self) -> list[Item]:
        change = self.change
        self.editor.note(change, comments(self.module))
        items = []
        for tree in change.code:
            for item in self._row((tree,), change.parent if change.slot == "operands" else None):
                if item.tree is tree and isinstance(item.node, cst.BaseExpression):
                    item = item._replace(node=regrouped(item.node, loosened(grouping(item.node))))
                items.append(
                    item._replace(leads=change.leads or bool(change.removed), notes=self._notes(tree))
                )
        if change.slot == "body":
            items += [Item(change.code[-1], line) for line in self.module.footer if line.comment]
        return items

    def _notes(self, tree: Node) -> Sequence[cst.Comment]:
        siblings = slots(parent(tree)).get(self.change.slot, ())
        if self.change.slot not in COMMA_SLOTS or tree not in siblings:
            return ()
        holder = self.own[parent(tree)]
        return CommaList(holder.body[0] if is_simple(holder) else holder).notes(siblings.index(tree))

    def _row(self, trees: Nodes, chain: Node | None = None) -> list[Item]:
        items: list[Item] = []
        for tree in trees:
            if kind(tree) in ("Hole", "Run"):
                items += (
                    x for old in self.change.match.holes[str(label(tree))] for x in self._taken(old, chain)
                )
            else:
                items += [Item(tree, node, self.change.continued.get(tree)) for node in self._built(tree)]
        return items

    def _taken(self, old: Node, chain: Node | None) -> list[Item]:
        results = self.editor.results
        if old in results:
            items = results[old]
            return [x._replace(node=self._below_lines(old, x.node)) for x in items[:1]] + items[1:]
        if kind(old) != "BoolOp":  # a statement that is folded into the one before
            return []
        # A hole may hold several operands of a chain.
        row = [item for operand in slots(old)["operands"] for item in results[operand]]
        if chain and view(chain)[:2] == view(old)[:2]:
            return row
        whole = parent(slots(old)["operands"][0])
        nodes = self.editor.with_row(self.editor.links[whole], "operands", slots(whole)["operands"], row, ())
        return [Item(old, regrouped(node, ())) for node in nodes]

    def _below_lines(self, old: Node, node: Cst) -> Cst:
        """The lines above a place stay there, wherever its first statement goes."""
        is_first = self.change.removed[:1] == (old,) and self.change.slot in LINE_SLOTS
        return node.with_changes(leading_lines=()) if is_first else node

    def _built(self, tree: Node) -> list[Cst]:
        own, old = self.own[tree], self.change.continued.get(tree)
        if isinstance(tree, ast.stmt) and tree not in self._with_old_code:
            return [own]
        was = self._below_lines(old, self.editor.links[old]) if old and kind(tree) != "Clause" else None
        if kind(tree) == "Clause":
            return [self._clause(tree, old)]
        if kind(tree) == "Compound":
            holder = _with_lines_of(was, own) if was else own
            return self.editor.with_row(holder, "parts", (), self._row(slots(tree)["parts"]), ())
        model, links, node = (
            (old, self.editor.links, was) if old and _can_keep(was, own) else (tree, self.own, own)
        )
        becomes = {}
        for slot, trees in slots(tree).items():
            if slot not in LIST_SLOTS and len(trees) == len(slots(model)[slot]):
                for index, (new, child) in enumerate(zip(trees, slots(model)[slot], strict=True)):
                    made = self._child(new, slots(old)[slot][index:][:1] if old else ())
                    becomes[links[child]] = made.with_changes(lpar=(), rpar=()) if slot == "name" else made
        node = substituted(node, becomes)
        if model is old:
            node = self._updated(node, own, tree, old)
        for slot in LIST_SLOTS & slots(tree).keys():
            row = self._row(slots(tree)[slot], tree if slot == "operands" else None)
            nodes = self.editor.with_row(node, slot, slots(model)[slot], row, self.change.kept_order(tree))
            if len(nodes) != 1:
                return nodes
            node = nodes[0]
        if kind(tree) == "JoinedStr":
            node = with_fitting_fields(links[model], node)
        return [regrouped(node, grouping(own)) if isinstance(own, cst.BaseExpression) else node]

    def _child(self, tree: Node, position: Nodes) -> Cst:
        (item,) = self._row((tree,))
        node = self.editor.placed(item, position[0] if position else None)
        is_grouped_hole = item.tree is not tree and not position and grouping(self.own[tree])
        return regrouped(node, grouping(self.own[tree])) if is_grouped_hole and is_bare(node) else node

    def _updated(self, node: Cst, own: Cst, tree: Node, old: Node) -> Cst:
        """The old node, with what the new one has in place of its operator, its `async` or its comments."""
        if label(tree) != label(old) and kind(tree) == "BinOp":
            node = node.with_changes(operator=_respaced(own.operator, node.operator))
        elif label(tree) != label(old) and kind(tree) == "Compare":
            (target,), (new,) = node.comparisons, own.comparisons
            node = node.with_changes(
                comparisons=[target.with_changes(operator=_respaced(new.operator, target.operator))]
            )
        elif label(tree) != label(old) and hasattr(node, "asynchronous"):
            node = node.with_changes(asynchronous=own.asynchronous)
        if len(returns := slots(tree).get("returns", ())) != len(slots(old).get("returns", ())):
            node = node.with_changes(returns=cst.Annotation(self._child(returns[0], ())) if returns else None)
        if hasattr(own, "trailing_whitespace"):
            node = _with_lines_of(node, own)
            node = node.with_changes(
                trailing_whitespace=_ending(node.trailing_whitespace, own.trailing_whitespace)
            )
        return node

    def _clause(self, tree: Node, old: Node | None) -> Cst:
        def as_part(clause: Node, node: Cst) -> Cst:
            return as_first_clause(node) if clause is clauses(parent(clause))[0] else node

        (node,) = self._built(header(tree))
        own, block = as_part(tree, self.own[tree]), block_of(self.own[tree])
        if tree in self.change.code[:1] and self.change.slot == "parts":
            own = own.with_changes(leading_lines=own.leading_lines or self.own[tree].leading_lines)
        if old:
            was = self._below_lines(old, as_part(old, self.editor.links[old]))
            own = _with_lines_of(was, own)
            block = block_of(was).with_changes(
                header=_ending(block_of(was).header, block.header, old_wins=True)
            )
        node = with_block(as_first_clause(node).with_changes(leading_lines=own.leading_lines), block)
        return self.editor.with_row(node, "body", (), self._row(slots(tree)["body"]), ())[0]


def _can_keep(old: Cst, new: Cst) -> bool:
    """Code that the recipe comments on is written from the recipe's text."""
    if is_simple(old) and is_simple(new):
        old, new = old.body[0], new.body[0]
    if isinstance(old, cst.Tuple) and is_bare(old) != is_bare(new):
        return False
    skipped = ("lpar", "rpar") if isinstance(new, cst.BaseExpression) else (*_OWN_LINES, *_AROUND)
    return (type(old) is type(new) or isinstance(old, cst.BaseString)) and not comments(new, skipped)


def _respaced(operator: Cst, like: Cst) -> Cst:
    return operator.with_changes(
        whitespace_before=like.whitespace_before, whitespace_after=like.whitespace_after
    )


def _with_lines_of(old: Cst, new: Cst) -> Cst:
    """An old statement, with any comments that the recipe has above it."""
    known = {line.comment.value for line in old.leading_lines if line.comment}
    lines = [
        x for x in new.leading_lines if (x.comment.value not in known if x.comment else not old.leading_lines)
    ]
    return old.with_changes(leading_lines=[*old.leading_lines, *lines])


def _ending(old: cst.TrailingWhitespace, new: cst.TrailingWhitespace, old_wins: bool = False) -> Cst:
    """The comment that finds no room here goes above the statement."""
    return new if new.comment and not isinstance(old, Joined) and not (old_wins and old.comment) else old
