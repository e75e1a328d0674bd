"""Writing lines for a person. Whatever text they hold, it reaches the terminal as text."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

from imagepatch.errors import escaped

# GitHub Actions and Azure Pipelines obey log lines that look like this.
_CI_COMMAND = re.compile(r"^(\s*:):|(##)(?=\[|vso\[)")


class Span(NamedTuple):
    text: str
    style: str = ""


Line = Sequence[Span | str]


def inert(line: str) -> str:
    return _CI_COMMAND.sub(lambda match: f"{match[1]} :" if match[1] else "## ", escaped(line))


def split_lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").rstrip("\n").split("\n")


def block(text: str, indent: str = "", style: str = "") -> Iterator[Line]:
    for line in split_lines(text) if text else ():
        yield [Span(indent + line, style)]


def table(rows: Sequence[Line], indent: str = "") -> Iterator[Line]:
    """Cells padded into columns."""
    cells = [[Span(escaped(span.text), span.style) for span in _spans(row)] for row in rows]
    widths = [max(len(cell.text) for cell in column) for column in zip(*cells, strict=True)]
    for row in cells:
        yield [
            indent,
            *(Span(text.ljust(width + 2), style) for (text, style), width in zip(row, widths, strict=True)),
        ]


def _spans(line: Line) -> list[Span]:
    return [Span(part) if isinstance(part, str) else part for part in line]


def write(lines: Iterable[Line], stream: TextIO) -> None:
    if stream.isatty() or os.environ.get("FORCE_COLOR"):
        text = _coloured(lines)
    else:
        plain = ("".join(span.text for span in _spans(line)) for line in lines)
        text = "".join(inert(line).rstrip(" ") + "\n" for line in plain)
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


def _coloured(lines: Iterable[Line]) -> str:
    from rich.console import Console
    from rich.text import Text

    # Given the stream itself, rich would exit 1 when its pipe is closed.
    console = Console(file=(text := io.StringIO()), force_terminal=True, soft_wrap=True)
    for line in lines:
        styled = Text.assemble(*((inert(part), style) for part, style in _spans(line)))
        styled.rstrip()
        console.print(styled)
    return text.getvalue()
