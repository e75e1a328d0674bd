"""From a module of the stdlib's `ast` to nodes that know their exact place in the text."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from imagepatch.rewrite.convert_expressions import ExpressionConverter
from imagepatch.rewrite.lexer import Span, outside_brackets
from imagepatch.rewrite.nodes import Node, Nodes, Slots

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


class Converter(ExpressionConverter):
    def module(self) -> Node:
        body = {"body": self.nodes(self.parsed.tree.body)}
        return Node("Module", None, self.source, (0, len(self.code)), body)

    def node(self, tree: Any) -> Node:
        return self._compound(tree) if type(tree) in _KEYWORDS else super().node(tree)

    def _on_expr(self, tree: ast.Expr) -> Node:
        if isinstance(tree.value, ast.Name):
            return self._make("Expr", self._span(tree), (), value=self.nodes([tree.value]))
        return self._plain(tree)

    def _dotted(self, name: str, position: int) -> Node:
        first, *rest = name.split(".")
        node = self._word(first, position)
        for part in rest:
            word = self._word(part, node.end)
            node = self._make("Attribute", (node.start, word.end), value=(node,), name=(word,))
        return node

    def _on_alias(self, tree: ast.alias) -> Node:
        span = self._span(tree)
        name = self._make("Marker", span, "*") if tree.name == "*" else self._dotted(tree.name, span[0])
        if tree.asname is None:
            return name
        rename = self._word(tree.asname, self.source.past(name.end, "as"))
        return self._make("Alias", span, name=(name,), rename=(rename,))

    def _on_import(self, tree: ast.Import) -> Node:
        span = self._span(tree)
        is_lazy = self.source.skeleton.startswith("lazy", span[0])
        return self._make("Import", span, is_lazy, names=self.nodes(tree.names))

    def _on_importfrom(self, tree: ast.ImportFrom) -> Node:
        span = self._span(tree)
        keyword = self.source.skeleton.index("from", span[0])
        label = (tree.level, keyword != span[0])  # only `lazy` can come first

        def slots() -> Slots:
            module = (self._dotted(tree.module, keyword + len("from")),) if tree.module else ()
            return {"name": module, "names": self.nodes(tree.names)}

        first = self.source.previous_end(self._span(tree.names[0])[0])
        return self._listing(Node("ImportFrom", label, self.source, span, slots), first, span[1])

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
            return (self._parsed_again(*self._span(tree.type)),)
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
