"""Finding Python tracebacks in logs, as collectors and multi-process servers leave them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_ANSI = re.compile(r"(?:\x1b|\\u001[bB]|\\x1[bB]|\\033|#033|\^\[)\[[0-?]*[ -/]*[@-~]")
_ESCAPE = re.compile(r"""\\(["'\\/nt])""")
_TIME = re.compile(
    r"(?:\d{4}[-/]\d\d[-/]\d\d|\d\d-\d\d|[A-Z][a-z]{2} +\d\d?|[IWEF]\d{4})?[T ]?"
    r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?"
    # Seconds since a start, as BuildKit and the kernel count them, or since 1970.
    r"|^(?:#\d+ |\[ *)?(?:\d+\.\d+|\d{10,})"
)
_REPEATED = re.compile(r" ?\[repeated \d+x across cluster\].*")
_LOGFMT_MESSAGE = re.compile(r'(?:[\w.]+=(?:"[^"]*"|[^\s"]*) )+?(?:msg|message)="((?:[^"\\]|\\.)*)"')
_RUN_ON_FRAME = re.compile(r"""(File "[^"]+", line \d+, in \S+) +(?=\S)""")
_AS_TYPED = str.maketrans({"\xa0": " ", "“": '"', "”": '"'})
_FRAMES = (
    re.compile(
        r"""File ["']?(?P<path>[^"',]+\.py)["']?, line (?P<line>\d{1,9})(?:,? in (?P<function>[\w<>.]+))?"""
    ),
    # As IPython and rich write them.
    re.compile(r"(?:File |│ )(?P<path>[^\s\"]+\.py):(?P<line>\d{1,9}),? in (?P<function>[\w<>.]+)"),
)
_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*(?:: .*|:)?")
_START = "Traceback (most recent call last)"
_START_INNERMOST_FIRST = "(most recent call first)"
_MARGIN = " \t|│+"
_MOST_LINE_LENGTH = 2000
_MOST_WRITERS = 256


@dataclass
class Frame:
    path: str
    line: int
    function: str | None
    code: str = ""


@dataclass
class Traceback:
    frames: list[Frame] = field(default_factory=list)
    exception: str = ""


def find_tracebacks(log: str) -> list[Traceback]:
    """In the order in which they begin, so a cause comes before its effects. Repeats are dropped."""
    found: list[Traceback] = []
    # Workers write at once. What a line begins with, less its time, tells whose it is.
    writing: dict[str, tuple[Traceback, int]] = {}
    innermost_first = False
    for raw in _plain_lines(log):
        line = _TIME.sub("", raw[:_MOST_LINE_LENGTH]).rstrip()
        if _START_INNERMOST_FIRST in line:  # A crash, with one stack for each thread.
            innermost_first = True
            writing = {writer: each for writer, each in writing.items() if not line.startswith(writer)}
        elif _START in line:
            innermost_first = False
            writing.pop(line.partition(_START)[0].rstrip(_MARGIN), None)
        elif match := next(filter(None, (pattern.search(line) for pattern in _FRAMES)), None):
            writer = line[: match.start()].rstrip(_MARGIN)
            if writer not in writing:
                found.append(Traceback())
                writing[writer] = found[-1], match.start()
            frames = writing[writer][0].frames
            frame = Frame(match["path"], int(match["line"]), match["function"])
            frames.insert(0 if innermost_first else len(frames), frame)
            if len(writing) > _MOST_WRITERS:
                del writing[next(iter(writing))]
        elif writers := [writer for writer in writing if line.startswith(writer)]:
            writer = max(writers, key=len)
            traceback, column = writing[writer]
            text = line[len(writer) :].lstrip(_MARGIN)
            if len(line) - len(text) > column:
                traceback.frames[-1].code = traceback.frames[-1].code or text
            elif _is_exception(text):
                traceback.exception = text
                del writing[writer]
    return list({repr(traceback): traceback for traceback in found}.values())


def _is_exception(text: str) -> bool:
    """Other loggers' lines, such as `INFO: ready`, come between a traceback's own."""
    name = text.partition(":")[0].rpartition(".")[2]
    return bool(_EXCEPTION.fullmatch(text)) and not name.isupper() and not name.islower()


def _plain_lines(log: str) -> Iterator[str]:
    is_csv = 'File ""' in log
    for line in (log.replace('""', '"') if is_csv else log).splitlines():
        for text in _json_texts(line) or _logfmt_texts(line) or [line]:
            # A traceback that is quoted within a line, perhaps more than once.
            for _ in range(3):
                if re.search(r"""File \\+"|\\n +File """, text):
                    text = _unescaped(text)
            yield from _restored(_ANSI.sub("", text)).splitlines()


def _restored(text: str) -> str:
    """Undo what syslog, Ray, a chat or a viewer that joins lines has done to it."""
    text = _REPEATED.sub("", text).translate(_AS_TYPED).replace("#012", "\n")
    if "\n" not in text and text.count('File "') > 1:
        text = _RUN_ON_FRAME.sub(r"\1\n    ", text).replace(' File "', '\n  File "')
    return text


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), text)


def _logfmt_texts(line: str) -> list[str]:
    record = _LOGFMT_MESSAGE.match(line)
    return [_unescaped(record[1])] if record else []


def _json_texts(line: str) -> list[str]:
    """The strings of a structured log record, such as Docker's `{"log": ...}`, that may be a traceback's."""
    try:
        pending = [json.loads(line[line.index('{"') :])]
    except (ValueError, RecursionError):
        return []
    texts = []
    for value in pending:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, dict | list):
                pending.append(item)
            elif isinstance(item, str) and ("\n" in item or str(key).lower() in _MESSAGE_KEYS):
                texts += _json_texts(item) or [item]
    return texts


_MESSAGE_KEYS = ("log", "message", "msg", "line", "textpayload")
