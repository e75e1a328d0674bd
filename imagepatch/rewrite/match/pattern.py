"""A recipe's code, parsed in each way that it can be read."""

import ast
import re
import textwrap
import tokenize
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import pairwise

from imagepatch.rewrite.edits import EditError
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.syntax.document import parse
from imagepatch.rewrite.syntax.fragments import completions, first_word
from imagepatch.rewrite.syntax.positions import lines_of
from imagepatch.rewrite.syntax.source import CLOSING, LINE_BREAK, OPENING, Token, indent_of, tokens
from imagepatch.rewrite.syntax.view import (
    DOLLAR,
    HOLE,
    LIST_SLOTS,
    Node,
    Nodes,
    clauses,
    header,
    is_expression,
    kind,
    label,
    set_view,
    slots,
    view,
    walk,
)

Readings = dict[str, Nodes]
"""For each slot that some code could stand in, or "expression", its nodes there."""

BODY = "0"
"""The hole that holds the body under a header. No recipe can name it."""
QUOTING = """YAML strips its own quotes: write a Python string as '"x"', or use a `|` block."""
_RUN = DOLLAR * 3
_MOST_DEPTH = 200
_KINDS = {
    "body": "statements",
    "expression": "an expression",
    "arguments": "an argument",
    "entries": "a dict entry",
    "parameters": "a parameter",
    "names": "an imported name",
    "parts": "a decorator or clause header",
}
_WRAPPERS = [
    ("arguments", "_(\n{}\n)"),
    ("elements", "[\n{}\n]"),
    ("entries", "{{\n{}\n}}"),
    ("parameters", "def _(\n{}\n): pass"),
    ("names", "from _ import (\n{}\n)"),
    ("names", "import {}"),
    ("contexts", "with {}: pass"),
]


class Pattern:
    def __init__(self, text: str) -> None:
        self.text = text
        self._code = text.replace("$", DOLLAR)
        self._tokens = [token for token in tokens(self._code) if token.type != tokenize.COMMENT]
        self.terms = [token.text.replace(DOLLAR, "$") for token in self._tokens if token.type != tokenize.NL]
        self.is_header = self.terms[-1:] == [":"]
        self.error = "it holds no code"
        self.readings: Readings = {}
        opened = sum(map(self.terms.count, OPENING)) - sum(map(self.terms.count, CLOSING))
        closes_early = any(token.depth < 0 for token in self._tokens)
        for try_newer in (False, True):  # which costs the import of libcst
            if self.terms and not self.readings and not closes_early:
                self._try_newer = try_newer
                self._read_all()
        if closes_early or (opened and not self.readings):
            self.error = "its brackets do not pair up"
        roots = [node for reading in self.readings.values() for node in reading]
        seen = map(view, walk(roots if "$" in text else ()))
        self.holes = {(each.kind, str(each.label)) for each in seen if each.kind in ("Hole", "Run")}
        first = next(iter(self.readings.values()), ())
        self.words = frozenset[str]().union(*map(words_in, first))
        """Identifiers that any match must hold."""
        strings = (x.value for x in walk(first) if isinstance(x, ast.Constant) and isinstance(x.value, str))
        self.quoted = frozenset(re.findall(r"(?a)\w+", " ".join(strings).replace(DOLLAR, "$")))
        """Words that its strings must hold."""

    @property
    def is_holes_alone(self) -> bool:
        terms = self.terms[1:-1] if self.terms[0] + self.terms[-1] == "()" else self.terms
        return bool(terms) and all(term[0] in "$;" for term in terms)

    @property
    def kind(self) -> str:
        """In words, by its likeliest reading."""
        known = [each for each in ("expression", *self.readings) if each in self.readings and each in _KINDS]
        return _KINDS[known[0]] if known else "a fragment"

    def __str__(self) -> str:
        first, *rest = self.text.splitlines() or [""]
        return f"`{first[:80]}{' ...' if rest or len(first) > 80 else ''}`"

    def _read_all(self) -> None:
        word = first_word(self._code)
        self._read("body", "{}", lambda module: slots(module)["body"])
        if word == "case" and not self.is_header:
            self._read("body", "match _:\n {}", lambda module: slots(_first_clause(module))["body"], " ")
        statements = self.readings.get("body", ())
        if len(statements) == 1 and kind(statements[0]) == "Expr":
            if is_expression(slots(statements[0])["value"][0]):
                self.readings["expression"] = slots(statements[0])["value"]
        elif not statements:
            self._read("expression", "_(\n{}\n)", self._only_expression)
        for slot, wrapper in _WRAPPERS:
            self._read(slot, wrapper, partial(_wrapped_list, slot=slot))
        if not statements and (self.is_header or word in ("@", "elif", "else", "except", "finally")):
            breaks = [
                token.end for token in self._tokens[:-1] if token.type == tokenize.NL and not token.depth
            ]
            indent = indent_of(
                self._code[max(x for x in (0, *breaks) if self._code[x:].lstrip()[:1] not in "#") :]
            )
            for before, after in completions(self._code, _RUN + BODY, indent):
                self._read("parts", before + "{}" + after, partial(self._parts, above=before.count("\n")))

    def _only_expression(self, module: Node) -> Nodes:
        found = slots(slots(slots(module)["body"][0])["value"][0])["arguments"]
        return found if len(found) == 1 and is_expression(found[0]) and self.terms[-1] != "," else ()

    def _parts(self, module: Node, above: int) -> Nodes:
        (statement, *others) = slots(module)["body"]
        if others or kind(statement) != "Compound":
            return ()
        if above and label(header(_first_clause(module))) == "match":
            statement = slots(_first_clause(module))["body"][0]
        last = above + self._code.count("\n") + 1
        parts = [part for part in slots(statement)["parts"] if above < lines_of((part,))[0] <= last]
        if self.is_header and label(header(parts[-1])) == "match":
            body = slots(clauses(slots(parts[-1])["body"][0])[0])["body"]
            set_view(parts[-1], view(parts[-1])._replace(slots=slots(parts[-1]) | {"body": body}))
        return () if self.is_header and kind(slots(parts[-1])["body"][0]) != "Run" else tuple(parts)

    def _read(self, reading: str, wrapper: str, pick: Callable[[Node], Nodes], indent: str = "") -> None:
        for code in dict.fromkeys(self._spelled(wrapper[:2], indent, placed) for placed in (False, True)):
            if reading in self.readings:
                return
            try:
                nodes = pick(parse(wrapper.format(code), self._try_newer))
            except SyntaxError as error:
                self.error = str(error.msg) if wrapper == "{}" else self.error
                continue
            if problem := _misplaced_hole(nodes):
                self.error = problem
            elif nodes:
                self.readings[reading] = nodes

    def _spelled(self, wrapper: str, indent: str, placed: bool) -> str:
        """The code for the parser. If `placed`, a `$$$X` is made to suit its neighbours."""
        if not indent and _RUN not in self._code:
            return self._code
        pieces, done = [], 0
        for index, token in enumerate(self._tokens[:-1]):
            if token.text.startswith(_RUN) or token.type == tokenize.NL:
                ending = (
                    indent if token.type == tokenize.NL else _ending(self._tokens, index, wrapper, placed)
                )
                pieces += [self._code[done : token.end], ending]
                done = token.end
        return "".join(pieces) + self._code[done:]


@lru_cache(maxsize=256)
def words_in(node: Node) -> frozenset[str]:
    return frozenset(str(label(each)) for each in walk([node]) if kind(each) == "Name")


def _ending(found: list[Token], index: int, wrapper: str, placed: bool) -> str:
    """What a `$$$X` needs behind it to be an item of the list that it stands in."""
    depth, start, end = found[index].depth, index, index
    while start and found[start - 1].depth >= depth:
        start -= 1
    while end < len(found) and found[end].depth >= depth:
        end += 1
    opener = found[start - 1].text if start else "{" if "{{" in wrapper else "(" * (wrapper in ("_(", "de"))
    before, after = (
        [token.text for token in side if token.depth == depth and token.type != tokenize.NL]
        for side in (found[start:index], found[index + 1 : end])
    )
    if opener == "(" and start and not before + after:
        return ","  # `($$$X)` is a tuple
    unpacks = list(pairwise([",", *before, "", *after]))
    if (
        placed
        and opener == "{"
        and "lambda" not in before
        and (":" in before + after or (",", "**") in unpacks)
    ):
        return ":0"
    follows_keyword = "=" in before or (",", "**") in unpacks[: len(before)]
    return "=0" if placed and follows_keyword and (opener == "(" or "lambda" in before) else ""


def _first_clause(module: Node) -> Node:
    return clauses(slots(module)["body"][0])[0]


def _wrapped_list(module: Node, slot: str) -> Nodes:
    """The list that a wrapper holds, unless the text made the wrapper into something else."""
    (node, *others) = slots(module)["body"]
    if kind(node) == "Expr":
        node = slots(node)["value"][0]
    elif kind(node) == "Compound":
        others += slots(_first_clause(module))["body"][1:]
        node = header(_first_clause(module))
    found = () if others else slots(node).get(slot, ())
    is_bare = found and slot == "arguments" and kind(found[0]) == "GeneratorExp" and lines_of(found)[0] == 1
    return () if is_bare else found


def _misplaced_hole(nodes: Nodes) -> str:
    stack = [(node, 0) for node in nodes]
    while stack:
        node, depth = stack.pop()
        if depth > _MOST_DEPTH:
            return f"it is nested more than {_MOST_DEPTH} deep"
        if DOLLAR in str(label(node)):
            return "a hole cannot stand there"
        for slot, items in slots(node).items():
            if slot not in LIST_SLOTS and any(kind(item) == "Run" for item in items):
                return "`$$$` stands for items of a list, and there is none here; use `$X` for one expression"
            stack += [(item, depth + 1) for item in items]
    return ""


@lru_cache(maxsize=2048)
def read_pattern(key: str, text: str) -> Pattern:
    """The code under a recipe's `key`."""
    text = LINE_BREAK.sub("\n", text)
    text = (textwrap.dedent(text) if re.match(r"\n*[ \t]", text) else text).strip()
    if "$" in text:
        _check_holes(key, text)
    try:
        pattern = Pattern(text)
    except RefusalError as error:
        raise EditError(key, f"`{key}` cannot be read: {error}", "Use a shorter piece of code.") from error
    except RecursionError as error:
        raise EditError(key, f"`{key}` is nested too deeply", "Use a shorter piece of code.") from error
    if not pattern.readings:
        hint = "Write an expression, statements, or a fragment such as `k=1`, `@d` or `if x:`. " + QUOTING
        raise EditError(key, f"`{key}` is not Python: {pattern.error}", hint)
    for name in sorted(name for sort, name in pattern.holes if sort == "Hole" and name != "_"):
        if ("Run", name) in pattern.holes:
            raise EditError(key, f"`{key}` has both `${name}` and `$$${name}`", "Give them different names.")
    return pattern


def _check_holes(key: str, text: str) -> None:
    for token in tokens(text.replace("$", DOLLAR)):
        hole = HOLE.fullmatch(token.text)
        if token.type == tokenize.NAME and DOLLAR in token.text and not (hole and hole[2].isidentifier()):
            raise EditError(
                key,
                f"`{key}` has `{token.text.replace(DOLLAR, '$')}`, which is not a hole",
                "A hole is a whole name: `$X`, `$$$X`, `$_` or `$$$_`. " + QUOTING,
            )
