"""Finds the strings, comments and f-string fields of Python text, the same on every host.

`tokenize` cannot: it sees inside f-strings only from 3.12 on, and stops at a pattern's `$`.
"""

import re
from typing import NamedTuple

from imagepatch.rewrite.results import RefusalError

Span = tuple[int, int]

_COMMENT_OR_QUOTE = re.compile(r"""#[^\r\n]*|'''|\"\"\"|['"]""")
_FIELD_TOKEN = re.compile(r"""#[^\r\n]*|'''|\"\"\"|!=|['"()\[\]{}:!]""")
_PREFIX = re.compile(r"(?<!\w)[rRbBuUfFtT]{1,2}\Z")
_QUOTES = ("'", '"', "'''", '"""')
_PLAIN_STOP = {quote: re.compile(rf"\\.|{quote}", re.DOTALL) for quote in _QUOTES}
_FORMATTED_STOP = {
    (quote, raw): re.compile(("" if raw else r"\\N\{[^}]*\}|") + rf"\\[^{{}}]|[{{}}]|{quote}")
    for quote in _QUOTES
    for raw in (False, True)
}
_MOST_NESTED_STRINGS = 30
_BRACKET = re.compile(r"[()\[\]{}]")


class Field(NamedTuple):
    """The expression in an f-string's braces, and the quote of that f-string."""

    start: int
    end: int
    quote: str


class Literal(NamedTuple):
    """One string token, from its opening quote on."""

    start: int
    end: int
    prefix: str
    fields: list[Field]


class Lexed:
    """`skeleton` is the text with comments blanked and strings filled with `"`, but for their fields.

    It has the text's length, so brackets, commas and line ends can be looked for in it directly.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.comments: list[Span] = []
        self.strings: list[Literal] = []
        """Only the outermost: not those in the fields of others."""
        self._pieces: list[str] = []
        self._done = 0
        self._depth = 0
        while found := _COMMENT_OR_QUOTE.search(text, self._done):
            if literal := self._comment_or_string(found):
                self.strings.append(literal)
        self._copy(len(text))
        self.skeleton = "".join(self._pieces)

    def _copy(self, end: int) -> None:
        self._pieces.append(self.text[self._done : end])
        self._done = end

    def _fill(self, end: int, filler: str) -> None:
        self._pieces.append(filler * (end - self._done))
        self._done = end

    def _comment_or_string(self, found: re.Match[str]) -> Literal | None:
        start, quote = found.start(), found.group()
        self._copy(start)
        if quote[0] == "#":
            self.comments.append(found.span())
            self._fill(found.end(), " ")
            return None
        letters = _PREFIX.search(self.text, max(0, start - 2), start)
        prefix = letters.group().lower() if letters else ""
        fields: list[Field] = []
        if "f" in prefix or "t" in prefix:
            self._depth += 1
            if self._depth > _MOST_NESTED_STRINGS:
                raise RefusalError("f-strings are nested too deeply", "Change this file with a `patch` edit.")
            end = self._formatted(found.end(), quote, "r" in prefix, fields)
            self._depth -= 1
        else:
            stops = _PLAIN_STOP[quote].finditer(self.text, found.end())
            end = next((stop.end() for stop in stops if stop.group() == quote), len(self.text))
        self._fill(end, '"')
        return Literal(start, end, prefix, fields)

    def _formatted(self, position: int, quote: str, raw: bool, fields: list[Field]) -> int:
        open_fields = 0
        while stop := _FORMATTED_STOP[quote, raw].search(self.text, position):
            position = stop.end()
            if stop.group() == quote:
                return position
            if stop.group() == "}":
                open_fields = max(0, open_fields - 1)
            elif stop.group() == "{" and not open_fields and self.text.startswith("{", position):
                position += 1
            elif stop.group() == "{":
                self._fill(stop.start(), '"')
                first, end = len(self._pieces), self._field(position)
                self._copy(end)
                code = "".join(self._pieces[first:]).rstrip()[1:]
                fields.append(Field(position, position + len(code) - 1 if code[-1:] == "=" else end, quote))
                open_fields += not self.text.startswith("}", end)
                position = min(end + 1, len(self.text))
                self._fill(position, "}")
        return len(self.text)

    def _field(self, position: int) -> int:
        depth = 0
        while found := _FIELD_TOKEN.search(self.text, position):
            token, position = found.group(), found.end()
            if token[0] in "#'\"":
                self._comment_or_string(found)
                position = self._done
            elif token in "([{":
                depth += 1
            elif depth == 0 and token in ("}", ":", "!"):
                return found.start()
            elif token in ")]}":
                depth -= 1
        return len(self.text)


def depth_of(skeleton: str) -> int:
    """How many brackets are open at the end."""
    return sum(map(skeleton.count, "([{")) - sum(map(skeleton.count, ")]}"))


def outside_brackets(skeleton: str) -> str:
    """The skeleton with whatever lies in brackets blanked."""
    pieces, depth, done = [], 0, 0
    for bracket in _BRACKET.finditer(skeleton):
        opens = bracket.group() in "([{"
        depth += 1 if opens else -1
        if opens and depth == 1:
            pieces.append(skeleton[done : bracket.end()])
            done = bracket.end()
        elif not opens and depth == 0:
            pieces.append(" " * (bracket.start() - done))
            done = bracket.start()
    return "".join(pieces) + (" " * (len(skeleton) - done) if depth > 0 else skeleton[done:])


def nesting(skeleton: str) -> tuple[int, int]:
    """The least and the greatest number of open brackets along the way."""
    depth = least = greatest = 0
    for bracket in _BRACKET.findall(skeleton):
        depth += 1 if bracket in "([{" else -1
        least, greatest = min(least, depth), max(greatest, depth)
    return least, greatest


def logical_lines(skeleton: str) -> list[Span]:
    """Each line of code with its continuation lines, less indentation and trailing comment."""
    joined = re.sub(r"\\(\r\n?|\n)", lambda found: " " * len(found.group()), outside_brackets(skeleton))
    return [found.span() for found in re.finditer(r"\S(?:[^\r\n]*\S)?", joined)]
