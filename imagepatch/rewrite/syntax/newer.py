"""Syntax that is newer than this Python, read by libcst.

Each piece of it is blanked out with older syntax of the same length, so that `ast` can read the rest and
every position holds. The stand-in's node is then told what it stands for:

    def f[T](x)      def f   (x)
    type A = int     type.A = int
    except A, B:     except [  ]:
    lazy import a    import      a
    [*a for a in b]  [ a for a in b]
    t"{d["k"]}"      [         ]
"""

import ast
import re
import tokenize
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import Any

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.syntax.depth import USE_A_PATCH, on_large_stack
from imagepatch.rewrite.syntax.fragments import completions, parse_on_host
from imagepatch.rewrite.syntax.source import CLOSING, LINE_BREAK, OPENING, Source, lines_in, tokens
from imagepatch.rewrite.syntax.view import View, alias_view, label, part, set_view, view

LIBCST_ERRORS = (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError, ValueError)
_MOST_NESTING = 2000
_MOST_LINES_TRIED = 60
_NESTING_TOKEN = re.compile(r"\b(?:lambda|not|if|and|or|await)\b|[-+*/%@&|^~<>.,()\[\]{}]")
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.GeneratorExp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_code = cst.Module([]).code_for_node

Graft = tuple[int, tuple[type, ...], Callable[[Any], object]]
"""An offset, and what to do to the innermost node of some types that holds it."""


@dataclass
class _Lowered:
    characters: list[str]
    grafts: list[Graft] = field(default_factory=list)
    type_names: set[str] = field(default_factory=set)


def parse_newer(text: str) -> ast.Module:
    """Raises SyntaxError for what libcst cannot read either."""
    source = Source(text, text)
    characters: list[str] = list(text)
    grafts: list[Graft] = []
    for number, start, lowered in on_large_stack(lambda: list(_newer_statements(source))):
        characters[start : start + len(lowered.characters)] = lowered.characters
        grafts += [(start + offset, types, graft) for offset, types, graft in lowered.grafts]
        source.newer_lines.append(number)
        source.type_names |= lowered.type_names
    source.readable = "".join(characters)
    tree = parse_on_host(source.readable)
    vars(tree)["source"] = source
    wanted = tuple({each for _, types, _ in grafts for each in types})
    nodes: list[Any] = [node for node in ast.walk(tree) if isinstance(node, wanted)]
    spans = [
        (source.offset(x.lineno, x.col_offset), source.offset(x.end_lineno, x.end_col_offset)) for x in nodes
    ]
    for offset, types, graft in reversed(grafts):  # from the inside out, as a view takes in its children
        around = (
            x for x, (a, b) in zip(nodes, spans, strict=True) if a <= offset < b and isinstance(x, types)
        )
        graft([*around][-1])
    return tree


def _newer_statements(source: Source) -> Iterator[tuple[int, int, _Lowered]]:
    """Each logical line that only libcst reads, with its number and offset. Ends at one that is wrong."""
    first = 0
    while first < len(source.lines):
        start = source.starts[first + 1] - len(source.lines[first].lstrip())
        for last in _possible_ends(source.lines, first):
            code = source.text[start : source.starts[last]].rstrip()
            if _host_reads(code):
                break
            if not code.endswith((*OPENING, "\\")) and (lowered := _lowered(code)):
                yield first + 1, start, lowered
                break
        else:
            return
        first = last


def _possible_ends(lines: list[str], first: int) -> Iterator[int]:
    """This Python's tokenizer only guesses where a statement ends: a newer f-string can mislead it."""
    yield first + 1
    text = "".join(lines[first:])
    end = next((x.start for x in tokens(text) if x.type == tokenize.NL and x.depth <= 0), None)
    if end is not None:
        yield first + len(lines_in(text[: end + 1]))
    yield from range(first + 2, min(first + _MOST_LINES_TRIED, len(lines)) + 1)


@lru_cache(maxsize=8192)
def _host_reads(code: str) -> bool:
    for before, after in completions(code):
        try:
            parse_on_host(before + code + after)
        except SyntaxError:
            continue
        return True
    return False


@lru_cache(maxsize=1024)
def _lowered(code: str) -> _Lowered | None:
    _check_nesting(code)
    for before, after in completions(code):
        try:
            module = cst.parse_module("\n".join(x.rstrip("\r\n") for x in lines_in(before + code)) + after)
        except LIBCST_ERRORS:
            continue
        lowering = _Lowering(code, module.code, before)
        MetadataWrapper(module, unsafe_skip_copy=True).visit(lowering)
        return lowering.lowered
    return None


def _check_nesting(code: str) -> None:
    """No parser has bounded this code's depth yet. Of a list only one item counts, and a bracket as 20."""
    levels, total, commas_end_items = [0], 0, "lambda" not in code
    for token in _NESTING_TOKEN.findall(code):
        if token in OPENING:
            levels.append(0)
        elif token in CLOSING and len(levels) > 1:
            total -= levels.pop()
        if token == "," and commas_end_items:
            total, levels[-1] = total - levels[-1], 0
        elif token != ",":
            total, levels[-1] = total + 1, levels[-1] + 1
        if total + 20 * len(levels) > _MOST_NESTING:
            raise RefusalError(
                "a statement that this Python cannot read is too long or nested too deeply",
                f"Run imagepatch on a newer Python. {USE_A_PATCH}",
            )


def _expression(code: str, near: Any) -> Any:
    """The `ast` of an expression that was blanked out, on the line where its stand-in is."""
    try:
        tree: Any = parse_on_host(f"({code}\n)")
    except SyntaxError:
        tree = parse_newer(f"({code}\n)")
    return ast.increment_lineno(tree.body[0].value, near.lineno - 1)


class _WithoutFields(cst.CSTTransformer):
    """Makes an f-string of a t-string, and takes the expressions out of either."""

    def __init__(self) -> None:
        self.fields: list[str] = []
        self.is_template = False

    def on_visit(self, node: cst.CSTNode) -> bool:
        return isinstance(node, cst.ConcatenatedString)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if not isinstance(updated_node, cst.FormattedString | cst.TemplatedString):
            return updated_node
        self.is_template |= isinstance(updated_node, cst.TemplatedString)
        start = updated_node.start.lower().replace("t", "f")
        return cst.FormattedString(self._emptied(updated_node.parts), start, updated_node.end)

    def _emptied(self, pieces: Any) -> Any:
        return [self._blank(piece) if hasattr(piece, "expression") else piece for piece in pieces]

    def _blank(self, piece: Any) -> cst.FormattedStringExpression:
        self.fields.append(_code(piece.expression))
        spec = piece.format_spec and self._emptied(piece.format_spec)
        equal = piece.equal and cst.AssignEqual()
        return cst.FormattedStringExpression(cst.Name("_"), piece.conversion, spec, equal=equal)


class _Lowering(cst.CSTVisitor):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, code: str, printed: str, before: str) -> None:
        self._code, self.lowered = code, _Lowered(list(code))
        # libcst may print other spaces than it read, so positions are carried over by what is not a space.
        self._marks = [found.start() for found in re.finditer(r"\S", code)]
        skipped = len("".join(before.split()))
        self._counts = list(accumulate((not each.isspace() for each in printed), initial=-skipped))
        self._starts = [0, *accumulate(map(len, lines_in(printed)))]

    def _span(self, node: cst.CSTNode) -> tuple[int, int]:
        found = self.get_metadata(PositionProvider, node)
        start, end = (self._counts[self._starts[at.line - 1] + at.column] for at in (found.start, found.end))
        return self._marks[start], self._marks[min(end, len(self._marks)) - 1] + 1

    def _put(self, start: int, end: int, text: str = "") -> None:
        """Line breaks stay, which is why what may span lines is blanked within brackets."""
        characters = self.lowered.characters
        for index, new in enumerate(text.ljust(end - start), start):
            characters[index] = characters[index] if characters[index] in "\r\n" else new

    def _stand_in(self, node: cst.CSTNode, seen: Callable[[Any], View]) -> None:
        start, end = self._span(node)
        self._put(start, end, "[".ljust(end - start - 1) + "]")
        self.lowered.grafts.append((start, (ast.List,), lambda tree: set_view(tree, seen(tree))))

    def on_visit(self, node: cst.CSTNode) -> bool:
        if not isinstance(node, cst.ConcatenatedString | cst.FormattedString | cst.TemplatedString):
            return super().on_visit(node)
        text = self._code[slice(*self._span(node))]
        if not _host_reads(f"({text})"):
            emptier = _WithoutFields()
            older = _code(node.visit(emptier))  # type: ignore[arg-type]

            def seen(tree: Any) -> View:
                shape: Any = label(_expression(older, tree))
                above = [
                    "\n" * text.partition(each)[0].count("\n") * (each in text) for each in emptier.fields
                ]
                fields = tuple(_expression(a + b, tree) for a, b in zip(above, emptier.fields, strict=True))
                return View("JoinedStr", (emptier.is_template, shape[1]), {"fields": fields})

            self._stand_in(node, seen)
        return False

    def visit_ExceptHandler(self, node: cst.ExceptHandler | cst.ExceptStarHandler) -> None:
        if isinstance(caught := node.type, cst.Tuple) and not caught.lpar:
            self._stand_in(caught, lambda tree: view(_expression(_code(caught), tree)))

    visit_ExceptStarHandler = visit_ExceptHandler

    def visit_TypeParameters(self, node: cst.TypeParameters) -> bool:
        start, end = self._span(node.lbracket)[0], self._span(node.rbracket)[1]
        text = "".join(x.text for x in tokens(_code(node)) if x.type != tokenize.COMMENT).strip()[1:-1]
        self.lowered.type_names.update(re.findall(r"\w+", text))
        rest = "".join(self.lowered.characters[end:])
        self._put(start, end)
        if LINE_BREAK.search("".join(self.lowered.characters[start:end])):  # it needs brackets around it
            following = rest.lstrip()[0]
            self._put(start, start + 1, "[" if following == "=" else "(")
            if following == "(":
                self._put(end, end + rest.index("(") + 1)
            else:
                self._put(end - 1, end, "]" if following == "=" else ")")
            if following == "=":
                self._put(*self._span(node.params[0].param), "0")
        self.lowered.grafts.append(
            (start, (*_DEFINITIONS, ast.Assign), lambda x: setattr(x, "generics", text))
        )
        return False

    def visit_TypeAlias(self, node: cst.TypeAlias) -> None:
        start, name = self._span(node.name)[0], node.name.value
        self._put(start - 1, start, ".")
        self.lowered.type_names |= {"type", name}
        self.lowered.grafts.append(
            (start, (ast.Assign,), lambda tree: set_view(tree, alias_view(tree, name)))
        )

    def visit_LazyImport(self, node: cst.LazyImport | cst.LazyImportFrom) -> None:
        start, keyword = self._span(node)[0], "import" if isinstance(node, cst.LazyImport) else "from"
        self._put(start, "".join(self.lowered.characters).index(keyword, start) + len(keyword), keyword)
        self.lowered.grafts.append(
            (start, (ast.Import, ast.ImportFrom), lambda x: setattr(x, "is_lazy", True))
        )

    visit_LazyImportFrom = visit_LazyImport

    def visit_ListComp(self, node: Any) -> None:
        if isinstance(node, cst.StarredDictComp):
            start, stars, name = self._span(node.lbrace)[1], "**", "Unpack"
        elif isinstance(node.elt, cst.StarredElement):
            start, stars, name = self._span(node.elt)[0], "*", "Starred"
        else:
            return
        start = "".join(self.lowered.characters).index(stars, start)
        self._put(start, start + len(stars))

        def put_back(tree: Any) -> None:
            seen = view(tree)
            starred = part(name, () if stars == "*" else None, tree.elt, value=(tree.elt,))
            set_view(tree, seen._replace(slots=seen.slots | {"elt": (starred,)}))

        self.lowered.grafts.append((start, _COMPREHENSIONS, put_back))

    visit_SetComp = visit_GeneratorExp = visit_StarredDictComp = visit_ListComp

    def visit_MatchValue(self, node: cst.MatchValue) -> None:
        signed = getattr(node.value, "left", node.value)
        if isinstance(signed, cst.UnaryOperation) and isinstance(signed.operator, cst.Plus):
            start = self._span(signed)[0]
            self._put(start, start + 1, "-")
            self.lowered.grafts.append(
                (start, (ast.UnaryOp,), lambda tree: set_view(tree, view(tree)._replace(label=("UAdd",))))
            )
