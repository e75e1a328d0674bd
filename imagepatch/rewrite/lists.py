"""Writes changes to lists whose items are joined by commas, or by `and` or `or`."""

import re

from imagepatch.rewrite.frames import Frame, Gap, Writer, aligned
from imagepatch.rewrite.lexer import Span
from imagepatch.rewrite.nodes import Node, Nodes


def outer_span(parent: Node, slot: str, child: Node) -> Span:
    """A child with its own parentheses, as opposed to its parent's."""
    after = parent.inner[0] if slot in ("arguments", "elements", "parameters", "names") else parent.start
    if slot == "contexts" and child.kind == "As":
        return child.start, child.end
    return parent.source.with_parentheses(child.start, child.end, after)


class _List:
    def __init__(self, writer: Writer, frame: Frame, slot: str, olds: Nodes) -> None:
        self.writer = writer
        self.frame = frame
        self.slot = slot
        self.source = frame.source
        self.olds = olds
        self.news = frame.node.slots[slot]

    def span(self, old: Node) -> Span:
        return outer_span(self.frame.old, self.slot, old)

    def texts(self, nodes: Nodes, position: int) -> list[str]:
        indent = self.frame.indent_at(position)
        return [self.writer.placed(self.frame, self.slot, node, indent) for node in nodes]

    def cut(self, start: int, end: int, removed: Nodes, text: str = "") -> None:
        self.writer.strays += self.writer.lost_comments(self.frame, (start, end), removed)
        self.frame.put(start, end, text)


class CommaList(_List):
    def write(self) -> None:
        old = self.frame.old
        if not self.olds:
            self._fill()
            return
        if not self.news and (old.bare or not self.source.comments(*old.inner)):
            start, end = old.inner
            bases = old.label == "class"  # their parentheses go with the last of them
            self.cut(start - bases, end + bases, self.olds, "()" if old.bare else "")
            return
        steps = list(aligned(self.olds, self.news, swap=True))
        for step in steps:
            if not isinstance(step, Gap):
                self.writer.swap(self.frame, self.slot, *step)
            elif step.removed:
                self._remove(step)
            else:
                self._insert(step)
        if old.kind == "Tuple" and len(self.news) == 1:
            (stays,) = [step[0] for step in steps if not isinstance(step, Gap)]
            end = self.span(stays)[1]
            if self.source.past(end, ",") == end:
                self.frame.put(end, end, ",")

    def _fill(self) -> None:
        """Write the first items: on lines of their own, if the closing bracket has one."""
        old, source, (start, end) = self.frame.old, self.source, self.frame.old.inner
        if old.kind != "Lambda" and source.starts_line(end) and self.news[0].kind != "GeneratorExp":
            indent = self.frame.indent_at(end) + self.writer.indent_unit
            texts = [self.writer.placed(self.frame, self.slot, node, indent) for node in self.news]
            position = source.break_before(end)
            self.frame.put(position, position, "".join(f"{self.writer.newline}{indent}{x}," for x in texts))
            return
        text = ", ".join(self.texts(self.news, old.start))
        text += "," * (old.kind == "Tuple" and len(self.news) == 1)
        self.frame.put(start, start, f"({text})" if old.bare else " " * (old.kind == "Lambda") + text)

    def _remove(self, gap: Gap) -> None:
        source = self.source
        start, end = self.span(gap.removed[0])[0], self.span(gap.removed[-1])[1]
        comma = source.past(end, ",")
        if (
            source.starts_line(start)
            and source.ends_line(comma)
            and source.line_end(comma) < self.frame.old.end
        ):
            end = source.line_end(comma)
            lost = self.writer.lost_comments(self.frame, (start, end), gap.removed)
            separator = self.writer.newline + self.frame.indent_at(start)
            self.frame.put(start if lost else source.break_before(start), end, separator.join(lost))
            return
        before = source.previous_end(start)
        if (
            gap.right
            and not source.comments(comma, source.next_token(comma))
            and not (gap.left and source.ends_line(comma))
        ):
            self.cut(start, source.next_token(comma), gap.removed)
        elif gap.right or not gap.left or source.comments(self.span(gap.left)[1], start):
            self.cut(start if source.comments(before, start) else before, comma, gap.removed)
        elif self.frame.old.kind == "Tuple" and len(self.news) == 1:
            self.cut(before, comma, gap.removed)
        else:
            self.cut(self.span(gap.left)[1], end, gap.removed)

    def _own_line(self, neighbour: Node) -> int | None:
        """Where an item starts a line, if new items beside this one are to have lines of their own."""
        source, (start, end) = self.source, self.span(neighbour)
        if self.frame.old.bare or source.skeleton.count("\\", *self.frame.old.inner):
            return None
        if self.frame.old.kind != "Lambda" and source.starts_line(start):
            is_last = neighbour is self.olds[-1] and len(self.olds) > 1
            return start if is_last or source.ends_line(source.past(end, ",")) else None
        others = [self.span(old)[0] for old in self.olds[1:]]
        return others[0] if others and all(map(source.starts_line, others)) else None

    def _insert(self, gap: Gap) -> None:
        source = self.source
        after = gap.left if not (gap.right and gap.added[0].leads) else None
        neighbour = after or gap.right
        assert neighbour
        start, end = self.span(neighbour)
        line = self._own_line(neighbour)
        if line is None:
            texts = self.texts(gap.added, start)
            if after:
                self.frame.put(end, end, "".join(f", {text}" for text in texts))
            else:
                self.frame.put(start, start, "".join(f"{text}, " for text in texts))
            return
        newline = self.writer.newline + self.frame.indent_at(line)
        comma = source.past(end, ",")
        has_room = not after or source.ends_line(comma)
        texts = []
        for node in gap.added:
            notes, node.notes = (node.notes, ()) if has_room else ((), node.notes)
            needs_comma = not after or comma != end or node is not gap.added[-1]
            text = self.texts((node,), line)[0] + "," * needs_comma
            texts += [*notes[:-1], text + "".join(f"  {note}" for note in notes[-1:])]
        if not after:
            start = source.comments_above(start) if source.starts_line(start) else start
            self.frame.put(start, start, "".join(text + newline for text in texts))
            return
        if comma == end:
            self.frame.put(end, end, ",")
        position = source.line_end(comma) if has_room else comma
        self.frame.put(position, position, "".join(newline + text for text in texts))


class Chain(_List):
    def write(self) -> None:
        members = set(self.olds)
        # A hole may hold several operands of this very chain.
        self.news = tuple(
            part
            for new in self.news
            for part in (
                new.slots["operands"]
                if new.kind == "BoolOp" and new.origin.slots["operands"][0] in members
                else (new,)
            )
        )
        steps = list(aligned(self.olds, self.news, swap=True))
        operator = f" {self.frame.node.label} "
        if any(isinstance(step, Gap) and step.removed and self._crosses_group(step) for step in steps):
            old = self.frame.old
            self.cut(old.start, old.end, (), operator.join(self.texts(self.news, old.start)))
            return
        for step in steps:
            if not isinstance(step, Gap):
                self.writer.swap(self.frame, self.slot, *step)
            elif step.removed:
                self.cut(*self._removal(step), step.removed)
            else:
                self._insert(step, self._separator() or operator)

    def _removal(self, gap: Gap) -> Span:
        if gap.left and not (gap.right and self.source.comments(gap.left.end, gap.removed[0].start)):
            return self.span(gap.left)[1], self.span(gap.removed[-1])[1]
        assert gap.right
        return self.span(gap.removed[0])[0], self.span(gap.right)[0]

    def _crosses_group(self, gap: Gap) -> bool:
        """Whether parentheses around a part of the chain stand in the way."""
        start, end = self._removal(gap)
        for old in gap.removed:
            first, last = self.span(old)
            if re.search("[()]", self.source.skeleton[start:first]):
                return True
            start = last
        return bool(re.search("[()]", self.source.skeleton[start:end]))

    def _separator(self) -> str:
        """The operator with its line break, where the chain has an operand a line."""
        start, end = self.span(self.olds[-2])[1], self.span(self.olds[-1])[0]
        if self.source.comments(start, end) or re.search("[()]", self.source.skeleton[start:end]):
            return ""
        return self.frame.copy(start, end) if self.source.line_starts_within(start, end) else ""

    def _insert(self, gap: Gap, separator: str) -> None:
        if gap.left:
            end = self.span(gap.left)[1]
            self.frame.put(end, end, "".join(separator + text for text in self.texts(gap.added, end)))
        elif gap.right:
            start = self.span(gap.right)[0]
            self.frame.put(start, start, "".join(text + separator for text in self.texts(gap.added, start)))
