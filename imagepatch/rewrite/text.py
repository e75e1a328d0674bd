"""The `text` edit: literal replacement, for files that are not Python."""

import ast
import re
from bisect import bisect_right
from itertools import accumulate

from imagepatch.formats import Outcome
from imagepatch.rewrite.diff.lines import differences, excerpt_of, nearest_passage, split_lines
from imagepatch.rewrite.edits import EditError, ReplaceText
from imagepatch.rewrite.results import EditResult, Finding, RefusalError
from imagepatch.rewrite.syntax.fragments import parse_on_host
from imagepatch.rewrite.syntax.prose import prose_in

Span = tuple[int, int]

MAX_PLACES_SHOWN = 20
# Each fits at a position that lies within one token.
_NUMBER = re.compile(rb"(?<=\d)[._]?\d|(?<=\d[._])\d")
_WORD = re.compile(_NUMBER.pattern + rb"|(?<=[\w\x80-\xff])[\w\x80-\xff]")
_OPERATOR = re.compile(rb"(?<!\n)[ \t]*([-+*/%@&|^<>]|(if|and|or)\b)")


def check_text(edit: ReplaceText) -> None:
    if not edit.old:
        raise EditError(
            "text", "`text` is empty", "Give the text to replace, or use `write` for a whole file."
        )
    if _encoded(edit.old) == _encoded(edit.new):
        raise EditError("with", "`with` is the same as `text`", "Give the new text in `with`.")


def replace_text(edit: ReplaceText, source: bytes, path: str) -> EditResult:
    """A line break in the edit stands for either ending, and new lines end as their neighbours do."""
    check_text(edit)
    old, new = _encoded(edit.old), _encoded(edit.new)
    lines = split_lines(source)
    line_ends = list(accumulate(map(len, lines)))

    def numbers(spans: list[Span]) -> tuple[int, ...]:
        return tuple(bisect_right(line_ends, start) + 1 for start, _ in spans)

    def failure(outcome: Outcome, message: str, hint: str, label: str, spans: list[Span]) -> EditResult:
        shown = tuple(excerpt_of(label, lines, number - 1) for number in numbers(spans)[:MAX_PLACES_SHOWN])
        finding = Finding(message, hint, shown or nearest_passage(split_lines(old), lines))
        return EditResult(outcome, source, numbers(spans), finding)

    to_do = _places_to_change(old, new, source, path)
    if not to_do:
        done = _places_done(new, source, path)
        if len(done) == edit.count:
            gaps = differences(split_lines(old), split_lines(new))
            added = [each for gap in gaps for each in range(gap.new_start, gap.new_end)]
            done_lines = tuple(first + each for first in numbers(done) for each in added)
            return EditResult(Outcome.PRESENT, source, numbers(done), done_lines=(done_lines,))
        message = f"no `{_brief(edit.old)}` to change in {path}"
        return failure(Outcome.DRIFTED, message, _drift_hint(old, source, done), "new text", done)
    # Overlapping places are in doubt unless reading from either end picks the same ones.
    if _apart(to_do) != _mirrored(_apart(_mirrored(to_do))):
        message = f"the places where `{_brief(edit.old)}` occurs overlap"
        return failure(Outcome.MISMATCH, message, "Add some of what surrounds it to `text`.", "found", to_do)
    to_do = _apart(to_do)
    if edit.count not in ("all", len(to_do)):
        message = f"`{_brief(edit.old)}` occurs in {len(to_do)} place(s), and `count` is {edit.count}"
        hint = f"Add some of what surrounds it to `text`, or set `count: {len(to_do)}`."
        return failure(Outcome.MISMATCH, message, hint, "found", to_do)

    pieces: list[bytes] = []
    copied = 0
    for (start, end), number in zip(to_do, numbers(to_do), strict=True):
        line = lines[number - 1]
        neighbour = line if line.endswith(b"\n") else lines[max(number - 2, 0)]
        pieces += source[copied:start], new.replace(b"\n", b"\r\n") if neighbour.endswith(b"\r\n") else new
        copied = end
    result = b"".join([*pieces, source[copied:]])
    if _places_to_change(old, new, result, path):
        message = f"the result holds `{_brief(edit.old)}` anew, so a second run would change it again"
        return failure(Outcome.REJECTED, message, "Add some of what surrounds it to `text`.", "found", to_do)
    return EditResult(Outcome.APPLIED, result, numbers(to_do))


def text_places(edit: ReplaceText, source: bytes, path: str, *, done: bool) -> list[int]:
    old, new = _encoded(edit.old), _encoded(edit.new)
    if (new if done else old).partition(b"\n")[0] not in source:
        return []
    spans = _places_done(new, source, path) if done else _apart(_places_to_change(old, new, source, path))
    return [source.count(b"\n", 0, start) + 1 for start, _ in spans]


def _places_done(new: bytes, source: bytes, path: str) -> list[Span]:
    whole = [span for span in _occurrences(new, source) if not _splits(_WORD, span, source)]
    if path.endswith(".py") and _ends_with_value(new):
        whole = [span for span in whole if not _OPERATOR.match(source, span[1])]
    return _apart(_in_code(whole, new, source, path))


def _encoded(text: str) -> bytes:
    return text.replace("\r\n", "\n").encode(errors="surrogatepass")


def _brief(text: str) -> str:
    first, _, rest = text.strip().partition("\n")
    return first[:80] + (" ..." if rest or len(first) > 80 else "")


def _occurrences(text: bytes, source: bytes) -> list[Span]:
    """Every occurrence, overlapping ones too."""
    if not text:
        return []
    pattern = re.compile(rb"(?:\r\n|(?<!\r)\n)".join(map(re.escape, text.split(b"\n"))))
    spans: list[Span] = []
    while match := pattern.search(source, spans[-1][0] + 1 if spans else 0):
        spans.append(match.span())
    return spans


def _apart(spans: list[Span]) -> list[Span]:
    kept: list[Span] = []
    for span in spans:
        if not kept or kept[-1][1] <= span[0]:
            kept.append(span)
    return kept


def _mirrored(spans: list[Span]) -> list[Span]:
    return [(-end, -start) for start, end in reversed(spans)]


def _places_to_change(old: bytes, new: bytes, source: bytes, path: str) -> list[Span]:
    """The occurrences of `old` that are no part of one of `new`, or of a longer number."""
    done = _occurrences(new, source) if old in new else []

    def is_done(span: Span) -> bool:
        before = bisect_right(done, (span[0], len(source)))
        return before > 0 and done[before - 1][1] >= span[1]

    spans = [
        span for span in _occurrences(old, source) if not (is_done(span) or _splits(_NUMBER, span, source))
    ]
    # To change a comment on some code, and not the code, is no fix.
    return spans if not _is_code(old) or _in_code(spans, old, source, path) else []


def _splits(token: re.Pattern[bytes], span: Span, source: bytes) -> bool:
    return any(token.match(source, position) for position in span)


def _statements(text: bytes) -> list[ast.stmt]:
    try:
        return parse_on_host(text.decode(errors="replace").strip()).body
    except (SyntaxError, RefusalError):
        return []


def _is_code(text: bytes) -> bool:
    """Whether it is a call or a statement, as words in a message seldom are."""
    nodes = (node for each in _statements(text) for node in ast.walk(each))
    return any(isinstance(node, ast.Call | ast.Assign | ast.Return) for node in nodes)


def _ends_with_value(text: bytes) -> bool:
    """An operator after it would make that another value: `WAIT = 60` is not in `WAIT = 60 * 10`."""
    kinds = ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return
    return any(isinstance(last, kinds) for last in _statements(text)[-1:])


def _in_code(spans: list[Span], text: bytes, source: bytes, path: str) -> list[Span]:
    """Without those that begin within a comment, or for Python code within a string."""
    strings_too = path.endswith(".py") and _is_code(text)
    prose = [each for each in (prose_in(source, path) if spans else ()) if each[2] or strings_too]

    def is_prose(start: int) -> bool:
        before = bisect_right(prose, (start,))
        return before > 0 and start < prose[before - 1][1]

    return [span for span in spans if not is_prose(span[0])]


def _drift_hint(old: bytes, source: bytes, done: list[Span]) -> str:
    if done:
        return (
            f"The new text is there in {len(done)} place(s), but only a `count` of that number "
            "recognises it as done. Set `count`, or add `fixed_when` if upstream has fixed this."
        )
    if _occurrences(old, source):
        return "It occurs only in a comment, a string or a longer token. If you mean that, give all of it."
    if old.endswith(b"\n") and _occurrences(old.rstrip(b"\n"), source):
        return "It is there without the final line break that a `|` block adds: write `|-`."
    if old.split() and b" ".join(old.split()) in b" ".join(source.split()):
        return (
            "It is there with other spacing, and `text` is literal. A YAML block drops its own indentation."
        )
    return "Update `text`, or add `fixed_when` if upstream has fixed this."
