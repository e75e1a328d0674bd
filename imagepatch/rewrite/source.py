"""Python text, and what its layout is at a position. Positions count characters."""

import io
import re
import tokenize
from bisect import bisect_left, bisect_right
from functools import cached_property

from imagepatch.formats import Excerpt
from imagepatch.rewrite.lexer import Lexed, Span

LINE_BREAK = re.compile(r"\r\n?|\n")
_INDENT = re.compile(r"(?:[ \t]*\f)*([ \t]*)")
_UNJOINED_BREAK = re.compile(r"(?<!\\)\r|(?<![\\\r])\n")
_TOKEN = re.compile(r"[^\s\\]")


def decode(content: bytes) -> tuple[str, str]:
    """A Python file's text, without its BOM, and its encoding."""
    try:
        lines = io.BytesIO(content[:4096].replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
        # Only the coding line matters here, and it is ASCII.
        encoding, _ = tokenize.detect_encoding(lambda: re.sub(rb"[\x80-\xff]", b"?", lines.readline()))
        if content.startswith(b"\xef\xbb\xbf"):
            encoding = "utf-8-sig"
        return content.decode(encoding), encoding
    except (UnicodeError, LookupError) as error:
        raise SyntaxError(str(error)) from error


def line_starts(text: str) -> list[int]:
    return [0, *(found.end() for found in re.finditer(LINE_BREAK if "\r" in text else "\n", text))]


class Source:
    """In the layout methods, a string that spans lines counts as lying on one."""

    def __init__(self, text: str, is_recipe: bool = False) -> None:
        self.text = text
        self.is_recipe = is_recipe
        self.lexed = Lexed(text)
        self.skeleton = self.lexed.skeleton

    @cached_property
    def newline(self) -> str:
        found = LINE_BREAK.search(self.text)
        return found.group() if found else "\n"

    def newline_at(self, position: int) -> str:
        """The line end that the lines around a position have, where a file mixes them."""
        found = LINE_BREAK.search(self.skeleton, position)
        found = found or LINE_BREAK.match(self.text, self.break_before(position))
        return found.group() if found else self.newline

    @cached_property
    def _lines(self) -> list[int]:
        return line_starts(self.text)

    @cached_property
    def _code_lines(self) -> list[int]:
        return line_starts(self.skeleton)

    def line_number(self, position: int) -> int:
        return bisect_right(self._lines, position)

    def excerpt(self, label: str, start: int, end: int, most_lines: int = 4) -> Excerpt:
        first = self.line_number(start)
        last = min(self.line_number(max(start, end - 1)), first + most_lines - 1)
        text = self.text[self._lines[first - 1] : self._lines[last] if last < len(self._lines) else None]
        lines = LINE_BREAK.split(text.rstrip("\r\n"))
        return Excerpt(label, first, "\n".join(x if len(x) <= 200 else x[:197] + "..." for x in lines))

    def line_start(self, position: int) -> int:
        return self._code_lines[bisect_right(self._code_lines, position) - 1]

    def line_starts_within(self, start: int, end: int) -> list[int]:
        return self._code_lines[bisect_right(self._code_lines, start) : bisect_right(self._code_lines, end)]

    def line_end(self, position: int) -> int:
        index = bisect_right(self._code_lines, position)
        return self.break_before(self._code_lines[index]) if index < len(self._code_lines) else len(self.text)

    def break_before(self, position: int) -> int:
        """Where the line before this one ends."""
        start = self.line_start(position)
        return max(0, start - (2 if self.text.endswith("\r\n", 0, start) else 1))

    def indentation(self, position: int) -> Span:
        found = _INDENT.match(self.text, self.line_start(position))
        assert found
        return found.span(1)

    def indent_at(self, position: int) -> str:
        return self.text[slice(*self.indentation(position))]

    def starts_line(self, position: int) -> bool:
        """Not after a backslash, which joins the line to the one before."""
        if self.indentation(position)[1] != position:
            return False
        before = self.previous_end(position)
        return not before or bool(_UNJOINED_BREAK.search(self.skeleton, before, position))

    def ends_line(self, position: int) -> bool:
        """Whether at most a comment follows."""
        return self.next_token(position) >= self.line_end(position) and not self.skeleton.endswith(
            "\\", 0, self.line_end(position)
        )

    def next_token(self, position: int) -> int:
        found = _TOKEN.search(self.skeleton, position)
        return found.start() if found else len(self.text)

    def previous_end(self, position: int) -> int:
        """Where the token before this position ends."""
        while position and self.skeleton[position - 1] in " \t\f\r\n\\":
            position -= 1
        return position

    def past(self, position: int, token: str) -> int:
        """The position after `token` if that comes next, else the same position."""
        following = self.next_token(position)
        return following + len(token) if self.skeleton.startswith(token, following) else position

    def statement_end(self, position: int) -> int:
        """A statement's end with its `;` and comment, unless another follows on the line."""
        after = self.past(position, ";")
        return self.line_end(after) if self.ends_line(after) else position

    def with_parentheses(self, start: int, end: int, after: int = 0) -> Span:
        """An expression with the parentheses around it that open at `after` or later."""
        while True:
            left, right = self.previous_end(start) - 1, self.next_token(end)
            if left < after or self.skeleton[left] != "(" or not self.skeleton.startswith(")", right):
                return start, end
            start, end = left, right + 1

    def comments(self, start: int, end: int) -> list[Span]:
        found = self.lexed.comments
        return found[bisect_left(found, (start, 0)) : bisect_left(found, (end, 0))]

    def comments_above(self, position: int) -> int:
        """Where the comment lines that stand right above a line's first token begin."""
        indent = self.indent_at(position)
        while self.line_start(position):
            above = self.indentation(self.break_before(position))
            if self.text[above[0] : above[1] + 1] != indent + "#":
                break
            position = above[1]
        return position
