"""The tree that patterns match and edits rebuild: `ast` made uniform, and laid over the text.

It differs from `ast` where the text does: arguments and parameters are one list in source order,
a compound statement is a list of decorators and clauses, `and` and `or` chains are flat, and every
identifier is a `Name`. Children are made on demand, so an edit pays only for what it looks at.
"""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence

from imagepatch.rewrite.source import Source

Nodes = tuple["Node", ...]
Slots = dict[str, Nodes]

LINE_SLOTS = frozenset({"body", "parts"})
COMMA_SLOTS = frozenset({"arguments", "elements", "entries", "parameters", "names", "contexts"})
LIST_SLOTS = LINE_SLOTS | COMMA_SLOTS | {"operands"}
"""The slots whose length an edit can change."""
_EXPRESSIONS = {kind.__name__ for kind in ast.expr.__subclasses__()} - {"Starred"} | {"Hole", "Braces"}


class Node:
    """`label` is what is not a child: a name, a value, an operator, a keyword.

    A parsed node is its own `origin`. A rebuilt one is written as its origin's text, changed where
    their children differ. `Hole` and `Run` are a pattern's `$X` and `$$$X`.
    """

    __slots__ = (
        "_slots",
        "bare",
        "defines",
        "end",
        "inner",
        "kind",
        "label",
        "leads",
        "notes",
        "origin",
        "replaces",
        "source",
        "start",
    )

    def __init__(
        self,
        kind: str,
        label: object,
        source: Source,
        span: tuple[int, int],
        slots: Slots | Callable[[], Slots],
    ) -> None:
        self.kind = kind
        self.label = label
        self.source = source
        self.start, self.end = span
        self._slots = slots
        self.origin = self
        self.inner = span
        """Where its comma-separated list lies, within any brackets."""
        self.bare = False
        """A tuple, generator or list of bases without parentheses of its own."""
        self.defines: str | None = None
        """The name of a function or class."""
        self.leads = False
        """New code that belongs with the neighbour after it rather than the one before."""
        self.replaces: Node | None = None
        """For the first node of a place's new code, the first of its old code."""
        self.notes: Sequence[str] = ()
        """The recipe's comments on a new fragment."""

    @property
    def slots(self) -> Slots:
        if callable(self._slots):
            self._slots = self._slots()
        return self._slots

    @property
    def is_expression(self) -> bool:
        return self.kind in _EXPRESSIONS

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def children(self) -> Iterator["Node"]:
        for nodes in self.slots.values():
            yield from nodes

    def walk(self) -> Iterator["Node"]:
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(reversed(list(node.children())))

    def changed(self, **slots: Nodes) -> "Node":
        copy = Node(self.kind, self.label, self.source, (self.start, self.end), self.slots | slots)
        copy.origin, copy.defines, copy.leads = self.origin, self.defines, self.leads
        return copy


def clauses(statement: Node) -> list[Node]:
    parts = statement.slots["parts"] if statement.kind == "Compound" else ()
    return [part for part in parts if part.kind == "Clause"]


def header(clause: Node) -> Node:
    return clause.slots["head"][0]


def flat_operands(operator: object, operands: Iterable[Node]) -> Nodes:
    flat: list[Node] = []
    for operand in operands:
        joins = operand.kind == "BoolOp" and operand.label == operator
        flat += flat_operands(operator, operand.slots["operands"]) if joins else [operand]
    return tuple(flat)


def same(these: Sequence[Node], those: Sequence[Node], any_keyword_order: bool = False) -> bool:
    """Whether two runs of nodes have equal trees."""
    stack = [(these, those)]
    while stack:
        these, those = stack.pop()
        if len(these) != len(those):
            return False
        for one, other in zip(these, those, strict=True):
            if one is other or _same_statement_text(one, other):
                continue
            if (one.kind, one.label) != (other.kind, other.label) or one.slots.keys() != other.slots.keys():
                return False
            for slot, left in one.slots.items():
                right = other.slots[slot]
                if slot == "operands":
                    left, right = flat_operands(one.label, left), flat_operands(one.label, right)
                elif slot == "arguments" and any_keyword_order:
                    left, right = _by_keyword(left), _by_keyword(right)
                stack.append((left, right))
    return True


def _same_statement_text(one: Node, other: Node) -> bool:
    """The parser gives equal trees for equal statements, so these need not be looked into."""
    if one.origin is not one or other.origin is not other or one.kind != other.kind:
        return False
    if one.kind not in ("Compound", "Assign", "AnnAssign", "Expr", "ImportFrom", "Return"):
        return False
    return one.text == other.text and (
        one.kind != "Compound" or one.source.indent_at(one.start) == other.source.indent_at(other.start)
    )


def _by_keyword(arguments: Nodes) -> Nodes:
    def key(node: Node) -> str:
        return str(node.slots["name"][0].label) if node.kind == "Keyword" else "~" * (node.kind == "Unpack")

    return tuple(sorted(arguments, key=key))
