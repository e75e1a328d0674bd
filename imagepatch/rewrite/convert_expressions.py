"""From the expressions of the stdlib's `ast` to nodes that know their exact place in the text."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Any

from imagepatch.rewrite.lexer import Lexed, Span, outside_brackets
from imagepatch.rewrite.nodes import Node, Nodes, Slots
from imagepatch.rewrite.parsing import Parsed
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.source import Source

# Letters that stand for a pattern's `$` and `$$$` while it is parsed.
HOLE, RUN = "\u01c2", "\u01c1"

_WORD = re.compile(r"""[^\s\\.,:;=()\[\]{}*"]+""")
_SLOT_NAMES = {"elts": "elements", "body": "result", "orelse": "otherwise"}
_OPERATORS = (ast.operator, ast.unaryop, ast.cmpop)


class ExpressionConverter:
    """`code` is the source's text as it was given to the parser, which a pattern's is not."""

    def __init__(self, source: Source, code: str, parsed: Parsed) -> None:
        self.source = source
        self.code = code
        self.parsed = parsed

    def nodes(self, trees: Iterable[Any]) -> Nodes:
        return tuple(self.node(tree) for tree in trees if tree is not None)

    def node(self, tree: Any) -> Node:
        special = getattr(self, f"_on_{type(tree).__name__.lower()}", self._plain)
        node: Node = special(tree)
        return node

    def _span(self, tree: Any) -> Span:
        offset = self.parsed.offset
        return offset(tree.lineno, tree.col_offset), offset(tree.end_lineno, tree.end_col_offset)

    def _outer(self, node: Node) -> Span:
        return self.source.with_parentheses(node.start, node.end)

    def _make(self, kind: str, span: Span, label: object = None, **slots: Nodes) -> Node:
        first = next(iter(slots.values()), ())
        if first and first[0].kind == "Run" and kind in ("Expr", "Keyword", "Entry", "Parameter"):
            return first[0]
        return Node(kind, label, self.source, span, slots)

    def _plain(self, tree: Any, span: Span | None = None) -> Node:
        label, fields = [], {}
        for name, value in ast.iter_fields(tree):
            values = value if isinstance(value, list) else [value]
            if name in ("ctx", "type_comment", "simple", "type_params"):
                continue
            if values and isinstance(values[0], _OPERATORS):
                label += [type(operator).__name__ for operator in values]
            elif all(each is None or isinstance(each, ast.AST) for each in values):
                fields[_SLOT_NAMES.get(name, name)] = values
            else:
                label += values

        def slots() -> Slots:
            return {name: self.nodes(values) for name, values in fields.items()}

        return Node(type(tree).__name__, tuple(label), self.source, span or self._span(tree), slots)

    def _name(self, name: str, span: Span) -> Node:
        if self.source.is_recipe and name.startswith((HOLE, RUN)):
            kind, bare = ("Hole" if name[0] == HOLE else "Run"), name.lstrip(HOLE + RUN)
            return self._make(kind, (span[0], span[0] + len(bare) + (1 if kind == "Hole" else 3)), bare)
        return self._make("Name", span, name)

    def _word(self, name: str, position: int) -> Node:
        """The next identifier from a position on."""
        found = _WORD.search(self.source.skeleton, position)
        assert found
        return self._name(name, found.span())

    def _listing(self, node: Node, start: int, end: int, bare: bool = False) -> Node:
        node.inner, node.bare = (start, end), bare
        return node

    def _on_name(self, tree: ast.Name) -> Node:
        return self._name(tree.id, self._span(tree))

    def _on_constant(self, tree: ast.Constant | ast.MatchSingleton) -> Node:
        return self._make("Constant", self._span(tree), (type(tree.value).__name__, tree.value))

    def _on_attribute(self, tree: ast.Attribute) -> Node:
        span = self._span(tree)

        def slots() -> Slots:
            name = self._word(tree.attr, self.source.skeleton.rindex(".", *span))
            return {"value": self.nodes([tree.value]), "name": (name,)}

        return Node("Attribute", None, self.source, span, slots)

    def _on_boolop(self, tree: ast.BoolOp) -> Node:
        def operands(chain: ast.BoolOp) -> Iterator[ast.expr]:
            for value in chain.values:
                joins = isinstance(value, ast.BoolOp) and type(value.op) is type(tree.op)
                yield from operands(value) if joins else [value]  # type: ignore[arg-type]

        label = type(tree.op).__name__.lower()
        return Node(
            "BoolOp", label, self.source, self._span(tree), lambda: {"operands": self.nodes(operands(tree))}
        )

    def _on_call(self, tree: ast.Call) -> Node:
        start, end = self._span(tree)
        opening = self.source.skeleton.index("(", self._span(tree.func)[1]) + 1

        def slots() -> Slots:
            arguments = self._arguments(tree.args, tree.keywords)
            for only in arguments[:1]:
                if only.end == end:  # a generator that shares the call's parentheses
                    only.start, only.end = self.source.next_token(opening), self.source.previous_end(end - 1)
                    only.bare = True
            return {"func": self.nodes([tree.func]), "arguments": arguments}

        return self._listing(Node("Call", None, self.source, (start, end), slots), opening, end - 1)

    def _arguments(self, positional: list[ast.expr], keywords: list[ast.keyword]) -> Nodes:
        return tuple(sorted(self.nodes([*positional, *keywords]), key=lambda node: node.start))

    def _on_keyword(self, tree: ast.keyword) -> Node:
        span, value = self._span(tree), self.nodes([tree.value])
        if tree.arg is None:
            return self._make("Unpack", span, value=value)
        return self._make("Keyword", span, name=(self._word(tree.arg, span[0]),), value=value)

    def _on_list(self, tree: ast.List) -> Node:
        node = self._plain(tree)
        return self._listing(node, node.start + 1, node.end - 1)

    def _on_tuple(self, tree: ast.Tuple) -> Node:
        node = self._plain(tree)
        if re.fullmatch(r"\( *\)", outside_brackets(self.source.skeleton[node.start : node.end])):
            return self._listing(node, node.start + 1, node.end - 1)
        return self._listing(node, node.start, node.end, bare=True)

    def _on_set(self, tree: ast.Set) -> Node:
        start, end = self._span(tree)
        holes = all(isinstance(each, ast.Name) and each.id.startswith(RUN) for each in tree.elts)
        kind = "Braces" if holes and self.source.is_recipe else "Set"  # `{$$$X}` is a set or a dict
        return self._listing(
            self._make(kind, (start, end), elements=self.nodes(tree.elts)), start + 1, end - 1
        )

    def _on_dict(self, tree: ast.Dict) -> Node:
        def entry(key: ast.expr | None, value_tree: ast.expr) -> Node:
            value = self.node(value_tree)
            start, end = self._outer(value)
            if key is None:
                return self._make("Unpack", (self.source.previous_end(start) - 2, end), value=(value,))
            first = self.node(key)
            return self._make("Entry", (self._outer(first)[0], end), key=(first,), value=(value,))

        start, end = self._span(tree)
        node = Node(
            "Dict",
            None,
            self.source,
            (start, end),
            lambda: {"entries": tuple(map(entry, tree.keys, tree.values))},
        )
        return self._listing(node, start + 1, end - 1)

    def _on_listcomp(self, tree: ast.ListComp | ast.SetComp | ast.GeneratorExp) -> Node:
        """Puts back the stars of `[*a for a in b]`, where older syntax stood in for it."""
        node = self._plain(tree)
        start = self.source.next_token(node.start + 1)
        if self.parsed.newer and self.source.skeleton.startswith("*", start):
            (value,) = node.slots["elt"]
            kind, label = (
                ("Unpack", None) if self.source.skeleton.startswith("**", start) else ("Starred", ())
            )
            node.slots["elt"] = (self._make(kind, (start, self._outer(value)[1]), label, value=(value,)),)
        return node

    _on_setcomp = _on_generatorexp = _on_listcomp

    def _on_comprehension(self, tree: ast.comprehension) -> Node:
        target = self.source.with_parentheses(*self._span(tree.target))
        start = self.source.skeleton.rindex("async" if tree.is_async else "for", 0, target[0])
        return self._plain(
            tree, (start, self.source.with_parentheses(*self._span([tree.iter, *tree.ifs][-1]))[1])
        )

    def _on_joinedstr(self, tree: ast.JoinedStr) -> Node:
        """The fields are parsed again, as 3.11 misplaces them and newer syntax hides them."""
        start, end = self._span(tree)
        strings = Lexed(self.code[start:end]).strings
        fields = [field for string in strings for field in string.fields]

        def slots() -> Slots:
            return {
                "fields": tuple(self._parsed_again(start + each.start, start + each.end) for each in fields)
            }

        label = ("t" in strings[0].prefix, _string_shape(tree))
        return Node("JoinedStr", label, self.source, (start, end), slots)

    _on_templatestr = _on_joinedstr

    def _parsed_again(self, start: int, end: int) -> Node:
        try:
            parsed = Parsed(f"({self.code[start:end]})", start - 1)
        except SyntaxError as error:
            message = f"this Python cannot read the expression on line {self.source.line_number(start)}"
            raise RefusalError(message, "Run imagepatch on a newer Python.") from error
        (statement,) = parsed.tree.body
        assert isinstance(statement, ast.Expr)
        node = ExpressionConverter(self.source, self.code, parsed).node(statement.value)
        if node.start < start:  # a tuple or generator that took in the added parentheses
            node.start, node.end = self.source.next_token(start), self.source.previous_end(end)
            self._listing(node, node.start, node.end, bare=True)
        return node

    def _on_lambda(self, tree: ast.Lambda) -> Node:
        start, end = self._span(tree)
        opening = start + len("lambda")

        def slots() -> Slots:
            return {"parameters": self._parameters(tree.args, opening), "result": self.nodes([tree.body])}

        colon = max(opening, self.source.skeleton.rfind(":", start, self._span(tree.body)[0]))
        return self._listing(Node("Lambda", None, self.source, (start, end), slots), opening, colon)

    def _parameters(self, tree: ast.arguments, position: int) -> Nodes:
        positional = [*tree.posonlyargs, *tree.args]
        defaults = [*[None] * (len(positional) - len(tree.defaults)), *tree.defaults]
        listed: list[tuple[str, ast.arg | None, ast.expr | None]] = [
            ("", name, default) for name, default in zip(positional, defaults, strict=True)
        ]
        if tree.posonlyargs:
            listed.insert(len(tree.posonlyargs), ("/", None, None))
        if tree.vararg or tree.kwonlyargs:
            listed.append(("*", tree.vararg, None))
        listed += [
            ("", name, default) for name, default in zip(tree.kwonlyargs, tree.kw_defaults, strict=True)
        ]
        if tree.kwarg:
            listed.append(("**", tree.kwarg, None))
        parameters = []
        for mark, argument, default in listed:
            start = self.source.next_token(self.source.past(position, ","))
            if argument is None:
                node = self._make("Marker", (start, start + 1), mark)
            else:
                node = self._word(argument.arg, start)
                annotation, value = self.nodes([argument.annotation]), self.nodes([default])
                if mark or annotation or value:
                    end = self._outer((annotation + value)[-1])[1] if annotation + value else node.end
                    slots = {"name": (node,), "annotation": annotation, "value": value}
                    node = self._make("Parameter", (start, end), mark, **slots)
            parameters.append(node)
            position = node.end
        return tuple(parameters)


def _string_shape(tree: Any) -> tuple[object, ...]:
    """An f-string without its expressions."""
    shape: list[object] = []
    for part in tree.values if isinstance(tree, ast.AST) and hasattr(tree, "values") else [tree]:
        if not isinstance(part, ast.Constant):
            shape.append((part.conversion, _string_shape(part.format_spec) if part.format_spec else ()))
        elif shape and isinstance(shape[-1], str):
            shape[-1] += str(part.value)
        elif part.value:
            shape.append(part.value)
    return tuple(shape)
