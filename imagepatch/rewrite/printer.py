"""Writes a rebuilt tree by changing as little of the old text as it can."""

import ast
import re
from bisect import bisect_left, insort
from typing import NamedTuple

from imagepatch.rewrite.blocks import Block, follows
from imagepatch.rewrite.frames import Frame
from imagepatch.rewrite.lexer import Lexed, Span, depth_of, logical_lines
from imagepatch.rewrite.lists import Chain, CommaList, outer_span
from imagepatch.rewrite.nodes import COMMA_SLOTS, LINE_SLOTS, Node, Nodes
from imagepatch.rewrite.precedence import needs_parentheses
from imagepatch.rewrite.results import RefusalError
from imagepatch.rewrite.source import LINE_BREAK

_KEYWORD = re.compile(r"async\s+\w+|except\s*\*|[a-z]+")
# These lie within brackets, or within an expression that will get them if it must.
_ENCLOSED = ("Keyword", "Unpack", "Entry", "Parameter", "Starred", "comprehension")


class _Kept(NamedTuple):
    start: int
    end: int
    node: Node


class Printer:
    """The comments within `deleted` nodes go with them, as do those of a statement that goes whole."""

    def __init__(self, tree: Node, indent_unit: str, deleted: Nodes) -> None:
        self.tree = tree
        self.newline = tree.source.newline
        self.indent_unit = indent_unit
        self.strays: list[str] = []
        self._deleted = sorted((node.start, node.end) for node in deleted)
        self._kept = _kept_text(tree)
        self._travelling: dict[Node, tuple[Span | None, bool]] = {}
        """Parentheses that move with a node, and whether they are written even where not needed."""

    def print(self) -> str:
        return self.text(self.tree, "")

    def text(self, node: Node, indent: str, in_call: bool = False) -> str:
        frame = Frame(node, indent, in_call)
        old = frame.old
        self.strays += node.notes
        node.notes = ()
        if node is not old:
            if node.label != old.label:
                self._relabel(frame)
            # `{$$$X}` has elements until it turns out to be a dict.
            for (slot, news), olds in zip(node.slots.items(), old.slots.values(), strict=True):
                if news != olds:
                    self._write_slot(frame, slot, olds, news)
        return frame.written()

    def _relabel(self, frame: Frame) -> None:
        """Change a header's keyword, or an operator."""
        source, old, label = frame.source, frame.old, frame.node.label
        if isinstance(label, tuple):
            left, right = (outer_span(old, "", child) for child in old.children())
            span = source.next_token(left[1]), source.previous_end(right[0])
            self.strays += self.lost_comments(frame, span, ())
            operator, blank = getattr(ast, label[0])(), ast.Name("", ast.Load())
            tree = (
                ast.BinOp(blank, operator, blank)
                if old.kind == "BinOp"
                else ast.Compare(blank, [operator], [blank])
            )
            frame.put(*span, ast.unparse(tree).strip())
        elif keyword := _KEYWORD.match(source.text, old.start):
            frame.put(*keyword.span(), str(label))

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
        elif slot == "returns":
            texts = [f" -> {self.placed(frame, slot, new, frame.indent_at(frame.old.start))}" for new in news]
            span = (frame.old.inner[1] + 1, frame.old.end - 1)
            self.strays += self.lost_comments(frame, span, olds)
            frame.put(*span, "".join(texts))
        else:
            raise RefusalError(
                f"{len(news) or 'no'} expressions would stand where Python needs one",
                "Replace the code around it as well.",
                (self.tree.source.excerpt("in", frame.old.start, frame.old.end),)
                * (not frame.source.is_recipe),
            )

    def placed(self, frame: Frame, slot: str, node: Node, indent: str) -> str:
        """A node's text for a new position, in parentheses if it needs them there."""
        return self._expression(node, indent, slot, needs_parentheses(frame.node, slot, node, frame.in_call))

    def _expression(self, node: Node, indent: str, slot: str, needed: bool) -> str:
        old = node.origin
        own, insists = self._travelling.get(old, (None, False))
        if needed and old.source.is_recipe and old.source.line_starts_within(old.start, old.end):
            own = _written_parentheses(old)
        if own and (needed or insists):
            frame = Frame(Node("Group", None, old.source, own, {}), indent)
            frame.put(old.start, old.end, self.text(node, frame.indent_at(old.start)))
            return frame.written()
        text = self.text(node, indent, slot == "arguments")
        return f"({text})" if needed else text

    def swap(self, frame: Frame, slot: str, old: Node, new: Node) -> None:
        """Put a node in an old one's place."""
        if new is old and old.kind != "GeneratorExp":
            return
        if slot == "head" and new.notes and frame.source.line_end(old.end) == old.end:
            self._end_line_with_note(frame, old, new)
        span, outer = (old.start, old.end), outer_span(frame.old, slot, old)
        needed = needs_parentheses(frame.node, slot, new, frame.in_call)
        if outer != span and new.origin is not old and not needed and self._frees(frame, slot, old, outer):
            span = outer
        grouped, indent = outer != span, frame.indent_at(span[0])
        text = self._expression(new, indent, slot, needed and not grouped)
        if not grouped and self._breaks_line(frame, span[0], new, text):
            mark = len(self.strays)
            text = self._expression(new, indent, slot, needed=True)
            del self.strays[mark:]
        if frame.node.kind == "JoinedStr":
            text = _for_field(frame.old, old, text, grouped)
        if new.origin is not old:
            self.strays += self.lost_comments(frame, span, (old,))
        frame.put(*span, text)

    def _end_line_with_note(self, frame: Frame, old: Node, new: Node) -> None:
        if new.source.comments(new.end, new.source.line_end(new.end)):
            frame.put(old.end, old.end, f"  {new.notes[-1]}")
            new.notes = new.notes[:-1]

    def _frees(self, frame: Frame, slot: str, old: Node, outer: Span) -> bool:
        """Whether a node's parentheses leave this position with it: to go where it goes, or for good."""
        source, within = frame.source, self._kept_within(old.start, old.end)
        needed = needs_parentheses(frame.old, slot, old, frame.in_call)
        if source.is_recipe or all(kept.node is not old for kept in within):
            return needed and not source.line_starts_within(*outer)
        if not needed and (frame.old.kind, slot) != ("Attribute", "value"):
            return False
        commented = bool(source.comments(outer[0], old.start) or source.comments(old.end, outer[1]))
        self._travelling[old] = outer, commented or not needed
        insort(self._kept, _Kept(*outer, old), key=lambda kept: kept.start)
        return True

    def _breaks_line(self, frame: Frame, position: int, node: Node, text: str) -> bool:
        """Whether an expression has a line break that no bracket encloses."""
        if not node.is_expression or frame.node.is_expression or frame.node.kind in _ENCLOSED:
            return False
        if not LINE_BREAK.search(text) or depth_of(frame.source.skeleton[frame.old.start : position]):
            return False
        return len(logical_lines(Lexed(text).skeleton)) > 1

    def _kept_within(self, start: int, end: int) -> list[_Kept]:
        first, last = (bisect_left(self._kept, each, key=lambda kept: kept.start) for each in (start, end))
        return [kept for kept in self._kept[first:last] if kept.end <= end]

    def _deleted_parts(self, removed: Node) -> list[Span]:
        """All of a node, unless something moves out of it, such as the body of an `else`."""
        if not self._kept_within(removed.start, removed.end):
            return [(removed.start, removed.end)]
        first, last = (bisect_left(self._deleted, (each, 0)) for each in (removed.start, removed.end))
        return self._deleted[first:last]

    def lost_comments(self, frame: Frame, span: Span, removed: Nodes) -> list[str]:
        """The comments in a span that no node takes along."""
        source, comments = frame.source, frame.source.comments(*span)
        if comments and not source.is_recipe:
            # The node being written may fill the span, and so may the statement that it makes up.
            covered = [
                (start, end)
                for start, end, node in self._kept_within(*span)
                if node is not frame.old and not (node.kind == "Expr" and frame.old.is_expression)
            ]
            for node in removed if self._deleted else ():
                covered += self._deleted_parts(node)
            taken = {comment for each in covered for comment in source.comments(*each)}
            comments = [comment for comment in comments if comment not in taken]
        return [source.text[start:end] for start, end in comments]


def _written_parentheses(node: Node) -> Span | None:
    """Those that a recipe has around its expression."""
    source = node.source
    start, end = source.previous_end(node.start) - 1, source.next_token(node.end) + 1
    is_group = start >= 0 and source.skeleton[start] + source.skeleton[end - 1 : end] == "()"
    has_comments = source.comments(start, node.start) or source.comments(node.end, end)
    return (start, end) if is_group and not has_comments else None


def _kept_text(tree: Node) -> list[_Kept]:
    """The old text that the new tree uses, with the comments that its statements take along."""
    kept, stack = [], [tree]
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
                kept.append(_Kept(old.start, old.end, old))
                if slot in LINE_SLOTS and old.source.lexed.comments:
                    kept.append(_Kept(old.end, old.source.statement_end(old.end), old))
                    if previous and follows(previous, child):
                        kept.append(_Kept(previous.origin.end, old.start, old))
    return sorted((each for each in kept if each.start < each.end), key=lambda each: each.start)


def _for_field(string: Node, old: Node, text: str, grouped: bool) -> str:
    """An expression as Python 3.8 takes it in an f-string: on one line, and in other quotes."""
    fields = [field for each in Lexed(string.text).strings for field in each.fields]
    field = next(field for field in fields if field.start <= old.start - string.start < field.end)
    quote, was = field.quote, string.text[field.start : field.end]
    if string.text.startswith("=", field.end):
        raise RefusalError(
            f"`{{{was.strip()}=}}` prints its own code, so the edit would change the string's text",
            "Replace the whole string.",
        )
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
