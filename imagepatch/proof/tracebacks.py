"""The errors in a log, without the frames around them. Each process may put its own prefix on its lines."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_FRAME = re.compile(r'(?P<prefix>.*?)  File "(?P<file>[^"]*)", line (?P<line>\d+)(, in .*)?')
_SCAFFOLDING = re.compile(
    r"(Traceback \(most recent call last\):|another exception occurred:|of the following exception:"
    r"|\s[~^]*\^[~^]*|\[Previous line repeated \d+ more times?\])$"
)
_CLOCK = re.compile(r"\d\d:\d\d:\d\d([.,]\d+)?")
_MESSAGE_LINES = 4


class Line(NamedTuple):
    text: str
    is_error: bool = False


def without_frames(lines: list[str]) -> Iterator[Line]:
    """Each error comes once, though several processes report it, and is followed by where it was raised."""
    places: dict[str, str] = {}
    """By prefix, the last frame of a traceback that has not reached its error."""
    room: dict[str, int] = {}
    """By prefix, how many more indented lines may belong to the last error's message."""
    seen = set()
    for line in lines:
        if _SCAFFOLDING.search(line):
            continue
        shape = _CLOCK.sub(lambda clock: "0" * len(clock[0]), line) + " "
        if frame := _FRAME.fullmatch(line):
            prefix = shape[: frame.end("prefix")]
            places[prefix], room[prefix] = f"  at {frame['file']}:{frame['line']}", 0
            continue
        prefix = max(filter(shape.startswith, room), key=len, default="")
        text = line[len(prefix) :]
        if not text:
            continue
        if prefix not in places:
            is_message = text.startswith(" ") and room.get(prefix, 0) > 0
            room[prefix] = room[prefix] - 1 if is_message else 0
            if not (is_message and text in seen):
                yield Line(line, is_message)
            seen.add(text if is_message else "")
        elif text.startswith("    "):
            # A bare `assert` says nothing but its line.
            places[prefix] += "" if ": " in places[prefix] else f": {text.strip()}"
        else:
            place, room[prefix] = places.pop(prefix), _MESSAGE_LINES
            if text not in seen:
                seen.add(text)
                yield from (Line(line, True), Line(place, True))
