"""A recipe's code, parsed in each way that it can be read."""

import re
import textwrap
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

from imagepatch.rewrite.convert import Converter
from imagepatch.rewrite.convert_expressions import HOLE, RUN
from imagepatch.rewrite.edits import EditError
from imagepatch.rewrite.lexer import Lexed, depth_of, logical_lines, nesting, outside_brackets
from imagepatch.rewrite.nodes import LIST_SLOTS, Node, Nodes, clauses, header
from imagepatch.rewrite.parsing import Parsed, as_statement
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.source import LINE_BREAK, Source

BODY = "0"
"""The hole that holds the body under a header. No recipe can name it."""
QUOTING = """YAML strips its own quotes: write a Python string as '"x"', or use a `|` block."""
_DOLLARS = re.compile(r"(\w?)(\$+)(\w*)")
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
_WRAPPERS = {
    "arguments": ["_(\n{}\n)"],
    "elements": ["[\n{}\n]"],
    "entries": ["{{\n{}\n}}"],
    "parameters": ["def _(\n{}\n): pass"],
    "names": ["from _ import (\n{}\n)", "import {}"],
    "contexts": ["with {}: pass"],
}


class Pattern:
    """`readings` maps each slot that the text could stand in, or "expression", to its nodes there."""

    def __init__(self, text: str, newline: str) -> None:
        self.text = text
        self._newline = newline
        self._skeleton = Lexed(text).skeleton
        self.is_header = self._skeleton.rstrip().endswith(":")
        self.error = "it holds no code"
        self.readings: dict[str, Nodes] = {}
        if nesting(self._skeleton)[0] < 0 or depth_of(self._skeleton):
            self.error = "its brackets do not pair up"
        elif self._skeleton.strip():
            self._read_all()
        nodes = [node for reading in self.readings.values() for root in reading for node in root.walk()]
        self.holes = {(node.kind, str(node.label)) for node in nodes if node.kind in ("Hole", "Run")}
        self.words = {str(node.label) for node in nodes if node.kind == "Name"}
        """Identifiers that any match must hold."""

    @property
    def is_holes_alone(self) -> bool:
        return "$" in self._skeleton and not re.sub(r"\$+\w+|[\s;]|^\s*\(|\)\s*$", "", self._skeleton)

    @property
    def kind(self) -> str:
        """In words, by its likeliest reading."""
        known = [each for each in ("expression", *self.readings) if each in self.readings and each in _KINDS]
        return _KINDS[known[0]] if known else "a fragment"

    def __str__(self) -> str:
        first, *rest = self.text.splitlines() or [""]
        return f"`{first[:80]}{' ...' if rest or len(first) > 80 else ''}`"

    def _read_all(self) -> None:
        self._read("body", self.text, lambda module: module.slots["body"])
        if "body" not in self.readings and not self.is_header and re.match(r"\s*case\b", self._skeleton):
            self._read("body", _under_match(self.text), _cases)
        statements = self.readings.get("body", ())
        if len(statements) == 1 and statements[0].kind == "Expr":
            if statements[0].slots["value"][0].is_expression:
                self.readings["expression"] = statements[0].slots["value"]
        elif not statements:
            self._read("expression", f"(\n{self.text}\n)", _only_expression)
        for slot, wrappers in _WRAPPERS.items():
            for wrapper in wrappers:
                self._read(slot, wrapper.format(self.text), lambda module, slot=slot: _first(module, slot))  # type: ignore[misc]
        is_part = self.is_header or re.match(r"\s*(@|(elif|else|except|finally)\b)", self._skeleton)
        if is_part and not statements:
            self._read("parts", as_statement(self.text, f"$$${BODY}"), self._parts)

    def _parts(self, module: Node) -> Nodes:
        (statement, *others) = module.slots["body"]
        if others or statement.kind != "Compound":
            return ()
        start = module.source.text.index(self.text.replace("\n", self._newline))
        end = start + len(self.text.replace("\n", self._newline))
        if statement.start < start and header(clauses(statement)[0]).label == "match":
            statement = clauses(statement)[0].slots["body"][0]
        parts = [part for part in statement.slots["parts"] if start <= part.start < end]
        if self.is_header and header(parts[-1]).label == "match":
            (case,) = parts[-1].slots["body"]
            parts[-1] = parts[-1].changed(body=clauses(case)[0].slots["body"])
        if self.is_header and parts[-1].slots["body"][0].kind != "Run":
            return ()
        return tuple(parts)

    def _read(self, reading: str, text: str, pick: Callable[[Node], Nodes]) -> None:
        source = Source(text.replace("\n", self._newline), is_recipe=True)
        for code in dict.fromkeys(_without_dollars(source, placed) for placed in (False, True)):
            if reading in self.readings:
                return
            try:
                nodes = pick(Converter(source, code, Parsed(code)).module())
                problem = _misplaced_hole(nodes)
            except SyntaxError as error:
                if reading == "body":
                    self.error = str(error.msg)
                continue
            if problem:
                self.error = problem
            elif nodes:
                self.readings[reading] = nodes


def keeps_body(node: Node) -> bool:
    """Whether a recipe's node is a clause of which it wrote only the header."""
    return node.kind == "Clause" and any((each.kind, each.label) == ("Run", BODY) for each in node.walk())


def _under_match(text: str) -> str:
    starts = [0, *Source(text).line_starts_within(0, len(text)), len(text)]
    return "match _:\n" + "".join(" " + text[start:end] for start, end in pairwise(starts))


def _cases(module: Node) -> Nodes:
    return clauses(module.slots["body"][0])[0].slots["body"]


def _only_expression(module: Node) -> Nodes:
    (statement,) = module.slots["body"]
    return statement.slots.get("value", ())


def _first(module: Node, slot: str) -> Nodes:
    """The list that a wrapper holds, unless the text made the wrapper into something else."""
    (node, *others) = module.slots["body"]
    if node.kind == "Expr":
        node = node.slots["value"][0]
    elif node.kind == "Compound":
        (clause, *_) = node.slots["parts"]
        others += clause.slots["body"][1:]
        node = header(clause)
    found = () if others else node.slots.get(slot, ())
    return () if found and found[0].kind == "GeneratorExp" and found[0].bare else found


def _without_dollars(source: Source, placed: bool) -> str:
    """The text with names for its holes. If `placed`, a `$$$X` is made to suit its neighbours."""
    characters = list(source.text)
    for found in _DOLLARS.finditer(source.skeleton):
        _, dollars, name = found.groups()
        stand_in = (HOLE if dollars == "$" else RUN * 3) + name
        if dollars == "$$$":
            opener, before, after = _neighbours(source.skeleton, found.start())
            if opener == "(" and (before + after).strip() == found.group():
                stand_in = f"{RUN * 2}{name},"  # `($$$X)` is a tuple
            elif (
                placed
                and opener == "{"
                and "lambda" not in before
                and re.search(r":|(^|,)\s*\*\*", before + after)
            ):
                stand_in = f"{RUN}{name}:0"
            elif (
                placed
                and (opener == "(" or "lambda" in before)
                and re.search(r"[\w)\]]\s*=[^=]|(^|,)\s*\*\*", before)
            ):
                stand_in = f"{RUN}{name}=0"
        characters[found.start(2) : found.end()] = stand_in
    return "".join(characters)


def _neighbours(skeleton: str, position: int) -> tuple[str, str, str]:
    """The bracket that a position lies in, and what stands directly in it before and after."""
    depth, start = 0, position
    while start and depth >= 0:
        start -= 1
        depth += (skeleton[start] in ")]}") - (skeleton[start] in "([{")
    opener = skeleton[start] if depth < 0 else ""
    before = outside_brackets(skeleton[start + len(opener) : position])
    depth, end = 0, position
    while end < len(skeleton) and depth >= 0:
        depth += (skeleton[end] in "([{") - (skeleton[end] in ")]}")
        end += 1
    return opener, before, outside_brackets(skeleton[position : end - 1])


def _misplaced_hole(nodes: Nodes) -> str:
    stack = [(node, 0) for node in nodes]
    while stack:
        node, depth = stack.pop()
        if depth > _MOST_DEPTH:
            return f"it is nested more than {_MOST_DEPTH} deep"
        if node.kind not in ("Constant", "JoinedStr") and re.search(f"[{HOLE}{RUN}]", str(node.label)):
            return "a hole cannot stand there"
        for slot, children in node.slots.items():
            if slot not in LIST_SLOTS and any(child.kind == "Run" for child in children):
                return "`$$$` stands for items of a list, and there is none here; use `$X` for one expression"
            stack += [(child, depth + 1) for child in children]
    return ""


def _restyled(text: str, unit: str) -> str:
    """The code indented by `unit` for each level. Lines within strings stay."""
    source = Source(text)
    starts = {start for start, _ in logical_lines(source.skeleton)}
    spans = [source.indentation(start) for start in source.line_starts_within(0, len(text))]
    indents = [text[start:end] for start, end in spans if end in starts and end > start]
    own = min(indents, key=len, default="    ")
    for start, end in reversed(spans):
        levels, rest = divmod(end - start, len(own))
        if not rest and text[start:end] == own * levels:
            text = text[:start] + unit * levels + text[end:]
    return text


@lru_cache(maxsize=256)
def read_pattern(key: str, text: str, indent_unit: str = "    ", newline: str = "\n") -> Pattern:
    """The code under a recipe's `key`, laid out for a file with this indentation and line end."""
    text = LINE_BREAK.sub("\n", text)
    text = (textwrap.dedent(text) if re.match(r"\n*[ \t]", text) else text).strip()
    try:
        _check_holes(key, text)
        pattern = Pattern(_restyled(text, indent_unit), newline)
    except RefusalError as error:
        raise EditError(key, f"`{key}` cannot be read: {error}", "Use a shorter piece of code.") from error
    except RecursionError as error:
        raise EditError(key, f"`{key}` is nested too deeply", "Use a shorter piece of code.") from error
    if not pattern.readings:
        hint = "Write an expression, statements, or a fragment such as `k=1`, `@d` or `if x:`. " + QUOTING
        raise EditError(key, f"`{key}` is not Python: {pattern.error}", hint)
    return pattern


def _check_holes(key: str, text: str) -> None:
    kinds: dict[str, str] = {}
    skeleton = Lexed(text).skeleton
    if HOLE in skeleton or RUN in skeleton:
        raise EditError(
            key, f"`{key}` has a name with the reserved letter {HOLE} or {RUN}", "Use a hole for it."
        )
    for found in _DOLLARS.finditer(skeleton):
        glued, dollars, name = found.groups()
        if (
            glued
            or len(dollars) not in (1, 3)
            or not name.isidentifier()
            or skeleton.startswith("$", found.end())
        ):
            raise EditError(
                key,
                f"`{key}` has `{found.group()}`, which is not a hole",
                "A hole is a whole name: `$X`, `$$$X`, `$_` or `$$$_`. " + QUOTING,
            )
        if name != "_" and kinds.setdefault(name, dollars) != dollars:
            raise EditError(key, f"`{key}` has both `${name}` and `$$${name}`", "Give them different names.")
