"""Text to the stdlib's `ast`. Syntax newer than this Python is checked by libcst, and stood in for."""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from imagepatch.rewrite.lexer import Lexed, Span, logical_lines, nesting, outside_brackets
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.source import line_starts

_TYPE_PARAMETERS = re.compile(r"(?:async\s+)?(?:def|class|type)\s+\w+\s*(\[ *\])")
_TYPE_ALIAS = re.compile(r"(?:^|[:;]\s*)type([ \t]+)\w+\s*(\[ *\])?\s*=")
_INLINE_CASE = re.compile(r"case\b\s*[^\s:=.,][^:]*:")
_LAZY_IMPORT = re.compile(r"(?:^|[:;]\s*)(lazy[ \t]+(import|from))\b")
_LEADING_STARS = re.compile(r"[(\[{]\s*(\*\*?)")
_BRACKET_OR_FOR = re.compile(r"[()\[\]{}]|\bfor\b")
_EXCEPT_LIST = re.compile(r"except\b[^:]*,[^:]*:")
# libcst's parser recurses on the C stack, and crashes the process when that runs out.
_LIBCST_MOST_BRACKETS = 40
_LIBCST_MOST_TOKENS = 1000


@contextmanager
def compiling() -> Iterator[None]:
    """Silence the compiler's warnings about others' code, and name its ways of giving up."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (RecursionError, MemoryError) as error:
        raise RefusalError(
            "the code is nested too deeply for Python's parser", "Change this file with a `patch` edit."
        ) from error
    except ValueError as error:  # a null byte, or a lone surrogate
        raise SyntaxError(str(error)) from error


class Parsed:
    """A tree, and where its nodes lie in a larger text that holds this one from `base` on.

    Newer syntax is replaced by older syntax of the same length, so that every position holds:

        def f[T](x)      def f   (x)
        type A = int     type.A = int
        except A, B:     except A| B:
        lazy import a    import      a
        [*a for a in b]  [ a for a in b]
        t"{d["k"]}"      f"{0     }"
    """

    def __init__(self, text: str, base: int = 0) -> None:
        self.base = base
        self.newer: list[Span] = []
        """The logical lines that only libcst could read."""
        self.type_names: set[str] = set()
        """Names that the syntax stood in for may bind."""
        self.text = text
        try:
            self.tree = _parse(text)
        except SyntaxError:
            self.text = self._lowered(text)
            if not self.newer:
                raise
            self.tree = _parse(self.text)

    @cached_property
    def _lines(self) -> list[int]:
        return line_starts(self.text)

    def offset(self, line: int, column: int) -> int:
        start = self._lines[line - 1]
        if not self.text.isascii():  # `ast` counts columns in UTF-8 bytes
            column = len(self.text[start : start + column].encode()[:column].decode(errors="ignore"))
        return self.base + start + column

    def _lowered(self, text: str) -> str:
        pieces, done = [], 0
        for start, end in logical_lines(Lexed(text).skeleton):
            line = text[start:end]
            older = self._stand_in(line)
            if older != line and not _host_reads(line) and _libcst_reads(line):
                self.newer.append((start, end))
                pieces += [text[done:start], older]
                done = end
        return "".join(pieces) + text[done:]

    def _stand_in(self, line: str) -> str:
        lexed = Lexed(line)
        top = outside_brackets(lexed.skeleton)
        characters = list(line)

        def put(start: int, end: int, text: str) -> None:
            characters[start:end] = text.ljust(end - start)[: end - start]

        for string in lexed.strings:
            put(string.start - len(string.prefix), string.start, string.prefix.replace("t", "f"))
            for field in string.fields:
                put(field.start, lexed.skeleton.find("}", field.end), "0")
        blanked = [found.span(1)] if (found := _TYPE_PARAMETERS.match(top)) else []
        for alias in _TYPE_ALIAS.finditer(top):
            put(*alias.span(1), ".")
            self.type_names.update(re.findall(r"\w+", alias.group()))
            blanked += [alias.span(2)] if alias.group(2) else []
        for start, end in blanked:
            self.type_names.update(re.findall(r"\w+", lexed.skeleton[start:end]))
            put(start, end, "")
        if found := _EXCEPT_LIST.match(top):
            for comma in re.finditer(",", found.group()):
                put(*comma.span(), "|")
        for lazy in _LAZY_IMPORT.finditer(top):
            put(*lazy.span(1), lazy.group(2))
        for stars in _LEADING_STARS.finditer(lexed.skeleton) if "for" in lexed.skeleton else ():
            if characters[stars.start(1)] == "*" and _opens_comprehension(lexed.skeleton, stars.end()):
                put(*stars.span(1), "")
        return "".join(characters)


def _opens_comprehension(skeleton: str, position: int) -> bool:
    """Whether a `for` follows within the same brackets."""
    depth = 0
    for found in _BRACKET_OR_FOR.finditer(skeleton, position):
        token = found.group()
        if depth == 0 and token not in "([{":
            return token == "for"
        depth += (token in "([{") - (token in ")]}")
    return False


def _parse(text: str) -> ast.Module:
    with compiling():
        return ast.parse(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)


def as_statement(line: str, body: str = "pass") -> str:
    """A logical line, with the least around it that makes it a whole statement."""
    skeleton = Lexed(line).skeleton.strip()
    keyword = re.match(r"\w*", skeleton)
    word = keyword.group() if keyword else ""
    if skeleton.endswith(":"):
        last = logical_lines(Lexed(line).skeleton)[-1][0]
        if word == "case":
            return f"match _:\n {line}\n  {body}\n"
        indent = line[:last].rpartition("\n")[2] + " "
        line += f"\n{indent}case _: {body}" if word == "match" else f"\n{indent}{body}"
    elif word == "case" and _INLINE_CASE.match(outside_brackets(skeleton)):
        return f"match _:\n {line}\n"
    elif skeleton.startswith("@"):
        line += "\ndef _(): pass"
    before = {"elif": "if _", "else": "if _", "except": "try", "finally": "try"}.get(word)
    after = "\nfinally: pass" if word == "try" and not re.search(r"\bfinally\b", skeleton) else ""
    return (f"{before}: pass\n" if before else "") + line + after + "\n"


def _host_reads(line: str) -> bool:
    try:
        _parse(as_statement(line))
    except SyntaxError:
        return False
    return True


def _nesting_tokens(lexed: Lexed) -> int:
    """How many tokens could nest in one another. Of a list, only the longest item counts."""
    characters = list(lexed.skeleton)
    for string in lexed.strings:
        characters[string.start] = "'"
    commas_end_items = "lambda" not in lexed.skeleton  # whose own commas do not
    longest, current = [0], [0]
    for token in re.findall(r'\w+|[^"\s]', "".join(characters)):
        if token in "([{":
            longest.append(0)
            current.append(0)
        elif token in ")]}" and len(current) > 1:
            size = max(longest.pop(), current.pop())
            current[-1] += size + 2
        elif token == "," and commas_end_items:
            longest[-1], current[-1] = max(longest[-1], current[-1]), 0
        else:
            current[-1] += 4 if token == "'" else 1  # adjacent strings nest, too
    return sum(map(max, longest, current))


def _libcst_reads(line: str) -> bool:
    lexed = Lexed(line)
    if nesting(lexed.skeleton)[1] > _LIBCST_MOST_BRACKETS or _nesting_tokens(lexed) > _LIBCST_MOST_TOKENS:
        raise RefusalError(
            "a statement in syntax newer than this Python's is too long or too deep to be checked",
            "Run imagepatch on a newer Python, or change this file with a `patch` edit.",
        )
    import libcst

    try:
        libcst.parse_module(as_statement(line.replace("\r\n", "\n").replace("\r", "\n")))
    except (libcst.ParserSyntaxError, libcst.CSTValidationError, libcst.CSTLogicError, ValueError):
        return False
    return True
