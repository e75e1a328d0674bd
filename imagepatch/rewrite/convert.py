"""From the stdlib's `ast` to nodes that know their exact place in the text."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from imagepatch.rewrite.lexer import Lexed, Span, outside_brackets
from imagepatch.rewrite.nodes import Node, Nodes, Slots
from imagepatch.rewrite.parsing import Parsed
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.source import Source

# Letters that stand for a pattern's `$` and `$$$` while it is parsed.
HOLE, RUN = "\u01c2", "\u01c1"

_WORD = re.compile(r"""[^\s\\.,:;=()\[\]{}*"]+""")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_KEYWORDS: dict[type, str] = {
    ast.If: "if",
    ast.While: "while",
    ast.For: "for",
    ast.AsyncFor: "async for",
    ast.With: "with",
    ast.AsyncWith: "async with",
    ast.Try: "try",
    ast.TryStar: "try",
    ast.Match: "match",
    ast.match_case: "case",
    ast.FunctionDef: "def",
    ast.AsyncFunctionDef: "async def",
    ast.ClassDef: "class",
}
_SLOT_NAMES = {"elts": "elements", "body": "result", "orelse": "otherwise"}
_OPERATORS = (ast.operator, ast.unaryop, ast.cmpop)


class Converter:
    """`code` is the source's text as it was given to the parser, which a pattern's is not."""

    def __init__(self, source: Source, code: str, parsed: Parsed) -> None:
        self.source = source
        self.code = code
        self.parsed = parsed

    def module(self) -> Node:
        body = {"body": self.nodes(self.parsed.tree.body)}
        return Node("Module", None, self.source, (0, len(self.code)), body)

    def nodes(self, trees: Iterable[Any]) -> Nodes:
        return tuple(self.node(tree) for tree in trees if tree is not None)

    def node(self, tree: Any) -> Node:
        if type(tree) in _KEYWORDS:
            return self._compound(tree)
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

    def _dotted(self, name: str, position: int) -> Node:
        first, *rest = name.split(".")
        node = self._word(first, position)
        for part in rest:
            word = self._word(part, node.end)
            node = self._make("Attribute", (node.start, word.end), value=(node,), name=(word,))
        return node

    def _listing(self, node: Node, start: int, end: int, bare: bool = False) -> Node:
        node.inner, node.bare = (start, end), bare
        return node

    def _on_name(self, tree: ast.Name) -> Node:
        return self._name(tree.id, self._span(tree))

    def _on_constant(self, tree: ast.Constant | ast.MatchSingleton) -> Node:
        return self._make("Constant", self._span(tree), (type(tree.value).__name__, tree.value))

    def _on_expr(self, tree: ast.Expr) -> Node:
        if isinstance(tree.value, ast.Name):
            return self._make("Expr", self._span(tree), (), value=self.nodes([tree.value]))
        return self._plain(tree)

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

        def field(first: int, last: int) -> Node:
            try:
                parsed = Parsed(f"({self.code[first:last]})", first - 1)
            except SyntaxError as error:
                message = f"this Python cannot read the f-string on line {self.source.line_number(first)}"
                raise RefusalError(message, "Run imagepatch on a newer Python.") from error
            node = Converter(self.source, self.code, parsed).module().slots["body"][0]
            node = node.slots["value"][0] if node.kind == "Expr" else node
            if node.start < first:  # a tuple or generator that took in the added parentheses
                node.start, node.end = self.source.next_token(first), self.source.previous_end(last)
                self._listing(node, node.start, node.end, bare=True)
            return node

        def slots() -> Slots:
            return {"fields": tuple(field(start + f.start, start + f.end) for s in strings for f in s.fields)}

        label = ("t" in strings[0].prefix, _string_shape(tree))
        return Node("JoinedStr", label, self.source, (start, end), slots)

    _on_templatestr = _on_joinedstr

    def _on_lambda(self, tree: ast.Lambda) -> Node:
        start, end = self._span(tree)
        opening = start + len("lambda")

        def slots() -> Slots:
            return {"parameters": self._parameters(tree.args, opening), "result": self.nodes([tree.body])}

        colon = self.source.skeleton.rindex(":", start, self._span(tree.body)[0])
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

    def _on_alias(self, tree: ast.alias) -> Node:
        span = self._span(tree)
        name = self._make("Marker", span, "*") if tree.name == "*" else self._dotted(tree.name, span[0])
        if tree.asname is None:
            return name
        rename = self._word(tree.asname, self.source.past(name.end, "as"))
        return self._make("Alias", span, name=(name,), rename=(rename,))

    def _on_import(self, tree: ast.Import) -> Node:
        return self._make("Import", self._span(tree), names=self.nodes(tree.names))

    def _on_importfrom(self, tree: ast.ImportFrom) -> Node:
        span = self._span(tree)

        def slots() -> Slots:
            module = (self._dotted(tree.module, span[0] + len("from")),) if tree.module else ()
            return {"name": module, "names": self.nodes(tree.names)}

        first = self.source.previous_end(self._span(tree.names[0])[0])
        return self._listing(Node("ImportFrom", tree.level, self.source, span, slots), first, span[1])

    def _on_global(self, tree: ast.Global | ast.Nonlocal) -> Node:
        span, kind = self._span(tree), type(tree).__name__
        names: list[Node] = []
        for name in tree.names:
            names.append(self._word(name, names[-1].end if names else span[0] + len(kind)))
        return self._make(kind, span, names=tuple(names))

    _on_nonlocal = _on_global

    def _type_parameters(self, position: int) -> tuple[Nodes, int]:
        """They are compared as text, which is the same on hosts that cannot parse them."""
        start = self.source.next_token(position)
        if not self.source.skeleton.startswith("[", start):
            return (), position
        end = start + outside_brackets(self.source.skeleton[start : start + 20_000]).index("]") + 1
        label = re.sub(r"\s|,(?=\s*\]\Z)", "", self.code[start:end])
        return (self._make("TypeParameters", (start, end), label),), end

    def _on_assign(self, tree: Any) -> Node:
        span = self._span(tree)
        if not re.match(r"type[ \t]+[\w$]", self.source.skeleton[span[0] : span[0] + 40]):
            return self._plain(tree)
        name = self._word(tree.name.id if hasattr(tree, "name") else tree.targets[0].attr, span[0] + 4)
        generics = self._type_parameters(name.end)[0]
        return self._make("TypeAlias", span, name=(name,), generics=generics, value=self.nodes([tree.value]))

    _on_typealias = _on_assign

    def _on_matchvalue(self, tree: ast.MatchValue) -> Node:
        return self.node(tree.value)

    def _on_matchsingleton(self, tree: ast.MatchSingleton) -> Node:
        return self._on_constant(tree)

    def _on_matchas(self, tree: ast.MatchAs) -> Node:
        return self._plain(tree) if tree.pattern else self._name(tree.name or "_", self._span(tree))

    def _on_withitem(self, tree: ast.withitem) -> Node:
        value = self.node(tree.context_expr)
        if tree.optional_vars is None:
            return value
        target = self.node(tree.optional_vars)
        return self._make(
            "As", (self._outer(value)[0], self._outer(target)[1]), value=(value,), target=(target,)
        )

    def _start(self, tree: Any) -> int:
        if isinstance(tree, ast.match_case):
            return self.source.skeleton.rindex("case", 0, self._span(tree.pattern)[0])
        if isinstance(tree, _DEFINITIONS) and tree.decorator_list:
            return self.source.skeleton.rindex("@", 0, self._span(tree.decorator_list[0])[0])
        return self._span(tree)[0]

    def _block_end(self, start: int, last: Any) -> int:
        """A block takes in the comments that end its last line or are indented under it."""
        source = self.source
        while isinstance(last, ast.match_case):
            last = last.body[-1]
        end = source.line_end(self._span(last)[1])
        depth = len(source.indent_at(start))
        for comment_start, comment_end in source.comments(end, source.next_token(end)):
            if len(source.indent_at(comment_start)) <= depth:
                break
            end = comment_end
        return end

    def _compound(self, tree: Any) -> Node:
        start = self._start(tree)
        span = (start, self._block_end(start, tree))
        node = Node("Compound", None, self.source, span, lambda: {"parts": tuple(self._parts(tree, start))})
        node.defines = tree.name if isinstance(tree, _DEFINITIONS) else None
        return node

    def _parts(self, tree: Any, position: int) -> Iterator[Node]:
        for decorator in self.nodes(getattr(tree, "decorator_list", ())):
            start, position = self.source.next_token(position), self._outer(decorator)[1]
            yield self._make("Decorator", (start, position), value=(decorator,))
        for keyword, owner, body in self._clauses(tree):
            start = self.source.next_token(position)
            position = self._block_end(start, body[-1])
            slots = partial(self._clause, keyword, owner, body, start)
            yield Node("Clause", None, self.source, (start, position), slots)

    def _clauses(self, tree: Any) -> Iterator[tuple[str, Any, Sequence[Any]]]:
        yield _KEYWORDS[type(tree)], tree, tree.cases if isinstance(tree, ast.Match) else tree.body
        for handler in getattr(tree, "handlers", ()):
            yield "except*" if isinstance(tree, ast.TryStar) else "except", handler, handler.body
        while (
            isinstance(tree, ast.If)
            and tree.orelse
            and isinstance(tree.orelse[0], ast.If)
            and self.code.startswith("elif", self._span(tree.orelse[0])[0])
        ):
            tree = tree.orelse[0]
            yield "elif", tree, tree.body
        for keyword, field in (("else", "orelse"), ("finally", "finalbody")):
            if body := getattr(tree, field, None):
                yield keyword, None, body

    def _clause(self, keyword: str, tree: Any, body: Sequence[Any], start: int) -> Slots:
        span = (start, self.source.skeleton.rindex(":", start, self._start(body[0])) + 1)
        if isinstance(tree, _DEFINITIONS):
            head = self._signature(keyword, tree, span)
        elif isinstance(tree, ast.With | ast.AsyncWith):
            head = self._make("Header", span, keyword, contexts=self.nodes(tree.items))
        elif isinstance(tree, ast.ExceptHandler):
            caught = self._caught(tree)
            after = self.source.past(self._outer(caught[0])[1], "as") if caught else start
            name = (self._word(tree.name, after),) if tree.name else ()
            head = self._make("Header", span, keyword, caught=caught, name=name)
        else:
            fields = ("test", "target", "iter", "subject", "pattern", "guard")
            slots = {name: self.nodes([getattr(tree, name)]) for name in fields if hasattr(tree, name)}
            head = self._make("Header", span, keyword, **slots)
        return {"head": (head,), "body": self.nodes(body)}

    def _caught(self, tree: ast.ExceptHandler) -> Nodes:
        if isinstance(tree.type, ast.BinOp) and self.parsed.newer:  # may stand in for `except A, B:`
            start, end = self._span(tree.type)
            again = Converter(self.source, self.code, Parsed(f"({self.code[start:end]})", start - 1))
            (node,) = again.module().slots["body"][0].slots["value"]
            if node.kind == "Tuple":
                node.start, node.end = start, end
                return (self._listing(node, start, end, bare=True),)
        return self.nodes([tree.type])

    def _signature(self, keyword: str, tree: Any, span: Span) -> Node:
        position = span[0]
        for word in keyword.split():
            position = self.source.past(position, word)
        name = self._word(tree.name, position)
        generics, position = self._type_parameters(name.end)
        opening = self.source.past(position, "(")
        slots = {"name": (name,), "generics": generics}
        if isinstance(tree, ast.ClassDef):
            slots["arguments"] = self._arguments(tree.bases, tree.keywords)
        else:
            slots |= {
                "parameters": self._parameters(tree.args, opening),
                "returns": self.nodes([tree.returns]),
            }
        head = self._make("Header", span, keyword, **slots)
        if opening == position:
            return self._listing(head, position, position, bare=True)
        closing = outside_brackets(self.source.skeleton[opening - 1 : span[1]]).index(")")
        return self._listing(head, opening, opening - 1 + closing)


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
