"""The part of a file that libcst is given: the statements to change, and those around them.

Every other run of statements is folded into one line, and most of a long literal into one item. libcst then
neither spends time on that code nor can alter its bytes, which it would do to `except E :` or a form feed.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from imagepatch.rewrite.diff.lines import differences
from imagepatch.rewrite.match.change import Change, holders
from imagepatch.rewrite.match.pattern import BODY
from imagepatch.rewrite.syntax.positions import lines_of, own_lines, source_of
from imagepatch.rewrite.syntax.source import LINE_BREAK, indent_of, lines_in
from imagepatch.rewrite.syntax.view import Node, kind, lineage, slots, view

_FOLD = "_F0LDED_"
_ITEMS = "_F0LDED_ITEMS_"
_LONG_LIST = 100
_LONG_STRING = 1000
"""In lines. libcst refuses 3,000 adjacent strings."""
_NEIGHBOURS = 3
"""How many items stay on each side of a change and at a list's ends, to show its layout."""
_ONLY_A_COMMA = re.compile(r"\s*,(\s|#.*)*+")
_TOKEN = re.compile(r"\w+|.", re.DOTALL)


class Outline:
    def __init__(self, tree: Node, changes: Sequence[Change]) -> None:
        self._source = source_of(tree)
        self._open = holders(changes) | {outer for x in changes for outer in lineage(x.match.nodes[0])}
        self._whole = {node for change in changes for node in _moving(change)}
        self._cuts = {(change.parent, change.index) for change in changes}
        self._spans: list[list[Node]] = []
        self._folds: list[tuple[int, int, str]] = []
        """The offsets of each folded text, and what stands for it."""
        self.folded: set[Node] = set()
        """The first statement or item of each folded run."""
        self.hidden: set[Node] = set()
        """The others."""
        self._fold(tree)
        source = self._source
        for opening, closing in self._spans:
            first, last = lines_of((opening,))[0], self._last_line(closing)
            end = source.starts[last - 1] + len(source.lines[last - 1].rstrip("\r\n"))
            self._folds.append(
                (source.starts[first - 1], end, f"{indent_of(source.lines[first - 1])}{_FOLD}")
            )
        pieces: list[str] = []
        done, self._runs = 0, {}
        for start, end, stand_in in sorted(self._folds):
            pieces += source.text[done:start], f"{stand_in}{start}"
            self._runs[str(start)], done = source.text[start:end], end
        self._lines = lines_in("".join([*pieces, source.text[done:]]))
        self.text = "".join(re.sub(r"^[ \t\f]*\f", "", line.rstrip("\r\n")) + "\n" for line in self._lines)

    def _fold(self, block: Node) -> None:
        in_run = False
        for index, statement in enumerate(slots(block)["body"]):
            is_open = statement in self._open or statement in self._whole
            folds = not is_open and bool(own_lines(statement))
            if folds and in_run and (block, index) not in self._cuts:
                self._spans[-1][1] = statement
                self.hidden.add(statement)
            elif folds:
                self._spans.append([statement, statement])
                self.folded.add(statement)
            else:
                self._fold_within(statement)
            in_run = folds

    def _fold_within(self, node: Node) -> None:
        if node in self._whole or node in self.folded or node in self.hidden or kind(node) == "JoinedStr":
            return
        if (
            kind(node) == "Constant"
            and node not in self._open
            and len(range(*lines_of((node,)))) > _LONG_STRING
        ):
            self._folds.append((self._start(node), self._end(node), _ITEMS))
        for slot, items in slots(node).items():
            if slot == "body":
                self._fold(node)
                continue
            if slot in ("elements", "entries") and len(items) > _LONG_LIST:
                self._fold_items(node, items, "**" * (slot == "entries") + _ITEMS)
            for item in items:
                self._fold_within(item)

    def _start(self, node: Any) -> int:
        return self._source.offset(node.lineno, node.col_offset)

    def _end(self, node: Any) -> int:
        return self._source.offset(node.end_lineno, node.end_col_offset)

    def _fold_items(self, holder: Node, items: Sequence[Node], stand_in: str) -> None:
        def can_cut(at: int) -> bool:
            """An item's parentheses lie outside the position that `ast` gives it."""
            return bool(
                _ONLY_A_COMMA.fullmatch(self._source.text, self._end(items[at - 1]), self._start(items[at]))
            )

        marks = (
            at
            for at, x in enumerate(items)
            if x in self._open or x in self._whole or (holder, at) in self._cuts
        )
        for low, high in pairwise([0, *marks, len(items)]):
            cuts = range(low + _NEIGHBOURS, high - _NEIGHBOURS + 1)
            first, end = (next(filter(can_cut, side), 0) for side in (cuts, reversed(cuts)))
            if first < end:
                self._folds.append((self._start(items[first]), self._end(items[end - 1]), stand_in))
                self.folded.add(items[first])
                self.hidden.update(items[first + 1 : end])

    def _last_line(self, statement: Node) -> int:
        """A block takes in the comments that are indented under it."""
        source, (first, last) = self._source, lines_of((statement,))
        depth = len(indent_of(source.lines[first - 1]))
        for number in range(last, len(source.lines)) if {"body", "cases"} & {*statement._fields} else ():
            if (line := source.lines[number]).strip():
                if len(indent_of(line)) <= depth or not line.lstrip().startswith("#"):
                    break
                last = number + 1
        return last

    def unfolded(self, printed: str, edited: str) -> str:
        """The file with the changes between libcst's two printouts, and no other."""
        olds, base, news = self._lines, lines_in(printed), lines_in(edited)
        endings = [found.group() for line in olds if (found := LINE_BREAK.search(line))] or ["\n"]
        is_unended = bool(olds) and not LINE_BREAK.search(olds[-1])
        olds = [*olds[:-1], olds[-1] + endings[-1]] if is_unended else olds
        pieces, done = [], 0
        for a, b, c, d in differences(base, news):
            pieces += olds[done:a]
            done = b
            # New lines end as their neighbours do, where a file mixes line ends.
            runs = (
                [(a + i, a + i + 1, c + i, c + i + 1) for i in range(b - a)]
                if b - a == d - c
                else [(a, b, c, d)]
            )
            for start, end, new_start, new_end in runs:
                was = LINE_BREAK.sub("\n", "".join(olds[start:end]))
                text = _merged("".join(base[start:end]), was, "".join(news[new_start:new_end]))
                pieces.append(
                    text.replace("\n", endings[min(max(start - (start == end), 0), len(endings) - 1)])
                )
        text = "".join([*pieces, *olds[done:]])
        if is_unended and (self.folded or any(line.strip()[:1] not in "#" for line in olds)):
            text = re.sub(r"(\r\n?|\n)\Z", "", text)
        stand_in = rf"(?:(?<![^\r\n])[ \t]*{_FOLD}|(?:\*\*)?{_ITEMS})(\d+)"
        return re.sub(stand_in, lambda found: self._runs.get(found[1], found[0]), text)


def _moving(change: Change) -> Sequence[Node]:
    """The nodes of which any statement may move, be copied or go."""
    if change.slot != "parts":
        return change.match.nodes if change.removed or change.match.holes else ()
    if not change.code:
        return [change.parent]
    last = change.code[-1]
    keeps_body = kind(last) == "Clause" and [view(x)[:2] for x in slots(last)["body"]] == [("Run", BODY)]
    is_header = BODY in change.match.holes and (keeps_body or not change.removed)
    return change.match.nodes[:-1] if is_header else change.match.nodes


def _merged(base: str, original: str, edited: str) -> str:
    """The edited text, with the spaces that libcst dropped when it printed the original as `base`."""
    if base == original:
        return edited
    tokens, *sides = (_TOKEN.findall(text) for text in (base, original, edited))
    lost, made = ([(a, b, side[c:d]) for a, b, c, d in differences(tokens, side)] for side in sides)
    # It also prints `a[*b]` with a comma, which must stay if the edit adds an item after it.
    kept = [
        x
        for x in lost
        if not any(x[:2] == y[:2] or (x[0] < y[1] and y[0] < x[1] + (x[0] < x[1])) for y in made)
    ]
    for start, end, new in sorted(kept + made, reverse=True):
        tokens[start:end] = new
    return "".join(tokens)
