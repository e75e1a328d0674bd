"""What later changes made of the places that a fix changed. Comments, layout and quotes do not count."""

import io
import keyword
import re
import tokenize
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache
from itertools import chain, pairwise, takewhile

from imagepatch.plan.workspace import is_python
from imagepatch.rewrite import differences, prose_in, shared_ends

Words = tuple[str, ...]

NEARBY_LINES = 40
MAX_CONTEXT_WORDS = 12
_BEFORE_DEF = re.compile(r"\n(?=[ \t]*+def )")
_from_each_def = lru_cache(maxsize=4)(re.compile(_BEFORE_DEF.pattern.encode()).split)
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Fate(IntEnum):
    KEPT = 0
    REWRITTEN = 1
    """Neither the fix nor the old code stands there, so files cannot tell whether it still works."""
    UNDONE = 2


def fate_of_places(path: str, before: bytes, after: bytes, now: bytes, *, is_asked_for: bool) -> Fate:
    """For a fix that `is_asked_for`, other code in place of a statement that it added is not enough."""
    if path.endswith(".py") and _is_left_alone(path, before, after, now):
        return Fate.KEPT
    old, fixed, latest = (code_lines(path, each) for each in (before, after, now))
    if old == fixed:
        old, fixed, latest = (_text_lines(each) for each in (before, after, now))
    old, fixed, latest = _changed_definitions(old, fixed, latest)
    in_old, in_latest = _same_lines(fixed, old), _same_lines(fixed, latest)
    untouched = [(in_old[at], at, in_latest[at]) for at in in_old if at in in_latest]
    fate = Fate.KEPT
    for (a, b, c), (x, y, z) in pairwise([(-1, -1, -1), *untouched, (len(old), len(fixed), len(latest))]):
        was, made, stands = old[a + 1 : x], fixed[b + 1 : y], latest[c + 1 : z]
        if was == made:
            continue
        if _is_displaced(was, made, _around(fixed, b + 1), _around(latest, c + 1)):
            return Fate.UNDONE
        if made == stands or (len(made) >= len(was) and _count(stands, made)):
            continue
        # Only a line beside the fix has changed, and what it says now is its own affair.
        if len(was) == len(made) == len(stands) and all(
            line in (earlier, later) for earlier, line, later in zip(was, made, stands, strict=True)
        ):
            continue
        if _shows_old_code(was, made, stands, is_asked_for):
            return Fate.UNDONE
        if Counter(made) - Counter(was) - Counter(stands):
            fate = Fate.REWRITTEN
    return fate


def _is_left_alone(path: str, before: bytes, after: bytes, now: bytes) -> bool:
    """Whether the fix lies between two `def` lines, and all from the first to the second stands unchanged."""
    old, fixed, latest = map(_from_each_def, (before, after, now))
    head, tail = shared_ends(old, fixed)
    if not head or not len(old) == len(fixed) == head + 1 + tail or fixed[head] not in latest:
        return False
    if _openings(fixed, head) != _openings(latest, latest.index(fixed[head])):
        return False  # it has moved, perhaps to another class, and the old code may have its place
    opening, start = fixed[head].partition(b"\n")[0].strip(), now.index(fixed[head])
    ends = start, start + len(fixed[head])
    is_quoted = any(a < at < z for a, z, _ in prose_in(now, path) for at in ends)
    return not is_quoted and after.count(opening) == now.count(opening) == 1


def _openings(pieces: list[bytes], at: int) -> list[bytes]:
    return [piece.partition(b"\n")[0] for piece in pieces[at - 1 : at + 2]]


def loses_names(old: Sequence[str], new: Sequence[str], fixed: Counter[str], now: Counter[str]) -> bool:
    """Whether half or more of the names that `new` brought have gone again, or those it took are back."""
    gains = Counter(filter(str.isidentifier, new))
    gains.subtract(filter(str.isidentifier, old))
    lost = [(now[name] - fixed[name]) * gain < 0 for name, gain in gains.items() if gain]
    return 2 * sum(lost) >= len(lost) > 0


@lru_cache(maxsize=8)
def code_lines(path: str, content: bytes) -> list[Words]:
    """Each statement's words. Where there is no Python to read, each line's."""
    with suppress(SyntaxError, ValueError, tokenize.TokenError):
        if is_python(path, content):
            return _statements(content)
    return _text_lines(re.sub(rb"(?m)(^|\s)(#|//)\s.*", b"", content))


def _statements(content: bytes) -> list[Words]:
    """Versions of a file share most of their functions, so it is read a function at a time."""
    encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
    pieces = _BEFORE_DEF.split(content.decode(encoding))
    lines: list[Words] = []
    widths: tuple[int, ...] = (0,)
    start, end = 0, 1
    while start < len(pieces):
        if read := _piece("\n".join(pieces[start:end]), widths):
            lines += read[0]
            widths, start, end = read[1], end, end + 1
        elif end >= len(pieces):
            raise tokenize.TokenError
        else:
            end += end - start  # that `def` stood within a string
    return lines + [("<DEDENT>", "\n")] * (len(widths) - 1)


@lru_cache(maxsize=2048)
def _piece(text: str, widths: tuple[int, ...]) -> tuple[list[Words], tuple[int, ...]] | None:
    """Its lines, and the indentation of the blocks that are open after it. None if it breaks off."""
    try:
        found = _indented_statements(text)
    except tokenize.TokenError:
        return None
    lines: list[Words] = []
    for width, words in found:
        while width < widths[-1]:
            widths = widths[:-1]
            lines.append(("<DEDENT>", "\n"))
        if width > widths[-1]:
            widths += (width,)
            lines.append(("<INDENT>", "\n"))
        if words != ("pass", "\n"):
            lines.append(words)
    return lines, widths


def _indented_statements(text: str) -> list[tuple[int, Words]]:
    """The tokenizer gets no indentation, as a piece may leave blocks that it did not enter."""
    lines = text.split("\n")
    statements: list[tuple[int, Words]] = []
    words: list[str] = []
    width = 0
    fed = (f"{line if words else line.lstrip()}\n" for line in lines)
    for token in tokenize.generate_tokens(fed.__next__):
        if token.type == tokenize.NEWLINE and words:
            statements.append((width, (*words, "\n")))
            words = []
        elif token.type not in (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.ENDMARKER):
            if not words:
                line = lines[token.start[0] - 1].rpartition("\f")[2].expandtabs()
                width = len(line) - len(line.lstrip())
            if _DEPTHS.get(token.string) == -1 and words[-1:] == [","]:
                words.pop()
            words.append(token.string.replace("'", '"'))
    return statements


def _text_lines(content: bytes) -> list[Words]:
    lines = content.decode(errors="replace").split("\n")
    return [(*re.findall(r"\w+|\S", line), "\n") for line in lines if line.strip()]


def _changed_definitions(old: list[Words], fixed: list[Words], latest: list[Words]) -> list[list[Words]]:
    """Each version, between the nearest `def` lines around the fix that still stand, and only once."""

    def landmark(numbers: range) -> tuple[int, int] | None:
        headers = (at for at in numbers if fixed[at][0] == "def")
        single = (at for at in headers if counts[0][fixed[at]] == counts[1][fixed[at]] == 1)
        return next(((at, latest.index(fixed[at])) for at in single), None)

    counts = [Counter([line for line in lines if line[0] == "def"]) for lines in (fixed, latest)]
    head, tail = shared_ends(old, fixed)
    start, latest_start = landmark(range(head - 1, -1, -1)) or (0, 0)
    end, latest_end = landmark(range(len(fixed) - tail, len(fixed))) or (len(fixed), len(latest))
    if latest_start >= latest_end:
        return [old, fixed, latest]
    old_end = end + len(old) - len(fixed)
    return [old[start : old_end + 1], fixed[start : end + 1], latest[latest_start : latest_end + 1]]


def _same_lines(these: list[Words], those: list[Words]) -> dict[int, int]:
    pairs: dict[int, int] = {}
    here = there = 0
    for start, end, _, other_end in [*differences(these, those), (len(these), 0, 0, 0)]:
        pairs |= {at: at - here + there for at in range(here, start)}
        here, there = end, other_end
    return pairs


def _around(lines: list[Words], at: int) -> list[Words]:
    """The lines nearby, within one definition."""
    sides = reversed(lines[max(at - NEARBY_LINES, 0) : at]), lines[at : at + NEARBY_LINES]
    above, below = (list(takewhile(lambda line: not {"def", "class"} & {*line[:2]}, side)) for side in sides)
    return above[::-1] + below


def _is_displaced(was: list[Words], made: list[Words], fixed: list[Words], latest: list[Words]) -> bool:
    """Whether a removed line stands nearby again, or an added one has changed places with a neighbour."""
    for line in Counter(was) - Counter(made):
        # A call is the same call whatever follows it.
        run = line[:-1] if line[-2:] == (")", "\n") else ("\n", *line)
        is_telling = any(word.isidentifier() and not keyword.iskeyword(word) for word in line)
        if is_telling and _count(("\n", *chain(*latest)), run) > _count(("\n", *chain(*fixed)), run):
            return True
    single = [line for line in fixed if fixed.count(line) == latest.count(line) == 1]
    added = Counter(made) - Counter(was) if len(made) > len(was) else Counter()
    return any(
        latest.index(upper) > latest.index(lower)
        for upper, lower in pairwise(single)
        if (upper in added) != (lower in added) and not ("import" in upper and "import" in lower)
    )


def _shows_old_code(was: list[Words], made: list[Words], stands: list[Words], is_asked_for: bool) -> bool:
    old, new, now = (("\n", *chain(*lines)) for lines in (was, made, stands))
    counts = Counter(new), Counter(now)
    must_stay = is_asked_for or not any(map(str.isidentifier, set(now) - set(old)))
    for start, end, new_start, new_end in differences(old, new):
        taken, brought = old[start:end], new[new_start:new_end]
        is_lost = loses_names(taken, brought, *counts)
        if not taken and "\n" in brought:
            # An added statement has no old form: it is undone when it is gone.
            if (is_lost and must_stay) or now == old:
                return True
            continue
        has_names = any(map(str.isidentifier, taken + brought))
        for phrase in _phrases(old, new, start, end):
            is_telling = is_lost or not has_names or sum(map(str.isidentifier, phrase)) > 1
            if is_telling and _count(now, phrase) > _count(new, phrase):
                return True
    return False


def _phrases(old: Words, new: Words, start: int, end: int) -> Iterator[Words]:
    """The shortest runs around `old[start:end]` that the fix did away with, with their calls whole."""
    if start < end:
        start, end = start - (old[start - 1] != "\n"), end + (old[end : end + 1] != ("(",))
    for extra in range(MAX_CONTEXT_WORDS):
        runs = [(max(start - left, 0), end + extra - left) for left in range(extra + 1)]
        runs = [(a, z) for a, z in runs if a < z and _count(old, old[a:z]) > _count(new, old[a:z])]
        for first, last in runs:
            depth = int(old[last : last + 1] == ("(",))
            last += depth
            while depth and last < len(old):
                depth, last = depth + _DEPTHS.get(old[last], 0), last + 1
            yield old[first - (old[first] == "(") : last]
        if runs:
            return


def _count(items: Sequence[object], run: Sequence[object]) -> int:
    return sum(items[at : at + len(run)] == run for at, item in enumerate(items) if item == run[0])
