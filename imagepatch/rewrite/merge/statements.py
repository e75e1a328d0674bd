"""A Python file as a tree of statements that keep their own text. Only those that are compared are parsed."""

import ast
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.syntax.fragments import completions, parse_on_host
from imagepatch.rewrite.syntax.names import Function
from imagepatch.rewrite.syntax.prose import PYTHON_STRING

STRING = PYTHON_STRING.decode()
_WORD = re.compile(rf"({STRING}|\w+)|#[^\n]*", re.DOTALL)
_STRUCTURE = re.compile(rf"{STRING}|#[^\n]*|\\\n|[][(){{}}\n]", re.DOTALL)
_DEFINITION = re.compile(r"^[ \t]*(?:async[ \t]+)?(def|class)[ \t]+(\w+)", re.MULTILINE)
_KEYWORD = re.compile(r"\s*(?:async\s+)?(if|elif|else|for|while|try|except|finally|with|from|import)\b")
DOCSTRING = '""'
_CONTINUING = ("elif", "else", "except", "finally")


@dataclass(eq=False)
class Statement:
    """A simple statement, or a clause with its body as `children`. Decorators belong to their definition."""

    text: str = ""
    lead: str = ""
    """The comments and blank lines above it."""
    start: int = 0
    """Where `text` begins in the file."""
    parent: "Statement | None" = field(default=None, repr=False)
    children: list["Statement"] = field(default_factory=list, repr=False)
    index: int = 0

    @cached_property
    def indent(self) -> str:
        return self.text[: len(self.text) - len(self.text.lstrip(" \t"))]

    @cached_property
    def name(self) -> str:
        """Of a function or class."""
        find = _DEFINITION.search if self.text.lstrip().startswith("@") else _DEFINITION.match
        return found[2] if (found := find(self.text)) else ""

    @cached_property
    def keyword(self) -> str:
        found = _DEFINITION.search(self.text) if self.name else _KEYWORD.match(self.text)
        return found[1].replace("from", "import") if found else ""

    @property
    def continues(self) -> bool:
        """It is a later clause of the statement above."""
        return self.keyword in _CONTINUING

    @property
    def key(self) -> str:
        """Its own code, without layout, comments and the words of a docstring."""
        return self._parsed[0]

    @property
    def tree(self) -> ast.Module | None:
        return self._parsed[1]

    @property
    def function(self) -> Function | None:
        """The header, if it defines one."""
        head = self.tree.body[0] if self.tree and self.name else None
        return head if isinstance(head, Function) else None

    def nodes(self) -> Iterable[ast.AST]:
        """Of its own code, without its body."""
        return ast.walk(self.tree) if self.tree else ()

    @cached_property
    def _parsed(self) -> tuple[str, ast.Module | None]:
        """A method's decorators and header must lose their indent together."""
        return parsed((shifted(self.text, self.indent, "") if self.name else self.text).strip())

    @cached_property
    def whole_key(self) -> str:
        return self.key + textwrap.indent("".join(f"\n{each.whole_key}" for each in self.children), " ")

    @cached_property
    def words(self) -> Counter[str]:
        return words_of(self.whole_text)

    @property
    def top(self) -> int:
        return self.start - len(self.lead)

    @cached_property
    def end(self) -> int:
        """Where its body ends."""
        return self.children[-1].end if self.children else self.start + len(self.text)

    @cached_property
    def whole_text(self) -> str:
        return self.lead + self.text + "".join(each.whole_text for each in self.children)

    @property
    def siblings(self) -> list["Statement"]:
        return self.parent.children if self.parent else [self]

    def ancestors(self) -> Iterator["Statement"]:
        """Itself first, and the file last."""
        each: Statement | None = self
        while each:
            yield each
            each = each.parent

    @property
    def scope(self) -> "Statement":
        """The definition or file that it is, or lies in."""
        return next(each for each in self.ancestors() if each.name or not each.parent)

    @property
    def root(self) -> "Statement":
        return list(self.ancestors())[-1]

    @property
    def path(self) -> str:
        """Its scope's dotted name."""
        return ".".join(reversed([each.name for each in self.ancestors() if each.name]))

    def walk(self, into_definitions: bool = True) -> Iterator["Statement"]:
        for child in self.children:
            yield child
            if into_definitions or not child.name:
                yield from child.walk(into_definitions)

    @cached_property
    def counts(self) -> Counter[str]:
        """How often each statement stands in this scope."""
        return Counter(each.key for each in self.walk(into_definitions=False))


def words_of(code: str) -> Counter[str]:
    """Its names, numbers and strings."""
    return Counter(word.strip("'\"") for word in _WORD.findall(code) if word)


@lru_cache(maxsize=1 << 16)
def parsed(code: str) -> tuple[str, ast.Module | None]:
    """One statement or header in a normal form, and its tree. Syntax newer than the host's stays text."""
    for before, after in completions(code):
        try:
            tree = parse_on_host(before + code + after)
            key = ast.unparse(tree)
        except (SyntaxError, ValueError, RecursionError, RefusalError):
            continue
        if len(tree.body) == 1 and ast.get_docstring(tree) is not None:
            return DOCSTRING, tree
        if before or after.strip():
            key = re.sub(r"\n\s*pass$", "", key).replace("if _:\n    pass\n", "")
        return key, tree
    return " ".join(code.split()), None


def outline(text: str) -> Statement:
    """The file's own statement. `text` must end with a line break."""
    root = Statement()
    holder, lead, decorators = root, "", ""
    for start, line in _logical_lines(text):
        is_code = line.strip()[:1] not in ("", "#")
        if line.lstrip().startswith("@") or (decorators and not is_code):
            decorators += line
        elif not is_code:
            lead += line
        else:
            statement = Statement(decorators + line, lead, start - len(decorators))
            while holder.parent and len(holder.indent) >= len(statement.indent):
                holder = holder.parent
            statement.parent, statement.index = holder, len(holder.children)
            holder.children.append(statement)
            holder, lead, decorators = statement, "", ""
    return root


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    start = depth = 0
    for match in _STRUCTURE.finditer(text):
        token = match[0]
        depth = max(depth + (token in "([{") - (token in ")]}"), 0)
        if token == "\n" and not depth:
            yield start, text[start : match.end()]
            start = match.end()
    if start < len(text):
        yield start, text[start:]


def shifted(text: str, old: str, new: str) -> str:
    """With the indent `new` for `old` at the start of each line. Strings keep their content."""
    line_start = re.compile(rf"{STRING}|#[^\n]*|(\n){re.escape(old)}(?!\n|\Z)", re.DOTALL)
    return line_start.sub(lambda match: f"\n{new}" if match[1] else match[0], f"\n{text}")[1:]


def text_at(statements: Sequence[Statement], indent: str) -> str:
    return "".join(shifted(each.whole_text, each.indent, indent) for each in statements)


def keys(statements: Sequence[Statement]) -> list[str]:
    return [each.whole_key for each in statements]
