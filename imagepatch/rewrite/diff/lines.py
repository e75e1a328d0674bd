"""Comparing files line by line: what changed between two, and what comes nearest to a missing passage."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher, get_close_matches
from io import BytesIO
from itertools import compress, count, pairwise
from operator import ne
from typing import NamedTuple

from imagepatch.formats import Excerpt

# difflib is quadratic or worse, so it only gets gaps of up to this many pairs of lines.
MAX_COMPARED_PAIRS = 40_000
RUN_LENGTH = 8
MAX_EXCERPT_LINES = 14
MAX_EXCERPT_WIDTH = 240


class Difference(NamedTuple):
    """`old[old_start:old_end]` becomes `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def split_lines(content: bytes) -> list[bytes]:
    """Lines with their endings. As in git, only a line feed ends one."""
    return BytesIO(content).readlines()


def shared_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """How many items two sequences have in common at their start, and then at their end."""
    most = min(len(old), len(new))
    head = next(compress(count(), map(ne, old, new)), most)
    return head, next(compress(range(most - head), map(ne, reversed(old), reversed(new))), most - head)


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Difference]:
    """What changed, in order. This is patience diff: items that occur once on each side cut up the work."""
    found: list[Difference] = []
    pending = [Difference(0, len(old), 0, len(new))]
    while pending:
        a, a_end, b, b_end = pending.pop()
        head, tail = shared_ends(old[a:a_end], new[b:b_end])
        a, a_end, b, b_end = a + head, a_end - tail, b + head, b_end - tail
        if a == a_end and b == b_end:
            continue
        these, those = old[a:a_end], new[b:b_end]
        is_small = len(these) * len(those) <= MAX_COMPARED_PAIRS
        if len(these) * len(those) <= 1:
            found.append(Difference(a, a_end, b, b_end))
        elif anchors := _anchors(these, those) or ([] if is_small else _anchors(_runs(these), _runs(those))):
            edges = [(a - 1, b - 1), *((a + i, b + j) for i, j in anchors), (a_end, b_end)]
            pending += (
                Difference(i + 1, next_i, j + 1, next_j)
                for (i, j), (next_i, next_j) in pairwise(edges)
                if next_i - i > 1 or next_j - j > 1
            )
        elif is_small:
            opcodes = SequenceMatcher(None, these, those, autojunk=False).get_opcodes()
            found += (Difference(a + i, a + k, b + j, b + m) for tag, i, k, j, m in opcodes if tag != "equal")
        else:
            found.append(Difference(a, a_end, b, b_end))
    return sorted(found)


def _runs(items: Sequence[Hashable]) -> list[tuple[Hashable, ...]]:
    """Where every line recurs, as in a data file, a run of lines may still occur once."""
    return [tuple(items[start : start + RUN_LENGTH]) for start in range(len(items))]


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """The longest run, in the same order on both sides, of items that occur once on each."""
    old_counts, new_counts = Counter(old), Counter(new)
    new_index = {item: j for j, item in enumerate(new) if new_counts[item] == 1}
    old_index = {
        new_index[item]: i for i, item in enumerate(old) if old_counts[item] == 1 and item in new_index
    }
    tails: list[int] = []
    previous = {}
    for j in old_index:
        length = bisect_left(tails, j)
        previous[j] = tails[length - 1] if length else -1
        tails[length : length + 1] = [j]
    run = []
    j = tails[-1] if tails else -1
    while j >= 0:
        run.append((old_index[j], j))
        j = previous[j]
    return run[::-1]


def excerpt_of(label: str, lines: Sequence[bytes], start: int, length: int = 1) -> Excerpt:
    shown = lines[start : start + min(max(length, 1), MAX_EXCERPT_LINES)]
    text = b"\n".join(line.rstrip(b"\r\n")[:MAX_EXCERPT_WIDTH] for line in shown)
    return Excerpt(label, start + 1, text.decode(errors="replace"))


def nearest_start(wanted: Sequence[bytes], lines: Sequence[bytes], near: int = 0) -> int | None:
    """Where `lines` are most like `wanted`, if anywhere. Of equals it is the one closest to index `near`."""
    places = defaultdict(list)
    for index, line in enumerate(lines):
        places[line.strip()[:MAX_EXCERPT_WIDTH]].append(index)
    places.pop(b"", None)
    keys = [line.strip()[:MAX_EXCERPT_WIDTH] for line in wanted[:200]]
    votes: dict[int, float] = defaultdict(float)
    for offset, key in enumerate(keys):
        for index in places.get(key, ())[:200]:
            votes[index - offset] += len(key) / len(places[key])
    if not votes:
        offset, key = max(enumerate(keys), key=lambda pair: len(pair[1]), default=(0, b""))
        for similar in _similar_lines(key, list(places)):
            votes[places[similar][0] - offset] = 1
    return max(votes, key=lambda index: (votes[index], -abs(index - near)), default=None)


def nearest_passage(wanted: Sequence[bytes], lines: Sequence[bytes]) -> tuple[Excerpt, ...]:
    if (start := nearest_start(wanted, lines)) is None:
        return ()
    agreeing = 0
    while agreeing < len(wanted) and lines[start + agreeing : start + agreeing + 1] == [wanted[agreeing]]:
        agreeing += 1
    # A long passage is shown from just above its first difference.
    skipped = max(0, min(agreeing - 3, len(wanted) - MAX_EXCERPT_LINES))
    return (excerpt_of("nearest", lines, max(0, start + skipped), len(wanted) - skipped),)


def _similar_lines(key: bytes, lines: list[bytes]) -> Iterator[bytes]:
    """The line most like `key`, which may be only a part of a line."""
    pieces = {key[i : i + 3] for i in range(len(key) - 2)}
    shared = Counter({line: sum(piece in line for piece in pieces) for line in lines[:50_000]})
    likely = [line for line, hits in shared.most_common(20) if hits * 2 >= len(pieces) > 0]
    yield from get_close_matches(key, likely, n=1, cutoff=0)
