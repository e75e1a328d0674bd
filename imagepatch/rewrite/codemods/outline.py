"""The part of a file that libcst is given: the statements to change, and those around them.

Every other run of statements is folded into one line. libcst then neither spends time on that code nor can
alter its bytes, which it would do to `except E :`, a form feed or a lone carriage return.
"""

import ast
import re
from collections.abc import Sequence

from imagepatch.rewrite.diff.lines import differences
from imagepatch.rewrite.match.change import Change, holders
from imagepatch.rewrite.match.pattern import BODY
from imagepatch.rewrite.syntax.positions import lines_of, source_of
from imagepatch.rewrite.syntax.source import LINE_BREAK, indent_of, lines_in
from imagepatch.rewrite.syntax.view import Node, clauses, defines, kind, lineage, slots, view

_FOLD = "_F0LDED_"
_STATEMENT_END = re.compile(r"[ \t\f]*;?[ \t\f]*(#[^\r\n]*)?[\r\n]*")
_TOKEN = re.compile(r"\w+|.", re.DOTALL)


class Outline:
    def __init__(self, tree: Node, changes: Sequence[Change]) -> None:
        self._source = source_of(tree)
        self._open = holders(changes) | {outer for x in changes for outer in lineage(x.match.nodes[0])}
        self._whole = {node for change in changes for node in _moving(change)}
        self._cuts = {(change.parent, change.index) for change in changes}
        self._spans: list[list[int]] = []
        self.folded: set[Node] = set()
        """The first statement of each folded run."""
        self.hidden: set[Node] = set()
        """The others."""
        self._fold(tree)
        lines, self._runs = list(self._source.lines), {}
        for first, last in reversed(self._spans):
            self._runs[str(first)] = run = "".join(lines[first - 1 : last]).rstrip("\r\n")
            ending = lines[last - 1][len(lines[last - 1].rstrip("\r\n")) :]
            lines[first - 1 : last] = [f"{indent_of(run)}{_FOLD}{first}{ending}"]
        self._lines = lines
        self.text = "".join(re.sub(r"^[ \t\f]*\f", "", line.rstrip("\r\n")) + "\n" for line in lines)

    def _fold(self, block: Node) -> None:
        in_run = False
        for index, statement in enumerate(slots(block)["body"]):
            is_open = statement in self._open or statement in self._whole
            span = None if is_open else self._own_lines(statement)
            if span and in_run and (block, index) not in self._cuts:
                self._spans[-1][1] = span[1]
                self.hidden.add(statement)
            elif span:
                self._spans.append(list(span))
                self.folded.add(statement)
            elif statement not in self._whole:
                for clause in (each for each in clauses(statement) if each not in self._whole):
                    self._fold(clause)
            in_run = bool(span)

    def _own_lines(self, statement: Node) -> tuple[int, int] | None:
        """None if it shares one. A block takes in the comments that are indented under it."""
        if not isinstance(statement, ast.stmt):
            return None
        source, (first, last) = self._source, lines_of((statement,))
        start, end = (
            source.offset(statement.lineno, statement.col_offset),
            source.offset(last, statement.end_col_offset or 0),
        )
        is_joined = first > 1 and source.lines[first - 2].rstrip("\r\n").endswith("\\")
        if is_joined or source.text[source.starts[statement.lineno - 1] : start].strip():
            return None
        if not _STATEMENT_END.fullmatch(source.text, end, source.starts[last]):
            return None
        depth = len(indent_of(source.lines[first - 1]))
        for number in (
            range(last, len(source.lines)) if defines(statement) or kind(statement) == "Compound" else ()
        ):
            if (line := source.lines[number]).strip():
                if len(indent_of(line)) <= depth or not line.lstrip().startswith("#"):
                    break
                last = number + 1
        return first, last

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
        return re.sub(
            rf"(?<![^\r\n])[ \t]*{_FOLD}(\d+)", lambda found: self._runs.get(found[1], found[0]), text
        )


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
    kept = [x for x in lost if not any(x[:2] == y[:2] or (x[0] < y[1] and y[0] < x[1]) for y in made)]
    for start, end, new in sorted(kept + made, reverse=True):
        tokens[start:end] = new
    return "".join(tokens)
