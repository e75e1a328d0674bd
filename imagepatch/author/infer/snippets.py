"""A file's code as a recipe has it: unindented, and with holes for long parts that do not matter."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from imagepatch.author.infer.alignment import Aligner, size
from imagepatch.rewrite import (
    COMMA_SLOTS,
    LINE_BREAK,
    LINE_SLOTS,
    Node,
    Nodes,
    Source,
    Span,
    clauses,
    header,
    outside_brackets,
)

Holes = Mapping[Span, str]
NO_HOLES: Holes = {}
LONG_LIST = 60
_GONE = "\0"


class Listing(NamedTuple):
    """A block's statements, or what lies between two brackets."""

    span: Span
    slot: str
    items: Nodes


def pattern(nodes: Nodes, slot: str, holes: Holes = NO_HOLES) -> str:
    return _run(nodes, slot, holes, None)


def new_code(nodes: Nodes, slot: str, replaced: Nodes, holes: Holes = NO_HOLES) -> str:
    """With its comments, but for those of the code that it replaces, which stay by themselves."""
    old_comments = set()
    if replaced:
        source = replaced[0].source
        spans = source.comments(*_with_comments(source, replaced[0].start, replaced[-1].end))
        old_comments = {source.text[start:end] for start, end in spans}
    return _run(nodes, slot, holes, old_comments)


def outlines(node: Node, slot: str) -> list[str]:
    """Patterns that point at a node, from the one that says least about it."""
    if node.kind == "Compound":
        node, slot = clauses(node)[0], "parts"
    if node.kind == "Clause":
        node = header(node)
    texts = [pattern((node,), slot, anonymous_holes((node,))), pattern((node,), slot)]
    if node.kind in ("Assign", "AnnAssign", "Keyword", "Entry") and size([node]) > LONG_LIST:
        for value in node.slots["value"]:
            span = node.source.with_parentheses(value.start, value.end, node.start)
            texts.insert(0, pattern((node,), slot, {span: "$_"}))
    return list(dict.fromkeys(texts))


def anonymous_holes(nodes: Nodes, longer_than: int = LONG_LIST) -> Holes:
    return _outermost({listing.span: "$$$_" for listing in _listings(nodes, longer_than)})


def shared_holes(old: Nodes, new: Nodes, aligner: Aligner) -> tuple[Holes, Holes]:
    """Holes for the long lists that the new code takes over unchanged."""
    unused = {(each.slot, aligner.shapes(each.items)): each.span for each in _listings(new, LONG_LIST)}
    old_holes: dict[Span, str] = {}
    new_holes: dict[Span, str] = {}
    for listing in _listings(old, LONG_LIST):
        span = unused.pop((listing.slot, aligner.shapes(listing.items)), None)
        if span and not _overlaps(listing.span, old_holes) and not _overlaps(span, new_holes):
            name = "$$$BODY" if listing.slot == "body" else "$$$ITEMS"
            old_holes[listing.span] = new_holes[span] = name + (str(len(old_holes) + 1) if old_holes else "")
    return old_holes, new_holes


def _listings(nodes: Nodes, longer_than: int) -> Iterator[Listing]:
    """Outer ones come before those within them."""
    for node in (inner for root in nodes for inner in root.walk()):
        for slot, items in node.slots.items():
            if items and slot in COMMA_SLOTS | {"body"} and slot != "contexts" and size(items) > longer_than:
                if slot in ("body", "names"):
                    yield Listing((items[0].start, items[-1].end), slot, items)
                elif not node.bare and node.kind != "Lambda":
                    yield Listing(node.inner, slot, items)


def _overlaps(span: Span, holes: Holes) -> bool:
    return any(start < span[1] and span[0] < end for start, end in holes)


def _outermost(holes: Holes) -> Holes:
    kept: dict[Span, str] = {}
    for span, name in holes.items():
        if not _overlaps(span, kept):
            kept[span] = name
    return kept


def _with_comments(source: Source, start: int, end: int) -> Span:
    return source.comments_above(start) if source.starts_line(start) else start, source.statement_end(end)


def _run(nodes: Nodes, slot: str, holes: Holes, dropped_comments: set[str] | None) -> str:
    source = nodes[0].source
    if slot in LINE_SLOTS or nodes[0].kind == "Header":
        span = (nodes[0].start, nodes[-1].end)
        if dropped_comments is not None:
            span = _with_comments(source, *span)
        return _text(source, span, holes, dropped_comments)
    items = []
    for node in nodes:
        text = _text(source, (node.start, node.end), holes, dropped_comments)
        spills = LINE_BREAK.search(outside_brackets(source.skeleton[node.start : node.end]))
        items.append(f"({text})" if node.is_expression and (spills or node.bare) else text)
    return (",\n" if size(nodes) > LONG_LIST else ", ").join(items)


def _text(source: Source, span: Span, holes: Holes, dropped_comments: set[str] | None) -> str:
    """`dropped_comments` of None drops them all."""
    start, end = span
    cuts = [(*hole, name) for hole, name in holes.items() if start <= hole[0] < end]
    for first, last in source.comments(start, end):
        if dropped_comments is None or source.text[first:last] in dropped_comments:
            cuts.append((first, last, _GONE))
    indent = source.indent_at(start)
    for line in source.line_starts_within(start, end):
        cuts.append((line, line + min(len(source.indent_at(line)), len(indent)), ""))
    pieces: list[str] = []
    for first, last, text in sorted(cuts, key=lambda cut: (cut[0], bool(cut[2]), -cut[1])):
        if first >= start:
            pieces += source.text[start:first], text
            start = last
    lines = LINE_BREAK.split("".join([*pieces, source.text[start:end]]))
    kept = (line[:-1].rstrip() if line.endswith(_GONE) else line for line in lines if line.strip() != _GONE)
    return "\n".join(kept).strip()
