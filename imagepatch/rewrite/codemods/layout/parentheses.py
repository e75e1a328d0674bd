"""Parentheses, which libcst never adds by itself.

An expression that is new or has moved gets provisional ones. `Settle` then keeps those that are needed,
by the grammar that Python 3.8 and later share.
"""

import re
from collections.abc import Sequence
from typing import Any

import libcst as cst

from imagepatch.rewrite.codemods.layout.basics import CodeTransformer, Cst, code_of, comments, is_subclass

Pairs = Sequence[tuple[cst.LeftParen, cst.RightParen]]
"""From the outermost to the innermost."""

(_YIELD, _TUPLE, _WALRUS, _LAMBDA, _IF, _OR, _AND, _NOT, _COMPARE, _BIT_OR) = range(10)
(_BIT_XOR, _BIT_AND, _SHIFT, _SUM, _TERM, _UNARY, _POWER, _AWAIT, _ATOM) = range(10, 19)


def _table(levels: dict[int, str]) -> dict[str, int]:
    return {name: level for level, names in levels.items() for name in names.split()}


_LEVELS = _table(
    {
        _YIELD: "Yield",
        _WALRUS: "NamedExpr",
        _LAMBDA: "Lambda",
        _IF: "IfExp",
        _OR: "Or",
        _AND: "And",
        _NOT: "Not",
        _COMPARE: "Comparison",
        _BIT_OR: "BitOr",
        _BIT_XOR: "BitXor",
        _BIT_AND: "BitAnd",
        _SHIFT: "LeftShift RightShift",
        _SUM: "Add Subtract",
        _POWER: "Power",
        _AWAIT: "Await",
        _TERM: "Multiply MatrixMultiply Divide FloorDivide Modulo",
        _UNARY: "Plus Minus BitInvert",
    }
)
# The loosest expression that each position takes bare. Those not listed take a lambda.
_POSITIONS = _table(
    {
        _YIELD: "Expr.value Assign.value AugAssign.value AnnAssign.value",
        _TUPLE: "AssignTarget.target Return.value Yield.value Index.value For.target For.iter Match.subject"
        " SubscriptElement.slice CompFor.target FormattedStringExpression.expression"
        " TemplatedStringExpression.expression",
        _WALRUS: "If.test While.test MatchCase.guard ListComp.elt GeneratorExp.elt",
        _OR: "IfExp.body IfExp.test CompFor.iter CompIf.test",
        _BIT_OR: "Comparison.left ComparisonTarget.comparator StarredElement.value StarredDictElement.value"
        " StarredDictComp.value",
        _ATOM: "Await.expression Attribute.value Subscript.value Call.func",
    }
)
_BRACKETED = (cst.Arg, cst.SubscriptElement, cst.BaseList, cst.BaseSet, cst.BaseDict, cst.BaseComp)
_FIELDS = (cst.FormattedStringExpression, cst.TemplatedStringExpression)


class Provisional(cst.LeftParen):
    """Opens parentheses that stay only if they are needed, or hold a comment."""


class Unwritten:
    """libcst refuses `not(a)` without its parentheses. These satisfy it, and `printed` drops them."""

    def _codegen_impl(self, state: Any) -> None:
        state.add_token("\0")


class _UnwrittenLeft(Unwritten, Provisional): ...


class _UnwrittenRight(Unwritten, cst.RightParen): ...


def printed(code: str) -> str:
    return re.sub(r"(?<=\w)\0+(?=\w)", " ", code).replace("\0", "")


def is_bare(node: Cst) -> bool:
    return all(isinstance(left, Provisional) for left in node.lpar)


def grouping(node: Cst) -> Pairs:
    """The parentheses around an expression, without those that a tuple or generator has as its own."""
    pairs = list(zip(getattr(node, "lpar", ()), reversed(getattr(node, "rpar", ())), strict=True))
    return pairs[:-1] if isinstance(node, cst.Tuple | cst.GeneratorExp) and not is_bare(node) else pairs


def regrouped(node: Cst, pairs: Pairs) -> Cst:
    if not isinstance(node, cst.BaseExpression) or isinstance(node, cst.StarredElement):
        return node
    own = list(zip(node.lpar, reversed(node.rpar), strict=True))[len(grouping(node)) :]
    pairs = [*pairs, *own] or [(Provisional(), cst.RightParen())]
    return node.with_changes(lpar=[left for left, _ in pairs], rpar=[right for _, right in reversed(pairs)])


def loosened(pairs: Pairs) -> Pairs:
    return [(Provisional(left.whitespace_after), right) for left, right in pairs[-1:]]


def _level(node: Cst) -> int:
    if isinstance(node, cst.Tuple):
        return _TUPLE if is_bare(node) else _ATOM
    return _LEVELS.get(type(getattr(node, "operator", node)).__name__, _ATOM)


def _ends_in_lambda(node: Cst) -> bool:
    return isinstance(node, cst.Lambda) or (isinstance(node, cst.IfExp) and _ends_in_lambda(node.orelse))


def _is_only_an_index(node: cst.Tuple) -> bool:
    """`a[b, :]` and `a[*b]` hold tuples that cannot be written in parentheses."""
    if len(node.elements) == 1 and isinstance(node.elements[0], cst.StarredElement):
        return not isinstance(node.elements[0].comma, cst.Comma)
    return any(isinstance(each.value, cst.Slice) for each in node.elements)


class _InPosition(CodeTransformer):
    """Knows the field that each node stands in."""

    def _least(self) -> int:
        (outer, _), (holder, field) = self.path[-2:]
        if isinstance(holder, cst.BinaryOperation):
            is_power = isinstance(holder.operator, cst.Power)
            return (
                (_AWAIT if field == "left" else _UNARY) if is_power else _level(holder) + (field == "right")
            )
        if isinstance(holder, cst.BooleanOperation | cst.UnaryOperation):
            return _level(holder)
        if isinstance(holder, cst.Arg):
            return _LAMBDA if holder.keyword or holder.star else _WALRUS
        if isinstance(holder, cst.Element):
            return _WALRUS if not isinstance(outer, cst.Set) and _level(outer) == _ATOM else _LAMBDA
        return _POSITIONS.get(f"{type(holder).__name__}.{field}", _LAMBDA)

    def needs_parentheses(self, node: Cst) -> bool:
        (outer, _), (holder, field) = self.path[-2:]
        if isinstance(node, cst.GeneratorExp) and is_bare(node):
            return not (isinstance(outer, cst.Call) and len(outer.args) == 1 and self._least() == _WALRUS)
        if isinstance(node, cst.Integer) and isinstance(holder, cst.Attribute):
            return node.value.replace("_", "").isdecimal()
        if isinstance(node, cst.NamedExpr):
            return self._least() != _WALRUS
        if isinstance(holder, _FIELDS) and _ends_in_lambda(node):  # its colon would end the field
            return True
        if isinstance(node, cst.Tuple) and is_bare(node) and _is_only_an_index(node):
            return False
        if (
            isinstance(node, cst.Tuple)
            and is_bare(node)
            and (field == "iter" or isinstance(holder, cst.Index))
        ):
            starred = any(isinstance(each, cst.StarredElement) for each in node.elements)
            return not node.elements or starred or _level(node) < self._least()
        return _level(node) < self._least()


class MarkNeeded(_InPosition):
    """Makes provisional the parentheses that are needed now, as they may not be after the edit."""

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        is_grouped = is_subclass(type(updated_node), cst.BaseExpression) and len(updated_node.lpar) == 1
        if is_grouped and grouping(updated_node) and self.needs_parentheses(updated_node):
            return regrouped(updated_node, loosened(grouping(updated_node)))
        return updated_node


class Settle(_InPosition):
    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        node = updated_node
        if not (
            is_subclass(type(node), cst.BaseExpression) and node.lpar and type(node.lpar[0]) is Provisional
        ):
            return node
        if self.needs_parentheses(node) or comments(node.lpar[0]) or comments(node.rpar[-1]):
            return node
        bare = node.with_changes(
            lpar=[_UnwrittenLeft(), *node.lpar[1:]], rpar=[*node.rpar[:-1], _UnwrittenRight()]
        )
        return node if self._spills(bare) else bare

    def _spills(self, node: Cst) -> bool:
        """Whether an expression has a line break that no bracket encloses."""
        if "\n" not in (code := printed(code_of(node))):
            return False
        for holder, field in reversed(self.path):
            is_grouped = isinstance(holder, cst.BaseExpression) and not is_bare(holder)
            is_listed = field in ("names", "items") and isinstance(
                getattr(holder, "lpar", None), cst.LeftParen
            )
            if is_grouped or is_listed or isinstance(holder, (*_BRACKETED, *_FIELDS)):
                return False
            if field == "params" and isinstance(holder, cst.FunctionDef):
                return False
        try:
            cst.parse_statement(f"_ = {code}")
        except cst.ParserSyntaxError:
            return True
        return False
