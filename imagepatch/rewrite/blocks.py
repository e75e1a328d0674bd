"""Writes changes to lists that have an item a line: statements, decorators and clauses."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

from imagepatch.rewrite.frames import Frame, Gap, Writer, aligned
from imagepatch.rewrite.nodes import Node, Nodes, header
from imagepatch.rewrite.source import LINE_BREAK


def follows(previous: Node, node: Node) -> bool:
    """Whether two statements were neighbours in the text that they come from."""
    one, other = previous.origin, node.origin
    return one.source is other.source and one.source.next_token(one.source.past(one.end, ";")) == other.start


def _above(node: Node, previous: Node | None) -> list[str]:
    """The comment lines and blank lines above a statement, but for those that end the block before it."""
    source = node.source
    before = previous.end if previous else source.previous_end(node.start)
    lines = LINE_BREAK.split(source.text[before : node.start])
    return [line.strip() for line in lines[bool(before) : -1]]


def _trailing_comment(node: Node) -> str:
    text = node.source.text[node.end : node.source.statement_end(node.end)]
    return re.sub(r"^\s*;", "", text) if "#" in text else ""


class Block:
    def __init__(self, writer: Writer, frame: Frame, slot: str) -> None:
        self.writer = writer
        self.frame = frame
        self.source = frame.source
        self.olds, self.news = frame.old.slots[slot], frame.node.slots[slot]
        self.is_inline = frame.old.kind == "Clause" and not self.source.starts_line(self.olds[0].start)
        self.indent = frame.indent_at(self.olds[0].start) if self.olds else ""
        if self.is_inline:
            self.indent = frame.indent_at(frame.old.start) + writer.indent_unit
        self.newline = writer.newline + self.indent

    def write(self) -> None:
        steps = list(aligned(self.olds, self.news, swap=False))
        if self.is_inline and any(isinstance(step, Gap) and not _fits_a_line(step) for step in steps):
            end = self.source.statement_end(self.olds[-1].end)
            start = header(self.frame.old).end
            self.frame.put(start, end, self.newline + self._replacement(start, end, self.olds, self.news))
            return
        for step in (part for each in steps for part in self._by_place(each)):
            mark = len(self.writer.strays)
            if isinstance(step, Gap) and not step.removed:
                self._insert(step)
            elif isinstance(step, Gap):
                (self._replace if step.added else self._remove)(step)
                self._put_strays_above(step.removed[0], mark)
            elif step[0] is not step[1]:
                self._change(*step, mark)
                self._put_strays_above(step[0], mark)

    def _by_place(self, step: tuple[Node, Node] | Gap) -> Iterator[tuple[Node, Node] | Gap]:
        """Neighbouring places are written one by one, so that the comments between them stay."""
        if not isinstance(step, Gap):
            yield step
            return
        index = {old: i for i, old in enumerate(step.removed) if self.source.starts_line(old.start)}
        starts = [old.start for old in step.removed]
        left, i, j = step.left, 0, 0
        for next_j, new in enumerate(step.added):
            moved_out = not new.source.is_recipe and starts and starts[0] <= new.start < step.removed[-1].end
            old = step.removed[bisect_right(starts, new.start) - 1] if moved_out else new.replaces
            if old in index and (next_i := index[old]) > i and next_j > j:
                yield Gap(left, step.removed[i:next_i], step.added[j:next_j], old)
                left, i, j = step.removed[next_i - 1], next_i, next_j
        yield Gap(left, step.removed[i:], step.added[j:], step.right)

    def _change(self, old: Node, new: Node, mark: int) -> None:
        text = self.writer.text(new, self.frame.indent_at(old.start))
        if len(self.writer.strays) == mark + 1 and self._has_room_for_comment(old, text):
            text += "  " + self._strays(mark)[0]
        self.frame.put(old.start, old.end, text)

    def _put_strays_above(self, old: Node, mark: int) -> None:
        if len(self.writer.strays) > mark and not self.is_inline:
            starts = [each.start for each in self.olds[: self.olds.index(old) + 1]]
            start = next(filter(self.source.starts_line, reversed(starts)), starts[0])
            self.frame.put(start, start, "".join(line + self.newline for line in self._strays(mark)))

    def _has_room_for_comment(self, old: Node, text: str) -> bool:
        is_simple = old.kind not in ("Compound", "Clause") and not LINE_BREAK.search(text)
        return is_simple and self.source.line_end(old.end) == old.end

    def _strays(self, mark: int) -> list[str]:
        comments = self.writer.strays[mark:]
        del self.writer.strays[mark:]
        return comments

    def _lines(self, nodes: Nodes) -> list[str]:
        """Statements from elsewhere, with the comments and blank lines that go with them."""
        lines: list[str] = []
        for previous, node in zip((None, *nodes), nodes, strict=False):
            old, mark = node.origin, len(self.writer.strays)
            neighbour = previous.origin if previous and follows(previous, node) else None
            if old.source.is_recipe or neighbour:
                lines += _above(old, neighbour)
            text = self.writer.text(node, self.indent) + _trailing_comment(old)
            lines += [*self._strays(mark), text]
            if old.source.is_recipe and old.source.next_token(old.end) == len(old.source.text):
                after = old.source.comments(old.source.statement_end(old.end), len(old.source.text))
                lines += [old.source.text[start:end] for start, end in after]
        return lines

    def _joined(self, lines: list[str]) -> str:
        """The first line goes where there is indentation already, and blank lines get none."""
        rest = "".join(self.newline + line if line else self.writer.newline for line in lines[1:])
        return lines[0] + rest

    def _replacement(self, start: int, end: int, removed: Nodes, added: Nodes) -> str:
        lines = self._lines(added)
        while not lines[0]:
            del lines[0]
        last, holder = added[-1].origin, removed[-1]
        if (
            last.source is self.source
            and holder.kind == "Compound"
            and holder.start < last.start < holder.end
        ):
            cut = self.source.statement_end(last.end)  # the comments below a body that moves up stay below
            lines += self.writer.lost_comments(self.frame, (cut, end), removed)
            end = cut
        lost = self.writer.lost_comments(self.frame, (start, end), removed)
        trailing = _trailing_comment(removed[-1])
        if lost and trailing.strip() == lost[-1].strip():
            lost, lines[-1] = lost[:-1], lines[-1] + trailing
        return self._joined(lost + lines)

    def _replace(self, gap: Gap) -> None:
        start, end = gap.removed[0].start, self.source.statement_end(gap.removed[-1].end)
        if _fits_a_line(gap) and not (self.source.starts_line(start) and self.source.ends_line(end)):
            self.writer.strays += self.writer.lost_comments(
                self.frame, (start, gap.removed[-1].end), gap.removed
            )
            self.writer.strays += filter(None, [_trailing_comment(gap.added[0].origin).strip()])
            self.frame.put(
                start, gap.removed[-1].end, self.writer.text(gap.added[0], self.frame.indent_at(start))
            )
            return
        text = self._replacement(start, end, gap.removed, gap.added)
        if gap.left and not self.source.starts_line(start):
            start, text = gap.left.end, self.newline + text
        if gap.right and not self.source.ends_line(end):
            end, text = gap.right.start, text + self.newline
        self.frame.put(start, end, text)

    def _remove(self, gap: Gap) -> None:
        source, start, end = self.source, gap.removed[0].start, gap.removed[-1].end
        shares_before = not source.starts_line(start)
        shares_after = gap.right is not None and not source.starts_line(gap.right.start)
        if not shares_before and not shares_after:
            end = source.statement_end(end)
        lost = self.writer.lost_comments(self.frame, (start, end), gap.removed)
        if gap.right and shares_after:
            self.writer.strays += lost
            self.frame.put(start, gap.right.start, "")
        elif gap.left and shares_before:
            self.writer.strays += lost
            self.frame.put(gap.left.end, end, "")
        elif lost:
            self.frame.put(start, end, self._joined(lost))
        elif self.frame.old.kind == "Compound" and not gap.left:
            self.frame.put(start, len(source.text) - len(source.text[end:].lstrip()), "")
        elif source.line_start(start) and not (gap.right and self._ends_unlike_line_before(start, end)):
            self.frame.put(source.break_before(start), end, "")
        else:
            line_break = LINE_BREAK.match(source.text, end)
            self.frame.put(source.line_start(start), line_break.end() if line_break else end, "")

    def _ends_unlike_line_before(self, start: int, end: int) -> bool:
        return self.source.newline_at(self.source.break_before(start)) != self.source.newline_at(end)

    def _insert(self, gap: Gap) -> None:
        source, lines = self.source, self._lines(gap.added)
        blank = len(lines) - len(list(filter(None, lines))) if not lines[0] else 0
        while not lines[0]:
            del lines[0]
        text = self._joined(lines)
        if gap.left and gap.right and not source.starts_line(gap.right.start):
            self.frame.put(gap.left.end, gap.right.start, self.newline + text + self.newline)
        elif gap.right and (gap.added[0].leads or not gap.left):
            start = source.comments_above(gap.right.start)
            if start < self.frame.old.start or (
                not gap.left and source.line_number(start) <= 2 and not self.indent
            ):
                start = gap.right.start  # a shebang, a coding line or a licence stays on top
            self.frame.put(start, start, text + self._spacing(gap.added[-1], gap.right) + self.newline)
        elif gap.left:
            end = source.statement_end(gap.left.end)
            spacing = self._spacing(gap.left, gap.added[0]) or self.writer.newline * min(blank, 1)
            self.frame.put(end, end, spacing + self.newline + text)
        else:
            end, unended = len(source.text), source.text[-1:] not in ("", "\r", "\n")
            self.frame.put(end, end, self.newline * unended + text + self.newline)

    def _spacing(self, first: Node, second: Node) -> str:
        """The blank lines around a definition, as the block has them."""
        if not (first.defines or second.defines):
            return ""
        for one, other in pairwise(self.olds):
            if one.defines or other.defines:
                return self.writer.newline * min(_above(other, one).count(""), 2)
        return self.writer.newline * (2 if self.frame.old.kind == "Module" else 1)


def _fits_a_line(gap: Gap) -> bool:
    """Whether a change can be made on a line that statements share."""
    if not gap.added:
        return True
    return bool(gap.removed) and len(gap.added) == 1 and gap.added[0].kind not in ("Compound", "Clause")
