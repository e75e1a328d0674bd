"""Writes a rebuilt tree by changing as little of the old text as it can."""

import re
from bisect import bisect_left

from imagepatch.rewrite.blocks import Block, follows
from imagepatch.rewrite.frames import Frame
from imagepatch.rewrite.lexer import Lexed, Span, depth_of, logical_lines
from imagepatch.rewrite.lists import Chain, CommaList, outer_span
from imagepatch.rewrite.nodes import COMMA_SLOTS, LINE_SLOTS, Node, Nodes
from imagepatch.rewrite.precedence import needs_parentheses
from imagepatch.rewrite.source import LINE_BREAK, RefusalError

_KEYWORD = re.compile(r"async\s+\w+|except\s*\*|[a-z]+")
# These lie within brackets, or within an expression that will get them if it must.
_ENCLOSED = ("Keyword", "Unpack", "Entry", "Parameter", "Starred", "comprehension")


class Printer:
    """With `deleting`, the comments within a removed node go with it."""

    def __init__(self, tree: Node, indent_unit: str, deleting: bool) -> None:
        self.tree = tree
        self.newline = tree.source.newline
        self.indent_unit = indent_unit
        self.strays: list[str] = []
        self._deleting = deleting
        self._kept = _kept_spans(tree)
        self._moved_parentheses: set[Span] = set()

    def print(self) -> str:
        text = self.text(self.tree, "")
        ending = self.newline * (text[-1:] not in ("", "\r", "\n") and bool(self.strays))
        return text + ending + "".join(comment + self.newline for comment in self.strays)

    def text(self, node: Node, indent: str, in_call: bool = False) -> str:
        frame = Frame(node, indent, in_call)
        old = frame.old
        if node is not old:
            if node.label != old.label and (keyword := _KEYWORD.match(frame.source.text, old.start)):
                frame.put(*keyword.span(), str(node.label))
            # `{$$$X}` has elements until it turns out to be a dict.
            for (slot, news), olds in zip(node.slots.items(), old.slots.values(), strict=True):
                if news != olds:
                    self._write_slot(frame, slot, olds, news)
        return frame.written()

    def _write_slot(self, frame: Frame, slot: str, olds: Nodes, news: Nodes) -> None:
        if slot in LINE_SLOTS:
            Block(self, frame, slot).write()
        elif slot in COMMA_SLOTS:
            CommaList(self, frame, slot, olds).write()
        elif slot == "operands":
            Chain(self, frame, slot, olds).write()
        elif len(olds) == len(news):
            for old, new in zip(olds, news, strict=True):
                self.swap(frame, slot, old, new)
        else:
            raise RefusalError(
                f"{len(news) or 'no'} expressions would stand where Python needs one",
                "Replace the code around it as well.",
                (self.tree.source.excerpt("in", frame.old.start, frame.old.end),)
                * (not frame.source.is_recipe),
            )

    def placed(self, frame: Frame, slot: str, node: Node, indent: str) -> str:
        """A node's text for a new position, in parentheses if it needs them there."""
        text = self.text(node, indent, slot == "arguments")
        if needs_parentheses(frame.node, slot, node, frame.in_call):
            return self._parenthesised(node, text, indent)
        return text

    def _parenthesised(self, node: Node, text: str, indent: str) -> str:
        """Parentheses that the node had around several lines come with it."""
        old = node.origin
        start, end = old.source.with_parentheses(old.start, old.end)
        start = old.source.previous_end(old.start) - 1 if start < old.start else start
        end = old.source.next_token(old.end) + 1 if end > old.end else end
        if start == old.start or not self._is_own(old, (start, end)):
            return f"({text})"
        frame = Frame(Node("Group", None, old.source, (start, end), {}), indent)
        frame.put(old.start, old.end, self.text(node, frame.indent_at(old.start)))
        return frame.written()

    def _is_own(self, old: Node, span: Span) -> bool:
        if old.source.is_recipe:
            return not old.source.comments(span[0], old.start) and "\n" in old.text.replace("\r", "\n")
        return span in self._moved_parentheses

    def swap(self, frame: Frame, slot: str, old: Node, new: Node) -> None:
        """Put a node in an old one's place."""
        if new is old and old.kind != "GeneratorExp":
            return
        source, span = frame.source, (old.start, old.end)
        outer = outer_span(frame.old, slot, old)
        needed = needs_parentheses(frame.node, slot, new, frame.in_call)
        if (
            outer != span
            and new.origin is not old
            and not needed
            and self._drops_parentheses(frame, slot, old)
        ):
            span = outer
        grouped = outer != span
        indent = frame.indent_at(span[0])
        text = self.text(new, indent, slot == "arguments")
        if not grouped and (needed or self._breaks_line(frame, span[0], new, text)):
            text = self._parenthesised(new, text, indent)
        if frame.node.kind == "JoinedStr":
            text = _for_field(frame.old, old, text, grouped)
        if new.origin is not old:
            self.strays += self.lost_comments(frame, span, (old,))
        elif new is old and text == source.text[old.start : old.end]:
            return
        frame.put(*span, text)

    def _drops_parentheses(self, frame: Frame, slot: str, old: Node) -> bool:
        """Parentheses that only the old node needed go with it, unless they hold layout that stays."""
        if not needs_parentheses(frame.old, slot, old, frame.in_call):
            return False
        source, (start, end) = frame.source, outer_span(frame.old, slot, old)
        if not source.line_starts_within(start, end):
            return True
        index = bisect_left(self._kept, (old.start, old.end))
        if self._kept[index : index + 1] != [(old.start, old.end)] or source.is_recipe:
            return False
        if source.comments(start, old.start) or source.comments(old.end, end):
            return False
        self._moved_parentheses.add((start, end))
        return True

    def _breaks_line(self, frame: Frame, position: int, node: Node, text: str) -> bool:
        """Whether an expression has a line break that no bracket encloses."""
        if not node.is_expression or frame.node.is_expression or frame.node.kind in _ENCLOSED:
            return False
        if not LINE_BREAK.search(text) or depth_of(frame.source.skeleton[frame.old.start : position]):
            return False
        return len(logical_lines(Lexed(text).skeleton)) > 1

    def lost_comments(self, frame: Frame, span: Span, removed: Nodes) -> list[str]:
        """The comments in a span that no node takes along."""
        source, comments = frame.source, frame.source.comments(*span)
        if comments and not source.is_recipe:
            within = self._kept[bisect_left(self._kept, (span[0], 0)) : bisect_left(self._kept, (span[1], 0))]
            covered = [
                (start, end) for start, end in within if end <= span[1] and (start, end) != self._own(frame)
            ]
            if self._deleting:  # up to what moves out of it, such as the body of an `else`
                last = source.previous_end(covered[0][0]) if covered else span[1]
                covered += [(node.start, min(node.end, last)) for node in removed]
            taken = {comment for each in covered for comment in source.comments(*each)}
            comments = [comment for comment in comments if comment not in taken]
        return [source.text[start:end] for start, end in comments]

    @staticmethod
    def _own(frame: Frame) -> Span:
        return frame.old.start, frame.old.end


def _kept_spans(tree: Node) -> list[Span]:
    """The old text that the new tree uses, with the comments that its statements take along."""
    spans, stack = [], [tree]
    while stack:
        node = stack.pop()
        if node is node.origin:
            continue
        for slot, children in node.slots.items():
            stack += children
            for previous, child in zip((None, *children), children, strict=False):
                old = child.origin
                if old.source.is_recipe:
                    continue
                spans.append((old.start, old.end))
                if slot in LINE_SLOTS and old.source.lexed.comments:
                    spans.append((old.end, old.source.statement_end(old.end)))
                    if previous and follows(previous, child):
                        spans.append((previous.origin.end, old.start))
    return sorted(span for span in spans if span[0] < span[1])


def _for_field(string: Node, old: Node, text: str, grouped: bool) -> str:
    """An expression as Python 3.8 takes it in an f-string: on one line, and in other quotes."""
    fields = [field for each in Lexed(string.text).strings for field in each.fields]
    field = next(field for field in fields if field.start <= old.start - string.start < field.end)
    quote, was = field.quote, string.text[field.start : field.end]
    if quote in was or "\\" in was:
        return text  # the file needs 3.12 as it is
    lexed = Lexed(text)
    other = "'" if quote[0] == '"' else '"'
    for literal in lexed.strings:
        token = text[literal.start : literal.end]
        if quote in token and other not in token:
            text = text[: literal.start] + token.replace(quote[0], other) + text[literal.end :]
    if len(quote) == 1 and not lexed.comments:
        for found in reversed(list(re.finditer(r"[ \t]*\\?[\r\n]\s*", lexed.skeleton))):
            text = text[: found.start()] + " " + text[found.end() :]
    if quote in text or "\\" in text or lexed.comments or (len(quote) == 1 and LINE_BREAK.search(text)):
        raise RefusalError(
            f"`{text.splitlines()[0]}` cannot stand in an f-string before Python 3.12",
            "Replace the whole string, or give the value a name first.",
        )
    return f" {text} " if text.startswith("{") and not grouped else text
