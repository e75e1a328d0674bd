"""Tells which node of libcst stands for each node of `ast`.

The two trees are walked side by side. Positions would be simpler, but libcst is slow to give them, and
Python 3.11 has them wrong within f-strings.
"""

from collections.abc import Collection, Iterator
from typing import Any

import libcst as cst

from imagepatch.rewrite.codemods.layout.basics import (
    LAYOUT,
    CodeTransformer,
    Cst,
    field_names,
    held,
    is_subclass,
)
from imagepatch.rewrite.codemods.layout.chains import operands
from imagepatch.rewrite.codemods.layout.commas import entries
from imagepatch.rewrite.codemods.layout.lines import SplitLines, block_of, is_simple
from imagepatch.rewrite.codemods.layout.parentheses import MarkNeeded
from imagepatch.rewrite.syntax.source import tokens
from imagepatch.rewrite.syntax.view import Node, children, is_expression, kind, slots

Links = dict[Node, Cst]
"""A compound statement, its first clause and that clause's header share one node."""

_LENT = "_L3NT_"
_BLOCKS = {"decorators", "body", "cases", "handlers", "orelse", "finalbody"}
# Where libcst's fields have another order than the view's slots, or hold more.
_FIELDS: dict[type, tuple[str, ...]] = {
    cst.Arg: ("keyword", "value"),
    cst.ClassDef: ("name", "type_parameters", "bases", "keywords"),
    cst.CompFor: ("target", "iter", "ifs"),
    cst.MatchAs: ("pattern",),
    cst.MatchKeywordElement: ("pattern",),
    cst.TypeAlias: ("name", "type_parameters", "value"),
}
# What `ast` has no node for. Their children count as those of the node around them.
_WRAPPERS = (
    *(cst.AssignTarget, cst.Annotation, cst.AsName, cst.From, cst.ComparisonTarget, cst.CompIf),
    *(cst.SubscriptElement, cst.Index, cst.MatchSequenceElement, cst.MatchOrElement, cst.MatchKeywordElement),
    *(cst.FormattedStringExpression, cst.FormattedStringText, cst.TemplatedStringExpression),
    cst.TemplatedStringText,
)


def parse_module(text: str) -> Cst:
    """libcst does not read `(a): int`, so such a target is lent an attribute while it is parsed."""
    try:
        return cst.parse_module(text)
    except cst.ParserSyntaxError:
        outer = [token for token in tokens(text) if not token.depth]
        for at, token in reversed(list(enumerate(outer))):
            starts = token.text == "(" and (not at or outer[at - 1].text in ("\n", ";", ":"))
            if starts and [each.text for each in outer[at + 1 : at + 3]] == [")", ":"]:
                text = f"{text[: outer[at + 1].end]}.{_LENT}{text[outer[at + 1].end :]}"
        return _WithoutLent().run(cst.parse_module(text))


class _WithoutLent(CodeTransformer):
    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        is_lent = isinstance(updated_node, cst.Attribute) and updated_node.attr.value == _LENT
        return updated_node.value if is_lent else updated_node


class _SubscriptsAsTuples(CodeTransformer):
    """As in `ast`, `x[a, b]` gets one index, which is a tuple."""

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if type(updated_node) is not cst.Subscript:
            return updated_node
        elements: list[Any] = []
        for each in updated_node.slice:
            value: Any
            value, star = getattr(each.slice, "value", each.slice), getattr(each.slice, "star", None)
            elements.append((cst.StarredElement if star else cst.Element)(value, each.comma))
        if len(elements) == 1 and not star and not isinstance(elements[0].comma, cst.Comma):
            return updated_node
        return updated_node.with_changes(slice=[cst.SubscriptElement(cst.Index(cst.Tuple(elements, [], [])))])


def for_editing(module: cst.Module) -> Cst:
    return MarkNeeded().run(SplitLines().run(_SubscriptsAsTuples().run(module)))


def link(tree: Node, node: Cst, folded: Collection[Node] = (), hidden: Collection[Node] = ()) -> Links:
    """A `folded` statement is linked to the line that stands in for it, and a `hidden` one to nothing."""
    links, stack = {}, [(tree, node)]
    while stack:
        tree, node = stack.pop()
        while (
            tree not in folded
            and is_expression(tree)
            and not isinstance(node, cst.BaseExpression | cst.Slice)
        ):
            if not (inner := [node.name] if isinstance(node, cst.MatchAs) else _content(node))[0]:
                break  # the `_` of a `case`
            node = inner[0]
        links[tree] = node
        trees = [] if tree in folded else [child for child in children(tree) if child not in hidden]
        if trees:
            stack += zip(trees, _counterparts(tree, node), strict=True)
    return links


def _counterparts(tree: Node, node: Cst) -> list[Cst]:
    name = kind(tree)
    if name == "Module":
        return list(node.body)
    if name == "Compound":
        return [*getattr(node, "decorators", ()), *_clauses(node)]
    if name == "Clause":
        is_header_only = isinstance(node, cst.Match) and kind(slots(tree)["body"][0]) == "Run"
        return [node, *block_of(node).body[: 1 if is_header_only else None]]
    if name == "BoolOp":
        return list(operands(node))
    if name in ("Starred", "Unpack") and isinstance(node, cst.BaseExpression) and not hasattr(node, "comma"):
        return [node]  # the stars of `{**a for a in b}` belong to the braces
    return _content(node.body[0] if is_simple(node) else node)


def _clauses(statement: Cst) -> Iterator[Cst]:
    yield statement
    yield from getattr(statement, "handlers", ())
    while isinstance(statement, cst.If) and isinstance(statement.orelse, cst.If):
        yield (statement := statement.orelse)
    yield from filter(None, (getattr(statement, name, None) for name in ("orelse", "finalbody")))


def _content(node: Cst) -> list[Cst]:
    """The nodes within one that `ast` knows of, less any block."""
    if isinstance(node, cst.FunctionDef):
        found = [*held(node, ["name", "type_parameters"]), *entries(node), *held(node, ["returns"])]
    elif isinstance(node, cst.Lambda):
        found = [*entries(node), node.body]
    elif isinstance(node, cst.MatchMapping):
        found = [getattr(each, side) for side in ("key", "pattern") for each in node.elements]
    elif isinstance(node, cst.ConcatenatedString):
        return [*_content(node.left), *_content(node.right)]
    elif isinstance(node, cst.Del) and isinstance(node.target, cst.Tuple) and not node.target.lpar:
        found = list(node.target.elements)
    else:
        skipped = () if isinstance(node, cst.BaseExpression) else _BLOCKS
        names = _FIELDS.get(type(node)) or [name for name in field_names(type(node)) if name not in skipped]
        found = held(node, names)
    flat = []
    for each in found:
        while isinstance(each, cst.CompFor) and each.inner_for_in:
            flat.append(each)
            each = each.inner_for_in
        if is_subclass(type(each), _WRAPPERS):
            flat += _content(each)
        elif not is_subclass(type(each), LAYOUT):
            flat.append(each)
    return flat
